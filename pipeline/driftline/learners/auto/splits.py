"""Find a node's best split, trying sixteen thresholds at a time.

Thresholds are values of the examples themselves, so no scale, skew or outlier matters, and a
boundary far out in a tail is found as exactly as one in the middle.
"""

import math

import numpy as np

from driftline.kernels.arrays import F32, F64, I16, I32, I64, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, below, uniform
from driftline.kernels.simd import (
    LANES,
    load,
    lowest_bit,
    most,
    smallest,
    splat,
    store,
    up_to,
    where_up_to,
)
from driftline.kernels.state import State
from driftline.learners.parts.neighbours import Examples

ANY_NUMBER = float(np.finfo(np.float32).max)
"""The threshold that tells a number from a missing value."""
_FAVOURITES = 64
_GOLDEN_STEP = (math.sqrt(5) - 1) / 2
"""Steps of this size round a circle spread evenly, however many are taken."""


class Search(State):
    """The workspace of `find_split`."""

    categorical: Flags
    random: Random
    order: I16
    """Slots of examples. A node's lie together, and within them those of one class."""
    spare: I16
    runs: I32
    """Where each class of the node starts in `order`, and where the last one stops."""
    run_count: int
    purity: float
    """The sum of the node's squared class counts, over its size."""
    favourites: I16
    searches: int
    tried: I64
    """By feature, the last of the `searches` that tried it."""
    candidates: F32
    best_candidates: F32
    gain: float
    feature: int
    threshold: float

    def grow(self, categorical: Flags, classes: int) -> None:
        self.categorical = categorical.copy()
        self.tried = np.zeros(len(categorical), np.int64)
        self.runs = np.zeros(classes + 1, np.int32)


def new_search(slots: int, seed: int) -> Search:
    return Search(
        random=Random(position=seed),
        order=np.zeros(slots, np.int16),
        spare=np.zeros(slots, np.int16),
        favourites=np.zeros(_FAVOURITES, np.int16),
        candidates=np.zeros(LANES, np.float32),
        best_candidates=np.zeros(LANES, np.float32),
    )


@kernel
def favour(search: Search, importance: F64) -> None:
    """Fill `favourites` with features, in proportion to their importance."""
    whole = 0.0
    for j in range(len(importance)):
        whole += importance[j]
    place, reached = 0, uniform(search.random)
    for j in range(len(importance) if whole > 0 else 0):
        reached += importance[j] / whole * _FAVOURITES
        while place < min(int(reached), _FAVOURITES):
            search.favourites[place] = j
            place += 1


@kernel
def find_split(
    search: Search, examples: Examples, start: int, stop: int, tries: int, evidence: float
) -> float:
    """Set `feature` and `threshold` for `order[start:stop]`, from `tries` features.

    The result is the Gini gain beyond that of a chi-squared of `evidence`; zero if none has any.
    """
    _find_runs(search, examples.labels, start, stop)
    if search.run_count < 2:
        return 0.0
    impurity = 1 - search.purity / (stop - start)
    chance = evidence * impurity / math.sqrt(search.run_count - 1)
    search.gain, search.feature = chance, -1
    search.searches += 1
    for _ in range(min(tries, len(search.tried))):
        feature = _draw_feature(search)
        _draw_candidates(search, examples.cells[feature])
        _try_candidates(search, examples.cells[feature], feature)
    if search.feature >= 0 and not search.categorical[search.feature] and stop - start >= LANES:
        _draw_closer_candidates(search, examples.cells[search.feature], start, stop)
        _try_candidates(search, examples.cells[search.feature], search.feature)
    return search.gain - chance


@inlined
def _find_runs(search: Search, labels: I32, start: int, stop: int) -> None:
    runs, count, last = search.runs, 0, -1
    for i in range(start, stop):
        label = labels[np.uint16(search.order[i])]
        if label != last:
            runs[count], last = i, label
            count += 1
    runs[count], search.run_count, squares = stop, count, 0.0
    for run in range(count):
        squares += (runs[run + 1] - runs[run]) ** 2
    search.purity = squares / (stop - start)


@inlined
def _draw_feature(search: Search) -> int:
    """A feature that this node has not tried: half the time, one that has been useful."""
    draw = below(search.random, 2 * _FAVOURITES)
    feature = search.favourites[draw] if draw < _FAVOURITES else -1
    while feature < 0 or search.tried[feature] == search.searches:
        feature = below(search.random, len(search.tried))
    search.tried[feature] = search.searches
    return feature


@inlined
def _draw_candidates(search: Search, values: F32) -> None:
    """Cells of random examples, from each class in turn, so that a rare one is heard."""
    runs, run = search.runs, below(search.random, search.run_count)
    place = uniform(search.random)
    for lane in range(LANES):
        value = values[search.order[runs[run] + int(place * (runs[run + 1] - runs[run]))]]
        search.candidates[lane] = ANY_NUMBER if math.isnan(value) else value
        place += _GOLDEN_STEP
        place -= place >= 1
        run = run + 1 if run + 1 < search.run_count else 0


@inlined
def _draw_closer_candidates(search: Search, values: F32, start: int, stop: int) -> None:
    """Cells that lie between the best threshold's neighbours among the candidates."""
    low, high = -np.inf, np.inf
    for candidate in search.best_candidates:
        low = max(low, candidate) if candidate < search.threshold else low
        high = min(high, candidate) if candidate > search.threshold else high
    found = 0
    for slot in search.order[start:stop]:
        value = values[np.uint16(slot)]
        search.spare[found] = slot
        found += (low < value) & (value < high)
    for lane in range(LANES if found else 0):
        search.candidates[lane] = values[search.spare[lane * found // LANES]]


@kernel
def _try_candidates(search: Search, values: F32, feature: int) -> None:
    """Keep the candidate with the greatest Gini gain, if it beats the best so far."""
    runs, thresholds = search.runs, load(search.candidates, 0)
    zero, one, categorical = splat(0), splat(1), search.categorical[feature]
    passed = passed_squares = failed_squares = zero
    for run in range(search.run_count):
        count = zero
        for slot in search.order[runs[run] : runs[run + 1]]:
            gap = splat(values[np.uint16(slot)]) - thresholds
            count += where_up_to(abs(gap) if categorical else gap, zero, one, zero)
        rest = splat(runs[run + 1] - runs[run]) - count
        passed += count
        passed_squares += count * count
        failed_squares += rest * rest
    failed = splat(runs[search.run_count] - runs[0]) - passed
    losses = zero - passed_squares / most(passed, one) - failed_squares / most(failed, one)
    losses = where_up_to(passed * failed, zero, zero, losses)
    loss = smallest(losses)
    if -loss - search.purity > search.gain:
        search.gain, search.feature = -loss - search.purity, feature
        search.threshold = search.candidates[lowest_bit(up_to(losses, splat(loss)))]
        store(search.best_candidates, 0, thresholds)
