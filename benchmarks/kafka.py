"""The worker on real Kafka, beside Quix Streams and a loop that has no model."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from statistics import median

import msgspec
import numpy as np
import psutil
from confluent_kafka import Producer

import driftgen
from benchmarks import streams
from benchmarks.interfaces import DRIFTLINE
from benchmarks.page import rate, table, times, verdict
from benchmarks.peers.environment import ROOT, command
from driftgen.streams import as_records
from tests.kafka.broker import broker
from tests.kafka.topics import Reader, create_topic, publish, unique
from tests.records.producers import serialized
from tests.records.registry import StandInRegistry
from tests.streaming.pipelines import toml

WARM_UP = 3000
PATIENCE_SECONDS = 180
LATENCY_RATE = 5000


class Contestant:
    """A process that answers each record of one topic with a record on another."""

    def __init__(self, brokers, folder):
        self.brokers, self.folder, self.name = brokers, folder, unique("bench")
        self.source = create_topic(brokers, f"{self.name}-events")
        self.sink = f"{self.name}.predictions"

    def worker(self, learners, registry=None, events=(), **sections):
        events = {"topic": self.source, "id": "id", "label": "label", **dict(events)}
        document = {
            "name": self.name,
            "kafka": {"bootstrap.servers": self.brokers},
            "events": events | ({"format": "avro"} if registry else {}),
            "worker": {"state_dir": str(self.folder / self.name)},
            "learners": [{"type": name} for name in learners],
            **sections,
        }
        config = self.folder / f"{self.name}.toml"
        config.write_text(
            toml(document | ({"registry": {"url": registry.url}} if registry else {}))
        )
        return [*DRIFTLINE, "run", config]

    def quix(self, nominal, **history):
        topics = {"source": self.source, "sink": create_topic(self.brokers, self.sink)}
        folder = self.folder / self.name
        return command(
            "with_quix", brokers=self.brokers, nominal=nominal, folder=folder, **topics, **history
        )

    def bare_loop(self):
        topics = self.source, create_topic(self.brokers, self.sink)
        return [sys.executable, "-m", "benchmarks.peers.bare_loop", self.brokers, *topics]

    @contextlib.contextmanager
    def running(self, program, warm_up):
        """Start `program`, and wait until it has answered the records of `warm_up`."""
        self.log = self.folder / f"{self.name}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(program, cwd=ROOT, stdout=log, stderr=log)
        self.reader = Reader(self.brokers, self.sink, {"fetch.wait.max.ms": 10})
        try:
            publish(self.brokers, self.source, warm_up)
            self.wait_for(len(warm_up))
            yield
        finally:
            self.process.kill()
            self.process.wait()
            self.reader.consumer.close()

    def wait_for(self, count, on_answers=None):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while count > 0:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{count} answers are missing.\n{self.log.read_text()[-3000:]}")
            answers = self.reader.poll(0.002 if on_answers else 0.02)
            if on_answers:
                on_answers(answers)
            count -= len(answers)
            answers.clear()

    def cpu_seconds(self):
        process = psutil.Process(self.process.pid)
        return sum(sum(p.cpu_times()[:2]) for p in (process, *process.children(recursive=True)))

    def drain(self, records):
        """Events a CPU-second over a backlog. The process is paused while the backlog is made."""
        os.kill(self.process.pid, signal.SIGSTOP)
        publish(self.brokers, self.source, records)
        before = self.cpu_seconds()
        os.kill(self.process.pid, signal.SIGCONT)
        self.wait_for(len(records))
        return len(records) / max(self.cpu_seconds() - before, 0.01)


def _events(size):
    """Payments of about 160 bytes. Each one's id is its position."""
    stream = streams.payments(size)
    return stream, [{"id": str(i)} | row for i, row in enumerate(stream.table.to_pylist())]


def _backlog_rate(contestant, program, records, size):
    with contestant.running(program, records[:WARM_UP]):
        starts = range(WARM_UP, len(records), size)
        return median(contestant.drain(records[start : start + size]) for start in starts)


