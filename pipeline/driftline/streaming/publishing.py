"""A producer for the commands that feed a topic: `generate` and `replay`."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

from driftline.config import ClientSettings
from driftline.errors import ClusterError
from driftline.streaming import clients
from driftline.streaming.probe import connect

_PATIENCE_SECONDS = 30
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
            producer.list_topics(topic, timeout=_PATIENCE_SECONDS)
        yield producer
    except KafkaException as error:
        reason = clients.redact(error.args[0].str(), settings).rstrip(".")
        raise ClusterError(f"Cannot write to {' and '.join(topics)}: {reason}.") from None


def _create(admin: AdminClient, topic: str, partitions: int) -> None:
    try:
        request = admin.create_topics(
            [NewTopic(topic, partitions)], request_timeout=_PATIENCE_SECONDS
        )
        request[topic].result()
    except KafkaException as error:
        if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not admin.list_topics(topic, timeout=_PATIENCE_SECONDS).topics[topic].partitions:
        if time.monotonic() > deadline:
            raise ClusterError(f"The topic {topic} was created, but has no leader yet. Try again.")
        time.sleep(0.1)


@contextmanager
def until_signalled() -> Iterator[threading.Event]:
    """An event that the first Ctrl-C or SIGTERM sets. A second one has its usual effect."""
    stop = threading.Event()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        # Setting it here could deadlock: the interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in usual:
        signal.signal(number, handle)
    try:
        yield stop
    finally:
        restore()
