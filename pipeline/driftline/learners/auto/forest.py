"""A small random forest. Its trees are regrown in turn, and their leaves learn in between."""

import math

import numpy as np

from driftline.kernels.arrays import F64, I32, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State
from driftline.learners.auto.growing import Grower, Trees, grow_tree, new_trees
from driftline.learners.auto.memory import Memory, follow
from driftline.learners.auto.splits import favour

_EVIDENCE = 4.0
_SMOOTHING = 1.0
_SAMPLE_SHARE = 0.7
_TOO_FEW_TO_SAMPLE = 16
_YOUTH, _YOUTHFUL_EFFORT = 1000, 4.0
"""A young forest regrows faster, as each example still adds much to what it knows."""


class Forest(State):
    trees: Trees
    leaf_memory: float
    """How many examples a leaf's shares follow."""
    effort: float
    """How many remembered examples go into growing trees, for each example learned."""
    credit: float
    planted: int
    importance: F64
    """By feature, the impurity that recent trees removed."""
    leaves: I32
    proba: F64

    def grow(self, width: int, classes: int) -> None:
        self.trees.grow(classes)
        self.trees.tries = math.ceil(2 * math.sqrt(width))
        self.importance = grown(self.importance, width)
        self.proba = np.zeros(classes)


def new_forest(count: int, nodes: int, horizon: int, leaf_memory: int, effort: float) -> Forest:
    return Forest(
        trees=new_trees(count, nodes, horizon, _EVIDENCE, _SMOOTHING),
        leaf_memory=leaf_memory,
        effort=effort,
        leaves=np.zeros(count, np.int32),
    )


@kernel
def predict_forest(forest: Forest, x: F64) -> None:
    trees, proba, count = forest.trees, forest.proba, min(forest.planted, len(forest.leaves))
    for c in range(len(proba)):
        proba[c] = 0.0
    for tree in range(count):
        forest.leaves[tree] = _find_leaf(trees, tree, x)
    for tree in range(count):
        shares = trees.shares[tree, forest.leaves[tree]]
        for c in range(len(proba)):
            proba[c] += shares[c] * (1 / count)


@inlined
def _find_leaf(trees: Trees, tree: int, x: F64) -> np.uint64:
    node = np.uint64(0)
    while trees.child[tree, node]:
        cell = np.float32(x[np.uint16(trees.feature[tree, node])])
        passes = (trees.low[tree, node] <= cell) & (cell <= trees.high[tree, node])
        node = np.uint64(trees.child[tree, node] + 1 - passes)
    return node


@kernel
def learn_forest(forest: Forest, grower: Grower, memory: Memory, y: int) -> bool:
    """Learn the row last predicted, once `memory` holds it. True if a tree was regrown."""
    trees, count = forest.trees, len(forest.leaves)
    for tree in range(min(forest.planted, count)):
        leaf = forest.leaves[tree]
        trees.support[tree, leaf] = min(trees.support[tree, leaf] + 1, forest.leaf_memory)
        follow(trees.shares[tree, leaf][: len(forest.proba)], y, 1 / trees.support[tree, leaf])
    forest.credit += forest.effort * (1 + _YOUTHFUL_EFFORT / (1 + memory.seen / _YOUTH))
    if forest.credit <= 0:
        return False
    favour(grower.search, forest.importance)
    share = _SAMPLE_SHARE if memory.seen > _TOO_FEW_TO_SAMPLE else 1.0
    forest.credit -= 1 + grow_tree(grower, memory, trees, forest.planted % count, share)
    forest.planted += 1
    for j in range(len(forest.importance)):
        forest.importance[j] += (grower.gains[j] + 1e-12 - forest.importance[j]) / count
    return True
