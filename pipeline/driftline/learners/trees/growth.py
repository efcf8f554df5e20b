"""A tree's state and its step: predict at a leaf, learn, split, and try alternates.

To nest a tree in another learner, keep a `Tree` from `new_tree`, pass on `grow_tree`, and call
`tree_step` as any learner's step is called.
"""

import math

import numpy as np

from driftline.drift.adwin import ROSE, adwin_update, new_adwin
from driftline.kernels.arrays import F32, F64, I64, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import copy_into
from driftline.kernels.state import State
from driftline.learners.steps import LEARN, PREDICT
from driftline.learners.trees.categories import hand_down, widened
from driftline.learners.trees.leaves import (
    Leaves,
    close_leaf,
    leaf_proba,
    open_leaf,
    plan_leaves,
    resize_leaves,
    teach_leaf,
    weigh,
)
from driftline.learners.trees.nodes import (
    INNER,
    NO_ALTERNATE,
    ROOT,
    Nodes,
    count_traffic,
    descend,
    drop_alternate,
    open_node,
    promote,
    prune,
    resize_nodes,
)
from driftline.learners.trees.splits import (
    Search,
    find_split,
    information,
    resize_search,
)

MAX_DEPTH = 48
_SERVES, _REPLACES, _FAILS = 1.0, 4.0, -3.0
"""The lead, in standard errors, at which an alternate predicts, takes over, or is dropped."""
_SHORTEST_TRIAL, _TRIAL_PER_CLASS = 200, 20
"""Until it has met every class, an alternate can lead only by echoing the latest labels."""
_LONGEST_TRIAL = 5000
_TRIAL_FADING = 0.995
_RESERVE = 4
"""One leaf in so many is kept for alternates, so that a full tree can still adapt."""
_NONE = -1


class Tree(State):
    adaptive: bool
    grace_period: int
    surprise: float
    """The logarithm of one over the chance of a wrong split."""
    tie_threshold: float
    max_leaves: int
    max_bytes: float
    plan: list[int]
    nodes: Nodes
    leaves: Leaves
    search: Search
    shortest_trial: int
    replacements: int
    path: I64
    alternate_path: I64
    no_examples: F64
    ripe: int
    """A node to consider splitting at the end of the step, with `spare` leaves left free."""
    spare: int
    weighed: int
    """The leaf whose evidence for this step's example is at hand."""


def new_tree(
    *,
    adaptive: bool = True,
    grace_period: int = 200,
    delta: float = 1e-7,
    tie_threshold: float = 0.05,
    max_leaves: int = 512,
    max_megabytes: float = 32.0,
    drift_delta: float = 0.002,
) -> Tree:
    return Tree(
        adaptive=adaptive,
        grace_period=grace_period,
        surprise=-math.log(delta),
        tie_threshold=tie_threshold,
        max_leaves=max_leaves,
        max_bytes=max_megabytes * 2**20,
        nodes=Nodes(errors=new_adwin(0, drift_delta)),
        path=np.zeros(MAX_DEPTH + 1, np.int64),
        alternate_path=np.zeros(MAX_DEPTH + 1, np.int64),
    )


