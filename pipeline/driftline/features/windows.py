"""An aggregate over an entity's events in a sliding window, in one row of a `KeyedTable`.

A row has sixteen entries, each for one event. When they run out, two in the same twelfth of the
window become one, under the later time. So a busy entity's window reaches up to a twelfth too far
back, and any other is exact.
"""

import math
from typing import NamedTuple

from driftline.config import AGGREGATES
from driftline.features.table import PRIORITY, KeyedTable
from driftline.kernels.arrays import F64, I64
from driftline.kernels.compiler import inlined, kernel

COUNT, SUM, MEAN, MIN, MAX, DISTINCT, LAST = range(len(AGGREGATES))
MODEL = 2
"""The word of a row that has its model's number. Its `PRIORITY` is the time when it expires."""
PAIR_WORDS = 3
"""For `distinct`, each pair of an entity and a value has a row with only those words."""
_USED, _ENTRIES, _CELLS = 3, 16, 12
_TIMES, _VALUES, _WEIGHTS = 4, 4 + _ENTRIES, 4 + 2 * _ENTRIES
WINDOW_WORDS = 4 + 3 * _ENTRIES


class Entries(NamedTuple):
    times: I64
    values: F64
    weights: I64
    """How many events each stands for."""


@inlined
def _entries(table: KeyedTable, row: int) -> Entries:
    words, used = table.words[row], table.words[row, _USED]
    return Entries(words[_TIMES:][:used], table.doubles[row][_VALUES:][:used], words[_WEIGHTS:])


@inlined
def _cell(time: int, over: int) -> int:
    return time // -(-over // _CELLS)


@inlined
def _combine(aggregate: int, earlier: float, later: float) -> float:
    if aggregate == MIN:
        return min(earlier, later)
    if aggregate == MAX:
        return max(earlier, later)
    return later if aggregate == LAST else earlier + later


@kernel
def read_window(table: KeyedTable, row: int, aggregate: int, over: int, time: int) -> float:
    """Events dated after `time` count only within its twelfth, since they may share its entry."""
    times, values, weights = _entries(table, row)
    value, events = 0.0, 0
    for e in range(len(times)):
        if times[e] > time - over and _cell(times[e], over) <= _cell(time, over):
            value = _combine(aggregate, value, values[e]) if events else values[e]
            events += weights[e]
    if aggregate in (COUNT, DISTINCT):
        return float(events)
    if not events:
        return 0.0 if aggregate == SUM else math.nan
    return value / events if aggregate == MEAN else value


@kernel
def add_to_window(
    table: KeyedTable, row: int, aggregate: int, over: int, time: int, value: float
) -> None:
    """Entries stay in the order of time."""
    if table.words[row, _USED] == _ENTRIES:
        _free_entry(_entries(table, row), aggregate, over, time)
    else:
        table.words[row, _USED] += 1
    times, values, weights = _entries(table, row)
    at = len(times) - 1
    while at and times[at - 1] > time:
        times[at], values[at], weights[at] = times[at - 1], values[at - 1], weights[at - 1]
        at -= 1
    times[at], values[at], weights[at] = time, value, 1
    table.words[row, PRIORITY] = times[-1] + over


@kernel
def _free_entry(entries: Entries, aggregate: int, over: int, time: int) -> None:
    """Drop an expired entry, or else merge two, or else drop one from the future."""
    times, values, weights = entries
    gone = 0
    if times[0] > time - over:
        while gone < _ENTRIES - 1 and _cell(times[gone], over) != _cell(times[gone + 1], over):
            gone += 1
        if gone < _ENTRIES - 1:
            values[gone + 1] = _combine(aggregate, values[gone], values[gone + 1])
            weights[gone + 1] += weights[gone]
    for e in range(gone, _ENTRIES - 1):
        times[e], values[e], weights[e] = times[e + 1], values[e + 1], weights[e + 1]


@kernel
def remove_from_window(table: KeyedTable, row: int, over: int, time: int, now: int) -> None:
    """For `distinct`, which counts each value at its latest time: take back that at `time`."""
    times, _, weights = _entries(table, row)
    for e in range(len(times)):
        if times[e] >= time and weights[e] and _cell(times[e], over) == _cell(time, over):
            weights[e] -= times[e] > now - over
            break
    used = 0
    for e in range(len(times)):
        times[used], weights[used] = times[e], weights[e]
        used += weights[e] > 0
    table.words[row, _USED] = used
