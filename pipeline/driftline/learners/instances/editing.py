"""The case base of IBLStreams, and the two ways in which it forgets."""

import numpy as np

from driftline.kernels.arrays import F64, I32, I64
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, below
from driftline.kernels.state import State, scratch
from driftline.learners.parts.neighbours import (
    Examples,
    fetch,
    holds,
    measure,
    put,
    remove,
    search,
    sort_nearest,
    vacant_slot,
)
from driftline.learners.parts.scaling import Scaler

NEIGHBOURHOOD = 50
CLOSEST = 5
"""So many of the nearest neighbours may be deleted, and so many of the youngest have a vote."""
_PURE = 0.98
_RADIUS_HORIZON = 100
_MOST_ROUNDS = 5
MOST_NEEDED = NEIGHBOURHOOD + CLOSEST * (_MOST_ROUNDS - 1)
"""The neighbours that `edit` may come to read, as it deletes nearer ones."""


class CaseBase(State):
    capacity: int
    seen: int
    examples: Examples
    scaler: Scaler
    random: Random
    arrival: I64
    """For each slot, how many examples had come before it."""
    mean_radius: float
    """The recent mean distance to the last of the `CLOSEST` neighbours."""
    younger: I32 = scratch()
    """For each neighbour, how many of the others are younger."""
    arrivals: I64 = scratch()
    class_counts: I32 = scratch()
    row: F64 = scratch()


@inlined
def _rank_by_age(base: CaseBase, neighbours: I32) -> None:
    arrivals = base.arrivals[: len(neighbours)]
    for i in range(len(arrivals)):
        arrivals[i] = base.arrival[neighbours[i]]
    for i in range(len(arrivals)):
        younger = 0
        for j in range(len(arrivals)):
            younger += arrivals[j] > arrivals[i]
        base.younger[i] = younger


@inlined
def _lead_among_youngest(base: CaseBase, neighbours: I32, y: int) -> float:
    """By what share of the votes the new example's class beats the next. It votes too."""
    class_counts, rival = base.class_counts, 0
    class_counts.fill(0)
    for i in range(len(neighbours)):
        label = base.examples.labels[neighbours[i]]
        class_counts[label] += base.younger[i] < CLOSEST
        rival = max(rival, class_counts[label] if label != y else 0)
    lead: float = (class_counts[y] + 1 - rival) / (CLOSEST + 1)
    return lead


@inlined
def _is_crowded(base: CaseBase, neighbours: I32, y: int) -> bool:
    """Whether the neighbourhood is all of one class, and denser than most."""
    agreeing = 0
    for slot in neighbours:
        agreeing += base.examples.labels[slot] == y
    return agreeing >= _PURE * len(neighbours) and _radius(base) <= base.mean_radius


@inlined
def _radius(base: CaseBase) -> float:
    return float(np.sqrt(base.examples.distances[base.examples.nearest[CLOSEST - 1]]))


@inlined
def _edit_once(base: CaseBase, neighbours: I32, y: int) -> int:
    """Delete close, old neighbours that recent ones contradict or make redundant; count them."""
    _rank_by_age(base, neighbours)
    lead = _lead_among_youngest(base, neighbours, y)
    if lead <= 1 / (len(base.class_counts) + 1):
        return 0
    redundant, deleted = lead == 1 and _is_crowded(base, neighbours, y), 0
    for i in range(CLOSEST):
        old = base.younger[i] >= len(neighbours) // 2
        if old and (redundant or base.examples.labels[neighbours[i]] != y):
            remove(base.examples, neighbours[i])
            deleted += 1
    return deleted


@kernel
def edit(base: CaseBase, y: int) -> None:
    """Edit the neighbourhood of a new example. It has been found in full, and sorted."""
    examples, neighbours = base.examples, base.examples.nearest[:NEIGHBOURHOOD]
    base.mean_radius += (_radius(base) - base.mean_radius) / _RADIUS_HORIZON
    for _ in range(_MOST_ROUNDS):
        if examples.found < NEIGHBOURHOOD or not _edit_once(base, neighbours, y):
            return
        left = 0
        for slot in examples.nearest[: examples.found]:
            examples.nearest[left] = slot
            left += holds(examples, slot)
        examples.found = left


@kernel
def _drop_oldest_close(base: CaseBase) -> None:
    nearest = base.examples.nearest[:CLOSEST]
    oldest = nearest[0]
    for slot in nearest:
        oldest = slot if base.arrival[slot] < base.arrival[oldest] else oldest
    remove(base.examples, oldest)


@inlined
def insert(base: CaseBase, x: F64, y: int) -> None:
    """Store the row whose neighbours were found last."""
    if base.examples.size == base.capacity:
        _drop_oldest_close(base)
    slot = vacant_slot(base.examples)
    put(base.examples, slot, x, y)
    base.arrival[slot] = base.seen
    base.seen += 1


@kernel
def purge(base: CaseBase, share: float) -> None:
    """Delete a share of the cases, evenly across space, and in each place the oldest first."""
    examples = base.examples
    keep = max(int(examples.size * (1 - share)), NEIGHBOURHOOD)
    while examples.size > keep:
        slot = below(base.random, examples.end)
        if holds(examples, slot):
            fetch(examples, slot, base.row)
            measure(examples, base.scaler, base.row)
            search(examples, CLOSEST)
            sort_nearest(examples, CLOSEST)
            _drop_oldest_close(base)
