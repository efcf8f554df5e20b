"""Stored examples, and the search for those nearest to a row.

A distance is a sum over the features that the query has. A numeric feature adds the squared
difference in standard deviations, and a categorical one adds `MISMATCH` if the categories differ.
Cells are stored as they came, so the scale may move under them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from driftline.kernels.arrays import F32, F64, I32, I64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import (
    LANES,
    least,
    load,
    lowest_bit,
    smallest,
    splat,
    store,
    up_to,
    where_up_to,
    whole_lanes,
)
from driftline.kernels.state import State
from driftline.learners.parts.scaling import Scaler
from driftline.learners.parts.tables import extended

MISMATCH = 2.0
"""What two random values of a standardised feature differ by, on average."""
FARTHEST = 36.0
"""The most that one feature adds, so that a wild cell cannot hide the others."""


class _Term(NamedTuple):
    """What one feature adds to the distances."""

    row: int
    query: float
    scale: float
    limit: float
    missing: float


class Examples(State):
    """Numbered slots, each empty or holding an example. `new_examples` makes one."""

    cells: F32x2
    """By feature, then by slot."""
    labels: I32
    vacancy: F32
    """Zero for a slot in use, and infinity for an empty one."""
    size: int
    """How many slots are in use."""
    end: int
    """No slot from here on has ever been used."""
    distances: F32
    """From the last `measure`, by slot below `end`; infinity for an empty slot."""
    nearest: I32
    """From the last `select`: slots, the nearest first."""
    weights: F32
    """How much each feature counts in a distance; one unless the owner changes it."""

    def grow(self, width: int) -> None:
        """Make room for more features, which the stored examples lack."""
        if width > len(self.cells):
            absent = np.nan if self.end else 0
            self.cells = extended(self.cells, (width, len(self.labels)), absent)
            self.weights = grown(self.weights, width, 1)

    def keep_features(self, kept: I64) -> None:
        self.cells, self.weights = self.cells[kept], self.weights[kept]


def new_examples(capacity: int, most_neighbours: int) -> Examples:
    slots = whole_lanes(capacity)
    return Examples(
        cells=np.zeros((0, slots), np.float32),
        labels=np.zeros(slots, np.int32),
        vacancy=np.full(slots, np.inf, np.float32),
        distances=np.zeros(slots, np.float32),
        nearest=np.zeros(most_neighbours, np.int32),
    )


@inlined
def holds(examples: Examples, slot: int) -> bool:
    return bool(examples.vacancy[slot] == 0)


@inlined
def put(examples: Examples, slot: int, x: F64, y: int) -> None:
    """Store an example, over whatever the slot held."""
    for j in range(len(x)):
        examples.cells[j, slot] = x[j]
    examples.labels[slot] = y
    examples.size += not holds(examples, slot)
    examples.vacancy[slot] = 0
    examples.end = max(examples.end, slot + 1)


@inlined
def remove(examples: Examples, slot: int) -> None:
    examples.size -= holds(examples, slot)
    examples.vacancy[slot] = np.inf
    examples.distances[slot] = np.inf


@inlined
def fetch(examples: Examples, slot: int, x: F64) -> None:
    """Copy the cells of a stored example into `x`."""
    for j in range(len(x)):
        x[j] = examples.cells[j, slot]


@kernel
def vacant_slot(examples: Examples) -> int:
    """The first empty slot, or -1. Slots come in sixteens: compare `size` with the capacity."""
    for start in range(0, len(examples.vacancy), LANES):
        empty = up_to(splat(1), load(examples.vacancy, start))
        if empty:
            slot: int = start + lowest_bit(empty)
            return slot
    return -1


@kernel
def measure(examples: Examples, scaler: Scaler, x: F64) -> None:
    """Fill `distances` with the distance from `x` to each slot."""
    cells, distances, before, j = examples.cells, examples.distances, examples.vacancy, 0
    # Four features to a pass, because reading and writing the sums costs as much as one does.
    while True:
        j, a = _next_term(examples, scaler, x, j)
        j, b = _next_term(examples, scaler, x, j)
        j, c = _next_term(examples, scaler, x, j)
        j, d = _next_term(examples, scaler, x, j)
        for start in range(0, examples.end, LANES):
            sums = load(before, start)
            if len(cells):
                sums = sums + _add(cells, start, a) + _add(cells, start, b)
                sums = sums + _add(cells, start, c) + _add(cells, start, d)
            store(distances, start, sums)
        before, j = distances, _next_counted(examples, x, j)
        if j == len(x):
            return


@inlined
def _next_counted(examples: Examples, x: F64, j: int) -> int:
    while j < len(x) and (math.isnan(x[j]) or examples.weights[j] == 0):
        j += 1
    return j


@inlined
def _next_term(examples: Examples, scaler: Scaler, x: F64, j: int) -> tuple[int, _Term]:
    """The feature after the next that counts, and that one's term. Past the last, it adds zero."""
    j = _next_counted(examples, x, j)
    if j == len(x):
        return j, _Term(0, 0.0, 0.0, 0.0, 0.0)
    weight = np.float64(examples.weights[j])
    scale, limit = scaler.inverse[j] * math.sqrt(weight), weight * FARTHEST
    if scaler.categorical[j]:
        scale, limit = 1e9, weight * MISMATCH
    return j + 1, _Term(j * examples.cells.shape[1], x[j], scale, limit, weight * MISMATCH)


@inlined
def _add(cells: F32x2, start: int, term: _Term) -> Any:
    gap = (load(cells, term.row + start) - splat(term.query)) * splat(term.scale)
    return where_up_to(gap, gap, least(gap * gap, splat(term.limit)), splat(term.missing))


@kernel
def select(examples: Examples, k: int) -> int:
    """Put the `k` slots with the least `distances` in `nearest`, and say how many there were.

    Ties go to the lower slot. To leave a slot out, set its distance to infinity first.
    """
    distances, nearest = examples.distances, examples.nearest
    k = min(k, len(nearest))
    bound, found = _bound(distances, examples.end, k), 0
    for start in range(0, examples.end if k else 0, LANES):
        close = up_to(load(distances, start), splat(bound))
        while close:
            slot = start + lowest_bit(close)
            close &= close - 1
            if found == k and distances[slot] >= distances[nearest[k - 1]]:
                continue
            found = min(found + 1, k)
            place = found - 1
            while place and distances[nearest[place - 1]] > distances[slot]:
                nearest[place] = nearest[place - 1]
                place -= 1
            nearest[place] = slot
            if found == k:
                bound = distances[nearest[k - 1]]
    return found


@inlined
def _bound(distances: F32, end: int, k: int) -> float:
    """A finite distance that the `k` nearest are within: the k-th least of the lanes' minima."""
    far = splat(np.finfo(np.float32).max)
    minima = far
    for start in range(0, end if k <= LANES else 0, LANES):
        minima = least(load(distances, start), minima)
    for _ in range(min(k, LANES) - 1):
        minima = where_up_to(minima, splat(smallest(minima)), far, minima)
    return smallest(minima)  # type: ignore[no-any-return]
