"""Streams to Kafka, at a set rate."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from driftgen.labels import late_labels
from driftgen.streams import Stream, as_records

ANY_PARTITION = -1
_TICKS_PER_SECOND = 100
_LARGEST_BURST = 4096
_LONGEST_LAG_SECONDS = 2.0
"""A sender catches up on this much. More is a pause, such as a laptop's sleep."""


class LateLabels(NamedTuple):
    topic: str
    delay: int
    """How many further events are sent before an event's label."""
    chargebacks: bool = False
    """Whether only fraud is reported."""


class Sender:
    """Produces in small bursts that keep to `rate` records a second, or as fast as it can."""

    def __init__(self, producer: Producer, rate: float | None) -> None:
        self._producer, self._rate = producer, rate
        self._due = time.monotonic()
        self._failure: KafkaError | None = None
        self.burst = _LARGEST_BURST
        if rate is not None:
            self.burst = max(1, min(round(rate / _TICKS_PER_SECOND), _LARGEST_BURST))

    def wait(self, count: int, stop: threading.Event) -> bool:
        """Wait until `count` more records are due. False if told to stop."""
        now = time.monotonic()
        if now - self._due > _LONGEST_LAG_SECONDS:
            self._due = now
        early = self._due - now
        if self._rate:
            self._due += count / self._rate
        return not stop.wait(max(early, 0))

    def send(self, topic: str, values: Sequence[bytes], partition: int = ANY_PARTITION) -> None:
        produce, delivered = self._producer.produce, self._delivered
        for value in values:
            while True:
                try:
                    produce(topic, value, partition=partition, on_delivery=delivered)
                    break
                except BufferError:
                    self._poll(0.1)
        self._poll(0)

    def finish(self) -> None:
        """Wait for the broker to have every record. Raises `KafkaException` if one was lost."""
        while self._producer.flush(0.2):
            self._poll(0)
        self._poll(0)

    def _poll(self, seconds: float) -> None:
        self._producer.poll(seconds)
        if self._failure is not None:
            raise KafkaException(self._failure)

    def _delivered(self, error: KafkaError | None, _: Message) -> None:
        if error is not None and self._failure is None:
            self._failure = error


def publish(
    stream: Stream,
    producer: Producer,
    topic: str,
    events: int | None = None,
    rate: float | None = None,
    stop: threading.Event | None = None,
    late: LateLabels | None = None,
    live: bool = False,
) -> int:
    """Send JSON events until there are `events` of them or `stop` is set. Returns how many.

    `live` keeps the `time` field at the present, however the clock jumps.
    """
    sender, stop, encode = Sender(producer, rate), stop or threading.Event(), msgspec.json.encode
    waiting: deque[tuple[int, bytes]] = deque()
    sent = shift_ms = 0
    for batch in stream.batches(events, sender.burst):
        if not sender.wait(len(batch), stop):
            break
        if live:
            behind_ms = time.time_ns() // 1_000_000 - int(batch.columns["time"][0])
            if abs(behind_ms - shift_ms) > 1000 * _LONGEST_LAG_SECONDS:
                shift_ms = behind_ms
            batch.columns["time"] += shift_ms
        if late is None:
            sender.send(topic, list(map(encode, batch.records())))
        else:
            labels = as_records(late_labels(stream, batch, late.delay, late.chargebacks))
            sender.send(topic, list(map(encode, as_records(batch.columns))))
            rows = batch.rows[batch.labels] if late.chargebacks else batch.rows
            waiting.extend(zip(rows.tolist(), map(encode, labels), strict=True))
            due = []
            while waiting and waiting[0][0] + late.delay < stream.position:
                due.append(waiting.popleft()[1])
            sender.send(late.topic, due)
        sent += len(batch)
    if late is not None:
        sender.send(late.topic, [label for _, label in waiting])
    sender.finish()
    return sent
