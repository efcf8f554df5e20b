"""How a pattern tree changes: the best of some neighbouring trees replaces it, if a test agrees."""

import math

from driftline.kernels.arrays import F32, F64, F64x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, below, copy_into, normalise, uniform
from driftline.kernels.simd import LANES
from driftline.kernels.state import State, scratch
from driftline.learners.fuzzy.patterns import (
    AVERAGE,
    CATEGORY,
    FEATURE,
    KIND,
    ORDERED,
    RAMP,
    SLOPE,
    START,
    WEIGHT,
    Patterns,
    is_operator,
    score,
    splice,
)
from driftline.learners.fuzzy.trials import (
    Trials,
    carry_up,
    children,
    combine,
    evaluate,
    fill_term,
    improvement,
)
from driftline.learners.parts.scaling import Scaler, observe
from driftline.learners.steps import LEARN, PREDICT

_JOINS = ((ORDERED, 0.0), (ORDERED, 1.0), (AVERAGE, 0.6), (AVERAGE, 0.85), (AVERAGE, 0.0))
"""Operators for a node and a new term. The last one ignores the node, and so replaces it."""
_TUNINGS = (
    *((AVERAGE, weight) for weight in (0.0, 1.0, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9)),
    *((ORDERED, weight) for weight in (0.0, 0.2, 0.8, 1.0)),
)
"""Operators for a node's children. The first two ignore a child, and so prune it."""
_RAMP_WIDTHS = (0.2, 1.0, 3.0)
"""In standard deviations."""
_TERMS_PER_NODE = 12
_NODES_PER_MOVE = 2
_MOVES_PER_ROUND = 4
_TREES_PER_ROUND = 16
_SMALL_TREE = 5
"""A tree of at most this many nodes takes any change that helps on the testing half."""
_PRIOR = 0.02
"""The weight of the recent class mix beside the trees' scores. It breaks their ties."""


class Move(State):
    node: int
    joins: bool
    """Whether the operator joins the node to a new term, or replaces the node's own."""
    loss: float
    parts: F64x2
    """The new term, and the operator."""


class PatternTreesState(State):
    interval: int
    significance: float
    seen: int
    next_tree: int
    changes: int
    counts: F64
    """The classes in the window."""
    coverage: F64
    """With `accuracy`, of the examples that each tree scored above a half when last revised."""
    accuracy: F64
    patterns: Patterns
    trials: Trials
    scaler: Scaler
    random: Random
    draft: F64 = scratch()
    move: Move = scratch()


@kernel
def _draw_term(state: PatternTreesState, root: int) -> bool:
    """Draft a term around an example that the tree gets wrong, unless that cell is missing."""
    trials, random, draft = state.trials, state.random, state.draft
    example, worst = 0, -1.0
    for _ in range(8):
        i = below(random, trials.held)
        error = (
            abs(trials.values[root, i] - trials.targets[i]) * trials.weights[i] * uniform(random)
        )
        if error > worst:
            example, worst = i, error
    feature = below(random, len(state.scaler.categorical))
    value, sign = trials.cells[feature, example], 1.0 - 2 * below(random, 2)
    draft[KIND], draft[FEATURE], draft[START], draft[SLOPE] = CATEGORY, feature, value, sign
    if not state.scaler.categorical[feature]:
        width = _RAMP_WIDTHS[below(random, len(_RAMP_WIDTHS))]
        draft[KIND], draft[SLOPE] = RAMP, sign * state.scaler.inverse[feature] / width
        draft[START] = value - uniform(random) / draft[SLOPE]
    return math.isfinite(draft[START])


@kernel
def _apply_operator(
    trials: Trials, nodes: F64x2, node: int, joins: bool, operator: tuple[float, float], half: int
) -> float:
    """The tree's error with `operator` over the node and `term`, or over the node's children."""
    a, b = trials.values[node], trials.term
    if not joins:
        left, right = children(trials, node)
        a, b = trials.values[left], trials.values[right]
    combine(operator[0], operator[1], a, b, trials.outcome, half)
    return carry_up(trials, nodes, node, half)


@kernel
def _search_node(state: PatternTreesState, nodes: F64x2, node: int, full: bool) -> None:
    """Keep the best neighbour that differs from the tree at `node`."""
    trials, move = state.trials, state.move
    for draw in range(_TERMS_PER_NODE + is_operator(nodes[node])):
        joins = draw < _TERMS_PER_NODE
        if joins:
            if not _draw_term(state, len(nodes) - 1):
                continue
            fill_term(trials, state.draft, trials.term)
        count = len(_JOINS) if joins else len(_TUNINGS)
        for i in range(count - 1 if joins and full else 0, count):
            operator = _JOINS[i] if joins else _TUNINGS[i]
            loss = _apply_operator(trials, nodes, node, joins, operator, trials.half)
            if loss < move.loss:
                move.node, move.joins, move.loss = node, joins, loss
                copy_into(move.parts[0], state.draft)
                move.parts[1, KIND], move.parts[1, WEIGHT] = operator


