"""Scores a change to one node of a tree on a window of recent examples, sixteen at a time.

Blocks of sixteen take turns: one half of the window picks a change, and the other tests it.
"""

import math

from driftline.kernels.arrays import F32, F64, I64, F32x2, F64x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import LANES, least, load, most, splat, store, total
from driftline.kernels.state import State, scratch
from driftline.learners.fuzzy.patterns import (
    CONSTANT,
    FEATURE,
    KIND,
    ORDERED,
    SLOPE,
    START,
    WEIGHT,
    is_operator,
    membership,
)


class Trials(State):
    cells: F64x2
    """The window, by feature and example."""
    labels: I64
    held: int
    half: int = scratch()
    """Which half of the blocks picks: 0 or 1."""
    targets: F32 = scratch()
    """1 for the examples of the class at hand."""
    weights: F32 = scratch()
    """The weight of each example's squared error."""
    values: F32x2 = scratch()
    """The value of each node of the tree at hand, for each example."""
    parent: I64 = scratch()
    first: I64 = scratch()
    """Where each node's subtree starts."""
    term: F32 = scratch()
    outcome: F32 = scratch()
    """The values of a changed node, and after `carry_up` those of the root."""


@inlined
def children(trials: Trials, node: int) -> tuple[int, int]:
    return int(trials.first[node - 1] - 1), node - 1


@kernel
def fill_term(trials: Trials, term: F64, out: F32) -> None:
    kind, start, slope = term[KIND], term[START], term[SLOPE]
    cells = trials.cells[0 if kind == CONSTANT else int(term[FEATURE])]
    for i in range(len(out)):
        out[i] = membership(kind, start, slope, cells[i])


@kernel
def combine(kind: float, weight: float, left: F32, right: F32, out: F32, half: int) -> None:
    """Apply an operator to one half of the blocks."""
    share = splat(weight)
    for i in range(half * LANES, len(out), 2 * LANES):
        a, b = load(left, i), load(right, i)
        if kind == ORDERED:
            a, b = most(a, b), least(a, b)
        store(out, i, b + share * (a - b))


@kernel
def evaluate(trials: Trials, nodes: F64x2) -> None:
    """Make `nodes` the tree at hand."""
    values = trials.values
    for i in range(len(nodes)):
        trials.first[i], trials.parent[i] = i, -1
        if is_operator(nodes[i]):
            left, right = children(trials, i)
            trials.first[i] = trials.first[left]
            trials.parent[left] = trials.parent[right] = i
            for half in range(2):
                kind, weight = nodes[i, KIND], nodes[i, WEIGHT]
                combine(kind, weight, values[left], values[right], values[i], half)
        else:
            fill_term(trials, nodes[i], values[i])


@kernel
def carry_up(trials: Trials, nodes: F64x2, node: int, half: int) -> float:
    """The tree's squared error on one half, if `node` had the values in `outcome`."""
    outcome = trials.outcome
    while trials.parent[node] >= 0:
        parent = trials.parent[node]
        left, right = children(trials, parent)
        a = outcome if node == left else trials.values[left]
        b = outcome if node == right else trials.values[right]
        combine(nodes[parent, KIND], nodes[parent, WEIGHT], a, b, outcome, half)
        node = parent
    loss = splat(0.0)
    for i in range(half * LANES, len(outcome), 2 * LANES):
        error = load(outcome, i) - load(trials.targets, i)
        loss += error * error * load(trials.weights, i)
    return float(total(loss))


@kernel
def improvement(trials: Trials, root: int, half: int) -> float:
    """By how many standard errors `outcome` beats the tree at hand: a paired t-test."""
    size, gains, squares = 0, 0.0, 0.0
    for i in range(trials.held):
        if i // LANES % 2 == half:
            old = trials.values[root, i] - trials.targets[i]
            new = trials.outcome[i] - trials.targets[i]
            gain = (old * old - new * new) * trials.weights[i]
            size, gains, squares = size + 1, gains + gain, squares + gain * gain
    return gains / math.sqrt(squares - gains * gains / max(size, 1) + 1e-9)
