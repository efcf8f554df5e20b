"""The compose file's own Driftline commands, as local processes, with real Kafka and Prometheus."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from itertools import product
from types import SimpleNamespace

import pytest
import yaml

from driftgen import stream
from tests.kafka.broker import free_port
from tests.kafka.topics import eventually, publish, unique
from tests.monitoring.stack import ROOT, ask, compose_model, firing, get, program, queries
from tests.streaming.pipelines import DRIFTLINE, Pipeline


@pytest.fixture
def launch(tmp_path):
    def start(name, command, environment=None):
        with (tmp_path / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                command, env=os.environ | (environment or {}), cwd=tmp_path, stdout=log, stderr=log
            )
        stack.callback(
            lambda: print(f"--- {name}\n", (tmp_path / f"{name}.log").read_text()[-1500:])
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process

    with contextlib.ExitStack() as stack:
        yield start


def start_prometheus(launch, folder, ports):
    """With the committed settings and rules, and local addresses for Compose's names."""
    settings = yaml.safe_load((ROOT / "grafana/prometheus/prometheus.yml").read_text())
    for job in settings["scrape_configs"]:
        job.pop("dns_sd_configs", None)
        own = ports[job["job_name"].removeprefix("driftline-")]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in own]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    shutil.copy(ROOT / "grafana/prometheus/alerts.yml", folder)
    address = f"127.0.0.1:{free_port()}"
    options = "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"
    launch("prometheus", [program("prometheus"), *options, f"--web.listen-address={address}"])
    return f"http://{address}"


@pytest.fixture
def stack(kafka, launch, tmp_path):
    model, name = compose_model(), unique("demo")
    ports = {"worker": free_port(), "exporter": free_port()}
    renamed = {"payments": name, "payment-labels": f"{name}-labels"}

    def local(text, service=None):
        """Only what a container would make private is changed: addresses, paths and topics."""
        changes = {"kafka:19092": kafka, "0.0.0.0": "127.0.0.1", "9464": str(ports.get(service))}
        changes |= {"/etc/driftline/pipeline.toml": "pipeline.toml"}
        changes |= {
            f"{mark}{old}{mark}": f"{mark}{new}{mark}"
            for old, new in renamed.items()
            for mark in "\"'"
        }
        for old, new in changes.items():
            text = text.replace(old, new)
        return text

    def start(service):
        given = model["services"][service]
        words = given["command"]
        command = [
            renamed[word] if before.endswith("topic") else local(word, service)
            for before, word in zip(["", *words], words, strict=False)
        ]
        environment = {k: local(v, service) for k, v in given.get("environment", {}).items()}
        process = launch(service, [sys.executable, "-m", "driftline", *command], environment)
        check = [sys.executable, *(local(w, service) for w in given["healthcheck"]["test"][2:])]

        def healthy():
            assert process.poll() is None
            return subprocess.run(check, capture_output=True).returncode == 0

        eventually(healthy, every=1)
        return process

    def restart(service):
        processes[service].terminate()
        assert processes[service].wait(60) == 0
        start(service)

    config = local((ROOT / model["configs"]["pipeline"]["file"]).read_text())
    (tmp_path / "pipeline.toml").write_text(config)
    prometheus = start_prometheus(launch, tmp_path, {job: [port] for job, port in ports.items()})
    processes = {service: start(service) for service in ("generator", "exporter", "worker")}
    return SimpleNamespace(name=name, prometheus=prometheus, ports=ports, restart=restart)


def test_every_panel_has_data_and_an_injected_drift_fires_its_alert(stack, kafka):
    waiting = queries(stack.name)

    def all_answered():
        waiting.difference_update([query for query in waiting if ask(stack.prometheus, query)])
        return not waiting

    eventually(lambda: ask(stack.prometheus, "driftline_events_total > 0"), 240, every=1)
    publish(kafka, stack.name, [b"not JSON"])
    stack.restart("worker")
    stack.restart("exporter")
    wanted = {"DriftlineConceptDrift", "DriftlineDataDrift", "DriftlineDeadLetters"}
    with contextlib.suppress(AssertionError):
        eventually(lambda: all_answered() and firing(stack.prometheus).keys() >= wanted, 150, 2)
    assert not waiting, "\n".join(waiting)
    alerts = firing(stack.prometheus)
    assert alerts.keys() == wanted
    assert "flora4's error rose" in alerts["DriftlineConceptDrift"]["annotations"]["description"]
    told = 'last_over_time(driftline_drift_timestamp_seconds{summary=~"`amount`.*median.*"}[10m])'
    eventually(lambda: ask(stack.prometheus, told), 90, every=2)

    assert ask(stack.prometheus, "resets(driftline_events_total[1h]) == 0")

    page = get(f"http://127.0.0.1:{stack.ports['exporter']}/metrics")
    lint = subprocess.run(
        [program("promtool"), "check", "metrics"], input=page, capture_output=True, text=True
    )
    assert lint.returncode == 0, lint.stderr


def test_no_alert_is_ever_pending_on_a_healthy_pipeline(kafka, launch, tmp_path):
    """Keyed or not, on 1, 3 or 12 partitions: idle, busy, across a rebalance, and idle again."""
    with contextlib.ExitStack() as stack:
        pipelines, ports, source = [], [], stream("payments", seed=1, period=10**9)
        for partitions, key in product((1, 3, 12), ({}, {"key": "country"})):
            sections = {"events": {"id": "id", "time": "time"} | key, "worker": {"partitions": 12}}
            sections |= {"labels": {"label": "fraud"}, "learners": [{"type": "flora4"}]}
            pipeline = Pipeline(kafka, tmp_path, partitions, partitions, **sections)
            del pipeline.document["kafka"]["session.timeout.ms"]
            pipelines.append(stack.enter_context(pipeline))
            pipeline.start().wait_ready()
            ports.append(free_port())
            launch(pipeline.name, [*DRIFTLINE, "exporter", pipeline.config, f"--port={ports[-1]}"])
        for port in ports:
            eventually(lambda p=port: "driftline_workers" in (get(f"http://127.0.0.1:{p}") or ""))
        prometheus = start_prometheus(launch, tmp_path, {"exporter": ports, "worker": []})

        def send():
            records = [r | {"time": int(time.time() * 1000)} for r in source.take(100).records()]
            for pipeline, role in product(pipelines, ("events", "labels")):
                topic = getattr(pipeline, role)
                publish(kafka, topic, records, lambda _, record: {"key": str(record["id"])})

        def all_show(query, meanwhile=lambda: None):
            eventually(lambda: meanwhile() or len(ask(prometheus, query)) == len(ports), 240, 1)

        all_show("count_over_time(driftline_silent_slots[1m]) > 2")
        all_show("driftline_labels_total > 0", send)
        for pipeline in pipelines:
            pipeline.start()
        all_show("max_over_time(driftline_workers[10m]) == 2", send)
        for pipeline in pipelines:
            pipeline.workers[0].stop()
        all_show("driftline_workers == 1 and changes(driftline_events_total[40s]) == 0")
        assert ask(prometheus, "count_over_time(ALERTS[1h])") == []