@inlined
def _drops_left(move: Move) -> bool:
    return bool(move.parts[1, KIND] == AVERAGE and move.parts[1, WEIGHT] == 0)


@inlined
def _drops_right(move: Move) -> bool:
    return bool(move.parts[1, KIND] == AVERAGE and move.parts[1, WEIGHT] == 1)


@kernel
def _passes(state: PatternTreesState, nodes: F64x2) -> bool:
    """Test the move on the half that did not pick it. A pruning need only do no harm."""
    trials, move, half = state.trials, state.move, 1 - state.trials.half
    if move.joins:
        fill_term(trials, move.parts[0], trials.term)
    operator = move.parts[1, KIND], move.parts[1, WEIGHT]
    _apply_operator(trials, nodes, move.node, move.joins, operator, half)
    lead = improvement(trials, len(nodes) - 1, half)
    if not move.joins and (_drops_left(move) or _drops_right(move)):
        return lead >= 0
    return lead > (state.significance if len(nodes) > _SMALL_TREE else 0.5)


@kernel
def _make_move(state: PatternTreesState, tree: int) -> None:
    patterns, move, node = state.patterns, state.move, state.move.node
    first, nothing = state.trials.first, move.parts[:0]
    if move.joins and _drops_left(move):
        splice(patterns, tree, first[node], node + 1, move.parts[:1])
    elif move.joins:
        splice(patterns, tree, node + 1, node + 1, move.parts)
    elif _drops_right(move):
        splice(patterns, tree, first[node - 1], node + 1, nothing)
    elif _drops_left(move):
        splice(patterns, tree, node, node + 1, nothing)
        splice(patterns, tree, first[node], first[node - 1], nothing)
    else:
        splice(patterns, tree, node, node + 1, move.parts[1:])
    state.changes += 1


@kernel
def _set_targets(state: PatternTreesState, tree: int) -> None:
    """One class stands against all others, so its examples weigh as much as theirs would."""
    trials = state.trials
    for i in range(trials.held):
        trials.targets[i] = trials.labels[i] == tree
        trials.weights[i] = len(state.counts) - 1 if trials.labels[i] == tree else 1


@kernel
def _summarise(state: PatternTreesState, tree: int, root: int) -> None:
    trials, covered, right = state.trials, 0, 0.0
    for i in range(trials.held):
        if trials.values[root, i] > 0.5:
            covered, right = covered + 1, right + trials.targets[i]
    state.coverage[tree], state.accuracy[tree] = covered / trials.held, right / max(covered, 1)


@kernel
def _revise(state: PatternTreesState, tree: int) -> None:
    """Make moves until one fails its test."""
    patterns, trials = state.patterns, state.trials
    _set_targets(state, tree)
    for moves in range(_MOVES_PER_ROUND + 1):
        nodes = patterns.nodes[tree][: patterns.sizes[tree]]
        evaluate(trials, nodes)
        if moves == _MOVES_PER_ROUND:
            break
        trials.half, state.move.loss = below(state.random, 2), math.inf
        full = len(nodes) == patterns.nodes.shape[1]
        # The root is always tried: after a drift, the whole tree may have to go.
        for draw in range(_NODES_PER_MOVE):
            node = below(state.random, len(nodes)) if draw else len(nodes) - 1
            _search_node(state, nodes, node, full)
        if state.move.loss == math.inf or not _passes(state, nodes):
            break
        _make_move(state, tree)
    _summarise(state, tree, patterns.sizes[tree] - 1)


@kernel
def _add_example(state: PatternTreesState, x: F64, y: int) -> None:
    trials, place = state.trials, state.seen % len(state.trials.labels)
    observe(state.scaler, x)
    if place < trials.held:
        state.counts[trials.labels[place]] -= 1
    for feature in range(len(x)):
        trials.cells[feature, place] = x[feature]
    trials.labels[place] = y
    trials.held = max(trials.held, place + 1)
    state.counts[y] += 1
    state.seen += 1


@kernel
def _predict(state: PatternTreesState, x: F64, proba: F64) -> None:
    """Two classes share one tree, which is the second's."""
    for y in range(1 if len(proba) == 2 else 0, len(proba)):
        proba[y] = score(state.patterns, y, x)
    if len(proba) == 2:
        proba[0] = 1 - proba[1]
    for y in range(len(proba)):
        proba[y] = max(proba[y], 0.0) + _PRIOR * state.counts[y] / max(state.trials.held, 1)
    normalise(proba)


@kernel
def step(state: PatternTreesState, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    if op & PREDICT:
        _predict(state, x, proba)
    if not op & LEARN:
        return
    _add_example(state, x, y)
    classes, young = len(state.counts), state.seen < len(state.trials.labels)
    if state.seen % (2 * LANES if young else state.interval) or classes < 2 or not len(x):
        return
    for _ in range(1 if classes == 2 else min(classes, _TREES_PER_ROUND)):
        state.next_tree = 1 if classes == 2 else (state.next_tree + 1) % classes
        if state.counts[state.next_tree] or classes == 2:
            _revise(state, state.next_tree)
