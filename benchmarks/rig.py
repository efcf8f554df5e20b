"""A pipeline on real Kafka, and millions of events to feed it."""

import contextlib
import signal
import time
from collections import deque
from itertools import repeat
from pathlib import Path

import msgspec
import numpy as np
import psutil
from confluent_kafka import Producer

from driftgen import stream
from tests.kafka.topics import eventually
from tests.streaming.pipelines import Pipeline, latest_reports

PART = 250_000
START = 1_700_000_000_000
KEYS = 10_000
IDENTIFIED = {"id": "id", "time": "time"}


class Rig:
    """A pipeline with default settings and `auto`, and drifting payments to feed it."""

    def __init__(self, pipeline, keys=None):
        self.pipeline, self.keys, self.sent = pipeline, keys, 0
        self.late = "labels" in pipeline.document
        self.source, self.random = stream("payments"), np.random.default_rng(0)
        self.metrics = pipeline.reader("metrics")
        settings = {"bootstrap.servers": pipeline.brokers, "compression.type": "lz4"}
        settings |= {"queue.buffering.max.messages": 0, "sticky.partitioning.linger.ms": 0}
        self.producer = Producer(settings | {"enable.idempotence": True})

    def payloads(self, size):
        records = self.source.take(size).records()
        for record, key in zip(records, self.random.integers(0, KEYS, size).tolist(), strict=True):
            label = record.pop("fraud")
            record |= {"id": self.sent, "time": START + self.sent}
            record |= {} if self.late else {"label": label}
            record |= {"tenant": f"tenant-{key % self.keys}"} if self.keys else {}
            self.sent += 1
        return list(map(msgspec.json.encode, records))

    def send(self, size):
        for start in range(0, size, PART):
            self.produce(self.pipeline.events, self.payloads(min(PART, size - start)))

    def backlog(self, workers, size):
        """Send events while `workers` are paused, and give the time at which they went on."""
        payloads = [
            one for start in range(0, size, PART) for one in self.payloads(min(PART, size - start))
        ]
        for worker in workers:
            worker.process.send_signal(signal.SIGSTOP)
        self.produce(self.pipeline.events, payloads)
        for worker in workers:
            worker.process.send_signal(signal.SIGCONT)
        return time.time()

    def produce(self, topic, payloads):
        deque(map(self.producer.produce, repeat(topic), payloads), 0)
        self.producer.flush()

    def done(self, what="events"):
        return sum(r["engine"][what] for r in latest_reports(self.metrics) if r["engine"])

    def wait(self):
        eventually(lambda: self.done() >= self.sent, 1800)

    def events_per_cpu_second(self, worker, size, feed=None, wait=None):
        process = psutil.Process(worker.process.pid)
        before = sum(process.cpu_times()[:2])
        (feed or self.send)(size)
        (wait or self.wait)()
        return size / (sum(process.cpu_times()[:2]) - before)


@contextlib.contextmanager
def default_pipeline(brokers, folder, partitions=1, events=(), **sections):
    """Without the settings that keep the tests short."""
    events = IDENTIFIED | dict(events)
    with Pipeline(brokers, folder, partitions, events=events, learners=[], **sections) as pipeline:
        del pipeline.document["kafka"]["session.timeout.ms"], pipeline.document["worker"]
        yield pipeline


@contextlib.contextmanager
def rig(brokers, folder, partitions=1, keys=None, **sections):
    events = {"key": "tenant"} if keys else {}
    with default_pipeline(brokers, folder, partitions, events, **sections) as pipeline:
        yield Rig(pipeline, keys)


def megabytes(worker, field="VmRSS"):
    lines = Path(f"/proc/{worker.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024
