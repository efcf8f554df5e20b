"""The rights that a worker needs, asked for in ways that change nothing."""

from collections.abc import Iterator
from typing import Any

from confluent_kafka import (
    KafkaError,
    KafkaException,
    TopicCollection,
)
from confluent_kafka.admin import AclOperation, AdminClient, ClusterMetadata  # type: ignore[attr-defined]

from driftline.config import Config
from driftline.errors import ClusterError
from driftline.streaming import clients
from driftline.streaming.creation import create, left_out_notice
from driftline.streaming.onboarding.finding import Finding
from driftline.streaming.onboarding.sampling import SECONDS
from driftline.streaming.topics import group_id, own_topics

_BESIDES_WRITE = {"log": {AclOperation.READ, AclOperation.DELETE}, "state": {AclOperation.READ}}


def check_permissions(config: Config, metadata: ClusterMetadata) -> Iterator[Finding]:
    admin = clients.admin(config.kafka, {"log_level": 0})
    needs = {
        config.topic(role): {AclOperation.WRITE, *_BESIDES_WRITE.get(role, ())}
        for role in own_topics(config)
    }
    present = [topic for topic in needs if topic in metadata.topics]
    absent = [spec for spec in own_topics(config).values() if spec.name not in metadata.topics]
    problems = []
    try:
        if left_out := create(admin, absent, config.name, validate_only=True):
            yield Finding("ok", "topics", left_out_notice(left_out))
    except ClusterError as error:
        problems.append(str(error))
    problems += [
        *_cannot_use(admin, {topic: needs[topic] for topic in present}),
        *_cannot_join(admin, config),
    ]
    for problem in problems:
        yield Finding("FAIL", "permissions", problem)
    if not problems:
        yield Finding(
            "ok",
            "permissions",
            f"May {'create' if absent else 'use'} the topics {config.name}.*, and see its group. "
            "Transactions cannot be tried without starting one.",
        )


def _refusal(answer: Any) -> KafkaError | None:
    try:
        answer.result()
    except KafkaException as failure:
        error: KafkaError = failure.args[0]
        return error
    return None


def _cannot_use(admin: AdminClient, needs: dict[str, set[AclOperation]]) -> Iterator[str]:
    if not needs:
        return
    answers = admin.describe_topics(
        TopicCollection(list(needs)), include_authorized_operations=True, request_timeout=SECONDS
    )
    for topic, answer in answers.items():
        if error := _refusal(answer):
            yield f"Cannot describe {topic} ({error.str()}). Check that its brokers are up."
        elif (held := answer.result().authorized_operations) and (
            lacks := needs[topic] - set(held)
        ):
            rights = " and ".join(sorted(right.name.title() for right in lacks))
            yield f"Grant this user {rights} on the topic {topic}."


def _cannot_join(admin: AdminClient, config: Config) -> Iterator[str]:
    group = group_id(config)
    error = _refusal(admin.describe_consumer_groups([group], request_timeout=SECONDS)[group])
    if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
        yield f"Grant this user Read on the consumer group {group}."
