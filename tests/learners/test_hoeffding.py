import numpy as np
import pytest

import driftgen
from driftline.learners import AdaptiveTree, HoeffdingTree

both = pytest.mark.parametrize("make", [HoeffdingTree, AdaptiveTree])


def uniform(size, width, seed=0):
    return np.random.default_rng(seed).random((size, width))


def accuracy(learner, rows, labels, last):
    predictions = learner.predict_learn_many(rows, labels)
    return np.mean(np.array(predictions[-last:]) == np.array(labels[-last:]))


def assert_consistent(tree):
    """Every node and leaf in use is reached exactly once from the root."""
    nodes, child, reached, pending = tree.structure, tree.structure.nodes.child, [], [0]
    while pending:
        reached.append(node := pending.pop())
        pending += [nodes.alternate[node]] if nodes.alternate[node] else []
        pending += [child[node], child[node] + 1] if child[node] != node else []
    assert sorted(reached) == np.flatnonzero(nodes.in_use).tolist()
    leaves = sorted(nodes.leaf[node] for node in reached if child[node] == node)
    assert leaves == np.flatnonzero(tree.leaves.in_use).tolist()
    assert len(leaves) == tree.leaves.live


@both
@pytest.mark.parametrize("shape", ["tail", "corner", "band", "category", "outliers"])
def test_a_separable_class_of_three_in_a_thousand_is_caught(make, shape):
    x = uniform(100_000, 5)
    rows = {f"x{i}": x[:, i] for i in range(5)}
    rows["shop"] = [f"shop-{code}" for code in (x[:, 4] * 7919 % 1 * 333).astype(int)]
    truth = {
        "tail": x[:, 0] > 0.997,
        "corner": (x[:, 0] > 0.95) & (x[:, 1] < 0.06),
        "band": abs(x[:, 0] - 0.4) < 0.0015,
        "category": np.array(rows["shop"]) == "shop-7",
        "outliers": x[:, 3] > 0.997,
    }[shape]
    if shape == "outliers":
        rows["x3"] = np.exp(3 * x[:, 2]) + 50 * truth
    said = np.array(make().predict_learn_many(rows, truth)[50_000:], bool)
    caught = (said & truth[50_000:]).sum()
    assert caught >= 0.9 * truth[50_000:].sum()
    assert caught >= 0.9 * said.sum()


@both
def test_an_interaction_that_naive_bayes_cannot_see_is_learned(make):
    x = uniform(40_000, 3)
    assert accuracy(make(), x, (x[:, 0] > 0.5) ^ (x[:, 1] > 0.5), last=5000) > 0.95


@both
def test_hundreds_of_categories_decide_forty_classes_beside_an_id(make):
    random = np.random.default_rng(0)
    shops, class_of = random.integers(400, size=30_000), random.integers(40, size=400)
    rows = {"shop": [f"s{shop}" for shop in shops], "id": [f"o{i}" for i in range(30_000)]}
    assert accuracy(make(), rows, class_of[shops], last=10_000) > 0.97


def test_a_full_table_of_categories_keeps_the_values_that_recur():
    random = np.random.default_rng(0)
    rows = {f"id{i}": random.integers(10**6, size=20_000).astype(str).tolist() for i in range(3)}
    rows = {name: [f"o{cell}" for cell in cells] for name, cells in rows.items()}
    shops = random.integers(20, size=20_000)
    tree = AdaptiveTree(max_megabytes=0.1)
    assert accuracy(tree, rows | {"shop": [f"s{s}" for s in shops]}, shops % 3, last=5000) > 0.97
    categories = tree.state.leaves.categories
    assert categories.used == len(categories.keys) - 1


@both
def test_a_missing_value_follows_the_larger_branch(make):
    x, tree = uniform(5000, 1), make()
    tree.learn_many({"x": x[:, 0]}, x[:, 0] > 0.2)
    assert tree.predict_many([{}, {"x": 0.1}]) == [True, False]


def test_only_the_adaptive_tree_recovers_from_a_reversal():
    x = uniform(33_000, 4)
    labels = ((x[:, 0] > 0.3) & (x[:, 1] > 0.3)) ^ (np.arange(len(x)) >= 30_000)
    adaptive, plain = AdaptiveTree(), HoeffdingTree()
    assert accuracy(adaptive, x, labels, last=1000) > 0.88
    assert accuracy(plain, x, labels, last=1000) < 0.7
    assert adaptive.gauges(adaptive.state)["replacements"] >= 1
    assert plain.gauges(plain.state)["replacements"] == 0


