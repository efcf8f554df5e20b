"""The default experts: one decision tree in each seat of the pool."""

import math
from typing import Any

import numpy as np

from driftline.kernels.arrays import F64, I32, F32x2, F32x3, F64x2, I16x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax, copy_into, normalise
from driftline.kernels.state import State
from driftline.learners.aodcs.chunk import Chunk, filled
from driftline.learners.aodcs.induction import Search, find_test, grow_search, new_search

_MOST_NODES = 1023
_SMOOTHING = 0.5
_LENT = 1.5


class Forest(State):
    """Trees as tables of seat by node. A row that passes a node's test goes to `child + 1`.

    Any other row, such as one whose value is missing, goes to `child`. A leaf is its own child
    and has a test that nothing passes, so all trees are walked together, without a branch.
    """

    max_depth: int
    caution: float
    memory: float
    classes: int
    depths: I32
    sizes: I32
    feature: I16x2
    low: F64x2
    high: F64x2
    child: I16x2
    label: I16x2
    gain: F32x2
    counts: F32x3
    """Seat by node by class."""
    leaves: I32
    """Where the current row ended in each tree."""
    search: Search
    rows: I32
    """While a tree grows, each node's rows are `rows[starts[node] : stops[node]]`."""
    starts: I32
    stops: I32
    levels: I32


def new_forest(seats: int, rows: int, max_depth: int, caution: float, memory: float) -> Forest:
    nodes = min(rows // 2 + 3, 2 ** (max_depth + 1), _MOST_NODES)
    table = (seats, nodes)
    return Forest(
        max_depth=max_depth,
        caution=caution,
        memory=memory,
        **{name: np.zeros(seats, np.int32) for name in ("depths", "sizes", "leaves")},
        **{name: np.zeros(nodes, np.int32) for name in ("starts", "stops", "levels")},
        **{name: np.zeros(table, np.int16) for name in ("feature", "child", "label")},
        low=np.zeros(table),
        high=np.zeros(table),
        gain=np.zeros(table, np.float32),
        search=new_search(rows),
        rows=np.zeros(rows, np.int32),
    )


def grow_forest(forest: Forest, classes: int) -> None:
    forest.classes = classes
    if classes > forest.counts.shape[2]:
        room = 1 << (classes - 1).bit_length()
        forest.counts = grown(forest.counts, (*forest.child.shape, room))
        grow_search(forest.search, room)


@inlined
def next_node(forest: Forest, seat: int, node: Any, value: float) -> int:
    passes = (forest.low[seat, node] < value) & (value <= forest.high[seat, node])
    child: int = forest.child[seat, node] + passes
    return child


@inlined
def find_leaves(forest: Forest, seats: int, x: F64, votes: I32) -> None:
    leaves, depth = forest.leaves, 0
    for seat in range(seats):
        leaves[seat], depth = 0, max(depth, forest.depths[seat])
    for _ in range(depth):
        for seat in range(seats):
            node = np.uint32(leaves[seat])
            leaves[seat] = next_node(forest, seat, node, x[np.uint16(forest.feature[seat, node])])
    for seat in range(seats):
        votes[seat] = forest.label[seat, leaves[seat]]


@inlined
def leaf_probabilities(forest: Forest, seat: int, proba: F64) -> None:
    counts = forest.counts[seat, forest.leaves[seat]]
    for label in range(len(proba)):
        proba[label] = counts[label] + _SMOOTHING / len(proba)
    normalise(proba)


@inlined
def update_leaf(forest: Forest, seat: int, y: int) -> None:
    """Count the current row in its leaf, where earlier rows fade."""
    counts = forest.counts[seat, forest.leaves[seat]][: forest.classes]
    for label in range(len(counts)):
        counts[label] *= forest.memory
    counts[y] += 1
    forest.label[seat, forest.leaves[seat]] = argmax(counts)


@inlined
def _make_leaf(forest: Forest, seat: int, node: int, chunk: Chunk, rows: I32) -> None:
    counts = forest.counts[seat, node][: forest.classes]
    for label in range(len(counts)):
        counts[label] = 0
    for row in rows:
        counts[chunk.labels[row]] += 1
    forest.child[seat, node] = node
    forest.feature[seat, node], forest.gain[seat, node] = 0, 0
    forest.low[seat, node] = forest.high[seat, node] = math.inf


@inlined
def _partition(rows: I32, values: F64, low: float, high: float) -> int:
    """Move the rows that fail the test to the front, and count them."""
    failed = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[i], rows[failed] = rows[failed], row
        failed += 1 - int((low < values[row]) & (values[row] <= high))
    return failed


@inlined
def _split(forest: Forest, seat: int, node: int, chunk: Chunk, rows: I32) -> None:
    test, child = forest.search, forest.sizes[seat]
    forest.feature[seat, node], forest.child[seat, node] = test.feature, child
    forest.low[seat, node], forest.high[seat, node] = test.low, test.high
    middle = forest.starts[node] + _partition(rows, chunk.values[test.feature], test.low, test.high)
    forest.starts[child], forest.stops[child] = forest.starts[node], middle
    forest.starts[child + 1], forest.stops[child + 1] = middle, forest.stops[node]
    forest.levels[child] = forest.levels[child + 1] = forest.depths[seat] = forest.levels[node] + 1
    forest.sizes[seat] += 2


@inlined
def _shrink_to_parents(forest: Forest, seat: int) -> None:
    """Lend each node some of its parent's class mix, so that one odd row cannot make a rule."""
    counts = forest.counts[seat]
    for node in range(forest.sizes[seat]):
        first = forest.child[seat, node]
        share = _LENT / (forest.stops[node] - forest.starts[node] + _LENT * (node > 0))
        for child in range(first, first + 2 * (first != node)):
            for label in range(forest.classes):
                counts[child, label] += share * counts[node, label]
        forest.label[seat, node] = argmax(counts[node][: forest.classes])


@kernel
def fit_tree(forest: Forest, seat: int, chunk: Chunk) -> None:
    """Grow a tree on the chunk, a level at a time."""
    for row in range(filled(chunk)):
        forest.rows[row] = row
    forest.starts[0], forest.stops[0] = 0, filled(chunk)
    forest.sizes[seat], forest.depths[seat] = 1, 0
    for node in range(len(forest.starts)):
        if node == forest.sizes[seat]:
            break
        rows = forest.rows[forest.starts[node] : forest.stops[node]]
        _make_leaf(forest, seat, node, chunk, rows)
        if forest.levels[node] < forest.max_depth and forest.sizes[seat] + 2 <= len(forest.starts):
            counts = forest.counts[seat, node][: forest.classes]
            gain = find_test(forest.search, chunk, rows, counts, forest.caution)
            if gain:
                forest.gain[seat, node] = gain
                _split(forest, seat, node, chunk, rows)
    _shrink_to_parents(forest, seat)


@kernel
def copy_tree(forest: Forest, target: int, source: int) -> None:
    forest.depths[target], forest.sizes[target] = forest.depths[source], forest.sizes[source]
    for node in range(forest.sizes[source]):
        forest.feature[target, node] = forest.feature[source, node]
        forest.low[target, node] = forest.low[source, node]
        forest.high[target, node] = forest.high[source, node]
        forest.child[target, node] = forest.child[source, node]
        forest.label[target, node] = forest.label[source, node]
        forest.gain[target, node] = forest.gain[source, node]
        copy_into(forest.counts[target, node], forest.counts[source, node])
