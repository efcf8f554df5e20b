"""The whole stack in containers. It builds the image, so it runs only with DRIFTLINE_SMOKE=1."""

import json
import os
import subprocess

import pytest

from tests.kafka.broker import free_port
from tests.kafka.topics import eventually, unique
from tests.monitoring.stack import ROOT, ask, compose_command, compose_environment, firing, get

pytestmark = [
    pytest.mark.skipif(not os.environ.get("DRIFTLINE_SMOKE"), reason="set DRIFTLINE_SMOKE=1"),
    pytest.mark.timeout(1800),
]


@pytest.fixture
def ports():
    ports = {f"{service}_PORT": str(free_port()) for service in ("KAFKA", "PROMETHEUS", "GRAFANA")}
    command = [*compose_command(), "--project-name", unique("driftline-smoke")]

    def compose(*words, check=True):
        subprocess.run([*command, *words], cwd=ROOT, env=compose_environment(**ports), check=check)

    try:
        compose("up", "--build", "--wait", "--scale", "worker=2")
        yield ports
    finally:
        compose("logs", "--tail", "60", check=False)
        compose("down", "--volumes", "--rmi", "local", check=False)


def test_grafana_shows_a_drift_within_two_minutes_of_two_workers_starting(ports):
    grafana = f"http://127.0.0.1:{ports['GRAFANA_PORT']}"
    source = f"{grafana}/api/datasources/uid/driftline-prometheus/resources"
    assert len(json.loads(get(f"{grafana}/api/search?tag=driftline"))) == 3
    eventually(lambda: ask(source, "driftline_drift_timestamp_seconds"), 120, every=2)

    prometheus = f"http://127.0.0.1:{ports['PROMETHEUS_PORT']}"
    eventually(lambda: "DriftlineConceptDrift" in firing(prometheus), 120, every=2)
    eventually(lambda: len(ask(prometheus, 'up{job="driftline-worker"} == 1')) == 2, 60, every=2)