def test_a_steady_stream_keeps_its_tree():
    batch, tree = driftgen.stream("sea", noise=0.1, drift="none").take(100_000), AdaptiveTree()
    assert accuracy(tree, batch.columns, batch.labels, last=20_000) > 0.88
    assert tree.gauges(tree.state)["replacements"] <= 2


@pytest.mark.parametrize("seed", range(100, 140, 5))
def test_a_split_does_not_look_like_a_drift(seed):
    batch = driftgen.stream("hyperplane", seed=seed, noise=0.2, drift="none", width=20).take(12_000)
    wrong = np.array(AdaptiveTree().predict_learn_many(batch.columns, batch.labels)) != batch.labels
    assert wrong[2000:].reshape(-1, 500).mean(axis=1).max() < 0.33


def test_a_full_tree_still_adapts():
    x, tree = uniform(80_000, 2), AdaptiveTree(max_leaves=8)
    tree.learn_many(x[:75_000], x[:75_000, 0] > x[:75_000, 1])
    assert tree.gauges(tree.state)["leaves"] >= 5
    assert accuracy(tree, x[75_000:], x[75_000:, 0] < x[75_000:, 1], last=2000) > 0.9
    assert tree.state.leaves.live <= 8


@pytest.mark.parametrize("seed", range(4))
def test_no_node_leaks_through_drifts_and_late_classes(seed):
    tree = AdaptiveTree(max_megabytes=0.2, grace_period=50, tie_threshold=0.2)
    stream = driftgen.stream("agrawal", seed=seed, noise=0.05, period=3000)
    for part, batch in enumerate(stream.batches(60_000, size=2000)):
        tree.learn_many(batch.columns, batch.labels)
        tree.learn_one({f"late{part}": 1.0}, f"class{part}")
        assert_consistent(tree.state)
    assert tree.state.replacements > 0


def add_900_fields(tree):
    """They must recur to be taken as features."""
    tree.predict_many(
        {f"late{i}": np.ones(500) for i in range(900)} | dict.fromkeys("ab", np.ones(500))
    )


def test_late_fields_prune_the_tree_to_its_memory_and_keep_its_top():
    x, tree = uniform(60_000, 2), HoeffdingTree(max_megabytes=1, tie_threshold=0.15)
    tree.learn_many({"a": x[:, 0], "b": x[:, 1]}, x[:, 0] > x[:, 1])
    before = tree.gauges(tree.state)["leaves"]
    add_900_fields(tree)
    assert tree.gauges(tree.state)["leaves"] < before
    assert tree.state.nbytes < 1.2 * 2**20
    assert tree.predict_many([{"a": 0.9, "b": 0.1}, {"a": 0.1, "b": 0.9}]) == [True, False]


@pytest.mark.filterwarnings("ignore:.*features were dropped")
def test_a_pruned_tree_still_adapts():
    x, tree = uniform(65_000, 2), AdaptiveTree(max_megabytes=0.5, tie_threshold=0.15)
    tree.learn_many({"a": x[:60_000, 0], "b": x[:60_000, 1]}, x[:60_000, 0] > x[:60_000, 1])
    before = len(tree.state.leaves.in_use)
    add_900_fields(tree)
    assert len(tree.state.leaves.in_use) < before
    a, b = x[60_000:].T
    assert accuracy(tree, {"a": a, "b": b}, a < b, last=2000) > 0.9
    assert tree.state.replacements > 0


def test_rules_and_importance_name_what_decides():
    random, tree = np.random.default_rng(0), AdaptiveTree()
    rows = {"amount": random.uniform(0, 500, 20_000), "noise": random.random(20_000)}
    rows["country"] = random.choice(["FR", "DE", "US"], 20_000)
    tree.learn_many(rows, (rows["amount"] > 250) & (rows["country"] == "FR"))
    explanation = tree.explain()
    rule = next(rule for rule in explanation.rules if rule.label)
    assert "country = FR" in rule.condition
    assert float(rule.condition.split("amount > ")[1].split()[0]) == pytest.approx(250, abs=10)
    assert rule.coverage == pytest.approx(1 / 6, abs=0.06)
    assert rule.accuracy > 0.98
    assert explanation.importance["amount"] + explanation.importance["country"] > 0.98
    gauges = tree.gauges(tree.state)
    assert gauges["nodes"] == 2 * gauges["leaves"] - 1
    assert 2 <= gauges["depth"] < gauges["leaves"]
