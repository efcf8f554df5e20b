"""How far event time has come on every input partition, labels included."""

import msgspec

from driftline.drift.arrivals import DAY
from driftline.engine.join.feed import NEVER

RANKS = 2**16
LABELS_RANK = RANKS // 2
"""An input partition's rank is its number, plus this for the labels topic."""
_IDLE_TRUSTED_MS = 5000
_RESUMING_MS = 2000
_FAR_BEHIND_MS = 14 * DAY
_YEAR_1973 = 10**11


class Watermark(msgspec.Struct, array_like=True, frozen=True):
    time: int
    """The partition has nothing unread from before this event time."""
    idle_at: int | None = None
    """The wall time at which the broker last confirmed that the partition is drained and quiet."""
    quiet_for: int = 0
    pace: float | None = None
    """How many times faster than the wall clock its time has lately run. None with a backlog."""
    is_finished: bool = False
    """Whether it is drained, and has had nothing new since the pipeline first started."""


class Watermarks(msgspec.Struct):
    """Per-partition watermarks from one worker. They travel in the log, so a replay agrees."""

    written_at: int
    events_partitions: int
    labels_partitions: int
    by_rank: dict[int, Watermark]
    is_history: bool = False
    """Whether the worker is reading what the topics held when the pipeline first started."""


class WatermarkTracker:
    """The latest mark of every partition, whichever worker reads it."""

    def __init__(self, known: dict[int, Watermark], labels_resumed_at: int) -> None:
        self.known, self.labels_resumed_at = dict(known), labels_resumed_at
        self.left_behind: list[int] = []
        """The ranks of the partitions whose times are too far behind to wait for."""

    def advance(self, news: Watermarks, is_complete: bool) -> int:
        """Take in `news`, and give the time up to which the input has been seen.

        That is the lowest mark of the partitions that are not idle. If all are idle, time goes on
        at the wall clock's pace. Unless `is_complete`, more rows under these marks are to come,
        and another worker's record may come before them.
        """
        self._note_resumption(news)
        latest = self.known | news.by_rank
        for rank, mark in news.by_rank.items():
            earlier = self.known.get(rank, Watermark(NEVER))
            self.known[rank] = mark if is_complete else Watermark(min(mark.time, earlier.time))
        labels = range(LABELS_RANK, LABELS_RANK + news.labels_partitions)
        marks = {
            r: latest.get(r, Watermark(NEVER)) for r in (*range(news.events_partitions), *labels)
        }
        furthest = max(mark.time for mark in marks.values())
        busy = {r: mark for r, mark in marks.items() if not self._is_idle(r, mark, news)}
        self.left_behind = [r for r, mark in busy.items() if _never_catches_up(mark, furthest)]
        self.left_behind += [r for r, m in marks.items() if 0 < m.time < _YEAR_1973 < furthest]
        holding = [mark.time for rank, mark in busy.items() if rank not in self.left_behind]
        return min(holding, default=furthest + min(mark.quiet_for for mark in marks.values()))

    def _note_resumption(self, news: Watermarks) -> None:
        def is_flowing(marks: dict[int, Watermark]) -> bool:
            return any(rank >= LABELS_RANK and not m.idle_at for rank, m in marks.items())

        was_idle = not is_flowing(self.known) and max(self.known, default=0) >= LABELS_RANK
        if was_idle and is_flowing(news.by_rank):
            self.labels_resumed_at = news.written_at

    def _is_idle(self, rank: int, mark: Watermark, news: Watermarks) -> bool:
        """A claim of idleness lapses, since the worker that made it may have died.

        It also lapses when labels resume: their backfill is on its way to every partition.
        """
        resumed = self.labels_resumed_at + _RESUMING_MS if rank >= LABELS_RANK else NEVER
        if news.is_history and mark.is_finished:
            return True  # waiting for it would let the history pass unlearned
        return (mark.idle_at or NEVER) >= max(news.written_at - _IDLE_TRUSTED_MS, resumed)


def _never_catches_up(mark: Watermark, furthest: int) -> bool:
    """Such as a partition whose times count from a machine's start."""
    return mark.pace is not None and furthest - mark.time > max(_FAR_BEHIND_MS, mark.pace * DAY)
