"""A tree's state and its step: predict at a leaf, learn, split, and try alternates.

To nest a tree in another learner, keep a `Tree` from `new_tree`, pass on `grow_tree`, and call
`tree_step` as any learner's step is called.
"""

import math

import numpy as np

from driftline.drift.adwin import ROSE, adwin_update, new_adwin
from driftline.kernels.arrays import F64, I64, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import copy_into, softmax
from driftline.kernels.state import State
from driftline.learners.steps import LEARN, PREDICT
from driftline.learners.trees.categories import hand_down
from driftline.learners.trees.gaussians import take_values
from driftline.learners.trees.leaves import (
    Leaves,
    bayes_scores,
    class_mix,
    close_leaf,
    open_leaf,
    plan_leaves,
    resize_leaves,
    teach_leaf,
    trusts_bayes,
)
from driftline.learners.trees.nodes import (
    INNER,
    NO_ALTERNATE,
    ROOT,
    Nodes,
    child,
    drop_alternate,
    open_node,
    pass_down,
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
_VERDICT = 3.0
"""How many standard errors decide between a subtree and its alternate."""
_TRIAL_FADING = 0.995
_LONGEST_TRIAL = 20_000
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
    replacements: int
    path: I64
    alternate_path: I64
    scores: F64
    guessed_leaf: int
    """With `guess`, what naive Bayes said in the prediction of this step."""
    guess: int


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
        tree.scores = np.zeros(room_for_classes)
    leaves.classes = classes
    leaves.gaussians.features = np.flatnonzero(~categorical)
    leaves.categories.features = np.flatnonzero(categorical)
    if not leaves.live:
        _plant(tree)


@kernel
def _plant(tree: Tree) -> int:
    """A node whose leaf knows nothing."""
    tree.scores[:] = 0.0
    return open_node(tree.nodes, open_leaf(tree.leaves, ROOT, tree.scores))


@kernel
def _split(tree: Tree, node: int) -> None:
    nodes, leaves, search = tree.nodes, tree.leaves, tree.search
    parent = nodes.leaf[node]
    left, right = open_leaf(leaves, parent, search.left), open_leaf(leaves, parent, search.right)
    leaves.bayes_lead[left] = leaves.bayes_lead[right] = min(leaves.bayes_lead[parent], 1.0)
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
    leaves.split_due[leaf] = seen + seen // 8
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


@inlined
def _descend(nodes: Nodes, top: int, x: F64, path: I64) -> int:
    """Fill `path` from `top` down to a leaf, and return its last position."""
    node, depth = top, 0
    path[0] = node
    while nodes.leaf[node] == INNER:
        node = pass_down(nodes, node, x)
        depth += 1
        path[depth] = node
    return depth


@kernel
def _teach(tree: Tree, node: int, x: F64, y: int, depth: int, spare: int) -> bool:
    """Teach the leaf at `node`, and say whether it would have been wrong."""
    leaves, leaf, guess = tree.leaves, tree.nodes.leaf[node], tree.guess
    if leaf != tree.guessed_leaf:
        guess = bayes_scores(leaves, leaf, x, tree.scores[: leaves.classes])
    else:  # The leaf may split, and another take its place.
        tree.guessed_leaf = _NO_LEAF
    wrong = teach_leaf(leaves, leaf, x, y, guess)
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
    last = _descend(nodes, nodes.alternate[node], x, path)
    alternate_wrong = _teach(tree, path[last], x, y, depth + last, 0)
    for i in range(last + 1):
        adwin_update(nodes.errors, path[i], 1.0 * alternate_wrong)
    nodes.trial[node] += 1
    if alternate_wrong != wrong:
        nodes.wins[node] = nodes.wins[node] * _TRIAL_FADING + wrong
        nodes.losses[node] = nodes.losses[node] * _TRIAL_FADING + alternate_wrong
    if nodes.trial[node] < tree.grace_period:
        return False
    lead = _lead(nodes, node)
    if lead > _VERDICT:
        promote(nodes, tree.leaves, node, nodes.alternate[node])
        tree.replacements += 1
        return True
    if nodes.trial[node] > _LONGEST_TRIAL or lead < -2 * _VERDICT:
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
def _learn(tree: Tree, x: F64, y: int) -> None:
    nodes, path = tree.nodes, tree.path
    last = _descend(nodes, ROOT, x, path)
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
def _serving_leaf(nodes: Nodes, x: F64) -> int:
    """The leaf that predicts `x`. An alternate that is ahead serves before it is promoted."""
    node = ROOT
    while True:
        if nodes.alternate[node] != NO_ALTERNATE and nodes.wins[node] > nodes.losses[node]:
            node = nodes.alternate[node]
        if nodes.leaf[node] != INNER:
            return int(nodes.leaf[node])
        node = child(nodes, node, x)


@kernel
def tree_step(tree: Tree, x: F64, y: int, op: int, proba: F64) -> None:
    leaves = tree.leaves
    take_values(leaves.gaussians, x)
    tree.guessed_leaf = _NO_LEAF
    if op & PREDICT:
        leaf = _serving_leaf(tree.nodes, x)
        if trusts_bayes(leaves, leaf):
            tree.guessed_leaf, tree.guess = leaf, bayes_scores(leaves, leaf, x, proba)
            softmax(proba)
        else:
            class_mix(leaves, leaf, proba)
    if op & LEARN:
        _learn(tree, x, y)
