"""Read a wild numeric feature by its rank, and a code such as -999 as a missing value.

Standardising by mean and deviation squeezes the bulk of such a feature into a point, and leaves
the linear models, the network and the neighbours blind to it. Other features are left alone, as
ranks would bend a straight boundary.
"""

import math
from statistics import NormalDist

import numpy as np

from driftline.kernels.arrays import F32, F64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import LANES, least, load, most, splat, total
from driftline.kernels.state import State
from driftline.learners.parts.neighbours import Examples
from driftline.learners.parts.scaling import Scaler, observe

_SAMPLE, _FEWEST = 64, 12
"""How many remembered values of a feature are looked at, and how many must differ."""
_FIRST_REVIEW, _REVIEW_EVERY = 32, 2048
_WILD, _TAME = 2.0, 1.2
"""A feature turns so when its deviation is so many times what its quartiles suggest."""
_ISOLATED = 3.0
"""A sentinel is a repeated extreme, so many times the range of the rest away from them."""
_SETTLED = 4
"""Knots are the mean of about so many reviews."""
_SHARES = np.linspace(0.03, 0.97, LANES + 1)
_SCORES = np.array([NormalDist().inv_cdf(share) for share in _SHARES])
_RISES = np.diff(_SCORES).astype(np.float32)
_QUARTILES_APART = 1.35
"""In standard deviations of a normal distribution."""


class Taming(State):
    reviews: F64
    """By feature, how many its knots come from. Zero unless the feature is wild."""
    sentinels: F32
    knots: F32x2
    """By feature, the values that are read as `_SCORES`. Between them the reading is linear."""
    slopes: F32x2
    rises: F32
    sample: F64
    row: F64

    def grow(self, width: int) -> None:
        if width == len(self.row):
            return
        self.reviews = grown(self.reviews, width)
        self.sentinels = grown(self.sentinels, width, np.nan)
        self.knots = grown(self.knots, (width, LANES + 1))
        self.slopes = grown(self.slopes, (width, LANES))
        self.rises, self.sample, self.row = _RISES.copy(), np.zeros(_SAMPLE), np.zeros(width)


@inlined
def is_sentinel(taming: Taming, j: int, value: float) -> bool:
    return bool(np.float32(value) == taming.sentinels[j])


@inlined
def rank_score(taming: Taming, j: int, value: float) -> float:
    """What a normal variable would be at this rank of wild feature `j`."""
    past = splat(value) - load(taming.knots, j * (LANES + 1))
    climbed = least(most(past * load(taming.slopes, j * LANES), splat(0)), splat(1))
    return _SCORES[0] + total(climbed * load(taming.rises, 0))  # type: ignore[no-any-return]


@inlined
def observe_tame(taming: Taming, scaler: Scaler, x: F64) -> None:
    """Wild cells must not move the scale that `review` gave them."""
    for j in range(len(x)):
        taming.row[j] = np.nan if taming.reviews[j] else x[j]
    observe(scaler, taming.row)


@inlined
def review_is_due(seen: int) -> bool:
    return seen >= _FIRST_REVIEW and not (seen & (seen - 1) and seen % _REVIEW_EVERY)


@kernel
def review(taming: Taming, scaler: Scaler, examples: Examples) -> None:
    """Tell from the remembered examples which features are wild now."""
    for j in range(len(taming.reviews)):
        if scaler.categorical[j]:
            continue
        start, stop = _sorted_sample(taming, examples.cells[j][: examples.end], j)
        values = taming.sample[start:stop]
        if len(values) < _FEWEST:
            continue
        spread = (_quantile(values, 0.75) - _quantile(values, 0.25)) / _QUARTILES_APART
        bar = _TAME if taming.reviews[j] else _WILD
        if _deviation(values) > bar * spread or not math.isnan(taming.sentinels[j]):
            _move_knots(taming, j, values)
            scaler.inverse[j] = 1 / max(spread, 1e-30)
        elif taming.reviews[j]:
            taming.reviews[j], scaler.seen[j] = 0, _SAMPLE
            scaler.mean[j], scaler.variance[j] = _quantile(values, 0.5), spread**2
            scaler.inverse[j] = 1 / max(spread, 1e-30)


@kernel
def _sorted_sample(taming: Taming, cells: F32, j: int) -> tuple[int, int]:
    """Where `sample` holds distinct values in order, less the sentinel, which is noted."""
    values, size, draws = taming.sample, 0, min(_SAMPLE, len(cells))
    for draw in range(draws):
        value, place = cells[draw * len(cells) // draws], size
        if math.isnan(value) or value == taming.sentinels[j]:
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
    if stop > _FEWEST:
        widest_rest = (values[last] - values[0]) / (1 + _ISOLATED)
        if low_twice and values[last] - values[1] < widest_rest:
            taming.sentinels[j], start = values[0], 1
        elif high_twice and values[last - 1] - values[0] < widest_rest:
            taming.sentinels[j], stop = values[last], last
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
def _move_knots(taming: Taming, j: int, values: F64) -> None:
    knots = taming.knots[j]
    taming.reviews[j] = min(taming.reviews[j] + 1, _SETTLED)
    for k in range(LANES + 1):
        knots[k] += (_quantile(values, _SHARES[k]) - knots[k]) / taming.reviews[j]
    for k in range(LANES):
        taming.slopes[j, k] = 1 / max(knots[k + 1] - knots[k], 1e-30)
