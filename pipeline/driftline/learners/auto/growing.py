"""Grow a whole decision tree from remembered examples.

A tree that is grown at once needs far fewer examples than a Hoeffding tree, and keeps no
statistics but the class shares of its nodes.
"""

import numpy as np

from driftline.kernels.arrays import F64, I64, F32x2, F32x3, Flags, I16x2
from driftline.kernels.compiler import kernel
from driftline.kernels.numerics import uniform
from driftline.kernels.state import State
from driftline.learners.auto.memory import Memory
from driftline.learners.auto.room import fitted, room_for
from driftline.learners.auto.splits import ANY_NUMBER, Search, find_split, new_search

_RARE = 0.1
"""A class with less than this part of an even share is drawn from further back."""


class Trees(State):
    """Arrays by tree, then by node.

    A row goes on to `child` if `low <= cell <= high`, and else to the node after that one.
    """

    feature: I16x2
    child: I16x2
    """Zero for a leaf."""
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
        self.shares = fitted(self.shares, *self.child.shape, room_for(classes))


def new_trees(count: int, nodes: int, horizon: int, evidence: float, smoothing: float) -> Trees:
    shape = count, nodes
    return Trees(
        feature=np.zeros(shape, np.int16),
        child=np.zeros(shape, np.int16),
        low=np.zeros(shape, np.float32),
        high=np.zeros(shape, np.float32),
        support=np.zeros(shape, np.float32),
        horizon=horizon,
        evidence=evidence,
        smoothing=smoothing,
    )


class Grower(State):
    """The workspace of `grow_tree`."""

    search: Search
    gains: F64
    """By feature, how much impurity the last tree removed."""
    starts: I64
    stops: I64
    """By node, its part of `search.order`."""
    masses: F64
    """By node, the weight of its examples."""
    fade: F64
    """By class, what makes up for drawing it from further back."""

    def grow(self, categorical: Flags, classes: int) -> None:
        self.search.grow(categorical, classes)
        self.gains = np.zeros(len(categorical))
        self.fade = np.zeros(classes)


def new_grower(slots: int, nodes: int, seed: int) -> Grower:
    return Grower(
        search=new_search(slots, seed),
        starts=np.zeros(nodes, np.int64),
        stops=np.zeros(nodes, np.int64),
        masses=np.zeros(nodes),
    )


@kernel
def grow_tree(grower: Grower, memory: Memory, trees: Trees, tree: int, share: float) -> int:
    """Replace a tree by one grown from a `share` of the examples, and say how many those were."""
    size = _draw_sample(grower, memory, trees.horizon, share)
    for j in range(len(grower.gains)):
        grower.gains[j] = 0.0
    grower.starts[0], grower.stops[0] = 0, size
    node, nodes = int(grower.starts[0]), 1  # a literal zero would compile callees twice
    _count_classes(grower, memory, trees, tree, node, node)
    while node < nodes:
        trees.child[tree, node] = 0
        start, stop = grower.starts[node], grower.stops[node]
        if nodes + 2 <= trees.child.shape[1]:
            search = grower.search
            gain = find_split(search, memory.examples, start, stop, trees.tries, trees.evidence)
            if gain > 0:
                grower.gains[search.feature] += gain
                trees.child[tree, node] = nodes
                _split(grower, memory.examples.cells, trees, tree, node)
                for child in range(nodes, nodes + 2):
                    _count_classes(grower, memory, trees, tree, child, node)
                nodes += 2
        node += 1
    return size


@kernel
def _draw_sample(grower: Grower, memory: Memory, horizon: int, share: float) -> int:
    """Fill `order` with examples from within the horizon, sorted by class."""
    search, labels, fade = grower.search, memory.examples.labels, grower.fade
    runs, span, size = search.runs, min(horizon, memory.seen), 0
    runs[0] = 0
    for c in range(len(fade)):
        runs[c + 1] = 0
        fade[c] = max(min(1.0, memory.mix[c] * len(fade) / _RARE), span / memory.seen)
    for slot in range(memory.examples.end):
        young = (memory.seen - memory.born[slot] - 1) * fade[labels[slot]] < span
        if young and uniform(search.random) < share:
            search.spare[size] = slot
            runs[labels[slot] + 1] += 1
            size += 1
    for c in range(len(fade)):
        runs[c + 1] += runs[c]
    for slot in search.spare[:size]:
        search.order[runs[labels[slot]]] = slot
        runs[labels[slot]] += 1
    return size


@kernel
def _count_classes(
    grower: Grower, memory: Memory, trees: Trees, tree: int, node: int, parent: int
) -> None:
    shares = trees.shares[tree, node][: len(grower.fade)]
    slots = grower.search.order[grower.starts[node] : grower.stops[node]]
    for c in range(len(shares)):
        shares[c] = 0
    # A tree that reaches far back would hear little else if the archive spoke with its full weight.
    discount = 1 / memory.stride if trees.horizon > len(memory.born) else 1.0
    for slot in slots:
        weight = 1.0 if slot < memory.recent else discount * memory.weights[slot - memory.recent]
        shares[memory.examples.labels[np.uint16(slot)]] += np.float32(weight)
    mass = 1e-30
    for c in range(len(shares)):
        mass += shares[c] * grower.fade[c]
    trust = len(slots) / (len(slots) + trees.smoothing) if node else 1.0
    for c in range(len(shares)):
        own = shares[c] * grower.fade[c] * (trust / mass)
        shares[c] = own + (1 - trust) * trees.shares[tree, parent, c]
    grower.masses[node], trees.support[tree, node] = mass, len(slots) + trees.smoothing


@kernel
def _split(grower: Grower, cells: F32x2, trees: Trees, tree: int, node: int) -> None:
    """Share a node's examples between its children by the split just found, in their order."""
    search, child = grower.search, trees.child[tree, node]
    order, spare, values = search.order, search.spare, cells[search.feature]
    high, categorical = search.threshold, search.categorical[search.feature]
    low, above = high if categorical else -np.inf, np.inf
    middle, failed = grower.starts[node], 0
    for slot in order[middle : grower.stops[node]]:
        value = values[np.uint16(slot)]
        passes = (low <= value) & (value <= high)
        order[np.uint64(middle)] = spare[np.uint64(failed)] = slot
        middle += passes
        failed += 1 - passes
    for i in range(failed):
        order[middle + i] = spare[i]
        above = values[spare[i]] if values[spare[i]] < above else above
    if not categorical:
        # Halfway to the next value, unless that rounds to the value itself.
        halfway = np.float64(np.float32(min((high + above) / 2, ANY_NUMBER)))
        high = halfway if halfway < above else high
    trees.feature[tree, node] = search.feature
    trees.low[tree, node], trees.high[tree, node] = low, high
    grower.starts[child], grower.stops[child] = grower.starts[node], middle
    grower.starts[child + 1], grower.stops[child + 1] = middle, grower.stops[node]
