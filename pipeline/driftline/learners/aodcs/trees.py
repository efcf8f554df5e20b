"""The default experts: one decision tree for each member of the pool."""

import numpy as np

from driftline.kernels.arrays import F64, I16, I32, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax, copy_into, normalise
from driftline.kernels.state import State
from driftline.learners.aodcs.chunk import Chunk, filled
from driftline.learners.trees.forest import Forest, copy_tree, find_leaves, move_towards, new_forest
from driftline.learners.trees.grower import Grower, grow_tree, new_grower, set_values
from driftline.learners.trees.splits import TrainingSet, new_split_finder

_MAX_NODES = 1023
_REFINEMENTS = 4
_PRIOR_COUNT = 0.5
"""Spread over all classes in a leaf's probabilities."""
_SMOOTHING = 1.5


class ExpertTrees(State):
    forest: Forest
    grower: Grower
    leaf_memory: float
    labels: I16
    """By node, its likeliest class."""

    def grow(self, categorical: Flags, classes: int) -> None:
        self.forest.grow(classes)
        self.grower.finder.grow(categorical, classes, len(categorical))


def new_trees(count: int, rows: int, depth: int, caution: float, memory: float) -> ExpertTrees:
    nodes = min(rows // 2 + 3, 2 ** (depth + 1), _MAX_NODES)
    return ExpertTrees(
        forest=new_forest(count, nodes),
        grower=new_grower(new_split_finder(rows, caution, _REFINEMENTS, seed=0), nodes, depth),
        leaf_memory=memory,
        labels=np.zeros(count * nodes),
    )


@inlined
def predict_labels(trees: ExpertTrees, count: int, x: F64, votes: I32) -> None:
    find_leaves(trees.forest, 0, count, x)
    for expert in range(count):
        votes[expert] = trees.labels[np.uint32(trees.forest.leaves[expert])]


@inlined
def leaf_probabilities(trees: ExpertTrees, expert: int, proba: F64) -> None:
    leaf = trees.forest.leaves[expert]
    shares, support = trees.forest.values[leaf], trees.forest.support[leaf]
    for label in range(len(proba)):
        proba[label] = shares[label] * support + _PRIOR_COUNT / len(proba)
    normalise(proba)


@inlined
def update_leaf(trees: ExpertTrees, expert: int, y: int) -> None:
    """Count the current row in its leaf, where the counts of earlier rows decay."""
    leaf, support = trees.forest.leaves[expert], trees.forest.support
    shares = trees.forest.values[leaf][: trees.forest.outputs]
    support[leaf] = support[leaf] * trees.leaf_memory + 1
    move_towards(shares, y, 1 / support[leaf])
    trees.labels[leaf] = argmax(shares)


@kernel
def fit_tree(trees: ExpertTrees, expert: int, chunk: Chunk) -> None:
    forest, grower = trees.forest, trees.grower
    data = TrainingSet(chunk.values, chunk.labels, grower.ones, grower.ones)
    grow_tree(grower, data, filled(chunk), forest, expert)
    set_values(grower, data, forest, expert, _SMOOTHING)
    for node in range(expert * forest.tree_size, expert * forest.tree_size + grower.size):
        trees.labels[node] = argmax(forest.values[node][: forest.outputs])


@inlined
def copy_expert(trees: ExpertTrees, target: int, source: int) -> None:
    size = trees.forest.tree_size
    copy_tree(trees.forest, target, source)
    copy_into(trees.labels[target * size :], trees.labels[source * size :][:size])
