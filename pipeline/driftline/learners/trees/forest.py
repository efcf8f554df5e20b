"""A fixed number of trees, each with a vector of values at every node."""

import math
from typing import Any

import numpy as np

from driftline.kernels.arrays import F32, F64, I16, I32, F32x2, I16x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import copy_into
from driftline.kernels.state import State, scratch
from driftline.learners.parts.capacity import class_capacity
from driftline.learners.trees.nodes import Nodes, copy_node, has_test, is_leaf, passes

_ROWS_A_PASS = 4096
_LOWEST, _HIGHEST = -(2**15), 2**15 - 1


class Forest(State):
    nodes: Nodes
    tree_size: int
    """The most nodes in a tree. The root of tree `t` is node `t * tree_size`."""
    outputs: int = scratch()
    values: F32x2
    """By node, the mean of each output: in classification, the probability of each class."""
    support: F32
    """By node, how many examples its values are the mean of."""
    leaves: I32 = scratch()
    """By tree, the result of the last `find_leaves`."""

    def grow(self, outputs: int) -> None:
        self.outputs = outputs
        if outputs > self.values.shape[1]:
            self.values = grown(self.values, (len(self.support), class_capacity(outputs)))


def new_forest(trees: int, tree_size: int) -> Forest:
    size = trees * tree_size
    forest = Forest(tree_size=tree_size, support=np.zeros(size), leaves=np.zeros(trees))
    forest.nodes.grow(size)
    return forest


@inlined
def find_leaves(forest: Forest, first: int, stop: int, x: F64) -> None:
    """Walk a range of trees together, a level at a time, so that their loads overlap."""
    nodes, leaves = forest.nodes, forest.leaves[first:stop]
    child, feature = nodes.child, nodes.feature
    threshold, categorical = nodes.threshold, nodes.categorical
    for i in range(len(leaves)):
        leaves[i] = (first + i) * forest.tree_size
    for _ in range(forest.tree_size):  # LLVM would merge a `while` with the inner loop, slowly
        descending = 0
        for i in range(len(leaves)):
            node = np.uint32(leaves[i])
            value = x[np.uint16(feature[node])] if len(x) else math.nan
            leaves[i] = below = child[node] + passes(value, threshold[node], categorical[node])
            descending |= child[np.uint32(below)] ^ below
        if not descending:
            return


@kernel
def find_column_leaves(forest: Forest, tree: int, columns: I16x2, leaves: I16) -> None:
    """One tree's leaf for many rows of whole numbers, counting from its root.

    Each node tests every row, which vectorises, and so beats walking a small tree row by row.
    """
    nodes, root = forest.nodes, tree * forest.tree_size
    for start in range(0, len(leaves), _ROWS_A_PASS):
        places, size = leaves[start : start + _ROWS_A_PASS], 1
        places.fill(0)
        for i in range(forest.tree_size):
            if i >= size or is_leaf(nodes, root + i):
                continue
            size = nodes.child[root + i] - root + 2
            threshold = nodes.threshold[root + i] if has_test(nodes, root + i) else _LOWEST
            high = math.floor(min(threshold, _HIGHEST))
            low = high if nodes.categorical[root + i] else _LOWEST
            cells = columns[nodes.feature[root + i]][start:]
            _descend(places, cells, np.int16(low), np.int16(high), np.int16(i), np.int16(size - 2))


@inlined
def _descend(places: I16, cells: I16, low: Any, high: Any, node: Any, failed: Any) -> None:
    passed = np.int16(failed + 1)
    for row in range(len(places)):
        below = passed if (low <= cells[row]) & (cells[row] <= high) else failed
        places[row] = below if places[row] == node else places[row]


@kernel
def copy_tree(forest: Forest, target: int, source: int) -> None:
    shift = (target - source) * forest.tree_size
    for node in range(source * forest.tree_size, (source + 1) * forest.tree_size):
        copy_node(forest.nodes, node + shift, node, shift)
        forest.support[node + shift] = forest.support[node]
        copy_into(forest.values[node + shift], forest.values[node][: forest.outputs])


@inlined
def move_towards(shares: F32 | F64, y: int, rate: float) -> None:
    """Update a moving average of class shares. They stay above zero, near which floats are slow."""
    for c in range(len(shares)):
        shares[c] += rate * (1e-12 - shares[c])
    shares[y] += rate
