"""Find a node's best split from cumulative histograms of its examples' statistics.

An example has a weight, and a vector of targets that is zero in all but one output. The *score* of
a set of examples is the sum, over outputs, of their weighted targets' squared total, divided by
their weight. A split gains the score of its two sides less that of the whole:

| Output | Target | Weight | The gain is the fall in |
|---|---|---|---|
| the class | 1 | any | Gini impurity |
| 0 | the value, roughly centred | any | squared error |
| 0 | minus gradient over hessian | the hessian | the loss, as in Newton boosting |

A histogram has sixteen bins, one for each SIMD lane. Its edges are values of the node's own
examples, so scale, skew and outliers do not matter, and nothing needs binning in advance.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.kernels.arrays import F32, F64, I16, I32, I64, F32x2, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, add_up, below, uniform
from driftline.kernels.simd import LANES, load, lowest_bit, smallest, splat, up_to, where_up_to
from driftline.kernels.state import State, scratch

_PREFERRED = 64
_GOLDEN_STEP = (math.sqrt(5) - 1) / 2
"""Steps of this size round a circle spread evenly, however many are taken."""
_WORTH_REFINING = 0.7
"""A split with this share of the gain needed may reach it with a finer threshold."""
_ROUNDING = 1e-6
"""A gain below this share of the score may be a rounding error."""


class TrainingSet(NamedTuple):
    """Arrays by slot."""

    cells: F32x2
    """By feature, then by slot."""
    outputs: I32
    targets: F32
    weights: F32


class SplitFinder(State):
    random: Random
    caution: float = scratch()
    """By how much a split's gain must exceed that of a random split."""
    penalty: float = scratch()
    """Added to the weight in every score: an L2 penalty on the values of the leaves."""
    refinements: int = scratch()
    """How often the best threshold is sought again, in a finer histogram around it."""
    max_features: int = scratch()
    """How many features a node tries."""
    categorical: Flags = scratch()
    order: I32 = scratch()
    """Slots. Those of a node lie together, in one run for each output."""
    buffer: I32 = scratch()
    runs: I32 = scratch()
    """Where each run of the node starts in `order`, and where the last one stops."""
    run_totals: F32 = scratch()
    run_count: int = scratch()
    weight: float = scratch()
    preferred: I16 = scratch()
    """Features to try more often, or -1."""
    searches: int = scratch()
    tried: I64 = scratch()
    """By feature, the last of the `searches` that tried it."""
    edge_slots: I32 = scratch()
    """The examples whose values are the edges of the histogram."""
    edges: F32 = scratch()
    score: float = scratch()
    """With `feature` and `threshold`, the best split so far."""
    feature: int = scratch()
    threshold: float = scratch()

    def grow(self, categorical: Flags, outputs: int, max_features: int) -> None:
        self.categorical, self.max_features = categorical.copy(), max_features
        self.tried = np.zeros(len(categorical), np.int64)
        self.runs = np.zeros(outputs + 1, np.int32)
        self.run_totals = np.zeros(outputs + 1, np.float32)


def new_split_finder(slots: int, caution: float, refinements: int, seed: int) -> SplitFinder:
    return SplitFinder(
        random=Random(position=seed),
        caution=caution,
        refinements=refinements,
        order=np.zeros(slots),
        buffer=np.zeros(slots),
        preferred=np.full(_PREFERRED, -1),
        edge_slots=np.zeros(LANES),
        edges=np.zeros(LANES),
    )


@kernel
def prefer_features(finder: SplitFinder, importance: F64) -> None:
    """Have half of the features that a node tries drawn in proportion to their importance."""
    finder.preferred.fill(-1)
    whole, place, reached = add_up(importance), 0, uniform(finder.random)
    for j in range(len(importance) if whole > 0 else 0):
        reached += importance[j] / whole * _PREFERRED
        while place < min(int(reached), _PREFERRED):
            finder.preferred[place] = j
            place += 1


@kernel
def find_split(finder: SplitFinder, data: TrainingSet, start: int, stop: int) -> float:
    """Set `feature` and `threshold` for `order[start:stop]`, and return its gain beyond chance."""
    score, error = _summarise(finder, data, start, stop)
    # A random split gains the error of one example on average. The spread about that is a
    # chi-square's, with one degree of freedom fewer than there are classes.
    spread = 1 / math.sqrt(max(finder.run_count - 1, 1))
    chance = error / (stop - start) * (1 + finder.caution * spread) + _ROUNDING * score
    if not error > chance:
        return 0.0
    finder.score, finder.feature = score + chance * _WORTH_REFINING, -1
    finder.searches += 1
    _draw_edge_slots(finder)
    width = len(finder.tried)
    for turn in range(min(finder.max_features, width)):
        _try_feature(finder, data, _draw_feature(finder) if finder.max_features < width else turn)
    if finder.feature < 0:
        return 0.0
    if not finder.categorical[finder.feature] and stop - start > LANES // 2:
        _refine(finder, data, start, stop)
    return max(finder.score - score - chance, 0.0)


