"""Explain a Hoeffding tree: its paths as rules, and the importance of its features."""

from functools import partial

import numpy as np

from driftline.drift.explanation import Explanation, Rule
from driftline.events.schema import Schema
from driftline.kernels.arrays import F64
from driftline.learners.hoeffding.leaves import Leaves
from driftline.learners.hoeffding.structure import ROOT, outline_with_coverage
from driftline.learners.hoeffding.tree import HoeffdingState
from driftline.learners.parts.wording import Wording, importance
from driftline.learners.trees.rules import Outline

_MAX_RULES = 12


def describe_tree(tree: HoeffdingState, schema: Schema) -> Explanation:
    """Importance is information gain times coverage, over splits and each leaf's best candidate."""
    if not tree.leaves.classes:
        return Explanation()
    outline, coverage = outline_with_coverage(tree.structure)
    features, gains = outline.nodes.feature[outline.order], outline.nodes.gain[outline.order]
    leaves = tree.structure.leaf[outline.order[outline.is_leaf]]
    features[outline.is_leaf] = tree.leaves.best_feature[leaves]
    gains[outline.is_leaf] = tree.leaves.best_gain[leaves]
    rules = _rules(tree, schema, outline, coverage) if len(leaves) > 1 else []
    return Explanation(rules, importance(np.bincount(features, gains * coverage), schema))


def _rules(tree: HoeffdingState, schema: Schema, outline: Outline, coverage: F64) -> list[Rule]:
    """The leaves that hold the largest part of their own class, so that a rare class shows."""
    places = np.flatnonzero(outline.is_leaf)
    counts = tree.leaves.counts[tree.structure.leaf[outline.order[places]], : tree.leaves.classes]
    labels, purity = counts.argmax(axis=1), counts.max(axis=1) / counts.sum(axis=1)
    held = coverage[places] * purity
    scores = held / (np.bincount(labels, held)[labels] + 1e-12) * purity
    rules, wording = [], Wording(schema, partial(_extremes, tree.leaves))
    for i in np.argsort(-scores, kind="stable")[:_MAX_RULES].tolist():
        conditions = outline.conditions(places.item(i), wording)
        rules.append(conditions.rule(labels.item(i), coverage.item(places[i]), purity.item(i)))
    return rules


def _extremes(leaves: Leaves, feature: int) -> F64:
    """Each class's least and greatest value in each leaf: a tree keeps no others."""
    gaussians, live = leaves.gaussians, leaves.in_use.nonzero()[0]
    at = gaussians.features.searchsorted(feature)
    return np.concatenate((gaussians.low[live, :, at], gaussians.high[live, :, at]), axis=None)


def tree_gauges(tree: HoeffdingState) -> dict[str, float]:
    outline = Outline(tree.structure.nodes, ROOT)
    size = len(outline.order)
    return {
        "nodes": size,
        "leaves": (size + 1) // 2,
        "depth": len(outline.steps(size - 1)),
        "replacements": tree.replacements,
    }
