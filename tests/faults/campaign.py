"""Faults, and a fleet of workers to inflict them on."""

import copy
import random
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
from confluent_kafka import KafkaError
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
)

from tests.faults.load import DEADLINE
from tests.kafka.topics import create_topic, eventually
from tests.streaming.pipelines import latest_reports

RIGGED = (sys.executable, Path(__file__).with_name("rigged.py"))
MOMENTS = ("predicting", "before-offsets", "before-commit", "after-commit", "snapshot")
EDITS = {
    "add-learner": lambda config: config["learners"].append({"type": "hoeffding-tree"}),
    "remove-learner": lambda config: config["learners"].pop(1),
    "reorder-learners": lambda config: config["learners"].reverse(),
    "include": lambda config: config["events"].update(include=["amount", "country"]),
    "exclude": lambda config: config["events"].update(exclude=["amount"]),
    "types": lambda config: config["events"].update(types={"voucher": "categorical"}),
    "features": lambda config: config.update(features={"calendar": True, "entities": ["id"]}),
    "decision": lambda config: config.update(decision={"positive": True, "threshold": 0.2}),
    "deadline": lambda config: config["labels"].update(deadline="4s"),
    "release": lambda config: config["labels"].update(release="arrival"),
    "default": lambda config: config["labels"].pop("default"),
    "kafka": lambda config: config["kafka"].update({"linger.ms": 1}),
    "worker": lambda config: config["worker"].update(models_in_memory=3, commit_seconds=0.2),
}
"""Every kind of edit that docs/operations.md allows."""


