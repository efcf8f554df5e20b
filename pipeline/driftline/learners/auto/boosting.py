"""Gradient-boosted trees over the long memory, which are never refitted as a whole.

Each label adds to a budget of work. Whenever that allows, the oldest tree is taken out of the
stored scores, and a new one is fitted to the gradients that remain. Its tests come from a sample
that favours large gradients (Ibragimov and Gusev's minimal variance sampling, 2019), and its values
from the whole memory. Between times, each label corrects the leaves that its row reaches.
"""

import math

import numpy as np

from driftline.kernels.arrays import F32, F64, I16, I32, I64, F32x2, F64x2, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import below
from driftline.kernels.simd import LANES, load, root, splat, store, total
from driftline.kernels.state import State, scratch
from driftline.learners.auto.gradients import Gradients
from driftline.learners.auto.long_memory import LongMemory
from driftline.learners.parts.capacity import with_shape
from driftline.learners.trees.forest import Forest, find_column_leaves, find_leaves, new_forest
from driftline.learners.trees.grower import Grower, grow_tree, new_grower
from driftline.learners.trees.nodes import is_leaf
from driftline.learners.trees.splits import TrainingSet, new_split_finder, prefer_features

_TREES, _NODES, _DEPTH = 64, 63, 6
_LEARNING_RATE, _INTERCEPT_RATE, _LONGEST_STEP = 0.15, 0.5, 2.0
_PENALTY = 0.2
"""The L2 penalty on a node's value, over the root of the memory's total hessian."""
_INHERITED = 0.5
"""A node's value is shrunk towards this share of its parent's."""
_SAMPLE, _SAMPLE_SHARE = 8192, 0.5
_FEATURES_TRIED = 1.1
"""By a node, over the root of their number."""
_NO_CAUTION = -1.0
_IMPORTANCE_KEPT = 0.97
_CORRECTION_RATE = 0.02
_BUDGET = 3200
"""For each label. The unit of work is about a nanosecond."""
_RESIDUAL, _HESSIAN, _PRIOR = range(3)


