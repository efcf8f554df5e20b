"""The shared tree grower, on each kind of statistic, and the rules read from its trees."""

import numpy as np
import pytest

from driftline.events.schema import Feature, Schema
from driftline.learners.parts.wording import Wording
from driftline.learners.trees.forest import find_leaves, new_forest
from driftline.learners.trees.grower import grow_tree, new_grower, set_values
from driftline.learners.trees.rules import Outline
from driftline.learners.trees.splits import TrainingSet, new_split_finder

ROWS, CAUTION = 2000, 12


def grown_forest(x, outputs=0, targets=1, weights=1, depth=6):
    """The second tree of two is grown from `x`, by feature and row."""
    kinds = (outputs, np.int32), (targets, np.float32), (weights, np.float32)
    data = TrainingSet(x.astype(np.float32), *(np.full(ROWS, *kind) for kind in kinds))
    finder, forest = new_split_finder(ROWS, CAUTION, refinements=5, seed=0), new_forest(2, 63)
    finder.grow(np.zeros(len(x), np.bool_), data.outputs.max() + 1, len(x))
    forest.grow(data.outputs.max() + 1)
    grower = new_grower(finder, 63, depth)
    grow_tree(grower, data, ROWS, forest, 1)
    set_values(grower, data, forest, 1, 0.0)
    return forest


def predict(forest, x):
    return np.array([forest.values[leaf_of(forest, row)] for row in x.T.copy()])


def leaf_of(forest, row):
    find_leaves(forest, 0, 2, row)
    return forest.leaves[1]


@pytest.mark.parametrize("classes", [1, 3])
def test_a_split_is_the_best_of_all_for_weighted_statistics(classes):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(3, ROWS)), rng.uniform(0.1, 2, ROWS)
    outputs = np.digitize(x[1], [0.3, 1.5]) % classes
    targets = np.ones(ROWS) if classes > 1 else (x[1] > 0.3) + rng.normal(0, 0.1, ROWS)
    forest, order = grown_forest(x, outputs, targets, weights, depth=1), x[1].argsort()
    sums = (np.eye(classes)[outputs] * (targets * weights)[:, None])[order].cumsum(axis=0)
    below, weight = sums[:-1], weights[order].cumsum()[:-1]
    scores = (below**2).sum(1) / weight + ((sums[-1] - below) ** 2).sum(1) / (
        weights.sum() - weight
    )
    best = scores.argmax()
    assert forest.nodes.feature[63] == 1
    assert forest.nodes.threshold[63] == pytest.approx(x[1, order[best : best + 2]].mean())
    whole = (sums[-1] ** 2).sum() / weights.sum()
    error = (weights * targets**2).sum() - whole
    chance = error / ROWS * (1 + CAUTION / max(classes - 1, 1) ** 0.5)
    assert forest.nodes.gain[63] == pytest.approx(scores[best] - whole - chance, rel=1e-4)
    assert forest.values[65, :classes] == pytest.approx(below[best] / weight[best], abs=1e-4)


def test_newton_boosting_lowers_the_log_loss():
    rng = np.random.default_rng(1)
    x, scores = rng.normal(size=(4, ROWS)), np.zeros(ROWS)
    y = x[0] + x[1] * x[1] > 1
    for _ in range(8):
        p = 1 / (1 + np.exp(-scores))
        forest = grown_forest(x, targets=(y - p) / (p * (1 - p)), weights=p * (1 - p), depth=3)
        scores += 0.5 * predict(forest, x)[:, 0]
    assert np.logaddexp(0, np.where(y, -scores, scores)).mean() < 0.1


@pytest.mark.parametrize("targets", [0.1, np.random.default_rng(2).normal(size=ROWS)])
def test_neither_a_constant_nor_noise_is_split(targets):
    forest = grown_forest(np.random.default_rng(3).normal(size=(2, ROWS)), targets=targets)
    assert Outline(forest.nodes, 63).order.tolist() == [63]


def test_a_dropped_feature_is_as_if_missing_in_predictions_and_absent_from_rules():
    x = np.random.default_rng(4).integers(10, size=(2, ROWS)) * 1.0
    forest = grown_forest(x, outputs=np.where(x[0] < 6, 2, x[1] > 3))
    x[0] = np.nan
    before = predict(forest, x)
    forest.nodes.keep_features(np.array([1]))
    assert np.array_equal(predict(forest, x[1:]), before)
    schema = Schema([Feature("b", False)], ["any"])
    outline, wording = Outline(forest.nodes, 63), Wording(schema, x[1:].__getitem__)
    rules = [outline.conditions(p, wording).rule(0, 1, 1) for p in np.flatnonzero(outline.is_leaf)]
    assert [rule.condition for rule in rules] == ["b <= 3", "b > 3"]
