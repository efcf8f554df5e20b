"""A quantile transform for heavy-tailed features, which also reads a code like -999 as missing.

Standardising by mean and deviation squeezes the bulk of such a feature into a point, which hides
it from the linear models, the network and the neighbours. Other features are not transformed, as
that would bend a straight boundary.
"""

import math
from statistics import NormalDist

import numpy as np

from driftline.kernels.arrays import F32, F64, I64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import LANES, least, load, most, splat, total
from driftline.kernels.state import State, scratch
from driftline.learners.parts.neighbours import Examples
from driftline.learners.parts.scaling import Scaler, observe

_SAMPLE, _MIN_DISTINCT = 64, 12
"""How many stored values of a feature are looked at, and how many of them must differ."""
_FIRST_FIT, _FIT_EVERY = 32, 2048
_START_RATIO, _STOP_RATIO = 2.0, 1.2
"""The transform is used while the deviation is this many times what the quartiles suggest."""
_SENTINEL_GAP = 3.0
"""A sentinel is a repeated extreme that lies this many times the range of the rest from them."""
_AVERAGED_FITS = 4
_SHARES = np.linspace(0.03, 0.97, LANES + 1)
_SCORES = np.array([NormalDist().inv_cdf(share) for share in _SHARES])
_RISES = np.diff(_SCORES).astype(np.float32)
_QUARTILES_APART = 1.35
"""In standard deviations of a normal distribution."""


class QuantileTransform(State):
    fits: F64
    """By feature, how many fits its knots are the mean of. Zero if it is not transformed."""
    sentinels: F32
    knots: F32x2
    """By feature, the values that map to `_SCORES`. The map is linear between them."""
    slopes: F32x2
    rises: F32 = scratch()
    sample: F64 = scratch()
    row: F64 = scratch()

    def grow(self, width: int) -> None:
        if width == len(self.row):
            return
        self.fits = grown(self.fits, width)
        self.sentinels = grown(self.sentinels, width, np.nan)
        self.knots = grown(self.knots, (width, LANES + 1))
        self.slopes = grown(self.slopes, (width, LANES))
        self.rises, self.sample, self.row = _RISES.copy(), np.zeros(_SAMPLE), np.zeros(width)

    def keep_features(self, kept: I64) -> None:
        for name in ("fits", "sentinels", "knots", "slopes", "row"):
            setattr(self, name, getattr(self, name)[kept])


@inlined
def is_sentinel(quantiles: QuantileTransform, j: int, value: float) -> bool:
    return bool(np.float32(value) == quantiles.sentinels[j])


@inlined
def normal_score(quantiles: QuantileTransform, j: int, value: float) -> float:
    """The value of a standard normal variable at the same quantile."""
    offsets = splat(value) - load(quantiles.knots, j * (LANES + 1))
    fractions = least(most(offsets * load(quantiles.slopes, j * LANES), splat(0)), splat(1))
    return _SCORES[0] + total(fractions * load(quantiles.rises, 0))  # type: ignore[no-any-return]


@inlined
def update_scaler(quantiles: QuantileTransform, scaler: Scaler, x: F64) -> None:
    """Skip the transformed features: `fit_quantiles` sets their scale."""
    for j in range(len(x)):
        quantiles.row[j] = np.nan if quantiles.fits[j] else x[j]
    observe(scaler, quantiles.row)


@inlined
def fit_is_due(seen: int) -> bool:
    return seen >= _FIRST_FIT and not (seen & (seen - 1) and seen % _FIT_EVERY)


@kernel
def fit_quantiles(quantiles: QuantileTransform, scaler: Scaler, examples: Examples) -> None:
    """Decide from the stored examples which features to transform, and fit their knots."""
    for j in range(len(quantiles.fits)):
        if scaler.categorical[j]:
            continue
        start, stop = _sorted_sample(quantiles, examples.cells[j][: examples.end], j)
        values = quantiles.sample[start:stop]
        if len(values) < _MIN_DISTINCT:
            continue
        spread = (_quantile(values, 0.75) - _quantile(values, 0.25)) / _QUARTILES_APART
        ratio = _STOP_RATIO if quantiles.fits[j] else _START_RATIO
        if _deviation(values) > ratio * spread or not math.isnan(quantiles.sentinels[j]):
            _move_knots(quantiles, j, values)
            scaler.inverse[j] = 1 / max(spread, 1e-30)
        elif quantiles.fits[j]:
            quantiles.fits[j], scaler.seen[j] = 0, _SAMPLE
            scaler.mean[j], scaler.variance[j] = _quantile(values, 0.5), spread**2
            scaler.inverse[j] = 1 / max(spread, 1e-30)


@kernel
def _sorted_sample(quantiles: QuantileTransform, cells: F32, j: int) -> tuple[int, int]:
    """Sort distinct values into `sample`, note any sentinel, and return the bounds of the rest."""
    values, size, draws = quantiles.sample, 0, min(_SAMPLE, len(cells))
    for draw in range(draws):
        value, place = cells[draw * len(cells) // draws], size
        if math.isnan(value) or value == quantiles.sentinels[j]:
            continue
        while place and values[place - 1] > value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value
        size += 1
    low_twice = size > 1 and values[0] == values[1]
    high_twice = size > 1 and values[size - 1] == values[size - 2]
    last = 0
    for value in values[:size]:
        last += value != values[last]
        values[last] = value
    start, stop = 0, last + 1
    if stop > _MIN_DISTINCT:
        widest_rest = (values[last] - values[0]) / (1 + _SENTINEL_GAP)
        if low_twice and values[last] - values[1] < widest_rest:
            quantiles.sentinels[j], start = values[0], 1
        elif high_twice and values[last - 1] - values[0] < widest_rest:
            quantiles.sentinels[j], stop = values[last], last
    return start, stop


@inlined
def _quantile(values: F64, share: float) -> float:
    place = share * (len(values) - 1)
    below = min(int(place), len(values) - 2)
    return values[below] + (place - below) * (values[below + 1] - values[below])  # type: ignore[no-any-return]


@inlined
def _deviation(values: F64) -> float:
    middle, squares = values[len(values) // 2], 0.0
    for value in values:
        squares += (value - middle) ** 2
    return math.sqrt(squares / len(values))


@kernel
def _move_knots(quantiles: QuantileTransform, j: int, values: F64) -> None:
    knots = quantiles.knots[j]
    quantiles.fits[j] = min(quantiles.fits[j] + 1, _AVERAGED_FITS)
    for k in range(LANES + 1):
        knots[k] += (_quantile(values, _SHARES[k]) - knots[k]) / quantiles.fits[j]
    for k in range(LANES):
        quantiles.slopes[j, k] = 1 / max(knots[k + 1] - knots[k], 1e-30)
