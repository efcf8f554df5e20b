"""A small random forest. Its trees are regrown in turn, and their leaves learn in between."""

import math

import numpy as np

from driftline.kernels.arrays import F64, I32, grown
from driftline.kernels.compiler import kernel
from driftline.kernels.state import State
from driftline.learners.auto.growing import Grower, Trees, favour, grow_tree
from driftline.learners.auto.memory import Memory


class Forest(State):
    trees: Trees
    leaf_memory: float
    """How many examples a leaf's shares follow."""
    effort: float
    """How many remembered examples are used to grow trees, for each example learned."""
    credit: float
    planted: int
    share: float
    breadth: float
    importance: F64
    """By feature, the impurity that recent trees removed."""
    leaves: I32
    proba: F64

    def grow(self, width: int, classes: int) -> None:
        self.trees.grow(classes)
        self.trees.tries = math.ceil(self.breadth * math.sqrt(width))
        self.importance = grown(self.importance, width)
        self.leaves = np.zeros(len(self.trees.child), np.int32)
        self.proba = np.zeros(classes)


@kernel
def predict_forest(forest: Forest, x: F64) -> None:
    trees, proba, count = forest.trees, forest.proba, min(forest.planted, len(forest.leaves))
    for c in range(len(proba)):
        proba[c] = 0.0
    for tree in range(count):
        node = np.uint64(0)
        while trees.child[tree, node]:
            cell = np.float32(x[np.uint16(trees.feature[tree, node])])
            passes = (trees.low[tree, node] <= cell) & (cell <= trees.high[tree, node])
            node = np.uint64(trees.child[tree, node] + 1 - passes)
        forest.leaves[tree] = node
        for c in range(len(proba)):
            proba[c] += trees.shares[tree, node, c] * (1 / count)


@kernel
def learn_forest(forest: Forest, grower: Grower, memory: Memory, y: int) -> None:
    """Learn the row that `predict_forest` was given last, once `memory` holds it."""
    trees, count = forest.trees, len(forest.leaves)
    for tree in range(min(forest.planted, count)):
        leaf = forest.leaves[tree]
        trees.support[tree, leaf] = min(trees.support[tree, leaf] + 1, forest.leaf_memory)
        shares, rate = trees.shares[tree, leaf], np.float32(1 / trees.support[tree, leaf])
        for c in range(len(shares)):
            shares[c] += rate * (np.float32(1e-12) - shares[c])
        shares[y] += rate
    forest.credit += forest.effort * (1 + 3 / (1 + memory.seen / 1000))
    if forest.credit > 0:
        share = forest.share if memory.seen > 16 else 1.0
        favour(grower, forest.importance)
        forest.credit -= 1 + grow_tree(grower, memory, trees, forest.planted % count, share)
        forest.planted += 1
        for j in range(len(forest.importance)):
            forest.importance[j] += (grower.gains[j] + 1e-12 - forest.importance[j]) / count
