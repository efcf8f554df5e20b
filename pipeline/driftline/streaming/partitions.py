"""One input partition: how far it has been read, in offsets and in event time."""

import time
from dataclasses import dataclass

import numpy as np

from driftline.kernels.arrays import I64
from driftline.streaming.slot import Slot
from driftline.streaming.stored import Place
from driftline.streaming.watermarks import Mark

_FUTURE_MS = 60_000
_LONGEST_UNWATCHED_SECONDS = 5.0
_QUIET_STEP_SECONDS = 60
"""Silence is stored in these steps, so that a silent partition seldom costs a write."""


@dataclass
class Partition:
    number: int
    rank: int
    slot: Slot
    fetched: int
    """The offset after the last record that has been read."""
    clock: int
    """The latest event time that has been read."""
    end: int
    end_asked: float
    arrived: float
    quiet: float
    """The seconds for which it has been seen drained, with nothing new."""
    last_time: int = 0
    buffered: int = 0
    paused: bool = False
    lost: bool = False
    """The broker no longer has the offset `fetched`."""

    @property
    def behind(self) -> bool:
        return self.fetched < self.end

    @property
    def place(self) -> Place:
        return self.slot.progress.inputs[self.rank]

    def move(self, place: Place) -> None:
        if self.slot.progress.inputs.get(self.rank) != place:
            self.slot.progress.inputs[self.rank], self.slot.changed = place, True

    def catch_up(self) -> None:
        """Move past all that has been read, once none of it is buffered."""
        quiet = int(self.quiet // _QUIET_STEP_SECONDS) * _QUIET_STEP_SECONDS
        self.move(Place(self.fetched, self.clock, quiet))

    def note_read(self, records: int, last_offset: int) -> None:
        self.buffered += records
        self.fetched, self.arrived, self.quiet = last_offset + 1, time.time(), 0.0

    def note_end(self, end: int, asked: float) -> None:
        """Time without an answer is not silence: if the broker was away, producers hold labels."""
        watched = asked - max(self.end_asked, self.arrived)
        self.end, self.end_asked = end, asked
        if not self.behind:
            self.quiet += min(max(watched, 0), _LONGEST_UNWATCHED_SECONDS)

    def advance_clock(self, times: I64) -> I64:
        """The running maximum. A time in the future counts only if the one before it agrees."""
        earlier = np.append(self.last_time, times[:-1])
        ahead = times > time.time() * 1000 + _FUTURE_MS
        believed = np.where(ahead, np.minimum(times, earlier), times)
        clocks: I64 = np.maximum.accumulate(np.maximum(believed, self.clock))
        self.clock, self.last_time = int(clocks[-1]), int(times[-1])
        return clocks

    def mark(self, next_clock: int | None, idle_seconds: float) -> Mark:
        if next_clock is not None or self.behind or self.quiet < idle_seconds:
            return Mark(self.clock if next_clock is None else next_clock)
        return Mark(self.clock, int(self.end_asked * 1000), int(self.quiet * 1000))
