"""Reading one of the user's topics. It is only ever read."""

import logging
import time
from concurrent.futures import Future
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient

from driftline.config import Config, Events, Labels
from driftline.events.records.decoder import Decoded, RegistryUnavailable
from driftline.events.times import NO_TIME
from driftline.kernels.arrays import I64, Flags
from driftline.streaming import clients, continuity, topics
from driftline.streaming.accounting import UnaccountedError
from driftline.streaming.decoding import TopicDecoder
from driftline.streaming.log import Origins
from driftline.streaming.partitions import Partition
from driftline.streaming.slot import Slot
from driftline.streaming.stored import InputPosition
from driftline.streaming.watermarks import LABELS_RANK, RANKS

logger = logging.getLogger(__name__)

READ_RECORDS = 16_384
_PAUSE_RECORDS = 4 * READ_RECORDS
_PAUSE_READS = 64
"""A record that waits keeps its whole chunk in memory, so even a trickle must be paused in time."""
_ENDS_SECONDS = 1.0
_METADATA_SECONDS = 5.0
_CLOCK_SKEW_MS = 60_000
_PLAUSIBLE_TIMESTAMP = 10**11
_DEFAULTS = {
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 20,
    "queued.max.messages.kbytes": 32_768,
    "reconnect.backoff.max.ms": 2000,
}


@dataclass
class Chunk:
    """The records of one read, until intake has passed them all on."""

    source: "Input"
    serial: int
    origins: Origins
    order: I64
    """Records merge by clock, and then by rank."""
    pending: Flags
    decoded: Decoded
    unread: dict[int, Message]
    """The records that gave no row, by position."""