class BoostedTrees(State):
    trees: Forest
    corrections: F32x2
    """By node and output, what the labels since its tree was grown add to its value."""
    scores: F32x2
    """By output and by slot of the memory, the intercept plus the trees' values."""
    intercepts: F32
    """By output. They are not shrunk, so the trees need not hold up a rare class's low score."""
    trees_grown: int
    budget: float
    importance: F64
    grower: Grower
    gradients: Gradients = scratch()
    row_scores: F32 = scratch()
    """By output, those of the row last scored, without corrections."""
    leaves: I16 = scratch()
    """By slot, its leaf in the tree in hand, counting from the root."""
    priorities: F32 = scratch()
    picks: I32 = scratch()
    cells: F32x2 = scratch()
    """With `targets`, `weights` and `zeros`, the sample as the grower takes it."""
    targets: F32 = scratch()
    weights: F32 = scratch()
    zeros: I32 = scratch()
    sums: F64x2 = scratch()
    """By node of the tree in hand: its residual, its hessian, and its value's prior."""
    changes: F32 = scratch()

    def grow(self, categorical: Flags, outputs: int, slots: int) -> None:
        width, most = len(categorical), int(1.25 * min(_SAMPLE, _SAMPLE_SHARE * slots))
        if not len(self.trees.support):
            self.trees = new_forest(_TREES, _NODES)
        self.trees.leaves = np.zeros(_TREES, np.int32)
        self.trees.grow(outputs)
        self.corrections = with_shape(self.corrections, _TREES * _NODES, outputs)
        self.scores = with_shape(self.scores[:, :slots], outputs, slots)
        self.importance = grown(self.importance, width)
        self.intercepts = grown(self.intercepts, outputs)
        self.row_scores = np.zeros(outputs, np.float32)
        self.gradients.grow(outputs, slots)
        if len(self.leaves) != slots:
            finder = new_split_finder(most, _NO_CAUTION, refinements=1, seed=0)
            finder.random = self.grower.finder.random
            self.grower = new_grower(finder, _NODES, _DEPTH)
            self.leaves, self.picks = np.zeros(slots, np.int16), np.zeros(slots, np.int32)
            self.priorities, self.zeros = np.zeros(slots, np.float32), np.zeros(most, np.int32)
            self.targets, self.weights = np.zeros((2, most), np.float32)
            self.sums, self.changes = np.zeros((_NODES, 3)), np.zeros(_NODES, np.float32)
        self.grower.finder.grow(categorical, 1, math.ceil(_FEATURES_TRIED * math.sqrt(width)))
        if self.cells.shape != (width, most):
            self.cells = np.zeros((width, most), np.float32)

    def keep_features(self, kept: I64, memory: LongMemory) -> None:
        """And in the memory. Rows that met a test of a dropped feature now reach other leaves."""
        nodes = self.trees.nodes
        is_dropped = ~np.isin(nodes.feature, kept) & ~nodes.leaf_mask()
        changed = np.unique(np.flatnonzero(is_dropped) // _NODES).tolist()
        for tree in changed:
            _add_tree(self, memory, tree, -1.0)
        memory.keep_features(kept)
        nodes.keep_features(kept)
        for tree in changed:
            _add_tree(self, memory, tree, 1.0)
        self.importance = self.importance[kept]


@kernel
def score_row(boosted: BoostedTrees, row: F64, scores: F64) -> None:
    """Fill the first of `scores`, one for each output. `row` is in the memory's codes."""
    trees, count = boosted.trees, min(boosted.trees_grown, _TREES)
    find_leaves(trees, 0, count, row)
    for output in range(trees.outputs):
        score, correction = boosted.intercepts[output], np.float32(0)
        for leaf in trees.leaves[:count]:
            score += trees.values[np.uint32(leaf), output]
            correction += boosted.corrections[np.uint32(leaf), output]
        boosted.row_scores[output], scores[output] = score, score + correction


@inlined
def correct_leaves(boosted: BoostedTrees, output: int, residual: float) -> None:
    """A gradient step on the leaves of the row last scored."""
    step = np.float32(_CORRECTION_RATE / _TREES * residual)
    for leaf in boosted.trees.leaves[: min(boosted.trees_grown, _TREES)]:
        boosted.corrections[np.uint32(leaf), output] += step


@inlined
def keep_scores(boosted: BoostedTrees, slot: int, moved_to: int) -> None:
    """Follow the memory, which gave `slot` to the row last scored."""
    for output in range(len(boosted.scores)):
        scores = boosted.scores[output]
        if moved_to < len(scores):
            scores[moved_to] = scores[slot]
        scores[slot] = boosted.row_scores[output]


@inlined
def tree_is_due(boosted: BoostedTrees, effort: float) -> bool:
    """Add one label's budget, or the share `effort` of it."""
    boosted.budget += effort * _BUDGET
    return boosted.budget > 0


@kernel
def remove_oldest_tree(boosted: BoostedTrees, memory: LongMemory) -> None:
    """From `scores`. Compute `gradients` next, and then call `fit_tree`."""
    if boosted.trees_grown >= _TREES:
        _add_tree(boosted, memory, boosted.trees_grown % _TREES, -1.0)


@kernel
def fit_tree(boosted: BoostedTrees, memory: LongMemory) -> None:
    """Its tests serve one output, drawn at random, and it has values for all."""
    trees, grower, tree = boosted.trees, boosted.grower, boosted.trees_grown % _TREES
    size = _draw_sample(boosted, memory, below(memory.random, trees.outputs))
    prefer_features(grower.finder, boosted.importance)
    sample = TrainingSet(boosted.cells, boosted.zeros, boosted.targets, boosted.weights)
    grow_tree(grower, sample, size, trees, tree)
    find_column_leaves(trees, tree, memory.codes, boosted.leaves[: memory.size])
    for output in range(trees.outputs):
        _sum_gradients(boosted, memory.size, tree * _NODES, output)
        _set_newton_values(boosted, tree * _NODES, output)
        _move_intercept(boosted, memory.size, output)
    _add_values(boosted, memory.size, tree, 1.0)
    _note_importance(boosted, tree * _NODES)
    boosted.trees_grown += 1
    width, tried = len(memory.row), min(len(memory.row), grower.finder.max_features)
    boosted.budget -= memory.size * (3 + 3 * trees.outputs) + _NODES * 300
    boosted.budget -= size * (width / 2 + _DEPTH * (4 + 0.6 * tried))


@kernel
def _add_tree(boosted: BoostedTrees, memory: LongMemory, tree: int, sign: float) -> None:
    find_column_leaves(boosted.trees, tree, memory.codes, boosted.leaves[: memory.size])
    _add_values(boosted, memory.size, tree, sign)


@kernel
def _add_values(boosted: BoostedTrees, size: int, tree: int, sign: float) -> None:
    leaves, changes = boosted.leaves, boosted.changes
    for output in range(len(boosted.scores)):
        scores = boosted.scores[output]
        for i in range(_NODES):
            changes[i] = sign * boosted.trees.values[tree * _NODES + i, output]
        for slot in range(size):
            scores[slot] += changes[np.uint16(leaves[slot])]


@kernel
def _draw_sample(boosted: BoostedTrees, memory: LongMemory, output: int) -> int:
    """Fill the grower's sample, with weights that undo its bias, and return its size."""
    residuals, hessians = boosted.gradients.residuals[output], boosted.gradients.hessians[output]
    priorities, picks, all_priority, all_hessian = (
        boosted.priorities,
        boosted.picks,
        splat(0),
        splat(0),
    )
    for slot in range(0, memory.size, LANES):
        residual, hessian = load(residuals, slot), load(hessians, slot)
        store(priorities, slot, root(residual * residual + hessian * hessian))
        all_priority += load(priorities, slot)
        all_hessian += hessian
    boosted.grower.finder.penalty = 1 + _PENALTY * math.sqrt(total(all_hessian))
    scale = np.float32(min(_SAMPLE, _SAMPLE_SHARE * memory.size) / total(all_priority))
    # The slots are in random order, so evenly spread draws serve, and cost one addition.
    draw, size, limit = np.uint32(below(memory.random, 2**32)), 0, scale * np.float32(2**32)
    for slot in range(memory.size):
        draw, picks[np.uint32(size)] = np.uint32(draw + 0x9E3779B9), slot
        size += np.float32(draw) < priorities[slot] * limit
    picks = picks[: min(size, len(boosted.targets))]
    for i, slot in enumerate(picks):
        boosted.targets[i] = residuals[slot] / hessians[slot]
        boosted.weights[i] = hessians[slot] / min(np.float32(1), priorities[slot] * scale)
    for j in range(len(boosted.cells)):
        cells, codes = boosted.cells[j], memory.codes[j]
        for i in range(len(picks)):
            cells[i] = codes[np.uint32(picks[i])]
    return len(picks)


@inlined
def _sum_gradients(boosted: BoostedTrees, size: int, first: int, output: int) -> None:
    residuals, hessians = boosted.gradients.residuals[output], boosted.gradients.hessians[output]
    sums, leaves, nodes = boosted.sums, boosted.leaves, boosted.trees.nodes
    sums.fill(0)
    for slot in range(size):
        leaf = np.uint16(leaves[slot])
        sums[leaf, _RESIDUAL] += residuals[slot]
        sums[leaf, _HESSIAN] += hessians[slot]
    for i in range(boosted.grower.size - 1, -1, -1):
        if not is_leaf(nodes, first + i):
            child = nodes.child[first + i] - first
            for column in (_RESIDUAL, _HESSIAN):
                sums[i, column] = sums[child, column] + sums[child + 1, column]


@inlined
def _set_newton_values(boosted: BoostedTrees, first: int, output: int) -> None:
    sums, trees, penalty = boosted.sums, boosted.trees, boosted.grower.finder.penalty
    for i in range(boosted.grower.size):
        step = (sums[i, _RESIDUAL] + penalty * sums[i, _PRIOR]) / (sums[i, _HESSIAN] + penalty)
        step = max(-_LONGEST_STEP, min(_LONGEST_STEP, step))
        trees.values[first + i, output] = _LEARNING_RATE * step
        boosted.corrections[first + i, output] = 0
        if not is_leaf(trees.nodes, first + i):
            child = trees.nodes.child[first + i] - first
            sums[child, _PRIOR] = sums[child + 1, _PRIOR] = _INHERITED * step


@inlined
def _move_intercept(boosted: BoostedTrees, size: int, output: int) -> None:
    step = boosted.sums[0, _RESIDUAL] / (boosted.sums[0, _HESSIAN] + 1)
    change, scores = np.float32(_INTERCEPT_RATE * max(-1.0, min(1.0, step))), boosted.scores[output]
    boosted.intercepts[output] += change
    for slot in range(size):
        scores[slot] += change


@inlined
def _note_importance(boosted: BoostedTrees, first: int) -> None:
    """By the root of each gain, so that lesser features are still tried."""
    importance, nodes = boosted.importance, boosted.trees.nodes
    for j in range(len(importance)):
        importance[j] = importance[j] * _IMPORTANCE_KEPT + 1e-12
    for node in range(first, first + boosted.grower.size):
        if nodes.gain[node] > 0:
            importance[nodes.feature[node]] += math.sqrt(nodes.gain[node])
