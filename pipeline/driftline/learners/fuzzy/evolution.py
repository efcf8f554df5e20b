"""How a pattern tree changes: the best of some neighbouring trees replaces it, if a test agrees."""

import math

from driftline.kernels.arrays import F32, F64, F64x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, below, copy_into, normalise, uniform
from driftline.kernels.simd import LANES
from driftline.kernels.state import State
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
_SEEDLING = 5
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


class Forest(State):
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
    draft: F64
    move: Move


@kernel
def _draw_term(forest: Forest, root: int) -> bool:
    """Draft a term around an example that the tree gets wrong, unless that cell is missing."""
    trials, random, draft = forest.trials, forest.random, forest.draft
    example, worst = 0, -1.0
    for _ in range(8):
        i = below(random, trials.held)
        error = abs(trials.values[root, i] - trials.wanted[i]) * trials.stakes[i] * uniform(random)
        if error > worst:
            example, worst = i, error
    feature = below(random, len(forest.scaler.categorical))
    value, sign = trials.cells[feature, example], 1.0 - 2 * below(random, 2)
    draft[KIND], draft[FEATURE], draft[START], draft[SLOPE] = CATEGORY, feature, value, sign
    if not forest.scaler.categorical[feature]:
        width = _RAMP_WIDTHS[below(random, len(_RAMP_WIDTHS))]
        draft[KIND], draft[SLOPE] = RAMP, sign * forest.scaler.inverse[feature] / width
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
def _search_node(forest: Forest, nodes: F64x2, node: int, full: bool) -> None:
    """Keep the best neighbour that differs from the tree at `node`."""
    trials, move = forest.trials, forest.move
    for draw in range(_TERMS_PER_NODE + is_operator(nodes[node])):
        joins = draw < _TERMS_PER_NODE
        if joins:
            if not _draw_term(forest, len(nodes) - 1):
                continue
            fill_term(trials, forest.draft, trials.term)
        count = len(_JOINS) if joins else len(_TUNINGS)
        for i in range(count - 1 if joins and full else 0, count):
            operator = _JOINS[i] if joins else _TUNINGS[i]
            loss = _apply_operator(trials, nodes, node, joins, operator, trials.half)
            if loss < move.loss:
                move.node, move.joins, move.loss = node, joins, loss
                copy_into(move.parts[0], forest.draft)
                move.parts[1, KIND], move.parts[1, WEIGHT] = operator


@inlined
def _drops_left(move: Move) -> bool:
    return bool(move.parts[1, KIND] == AVERAGE and move.parts[1, WEIGHT] == 0)


@inlined
def _drops_right(move: Move) -> bool:
    return bool(move.parts[1, KIND] == AVERAGE and move.parts[1, WEIGHT] == 1)


@kernel
def _passes(forest: Forest, nodes: F64x2) -> bool:
    """Test the move on the half that did not pick it. A pruning need only do no harm."""
    trials, move, half = forest.trials, forest.move, 1 - forest.trials.half
    if move.joins:
        fill_term(trials, move.parts[0], trials.term)
    operator = move.parts[1, KIND], move.parts[1, WEIGHT]
    _apply_operator(trials, nodes, move.node, move.joins, operator, half)
    lead = improvement(trials, len(nodes) - 1, half)
    if not move.joins and (_drops_left(move) or _drops_right(move)):
        return lead >= 0
    return lead > (forest.significance if len(nodes) > _SEEDLING else 0.5)


@kernel
def _make_move(forest: Forest, tree: int) -> None:
    patterns, move, node = forest.patterns, forest.move, forest.move.node
    first, nothing = forest.trials.first, move.parts[:0]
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
    forest.changes += 1


@kernel
def _take_class(forest: Forest, tree: int) -> None:
    """One class stands against all others, so its examples weigh as much as theirs would."""
    trials = forest.trials
    for i in range(trials.held):
        trials.wanted[i] = trials.labels[i] == tree
        trials.stakes[i] = len(forest.counts) - 1 if trials.labels[i] == tree else 1


@kernel
def _summarise(forest: Forest, tree: int, root: int) -> None:
    trials, covered, right = forest.trials, 0, 0.0
    for i in range(trials.held):
        if trials.values[root, i] > 0.5:
            covered, right = covered + 1, right + trials.wanted[i]
    forest.coverage[tree], forest.accuracy[tree] = covered / trials.held, right / max(covered, 1)


@kernel
def _revise(forest: Forest, tree: int) -> None:
    """Make moves until one fails its test."""
    patterns, trials = forest.patterns, forest.trials
    _take_class(forest, tree)
    for moves in range(_MOVES_PER_ROUND + 1):
        nodes = patterns.nodes[tree][: patterns.sizes[tree]]
        evaluate(trials, nodes)
        if moves == _MOVES_PER_ROUND:
            break
        trials.half, forest.move.loss = below(forest.random, 2), math.inf
        full = len(nodes) == patterns.nodes.shape[1]
        # The root is always tried: after a drift, the whole tree may have to go.
        for draw in range(_NODES_PER_MOVE):
            node = below(forest.random, len(nodes)) if draw else len(nodes) - 1
            _search_node(forest, nodes, node, full)
        if forest.move.loss == math.inf or not _passes(forest, nodes):
            break
        _make_move(forest, tree)
    _summarise(forest, tree, patterns.sizes[tree] - 1)


@kernel
def _remember(forest: Forest, x: F64, y: int) -> None:
    trials, place = forest.trials, forest.seen % len(forest.trials.labels)
    observe(forest.scaler, x)
    if place < trials.held:
        forest.counts[trials.labels[place]] -= 1
    for feature in range(len(x)):
        trials.cells[feature, place] = x[feature]
    trials.labels[place] = y
    trials.held = max(trials.held, place + 1)
    forest.counts[y] += 1
    forest.seen += 1


@kernel
def _predict(forest: Forest, x: F64, proba: F64) -> None:
    """Two classes share one tree, which is the second's."""
    for y in range(1 if len(proba) == 2 else 0, len(proba)):
        proba[y] = score(forest.patterns, y, x)
    if len(proba) == 2:
        proba[0] = 1 - proba[1]
    for y in range(len(proba)):
        proba[y] = max(proba[y], 0.0) + _PRIOR * forest.counts[y] / max(forest.trials.held, 1)
    normalise(proba)


@kernel
def forest_step(forest: Forest, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    if op & PREDICT:
        _predict(forest, x, proba)
    if not op & LEARN:
        return
    _remember(forest, x, y)
    classes, young = len(forest.counts), forest.seen < len(forest.trials.labels)
    if forest.seen % (2 * LANES if young else forest.interval) or classes < 2 or not len(x):
        return
    for _ in range(1 if classes == 2 else min(classes, _TREES_PER_ROUND)):
        forest.next_tree = 1 if classes == 2 else (forest.next_tree + 1) % classes
        if forest.counts[forest.next_tree] or classes == 2:
            _revise(forest, forest.next_tree)
