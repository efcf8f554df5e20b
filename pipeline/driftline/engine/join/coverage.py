"""Whether an event's label could have been seen: the times without a feed, and label delays."""

import math

import numpy as np

from driftline.kernels.arrays import F64, I64
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State

MOST_MISSED = 0.1
"""An event is judged if its label, had it one, would have come unseen with at most this chance."""
_MOST_GAPS = 64
_BINS_PER_OCTAVE = 8
_DELAY_EDGES = np.append(0.0, 2.0 ** (np.arange(50 * _BINS_PER_OCTAVE + 1) / _BINS_PER_OCTAVE))
_PRIOR_LABELS = 2.0
"""The weight of the assumption that any delay within the deadline is as likely as another."""


class Coverage(State):
    starts: I64
    ends: I64
    """Stretches of event time in which labels were not coming, disjoint and in order."""
    gaps: int
    delays: F64
    """Matched labels, by `_DELAY_EDGES`."""
    matched: float


def new_coverage() -> Coverage:
    starts, ends = np.zeros((2, _MOST_GAPS + 1))
    return Coverage(starts=starts, ends=ends, delays=np.zeros(len(_DELAY_EDGES) - 1))


@inlined
def note_delay(coverage: Coverage, delay: int) -> None:
    coverage.delays[0 if delay < 1 else 1 + int(math.log2(delay) * _BINS_PER_OCTAVE)] += 1
    coverage.matched += 1


@kernel
def add_gap(coverage: Coverage, start: int, end: int) -> None:
    starts, ends = coverage.starts, coverage.ends
    while coverage.gaps and ends[coverage.gaps - 1] >= start:
        coverage.gaps -= 1
        start, end = min(start, starts[coverage.gaps]), max(end, ends[coverage.gaps])
    starts[coverage.gaps], ends[coverage.gaps] = start, end
    if coverage.gaps < _MOST_GAPS:
        coverage.gaps += 1
        return
    for gap in range(_MOST_GAPS):  # the two oldest become one, which errs on the safe side
        starts[gap], ends[gap] = starts[gap + 1 if gap else 0], ends[gap + 1]


@kernel
def is_covered(coverage: Coverage, time: int, deadline: int, seen_from: int, seen_to: int) -> bool:
    """For an event of `time`, where the feed is known only between `seen_from` and `seen_to`."""
    missed = _chance(coverage, 0, seen_from - time, deadline)
    missed += _chance(coverage, seen_to - time, deadline + 1, deadline)
    for gap in range(coverage.gaps - 1, -1, -1):
        if coverage.ends[gap] <= time:
            break
        start, end = coverage.starts[gap] - time, min(coverage.ends[gap], seen_to) - time
        missed += _chance(coverage, start, end, deadline)
    return missed <= MOST_MISSED


@kernel
def _chance(coverage: Coverage, start: int, end: int, deadline: int) -> float:
    """That a label's delay is from `start` up to `end`."""
    start, end = max(start, 0), min(end, deadline + 1)
    if start >= end or end - start > deadline:
        return 0.0 if start >= end else 1.0
    labels = _PRIOR_LABELS * (end - start) / (deadline + 1)
    for at in range(len(coverage.delays)):
        low, high = _DELAY_EDGES[at], min(_DELAY_EDGES[at + 1], deadline + 1)
        if low >= end:
            break
        if high > start and coverage.delays[at]:
            labels += coverage.delays[at] * (min(high, end) - max(low, start)) / (high - low)
    return labels / (coverage.matched + _PRIOR_LABELS)
