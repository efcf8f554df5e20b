"""The running centre and spread of each numeric feature, robust to missing values and outliers."""

import math

import numpy as np

from driftline.kernels.arrays import F64, I64, F64x2, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State

CLIP = 6.0
"""A value counts as at most this many standard deviations from the mean."""
_FIRST = 12
"""A feature's first values are kept, so that outliers among them can be removed later."""
_OUTLIER_RADII = 30.0


class Scaler(State):
    """`Scaler(horizon=5000)` follows about the last 5,000 values of each feature."""

    horizon: float
    categorical: Flags
    seen: F64
    """How many values each feature has had, up to `horizon`."""
    mean: F64
    variance: F64
    inverse: F64
    """One over the standard deviation; zero for a constant or categorical feature."""
    first: F64x2

    def grow(self, categorical: Flags) -> None:
        if (width := len(categorical)) == len(self.categorical):
            return
        self.categorical = categorical.copy()
        self.grow_rows(width, "seen", "mean", "variance", "inverse")
        self.first = grown(self.first, (width, _FIRST))

    def keep_features(self, kept: I64) -> None:
        self.keep_rows(kept, "categorical", "seen", "mean", "variance", "inverse", "first")


@kernel
def observe(scaler: Scaler, x: F64) -> None:
    """Count the numbers of one row."""
    seen, mean, variance = scaler.seen, scaler.mean, scaler.variance
    for j in range(len(x)):
        if scaler.categorical[j] or math.isnan(x[j]):
            continue
        gap = x[j] - mean[j]
        if seen[j] < _FIRST:
            scaler.first[j, int(seen[j])] = x[j]
        elif abs(gap) * scaler.inverse[j] > CLIP:
            gap = math.copysign(CLIP / scaler.inverse[j], gap)
        seen[j] = min(seen[j] + 1, max(scaler.horizon, _FIRST + 1))
        share = 1 / seen[j]
        mean[j] += share * gap
        variance[j] = (1 - share) * (variance[j] + share * gap * gap)
        if seen[j] == _FIRST:
            _drop_outliers(scaler, j)
        scaler.inverse[j] = 1 / math.sqrt(variance[j]) if variance[j] > 1e-60 else 0.0


@kernel
def _drop_outliers(scaler: Scaler, j: int) -> None:
    """Start again from those first values that lie near the narrowest three quarters of them."""
    values = scaler.first[j]
    centre, radius = 0.0, np.inf
    for a in values:
        for b in values:
            inside = 0
            for value in values:
                inside += a <= value <= b
            if 4 * inside >= 3 * _FIRST and (b - a) / 2 < radius:
                centre, radius = (a + b) / 2, (b - a) / 2
    if radius == 0:
        return
    kept = gaps = squares = 0.0
    for value in values:
        if abs(value - centre) <= _OUTLIER_RADII * radius:
            kept += 1
            gaps += value - centre
            squares += (value - centre) ** 2
    scaler.mean[j] = centre + gaps / kept
    scaler.variance[j] = squares / kept - (gaps / kept) ** 2


@inlined
def standard(scaler: Scaler, j: int, value: float) -> float:
    """A value of numeric feature `j` in standard deviations, within `CLIP`. Missing is zero."""
    score = (value - scaler.mean[j]) * scaler.inverse[j]
    return 0.0 if math.isnan(score) else max(-CLIP, min(CLIP, score))
