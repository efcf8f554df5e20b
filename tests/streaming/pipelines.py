"""Pipelines as a user runs them: a config file, and `driftline` processes."""

import copy
import json
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request

from confluent_kafka.admin import AdminClient

from tests.kafka.topics import Reader, create_topic, eventually, unique

DRIFTLINE = (sys.executable, "-m", "driftline")
SESSION_SECONDS = 3


def toml(document):
    def table(header, fields):
        lines = (f"{json.dumps(key)} = {inline(value)}\n" for key, value in fields.items())
        return f"\n{header}\n" + "".join(lines)

    def inline(value):
        return json.dumps(value, separators=(", ", " = "))

    text = f"name = {json.dumps(document['name'])}\n"
    for key, value in document.items():
        if isinstance(value, dict):
            text += table(f"[{key}]", value)
        elif isinstance(value, list):
            text += "".join(table(f"[[{key}]]", fields) for fields in value)
    return text


class Worker:
    def __init__(self, command, log):
        self.log = log
        with log.open("w") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file, cwd=log.parent)

    def said(self):
        return self.log.read_text()

    def http(self, path):
        port = eventually(lambda: re.search(r"http://[\d.]+:(\d+)/health", self.said()))[1]
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=10).status
        except urllib.error.HTTPError as error:
            return error.code

    def wait_ready(self):
        eventually(lambda: self.process.poll() is not None or self.http("/ready") == 200, 240)
        assert self.process.poll() is None, self.said()
        return self

    def slots(self):
        taken = re.findall(r"Working on slots (\[.*\])", self.said())
        return json.loads(taken[-1]) if taken else []

    def stop(self):
        self.process.terminate()
        assert self.process.wait(120) == 0, self.said()

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    def failure(self):
        """What it said as it gave up."""
        assert self.process.wait(120) > 0, self.said()
        assert "Traceback" not in self.said(), self.said()
        return self.said()


class Pipeline:
    """Sections of the config may be given, or changed in `document` between workers."""

    def __init__(self, brokers, folder, partitions=1, label_partitions=1, **sections):
        self.brokers, self.folder, self.name = brokers, folder, unique("pipeline")
        self.events = create_topic(brokers, f"{self.name}-events", partitions)
        self.document = {
            "name": self.name,
            "kafka": {"bootstrap.servers": brokers, "session.timeout.ms": SESSION_SECONDS * 1000},
            "events": {"topic": self.events},
            "learners": [{"type": "majority"}],
            "worker": {"partitions": 3},
        }
        if "labels" in sections:
            self.labels = create_topic(brokers, f"{self.name}-labels", label_partitions)
            self.document["labels"] = {"topic": self.labels}
        else:
            self.document["events"]["label"] = "label"
        for key, value in copy.deepcopy(sections).items():
            merged = isinstance(value, dict)
            self.document[key] = self.document.get(key, {}) | value if merged else value
        self.workers = []

    def __enter__(self):
        return self

    def __exit__(self, failed, *_):
        for worker in self.workers:
            worker.kill()
            if failed:
                print(f"--- {worker.log.name}\n{worker.said()[-2000:]}")

    @property
    def config(self):
        path, text = self.folder / f"{self.name}.toml", toml(self.document)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
        return path

    def start(self, program=DRIFTLINE):
        log = self.folder / f"{self.name}-{len(self.workers)}.log"
        self.workers.append(Worker([*program, "run", self.config], log))
        return self.workers[-1]

    def command(self, name, *options, typed=""):
        command = [*DRIFTLINE, name, self.config, *options]
        return subprocess.run(command, input=typed, capture_output=True, text=True, timeout=240)

    def partition_count(self, topic):
        admin = AdminClient({"bootstrap.servers": self.brokers, "log_level": 0})
        return len(admin.list_topics(topic, timeout=120).topics[topic].partitions)

    def reader(self, role):
        return Reader(self.brokers, f"{self.name}.{role}")


def latest_reports(metrics, to_the_end=False):
    """The newest report of each slot, from a reader of the metrics topic."""
    messages = metrics.everything(raw=True) if to_the_end else metrics.poll()
    latest = {message.key(): message.value() for message in messages}
    return [json.loads(value) for value in latest.values() if value]
