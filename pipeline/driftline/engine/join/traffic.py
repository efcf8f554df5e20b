"""How many events and labels came when. Every shard gets all of them, and so judges alike."""

from typing import NamedTuple

import numpy as np

from driftline.events.rows import Rows
from driftline.kernels.arrays import I64

LONGEST_TICK_MS = 60_000
_TICKS_PER_DEADLINE = 10_000


class Traffic(NamedTuple):
    """Counts by tick of event time, in order of `ends`."""

    ends: I64
    """The counts are complete once the stream's clock is here."""
    times: I64
    """The start of the tick that the records are dated in. For a backfill that is long ago."""
    labels: I64
    events: I64

    def take(self, positions: I64 | slice) -> "Traffic":
        return Traffic(*(column[positions] for column in self))


def count_traffic(rows: Rows, clocks: I64, deadline: int) -> Traffic:
    """Events count at their `clocks`. A label counts at its own time, if that is later."""
    tick = min(max(deadline // _TICKS_PER_DEADLINE, 1), LONGEST_TICK_MS)
    is_label = np.zeros(rows.size, np.bool_) if rows.label_only is None else rows.label_only
    times = clocks if rows.times is None else np.where(is_label, rows.times, clocks)
    ends = (np.maximum(clocks, times) // tick + 1) * tick
    labels = is_label.astype(np.int64)
    return merge_traffic([_add_up(Traffic(ends, times // tick * tick, labels, 1 - labels))])


def merge_traffic(parts: list[Traffic]) -> Traffic:
    whole = Traffic(*map(np.concatenate, zip(*parts, strict=True)))
    return _add_up(whole.take(np.lexsort((whole.times, whole.ends))))


def _add_up(traffic: Traffic) -> Traffic:
    """One entry for each run of equal ticks."""
    ends, times, labels, events = traffic
    if not len(ends):
        return traffic
    starts = np.flatnonzero(np.append(True, (ends[1:] != ends[:-1]) | (times[1:] != times[:-1])))
    counts = np.add.reduceat(labels, starts), np.add.reduceat(events, starts)
    return Traffic(ends[starts], times[starts], *counts)
