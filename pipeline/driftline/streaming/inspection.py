"""Looking at a pipeline from outside, whether or not its workers run. It changes nothing."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import msgspec
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from driftline.config import Config
from driftline.engine.engine import Engine
from driftline.errors import ClusterError
from driftline.monitoring.samples import SlotReport
from driftline.streaming import clients, topics
from driftline.streaming.probe import connect
from driftline.streaming.reading import Reader
from driftline.streaming.slot import Slot

_ATTEMPTS = 3


@dataclass
class Status:
    workers: int
    lags: dict[str, int]
    """Unread offsets by input topic. Transaction markers count as offsets."""
    reports: list[SlotReport]


def started(config: Config) -> AdminClient:
    if config.topic("state") not in connect(config.kafka).topics:
        raise ClusterError(
            f"The pipeline {config.name!r} has not run on this cluster. "
            "Start it with `driftline run`."
        )
    return clients.admin(config.kafka)


def worker_count(admin: AdminClient, config: Config) -> int:
    group = topics.group_id(config)
    described = admin.describe_consumer_groups([group], request_timeout=topics.TIMEOUT)
    return len(described[group].result().members)


def latest_reports(admin: AdminClient, config: Config) -> list[SlotReport]:
    ends = topics.offsets(admin, config.topic("metrics"), [0])
    with Reader(config, "metrics") as reader:
        latest = {record.key(): record.value() for record in reader.between({}, ends)}
    reports = [msgspec.json.decode(value, type=SlotReport) for value in latest.values() if value]
    return sorted(reports, key=lambda report: report.slot)


def read_status(config: Config) -> Status:
    admin = started(config)
    lags = {s.topic: _lag(admin, config, s.topic) for s in (config.events, config.labels) if s}
    return Status(worker_count(admin, config), lags, latest_reports(admin, config))


def _lag(admin: AdminClient, config: Config, topic: str) -> int:
    partitions = range(topics.partition_count(admin, topic))
    if not partitions:
        return 0
    with closing(topics.group_watcher(config)) as watcher:
        reached = watcher.committed([TopicPartition(topic, p) for p in partitions], topics.TIMEOUT)
    starts = topics.offsets(admin, topic, partitions, earliest=True)
    ends = topics.offsets(admin, topic, partitions)
    return sum(max(0, ends[p.partition] - max(p.offset, starts[p.partition])) for p in reached)


def read_engine(config: Config, shard: int) -> Engine:
    engine = read_slot(config, shard).engine
    assert engine is not None
    return engine


def read_slot(config: Config, shard: int) -> Slot:
    """A slot as of its last commit: the snapshot, and then the log replayed."""
    admin, state, log = started(config), config.topic("state"), config.topic("log")
    for _ in range(_ATTEMPTS):
        ends = topics.offsets(admin, state, [shard])
        with Reader(config, "state") as reader:
            slot = Slot(config, shard, reader.between({}, ends))
        span = {shard: slot.position}, {shard: slot.progress.log_offset}
        with Reader(config, "log") as reader:
            records = list(reader.between(*span))
        # A running worker may have trimmed the log since we read its snapshot.
        if topics.offsets(admin, log, [shard], earliest=True)[shard] <= slot.position:
            for record in records:
                slot.take(record, None)
            return slot
    raise ClusterError("The workers replace their snapshots faster than we read them. Try again.")


@contextmanager
def plain_errors(config: Config) -> Iterator[None]:
    """For a command that tries once: whatever Kafka raises becomes a message."""
    try:
        yield
    except KafkaException as failure:
        cause = clients.redact(failure.args[0].str(), config.kafka).rstrip(".")
        raise ClusterError(f"Kafka failed the request: {cause}. Try `driftline check`.") from None
