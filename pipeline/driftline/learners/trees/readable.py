"""A tree in words: its paths as rules, and the features that it leans on."""

import math

import numpy as np

from driftline.drift.explanation import Explanation, Rule
from driftline.events.schema import Feature, Schema
from driftline.kernels.arrays import F64, I64
from driftline.learners.trees.growth import Tree
from driftline.learners.trees.nodes import INNER, Nodes, surveyed

_RULES = 12
_FEATURES = 16
_NAMED_VALUES = 5


class Condition:
    """All that a path asks of one feature."""

    def __init__(self, feature: Feature) -> None:
        self.feature = feature
        self.above, self.up_to = -math.inf, math.inf
        self.codes = -1
        """A bit set of the categories allowed. A negative one allows all but a few."""

    def narrow(self, nodes: Nodes, node: int, left: bool) -> None:
        if self.feature.categorical:
            members = int.from_bytes(nodes.members[node].astype("<u8").tobytes(), "little")
            self.codes &= members if left else ~members
        elif left:
            self.up_to = min(self.up_to, nodes.threshold.item(node))
        else:
            self.above = max(self.above, nodes.threshold.item(node))

    def __str__(self) -> str:
        name = self.feature.name
        if self.feature.categorical:
            return f"{name} {self._categories()}"
        if self.above == -math.inf:
            return f"{name} <= {_number(self.up_to)}"
        if self.up_to == math.inf:
            return f"{name} > {_number(self.above)}"
        return f"{_number(self.above)} < {name} <= {_number(self.up_to)}"

    def _categories(self) -> str:
        excluded = self.codes < 0
        codes, names = ~self.codes if excluded else self.codes, list[str]()
        while codes and len(names) < _NAMED_VALUES:
            names.append(self.feature.category((codes & -codes).bit_length() - 1))
            codes &= codes - 1
        if len(names) == 1:
            return f"{'!=' if excluded else '='} {names[0]}"
        more = f" and {codes.bit_count()} more" if codes else ""
        return f"{'not in' if excluded else 'in'} {{{', '.join(names)}{more}}}"


def _number(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def describe_tree(tree: Tree, schema: Schema) -> Explanation:
    if not tree.leaves.classes:
        return Explanation()
    order, parents, reach = surveyed(tree.nodes)
    return Explanation(
        _rules(tree, schema, order, parents, reach), _importance(tree, schema, order, reach)
    )


def _rules(tree: Tree, schema: Schema, order: I64, parents: I64, reach: F64) -> list[Rule]:
    """The leaves that hold the largest part of their own class, so that a rare class shows."""
    nodes, classes = tree.nodes, tree.leaves.classes
    if len(order) == 1:
        return []
    places = np.flatnonzero(nodes.leaf[order] != INNER)
    counts = tree.leaves.counts[nodes.leaf[order[places]], :classes]
    labels, purity = counts.argmax(axis=1), counts.max(axis=1) / counts.sum(axis=1)
    held = reach[places] * purity
    telling = held / (np.bincount(labels, held)[labels] + 1e-12) * purity
    rules = []
    for i in np.argsort(-telling, kind="stable")[:_RULES].tolist():
        conditions = _path(nodes, schema, order, parents, places.item(i))
        text, names = " and ".join(map(str, conditions)), [c.feature.name for c in conditions]
        label = schema.classes[labels.item(i)]
        rules.append(Rule(text, label, reach.item(places[i]), purity.item(i), tuple(names)))
    return rules


def _path(nodes: Nodes, schema: Schema, order: I64, parents: I64, place: int) -> list[Condition]:
    """The conditions that lead to a node, from the root down."""
    conditions: dict[int, Condition] = {}
    while place:
        # Siblings are listed in pairs after the root, the left one first.
        left, place = place % 2 == 1, parents.item(place)
        node = order.item(place)
        feature = nodes.feature.item(node)
        condition = conditions.pop(feature, None) or Condition(schema.features[feature])
        condition.narrow(nodes, node, left)
        conditions[feature] = condition
    return list(conditions.values())[::-1]


def _importance(tree: Tree, schema: Schema, order: I64, reach: F64) -> dict[str, float]:
    """Information gain times traffic, over the splits and each leaf's best candidate."""
    nodes, leaves, leaf = tree.nodes, tree.leaves, tree.nodes.leaf[order]
    features = np.where(leaf == INNER, nodes.feature[order], leaves.best_feature[leaf])
    gains = np.where(leaf == INNER, nodes.gain[order], leaves.best_gain[leaf])
    weights = np.bincount(features, gains * reach)
    total = float(weights.sum())
    top = np.argsort(-weights, kind="stable")[:_FEATURES].tolist()
    return {schema.features[f].name: weights.item(f) / total for f in top if weights[f] > 0}


def tree_gauges(tree: Tree) -> dict[str, float]:
    order, parents, _ = surveyed(tree.nodes)
    depth, place = 0, len(order) - 1
    while place > 0:
        depth, place = depth + 1, parents.item(place)
    return {
        "nodes": len(order),
        "leaves": (len(order) + 1) // 2,
        "depth": depth,
        "replacements": tree.replacements,
    }
