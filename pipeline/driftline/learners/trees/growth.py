"""A tree's state and its step: predict at a leaf, learn, split, and try alternates.

To nest a tree in another learner, keep a `Tree` from `new_tree`, pass on `grow_tree`, and call
`tree_step` as any learner's step is called.
"""

import math

import numpy as np

from driftline.drift.adwin import ROSE, adwin_update, new_adwin
from driftline.kernels.arrays import F64, I64, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import copy_into
from driftline.kernels.state import State
from driftline.learners.steps import LEARN, PREDICT
from driftline.learners.trees.categories import hand_down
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
_SHORTEST_TRIAL, _TRIAL_PER_CLASS = 150, 15
"""Until it has met every class, an alternate can lead only by echoing the latest labels."""
_LONGEST_TRIAL = 5000
_TRIAL_FADING = 0.995
_NO_LEAF = -1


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
    weighed: int
    """The leaf whose evidence for this step's example is at hand."""


def new_tree(
    *,
    adaptive: bool = True,
    grace_period: int = 200,
    delta: float = 1e-7,
    tie_threshold: float = 0.05,
    max_leaves: int = 1024,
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
        prune(nodes, leaves, size)
        at_leaf = nodes.in_use & (nodes.leaf != INNER)
        nodes.leaf[at_leaf] = np.cumsum(leaves.in_use)[nodes.leaf[at_leaf]] - 1
        resize_leaves(leaves, plan)
        resize_nodes(nodes, 2 * size, entries > 0, tree.adaptive)
        resize_search(tree.search, room_for_classes, entries > 0)
        tree.no_examples = np.zeros(room_for_classes)
    leaves.classes = classes
    tree.shortest_trial = _SHORTEST_TRIAL + _TRIAL_PER_CLASS * classes
    leaves.gaussians.features = np.flatnonzero(~categorical)
    leaves.categories.features = np.flatnonzero(categorical)
    if not leaves.live:
        _plant(tree)


@kernel
def _plant(tree: Tree) -> int:
    """A node whose leaf knows nothing."""
    return open_node(tree.nodes, open_leaf(tree.leaves, np.int64(ROOT), tree.no_examples))


@kernel
def _split(tree: Tree, node: int) -> None:
    nodes, leaves, search = tree.nodes, tree.leaves, tree.search
    parent = nodes.leaf[node]
    left, right = open_leaf(leaves, parent, search.left), open_leaf(leaves, parent, search.right)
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


@kernel
def _consider_split(tree: Tree, node: int, spare: int) -> None:
    """Split by Hoeffding's bound, if that leaves `spare` leaves free.

    The range in the bound is the leaf's own entropy, which no gain can pass. The usual log of
    the number of classes would dwarf every gain that a rare class can offer.
    """
    leaves, search, leaf = tree.leaves, tree.search, tree.nodes.leaf[node]
    seen = leaves.seen[leaf]
    leaves.split_due[leaf] = seen + seen // 4
    counts, size = leaves.counts[leaf][: leaves.classes], 0.0
    for count in counts:
        size += count
    entropy = information(counts) / size
    if entropy * size < tree.surprise or leaves.live + 2 + spare > len(leaves.in_use):
        return
    find_split(search, leaves, leaf, size)
    leaves.best_feature[leaf], leaves.best_gain[leaf] = search.feature, search.gain
    bound = math.sqrt(tree.surprise / (2 * seen))
    clear = search.gain - search.runner_up > bound * entropy and search.gain * size > tree.surprise
    if clear or (bound < tree.tie_threshold and search.gain > 0):
        _split(tree, node)


@kernel
def _teach(tree: Tree, node: int, x: F64, y: int, depth: int, spare: int) -> bool:
    """Teach the leaf at `node`, and say whether it would have been wrong."""
    leaves, leaf = tree.leaves, tree.nodes.leaf[node]
    if leaf != tree.weighed:
        weigh(leaves, leaf, x)
    tree.weighed = _NO_LEAF
    wrong = teach_leaf(leaves, leaf, x, y)
    if leaves.seen[leaf] >= leaves.split_due[leaf] + tree.grace_period and depth < MAX_DEPTH:
        _consider_split(tree, node, spare)
    return wrong


@inlined
def _lead(nodes: Nodes, node: int) -> float:
    """By how many standard errors a node's alternate is ahead: McNemar's test."""
    wins, losses = nodes.wins[node], nodes.losses[node]
    return float((wins - losses) / math.sqrt(wins + losses + 1))


@kernel
def _try_alternate(tree: Tree, node: int, x: F64, y: int, depth: int, wrong: bool) -> bool:
    """Teach a node's alternate and judge it. Say whether it has replaced the node."""
    nodes, path = tree.nodes, tree.alternate_path
    last = descend(nodes, nodes.alternate[node], x, path)
    count_traffic(nodes, path, last)
    alternate_wrong = _teach(tree, path[last], x, y, depth + last, np.int64(0))
    for i in range(last + 1):
        adwin_update(nodes.errors, path[i], 1.0 * alternate_wrong)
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
    if leaves.live < len(leaves.in_use):
        nodes.alternate[node] = _plant(tree)
        nodes.wins[node] = nodes.losses[node] = nodes.trial[node] = 0


@inlined
def _learn(tree: Tree, x: F64, y: int, last: int) -> None:
    nodes, path = tree.nodes, tree.path
    count_traffic(nodes, path, last)
    kept_for_alternates = len(tree.leaves.in_use) // 4 if tree.adaptive else 0
    wrong = _teach(tree, path[last], x, y, last, kept_for_alternates)
    if not tree.adaptive:
        return
    errors = nodes.errors
    for depth in range(last + 1):
        node = path[depth]
        if nodes.alternate[node] != NO_ALTERNATE and _try_alternate(tree, node, x, y, depth, wrong):
            return
        if adwin_update(errors, node, 1.0 * wrong) == ROSE:
            _start_alternate(tree, node)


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
def tree_step(tree: Tree, x: F64, y: int, op: int, proba: F64) -> None:
    leaves, last = tree.leaves, descend(tree.nodes, np.int64(ROOT), x, tree.path)
    tree.weighed = _NO_LEAF
    if op & PREDICT:
        leaf = tree.nodes.leaf[_serving_node(tree, x, last)]
        weigh(leaves, leaf, x)
        leaf_proba(leaves, leaf, proba)
        tree.weighed = leaf
    if op & LEARN:
        _learn(tree, x, y, last)
