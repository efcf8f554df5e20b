"""A fixed number of trees, each with a vector of values at every node."""

import math

import numpy as np

from driftline.kernels.arrays import F32, F64, I32, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import copy_into
from driftline.kernels.state import State, scratch
from driftline.learners.parts.capacity import class_capacity
from driftline.learners.trees.nodes import Nodes, copy_node, passes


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
