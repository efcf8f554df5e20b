"""Creating topics on a cluster that may refuse some of their settings, as hosted ones do."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from confluent_kafka import KafkaError
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from driftline.errors import ClusterError

_TIMEOUT = 30.0
_REFUSALS = {
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REQUEST,
    KafkaError.UNKNOWN,
}
"""Services differ in the code with which they refuse a setting, and in whether they name it."""


class TopicSpec(NamedTuple):
    name: str
    partitions: int
    required: dict[str, str]
    optional: dict[str, str]
    """These only let the broker free space sooner."""


def create(
    admin: AdminClient, specs: Iterable[TopicSpec], pipeline: str, *, validate_only: bool = False
) -> set[str]:
    """Gives the optional settings that had to be left out. A topic may exist already."""
    left_out: set[str] = set()
    for spec in specs:
        kept = list(spec.optional)
        error = _request(admin, spec, kept, validate_only)
        if kept and error and error.code() in _REFUSALS:
            kept = [name for name in kept if not _request(admin, spec, [name], True)]
            error = _request(admin, spec, kept, validate_only)
        if kept and error and error.code() in _REFUSALS:  # it judges only real requests
            kept = []
            error = _request(admin, spec, kept, validate_only)
        if error:
            cause, remedy = error.str().rstrip("."), _remedy(error, spec, pipeline)
            raise ClusterError(f"Cannot create {spec.name} ({cause}). {remedy}")
        left_out |= spec.optional.keys() - kept
    return left_out


def left_out_notice(names: Iterable[str]) -> str:
    return (
        f"The cluster refuses {', '.join(sorted(names))}, so the topics do without. "
        "Nothing is at risk, but the brokers free their space later."
    )


def _request(
    admin: AdminClient, spec: TopicSpec, optional: Collection[str], validate_only: bool
) -> KafkaError | None:
    settings = spec.required | {name: spec.optional[name] for name in optional}
    topic = NewTopic(spec.name, spec.partitions, config=settings)
    answers = admin.create_topics([topic], validate_only=validate_only, request_timeout=_TIMEOUT)
    if (failure := answers[spec.name].exception()) is None:
        return None
    error: KafkaError = failure.args[0]
    return None if error.code() == KafkaError.TOPIC_ALREADY_EXISTS else error


def _remedy(error: KafkaError, spec: TopicSpec, pipeline: str) -> str:
    if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        return (
            f"Grant Create, Read, Write and Delete on topics with the prefix '{pipeline}.', "
            "or create the topics that docs/operations.md lists."
        )
    settings = ", ".join(f"{name}={value}" for name, value in spec.required.items())
    return (
        f"It needs {spec.partitions} partition(s) and, to lose no record, {settings}. "
        "Have the cluster's owner allow that, or create it."
    )
