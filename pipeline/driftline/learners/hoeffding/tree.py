"""A Hoeffding tree's state and its step: predict at a leaf, learn, split, and try alternates."""

import math

import numpy as np

from driftline.drift.adwin import ROSE, adwin_update
from driftline.kernels.arrays import F32, F64, I64, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import add_up, copy_into
from driftline.kernels.state import State, scratch
from driftline.learners.hoeffding.categories import move_to_children
from driftline.learners.hoeffding.leaves import (
    Leaves,
    close_leaf,
    compute_evidence,
    leaf_proba,
    open_leaf,
    plan_leaves,
    train_leaf,
)
from driftline.learners.hoeffding.splits import SplitSearch, find_split, information
from driftline.learners.hoeffding.structure import (
    NO_ALTERNATE,
    ROOT,
    Structure,
    descend,
    drop_alternate,
    free_pair,
    open_node,
    prune,
    remove_other_splits,
    replace_node,
    update_pass_shares,
)
from driftline.learners.steps import LEARN, PREDICT
from driftline.learners.trees.nodes import is_leaf

_MAX_DEPTH = 48
_PREDICTS, _REPLACES, _FAILS = 1.0, 4.0, -3.0
"""The lead, in standard errors, at which an alternate predicts, takes over, or is dropped."""
_SHORTEST_TRIAL, _TRIAL_PER_CLASS = 200, 20
"""Until it has met every class, an alternate can lead only by repeating the latest labels."""
_LONGEST_TRIAL = 5000
_TRIAL_DECAY = 0.995
_RESERVE = 4
"""One leaf in this many is kept for alternates, so that a full tree can still adapt."""
_NONE = -1


