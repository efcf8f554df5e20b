"""Grow a whole tree from stored examples.

Such a tree needs far fewer examples than a Hoeffding tree, and keeps only its nodes' values.
"""

import numpy as np

from driftline.kernels.arrays import F32, F64, I32
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State, scratch
from driftline.learners.trees.forest import Forest
from driftline.learners.trees.nodes import Nodes, is_leaf, make_leaf
from driftline.learners.trees.splits import SplitFinder, TrainingSet, find_split


class Grower(State):
    """Arrays by node describe the last tree, counting from its root."""

    finder: SplitFinder
    max_depth: int = scratch()
    size: int = scratch()
    starts: I32 = scratch()
    """With `stops`, a node's part of `finder.order`."""
    stops: I32 = scratch()
    depths: I32 = scratch()
    weights: F64 = scratch()
    """From `set_values`: the weight of a node's examples."""
    sample: I32 = scratch()
    """The caller puts the slots to grow from here."""
    ones: F32 = scratch()
    """By slot: the targets of classification, and equal weights."""


def new_grower(finder: SplitFinder, tree_size: int, max_depth: int) -> Grower:
    return Grower(
        finder=finder,
        max_depth=max_depth,
        **{name: np.zeros(tree_size) for name in ("starts", "stops", "depths", "weights")},
        sample=np.arange(len(finder.order)),
        ones=np.ones(len(finder.order)),
    )


@kernel
def grow_tree(grower: Grower, data: TrainingSet, examples: int, forest: Forest, tree: int) -> None:
    """Replace a tree's tests by those grown from `sample[:examples]`. Call `set_values` next."""
    nodes, root = forest.nodes, tree * forest.tree_size
    _sort_by_output(grower.finder, grower.sample[:examples], data.outputs)
    grower.starts[0], grower.stops[0], grower.size = 0, examples, 1
    for i in range(forest.tree_size):
        if i == grower.size:
            return
        make_leaf(nodes, root + i)
        if grower.depths[i] < grower.max_depth and grower.size + 2 <= forest.tree_size:
            gain = find_split(grower.finder, data, int(grower.starts[i]), int(grower.stops[i]))
            if gain > 0:
                nodes.gain[root + i] = gain
                _split(grower, data.cells[grower.finder.feature], nodes, root, i)


@inlined
def _sort_by_output(finder: SplitFinder, slots: I32, outputs: I32) -> None:
    runs = finder.runs
    runs.fill(0)
    for slot in slots:
        runs[np.uint32(outputs[np.uint32(slot)] + 1)] += 1
    for output in range(1, len(runs)):
        runs[output] += runs[output - 1]
    for slot in slots:
        run = np.uint32(outputs[np.uint32(slot)])
        finder.order[np.uint32(runs[run])] = slot
        runs[run] += 1


@inlined
def _split(grower: Grower, values: F32, nodes: Nodes, root: int, i: int) -> None:
    """Give node `i` the split just found, and partition its examples, keeping their order."""
    finder, child = grower.finder, grower.size
    order, failed_slots = finder.order, finder.buffer
    threshold, categorical = finder.threshold, finder.categorical[finder.feature]
    low, next_value = threshold if categorical else -np.inf, np.float32(np.inf)
    middle, failed = grower.starts[i], 0
    for slot in order[middle : grower.stops[i]]:
        value = values[np.uint32(slot)]
        passed = (low <= value) & (value <= threshold)
        order[np.uint32(middle)] = failed_slots[np.uint32(failed)] = slot
        middle += passed
        failed += 1 - passed
    for place, slot in enumerate(failed_slots[:failed]):
        order[np.uint32(middle + place)], value = slot, values[np.uint32(slot)]
        next_value = value if value < next_value else next_value
    node = root + i
    nodes.child[node], nodes.feature[node] = root + child, finder.feature
    nodes.categorical[node] = categorical
    nodes.threshold[node] = threshold if categorical else (threshold + next_value) / 2
    grower.starts[child], grower.stops[child] = middle, grower.stops[i]
    grower.starts[child + 1], grower.stops[child + 1] = grower.starts[i], middle
    grower.depths[child] = grower.depths[child + 1] = grower.depths[i] + 1
    grower.size += 2


@kernel
def set_values(
    grower: Grower, data: TrainingSet, forest: Forest, tree: int, smoothing: float
) -> None:
    """Give each node of the tree just grown the weighted mean of its examples' targets.

    Its parent's values count as `smoothing` more examples, so that one odd example decides little.
    """
    nodes, root = forest.nodes, tree * forest.tree_size
    _sum_targets(grower, data, forest, root)
    for i in range(grower.size):
        count, values = (
            grower.stops[i] - grower.starts[i],
            forest.values[root + i][: forest.outputs],
        )
        forest.support[root + i] = count + smoothing * (i > 0)
        scale = np.float32(count / forest.support[root + i] / grower.weights[i] if count else 0)
        for output in range(len(values)):
            values[output] *= scale
    for node in range(root, root + grower.size):
        first, inherited = nodes.child[node], forest.values[node][: forest.outputs]
        for child in range(first, first + 2 * (first != node)):
            values, share = (
                forest.values[child][: forest.outputs],
                smoothing / forest.support[child],
            )
            for output in range(len(values)):
                values[output] += np.float32(share) * inherited[output]


@inlined
def _sum_targets(grower: Grower, data: TrainingSet, forest: Forest, root: int) -> None:
    """From the leaves up, so that each example is read once."""
    for i in range(grower.size - 1, -1, -1):
        sums, child, weight = (
            forest.values[root + i][: forest.outputs],
            forest.nodes.child[root + i],
            0.0,
        )
        if is_leaf(forest.nodes, root + i):
            sums.fill(0)
            for place in range(grower.starts[i], grower.stops[i]):
                slot = np.uint32(grower.finder.order[np.uint32(place)])
                sums[np.uint32(data.outputs[slot])] += data.weights[slot] * data.targets[slot]
                weight += data.weights[slot]
        else:
            for output in range(len(sums)):
                sums[output] = forest.values[child, output] + forest.values[child + 1, output]
            weight = grower.weights[child - root] + grower.weights[child + 1 - root]
        grower.weights[i] = weight
