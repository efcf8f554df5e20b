"""One input partition: how far it has been read, in offsets and in event time."""

import time
from dataclasses import dataclass, field

import numpy as np
from confluent_kafka import Message
from msgspec.structs import replace

from driftline.events.clock import stream_clocks
from driftline.events.times import NO_TIME
from driftline.kernels.arrays import I64
from driftline.streaming.slot import Slot
from driftline.streaming.stored import InputPosition
from driftline.streaming.watermarks import Watermark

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
    """The event time that has been read up to."""
    end: int
    end_asked: float
    arrived: float
    quiet: float
    """The seconds for which it has been seen drained, with no new row."""
    is_provisional: bool = True
    """Whether no later record has confirmed `clock`. The next records then set it afresh."""
    first_end: int = -1
    buffered: int = 0
    unconfirmed: list[Message] = field(default_factory=list)
    """Records whose jump in time awaits the next read."""
    records_without_row: int = 0
    """How many records in a row were tombstones, deletes or dead letters."""
    paused: bool = False
    lost: bool = False
    """The broker no longer has the offset `fetched`."""
    _pace: float | None = None
    _highest_clock: int = 0
    _paced: tuple[float, int] | None = None

    @property
    def behind(self) -> bool:
        return self.fetched < self.end or bool(self.unconfirmed)

    @property
    def position(self) -> InputPosition:
        return self.slot.progress.inputs[self.rank]

    def move(self, position: InputPosition) -> None:
        position = replace(position, first_end=self.first_end)
        if self.slot.progress.inputs.get(self.rank) != position:
            self.slot.progress.inputs[self.rank], self.slot.changed = position, True

    def catch_up(self) -> None:
        """Move past all that has been read, once none of it is buffered."""
        quiet = int(self.quiet // _QUIET_STEP_SECONDS) * _QUIET_STEP_SECONDS
        self.move(InputPosition(self.fetched, self.clock, quiet, self.is_provisional))

    def note_end(self, end: int, asked: float) -> None:
        """Time without an answer is not silence: if the broker was away, producers hold labels."""
        watched = asked - max(self.end_asked, self.arrived)
        was_drained = self.fetched >= self.end
        self.end, self.end_asked = end, asked
        if was_drained if self.records_without_row else not self.behind:
            self.quiet += min(max(watched, 0), _LONGEST_UNWATCHED_SECONDS)

    def take(self, times: I64) -> I64:
        """Buffer records that have been read, and give their clocks: maybe not the last few's."""
        has_more = self.fetched < self.end and not self.lost
        has_rows = bool((times != NO_TIME).any())
        afresh = self.is_provisional and not self.buffered and has_rows
        clocks = stream_clocks(times, None if afresh else self.clock, has_more)
        if len(clocks):
            self.buffered += len(clocks)
            self.clock = int(clocks[-1])
            self._highest_clock = max(self._highest_clock, self.clock)
        if has_rows:
            self.arrived, self.quiet = time.time(), 0.0
            self.is_provisional = not has_more or (afresh and not len(clocks))
            self.records_without_row = int(np.argmax(times[::-1] != NO_TIME))
        else:
            self.records_without_row += len(times)
        return clocks

    def watermark(self, next_clock: int | None, idle_seconds: float) -> Watermark:
        self._measure_pace(idle_seconds)
        has_no_rows = self.records_without_row >= max(self.buffered + len(self.unconfirmed), 1)
        if self.quiet >= idle_seconds and (has_no_rows or not (self.buffered or self.behind)):
            return Watermark(self.clock, int(self.end_asked * 1000), int(self.quiet * 1000))
        if next_clock is not None or self.behind:
            return Watermark(self.clock if next_clock is None else next_clock)
        return Watermark(self.clock, pace=self._pace, is_finished=self.fetched == self.first_end)

    def _measure_pace(self, seconds: float) -> None:
        now = time.monotonic()
        if self._paced and now - self._paced[0] >= seconds:
            self._pace = (self._highest_clock - self._paced[1]) / 1000 / (now - self._paced[0])
            self._paced = None
        if self._paced is None and self._highest_clock:
            self._paced = now, self._highest_clock
