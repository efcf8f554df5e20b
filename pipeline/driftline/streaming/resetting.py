"""Forgetting a pipeline: its models, scores, waiting events and offsets."""

import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from msgspec.structs import replace

from driftline.config import Config
from driftline.errors import ClusterError, ConfigError, suggest
from driftline.streaming import clients, topics
from driftline.streaming.inspection import latest_reports, read_slot, worker_count
from driftline.streaming.probe import connect
from driftline.streaming.transactions import Transactions

_NOTHING_THERE = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.GROUP_ID_NOT_FOUND}


def refuse_while_running(config: Config) -> None:
    known = connect(config.kafka).topics
    if not any(config.topic(role) in known for role in topics.own_topics(config)):
        raise ClusterError(f"The pipeline {config.name!r} has not run on this cluster. Check name.")
    admin = clients.admin(config.kafka)
    if workers := worker_count(admin, config):
        raise ClusterError(
            f"{config.name} has {workers} worker(s) running. Stop them first. "
            "One that was killed leaves the group after its session timeout."
        )


def reset_pipeline(config: Config) -> None:
    """The input topics, and the predictions, drift events and dead letters, stay as they are."""
    refuse_while_running(config)
    admin = clients.admin(config.kafka)
    # The log goes first: were we cut short, state without its log is refused, and not misread.
    for role in ("log", "state"):
        _settle(admin.delete_topics([config.topic(role)]).values())
    _settle(admin.delete_consumer_groups([topics.group_id(config)]).values())
    deadline = time.monotonic() + topics.TIMEOUT
    while topics.partition_count(admin, config.topic("state")) and time.monotonic() < deadline:
        time.sleep(0.1)
    if topics.partition_count(admin, config.topic("metrics")):
        producer = clients.producer(config.kafka)
        for report in latest_reports(admin, config):
            producer.produce(config.topic("metrics"), None, str(report.slot), 0)
        producer.flush(topics.TIMEOUT)


def reset_learner(config: Config, name: str) -> None:
    """Delete one learner's models and scores, in every shard or in none."""
    refuse_while_running(config)
    others = replace(config, learners=[spec for spec in config.learners if spec.name != name])
    shards, count = list(range(config.shards)), topics.partition_count
    partitions = {"state": count(clients.admin(config.kafka), config.topic("state"))}
    out = Transactions(config, partitions, shards, None, threading.Event())
    known = {spec.name for spec in config.learners}
    for slot in (read_slot(others, shard) for shard in shards):
        assert slot.engine is not None
        known.update(slot.engine.removed_learners)
        if name in slot.engine.removed_learners and slot.stored_progress:
            slot.engine.forget(name)
            slot.write_snapshot(out)
            slot.write_progress(out)
    if not out.open:
        raise ConfigError(f"{config.name} has no models of {name!r}. {suggest(name, known)}")
    out.commit([])


def _settle(requests: Iterable[Future[Any]]) -> None:
    for request in requests:
        try:
            request.result()
        except KafkaException as failure:
            if failure.args[0].code() not in _NOTHING_THERE:
                raise