def kafka(bench):
    """Events a CPU-second of the whole worker."""
    size, rounds = bench.rows(150_000), min(bench.repeats, 3)
    stream, events = _events(WARM_UP + rounds * size)
    as_json = [msgspec.json.encode(event) for event in events]

    def measure(program, *arguments, records=as_json):
        contestant = Contestant(brokers, bench.folder)
        return _backlog_rate(contestant, program(contestant, *arguments), records, size)

    with broker() as brokers, StandInRegistry() as registry:
        for _ in range(2):  # a cold broker's compiler threads slow whoever comes first
            measure(Contestant.worker, ["adaptive-tree"])
        bare = measure(Contestant.bare_loop)
        tree = measure(Contestant.worker, ["adaptive-tree"])
        as_avro = serialized("avro", registry, events)
        avro = measure(Contestant.worker, ["adaptive-tree"], registry, records=as_avro)
        quix = measure(Contestant.quix, stream.nominal)
        auto, flora, three = (
            measure(Contestant.worker, learners)
            for learners in (["auto"], ["flora4"], ["flora4", "mrl", "aodcs"])
        )
    with_river = "Quix Streams with River's adaptive tree"
    matches = [
        ("`adaptive-tree`", tree, with_river, quix, 20),
        ("`adaptive-tree`", tree, "a bare loop without a model", bare, 0.4),
        ("`auto`", auto, with_river, quix, 10),
        ("`flora4`", flora, with_river, quix, 10),
        ("`flora4`, `mrl` and `aodcs`", three, with_river, quix, 10),
        ("`adaptive-tree`, from Avro", avro, "the same from JSON", tree, 0.5),
    ]
    return [_match_table(matches)]


def history(bench):
    """The worker with entity history, beside Quix Streams keeping the same in its state."""
    size, rounds = bench.rows(100_000), min(bench.repeats, 3)
    batch = driftgen.stream("card-payments", seed=1).take(WARM_UP + rounds * size)
    records = list(map(msgspec.json.encode, as_records(batch.columns | {"label": batch.labels})))
    entities, wordy = ["card_id", "merchant_id"], ["descriptor", "items"]

    def measure(program, *arguments, **settings):
        contestant = Contestant(brokers, bench.folder)
        return _backlog_rate(contestant, program(contestant, *arguments, **settings), records, size)

    def worker(exclude, **features):
        events, features = {"time": "time", "exclude": exclude}, {"entities": entities, **features}
        return measure(Contestant.worker, ["auto"], events=events, features=features)

    with broker() as brokers:
        worker(wordy)  # for the cold broker
        same = worker(wordy)
        everything = worker([], calendar=True, text=["descriptor"], lists=["items"])
        quix = measure(Contestant.quix, ["category", "channel"], entities=entities, exclude=wordy)
    peer = "Quix Streams with that history and River's adaptive tree"
    matches = [
        ("`auto` and two entities", same, peer, quix, 10),
        ("Also the calendar, the text and the list", everything, "the same", quix, None),
    ]
    return [_match_table(matches)]


def _match_table(matches):
    rows = [
        [
            who,
            rate(a),
            peer,
            rate(b),
            times(a / b),
            verdict(f"{least}x", a / b >= least) if least else "",
        ]
        for who, a, peer, b, least in matches
    ]
    header = ["Worker with", "Events a CPU-second", "Beside", "Its rate", "Ratio", "Target"]
    return table(header, rows)


def _send_steadily(contestant, records, sent):
    producer = Producer({"bootstrap.servers": contestant.brokers, "log_level": 0})
    producer.list_topics(contestant.source, timeout=30)
    start = time.perf_counter()
    for i, record in enumerate(records):
        if (early := start + i / LATENCY_RATE - time.perf_counter()) > 0.001:
            time.sleep(early)
            producer.poll(0)
        sent[i] = time.perf_counter()
        producer.produce(contestant.source, record)
    producer.flush(60)


def _latencies(contestant, records):
    sent, arrived = np.zeros((2, len(records)))

    def note(answers):
        arrived[[int(answer.key()) - WARM_UP for answer in answers]] = time.perf_counter()

    sender = threading.Thread(target=_send_steadily, args=(contestant, records, sent))
    sender.start()
    contestant.wait_for(len(records), note)
    sender.join()
    return 1000 * (arrived - sent)


def latency(bench):
    """From `produce` to a `read_committed` consumer of the predictions."""
    events = _events(WARM_UP + LATENCY_RATE * (1 if bench.quick else 15))[1]
    records, rows = [msgspec.json.encode(event) for event in events], []
    with broker() as brokers:
        for name in ("adaptive-tree", "auto"):
            contestant = Contestant(brokers, bench.folder)
            with contestant.running(contestant.worker([name]), records[:WARM_UP]):
                shown = np.percentile(_latencies(contestant, records[WARM_UP:]), (50, 99, 100))
            judged = verdict("p99 under 250 ms", shown[1] < 250)
            rows.append([f"`{name}`", *(f"{ms:.0f}" for ms in shown), judged])
    header = [f"At {LATENCY_RATE:,} events a second", "Median, ms", "p99", "Longest", "Target"]
    return [table(header, rows)]
