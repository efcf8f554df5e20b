"""The shape of a tree: binary tests, each node with an error detector and perhaps an alternate."""

import math

import numpy as np

from driftline.drift.adwin import Adwin, adwin_copy, adwin_reset, grow_adwin
from driftline.kernels.arrays import F64, I64, Flags, U64x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import copy_into
from driftline.kernels.state import State
from driftline.learners.trees.categories import SET_WORDS, is_member
from driftline.learners.trees.leaves import Leaves, close_leaf

ROOT = 0
NO_ALTERNATE = 0
INNER = -1
_TRAFFIC_RATE = 1 / 256
_SHAPE = (
    "in_use",
    "leaf",
    "feature",
    "threshold",
    "left",
    "right",
    "left_share",
    "gain",
    "alternate",
    "stack",
)
_TRIALS = ("wins", "losses", "trial")


class Nodes(State):
    in_use: Flags
    leaf: I64
    """The node's place in `Leaves`, or `INNER`."""
    feature: I64
    threshold: F64
    """Values up to this go left. If it is NaN, the categories in `members` do."""
    members: U64x2
    left: I64
    right: I64
    left_share: F64
    """Of recent examples. Missing values follow the larger share."""
    gain: F64
    errors: Adwin
    alternate: I64
    wins: F64
    """With `losses`, a fading count of examples that only the alternate got right, or wrong."""
    losses: F64
    trial: I64
    """Examples since the alternate started."""
    stack: I64


def resize_nodes(nodes: Nodes, size: int, nominal: bool, adaptive: bool) -> None:
    if size > len(nodes.in_use):
        for name in _SHAPE + _TRIALS * adaptive:
            setattr(nodes, name, grown(getattr(nodes, name), size))
        if adaptive:
            grow_adwin(nodes.errors, size)
    if nominal and len(nodes.members) < len(nodes.in_use):
        nodes.members = grown(nodes.members, (len(nodes.in_use), SET_WORDS))


@inlined
def _goes_left(nodes: Nodes, node: np.uint64, x: F64) -> bool:
    value, threshold = x[np.uint64(nodes.feature[node])], nodes.threshold[node]
    if math.isnan(value):
        return bool(nodes.left_share[node] > 0.5)
    if math.isnan(threshold):
        return is_member(nodes.members[node], int(value))
    return bool(value <= threshold)


@inlined
def descend(nodes: Nodes, top: int, x: F64, path: I64) -> int:
    """Fill `path` from `top` down to a leaf, and return its last position."""
    node, depth, leaf = np.uint64(top), 0, nodes.leaf
    path[0] = node
    while leaf[node] == INNER:
        node = np.uint64(nodes.left[node] if _goes_left(nodes, node, x) else nodes.right[node])
        depth += 1
        path[depth] = node
    return depth


@inlined
def count_traffic(nodes: Nodes, path: I64, last: int) -> None:
    left, left_share = nodes.left, nodes.left_share
    for depth in range(last):
        node = np.uint64(path[depth])
        left_share[node] += ((left[node] == path[depth + 1]) - left_share[node]) * _TRAFFIC_RATE


@kernel
def open_node(nodes: Nodes, leaf: int) -> int:
    node = 0
    while nodes.in_use[node]:
        node += 1
    nodes.in_use[node] = True
    nodes.leaf[node] = leaf
    nodes.alternate[node] = NO_ALTERNATE
    if len(nodes.errors.width):
        adwin_reset(nodes.errors, node)
    return node


@kernel
def release(nodes: Nodes, leaves: Leaves, top: int) -> None:
    """Free a subtree, with its alternates."""
    stack, size = nodes.stack, 1
    stack[0] = top
    while size:
        size -= 1
        node = stack[size]
        nodes.in_use[node] = False
        if nodes.leaf[node] == INNER:
            stack[size], stack[size + 1] = nodes.left[node], nodes.right[node]
            size += 2
        else:
            close_leaf(leaves, nodes.leaf[node])
        if nodes.alternate[node] != NO_ALTERNATE:
            stack[size] = nodes.alternate[node]
            size += 1


@kernel
def drop_alternate(nodes: Nodes, leaves: Leaves, node: int) -> None:
    if nodes.alternate[node] != NO_ALTERNATE:
        release(nodes, leaves, nodes.alternate[node])
        nodes.alternate[node] = NO_ALTERNATE


@kernel
def promote(nodes: Nodes, leaves: Leaves, node: int, heir: int) -> None:
    """Put `heir`, an alternate or a child, in the place of `node`, and free the rest."""
    if nodes.leaf[node] == INNER:
        for below in (nodes.left[node], nodes.right[node]):
            if below != heir:
                release(nodes, leaves, below)
    else:
        close_leaf(leaves, nodes.leaf[node])
    nodes.leaf[node], nodes.feature[node] = nodes.leaf[heir], nodes.feature[heir]
    nodes.left[node], nodes.right[node] = nodes.left[heir], nodes.right[heir]
    nodes.threshold[node], nodes.gain[node] = nodes.threshold[heir], nodes.gain[heir]
    nodes.left_share[node] = nodes.left_share[heir]
    if math.isnan(nodes.threshold[heir]):
        copy_into(nodes.members[node], nodes.members[heir])
    if len(nodes.errors.width):
        adwin_copy(nodes.errors, node, heir)
    nodes.alternate[node] = NO_ALTERNATE
    nodes.in_use[heir] = False


@kernel
def survey(nodes: Nodes, order: I64, parents: I64, reach: F64) -> int:
    """List the nodes breadth first, alternates aside, and return how many there are.

    For each, `parents` has its parent's place in `order`, and `reach` its share of the examples.
    """
    order[0], parents[0], reach[0] = ROOT, -1, 1.0
    place, size = 0, 1
    while place < size:
        node = order[place]
        if nodes.leaf[node] == INNER:
            order[size], order[size + 1] = nodes.left[node], nodes.right[node]
            parents[size] = parents[size + 1] = place
            reach[size] = reach[place] * nodes.left_share[node]
            reach[size + 1] = reach[place] - reach[size]
            size += 2
        place += 1
    return size


def surveyed(nodes: Nodes) -> tuple[I64, I64, F64]:
    order, parents = np.empty((2, len(nodes.in_use)), np.int64)
    reach = np.empty(len(order))
    size = survey(nodes, order, parents, reach) if len(order) else 0
    return order[:size], parents[:size], reach[:size]


def prune(nodes: Nodes, leaves: Leaves, most: int) -> None:
    """Get down to `most` leaves: drop the alternates, then the least reached leaves."""
    if leaves.live > most:
        for node in surveyed(nodes)[0].tolist():
            drop_alternate(nodes, leaves, node)
    while leaves.live > most:
        order, parents, reach = surveyed(nodes)
        place = int(np.where(nodes.leaf[order] == INNER, np.inf, reach).argmin())
        parent = int(order[parents[place]])
        promote(nodes, leaves, parent, int(nodes.left[parent] + nodes.right[parent] - order[place]))
