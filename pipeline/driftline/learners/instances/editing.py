"""The case base of IBLStreams, and the two ways in which it forgets."""

import numpy as np

from driftline.kernels.arrays import F32, F64, I32, I64
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, below
from driftline.kernels.state import State
from driftline.learners.parts.neighbours import (
    Examples,
    fetch,
    holds,
    measure,
    put,
    remove,
    select,
    vacant_slot,
)
from driftline.learners.parts.scaling import Scaler

NEIGHBOURHOOD = 50
CLOSEST = 5
"""So many of the nearest neighbours may be deleted, and so many of the youngest have a vote."""
_PURE = 0.98
_REACH_HORIZON = 100
_MOST_ROUNDS = 5


class CaseBase(State):
    capacity: int
    seen: int
    examples: Examples
    scaler: Scaler
    random: Random
    born: I64
    """For each slot, how many examples had come before it."""
    usual_reach: float
    """The recent mean distance to the last of the `CLOSEST` neighbours."""
    younger: I32
    """For each neighbour, how many of the others are younger."""
    births: I64
    ballots: I32
    row: F64
    stripes: F32


@inlined
def _rank_by_age(base: CaseBase, neighbours: I32) -> None:
    births = base.births[: len(neighbours)]
    for i in range(len(births)):
        births[i] = base.born[neighbours[i]]
    for i in range(len(births)):
        younger = 0
        for j in range(len(births)):
            younger += births[j] > births[i]
        base.younger[i] = younger


@inlined
def _lead_among_youngest(base: CaseBase, neighbours: I32, y: int) -> float:
    """By what share of the votes the newcomer's class beats the next. The newcomer votes too."""
    ballots, rival = base.ballots, 0
    ballots.fill(0)
    for i in range(len(neighbours)):
        label = base.examples.labels[neighbours[i]]
        ballots[label] += base.younger[i] < CLOSEST
        rival = max(rival, ballots[label] if label != y else 0)
    lead: float = (ballots[y] + 1 - rival) / (CLOSEST + 1)
    return lead


@inlined
def _is_crowded(base: CaseBase, neighbours: I32, y: int) -> bool:
    """Whether the neighbourhood is all of one class, and denser than most."""
    agreeing = 0
    for slot in neighbours:
        agreeing += base.examples.labels[slot] == y
    return agreeing >= _PURE * len(neighbours) and _reach(base) <= base.usual_reach


@inlined
def _reach(base: CaseBase) -> float:
    return float(np.sqrt(base.examples.distances[base.examples.nearest[CLOSEST - 1]]))


@inlined
def _edit_once(base: CaseBase, neighbours: I32, y: int) -> int:
    """Delete close, old neighbours that the young contradict or make redundant; count them."""
    _rank_by_age(base, neighbours)
    lead = _lead_among_youngest(base, neighbours, y)
    if lead <= 1 / (len(base.ballots) + 1):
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
    """Edit the neighbourhood of a newcomer. `select` has found it in full."""
    examples = base.examples
    base.usual_reach += (_reach(base) - base.usual_reach) / _REACH_HORIZON
    for _ in range(_MOST_ROUNDS):
        if not _edit_once(base, examples.nearest, y):
            return
        if select(examples, NEIGHBOURHOOD) < NEIGHBOURHOOD:
            return


@kernel
def _drop_oldest_close(base: CaseBase) -> None:
    nearest = base.examples.nearest[: select(base.examples, CLOSEST)]
    oldest = nearest[0]
    for slot in nearest:
        oldest = slot if base.born[slot] < base.born[oldest] else oldest
    remove(base.examples, oldest)


@inlined
def insert(base: CaseBase, x: F64, y: int) -> None:
    """Store the row that was measured last."""
    if base.examples.size == base.capacity:
        _drop_oldest_close(base)
    slot = vacant_slot(base.examples)
    put(base.examples, slot, x, y)
    base.born[slot] = base.seen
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
            _drop_oldest_close(base)
