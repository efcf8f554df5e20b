"""A tree in words: its paths as rules, and the features that it leans on."""

from functools import partial

import numpy as np

from driftline.drift.explanation import Explanation, Rule
from driftline.events.schema import Schema
from driftline.kernels.arrays import F64, I64
from driftline.learners.parts.wording import Conjunction, Wording, importance
from driftline.learners.trees.growth import Tree
from driftline.learners.trees.leaves import Leaves
from driftline.learners.trees.nodes import INNER, Nodes, surveyed

_RULES = 12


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
    rules, wording = [], Wording(schema, partial(_extremes, tree.leaves))
    for i in np.argsort(-telling, kind="stable")[:_RULES].tolist():
        path = _path(nodes, wording, order, parents, places.item(i))
        rules.append(path.rule(labels.item(i), reach.item(places[i]), purity.item(i)))
    return rules


def _extremes(leaves: Leaves, feature: int) -> F64:
    """Each class's least and greatest value in each leaf: a tree keeps no others."""
    gaussians, live = leaves.gaussians, leaves.in_use.nonzero()[0]
    at = gaussians.features.searchsorted(feature)
    return np.concatenate((gaussians.low[live, :, at], gaussians.high[live, :, at]), axis=None)


def _path(nodes: Nodes, wording: Wording, order: I64, parents: I64, place: int) -> Conjunction:
    """The conditions that lead to a node."""
    path = Conjunction(wording)
    while place:
        # Siblings are listed in pairs after the root, the left one first.
        left, place = place % 2 == 1, parents.item(place)
        node = order.item(place)
        condition = path[nodes.feature.item(node)]
        if condition.feature.categorical:
            members = int.from_bytes(nodes.members[node].astype("<u8").tobytes(), "little")
            condition.codes &= members if left else ~members
        else:
            condition.add(nodes.threshold.item(node), left)
    return path


def _importance(tree: Tree, schema: Schema, order: I64, reach: F64) -> dict[str, float]:
    """Information gain times traffic, over the splits and each leaf's best candidate."""
    nodes, leaves, leaf = tree.nodes, tree.leaves, tree.nodes.leaf[order]
    features = np.where(leaf == INNER, nodes.feature[order], leaves.best_feature[leaf])
    gains = np.where(leaf == INNER, nodes.gain[order], leaves.best_gain[leaf])
    return importance(np.bincount(features, gains * reach), schema)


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
