"""Builds rules and feature importance, rounded alike for every learner."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftline.drift.explanation import Rule
from driftline.drift.predicates import Categories, Interval, Predicate, Presence
from driftline.events.schema import Feature, Schema
from driftline.events.values import LARGEST_NUMBER
from driftline.kernels.compiler import kernel

_MOST_FEATURES = 10
_DIGITS, _MOST_DIGITS = 4, 15
_LEAST_FLOAT32, _FLOAT32_STEPS = 2.0**-149, 2.0**-22


def importance(weights: NDArray[Any], schema: Schema) -> dict[str, float]:
    """The heaviest features, each with its share of all the weight."""
    top = np.argsort(-weights, kind="stable")[:_MOST_FEATURES].tolist()
    total = float(weights.sum(dtype=np.float64))
    return {schema.features[f].name: weights.item(f) / total for f in top if weights[f] > 0}


def rounded(value: float, spread: float = math.inf) -> float:
    """Four digits; more where the whole part needs them, or a feature's narrow `spread` does.

    >>> rounded(0.123456), rounded(1800000000500.2), rounded(48.856613, spread=0.1)
    (0.1235, 1800000000500.0, 48.8566)
    """
    size = abs(value)
    digits = _DIGITS + (int(math.log10(size) - math.log10(spread)) if size > spread > 0 else 0)
    if 10**_DIGITS - 1 < size < 10**_MOST_DIGITS:
        digits = max(digits, len(str(round(size))))
    return float(f"{value + 0.0:.{min(digits, _MOST_DIGITS)}g}")


@kernel
def _survey(cells: NDArray[Any]) -> tuple[bool, float]:
    whole, least, most = True, math.inf, -math.inf
    for cell in cells:
        if abs(cell) <= 2 * LARGEST_NUMBER:  # float32 may round the largest number up
            whole &= cell == np.floor(cell)
            least, most = min(least, cell), max(most, cell)
    return whole and least <= most, abs(most - least)


class Sample(NamedTuple):
    """What the values of a numeric feature are like. It decides how thresholds are rounded."""

    whole: bool = False
    spread: float = math.inf

    @classmethod
    def of(cls, cells: NDArray[Any]) -> "Sample":
        return cls(*_survey(cells))

    def cut(self, threshold: float) -> tuple[float, bool]:
        """A threshold rounded, and whether it was the float just below the result."""
        if -_LEAST_FLOAT32 <= threshold < 0:
            return 0.0, True
        bound = rounded(threshold, self.spread)
        close = 0 < bound - threshold <= abs(threshold) * _FLOAT32_STEPS
        return bound, close and float(np.float32(bound)) != threshold


def _floor(end: float) -> float:
    return end if math.isinf(end) else end // 1


class Condition:
    """All that a rule asks of one feature."""

    def __init__(self, feature: Feature, sample: Sample | None = None) -> None:
        self.feature, self.sample = feature, sample or Sample()
        self.above, self.up_to = -math.inf, math.inf
        self.codes = -1
        """A bit set of the categories allowed. A negative one allows all but a few."""
        self.missing = False

    def add(self, threshold: float, passed: bool) -> None:
        """Narrow it by the outcome of `x = threshold` for a category, or else `x <= threshold`."""
        if self.feature.categorical:
            self.codes &= 1 << int(threshold) if passed else ~(1 << int(threshold))
        elif passed:
            self.up_to = min(self.up_to, threshold)
        elif threshold == math.inf:
            self.missing = True
        else:
            self.above = max(self.above, threshold)

    def predicate(self) -> Predicate:
        name, above, up_to = self.feature.name, self.above, self.up_to
        if self.missing or (above, up_to, self.codes) == (-math.inf, math.inf, -1):
            return Presence(name, self.missing)
        if self.feature.categorical:
            bits, names = ~self.codes if self.codes < 0 else self.codes, []
            while bits:
                names.append(self.feature.category((bits & -bits).bit_length() - 1))
                bits &= bits - 1
            return Categories(name, tuple(names), excluded=self.codes < 0)
        if self.sample.whole and above // 1 != up_to // 1:
            above, up_to = _floor(above), _floor(up_to)
            above = up_to if up_to - above == 1 else above
        low, includes_low = (None, False) if above == -math.inf else self.sample.cut(above)
        high, excludes_high = (None, False) if up_to == math.inf else self.sample.cut(up_to)
        if low == high:
            return Interval(name, low, high, includes_low=True)
        return Interval(name, low, high, includes_low, not excludes_high)

    def __str__(self) -> str:
        return str(self.predicate())


class Wording:
    """Makes the conditions of one explanation. `cells` gives the values that a feature has had."""

    def __init__(self, schema: Schema, cells: Callable[[int], NDArray[Any]]) -> None:
        self.schema, self._cells = schema, cells
        self._samples: dict[int, Sample] = {}

    def condition(self, position: int) -> Condition:
        feature = self.schema.features[position]
        if not feature.categorical and position not in self._samples:
            self._samples[position] = Sample.of(self._cells(position))
        return Condition(feature, self._samples.get(position))


class Conjunction(dict[int, Condition]):
    """Conditions by feature. They read in the features' order, however they were reached."""

    def __init__(self, wording: Wording) -> None:
        self._wording = wording

    def __missing__(self, position: int) -> Condition:
        return self.setdefault(position, self._wording.condition(position))

    def rule(self, label: int, coverage: float, accuracy: float) -> Rule:
        conditions = tuple(self[position].predicate() for position in sorted(self))
        return Rule(conditions, self._wording.schema.classes[label], coverage, accuracy)