class Campaign:
    """Each public method is a fault. `feed` is called while waiting, to keep up the load."""

    def __init__(self, load, seed, feed=lambda: None, sabotage=(), cluster=None):
        pipeline = load.pipeline
        self.load, self.pipeline, self.feed, self.cluster = load, pipeline, feed, cluster
        self.program = (*RIGGED, *sabotage)
        self.random, self.inflicted = random.Random(seed), Counter()
        self.admin = AdminClient({"bootstrap.servers": pipeline.brokers, "log_level": 0})
        self.predictions = pipeline.reader("predictions")
        self.fleet = []
        self._resize(1)

    def run(self, faults):
        """A number among the faults lets the work go on until that many predictions."""
        for fault in faults:
            if isinstance(fault, int):
                self._wait(lambda count=fault: len(self.predictions.poll(0)) >= count)
                continue
            name, *details = fault.split()
            self._progress()
            getattr(self, name)(*details)
            self.inflicted[fault] += 1
        self._progress()
        return self

    def kill(self, moment=None):
        worker = self._busy_worker()
        if moment is None:
            time.sleep(self.random.random())
        else:
            self._trap(worker, moment, "SIGKILL")
        self._replace(worker)

    def kill_in_restore(self):
        self.kill()
        victim = self.fleet[-1]
        self._trap(victim, "restore", "SIGKILL")
        self._replace(victim)

    def zombie(self, moment):
        """A worker sleeps past its session timeout, and wakes once another has gone on."""
        worker, size = self._busy_worker(), len(self.fleet)
        self._trap(worker, moment, "SIGSTOP")
        self._wait(lambda: psutil.Process(worker.process.pid).status() == psutil.STATUS_STOPPED)
        self.fleet.remove(worker)
        self._resize(size)
        self._progress()
        worker.process.send_signal(signal.SIGCONT)
        self.fleet.append(worker)
        self._settle()
        self._resize(size)

    def scale(self, size):
        self._resize(int(size))

    def return_to(self, disk):
        """A worker comes back to an `empty` disk, or to a `stale` one that holds old files."""
        folder = self.pipeline.folder / f"{disk}-{self.random.random()}"
        if disk == "stale":
            folder.mkdir()
            (folder / "tmp-left-behind").write_bytes(self.random.randbytes(4096))
        self.pipeline.document["worker"]["state_dir"] = str(folder)
        self.kill()

    def compact_state(self):
        """Have the broker compact the state topic, and then restore from it."""
        topic = f"{self.pipeline.name}.state"
        eager = {
            "segment.ms": "1000",
            "min.cleanable.dirty.ratio": "0",
            "delete.retention.ms": "9000",
        }
        change = [
            ConfigEntry(k, v, incremental_operation=AlterConfigOpType.SET) for k, v in eager.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=change)
        self.admin.incremental_alter_configs([resource])[resource].result()

        def first_progress_is_gone():
            records = self.pipeline.reader("state").everything(raw=True)
            return min(record.offset() for record in records if record.partition() == 0) > 0

        self._wait(first_progress_is_gone)
        self.kill()

    def expire_offsets(self):
        size, group = len(self.fleet), f"{self.pipeline.name}.workers"
        self._resize(0)

        def is_deleted():
            """A lost broker may take an answer with it, or leave a client a dead address."""
            admin = AdminClient({"bootstrap.servers": self.pipeline.brokers, "log_level": 0})
            failure = admin.delete_consumer_groups([group])[group].exception()
            return not failure or failure.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND

        self._wait(is_deleted)
        self._resize(size)

    def add_partition(self, role):
        topic = getattr(self.pipeline, role)
        more = NewPartitions(topic, self.pipeline.partition_count(topic) + 1)
        self.admin.create_partitions([more])[topic].result()

    def edit(self, name):
        """Stop, edit and start under a backlog. Then undo it, with a kill in place of the stop."""
        size, before = len(self.fleet), copy.deepcopy(self.pipeline.document)
        self._resize(0)
        self.load.send(2000)
        EDITS[name](self.pipeline.document)
        self._resize(size)
        self._progress()
        self.pipeline.document = before
        for worker in list(self.fleet):
            self._replace(worker)
        self._settle()

    def rolling_deploy(self, name):
        """A worker with an edit runs beside the others, takes over, and is rolled back."""
        size, before = len(self.fleet), copy.deepcopy(self.pipeline.document)
        EDITS[name](self.pipeline.document)
        for document in self.pipeline.document, before:
            self.pipeline.document = document
            for _ in range(size):
                self._resize(size + 1)
                self._progress()
                self._resize(size)

    def remake_topic(self, role):
        """Once it has been read to its end, and while the workers run."""
        topic, metrics = getattr(self.pipeline, role), self.pipeline.reader("metrics")
        partitions = self.pipeline.partition_count(topic)
        eventually(lambda: self.load.is_read(latest_reports(metrics)), 180)
        self.admin.delete_topics([topic])[topic].result()
        eventually(lambda: topic not in self.admin.list_topics(timeout=30).topics)
        create_topic(self.pipeline.brokers, topic, partitions)

    def stop_labels(self):
        """The labels' producer is down for several deadlines, and then sends what it held."""
        self.load.labels_stopped, until = True, self.load.events + 4 * DEADLINE
        self._wait(lambda: self.load.events > until)
        self.kill()
        self.load.labels_stopped = False

    def wrong_clocks(self, hours):
        self.load.send_misdated(int(hours))

    def restart_broker(self):
        node = self.random.randrange(len(self.cluster.ports))
        self.cluster.stop(node, signal.SIGTERM)
        self.cluster.start(node)

    def lose_broker(self):
        """One of three dies, and the work goes on without it."""
        node = self.random.randrange(len(self.cluster.ports))
        self.cluster.stop(node)
        self._progress()
        self._progress()
        self.cluster.start(node)

    def lose_cluster(self, seconds):
        nodes = range(len(self.cluster.ports))
        for node in nodes:
            self.cluster.stop(node)
        time.sleep(int(seconds))
        self.cluster.start(*nodes)

    def _wait(self, check):
        def fed():
            for worker in self.fleet:
                assert worker.process.poll() in (None, -signal.SIGKILL), worker.said()
            self.feed()
            return check()

        try:
            return eventually(fed, 180, every=0.1)
        except AssertionError:
            for worker in self.fleet:
                worker.process.send_signal(signal.SIGUSR1)  # it writes its stacks to its log
            time.sleep(1)
            raise

    def _progress(self):
        self.predictions.poll(0)
        while len(self.predictions.messages) < len(self.predictions.poll(0)):
            pass
        seen = len(self.predictions.messages)
        self._wait(lambda: len(self.predictions.poll(0)) > seen)

    def _busy_worker(self):
        self._settle()
        return self.random.choice([worker for worker in self.fleet if worker.slots()])

    def _trap(self, worker, moment, signal_name):
        trap = self.pipeline.folder / f"trap-{worker.process.pid}"
        trap.with_suffix(".new").write_text(f"{moment} {signal_name}")
        trap.with_suffix(".new").rename(trap)
        self._wait(lambda: not trap.exists())

    def _replace(self, worker):
        worker.kill()
        self.fleet.remove(worker)
        self.fleet.append(self.pipeline.start(self.program))

    def _resize(self, size):
        while len(self.fleet) > size:
            self.fleet[0].http("/health")  # it has to be up to hear SIGTERM
            self.fleet.pop(0).stop()
        self.fleet += [self.pipeline.start(self.program) for _ in range(size - len(self.fleet))]
        self._settle()

    def _settle(self):
        """Until the live workers hold every slot once, in shares that differ by one at most."""

        def even():
            shares = [worker.slots() for worker in self.fleet]
            whole = sorted(slot for share in shares for slot in share)
            fair = max(map(len, shares)) - min(map(len, shares)) <= 1
            return fair and whole == list(range(self.pipeline.document["worker"]["partitions"]))

        if self.fleet:
            self._wait(even)


def worker_faults():
    """One of each fault that needs no broker of its own."""
    return [
        "kill",
        *(f"kill {moment}" for moment in MOMENTS),
        "kill_in_restore",
        *(f"zombie {moment}" for moment in ("predicting", "before-offsets", "before-commit")),
        "return_to empty",
        "return_to stale",
        "compact_state",
        "expire_offsets",
    ]


def operator_actions():
    """Those after which every event must still be learned with its true label."""
    return [
        *(f"edit {name}" for name in EDITS if name != "default"),
        *(f"rolling_deploy {name}" for name in ("add-learner", "remove-learner", "decision")),
        "remake_topic events",
        "remake_topic labels",
        "stop_labels",
        "wrong_clocks 2",
        "wrong_clocks -2",
    ]
