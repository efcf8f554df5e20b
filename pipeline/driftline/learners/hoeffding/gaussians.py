"""What each leaf knows of the numeric features: a normal distribution for each class."""

import math

import numpy as np

from driftline.kernels.arrays import F32, F64, I64, F32x3, F64x2, F64x3
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import LANES, least, load, splat, total, whole_lanes
from driftline.kernels.state import State, scratch

_LEAST_INHERITED, _MOST_INHERITED = 8.0, 256.0
"""Bounds on how many examples of a class a parent's distribution is worth to a new leaf."""
_POOLED = 0.05
"""How many examples the variance of all classes together is worth to the variance of one."""
_LARGEST_PENALTY = 50.0
"""One outlier counts against a class as ten standard deviations would, and no more."""
_BLANKS = {"count": 0.0, "mean": 0.0, "squares": 0.0, "low": math.inf, "high": -math.inf}
_POOLED_ARRAYS, _DENSITY_ARRAYS = ("pooled_mean", "pooled_scale"), ("centre", "sharpness", "offset")


class Gaussians(State):
    """Arrays are indexed by leaf, class and position among the numeric features."""

    features: I64
    """The column of each numeric feature."""
    count: F64x3
    mean: F64x3
    squares: F64x3
    """The sum of squared deviations from the mean."""
    low: F64x3
    high: F64x3
    pooled_mean: F64x2
    pooled_scale: F64x2
    """One over the standard deviation of all classes together; zero if there is none."""
    centre: F32x3
    """With `sharpness` and `offset`, the log-density as of the last `refresh`, in pooled units."""
    sharpness: F32x3
    offset: F32x3
    standard: F32 = scratch()
    """The current example in pooled units."""
    present: F32 = scratch()

    def resize(self, kept: I64, size: int, classes: int, numeric: int) -> None:
        """Give the arrays new shapes, with the leaves `kept` in the first places."""
        padded = whole_lanes(numeric)
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(_BLANKS, (classes, numeric))
        shapes |= dict.fromkeys(_POOLED_ARRAYS, (numeric,))
        shapes |= dict.fromkeys(_DENSITY_ARRAYS, (classes, padded))
        for name, shape in shapes.items():
            old = getattr(self, name)
            new = np.zeros((size, *shape), old.dtype)
            if len(kept):
                new[: len(kept)] = _BLANKS.get(name, 0.0)
                new[(slice(len(kept)), *map(slice, old.shape[1:]))] = old[kept]
            setattr(self, name, new)
        self.standard, self.present = np.zeros((2, padded), np.float32)

    def keep_features(self, kept: I64) -> None:
        """It leaves the arrays without padding, for `resize`."""
        columns = np.flatnonzero(np.isin(self.features, kept))
        for name in (*_BLANKS, *_POOLED_ARRAYS, *_DENSITY_ARRAYS):
            setattr(self, name, getattr(self, name)[..., columns])


def bytes_per_leaf(classes: int, numeric: int) -> int:
    return (len(_BLANKS) * classes + 2) * 8 * numeric + 3 * 4 * classes * whole_lanes(numeric)


@inlined
def add_values(gaussians: Gaussians, leaf: int, x: F64, y: int) -> None:
    """Welford's update."""
    count, mean = gaussians.count[leaf, y], gaussians.mean[leaf, y]
    squares, features = gaussians.squares[leaf, y], gaussians.features
    low, high = gaussians.low[leaf, y], gaussians.high[leaf, y]
    for f in range(len(features)):
        value = x[np.uint64(features[f])]
        if value == value:
            size, deviation = count[f] + 1, value - mean[f]
            shift = deviation / size
            count[f] = size
            mean[f] += shift
            squares[f] += deviation * (deviation - shift)
            low[f] = min(low[f], value)
            high[f] = max(high[f], value)


@inlined
def standardise(gaussians: Gaussians, leaf: int, x: F64) -> None:
    """Make `x` the current example. Pooled units let float32 serve features of any size."""
    mean, scale = gaussians.pooled_mean[leaf], gaussians.pooled_scale[leaf]
    features, standard, present = gaussians.features, gaussians.standard, gaussians.present
    for f in range(len(features)):
        value = x[np.uint64(features[f])]
        standard[f] = (value - mean[f]) * scale[f]
        present[f] = value == value


@inlined
def log_density(gaussians: Gaussians, leaf: int, y: int) -> float:
    """Of the current example, up to a constant that all classes share."""
    standard, summed = gaussians.standard, splat(0.0)
    row = (leaf * gaussians.centre.shape[1] + y) * len(standard)
    for f in range(0, len(standard), LANES):
        gap = (load(standard, f) - load(gaussians.centre, row + f)) * load(
            gaussians.sharpness, row + f
        )
        penalty = least(gap * gap, splat(_LARGEST_PENALTY))
        summed += (load(gaussians.offset, row + f) - penalty) * load(gaussians.present, f)
    return float(total(summed))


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
        gaussians.pooled_scale[leaf, f] = math.sqrt(size / spread) if spread > 1e-200 else 0.0


@kernel
def refresh(gaussians: Gaussians, leaf: int, y: int) -> None:
    """Bring a class's log-density up to date. A feature that has not varied says nothing."""
    count, squares = gaussians.count[leaf, y], gaussians.squares[leaf, y]
    for f in range(len(gaussians.features)):
        scale = gaussians.pooled_scale[leaf, f]
        centre, variance = 0.0, 1.0
        if count[f] > 0 and scale > 0:
            centre = (gaussians.mean[leaf, y, f] - gaussians.pooled_mean[leaf, f]) * scale
            variance = (squares[f] * scale * scale + _POOLED) / (count[f] - 1 + _POOLED)
        gaussians.centre[leaf, y, f] = centre
        gaussians.sharpness[leaf, y, f] = math.sqrt(0.5 / variance)
        gaussians.offset[leaf, y, f] = -0.5 * math.log(variance)


@kernel
def inherit(gaussians: Gaussians, leaf: int, parent: int, y: int, share: float, split: int) -> None:
    """Start a class of a leaf from its parent, of whose examples it takes over `share`.

    With less, naive Bayes would be noise for a long while after each split. The feature that is
    `split` gets the least: its parent's distribution no longer holds.
    """
    least_weight = min(share, _LEAST_INHERITED) if share >= 1 else 0.0
    weight = max(least_weight, min(share / 4, _MOST_INHERITED)) if least_weight else 0.0
    features = gaussians.features
    for f in range(gaussians.count.shape[2]):
        count = gaussians.count[parent, y, f]
        kept = min(count, least_weight if f < len(features) and features[f] == split else weight)
        scale = (kept - 1) / (count - 1) if kept > 1 else 0.0
        gaussians.count[leaf, y, f] = kept
        gaussians.mean[leaf, y, f] = gaussians.mean[parent, y, f] if kept else 0.0
        gaussians.squares[leaf, y, f] = gaussians.squares[parent, y, f] * scale if kept else 0.0
        gaussians.low[leaf, y, f], gaussians.high[leaf, y, f] = math.inf, -math.inf
