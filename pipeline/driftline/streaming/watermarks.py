"""How far event time has come on every input partition, labels included."""

import msgspec

from driftline.engine.join import NEVER

RANKS = 2**16
LABELS_RANK = RANKS // 2
"""An input partition's rank is its number, plus this for the labels topic."""
_IDLE_TRUSTED_MS = 5000


class Mark(msgspec.Struct, array_like=True, frozen=True):
    time: int
    """The partition has nothing unread from before this event time."""
    idle_at: int | None = None
    """The wall time at which the broker last confirmed that the partition is drained and quiet."""
    quiet_for: int = 0


class Marks(msgspec.Struct):
    """One worker's word on its own partitions. It travels in the log, so a replay agrees."""

    written_at: int
    events_partitions: int
    labels_partitions: int
    by_rank: dict[int, Mark]


def watermark(known: dict[int, Mark], news: Marks) -> int:
    """Add `news` to `known`, and give the time up to which deadlines may fire.

    That is the lowest mark of the partitions that are not idle. A claim of idleness lapses, since
    the worker that made it may have died. If all are idle, time goes on at the wall clock's pace.
    """
    known.update(news.by_rank)
    labels = range(LABELS_RANK, LABELS_RANK + news.labels_partitions)
    marks = [known.get(rank, Mark(NEVER)) for rank in (*range(news.events_partitions), *labels)]
    busy = [m.time for m in marks if (m.idle_at or NEVER) < news.written_at - _IDLE_TRUSTED_MS]
    if busy:
        return min(busy)
    return max(mark.time for mark in marks) + min(mark.quiet_for for mark in marks)
