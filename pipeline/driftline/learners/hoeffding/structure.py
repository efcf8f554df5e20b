"""The nodes of a Hoeffding tree and of its alternates: opened, walked, replaced and freed."""

import math

import numpy as np

from driftline.drift.adwin import Adwin, adwin_copy, adwin_reset, grow_adwin
from driftline.kernels.arrays import F64, I64, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State, scratch
from driftline.learners.hoeffding.leaves import Leaves, close_leaf
from driftline.learners.parts.bits import has
from driftline.learners.trees.nodes import SET_WORDS, Nodes, copy_node, is_leaf, make_leaf, passes
from driftline.learners.trees.rules import Outline

ROOT = 0
NO_ALTERNATE = 0
_PASS_SHARE_RATE = 1 / 256


class Structure(State):
    """Arrays by node. Nodes are opened in pairs: two siblings, or a root and an unused node."""

    nodes: Nodes
    in_use: Flags
    leaf: I64
    """A leaf's position in `Leaves`."""
    pass_share: F64
    """The share of recent examples that passed the test. Missing values follow the majority."""
    errors: Adwin
    alternate: I64
    wins: F64
    """With `losses`, a decaying count of examples that only the alternate got right, or wrong."""
    losses: F64
    trial: I64
    """Examples since the alternate started."""
    stack: I64 = scratch()

    def grow(self, size: int, any_categorical: bool, adaptive: bool) -> None:
        if size > len(self.in_use):
            self.nodes.grow(size)
            trials = ("wins", "losses", "trial") if adaptive else ()
            self.grow_rows(size, "in_use", "leaf", "pass_share", "alternate", *trials)
            if adaptive:
                grow_adwin(self.errors, size)
        self.stack = np.zeros(size, np.int64)
        sets = len(self.in_use) if any_categorical else 0
        self.nodes.members = grown(self.nodes.members[:sets], (sets, SET_WORDS))


@inlined
def _passes(structure: Structure, node: np.uint64, x: F64) -> bool:
    nodes = structure.nodes
    value = x[np.uint16(nodes.feature[node])]
    if math.isnan(value):
        return bool(structure.pass_share[node] > 0.5)
    if nodes.categorical[node]:
        return has(nodes.members[node], int(value))
    return passes(value, nodes.threshold[node], nodes.categorical[node])


@inlined
def descend(structure: Structure, top: int, x: F64, path: I64) -> int:
    """Fill `path` from `top` down to a leaf, and return its last position."""
    node, depth, nodes = np.uint64(top), 0, structure.nodes
    path[0] = node
    while not is_leaf(nodes, np.uint32(node)):
        node = np.uint64(nodes.child[node] + _passes(structure, node, x))
        depth += 1
        path[depth] = node
    return depth


@inlined
def update_pass_shares(structure: Structure, path: I64, last: int) -> None:
    shares = structure.pass_share
    for depth in range(last):
        node, passed = np.uint64(path[depth]), path[depth + 1] & 1
        shares[node] += (passed - shares[node]) * _PASS_SHARE_RATE


@inlined
def free_pair(structure: Structure) -> int:
    """The first node of a pair that is not in use."""
    node = 0
    while structure.in_use[node] or structure.in_use[node + 1]:
        node += 2
    return node


@kernel
def open_node(structure: Structure, node: int, leaf: int) -> None:
    make_leaf(structure.nodes, node)
    structure.in_use[node], structure.leaf[node] = True, leaf
    structure.alternate[node] = NO_ALTERNATE
    if len(structure.errors.width):
        adwin_reset(structure.errors, node)


@kernel
def _release(structure: Structure, leaves: Leaves, top: int) -> None:
    """Free a subtree, with its alternates."""
    stack, size, nodes = structure.stack, 1, structure.nodes
    stack[0] = top
    while size:
        size -= 1
        node = stack[size]
        structure.in_use[node] = False
        if is_leaf(nodes, node):
            close_leaf(leaves, structure.leaf[node])
        else:
            stack[size], stack[size + 1] = nodes.child[node], nodes.child[node] + 1
            size += 2
        if structure.alternate[node] != NO_ALTERNATE:
            stack[size] = structure.alternate[node]
            size += 1


@kernel
def drop_alternate(structure: Structure, leaves: Leaves, node: int) -> None:
    if structure.alternate[node] != NO_ALTERNATE:
        _release(structure, leaves, structure.alternate[node])
        structure.alternate[node] = NO_ALTERNATE


@kernel
def replace_node(structure: Structure, leaves: Leaves, node: int, successor: int) -> None:
    """Put a node's alternate or child in its place, and free the rest of its subtree."""
    nodes = structure.nodes
    if structure.alternate[node] != successor:
        drop_alternate(structure, leaves, node)
    if is_leaf(nodes, node):
        close_leaf(leaves, structure.leaf[node])
    else:
        for child in range(int(nodes.child[node]), nodes.child[node] + 2):
            if child != successor:
                _release(structure, leaves, child)
    copy_node(nodes, node, successor, 0)
    structure.leaf[node] = structure.leaf[successor]
    structure.pass_share[node] = structure.pass_share[successor]
    if len(structure.errors.width):
        adwin_copy(structure.errors, node, successor)
    drop_alternate(structure, leaves, successor)
    structure.alternate[node], structure.in_use[successor] = NO_ALTERNATE, False


def outline_with_coverage(structure: Structure) -> tuple[Outline, F64]:
    """The tree without its alternates, and the share of recent examples that reach each place."""
    outline = Outline(structure.nodes, ROOT)
    coverage = np.ones(len(outline.order))
    _spread_coverage(structure.pass_share[outline.order], outline.parents, coverage)
    return outline, coverage


@kernel
def _spread_coverage(pass_shares: F64, parents: I64, coverage: F64) -> None:
    for place in range(1, len(coverage), 2):
        coverage[place] = coverage[parents[place]] * pass_shares[parents[place]]
        coverage[place + 1] = coverage[parents[place]] - coverage[place]


def prune(structure: Structure, leaves: Leaves, most: int) -> None:
    """Get down to `most` leaves: drop the alternates, then the least reached leaves."""
    if leaves.live > most:
        for node in Outline(structure.nodes, ROOT).order.tolist():
            drop_alternate(structure, leaves, node)
    while leaves.live > most:
        outline, coverage = outline_with_coverage(structure)
        place = int(np.where(outline.is_leaf, coverage, np.inf).argmin())
        parent, sibling = outline.order.item(outline.parents[place]), outline.order.item(place) ^ 1
        replace_node(structure, leaves, parent, sibling)


def remove_other_splits(structure: Structure, leaves: Leaves, kept: I64) -> None:
    """Replace each split on a feature that is not kept by the branch that missing values take."""
    nodes, features = structure.nodes, set(kept.tolist())
    while True:
        splits = np.flatnonzero(structure.in_use & ~nodes.leaf_mask())
        dropped = [node for node in splits.tolist() if nodes.feature.item(node) not in features]
        if not dropped:
            return
        for node in dropped:
            if structure.in_use[node]:
                branch = nodes.child.item(node) + (structure.pass_share.item(node) > 0.5)
                replace_node(structure, leaves, node, branch)
