"""Faults, and a fleet of workers to inflict them on."""

import random
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
)

from tests.kafka.topics import eventually

MOMENTS = ("predicting", "before-offsets", "before-commit", "after-commit", "snapshot")


class Campaign:
    """Each public method is a fault. `feed` is called while waiting, to keep up the load."""

    def __init__(self, pipeline, seed, feed=lambda: None, sabotage=(), cluster=None):
        self.pipeline, self.feed, self.cluster = pipeline, feed, cluster
        self.program = (sys.executable, Path(__file__).with_name("rigged.py"), *sabotage)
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
        self._wait(lambda: not self.admin.delete_consumer_groups([group])[group].exception())
        self._resize(size)

    def add_partition(self, role):
        topic = getattr(self.pipeline, role)
        more = NewPartitions(topic, self.pipeline.partition_count(topic) + 1)
        self.admin.create_partitions([more])[topic].result()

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
