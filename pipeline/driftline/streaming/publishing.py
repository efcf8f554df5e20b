"""A producer for the commands that feed a topic: `generate` and `replay`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

from driftline.config import ClientSettings
from driftline.errors import ClusterError
from driftline.streaming import clients
from driftline.streaming.probe import connect
from driftline.streaming.topics import TIMEOUT, await_partitions

_DEFAULTS = {"compression.type": "lz4", "linger.ms": 10, "message.timeout.ms": 120_000}


@contextmanager
def publishing(
    settings: ClientSettings, topics: Sequence[str], partitions: int = 1
) -> Iterator[Producer]:
    """A producer that keeps each partition's order, once the missing `topics` are created."""
    known = connect(settings).topics
    try:
        for topic in topics:
            if topic not in known:
                _create(clients.admin(settings), topic, partitions)
        producer = clients.producer(settings, {"enable.idempotence": True}, _DEFAULTS)
        for topic in topics:
            # Without this, the first records wait a second for the next metadata refresh.
            producer.list_topics(topic, timeout=TIMEOUT)
        yield producer
    except KafkaException as error:
        reason = clients.redact(error.args[0].str(), settings).rstrip(".")
        raise ClusterError(f"Cannot write to {' and '.join(topics)}: {reason}.") from None


def _create(admin: AdminClient, topic: str, partitions: int) -> None:
    try:
        request = admin.create_topics([NewTopic(topic, partitions)], request_timeout=TIMEOUT)
        request[topic].result()
    except KafkaException as error:
        if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise
    if not await_partitions(admin, topic):
        raise ClusterError(f"The topic {topic} was created, but has no leader yet. Try again.")
