"""Pattern trees as rows of nodes in postfix order, and their value for an example."""

from driftline.kernels.arrays import F64, I64, F64x2, F64x3
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import copy_into
from driftline.kernels.state import State, scratch

KIND, FEATURE, START, SLOPE, WEIGHT = range(5)
FIELDS = 5
"""The fields of a node. A term has `FEATURE`, `START` and `SLOPE`; an operator has `WEIGHT`."""

CONSTANT, RAMP, CATEGORY, AVERAGE, ORDERED = 0.0, 1.0, 2.0, 3.0, 4.0
"""The kinds of node.

- `CONSTANT` is `START`.
- `RAMP` climbs from 0 at `START` by `SLOPE` a unit, up to 1.
- `CATEGORY` is 1 for the code `START`; with a negative `SLOPE`, for every other code.
- `AVERAGE` gives `WEIGHT` to its left child and the rest to its right.
- `ORDERED` gives `WEIGHT` to its larger child: 0 is the minimum, and 1 the maximum.
"""


class Patterns(State):
    nodes: F64x3
    """By class, node and field. A tree's root is its last node."""
    sizes: I64
    stack: F64 = scratch()


def keep_terms(patterns: Patterns, kept: I64) -> None:
    """Prune the terms of all other features. An operator gives way to its remaining child."""
    positions = {old: new for new, old in enumerate(kept.tolist())}
    undecided = [CONSTANT, 0, 0.5 if len(patterns.sizes) <= 2 else 0, 0, 0]
    for tree, size in enumerate(patterns.sizes):
        subtrees: list[list[list[float]]] = []
        for node in patterns.nodes[tree, :size].tolist():
            if node[KIND] >= AVERAGE:
                left, right = subtrees[-2:]
                subtrees[-2:] = [[*left, *right, node] if left and right else left or right]
            else:
                node[FEATURE] = positions.get(node[FEATURE], -1)
                subtrees.append([node] if node[KIND] == CONSTANT or node[FEATURE] >= 0 else [])
        nodes = subtrees[0] or [undecided]
        patterns.nodes[tree, : len(nodes)], patterns.sizes[tree] = nodes, len(nodes)


@inlined
def is_operator(node: F64) -> bool:
    return bool(node[KIND] >= AVERAGE)


@inlined
def membership(kind: float, start: float, slope: float, value: float) -> float:
    """How far a value belongs to a term. A missing value half does."""
    if kind == CONSTANT:
        return start
    if value != value:
        return 0.5
    if kind == RAMP:
        return min(max((value - start) * slope, 0.0), 1.0)
    return 1.0 if (value == start) == (slope > 0) else 0.0


@kernel
def score(patterns: Patterns, tree: int, x: F64) -> float:
    stack, top = patterns.stack, 0
    for i in range(patterns.sizes[tree]):
        node = patterns.nodes[tree, i]
        if is_operator(node):
            top -= 1
            left, right = stack[top - 1], stack[top]
            if node[KIND] == ORDERED:
                left, right = max(left, right), min(left, right)
            stack[top - 1] = right + node[WEIGHT] * (left - right)
        else:
            value = 0.0 if node[KIND] == CONSTANT else x[int(node[FEATURE])]
            stack[top] = membership(node[KIND], node[START], node[SLOPE], value)
            top += 1
    return float(stack[0])


@kernel
def splice(patterns: Patterns, tree: int, start: int, stop: int, new: F64x2) -> None:
    """`nodes[start:stop] = new`, as in a list."""
    nodes, size = patterns.nodes[tree], patterns.sizes[tree]
    shift = len(new) - (stop - start)
    for step in range(size - stop):
        source = size - 1 - step if shift > 0 else stop + step
        copy_into(nodes[source + shift], nodes[source])
    for i in range(len(new)):
        copy_into(nodes[start + i], new[i])
    patterns.sizes[tree] += shift