@inlined
def _summarise(
    finder: SplitFinder, data: TrainingSet, start: int, stop: int
) -> tuple[float, float]:
    """Find the node's runs, and return its score and its squared error."""
    runs, totals, count, last = finder.runs, finder.run_totals, 0, -1
    weight = total = squares = np.float32(0)
    for i in range(start, stop):
        slot = np.uint32(finder.order[np.uint32(i)])
        if data.outputs[slot] != last:
            runs[count], totals[count], last = i, total, data.outputs[slot]
            count, total = count + 1, np.float32(0)
        weighted = data.weights[slot] * data.targets[slot]
        weight += data.weights[slot]
        total += weighted
        squares += weighted * data.targets[slot]
    runs[count], totals[count], score = stop, total, 0.0
    finder.run_count, finder.weight = count, float(weight)
    for run in range(count):
        totals[run] = totals[run + 1]
        score += float(totals[run]) ** 2
    return score / (finder.weight + finder.penalty), float(squares) - score / finder.weight


@inlined
def _draw_feature(finder: SplitFinder) -> int:
    """A feature that this node has not tried."""
    draw = below(finder.random, 2 * _PREFERRED)
    feature = finder.preferred[draw] if draw < _PREFERRED else -1
    while feature < 0 or finder.tried[feature] == finder.searches:
        feature = below(finder.random, len(finder.tried))
    finder.tried[feature] = finder.searches
    return feature


@inlined
def _draw_edge_slots(finder: SplitFinder) -> None:
    """Random examples from each run in turn, so that a rare class is among them."""
    runs, run = finder.runs, below(finder.random, finder.run_count)
    place = uniform(finder.random)
    for lane in range(LANES):
        finder.edge_slots[lane] = finder.order[runs[run] + int(place * (runs[run + 1] - runs[run]))]
        place += _GOLDEN_STEP
        place -= place >= 1
        run = run + 1 if run + 1 < finder.run_count else 0


@inlined
def _refine(finder: SplitFinder, data: TrainingSet, start: int, stop: int) -> None:
    """Try values that lie between the edges on either side of the best threshold."""
    values, low, high = data.cells[finder.feature], -np.inf, np.inf
    for _ in range(finder.refinements):
        threshold, found = finder.threshold, 0
        for slot in finder.edge_slots:
            low = max(low, values[slot]) if values[slot] < threshold else low
            high = min(high, values[slot]) if values[slot] > threshold else high
        for slot in finder.order[start:stop]:
            value = values[np.uint32(slot)]
            finder.buffer[np.uint32(found)] = slot
            found += (low < value) & (value < high) & (value != threshold)
        if found:
            for lane in range(LANES):
                finder.edge_slots[lane] = finder.buffer[lane * found // LANES]
            _try_feature(finder, data, finder.feature)
        if found <= LANES:
            return


@kernel
def _try_feature(finder: SplitFinder, data: TrainingSet, feature: int) -> None:
    """Sum the statistics up to each edge, or at each category, and keep a split that is best."""
    values, runs, categorical = data.cells[feature], finder.runs, finder.categorical[feature]
    for lane in range(LANES):
        value = values[np.uint32(finder.edge_slots[lane])]
        finder.edges[lane] = value if value == value else np.float32(np.inf)
    edges, zero = load(finder.edges, 0), splat(0)
    passed = passed_squares = failed_squares = zero
    for run in range(finder.run_count):
        total = zero
        for i in range(np.uint32(runs[run]), np.uint32(runs[run + 1])):
            slot = np.uint32(finder.order[i])
            gap = splat(values[slot]) - edges
            gap = abs(gap) if categorical else gap
            weight = where_up_to(gap, zero, splat(data.weights[slot]), zero)
            passed += weight
            total += weight * splat(data.targets[slot])
        rest = splat(finder.run_totals[run]) - total
        passed_squares += total * total
        failed_squares += rest * rest
    failed = splat(finder.weight) - passed
    penalty = splat(finder.penalty)
    losses = zero - passed_squares / (passed + penalty) - failed_squares / (failed + penalty)
    losses = where_up_to(passed * failed, zero, zero, losses)
    loss = smallest(losses)
    if -loss > finder.score:
        finder.score, finder.feature = -loss, feature
        finder.threshold = finder.edges[lowest_bit(up_to(losses, splat(loss)))]
