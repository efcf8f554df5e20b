"""What each leaf knows of the numeric features: a normal distribution for each class."""

import math

import numpy as np

from driftline.kernels.arrays import F64, I64, F64x2, F64x3
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State

BYTES_PER_CELL = 7 * 8
"""For one leaf, class and feature."""
INHERITED = 4.0
"""How many examples of a class a parent's distribution is worth to a new leaf."""
_POOLED = 0.1
"""How many examples the variance of all classes together is worth to the variance of one."""
_LARGEST_PENALTY = 50.0
"""One wild value counts against a class as ten standard deviations would, and no more."""
_BLANKS = {
    "count": 0.0,
    "mean": 0.0,
    "squares": 0.0,
    "low": math.inf,
    "high": -math.inf,
    "precision": 0.0,
    "offset": 0.0,
}


class Gaussians(State):
    """Arrays are indexed by leaf, class and position among the numeric features."""

    features: I64
    """The column of each numeric feature."""
    values: F64
    """The numeric cells of the example at hand."""
    count: F64x3
    mean: F64x3
    squares: F64x3
    """The sum of squared deviations from the mean."""
    low: F64x3
    high: F64x3
    precision: F64x3
    """With `offset`, the log-density as of the last `refresh`: it spares a logarithm a cell."""
    offset: F64x3
    pooled_mean: F64x2
    pooled_variance: F64x2


def resize_gaussians(gaussians: Gaussians, kept: I64, shape: tuple[int, int, int]) -> None:
    """Give the arrays a new shape, with the leaves `kept` in the first places."""
    for name, blank in _BLANKS.items():
        old, new = getattr(gaussians, name), np.zeros(shape)
        new[: len(kept)] = blank
        if old.size:
            new[: len(kept), : old.shape[1], : old.shape[2]] = old[kept]
        setattr(gaussians, name, new)
    for name in ("pooled_mean", "pooled_variance"):
        old, new = getattr(gaussians, name), np.zeros((shape[0], shape[2]))
        if old.size:
            new[: len(kept), : old.shape[1]] = old[kept]
        setattr(gaussians, name, new)
    gaussians.values = np.zeros(shape[2])


@inlined
def take_values(gaussians: Gaussians, x: F64) -> None:
    features, values = gaussians.features, gaussians.values
    for f in range(len(features)):
        values[f] = x[features[f]]


@inlined
def add_values(gaussians: Gaussians, leaf: int, y: int) -> None:
    """Welford's update with the example at hand."""
    count, mean = gaussians.count[leaf, y], gaussians.mean[leaf, y]
    squares, values = gaussians.squares[leaf, y], gaussians.values
    low, high = gaussians.low[leaf, y], gaussians.high[leaf, y]
    for f in range(len(gaussians.features)):
        value = values[f]
        if value == value:
            count[f] += 1
            deviation = value - mean[f]
            mean[f] += deviation / count[f]
            squares[f] += deviation * (value - mean[f]) if count[f] > 1 else 0.0
            low[f] = min(low[f], value)
            high[f] = max(high[f], value)


@inlined
def log_density(gaussians: Gaussians, leaf: int, y: int) -> float:
    """Of the example at hand, up to a constant that all classes share."""
    mean, precision = gaussians.mean[leaf, y], gaussians.precision[leaf, y]
    offset, values = gaussians.offset[leaf, y], gaussians.values
    total = 0.0
    for f in range(len(gaussians.features)):
        deviation = values[f] - mean[f]
        if deviation == deviation:
            total += offset[f] - min(deviation * deviation * precision[f], _LARGEST_PENALTY)
    return total


@kernel
def pool(gaussians: Gaussians, leaf: int, classes: int) -> None:
    """Work out each feature's mean and variance over all classes."""
    count, mean, squares = gaussians.count[leaf], gaussians.mean[leaf], gaussians.squares[leaf]
    for f in range(len(gaussians.features)):
        size, centre, spread = 0.0, 0.0, 0.0
        for y in range(classes):
            if count[y, f] > 0:
                size += count[y, f]
                deviation = mean[y, f] - centre
                centre += deviation * (count[y, f] / size)
                spread += squares[y, f] + count[y, f] * deviation * (mean[y, f] - centre)
        gaussians.pooled_mean[leaf, f] = centre
        gaussians.pooled_variance[leaf, f] = spread / size if size > 0 else 0.0


@kernel
def refresh(gaussians: Gaussians, leaf: int, y: int) -> None:
    """Bring a class's log-density up to date. A feature that has not varied says nothing."""
    count, squares = gaussians.count[leaf, y], gaussians.squares[leaf, y]
    precision, offset = gaussians.precision[leaf, y], gaussians.offset[leaf, y]
    for f in range(len(gaussians.features)):
        pooled = gaussians.pooled_variance[leaf, f]
        precision[f] = offset[f] = 0.0
        if count[f] == 0:
            gaussians.mean[leaf, y, f] = gaussians.pooled_mean[leaf, f]
        if pooled > 1e-200:
            variance = (squares[f] + _POOLED * pooled) / (max(count[f] - 1, 0.0) + _POOLED)
            precision[f] = 0.5 / variance
            offset[f] = 0.5 * math.log(pooled / variance)


@kernel
def inherit(gaussians: Gaussians, leaf: int, parent: int, y: int, weight: float) -> None:
    """Start a class of a leaf from its parent's distribution, worth `weight` examples at most."""
    for f in range(gaussians.count.shape[2]):
        count = gaussians.count[parent, y, f]
        kept = min(count, weight) if weight >= 1 else 0.0
        scale = (kept - 1) / (count - 1) if kept > 1 else 0.0
        gaussians.count[leaf, y, f] = kept
        gaussians.mean[leaf, y, f] = gaussians.mean[parent, y, f] if kept else 0.0
        gaussians.squares[leaf, y, f] = gaussians.squares[parent, y, f] * scale if kept else 0.0
        gaussians.low[leaf, y, f], gaussians.high[leaf, y, f] = math.inf, -math.inf
