"""A small random forest. Its trees are regrown in turn, and their leaves learn in between."""

import numpy as np

from driftline.kernels.arrays import F64, I64, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import uniform
from driftline.kernels.state import State, scratch
from driftline.learners.auto.memory import ExampleMemory
from driftline.learners.trees.forest import Forest, find_leaves, move_towards
from driftline.learners.trees.grower import Grower, grow_tree, set_values
from driftline.learners.trees.splits import TrainingSet, prefer_features

_SAMPLE_SHARE = 0.7
_TOO_FEW_TO_SAMPLE = 16
_WARM_UP, _WARM_UP_BOOST = 1000, 4.0
"""Trees are regrown more often at first, when each example still adds much."""
RARE = 0.1
"""A class with less than this part of an even share is sampled from further back."""


class RandomForest(State):
    trees: Forest
    horizon: int
    """How many of the latest examples a tree is grown from."""
    leaf_horizon: float
    """How many examples a leaf's moving average covers."""
    smoothing: float = 1.0
    """How many examples a parent's class shares count for in its child's."""
    budget_rate: float
    """What each learned example adds to `budget`."""
    budget: float
    """How many stored examples may be spent on growing trees."""
    trees_grown: int
    importance: F64
    """By feature, the impurity that recent trees removed."""
    proba: F64 = scratch()

    def grow(self, width: int, classes: int) -> None:
        self.trees.grow(classes)
        self.importance = grown(self.importance, width)
        self.proba = np.zeros(classes)

    def keep_features(self, kept: I64) -> None:
        self.trees.nodes.keep_features(kept)
        self.importance = self.importance[kept]


@kernel
def predict_forest(forest: RandomForest, x: F64) -> None:
    trees, proba = forest.trees, forest.proba
    count = min(forest.trees_grown, len(trees.leaves))
    proba.fill(0)
    find_leaves(trees, 0, count, x)
    for tree in range(count):
        shares = trees.values[trees.leaves[tree]]
        for c in range(len(proba)):
            proba[c] += shares[c] * (1 / count)


@kernel
def learn_forest(
    forest: RandomForest, grower: Grower, memory: ExampleMemory, y: int, effort: float
) -> bool:
    """Learn the row last predicted, once `memory` holds it. True if a tree was regrown."""
    trees, count = forest.trees, len(forest.trees.leaves)
    for leaf in trees.leaves[: min(forest.trees_grown, count)]:
        trees.support[leaf] = min(trees.support[leaf] + 1, forest.leaf_horizon)
        move_towards(trees.values[leaf][: trees.outputs], y, 1 / trees.support[leaf])
    boost = 1 + _WARM_UP_BOOST / (1 + memory.seen / _WARM_UP)
    forest.budget += effort * forest.budget_rate * boost
    if forest.budget <= 0:
        return False
    regrow(forest, grower, memory, _SAMPLE_SHARE if memory.seen > _TOO_FEW_TO_SAMPLE else 1.0)
    return True


@kernel
def regrow(forest: RandomForest, grower: Grower, memory: ExampleMemory, share: float) -> None:
    """Replace the oldest tree by one grown from a `share` of the examples within the horizon."""
    trees, count, importance = forest.trees, len(forest.trees.leaves), forest.importance
    cells, labels, tree = memory.examples.cells, memory.examples.labels, forest.trees_grown % count
    size = _draw_sample(grower, memory, forest.horizon, share)
    prefer_features(grower.finder, importance)
    # Splits ignore the weights, which would hide the rare classes that the sample favours.
    grow_tree(grower, TrainingSet(cells, labels, grower.ones, grower.ones), size, trees, tree)
    weighted = TrainingSet(cells, labels, grower.ones, memory.sample_weights)
    set_values(grower, weighted, trees, tree, forest.smoothing)
    forest.budget -= 1 + size
    forest.trees_grown += 1
    for j in range(len(importance)):
        importance[j] += (1e-12 - importance[j]) / count
    for node in range(tree * trees.tree_size, tree * trees.tree_size + grower.size):
        if trees.nodes.gain[node] > 0:
            importance[trees.nodes.feature[node]] += trees.nodes.gain[node] / count


@inlined
def _draw_sample(grower: Grower, memory: ExampleMemory, horizon: int, share: float) -> int:
    """Fill `sample` and the weights that undo its bias, and return its size."""
    span, size, class_weights = min(horizon, memory.seen), 0, memory.class_weights
    for c in range(len(class_weights)):
        commonness = memory.class_shares[c] * len(class_weights) / RARE
        class_weights[c] = max(min(1.0, commonness), span / memory.seen)
    # At its full weight, the archive would outweigh the recent examples in a long horizon.
    discount = 1 / memory.stride if horizon > len(memory.arrivals) else 1.0
    for slot in range(memory.examples.end):
        weight = class_weights[np.uint32(memory.examples.labels[slot])]
        age = memory.seen - memory.arrivals[slot] - 1
        if age * weight < span:
            if slot >= memory.recent:
                weight *= discount * memory.archive_weights[slot - memory.recent]
            grower.sample[np.uint32(size)], memory.sample_weights[slot] = slot, weight
            size += uniform(grower.finder.random) < share
    return size
