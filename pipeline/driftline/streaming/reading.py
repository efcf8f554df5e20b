"""Reading stretches of the pipeline's own topics, up to a known end."""

import threading
import time
from collections.abc import Iterator
from typing import Self

from confluent_kafka import (
    OFFSET_BEGINNING,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from driftline.config import Config
from driftline.streaming import clients, topics

_OVERRIDES = {
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
    "fetch.wait.max.ms": 10,
}


class Reader:
    """Reads ranges of offsets of one topic. Setting `stop` ends any wait with an error."""

    def __init__(self, config: Config, role: str, stop: threading.Event | None = None) -> None:
        self._topic, self._stop = config.topic(role), stop or threading.Event()
        own = _OVERRIDES | {"group.id": topics.group_id(config)}
        self._consumer = clients.consumer(config.kafka, own, {"fetch.queue.backoff.ms": 10})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def between(self, starts: dict[int, int], ends: dict[int, int]) -> Iterator[Message]:
        """The committed records from `starts` (or else the beginning) until `ends` is reached.

        Markers and compaction leave gaps, so the last offset may never come as a record: the end
        is known by position. If a transaction before `ends` is still open, this waits for it.
        """
        left = {partition for partition, end in ends.items() if end > starts.get(partition, 0)}
        if not left:
            return
        topics.fetch_metadata(self._consumer, self._topic)
        places = [TopicPartition(self._topic, p, starts.get(p, OFFSET_BEGINNING)) for p in left]
        self._consumer.assign(places)
        heard = time.monotonic()
        while left:
            for message in self._consumer.consume(1000, 0.005):
                error, where = message.error(), message.partition() or 0
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if (message.offset() or 0) >= ends[where]:
                    left.discard(where)
                elif error is None:
                    yield message
                heard = time.monotonic()
            if time.monotonic() - heard > (1 if self._stop.is_set() else topics.TIMEOUT):
                silent = f"{self._topic} does not answer"
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, silent))
        self._consumer.unassign()
