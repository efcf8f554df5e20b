"""Reading parts of a topic without joining a group or committing."""

import heapq
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import methodcaller
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from driftline.config import ClientSettings
from driftline.errors import ClusterError
from driftline.events.records.decoder import Decoded, RecordDecoder
from driftline.events.records.framing import Headers
from driftline.events.rows import Rows
from driftline.kernels.arrays import I64
from driftline.streaming import clients
from driftline.streaming.onboarding.setup_faults import recency, setup_fault

Spans = dict[int, range]
"""Offsets, by partition."""

SECONDS = 15.0
_SAMPLE_BYTES = 64 * 2**20
_headers = methodcaller("headers")


@dataclass
class Sample:
    parts: list[Rows] = field(default_factory=list)
    problems: Counter[str] = field(default_factory=Counter)
    """Dead letters by reason."""
    messages: dict[str, str] = field(default_factory=dict)
    skipped: int = 0
    setup_fault: str | None = None
    """Why a worker would stop at these records."""

    @classmethod
    def of(cls, records: list[Message], decoder: RecordDecoder) -> "Sample":
        timestamps = np.array([record.timestamp()[1] for record in records], np.int64)
        decoded = decode(records, decoder, timestamps)
        return cls(
            [rows for _, rows in decoded.parts],
            Counter(reason for _, reason, _ in decoded.dead),
            {reason: message for _, reason, message in decoded.dead},
            sum(decoded.skipped.values()),
            setup_fault(records, decoded),
        )

    @property
    def size(self) -> int:
        return sum(rows.size for rows in self.parts)

    @property
    def is_mostly_dead(self) -> bool:
        """Of the whole sample, or of enough of its newest records to stop a worker."""
        return self.problems.total() > self.size or self.setup_fault is not None

    def main_problem(self) -> str:
        if self.setup_fault and self.problems.total() <= self.size:
            return self.setup_fault
        dead, ((reason, _),) = self.problems.total(), self.problems.most_common(1)
        return f"{dead:,} of {dead + self.size:,} records cannot be read. {self.messages[reason]}"

    def ids(self) -> list[Any]:
        return [id_ for rows in self.parts for id_ in rows.ids or ()]

    def labels(self) -> list[Any]:
        return [label for rows in self.parts if rows.labels for label in rows.labels.cells()]

    def keys(self) -> list[str]:
        return [key for rows in self.parts if rows.keys for key in rows.keys.cells()]

    def times(self) -> list[int]:
        return [t for rows in self.parts if rows.times is not None for t in rows.times.tolist()]


def decode(records: list[Message], decoder: RecordDecoder, timestamps: I64) -> Decoded:
    values = list(map(Message.value, records))
    keys = list(map(Message.key, records)) if decoder.needs_keys else None
    if not decoder.needs_headers:
        return decoder.decode(values, keys, timestamps, lambda at: headers_of([records[at]])[0])
    return decoder.decode(values, keys, timestamps, headers_of(records).__getitem__)


def headers_of(records: list[Message]) -> list[Headers]:
    """For a name that is not UTF-8, confluent-kafka keeps a broken list, which crashes Python.

    It also leaves an error set. `methodcaller` always raises that; a hot direct call does not.
    """
    found: list[Headers] = []
    each = map(_headers, records)
    while True:
        try:
            found.extend(each)  # keeps what came before a failure, and resumes after it
            return found
        except SystemError:
            records[len(found)].set_headers([])
            found.append(None)


class TopicReader:
    def __init__(self, settings: ClientSettings, topic: str) -> None:
        self._topic = topic
        self._settings = settings
        self.reached_end = False
        """Whether the last `read` got through all that it was asked for."""

    def latest(self, count: int) -> list[Message]:
        """Up to `count` records from the ends of the partitions, each partition in order."""
        spans, left = self.spans(), count
        for done, partition in enumerate(sorted(spans, key=lambda p: len(spans[p]))):
            # One more than its share, since a transaction's marker takes an offset too.
            spans[partition] = spans[partition][-(max(left, 0) // (len(spans) - done) + 1) :]
            left -= len(spans[partition])
        records: list[Message] = []
        size = 0
        for batch in self.read(spans):
            records += batch
            if (size := size + sum(map(len, batch))) > _SAMPLE_BYTES:
                break
        return sorted(records, key=lambda record: record.partition() or 0)[-count:]

    def newest(self, count: int) -> list[Message]:
        """The last `count` records to be written, however few partitions they went to."""
        records: list[Message] = []
        for batch in self.read({p: span[-count:] for p, span in self.spans().items()}):
            records = heapq.nlargest(count, records + batch, key=recency)
        return records

    def spans(self, since_ms: int | None = None) -> Spans:
        with self._consumer() as consumer:
            partitions = consumer.list_topics(self._topic, SECONDS).topics[self._topic].partitions

            def offsets(moment: int) -> dict[int, int]:
                asked = [TopicPartition(self._topic, p, moment) for p in partitions]
                return {p.partition: p.offset for p in consumer.offsets_for_times(asked, SECONDS)}

            starts, ends = offsets(-2 if since_ms is None else max(since_ms, 0)), offsets(-1)
        return {p: range(end if starts[p] < 0 else starts[p], end) for p, end in ends.items()}

    def read(self, spans: Spans) -> Iterator[list[Message]]:
        """Batches of the records in `spans`, for at most `SECONDS`."""
        deadline, unread = time.monotonic() + SECONDS, set(spans)
        with self._consumer() as consumer:
            # Empty partitions are fetched too: that is what proves the right to read.
            consumer.assign([TopicPartition(self._topic, p, s.start) for p, s in spans.items()])
            while unread and time.monotonic() < deadline:
                batch = []
                for record in consumer.consume(2000, 0.1):
                    if (error := record.error()) is None:
                        if record.offset() in spans[record.partition()]:
                            batch.append(record)
                        else:
                            unread.discard(record.partition())
                    elif error.code() == KafkaError._PARTITION_EOF:
                        unread.discard(record.partition())
                    elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # it needs no group
                        raise KafkaException(error)
                self.reached_end = not unread
                yield batch

    @contextmanager
    def _consumer(self) -> Iterator[Any]:
        own = {"enable.partition.eof": True, "auto.offset.reset": "earliest", "log_level": 0}
        consumer = clients.consumer(self._settings, own, {"fetch.wait.max.ms": 100})
        try:
            yield consumer
        except KafkaException as failure:
            error = failure.args[0]
            denied = error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
            fix = "Grant this user Read on it." if denied else "Check that its brokers are up."
            raise ClusterError(f"Cannot read {self._topic!r} ({error.str()}). {fix}") from None
        finally:
            consumer.close()
