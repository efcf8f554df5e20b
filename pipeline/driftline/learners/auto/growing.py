"""Grow a decision tree from remembered examples, trying sixteen thresholds at a time.

Thresholds are values of the examples themselves, so no scale, skew or outlier matters, and a
boundary far out in a tail is found as exactly as one in the middle.
"""

import math

import numpy as np

from driftline.kernels.arrays import F32, F64, I16, I32, I64, F32x2, F32x3, Flags, I16x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, below, uniform
from driftline.kernels.state import State
from driftline.learners.auto.memory import Memory, weight
from driftline.learners.parts.lanes import (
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

ANY_NUMBER = float(np.finfo(np.float32).max)
"""The threshold that tells a number from a missing value."""
_FEWEST_OF_A_CLASS = 24


class Trees(State):
    """Arrays by tree, then by node. A row goes to `child` if `low <= cell <= high`, else to the
    node after it. A leaf's `child` is zero."""

    feature: I16x2
    child: I16x2
    low: F32x2
    high: F32x2
    support: F32x2
    """How many examples stand behind a node's `shares`."""
    shares: F32x3
    """The probability of each class."""
    horizon: int
    """How many of the latest examples a tree is grown from."""
    tries: int
    """How many features a node tries."""
    evidence: float
    """The chi-squared that a split must reach."""
    smoothing: float
    """How many examples a parent's shares count for in its child's."""

    def grow(self, classes: int) -> None:
        self.shares = grown(self.shares, (*self.child.shape, classes))


def new_trees(count: int, nodes: int, **settings: float) -> Trees:
    shape = count, nodes
    return Trees(
        feature=np.zeros(shape, np.int16),
        child=np.zeros(shape, np.int16),
        low=np.zeros(shape, np.float32),
        high=np.zeros(shape, np.float32),
        support=np.zeros(shape, np.float32),
        **settings,
    )


class Grower(State):
    """The workspace of `grow_tree`."""

    categorical: Flags
    random: Random
    gains: F64
    """By feature, how much impurity the last tree removed."""
    order: I16
    """Slots. A node's lie together, and within them those of one class."""
    spare: I16
    starts: I32
    stops: I32
    """By node, its part of `order`."""
    runs: I32
    """Where each class of the current node starts in `order`, and where the last one stops."""
    run_count: int
    purity: float
    """The sum of the node's squared class counts, over its size."""
    favourites: I16
    searches: int
    tried: I64
    """By feature, the last of the `searches` that tried it."""
    focus: float
    candidates: F32
    best_candidates: F32
    best_gain: float
    best_feature: int
    best_threshold: float
    fade: F64
    """By class, what an example's weight is multiplied by."""
    refine: int

    def grow(self, categorical: Flags, classes: int) -> None:
        self.categorical = categorical.copy()
        self.gains = np.zeros(len(categorical))
        self.tried = np.zeros(len(categorical), np.int64)
        self.runs = np.zeros(classes + 1, np.int32)
        self.fade = np.zeros(classes)


def new_grower(slots: int, nodes: int, seed: int) -> Grower:
    return Grower(
        random=Random(position=seed),
        order=np.zeros(slots, np.int16),
        spare=np.zeros(slots, np.int16),
        starts=np.zeros(nodes, np.int32),
        stops=np.zeros(nodes, np.int32),
        candidates=np.zeros(LANES, np.float32),
        best_candidates=np.zeros(LANES, np.float32),
        refine=1, focus=0.5, favourites=np.zeros(64, np.int16),
    )


@kernel
def grow_tree(grower: Grower, memory: Memory, trees: Trees, tree: int, share: float) -> int:
    """Replace a tree by one grown from a `share` of the examples, and say how many those were."""
    size = _draw_sample(grower, memory, trees.horizon, share)
    for j in range(len(grower.gains)):
        grower.gains[j] = 0.0
    grower.starts[0], grower.stops[0] = 0, size
    _count_classes(grower, memory, trees, tree, 0, 0)
    node, nodes = 0, 1
    while node < nodes:
        trees.child[tree, node] = 0
        if nodes + 2 <= trees.child.shape[1] and _find_split(grower, memory, trees, node):
            _split(grower, memory.examples.cells, trees, tree, node, nodes)
            for child in range(nodes, nodes + 2):
                _count_classes(grower, memory, trees, tree, child, node)
            nodes += 2
        node += 1
    return size


@kernel
def _draw_sample(grower: Grower, memory: Memory, horizon: int, share: float) -> int:
    """Fill `order`, sorted by class. A rare class is drawn from further back than `horizon`."""
    labels, runs, fade, size = memory.examples.labels, grower.runs, grower.fade, 0
    for c in range(len(fade)):
        runs[c + 1] = 0
        reach = max(horizon, _FEWEST_OF_A_CLASS / (memory.mix[c] * len(fade) + 1e-9))
        fade[c] = min(horizon, memory.seen) / min(reach, memory.seen)
    span = min(horizon, memory.seen) + 0.5
    for slot in range(memory.examples.end):
        young = (memory.seen - memory.born[slot]) * fade[labels[slot]] <= span
        if young and (share >= 1 or uniform(grower.random) < share):
            grower.spare[size] = slot
            runs[labels[slot] + 1] += 1
            size += 1
    runs[0] = 0
    for c in range(len(fade)):
        runs[c + 1] += runs[c]
    for i in range(size):
        label = labels[grower.spare[i]]
        grower.order[runs[label]] = grower.spare[i]
        runs[label] += 1
    return size


@kernel
def _count_classes(
    grower: Grower, memory: Memory, trees: Trees, tree: int, node: int, parent: int
) -> None:
    shares, start, stop = trees.shares[tree, node], grower.starts[node], grower.stops[node]
    for c in range(len(shares)):
        shares[c] = 0
    whole, i = 1e-30, start
    while i < stop:
        label, mass = memory.examples.labels[grower.order[i]], 0.0
        while i < stop and memory.examples.labels[grower.order[i]] == label:
            mass += weight(memory, grower.order[i])
            i += 1
        shares[label] = mass * grower.fade[label]
        whole += shares[label]
    trust = (stop - start) / (stop - start + trees.smoothing) if node else 1.0
    for c in range(len(shares)):
        shares[c] = trust * shares[c] / whole + (1 - trust) * trees.shares[tree, parent, c]
    trees.support[tree, node] = stop - start + trees.smoothing


@kernel
def _find_split(grower: Grower, memory: Memory, trees: Trees, node: int) -> bool:
    start, stop, cells = grower.starts[node], grower.stops[node], memory.examples.cells
    _find_runs(grower, memory.examples.labels, start, stop)
    if grower.run_count < 2:
        return False
    chance = trees.evidence * (1 - grower.purity / (stop - start)) / math.sqrt(grower.run_count - 1)
    grower.best_gain, grower.best_feature = chance, -1
    grower.searches += 1
    for _ in range(min(trees.tries, len(cells))):
        feature = _draw_feature(grower)
        _draw_candidates(grower, cells[feature])
        _try_candidates(grower, cells[feature], feature)
    best = grower.best_feature
    if best < 0:
        return False
    for _ in range(0 if grower.categorical[best] or stop - start < LANES else grower.refine):
        _draw_closer_candidates(grower, cells[best], start, stop)
        _try_candidates(grower, cells[best], best)
    grower.gains[best] += grower.best_gain - chance
    return True


@inlined
def _draw_feature(grower: Grower) -> int:
    """A feature that this node has not tried: half the time, one that has been useful."""
    if uniform(grower.random) < grower.focus:
        feature = int(grower.favourites[below(grower.random, len(grower.favourites))])
        if grower.tried[feature] != grower.searches:
            grower.tried[feature] = grower.searches
            return feature
    feature = below(grower.random, len(grower.tried))
    while grower.tried[feature] == grower.searches:
        feature = below(grower.random, len(grower.tried))
    grower.tried[feature] = grower.searches
    return feature


@kernel
def favour(grower: Grower, importance: F64) -> None:
    """Fill `favourites` with features, in proportion to their importance."""
    whole, places = 0.0, len(grower.favourites)
    for j in range(len(importance)):
        whole += importance[j]
    place, reached = 0, uniform(grower.random)
    for j in range(len(importance) if whole > 0 else 0):
        reached += importance[j] / whole * places
        while place < min(int(reached), places):
            grower.favourites[place] = j
            place += 1


@inlined
def _find_runs(grower: Grower, labels: I32, start: int, stop: int) -> None:
    runs, count, last = grower.runs, 0, -1
    for i in range(start, stop):
        if labels[grower.order[i]] != last:
            runs[count], last = i, labels[grower.order[i]]
            count += 1
    runs[count], grower.run_count, squares = stop, count, 0.0
    for run in range(count):
        squares += (runs[run + 1] - runs[run]) ** 2
    grower.purity = squares / (stop - start)


@inlined
def _draw_candidates(grower: Grower, values: F32) -> None:
    """Cells of random examples, with each class in turn, so that a rare one is heard."""
    runs, run = grower.runs, below(grower.random, grower.run_count)
    place = uniform(grower.random)
    for lane in range(LANES):
        value = values[grower.order[runs[run] + int(place * (runs[run + 1] - runs[run]))]]
        grower.candidates[lane] = ANY_NUMBER if math.isnan(value) else value
        place += 0.618034
        place -= place >= 1
        run = run + 1 if run + 1 < grower.run_count else 0


@inlined
def _draw_closer_candidates(grower: Grower, values: F32, start: int, stop: int) -> None:
    """Cells that lie between the best threshold's neighbours among the candidates."""
    low, high, best = -np.inf, np.inf, grower.best_threshold
    for lane in range(LANES):
        candidate = grower.best_candidates[lane]
        low = max(low, candidate) if candidate < best else low
        high = min(high, candidate) if candidate > best else high
    found = 0
    for i in range(start, stop):
        grower.spare[found] = grower.order[i]
        found += (low < values[grower.order[i]]) & (values[grower.order[i]] < high)
    for lane in range(LANES if found else 0):
        grower.candidates[lane] = values[grower.spare[lane * found // LANES]]


@kernel
def _try_candidates(grower: Grower, values: F32, feature: int) -> None:
    """Keep the candidate with the greatest Gini gain, if it beats the best so far."""
    order, runs, thresholds = grower.order, grower.runs, load(grower.candidates, 0)
    zero, one, categorical = splat(0), splat(1), grower.categorical[feature]
    passed = passed_squares = failed_squares = zero
    for run in range(grower.run_count):
        count = zero
        for i in range(np.uint64(runs[run]), np.uint64(runs[run + 1])):
            gap = splat(values[np.uint16(order[i])]) - thresholds
            count += where_up_to(abs(gap) if categorical else gap, zero, one, zero)
        rest = splat(runs[run + 1] - runs[run]) - count
        passed += count
        passed_squares += count * count
        failed_squares += rest * rest
    failed = splat(runs[grower.run_count] - runs[0]) - passed
    losses = zero - passed_squares / most(passed, one) - failed_squares / most(failed, one)
    loss = smallest(losses)
    if -loss - grower.purity > grower.best_gain:
        grower.best_gain, grower.best_feature = -loss - grower.purity, feature
        grower.best_threshold = grower.candidates[lowest_bit(up_to(losses, splat(loss)))]
        store(grower.best_candidates, 0, thresholds)


@kernel
def _split(grower: Grower, cells: F32x2, trees: Trees, tree: int, node: int, child: int) -> None:
    """Share a node's examples between its children, in their order."""
    order, spare, values = grower.order, grower.spare, cells[grower.best_feature]
    high, categorical = grower.best_threshold, grower.categorical[grower.best_feature]
    low, above = high if categorical else -np.inf, np.inf
    middle, failed = np.int64(grower.starts[node]), 0
    for i in range(grower.starts[node], grower.stops[node]):
        slot = order[i]
        passes = (low <= values[slot]) & (values[slot] <= high)
        order[middle] = spare[failed] = slot
        middle += passes
        failed += 1 - passes
    for i in range(failed):
        order[middle + i] = spare[i]
        above = values[spare[i]] if values[spare[i]] < above else above
    if not categorical:
        # Halfway to the next value, unless that rounds to the value itself.
        halfway = np.float32(min((high + above) / 2, ANY_NUMBER))
        high = halfway if halfway < above else high
    trees.feature[tree, node], trees.child[tree, node] = grower.best_feature, child
    trees.low[tree, node], trees.high[tree, node] = low, high
    grower.starts[child], grower.stops[child] = grower.starts[node], middle
    grower.starts[child + 1], grower.stops[child + 1] = middle, grower.stops[node]