class HoeffdingState(State):
    adaptive: bool
    grace_period: int
    log_inverse_delta: float
    tie_threshold: float
    max_leaves: int
    max_bytes: float
    plan: list[int]
    """The capacities that the arrays have, from `plan_leaves`."""
    structure: Structure
    leaves: Leaves
    search: SplitSearch = scratch()
    shortest_trial: int
    replacements: int
    path: I64 = scratch()
    alternate_path: I64 = scratch()
    no_examples: F64 = scratch()
    candidate: int = scratch()
    """A node to consider splitting at the end of the step, with `spare` leaves left free."""
    spare: int = scratch()
    evidence_leaf: int = scratch()
    """The leaf whose evidence for this step's example has been computed."""

    def grow(self, categorical: Flags, classes: int) -> None:
        structure, leaves = self.structure, self.leaves
        plan = plan_leaves(categorical, classes, self.max_leaves, self.max_bytes)
        if list(plan) != self.plan:
            size, class_capacity, _, entries = self.plan[:] = plan
            if leaves.live:
                prune(structure, leaves, size - size // _RESERVE if self.adaptive else size)
                at_leaf = structure.in_use & structure.nodes.leaf_mask()
                structure.leaf[at_leaf] = np.cumsum(leaves.in_use)[structure.leaf[at_leaf]] - 1
            leaves.resize(plan)
            structure.grow(2 * size, entries > 0, self.adaptive)
            self.search.resize(class_capacity, entries > 0)
            self.no_examples = np.zeros(class_capacity)
            self.path, self.alternate_path = np.zeros((2, _MAX_DEPTH + 1), np.int64)
        leaves.classes = classes
        self.shortest_trial = _SHORTEST_TRIAL + _TRIAL_PER_CLASS * classes
        leaves.gaussians.features = np.flatnonzero(~categorical)
        leaves.categories.features = np.flatnonzero(categorical)
        if not leaves.live:
            _new_root(self)

    def keep_features(self, kept: I64) -> None:
        leaves = self.leaves
        if not leaves.live:
            return
        categorical = np.isin(kept, leaves.categories.features)
        remove_other_splits(self.structure, leaves, kept)
        self.structure.nodes.keep_features(kept)
        plan = plan_leaves(categorical, leaves.classes, self.max_leaves, self.max_bytes)
        leaves.keep_features(kept, plan)
        self.plan = []
        self.grow(categorical, leaves.classes)


@kernel
def _new_root(tree: HoeffdingState) -> int:
    """A root whose leaf has learned nothing."""
    node = free_pair(tree.structure)
    open_node(tree.structure, node, open_leaf(tree.leaves, ROOT, _NONE, tree.no_examples))
    return node


@kernel
def _split(tree: HoeffdingState, node: int) -> None:
    structure, leaves, search = tree.structure, tree.leaves, tree.search
    parent = structure.leaf[node]
    left = open_leaf(leaves, parent, search.feature, search.left)
    right = open_leaf(leaves, parent, search.feature, search.right)
    if math.isnan(search.threshold):
        copy_into(structure.nodes.members[node], search.members)
        move_to_children(leaves.categories, parent, search.feature, search.members, (left, right))
    close_leaf(leaves, parent)
    child, nodes = free_pair(structure), structure.nodes
    open_node(structure, child, right)
    open_node(structure, child + 1, left)
    nodes.child[node], nodes.feature[node], nodes.gain[node] = child, search.feature, search.gain
    nodes.threshold[node], nodes.categorical[node] = search.threshold, math.isnan(search.threshold)
    structure.pass_share[node] = add_up(search.left) / (add_up(search.left) + add_up(search.right))


@inlined
def _worth_searching(tree: HoeffdingState) -> float:
    """The size of the candidate leaf, or 0 if it is gone or too pure, or the tree is full."""
    leaves, node, leaf = tree.leaves, tree.candidate, tree.structure.leaf[tree.candidate]
    if not (tree.structure.in_use[node] and is_leaf(tree.structure.nodes, node)):
        return 0.0
    leaves.split_due[leaf] = leaves.seen[leaf] + leaves.seen[leaf] // 4
    counts = leaves.counts[leaf][: leaves.classes]
    full = leaves.live + 2 + tree.spare > len(leaves.in_use)
    return 0.0 if full or information(counts) < tree.log_inverse_delta else float(add_up(counts))


@inlined
def _is_decided(tree: HoeffdingState, leaf: int, size: float) -> bool:
    """Hoeffding's test on the search's outcome.

    The range in the bound is the leaf's own entropy, which no gain can pass. The usual log of
    the number of classes would dwarf every gain that a rare class can offer.
    """
    leaves, search = tree.leaves, tree.search
    leaves.best_feature[leaf], leaves.best_gain[leaf] = search.feature, search.gain
    entropy = information(leaves.counts[leaf][: leaves.classes]) / size
    bound = math.sqrt(tree.log_inverse_delta / (2 * leaves.seen[leaf]))
    lead = search.gain - search.runner_up
    clear = lead > bound * entropy and search.gain * size > tree.log_inverse_delta
    return clear or (bound < tree.tie_threshold and search.gain > 0)


@kernel
def _train(tree: HoeffdingState, node: int, x: F64, y: int, depth: int, spare: int) -> bool:
    """Train the leaf at `node`, and say whether it would have been wrong."""
    leaves, leaf = tree.leaves, tree.structure.leaf[node]
    if leaf != tree.evidence_leaf:
        compute_evidence(leaves, leaf, x)
    tree.evidence_leaf = _NONE
    wrong = train_leaf(leaves, leaf, x, y)
    if leaves.seen[leaf] >= leaves.split_due[leaf] + tree.grace_period and depth < _MAX_DEPTH:
        tree.candidate, tree.spare = node, spare
    return wrong


@inlined
def _lead(structure: Structure, node: int) -> float:
    """By how many standard errors a node's alternate is ahead: McNemar's test."""
    wins, losses = structure.wins[node], structure.losses[node]
    return float((wins - losses) / math.sqrt(wins + losses + 1))


@kernel
def _score_alternate(
    tree: HoeffdingState, node: int, last: int, wrong: bool, alternate_wrong: bool
) -> bool:
    """Score the alternate that has just learned, and say whether it has replaced `node`."""
    structure = tree.structure
    update_pass_shares(structure, tree.alternate_path, last)
    for passed in tree.alternate_path[: last + 1]:
        adwin_update(structure.errors, passed, 1.0 * alternate_wrong)
    structure.trial[node] += 1
    if alternate_wrong != wrong:
        structure.wins[node] = structure.wins[node] * _TRIAL_DECAY + wrong
        structure.losses[node] = structure.losses[node] * _TRIAL_DECAY + alternate_wrong
    judged = structure.trial[node] - tree.shortest_trial
    if judged < _SHORTEST_TRIAL:
        return False
    lead, over = _lead(structure, node), judged > _LONGEST_TRIAL
    if lead > (_PREDICTS if over else _REPLACES):
        replace_node(structure, tree.leaves, node, structure.alternate[node])
        tree.replacements += 1
        return True
    if over or lead < _FAILS:
        drop_alternate(structure, tree.leaves, node)
    return False


@kernel
def _start_alternate(tree: HoeffdingState, node: int) -> None:
    """Start afresh beside a node whose error rose, unless its alternate is already ahead."""
    structure, leaves = tree.structure, tree.leaves
    if structure.alternate[node] != NO_ALTERNATE and _lead(structure, node) > 0:
        return
    drop_alternate(structure, leaves, node)
    # ADWIN reports a rise only once, so a full tree drops other alternates, but not the root's.
    for other in range(ROOT + 1, len(structure.in_use)):
        if leaves.live < len(leaves.in_use):
            break
        if structure.in_use[other]:
            drop_alternate(structure, leaves, other)
    if leaves.live < len(leaves.in_use):
        structure.alternate[node] = _new_root(tree)
        structure.wins[node] = structure.losses[node] = structure.trial[node] = 0


@inlined
def _predicting_node(tree: HoeffdingState, x: F64, last: int) -> int:
    """The leaf that predicts `x`. An alternate that is ahead predicts before it is promoted."""
    structure, path = tree.structure, tree.path
    if tree.adaptive:
        for node in path[: last + 1]:
            tried = (
                structure.alternate[node] != NO_ALTERNATE
                and structure.trial[node] >= tree.shortest_trial
            )
            if tried and _lead(structure, node) > _PREDICTS:
                path = tree.alternate_path
                return int(path[descend(structure, structure.alternate[node], x, path)])
    return int(path[last])


@kernel
def tree_step(tree: HoeffdingState, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    """The heavy kernels are all called from here: each level of calls compiles them once more."""
    structure, leaves, path, side_path = tree.structure, tree.leaves, tree.path, tree.alternate_path
    last = descend(structure, ROOT, x, path)
    tree.evidence_leaf = tree.candidate = _NONE
    if op & PREDICT:
        tree.evidence_leaf = structure.leaf[_predicting_node(tree, x, last)]
        compute_evidence(leaves, tree.evidence_leaf, x)
        leaf_proba(leaves, tree.evidence_leaf, proba)
    if not op & LEARN:
        return
    update_pass_shares(structure, path, last)
    kept_for_alternates = len(leaves.in_use) // _RESERVE if tree.adaptive else 0
    wrong = _train(tree, path[last], x, y, last, kept_for_alternates)
    for depth in range(last + 1 if tree.adaptive else 0):
        node = path[depth]
        if structure.alternate[node] != NO_ALTERNATE:
            end = descend(structure, structure.alternate[node], x, side_path)
            alternate_wrong = _train(tree, side_path[end], x, y, depth + end, 0)
            if _score_alternate(tree, node, end, wrong, alternate_wrong):
                break
        if adwin_update(structure.errors, node, 1.0 * wrong) == ROSE:
            _start_alternate(tree, node)
    size = 0.0 if tree.candidate == _NONE else _worth_searching(tree)
    if size:
        find_split(tree.search, leaves, structure.leaf[tree.candidate], size)
        if _is_decided(tree, structure.leaf[tree.candidate], size):
            _split(tree, tree.candidate)
