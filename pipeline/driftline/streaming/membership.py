"""A worker's membership of the group that shares out the slots, and its reading of the log."""

from collections import deque
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient

from driftline.config import Config
from driftline.errors import ConfigError
from driftline.streaming import clients, topics
from driftline.streaming.slot import Slot

_DEFAULTS = {
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 500,
    # A restore runs between two polls. A worker that hangs is caught by its health check.
    "max.poll.interval.ms": 1_800_000,
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 20,
    "queued.max.messages.kbytes": 16_384,
    "reconnect.backoff.max.ms": 2000,
}
_OVERRIDES = {
    # Eager, so that the generation cannot change while we hold slots and a transaction is open.
    "group.protocol": "classic",
    "partition.assignment.strategy": "roundrobin",
    "auto.offset.reset": "error",
    "enable.partition.eof": False,
}
_READ_RECORDS = 64


class Membership:
    def __init__(self, config: Config) -> None:
        self._topic, self._group = config.topic("log"), topics.group_id(config)
        self._instance = config.kafka.get("group.instance.id")
        self._member: str | None = None
        self._is_closing = False
        own = _OVERRIDES | {"group.id": topics.group_id(config)}
        self._consumer = clients.consumer(config.kafka, own, _DEFAULTS)
        self._consumer.subscribe(
            [self._topic], on_assign=self._on_assign, on_revoke=self._on_revoke
        )
        self._slots: dict[int, Slot] = {}
        self.assigned: list[int] | None = None
        """None during a rebalance."""
        self.generation: Any = None
        self.rebalanced = False
        self.records: deque[Message] = deque()

    def close(self) -> None:
        self._is_closing = True
        self._consumer.close()

    def refuse_if_replaced(self, admin: AdminClient) -> None:
        """After a failure. Joining again would fence the other worker, and so on for ever."""
        if self._instance is None or self._member is None:
            return
        answer = admin.describe_consumer_groups([self._group], request_timeout=topics.BRIEFLY)
        for member in answer[self._group].result().members:
            if member.group_instance_id == str(self._instance) and member.member_id != self._member:
                raise ConfigError(
                    f"kafka.group.instance.id: another worker, on {member.host.lstrip('/')}, has "
                    f"joined as {self._instance!r} too. Give each worker its own, such as "
                    '"${HOSTNAME}", or remove the setting.'
                )

    def poll(self, wait: float) -> None:
        """Serve the group, and top up `records`. Call it only between transactions."""
        if self.records:
            return
        for record in self._consumer.consume(_READ_RECORDS, wait):
            if (error := record.error()) is None:
                self.records.append(record)
            elif error.code() == KafkaError._AUTO_OFFSET_RESET and not self.rebalanced:
                slot = self._slots[record.partition() or 0]
                raise slot.refusal(f"{self._topic} no longer has offset {slot.position}.")
            elif error.code() != KafkaError._AUTO_OFFSET_RESET:
                raise KafkaException(error)
        if self.rebalanced:
            self.records.clear()

    def follow(self, slots: dict[int, Slot]) -> None:
        self._slots, self.rebalanced = slots, False
        self._consumer.assign(
            [self._topic_partition(slot) for slot in slots.values() if slot.engine]
        )

    def offsets(self) -> list[TopicPartition]:
        """With nothing in hand, past any markers and aborted records: those are not lag."""
        reached = [self._topic_partition(slot) for slot in self._slots.values()]
        if not self.records:
            for where, fetched in zip(reached, self._consumer.position(reached), strict=True):
                where.offset = max(where.offset, fetched.offset)
        return reached

    def _topic_partition(self, slot: Slot) -> TopicPartition:
        return TopicPartition(self._topic, slot.number, slot.position)

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if self._is_closing:  # a closing consumer has no group metadata, and raises if asked
            return
        # Where to read from is known only after the restore. A stand-in such as "the end" would
        # be looked up in the background, and a late answer could replace the real position.
        consumer.assign([])
        self.assigned = sorted(where.partition for where in partitions)
        self._member = consumer.memberid()
        self.generation, self.rebalanced = consumer.consumer_group_metadata(), True

    def _on_revoke(self, _: Consumer, __: list[TopicPartition]) -> None:
        self.assigned, self.rebalanced = None, True
