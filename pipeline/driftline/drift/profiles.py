"""A profile: the distribution of one column over a block of rows, as sixteen shares.

The last cell is the share that is missing. The others are the shares at or below fifteen quantiles
of a reference, or the shares of fifteen groups of categories. So a profile does not depend on
scale. Each share is stored as Anscombe's angle, whose sampling noise is the same for a rare share
as for a common one.
"""

import math

import numpy as np
from numpy.typing import NDArray

from driftline.events.schema import NAMED_CODES
from driftline.kernels.arrays import F32, F64
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import mix

BLOCK = 128
GROUPS = 15
MISSING = GROUPS
CELLS = GROUPS + 1
ANGLE_NOISE = 0.5 / math.sqrt(BLOCK)
"""The standard deviation of a cell, when rows are independent."""

_ANGLES = np.arcsin(np.sqrt((np.arange(BLOCK + 1) + 3 / 8) / (BLOCK + 3 / 4))).astype(np.float32)


@kernel
def take_profile(values: F32, categorical: bool, edges: F32, profile: F32) -> None:
    missing = 0
    for i in range(BLOCK):
        missing += values[i] != values[i]
    profile[MISSING] = missing
    if categorical:
        for group in range(GROUPS):
            profile[group] = 0
        for i in range(BLOCK):
            if values[i] == values[i]:
                profile[group_of(int(values[i]))] += 1
    else:
        for group in range(GROUPS):
            edge, count = edges[group], np.int32(0)
            for i in range(len(values)):
                count = np.int32(count + np.int32(values[i] <= edge))
            profile[group] = count
    for cell in range(CELLS):
        profile[cell] = _ANGLES[int(profile[cell])]


@inlined
def group_of(code: int) -> int:
    """Early categories have a group each. Later ones are scattered, unless already hashed."""
    return (mix(code) if GROUPS <= code < NAMED_CODES else code) % GROUPS


def shares_of(profile: NDArray[np.float32]) -> F64:
    counts: F64 = np.sin(profile.astype(np.float64)) ** 2 * (BLOCK + 3 / 4) - 3 / 8
    return np.clip(counts / BLOCK, 0, 1)


def edges_of(values: F32) -> F32:
    """Quantiles. A value that repeats also gets an edge just below it, or a fall would not show."""
    present = np.sort(values[values == values])
    if not len(present):
        return np.zeros(GROUPS, np.float32)
    edges = present[np.arange(1, CELLS) * len(present) // CELLS]
    repeats = edges[:-1] == edges[1:]
    repeats[1:] &= ~repeats[:-1].copy()
    edges[:-1][repeats] = np.nextafter(edges[:-1][repeats], np.float32(-np.inf))
    return edges


def quantile_of(share: float, shares: F64, edges: F32, sample: F32) -> float:
    """Find the two edges from the shares, which rest on many rows; interpolate in the sample."""
    present = np.sort(sample[sample == sample])
    below = np.concatenate([[0], shares[:GROUPS] / max(1 - shares[MISSING], 1e-9), [1]])
    ranks = np.concatenate([[0], np.searchsorted(present, edges, "right"), [len(present)]])
    rank = np.interp(share, np.minimum(below, 1), ranks)
    return float(present[min(int(rank), len(present) - 1)])
