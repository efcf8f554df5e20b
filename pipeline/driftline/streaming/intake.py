"""Intake: merge the input partitions by event time, and write them to the log by model key.

Only a partition with a known backlog holds the others back. So a backlog is merged exactly, and a
live stream waits for nobody.
"""

import time
from collections.abc import Iterator

import numpy as np
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from driftline.config import Config
from driftline.engine.join.traffic import count_traffic, merge_traffic
from driftline.engine.keys import by_shard
from driftline.events.merging import gather
from driftline.events.rows import Rows
from driftline.kernels.arrays import I64
from driftline.streaming import log
from driftline.streaming.accounting import UnaccountedError
from driftline.streaming.inputs import READ_RECORDS, Chunk, Input
from driftline.streaming.log import Batch, Origins
from driftline.streaming.outputs import dead_letter
from driftline.streaming.partitions import Partition
from driftline.streaming.slot import Slot
from driftline.streaming.stored import InputPosition
from driftline.streaming.transactions import Transactions
from driftline.streaming.watermarks import RANKS, Watermarks

_PASS_RECORDS = 2 * READ_RECORDS
_MERGED_CELLS = 2**23
_TICK_SECONDS = 1.0

Selection = list[tuple[Chunk, I64, I64]]
"""Chunks, each with the positions of some records, and their places in the merged order."""