def grow_tree(tree: Tree, categorical: Flags, classes: int) -> None:
    nodes, leaves = tree.nodes, tree.leaves
    plan = plan_leaves(categorical, classes, tree.max_leaves, tree.max_bytes)
    if list(plan) != tree.plan:
        size, room_for_classes, _, entries = tree.plan[:] = plan
        if leaves.live:
            prune(nodes, leaves, size - size // _RESERVE if tree.adaptive else size)
            at_leaf = nodes.in_use & (nodes.leaf != INNER)
            nodes.leaf[at_leaf] = np.cumsum(leaves.in_use)[nodes.leaf[at_leaf]] - 1
        resize_leaves(leaves, plan)
        resize_nodes(nodes, 2 * size, entries > 0, tree.adaptive)
        resize_search(tree.search, room_for_classes, entries > 0)
        tree.no_examples = np.zeros(room_for_classes)
    leaves.classes = classes
    tree.shortest_trial = _SHORTEST_TRIAL + _TRIAL_PER_CLASS * classes
    if len(categorical) > len(leaves.gaussians.features) + len(leaves.categories.features):
        leaves.gaussians.features = np.flatnonzero(~categorical)
        leaves.categories.features = np.flatnonzero(categorical)
    if not leaves.live:
        _plant(tree)


@kernel
def _plant(tree: Tree) -> int:
    """A node whose leaf knows nothing."""
    return open_node(
        tree.nodes, open_leaf(tree.leaves, widened(ROOT), widened(_NONE), tree.no_examples)
    )


@kernel
def _split(tree: Tree, node: int) -> None:
    nodes, leaves, search = tree.nodes, tree.leaves, tree.search
    parent = nodes.leaf[node]
    left = open_leaf(leaves, parent, search.feature, search.left)
    right = open_leaf(leaves, parent, search.feature, search.right)
    if math.isnan(search.threshold):
        copy_into(nodes.members[node], search.members)
        hand_down(leaves.categories, parent, search.feature, search.members, (left, right))
    close_leaf(leaves, parent)
    left_size, size = 0.0, 0.0
    for y in range(leaves.classes):
        left_size += search.left[y]
        size += search.left[y] + search.right[y]
    nodes.left[node], nodes.right[node] = open_node(nodes, left), open_node(nodes, right)
    nodes.leaf[node], nodes.feature[node] = INNER, search.feature
    nodes.threshold[node], nodes.gain[node] = search.threshold, search.gain
    nodes.left_share[node] = left_size / size


@inlined
def _worth_searching(tree: Tree) -> float:
    """The size of the ripe leaf, or 0 if it is gone, too pure to split or without room."""
    leaves, leaf = tree.leaves, tree.nodes.leaf[tree.ripe]
    if leaf == INNER or not tree.nodes.in_use[tree.ripe]:
        return 0.0
    leaves.split_due[leaf] = leaves.seen[leaf] + leaves.seen[leaf] // 4
    counts, size = leaves.counts[leaf][: leaves.classes], 0.0
    for count in counts:
        size += count
    full = leaves.live + 2 + tree.spare > len(leaves.in_use)
    return 0.0 if full or information(counts) < tree.surprise else size


@inlined
def _is_decided(tree: Tree, leaf: int, size: float) -> bool:
    """Hoeffding's test on the search's outcome.

    The range in the bound is the leaf's own entropy, which no gain can pass. The usual log of
    the number of classes would dwarf every gain that a rare class can offer.
    """
    leaves, search = tree.leaves, tree.search
    leaves.best_feature[leaf], leaves.best_gain[leaf] = search.feature, search.gain
    entropy = information(leaves.counts[leaf][: leaves.classes]) / size
    bound = math.sqrt(tree.surprise / (2 * leaves.seen[leaf]))
    clear = search.gain - search.runner_up > bound * entropy and search.gain * size > tree.surprise
    return clear or (bound < tree.tie_threshold and search.gain > 0)


@kernel
def _teach(tree: Tree, node: int, x: F64, y: int, depth: int, spare: int) -> bool:
    """Teach the leaf at `node`, and say whether it would have been wrong."""
    leaves, leaf = tree.leaves, tree.nodes.leaf[node]
    if leaf != tree.weighed:
        weigh(leaves, leaf, x)
    tree.weighed = _NONE
    wrong = teach_leaf(leaves, leaf, x, y)
    if leaves.seen[leaf] >= leaves.split_due[leaf] + tree.grace_period and depth < MAX_DEPTH:
        tree.ripe, tree.spare = node, spare
    return wrong


@inlined
def _lead(nodes: Nodes, node: int) -> float:
    """By how many standard errors a node's alternate is ahead: McNemar's test."""
    wins, losses = nodes.wins[node], nodes.losses[node]
    return float((wins - losses) / math.sqrt(wins + losses + 1))


@kernel
def _judge_alternate(tree: Tree, node: int, last: int, wrong: bool, alternate_wrong: bool) -> bool:
    """Score the alternate that has just been taught, and say whether it has replaced `node`."""
    nodes = tree.nodes
    count_traffic(nodes, tree.alternate_path, last)
    for passed in tree.alternate_path[: last + 1]:
        adwin_update(nodes.errors, passed, 1.0 * alternate_wrong)
    nodes.trial[node] += 1
    if alternate_wrong != wrong:
        nodes.wins[node] = nodes.wins[node] * _TRIAL_FADING + wrong
        nodes.losses[node] = nodes.losses[node] * _TRIAL_FADING + alternate_wrong
    judged = nodes.trial[node] - tree.shortest_trial
    if judged < _SHORTEST_TRIAL:
        return False
    lead, over = _lead(nodes, node), judged > _LONGEST_TRIAL
    if lead > (_SERVES if over else _REPLACES):
        promote(nodes, tree.leaves, node, nodes.alternate[node])
        tree.replacements += 1
        return True
    if over or lead < _FAILS:
        drop_alternate(nodes, tree.leaves, node)
    return False


@kernel
def _start_alternate(tree: Tree, node: int) -> None:
    """Start afresh beside a node whose error rose, unless its alternate is already ahead."""
    nodes, leaves = tree.nodes, tree.leaves
    if nodes.alternate[node] != NO_ALTERNATE and _lead(nodes, node) > 0:
        return
    drop_alternate(nodes, leaves, node)
    # ADWIN tells of a rise only once, so other trials make way. The root's matters most.
    for other in range(ROOT + 1, len(nodes.in_use)):
        if leaves.live < len(leaves.in_use):
            break
        if nodes.in_use[other]:
            drop_alternate(nodes, leaves, other)
    if leaves.live < len(leaves.in_use):
        nodes.alternate[node] = _plant(tree)
        nodes.wins[node] = nodes.losses[node] = nodes.trial[node] = 0


@inlined
def _serving_node(tree: Tree, x: F64, last: int) -> int:
    """The leaf that predicts `x`. An alternate that is ahead serves before it is promoted."""
    nodes, path = tree.nodes, tree.path
    if tree.adaptive:
        for node in path[: last + 1]:
            tried = (
                nodes.alternate[node] != NO_ALTERNATE and nodes.trial[node] >= tree.shortest_trial
            )
            if tried and _lead(nodes, node) > _SERVES:
                path = tree.alternate_path
                return int(path[descend(nodes, nodes.alternate[node], x, path)])
    return int(path[last])


@kernel
def tree_step(tree: Tree, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    """The heavy kernels are all called from here: each level of calls compiles them once more."""
    nodes, leaves, path, side_path = tree.nodes, tree.leaves, tree.path, tree.alternate_path
    last = descend(nodes, widened(ROOT), x, path)
    tree.weighed = tree.ripe = _NONE
    if op & PREDICT:
        tree.weighed = nodes.leaf[_serving_node(tree, x, last)]
        weigh(leaves, tree.weighed, x)
        leaf_proba(leaves, tree.weighed, proba)
    if not op & LEARN:
        return
    count_traffic(nodes, path, last)
    kept_for_alternates = len(leaves.in_use) // _RESERVE if tree.adaptive else 0
    wrong = _teach(tree, path[last], x, y, last, kept_for_alternates)
    for depth in range(last + 1 if tree.adaptive else 0):
        node = path[depth]
        if nodes.alternate[node] != NO_ALTERNATE:
            end = descend(nodes, nodes.alternate[node], x, side_path)
            alternate_wrong = _teach(tree, side_path[end], x, y, depth + end, widened(0))
            if _judge_alternate(tree, node, end, wrong, alternate_wrong):
                break
        if adwin_update(nodes.errors, node, 1.0 * wrong) == ROSE:
            _start_alternate(tree, node)
    size = 0.0 if tree.ripe == _NONE else _worth_searching(tree)
    if size:
        find_split(tree.search, leaves, nodes.leaf[tree.ripe], size)
        if _is_decided(tree, nodes.leaf[tree.ripe], size):
            _split(tree, tree.ripe)
