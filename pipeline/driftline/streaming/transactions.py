"""The one place that states the commit order.

1. Everything that a cycle produces (log batches, predictions, drift events, dead letters,
   snapshots, reports, and progress last) goes into one transaction.
2. Its record counts must add up. Then it is flushed, so whoever takes over finds it in the state
   topic and waits for its outcome.
3. The offsets follow, with the group generation in which we were given our slots. The broker
   refuses them if the group has moved on, which is what stops a zombie.
4. The commit makes it all visible at once.

If any step fails, memory is ahead of Kafka. The worker drops it all and restores.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from driftline.config import Config
from driftline.streaming import clients, topics
from driftline.streaming.accounting import RecordCounts

_WAIT_SECONDS = 3.0
"""Seconds between looks at whether we have been told to stop, while the cluster is away."""
_TRIES = 5
"""After that we start over with new clients: the group has given our slots away by then."""
_DEFAULTS = {
    "transaction.timeout.ms": 120_000,
    # Each transaction meets the tail of the one before, and is told to retry.
    "retry.backoff.ms": 10,
    "reconnect.backoff.max.ms": 2000,
}
_OVERRIDES = {
    "message.max.bytes": topics.LARGEST_RECORD,
    "queue.buffering.max.messages": 2**31 - 1,
    "queue.buffering.max.kbytes": 2**31 - 1,
    "delivery.report.only.error": True,
    "allow.auto.create.topics": False,
}
_UNFLUSHED_BYTES = 16 * 2**20


class Transactions:
    """The worker's transactional producer. Starting it fences every earlier owner of `slots`.

    A worker writes under the transactional id of its first slot. So the new owners of all slots,
    between them, fence every id at once, without waiting for a transaction to time out.
    A command that changes the state while no worker runs has no `group`.
    """

    def __init__(
        self,
        config: Config,
        partitions: dict[str, int],
        slots: list[int],
        group: Any,
        stop: threading.Event,
    ) -> None:
        self._config, self._partitions, self._group, self._stop = config, partitions, group, stop
        self.open = False
        self.counts = RecordCounts()
        self._unflushed = 0
        with ThreadPoolExecutor(16) as pool:
            self._producer, *_ = pool.map(self._fence, slots)
        for role in partitions:
            topics.fetch_metadata(self._producer, config.topic(role))

    def send(self, role: str, value: bytes | None, key: str | None = None, slot: int = 0) -> None:
        self.send_many(role, [value], [key], slot)
        self._unflushed += len(value or b"")
        if self._unflushed > _UNFLUSHED_BYTES:
            self._flush()

    def send_many(
        self, role: str, values: Iterable[bytes | None], keys: Iterable[str | None], slot: int
    ) -> None:
        self._begin()
        topic, partition = self._config.topic(role), slot % self._partitions[role]
        sent = list(map(self._producer.produce, repeat(topic), values, keys, repeat(partition)))
        self.counts.produced[role] += len(sent)

    def commit(self, offsets: list[TopicPartition]) -> None:
        self.counts.check()
        self._flush()
        if self._group is not None:
            self._retry(self._producer.send_offsets_to_transaction, offsets, self._group)
        self._retry(self._producer.commit_transaction)
        self.open, self.counts = False, RecordCounts()

    def abandon(self) -> None:
        """Abort if the broker can be reached. Otherwise the next owner does."""
        try:
            if self.open:
                self._producer.abort_transaction(_WAIT_SECONDS)
        except KafkaException:
            self._producer.purge(blocking=False)

    def _begin(self) -> None:
        if not self.open:
            self._producer.begin_transaction()
            self.open = True

    def _flush(self) -> None:
        self._unflushed, before = 0, len(self._producer)
        while left := self._producer.flush(_WAIT_SECONDS):
            if self._stop.is_set() and left >= before:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "Kafka does not answer"))
            before = left

    def _fence(self, slot: int) -> Producer:
        own = _OVERRIDES | {"transactional.id": f"{self._config.name}.slot-{slot}"}
        producer = clients.producer(self._config.kafka, own, _DEFAULTS)
        self._retry(producer.init_transactions)
        return producer

    def _retry(self, call: Callable[..., None], *arguments: Any) -> None:
        for tries_left in reversed(range(_TRIES)):
            try:
                _call_with_timeout(call, *arguments)
                return
            except KafkaException as failure:
                if self._stop.is_set() or not (tries_left and failure.args[0].retriable()):
                    raise


def _call_with_timeout(call: Callable[..., None], *arguments: Any) -> None:
    """Make a call that takes a timeout, and leave it behind if it does not keep to it.

    When the group's coordinator has died, `send_offsets_to_transaction` can block for ever
    (librdkafka issues 5456 and 5511). The next producer of that transactional id fences it.
    """
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            call(*arguments, _WAIT_SECONDS)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        outcome.result(_TRIES * _WAIT_SECONDS)
    except TimeoutError:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "a transaction hangs")) from None
