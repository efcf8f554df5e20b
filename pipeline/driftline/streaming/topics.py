"""The pipeline's own topics, and questions to the cluster about any topic."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ClusterMetadata, ConfigResource, OffsetSpec  # type: ignore[attr-defined]

from driftline.config import Config
from driftline.errors import ClusterError
from driftline.streaming import clients
from driftline.streaming.creation import TopicSpec, create, left_out_notice

logger = logging.getLogger(__name__)

TIMEOUT = 30.0
BRIEFLY = 10.0
LARGEST_RECORD = 8 * 2**20

_KEEPS_RECORDS = {
    "log": {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
    "state": {"cleanup.policy": "compact"},
}
"""With other values, the broker would in time delete what a restore needs."""
_SMALL_SEGMENTS = {"segment.bytes": str(50 * 2**20), "segment.ms": "600000"}
_EAGER_COMPACTION = _SMALL_SEGMENTS | {
    "min.cleanable.dirty.ratio": "0.2",
    # Also how long transaction markers stay, which every restore has to read past.
    "delete.retention.ms": "3600000",
}


def group_id(config: Config) -> str:
    return f"{config.name}.workers"


def own_topics(config: Config) -> dict[str, TopicSpec]:
    """By role. Replication is left to the cluster's default."""
    slots, size = config.worker.partitions, {"max.message.bytes": str(LARGEST_RECORD)}
    layouts: dict[str, tuple[int, dict[str, str], dict[str, str]]] = {
        "log": (slots, _KEEPS_RECORDS["log"], _SMALL_SEGMENTS),
        "state": (slots, _KEEPS_RECORDS["state"], _EAGER_COMPACTION),
        "metrics": (1, {"cleanup.policy": "compact"}, _EAGER_COMPACTION),
        "predictions": (config.shards, {}, {}),
        "drift": (1, {}, {}),
        "dead-letters": (1, {}, {}),
    }
    return {
        role: TopicSpec(config.topic(role), partitions, required | size, optional)
        for role, (partitions, required, optional) in layouts.items()
    }


def create_topics(admin: AdminClient, config: Config) -> dict[str, int]:
    """Create those that are missing. Gives the number of partitions of each role."""
    wanted = own_topics(config)
    cluster = admin.list_topics(timeout=BRIEFLY)
    check_existing(admin, config, cluster)
    missing = [spec for spec in wanted.values() if spec.name not in cluster.topics]
    if left_out := create(admin, missing, config.name):
        logger.info("%s", left_out_notice(left_out))
    counts = {}
    for role in wanted:
        counts[role] = await_partitions(admin, topic := config.topic(role))
        if not counts[role]:
            raise ClusterError(f"The topic {topic} is not there. Grant Describe and Read on it.")
    _check_slot_counts(config, counts["log"], counts["state"])
    return counts


def check_existing(admin: AdminClient, config: Config, cluster: ClusterMetadata) -> None:
    """Refuse own topics that could lose data, or that do not fit the config."""
    found = {
        r: cluster.topics[t] for r in _KEEPS_RECORDS if (t := config.topic(r)) in cluster.topics
    }
    for role in found if has_controller(cluster) else ():
        _check_settings(admin, config.topic(role), _KEEPS_RECORDS[role])
    counts = [len(topic.partitions) for topic in found.values()]
    if len(counts) == len(_KEEPS_RECORDS) and all(counts):
        _check_slot_counts(config, *counts)


def has_controller(cluster: ClusterMetadata) -> bool:
    """librdkafka's embedded broker has none, and so answers no admin request."""
    return cluster.controller_id in cluster.brokers


def _check_slot_counts(config: Config, log: int, state: int) -> None:
    if state != log or log < config.shards:
        raise ClusterError(
            f"{config.topic('log')} has {log} partitions and {config.topic('state')} has "
            f"{state}, but worker.partitions is {config.worker.partitions}. "
            "Put it back, or start afresh with `driftline reset`."
        )


def partition_count(admin: AdminClient, topic: str, timeout: float = TIMEOUT) -> int:
    """Zero if there is no such topic."""
    return len(admin.list_topics(topic, timeout=timeout).topics[topic].partitions)


def await_partitions(admin: AdminClient, topic: str) -> int:
    """A new topic takes a moment to reach every broker. Zero if it never shows."""
    deadline = time.monotonic() + TIMEOUT
    while not (count := partition_count(admin, topic)) and time.monotonic() <= deadline:
        time.sleep(0.1)
    return count


def fetch_metadata(client: Consumer | Producer, topic: str) -> None:
    """Connect, and learn the topic's leaders. Left to itself, a new client waits for a timer."""
    client.list_topics(topic, timeout=BRIEFLY)


def ask_offsets(
    admin: AdminClient,
    topic: str,
    partitions: Iterable[int],
    *,
    earliest: bool = False,
    committed: bool = True,
) -> dict[int, Future[Any]]:
    """Where partitions start or end. A `committed` end lies before any open transaction."""
    spec = OffsetSpec.earliest() if earliest else OffsetSpec.latest()  # type: ignore[no-untyped-call]
    wanted = {TopicPartition(topic, partition): spec for partition in partitions}
    level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
    asked = wanted and admin.list_offsets(wanted, isolation_level=level, request_timeout=TIMEOUT)
    return {where.partition: answer for where, answer in asked.items()}


def offsets(
    admin: AdminClient, topic: str, partitions: Iterable[int], **which: bool
) -> dict[int, int]:
    asked = ask_offsets(admin, topic, partitions, **which)
    return {partition: answer.result().offset for partition, answer in asked.items()}


def group_watcher(config: Config) -> Consumer:
    """A consumer that joins nothing, for `committed`. It does not wait for open transactions.

    The admin client's own call for a group's offsets crashes the process when the group's
    coordinator moves or is not up yet (librdkafka issue 5040).
    """
    own = {"group.id": group_id(config), "isolation.level": "read_uncommitted"}
    return clients.consumer(config.kafka, own, {"reconnect.backoff.max.ms": 2000})


def _check_settings(admin: AdminClient, topic: str, needed: dict[str, str]) -> None:
    resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
    answer = admin.describe_configs([resource], request_timeout=BRIEFLY)[resource]
    if error := _failure(answer):
        logger.info("The settings of %s were not checked: %s", topic, error.str())
        return
    found = {name: entry.value for name, entry in answer.result().items()}
    if wrong := [name for name, value in needed.items() if found.get(name, value) != value]:
        raise ClusterError(
            f"The topic {topic} has {', '.join(f'{name}={found[name]}' for name in wrong)}, so "
            "Kafka would delete what the pipeline needs to recover. "
            f"Set {', '.join(f'{name}={needed[name]}' for name in wrong)} on it."
        )


def _failure(future: Future[Any]) -> KafkaError | None:
    error = future.exception()
    return None if error is None else error.args[0]
