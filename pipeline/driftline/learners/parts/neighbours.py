"""Stored examples, and the search for those nearest to a row.

A distance is a sum over the features that the query has. A numeric feature adds the squared
difference in standard deviations, and a categorical one adds `MISMATCH` if the categories differ.
Cells are stored as they came, so the scale may move under them.

A search is `measure`, then `search`, then `sort_nearest` if the order matters. Its first stage,
`nearest_in_buckets`, serves alone where approximate neighbours will do.
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from driftline.kernels.arrays import F32, F64, I32, I64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import popcount
from driftline.kernels.simd import (
    LANES,
    WORD,
    least,
    load,
    lowest_bit,
    splat,
    store,
    up_to,
    where_up_to,
    whole_lanes,
)
from driftline.kernels.state import State, scratch
from driftline.learners.parts.scaling import Scaler
from driftline.learners.parts.tables import extended

MISMATCH = 2.0
"""What two random values of a standardised feature differ by, on average."""
FARTHEST = 36.0
"""The most that one feature adds, so that an outlier cannot hide the others."""
_LARGEST = cast(float, np.finfo(np.float32).max)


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
    distances: F32 = scratch()
    """From the last `measure`, by slot below `end`; infinity for an empty slot."""
    nearest: I32 = scratch()
    """From the last `search`: the first `found` cells are slots."""
    found: int = scratch()
    bucket_minima: F32 = scratch()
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
    """`most_neighbours` is the largest `k` that `search` will be given."""
    slots = whole_lanes(capacity)
    return Examples(
        cells=np.zeros((0, slots), np.float32),
        labels=np.zeros(slots, np.int32),
        vacancy=np.full(slots, np.inf, np.float32),
        distances=np.full(slots, np.inf, np.float32),
        nearest=np.zeros(slots if most_neighbours else 0, np.int32),
        bucket_minima=np.zeros(whole_lanes(2 * most_neighbours), np.float32),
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
    """The first empty slot, or -1. There may be more slots than the capacity that was asked for."""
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


@inlined
def nearest_in_buckets(examples: Examples, first: int, buckets: int) -> tuple[Any, Any]:
    """For `LANES` buckets from `first`: the least distance, and its slot less its lane.

    Slot `s` is in bucket `s % buckets`. The nearest of each bucket are an approximate kNN.
    """
    best, starts = splat(np.inf), splat(0)
    # Two vectors a pass, because each minimum must wait for the one before.
    for start in range(first, examples.end, 2 * buckets):
        second = start + buckets if start + buckets < examples.end else start
        one, other = load(examples.distances, start), load(examples.distances, second)
        distances = least(one, other)
        nearer = where_up_to(one, other, splat(start), splat(second))
        starts = where_up_to(best, distances, starts, nearer)
        best = least(distances, best)
    return best, starts


@inlined
def _radius(examples: Examples, k: int) -> float:
    """A finite distance with at least `k` examples within it: the k-th least bucket minimum."""
    radius, buckets, minima = _LARGEST, -(-2 * k // LANES) * LANES, examples.bucket_minima
    if k >= examples.size:
        return radius
    for first in range(0, buckets, LANES):
        store(minima, first, nearest_in_buckets(examples, first, buckets)[0])
    for bucket in range(buckets):
        within = 0
        for first in range(0, buckets, LANES):
            within += popcount(up_to(load(minima, first), splat(minima[bucket])))
        radius = min(radius, minima[bucket] if within >= k else radius)
    return radius


@kernel
def search(examples: Examples, k: int) -> None:
    """Fill `nearest`, in slot order, with the `k` nearest slots and usually a few more."""
    radius, nearest, found = splat(_radius(examples, k)), examples.nearest, 0
    for block in range(0, examples.end, WORD):
        close = 0
        for start in range(block, min(block + WORD, examples.end), LANES):
            close |= up_to(load(examples.distances, start), radius) << (start - block)
        while close:
            nearest[found] = block + lowest_bit(close)
            close &= close - 1
            found += 1
    examples.found = found


@kernel
def sort_nearest(examples: Examples, k: int) -> None:
    """Cut what `search` found to the `k` nearest, nearest first. Ties go to the lower slot."""
    distances, nearest = examples.distances, examples.nearest
    for i in range(examples.found):
        slot, place = nearest[i], min(i, k)
        distance = distances[np.uint32(slot)]
        while place and distances[np.uint32(nearest[place - 1])] > distance:
            nearest[place] = nearest[place - 1]
            place -= 1
        nearest[place] = slot
    examples.found = min(examples.found, k)
