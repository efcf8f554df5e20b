"""Keeping the join's entries: room in memory, and segments in a snapshot.

Entries are stored in segments of consecutive numbers. A segment's `marks` are small and change
with every label. Its `events` are large, and are rewritten only when it has grown or half emptied.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from driftline.engine.join.index import EARLY, REMEMBERED, WAITING, JoinIndex, rebuild
from driftline.engine.state_store import StateStore
from driftline.events.rows import Coded
from driftline.kernels.arrays import I64, U8, Flags, grown
from driftline.kernels.state import State
from driftline.storage import format1
from driftline.storage.envelope import deserialize, format_version, serialize
from driftline.storage.states import StoredState, pack, restore
from driftline.tasks.base import Task

SEGMENT = 4096
_ENTRY_FIELDS = ("numbers", "identities", "times", "closed_at", "labels", "statuses", "changed")


class SegmentStatuses(State):
    numbers: I64
    closed_at: I64
    labels: I64
    statuses: U8


class SegmentEvents(State):
    numbers: I64
    identities: I64
    times: I64
    with_payload: I64


class WaitingEvents:
    def __init__(
        self, index: JoinIndex, store: StateStore, task: Task, old: format1.Slot | None
    ) -> None:
        self._index, self._store = index, store
        self._changed: set[int] = set()
        self._stored: dict[int, tuple[int, int]] = {}
        """For each stored segment, its last number and how many payloads it holds."""
        self._restore(task, old)

    @property
    def parts(self) -> int:
        return 2 * len(self._stored)

    def reserve(self, extra: int) -> None:
        index = self._index
        if index.size + extra < len(index.numbers):
            return
        self._note_changes()
        kept = self._remembered(slice(index.size))
        self._changed.update(np.unique(index.numbers[: index.size][~kept] // SEGMENT).tolist())
        size = int(kept.sum())
        capacity = (size + extra) * 3 // 2 + SEGMENT
        for name in _ENTRY_FIELDS:
            setattr(index, name, grown(getattr(index, name)[: index.size][kept], capacity))
        index.size = size
        index.table = np.zeros(1 << (capacity * 4 // 3).bit_length(), np.int32)
        index.heap = np.zeros(capacity, np.int32)
        rebuild(index)

    def changes(self) -> Iterator[tuple[str, bytes | None]]:
        self._note_changes()
        changed, self._changed = self._changed, set()
        numbers = self._index.numbers[: self._index.size]
        for segment in changed:
            start, stop = np.searchsorted(numbers, [segment * SEGMENT, (segment + 1) * SEGMENT])
            entries = start + np.flatnonzero(self._remembered(slice(start, stop)))
            if len(entries):
                yield from self._serialized(segment, entries)
            elif self._stored.pop(segment, None):
                yield f"join/marks/{segment}", None
                yield f"join/events/{segment}", None

    def _serialized(self, segment: int, entries: I64) -> Iterator[tuple[str, bytes]]:
        index = self._index
        marks = SegmentStatuses(
            **{name: getattr(index, name)[entries] for name in SegmentStatuses._fields}
        )
        yield f"join/marks/{segment}", serialize(pack(marks))
        waiting = marks.numbers[marks.statuses >= WAITING]
        last, payloads = self._stored.get(segment, (-1, 0))
        if marks.numbers[-1] > last or 2 * len(waiting) < payloads:
            events = SegmentEvents(
                numbers=marks.numbers,
                identities=index.identities[entries],
                times=index.times[entries],
                with_payload=waiting,
            )
            content = [pack(events), self._store.read_waiting(waiting.tolist())]
            self._stored[segment] = int(marks.numbers[-1]), len(waiting)
            yield f"join/events/{segment}", serialize(content)

    def _restore(self, task: Task, old: format1.Slot | None) -> None:
        index, names = self._index, self._store.names("join/marks/")
        for segment in sorted(int(name.rpartition("/")[2]) for name in names):
            stored, is_old = self._take(f"join/marks/{segment}", StoredState)
            marks = restore(
                SegmentStatuses(), format1.state(stored, "engine.Marks") if is_old else stored
            )
            if is_old and old:
                marks.labels = task.labels(Coded(marks.labels.astype(np.int32), old.labels))
            content, is_old = self._take(f"join/events/{segment}", tuple[StoredState, list[bytes]])
            stored, payloads = format1.waiting_events(old, *content) if is_old and old else content
            events = restore(SegmentEvents(), stored)
            self._stored[segment] = int(events.numbers[-1]), len(payloads)
            still = np.isin(events.with_payload, marks.numbers[marks.statuses >= WAITING])
            kept = np.array(payloads, object)[still].tolist()
            self._store.keep_waiting(events.with_payload[still].tolist(), kept)
            self.reserve(len(marks.numbers))
            entries = slice(index.size, index.size + len(marks.numbers))
            for name in SegmentStatuses._fields:
                getattr(index, name)[entries] = getattr(marks, name)
            found = np.searchsorted(events.numbers, marks.numbers)
            index.identities[entries] = events.identities[found]
            index.times[entries] = events.times[found]
            index.size = entries.stop
        self.reserve(len(index.numbers) - index.size)

    def _take(self, name: str, kind: Any) -> tuple[Any, bool]:
        """A part's content, and whether it has format version 1."""
        content = self._store.get(name) or b""
        self._store.put(name, None)
        is_old = format_version(content) == 1
        return deserialize(content, f"The stored {name}", Any if is_old else kind), is_old

    def _remembered(self, entries: slice) -> Flags:
        index = self._index
        statuses = index.statuses[entries]
        recent = index.closed_at[entries] >= index.counters.closed - REMEMBERED
        # A `GONE` entry stays as long as a closed one: it hides older entries of its identity.
        return (statuses >= EARLY) | recent

    def _note_changes(self) -> None:
        index = self._index
        changed = np.flatnonzero(index.changed[: index.size])
        self._changed.update(np.unique(index.numbers[changed] // SEGMENT).tolist())
        index.changed[changed] = False