class Input:
    """The partitions of one topic that go with this worker's slots."""

    def __init__(
        self,
        config: Config,
        source: Events | Labels,
        admin: AdminClient,
        slots: dict[int, Slot],
        slot_count: int,
    ) -> None:
        self._config, self._admin, self._slots, self._slot_count = config, admin, slots, slot_count
        self.topic, self.first_rank = source.topic, LABELS_RANK if type(source) is Labels else 0
        self._decoder = TopicDecoder(config, source)
        own = {"group.id": topics.group_id(config), "auto.offset.reset": "error"}
        self._consumer = clients.consumer(config.kafka, own, _DEFAULTS)
        self.partitions: dict[int, Partition] = {}
        self.count = self._reads = 0
        self.stalled: list[Message] = []
        """Records that wait for the Schema Registry, or for the broker to confirm their topic."""
        self._asking: dict[int, Future[Any]] = {}
        self._asked = self._described = self._retry_at = 0.0
        self._topic_id = self._identify_topic()
        self._assign_new_partitions()

    def close(self) -> None:
        self._consumer.close()

    @property
    def needs_records(self) -> bool:
        low = [p for p in self.partitions.values() if p.buffered < READ_RECORDS]
        return bool(low) and (len(low) == len(self.partitions) or any(p.behind for p in low))

    def read(self, wait: float) -> Chunk | None:
        if self.stalled and time.monotonic() < self._retry_at:
            time.sleep(wait)
            return None
        records, self.stalled = self.stalled or self._unconfirmed() + self._consume(wait), []
        answer = self._ask_topic() if records else None
        try:
            decoded = self._decode(records) if records else None
        except RegistryUnavailable as error:
            return self._try_again(records, str(error))
        if answer and answer.exception() and topics.partition_count(self._admin, self.topic):
            return self._try_again(records, f"Kafka does not describe {self.topic}.")
        self._confirm_topic(answer)
        # The consumer's position also passes transaction markers, which never come as records.
        for where in self._consumer.position(self._topic_partitions(*self.partitions.values())):
            partition = self.partitions[where.partition]
            partition.fetched = max(partition.fetched, where.offset)
        return decoded and self._chunk(records, *decoded)

    def _try_again(self, records: list[Message], why: str) -> Chunk | None:
        logger.warning("%s Trying again.", why)
        self.stalled, self._retry_at = records, time.monotonic() + 2
        return None

    def _unconfirmed(self) -> list[Message]:
        return [record for p in self.partitions.values() for record in p.unconfirmed]

    def maintain(self, chunks: list[Chunk]) -> None:
        """Keep up with the topic's ends and new partitions, and hold back those far ahead."""
        now = time.time()
        if self._asking and all(answer.done() for answer in self._asking.values()):
            for number, answer in self._asking.items():
                if answer.exception() is None:
                    self.partitions[number].note_end(answer.result().offset, self._asked)
            self._asking = {}
        if not self._asking and now - self._asked > _ENDS_SECONDS:
            self._asked = now
            self._asking = topics.ask_offsets(self._admin, self.topic, self.partitions)
        if now - self._described > _METADATA_SECONDS:
            self._assign_new_partitions()
        old = [c for c in chunks if c.source is self and self._reads - c.serial > _PAUSE_READS]
        overdue = {n for c in old for n in np.unique(c.origins.partitions[c.pending]).tolist()}
        for partition in self.partitions.values():
            if partition.lost and not (partition.buffered or partition.unconfirmed or self.stalled):
                self._handle_gap(partition)
            full = partition.buffered > (READ_RECORDS if partition.paused else _PAUSE_RECORDS)
            self._set_paused(partition, full or partition.number in overdue)

    def _set_paused(self, partition: Partition, paused: bool) -> None:
        if paused != partition.paused:
            (self._consumer.pause if paused else self._consumer.resume)(
                self._topic_partitions(partition)
            )
            partition.paused = paused

    def _topic_partitions(self, *partitions: Partition) -> list[TopicPartition]:
        return [TopicPartition(self.topic, p.number, p.fetched) for p in partitions]

    def _consume(self, wait: float) -> list[Message]:
        records = self._consumer.consume(READ_RECORDS, wait)
        if not any(map(Message.error, records)):
            return records
        for record in records:
            if (error := record.error()) and error.code() == KafkaError._AUTO_OFFSET_RESET:
                self.partitions[record.partition() or 0].lost = True
            elif error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
        return [record for record in records if record.error() is None]

    def _decode(self, records: list[Message]) -> tuple[Decoded, I64]:
        stamps = map(itemgetter(1), map(Message.timestamp, records))
        timestamps = np.fromiter(stamps, np.int64, len(records))
        decoded = self._decoder.decode(records, timestamps)
        rows = sum(rows.size for _, rows in decoded.parts)
        if rows + len(decoded.dead) + sum(decoded.skipped.values()) != len(records):
            raise UnaccountedError(f"{len(records):,} records of {self.topic} gave {rows:,} rows")
        return decoded, timestamps

    def _chunk(self, records: list[Message], decoded: Decoded, timestamps: I64) -> Chunk | None:
        first, last = records[0].offset() or 0, records[-1].offset() or 0
        if len(self.partitions) == 1 and last - first == len(records) - 1:  # one unbroken run
            numbers = np.full(len(records), next(iter(self.partitions)))
            offsets = np.arange(first, last + 1)
        else:
            numbers = np.fromiter(map(Message.partition, records), np.int64, len(records))
            offsets = np.fromiter(map(Message.offset, records), np.int64, len(records))
        times = np.full(len(records), NO_TIME)
        for positions, rows in decoded.parts:
            times[positions] = rows.times
        times = np.minimum(times, _latest_possible(timestamps))
        clocks, pending = np.zeros(len(records), np.int64), np.zeros(len(records), np.bool_)
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            partition, own = self.partitions[number], np.flatnonzero(numbers == number)
            partition.fetched = max(partition.fetched, int(offsets[own[-1]]) + 1)
            taken = partition.take(times[own])
            clocks[own[: len(taken)]], pending[own[: len(taken)]] = taken, True
            partition.unconfirmed = [records[position] for position in own[len(taken) :].tolist()]
        unread = {at: records[at] for at in np.flatnonzero(pending & (times == NO_TIME)).tolist()}
        origins = Origins(numbers, offsets, timestamps, clocks)
        order = clocks * RANKS + self.first_rank + numbers
        self._reads += 1
        chunk = Chunk(self, self._reads, origins, order, pending, decoded, unread)
        return chunk if pending.any() else None

    def _identify_topic(self) -> str | None:
        """Forget the offsets that were stored for an earlier topic of this name."""
        if not continuity.has_admin_api(self._admin, self.topic):
            return None
        found = continuity.topic_id(continuity.ask_topic(self._admin, self.topic))
        for slot in self._slots.values():
            progress, stored = slot.progress, slot.progress.topic_ids.get(self.topic)
            if continuity.was_remade(self._config, self.topic, stored, found):
                for number in progress.positions(self.first_rank):
                    del progress.inputs[self.first_rank + number]
                    logger.warning(
                        "Reading partition %d of the remade %s anew.", number, self.topic
                    )
            if found and stored != found:
                progress.topic_ids[self.topic], slot.changed = found, True
        return found

    def _ask_topic(self) -> Future[Any] | None:
        return continuity.ask_topic(self._admin, self.topic) if self._topic_id else None

    def _confirm_topic(self, answer: Future[Any] | None) -> None:
        """A consumer goes on at its old offset in a topic that is made again under it."""
        if answer and continuity.topic_id(answer) != self._topic_id:
            remade = f"the topic {self.topic} was made again"
            raise KafkaException(KafkaError(KafkaError._UNKNOWN_TOPIC, remade))

    def _assign_new_partitions(self) -> None:
        self._described = now = time.time()
        if not (count := topics.partition_count(self._admin, self.topic, topics.BRIEFLY)):
            gone = f"the topic {self.topic} is not there"
            raise KafkaException(KafkaError(KafkaError._UNKNOWN_TOPIC, gone))
        new = [n for n in range(self.count, count) if n % self._slot_count in self._slots]
        ends = topics.offsets(self._admin, self.topic, new)
        starts = topics.offsets(self._admin, self.topic, new, earliest=True)
        from_end = self._config.kafka.get("auto.offset.reset") in ("latest", "largest", "end")
        for number in new:
            slot, rank = self._slots[number % self._slot_count], self.first_rank + number
            first_start = self.count == 0 and slot.stored_progress is None
            fresh = InputPosition(ends[number] if from_end and first_start else starts[number])
            position = slot.progress.inputs.get(rank, fresh)
            partition = Partition(
                number,
                rank,
                slot,
                position.offset,
                position.clock,
                ends[number],
                now,
                now,
                position.quiet,
            )
            partition.is_provisional = position.is_provisional
            partition.first_end = ends[number] if first_start else position.first_end
            partition.move(position)
            self.partitions[number] = partition
        if new:
            topics.fetch_metadata(self._consumer, self.topic)
            self._consumer.incremental_assign(
                self._topic_partitions(*(self.partitions[n] for n in new))
            )
        self.count = max(self.count, count)

    def _handle_gap(self, partition: Partition) -> None:
        number, wanted = partition.number, partition.fetched
        start = topics.offsets(self._admin, self.topic, [number], earliest=True)[number]
        end = topics.offsets(self._admin, self.topic, [number], committed=False)[number]
        self._confirm_topic(self._ask_topic())
        if gap := continuity.aged_out(self._config, self.topic, number, wanted, range(start, end)):
            logger.warning("%s Going on after them.", gap)
            skipped = partition.slot.progress.totals.skipped
            skipped["gap"] = skipped.get("gap", 0) + start - wanted
            partition.fetched = start
            partition.move(InputPosition(start, partition.clock))
        self._consumer.incremental_unassign(self._topic_partitions(partition))
        self._consumer.incremental_assign(self._topic_partitions(partition))
        partition.lost = False


def _latest_possible(timestamps: I64) -> I64:
    """No event happens after its record was written, or after now."""
    now = time.time_ns() // 1_000_000
    written = np.where(timestamps < _PLAUSIBLE_TIMESTAMP, now, np.minimum(timestamps, now))
    return written + _CLOCK_SKEW_MS
