import numpy as np
import pytest

import driftgen
from driftline.learners import FuzzyPatternTree
from driftline.learners.fuzzy.patterns import AVERAGE, CATEGORY, ORDERED, RAMP
from driftline.learners.fuzzy.trials import evaluate


def accuracy(learner, rows, labels, last):
    predictions = learner.predict_learn_many(rows, labels)
    return np.mean(np.array(predictions[-last:]) == np.array(labels[-last:]))


def test_a_tree_scores_and_reads_as_worked_out_by_hand():
    learner = FuzzyPatternTree()
    learner.learn_many({"amount": [1, 2], "country": ["FR", "DE"], "age": [1, 2]}, [False, True])
    at = {feature.name: at for at, feature in enumerate(learner.schema.features)}
    nodes = [
        [RAMP, at["amount"], 100, 1 / 200, 0],
        [CATEGORY, at["country"], 0, 1, 0],
        [ORDERED, 0, 0, 0, 0.0],
        [RAMP, at["age"], 40, -1 / 20, 0],
        [AVERAGE, 0, 0, 0, 0.6],
    ]
    patterns = learner.state.patterns
    patterns.nodes[1, :5], patterns.sizes[1] = nodes, 5
    text = "mix(60% all(amount is high [100, 300], country = FR), 40% age is low [20, 40])"
    assert learner.explain().rules[0].condition == text
    assert learner.explain().importance == {"age": 0.4, "amount": 0.3, "country": 0.3}
    for row, score in [
        ({"amount": 250, "country": "FR", "age": 35}, 0.6 * 0.75 + 0.4 * 0.25),
        ({"amount": 250, "country": "DE", "age": 10}, 0.4),
        ({"amount": 999, "country": "FR"}, 0.6 + 0.4 * 0.5),
    ]:
        assert learner.predict_proba_one(row)[True] == pytest.approx((score + 0.01) / 1.02)


def test_the_window_sees_the_same_scores_as_a_prediction():
    batch, learner = driftgen.stream("agrawal", order=[2]).take(512), FuzzyPatternTree()
    learner.learn_many(batch.columns, batch.labels)
    state = learner.state
    size = state.patterns.sizes[1]
    assert size >= 3
    evaluate(state.trials, state.patterns.nodes[1, :size])
    scores = learner.predict_proba_many(batch.columns)[:, 1] * 1.02 - 0.02 * state.counts[1] / 512
    assert np.allclose(state.trials.values[size - 1], scores, atol=1e-5)


def test_a_conjunction_is_found_among_irrelevant_features():
    random, learner = np.random.default_rng(0), FuzzyPatternTree()
    rows = {f"noise{i}": random.random(8000) for i in range(8)}
    rows |= {"amount": random.uniform(0, 500, 8000), "country": random.choice(["FR", "DE"], 8000)}
    labels = (rows["amount"] > 250) & (rows["country"] == "FR")
    assert accuracy(learner, rows, labels, last=2000) > 0.97
    assert set(list(learner.explain().importance)[:2]) == {"amount", "country"}


def test_it_follows_every_stage_of_stagger():
    stream, learner = driftgen.stream("stagger", period=2000, noise=0.1), FuzzyPatternTree()
    for batch in stream.batches(6000, size=2000):
        predictions = np.array(learner.predict_learn_many(batch.columns, batch.labels)[-500:])
        assert np.mean(predictions == batch.clean_labels[-500:]) > 0.95


def test_each_of_many_classes_gets_its_own_expression():
    x, learner = np.random.default_rng(0).random((12_000, 3)), FuzzyPatternTree()
    labels = (x[:, 0] * 3).astype(int) * 2 + (x[:, 1] > 0.5)
    assert accuracy(learner, x, labels, last=2000) > 0.9
    assert {rule.label for rule in learner.explain().rules} == set(range(6))


def test_a_tree_stays_within_its_terms():
    learner, sizes = FuzzyPatternTree(max_terms=3, significance=0), set()
    for batch in driftgen.stream("hyperplane").batches(10_000, size=200):
        learner.learn_many(batch.columns, batch.labels)
        sizes.add(learner.gauges(learner.state)["nodes"])
    assert max(sizes) == 5
