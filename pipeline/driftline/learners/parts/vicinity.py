"""Quick ways to a few more than the `k` nearest examples, where their order does not matter."""

import numpy as np

from driftline.kernels.arrays import F32
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import popcount
from driftline.kernels.simd import (
    LANES,
    least,
    load,
    lowest_bit,
    splat,
    store,
    up_to,
    where_up_to,
    whole_lanes,
)
from driftline.learners.parts.neighbours import Examples, select


def new_stripes(k: int) -> F32:
    """Scratch space for finding `k` neighbours."""
    return np.zeros(whole_lanes(2 * k), np.float32)


@inlined
def _radius(examples: Examples, k: int, stripes: F32) -> float:
    """A finite distance with `k` examples in it: the k-th least of the minima of some stripes."""
    radius = np.finfo(np.float32).max
    for offset in range(0, len(stripes), LANES):
        minima = splat(radius)
        for start in range(offset, examples.end, len(stripes)):
            minima = least(load(examples.distances, start), minima)
        store(stripes, offset, minima)
    for i in range(len(stripes)):
        within = 0
        for offset in range(0, len(stripes), LANES):
            within += popcount(up_to(load(stripes, offset), splat(stripes[i])))
        radius = min(radius, stripes[i] if within >= k else radius)
    return radius  # type: ignore[return-value]


@kernel
def narrow(examples: Examples, k: int, stripes: F32) -> None:
    """Set most `distances` beyond the `k` least to infinity, which speeds up a large `select`."""
    radius = splat(_radius(examples, k, stripes))
    for start in range(0, examples.end, LANES):
        distances = load(examples.distances, start)
        store(examples.distances, start, where_up_to(distances, radius, distances, splat(np.inf)))


@kernel
def gather(examples: Examples, k: int, stripes: F32) -> int:
    """Put at least the `k` nearest slots in `nearest`, in no order, and say how many."""
    radius, nearest, found = splat(_radius(examples, k, stripes)), examples.nearest, 0
    for block in range(0, examples.end, 4 * LANES):
        close = 0
        for start in range(block, min(block + 4 * LANES, examples.end), LANES):
            close |= up_to(load(examples.distances, start), radius) << (start - block)
        if found + popcount(close) > len(nearest):
            return select(examples, len(nearest))
        while close:
            nearest[found] = block + lowest_bit(close)
            close &= close - 1
            found += 1
    return found
