"""Explain `auto` by one small tree, grown on request from the latest examples."""

from copy import copy

import numpy as np

from driftline.drift.explanation import Explanation, Rule
from driftline.events.schema import Schema
from driftline.kernels.arrays import F64, Flags
from driftline.learners.auto.experts import Experts
from driftline.learners.auto.memory import ExampleMemory
from driftline.learners.auto.random_forest import RARE, RandomForest, regrow
from driftline.learners.parts.wording import Wording, importance
from driftline.learners.trees.forest import Forest, new_forest
from driftline.learners.trees.grower import new_grower
from driftline.learners.trees.rules import Outline
from driftline.learners.trees.splits import new_split_finder

_NODES = 21
_CAUTION = 11.0
"""Higher than in the forests: they average chance splits away, but a reader would believe them."""
_MAX_FEATURES, _REFINEMENTS = 48, 3
_LONGEST, _SHORTEST = 512, 32
"""How many of the latest examples are described."""
_CLOCK_DISTANCE = 0.25
"""Between two cumulative distributions."""
_CUSUM_SLACK, _CUSUM_THRESHOLD = 0.15, 4.0


def explain_experts(experts: Experts, schema: Schema) -> Explanation:
    memory, classes = experts.memory, len(experts.votes)
    if not memory.seen:
        return Explanation()
    finder = new_split_finder(len(memory.arrivals), _CAUTION, _REFINEMENTS, seed=0)
    finder.grow(experts.scaler.categorical, classes, _MAX_FEATURES)
    tree, grower = new_forest(1, _NODES), new_grower(finder, _NODES, _NODES)
    forest = RandomForest(trees=tree, horizon=_examples_since_change(memory), smoothing=0.0)
    forest.importance = experts.short_forest.importance.copy()
    tree.grow(classes)
    regrow(forest, grower, _without_clocks(memory, forest.horizon, experts.scaler.categorical), 1.0)
    cells = memory.examples.cells[:, : min(memory.seen, memory.recent)]
    rules = _rules(tree, grower.weights, Wording(schema, cells.__getitem__))
    return Explanation(rules, importance(np.bincount(tree.nodes.feature, tree.nodes.gain), schema))


def _without_clocks(memory: ExampleMemory, horizon: int, categorical: Flags) -> ExampleMemory:
    """A rare class is drawn from further back, so a number that tells the time would split it off.

    Those are the numbers that, within the commonest class, tell recent examples from older ones.
    """
    examples, shares = memory.examples, memory.class_shares
    slots = np.flatnonzero(examples.labels[: examples.end] == shares.argmax())
    is_recent = memory.seen - memory.arrivals[slots] <= horizon
    if shares.min() * len(shares) >= RARE or is_recent.all() or not is_recent.any():
        return memory
    recent, older = examples.cells[:, slots[is_recent]], examples.cells[:, slots[~is_recent]]
    cuts = np.sort(recent, axis=1)[:, np.linspace(0, recent.shape[1] - 1, 5).astype(int), None]
    gaps = (recent[:, None] <= cuts).mean(axis=2) - (older[:, None] <= cuts).mean(axis=2)
    is_clock = (np.abs(gaps).max(axis=1) > _CLOCK_DISTANCE) & ~categorical
    memory = copy(memory)
    memory.examples = copy(examples)
    memory.examples.cells = np.where(is_clock[:, None], np.nan, examples.cells)
    return memory


def _examples_since_change(memory: ExampleMemory) -> int:
    """How many examples have come since the worst run of errors began, by a CUSUM."""
    errors = np.roll(memory.errors[: memory.seen], -memory.seen)
    excess = np.append(0, np.cumsum(errors - errors.mean() - _CUSUM_SLACK))
    rise = excess - np.minimum.accumulate(excess)
    if rise.max() < _CUSUM_THRESHOLD:
        return _LONGEST
    start = int(excess[: rise.argmax()].argmin())
    return min(max(len(errors) - start, _SHORTEST), _LONGEST)


def _rules(tree: Forest, weights: F64, wording: Wording) -> list[Rule]:
    """A rule for each largest subtree whose leaves agree.

    Those that cover most of their own class come first, so that a rare class shows.
    """
    outline, shares, ranked = Outline(tree.nodes, 0), tree.values, []
    labels, parents = shares[outline.order].argmax(axis=1).tolist(), outline.parents.tolist()
    for place in range(len(labels) - 2, 0, -2):
        labels[parents[place]] = labels[place] if labels[place] == labels[place + 1] else None
    for place, node in enumerate(outline.order.tolist()):
        if place and (label := labels[place]) is not None and labels[parents[place]] is None:
            coverage, accuracy = weights.item(node) / weights.item(0), shares.item(node, label)
            rule = outline.conditions(place, wording).rule(label, coverage, min(accuracy, 1.0))
            ranked.append((coverage * accuracy**2 / shares.item(0, label), rule))
    return [rule for _, rule in sorted(ranked, key=lambda pair: -pair[0])]
