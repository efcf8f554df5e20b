"""What users do to the Compose stack: give it secrets, use an old Docker, leave it overnight."""

import json
import re
import shutil
import subprocess
import sys
import threading
import time
import tomllib

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from tests.kafka.topics import Reader, eventually, publish, unique
from tests.monitoring.stack import ROOT, compose_command, compose_environment, compose_model
from tests.onboarding.commands import driftline
from tests.streaming.pipelines import Pipeline

HOUR = 3600
WRITTEN_AND_MEANT = {
    "ab$cd9": "ab$cd9",
    "a$$b${c": "a$$b${c",
    "a#b=c\\n'd\"": "a#b=c\\n'd\"",
    "'opens": "'opens",
    "'ab$cd9'": "ab$cd9",
    '"ab$cd9"': "ab$cd9",
    r'"a\$b \"c\" \\n\n"': 'a$b "c" \\n\n',
    r"'it\'s a\b'": "it's a\\b",
    "' a # b '  # why": " a # b ",
    " plain # why": "plain",
    "pässword ": "pässword",
    "": "",
}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_values_in_the_env_file_arrive_whole(tmp_path, encoding, newline):
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    shutil.copytree(ROOT / "docker", tmp_path / "docker")
    lines = [f"V{number}={text}\n# why\n\n" for number, text in enumerate(WRITTEN_AND_MEANT)]
    (tmp_path / "driftline.env").write_text("".join(lines), encoding, newline=newline)
    command = [*compose_command(), "config", "--format", "json"]
    own = compose_environment(DRIFTLINE_CONFIG="./mine.toml")
    services = json.loads(subprocess.check_output(command, cwd=tmp_path, env=own))["services"]

    image = (ROOT / "Dockerfile").read_text()
    for service in "worker", "exporter":
        # `config` prints a compose file, in which $ is doubled.
        given = {k: v.replace("$$", "$") for k, v in services[service]["environment"].items()}
        if f"COPY docker/sitecustomize.py {given.get('PYTHONPATH')}/\n" in image:
            given["PYTHONPATH"] = str(tmp_path / "docker")
        show = sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"
        seen = json.loads(subprocess.check_output(show, env=given))
        arrived = {text: seen[f"V{number}"] for number, text in enumerate(WRITTEN_AND_MEANT)}
        assert arrived == WRITTEN_AND_MEANT


def test_the_classic_builder_can_read_the_dockerfile_and_finds_what_it_copies():
    text = (ROOT / "Dockerfile").read_text()
    assert set(re.findall(r"^(?:FROM|RUN|COPY|ADD) (--\w+)", text, re.M)) <= {"--from", "--chown"}
    assert not re.search(r"<<|^# ?syntax", text, re.M)
    sent = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    copied = [
        name for line in re.findall(r"^COPY (\w.*) \S+$", text, re.M) for name in line.split()
    ]
    assert sorted(copied) == sorted(sent)


@pytest.mark.parametrize("clocks", [["time_ns"], ["time_ns", "monotonic"]], ids="+".join)
def test_the_generator_goes_on_from_the_present_after_a_sleep(kafka, monkeypatch, clocks):
    """A laptop's monotonic clock stands still as it sleeps. A virtual machine's may jump."""
    topic, late = unique("payments"), unique("labels")
    slept, waits, real_wait = [0], [], threading.Event.wait

    class Clock:
        def __getattr__(self, name):
            unit = 10**9 if name == "time_ns" else 1
            return lambda: real[name]() + (slept[0] * unit if name in clocks else 0)

    def wait(event, timeout=None):
        if sys._getframe(1).f_globals["__name__"] == "driftgen.producer":
            waits.append(timeout)
            slept[0] = 8 * HOUR if len(waits) > 20 else 0
        return real_wait(event, timeout)

    real = {"time_ns": time.time_ns, "monotonic": time.monotonic}
    monkeypatch.setattr("driftgen.producer.time", Clock())
    monkeypatch.setattr(threading.Event, "wait", wait)
    started = time.time()
    options = "--events", 100, "--rate", 100, "--labels-topic", late, "--label-delay", 10
    assert not driftline("generate", "payments", "--brokers", kafka, "--topic", topic, *options)[1]

    events, labels = Reader(kafka, topic).wait_for(100), Reader(kafka, late).wait_for(100)
    hours = [round((event["time"] / 1000 - started) / HOUR) for event in events]
    assert hours == [0] * 20 + [8] * 80
    assert {b["time"] - a["time"] for a, b in zip(events, labels, strict=True)} == {100}
    assert any(waits[22:]), "it rushes to make up for the night"


def test_the_demos_broker_bounds_its_topics_by_size_and_not_by_age():
    broker = compose_model()["services"]["kafka"]["environment"]
    assert broker["KAFKA_LOG_RETENTION_MS"] == "-1"
    assert 0 < int(broker["KAFKA_LOG_RETENTION_BYTES"]) <= 2**30


def test_the_demos_worker_goes_on_after_events_expired_unread(kafka, tmp_path):
    demo = tomllib.loads((ROOT / "docker/demo.toml").read_text())
    with Pipeline(kafka, tmp_path, worker=demo.get("worker", {})) as live:
        predictions, admin = live.reader("predictions"), AdminClient({"bootstrap.servers": kafka})
        publish(kafka, live.events, [{"label": 1}] * 5)
        worker = live.start()
        predictions.wait_for(5, 240)
        worker.stop()
        publish(kafka, live.events, [{"label": 1}] * 15)
        for deletion in admin.delete_records([TopicPartition(live.events, 0, 15)]).values():
            deletion.result()
        worker = live.start()
        eventually(lambda: worker.process.poll() is not None or len(predictions.poll()) == 10)
        worker.stop()
