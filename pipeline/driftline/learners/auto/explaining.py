"""What matters now, in words: a small tree, grown on the spot from the latest examples."""

import numpy as np

from driftline.drift.explanation import Explanation, Rule
from driftline.events.schema import Schema
from driftline.kernels.arrays import F64
from driftline.learners.auto.experts import Experts
from driftline.learners.auto.growing import Trees, grow_tree, new_grower, new_trees
from driftline.learners.auto.memory import Memory
from driftline.learners.auto.splits import ANY_NUMBER, favour
from driftline.learners.parts.wording import Conjunction, Wording, importance

_NODES = 21
_EVIDENCE = 12.0
"""A forest averages chance splits away; a reader would believe them."""
_TRIES = 48
_LONGEST, _SHORTEST = 512, 32
"""How many of the latest examples are described."""
_SLACK, _UPSET = 0.15, 4.0
"""A change shows as surprises that, less the slack over their mean, add up to an upset."""

Path = tuple[tuple[int, bool], ...]
"""The nodes above one, each with whether its test was passed."""


def explain_experts(experts: Experts, schema: Schema) -> Explanation:
    memory, classes = experts.memory, len(experts.votes)
    if not memory.seen:
        return Explanation()
    trees = new_trees(1, _NODES, _since_change(memory), _EVIDENCE, smoothing=0.0)
    trees.grow(classes)
    trees.tries = _TRIES
    grower = new_grower(len(memory.born), _NODES, seed=0)
    grower.grow(experts.scaler.categorical, classes)
    favour(grower.search, experts.short_forest.importance)
    grow_tree(grower, memory, trees, 0, 1.0)
    cells = memory.examples.cells[:, : min(memory.seen, memory.recent)]
    rules = _rules(trees, grower.masses, Wording(schema, cells.__getitem__))
    return Explanation(rules, importance(grower.gains, schema))


def _since_change(memory: Memory) -> int:
    """How many examples have come since the forest's worst run of surprises began (a CUSUM)."""
    surprises = np.roll(memory.surprises[: memory.seen], -memory.seen)
    excess = np.append(0, np.cumsum(surprises - surprises.mean() - _SLACK))
    rise = excess - np.minimum.accumulate(excess)
    if rise.max() < _UPSET:
        return _LONGEST
    start = int(excess[: rise.argmax()].argmin())
    return min(max(len(surprises) - start, _SHORTEST), _LONGEST)


def _rules(trees: Trees, masses: F64, wording: Wording) -> list[Rule]:
    """First the rules that hold the largest part of their own class, so that a rare one shows."""
    shares = trees.shares[0]
    labels, ranked = shares.argmax(axis=1).tolist(), []
    for node, path in _verdicts(trees.child[0].tolist(), labels, 0, ()):
        if path:
            label = labels[node]
            coverage, accuracy = masses.item(node) / masses.item(0), shares.item(node, label)
            rule = _conditions(trees, path, wording).rule(label, coverage, accuracy)
            ranked.append((coverage * accuracy**2 / shares.item(0, label), rule))
    return [rule for _, rule in sorted(ranked, key=lambda pair: -pair[0])]


def _verdicts(child: list[int], labels: list[int], node: int, path: Path) -> list[tuple[int, Path]]:
    """The highest nodes under `node` whose leaves all give one label."""
    if not child[node]:
        return [(node, path)]
    below = _verdicts(child, labels, child[node], (*path, (node, True)))
    below += _verdicts(child, labels, child[node] + 1, (*path, (node, False)))
    return [(node, path)] if len({labels[end] for end, _ in below}) == 1 else below


def _conditions(trees: Trees, path: Path, wording: Wording) -> Conjunction:
    conditions = Conjunction(wording)
    for node, passed in path:
        condition, high = conditions[trees.feature.item(0, node)], trees.high.item(0, node)
        if high == ANY_NUMBER:
            condition.missing = not passed
        else:
            condition.add(high, passed)
    return conditions