class Intake:
    def __init__(
        self, config: Config, admin: AdminClient, slots: dict[int, Slot], slot_count: int
    ) -> None:
        self._config = config
        self.inputs = [
            Input(config, source, admin, slots, slot_count)
            for source in (config.events_input, config.labels)
            if source is not None
        ]
        self._documents = {*config.features.text, *config.features.lists}
        self._chunks: list[Chunk] = []
        self._ticked = 0.0
        self._more = False
        self.moved = time.monotonic()
        """When it last passed a record on, or had none to pass."""

    def close(self) -> None:
        for source in self.inputs:
            source.close()

    @property
    def partitions(self) -> list[Partition]:
        return [partition for source in self.inputs for partition in source.partitions.values()]

    @property
    def stalled(self) -> bool:
        return any(source.stalled for source in self.inputs)

    def offsets(self) -> list[TopicPartition]:
        return [
            TopicPartition(source.topic, number, partition.position.offset)
            for source in self.inputs
            for number, partition in source.partitions.items()
        ]

    def maintain(self) -> None:
        for source in self.inputs:
            source.maintain(self._chunks)

    def read(self, wait: float) -> None:
        wait = 0 if self._more else wait
        for source in self.inputs:
            if source.needs_records:
                self._chunks += filter(None, [source.read(wait)])
                wait = 0
        time.sleep(wait)

    def write_to_log(self, out: Transactions) -> None:
        """Write the records that can no longer be overtaken."""
        picked = self._pick()
        is_history = any(p.position.offset < p.first_end for p in self.partitions)
        for chunk, positions, _ in picked:
            self._account(chunk, positions, out)
        self._chunks = [chunk for chunk in self._chunks if chunk.pending.any()]
        for partition in self.partitions:
            if not (partition.buffered or partition.unconfirmed):
                partition.catch_up()
        self._check_offsets()
        if picked or all(p.position.offset >= p.end for p in self.partitions):
            self.moved = time.monotonic()
        self._write(list(_merge(picked)), self._marks(is_history), out)

    def _check_offsets(self) -> None:
        for chunk in self._chunks:
            origins, source = chunk.origins.take(np.flatnonzero(chunk.pending)), chunk.source
            reached = np.zeros(source.count, np.int64)
            reached[list(source.partitions)] = [
                p.position.offset for p in source.partitions.values()
            ]
            if (origins.offsets < reached[origins.partitions]).any():
                raise UnaccountedError(f"the offsets of {source.topic} passed a waiting record")

    def _pick(self) -> Selection:
        holders = [p.clock * RANKS + p.rank for p in self.partitions if p.behind]
        limit = min(holders, default=np.iinfo(np.int64).max)
        free = [np.flatnonzero(c.pending & (c.order <= limit)) for c in self._chunks]
        counts = [len(positions) for positions in free]
        self._more = sum(counts) > _PASS_RECORDS
        if not sum(counts):
            return []
        orders = [
            chunk.order[positions] for chunk, positions in zip(self._chunks, free, strict=True)
        ]
        places = np.empty(sum(counts), np.int64)
        places[np.argsort(np.concatenate(orders), kind="stable")] = np.arange(len(places))
        whole = zip(self._chunks, free, np.split(places, np.cumsum(counts)[:-1]), strict=True)
        return _between(list(whole), 0, _PASS_RECORDS)

    def _account(self, chunk: Chunk, positions: I64, out: Transactions) -> None:
        """Move the partitions past these records, and settle those that gave no row."""
        source, origins = chunk.source, chunk.origins
        chunk.pending[positions] = False
        out.counts.passed += len(positions)
        numbers = origins.partitions[positions]
        counter = "labels" if source.first_rank else "events"
        unread = (
            positions[np.isin(positions, list(chunk.unread))] if chunk.unread else positions[:0]
        )
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            partition, own = source.partitions[number], positions[numbers == number]
            partition.buffered -= len(own)
            offset, clock = int(origins.offsets[own[-1]]) + 1, int(origins.clocks[own[-1]])
            partition.move(InputPosition(offset, clock, is_provisional=partition.is_provisional))
            progress = partition.slot.progress
            rows = len(own) - int(np.count_nonzero(origins.partitions[unread] == number))
            setattr(progress.totals, counter, getattr(progress.totals, counter) + rows)
            progress.last_progress = time.time()
        dead = {position: why for position, *why in chunk.decoded.dead} if len(unread) else {}
        for position in unread.tolist():
            record = chunk.unread.pop(position)
            totals = source.partitions[origins.partitions[position]].slot.progress.totals
            counts, reason = totals.skipped, "tombstone" if record.value() is None else "delete"
            if position in dead:
                counts, reason = totals.dead_letters, dead[position][0]
                out.send("dead-letters", dead_letter(record, *dead[position]))
            else:
                out.counts.skipped += 1
            counts[reason] = counts.get(reason, 0) + 1

    def _write(self, batches: list[Batch], marks: Watermarks | None, out: Transactions) -> None:
        shards = self._config.shards
        parts: dict[int, list[Batch]] = {}
        for batch in batches:
            batch.marks = marks
            for shard, positions in by_shard(batch.rows, shards):
                parts.setdefault(shard, []).append(batch if shards == 1 else batch.take(positions))
        traffic = None
        if (labels := self._config.labels) and shards > 1 and batches:
            counts = [count_traffic(b.rows, b.origins.clocks, labels.deadline_ms) for b in batches]
            traffic = merge_traffic(counts)
        if marks and (traffic or time.monotonic() - self._ticked > _TICK_SECONDS):
            self._ticked = time.monotonic()
            tick = Batch(Rows(0), Origins(*np.zeros((4, 0), np.int64)), marks)
            parts = {shard: parts.get(shard, [tick]) for shard in range(shards)}
        for shard, own in parts.items():
            for batch in own:
                batch.traffic = traffic and traffic.take(slice(None if batch is own[0] else 0))
                for record, rows in log.encode(batch, batch is own[-1], self._documents):
                    out.send("log", record, slot=shard)
                    out.counts.logged += rows

    def _marks(self, is_history: bool) -> Watermarks | None:
        if self._config.labels is None or not self.partitions:
            return None
        heads: dict[int, int] = {}
        for chunk in reversed(self._chunks):
            pending = chunk.order[chunk.pending]
            ranks, first = np.unique(pending % RANKS, return_index=True)
            heads.update(zip(ranks.tolist(), (pending[first] // RANKS).tolist(), strict=True))
        idle = self._config.worker.idle_seconds
        by_rank = {p.rank: p.watermark(heads.get(p.rank), idle) for p in self.partitions}
        now, (events, labels) = int(time.time() * 1000), self.inputs
        return Watermarks(now, events.count, labels.count, by_rank, is_history)


def _between(picked: Selection, start: int, stop: int) -> Selection:
    inside = [(places >= start) & (places < stop) for _, _, places in picked]
    return [
        (chunk, positions[kept], places[kept] - start)
        for (chunk, positions, places), kept in zip(picked, inside, strict=True)
        if kept.any()
    ]


def _merge(picked: Selection) -> Iterator[Batch]:
    """The picked rows in order: in one batch, unless their fields differ so much that it bloats."""
    size = sum(len(places) for _, _, places in picked)
    found = []
    for chunk, positions, places in picked:
        place_of = np.full(len(chunk.order), -1)
        place_of[positions] = places
        for held, rows in chunk.decoded.parts:
            if len(own := np.flatnonzero(place_of[held] >= 0)):
                found.append((rows, own, chunk.origins.take(held[own]), place_of[held[own]]))
    names = {name for rows, *_ in found for name in rows.columns}
    if size > 1 and size * len(names) > _MERGED_CELLS:
        yield from _merge(_between(picked, 0, size // 2))
        yield from _merge(_between(picked, size // 2, size))
    elif found:
        has_row = np.zeros(size, np.int64)
        has_row[np.concatenate([places for *_, places in found])] = 1
        row_of = np.cumsum(has_row) - 1
        origins, pieces = np.empty((len(Origins._fields), row_of[-1] + 1), np.int64), []
        for rows, own, whence, places in found:
            origins[:, row_of[places]] = whence
            pieces.append((rows if len(own) == rows.size else rows.take(own), row_of[places]))
        yield Batch(gather(pieces), Origins(*origins))
