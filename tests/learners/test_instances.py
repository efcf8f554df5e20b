import numpy as np
import pytest

from driftline.learners.instances.ib3 import Ib3
from driftline.learners.instances.iblstreams import IblStreams
from driftline.learners.mrl.learner import Mrl
from tests.learners.test_contract import accuracy, easy_stream


def stored(examples, feature=0):
    held = examples.vacancy == 0
    return examples.cells[feature, held], examples.labels[held]


def gauges(learner):
    return learner.gauges(learner.state)


def test_ib3_stores_only_what_it_misclassifies():
    learner = Ib3()
    learner.learn_many({"place": [0, 1, 2, 10]}, ["low", "low", "low", "high"])
    assert stored(learner.state.examples)[0].tolist() == [0, 10]
    assert (learner.state.hits[0], learner.state.trials[0]) == (2, 3)


def test_ib3_keeps_few_cases_and_trusts_no_noisy_one():
    columns, truth = easy_stream(6000)
    labels = np.array(truth) ^ (np.random.default_rng(1).random(6000) < 0.15)
    learner = Ib3(frequency_limit=1.0)
    predictions = learner.predict_learn_many(columns, labels)
    assert accuracy(predictions[3000:], truth[3000:]) > 0.92
    assert 0 < gauges(learner)["acceptable"] < gauges(learner)["examples"] < 500


@pytest.mark.parametrize("make", [Ib3, IblStreams, Mrl])
def test_a_rare_separable_class_is_caught_without_false_alarms(make):
    rng = np.random.default_rng(0)
    x, rare = rng.normal(size=(20_000, 4)), rng.random(20_000) < 0.003
    x[rare, 2] += 12
    flagged = np.array(make().predict_learn_many(x, rare)[5000:], bool)
    assert flagged[rare[5000:]].mean() > 0.9
    assert rare[5000:][flagged].mean() > 0.9


@pytest.mark.parametrize("make", [Ib3, IblStreams])
def test_a_full_case_base_stays_at_its_capacity_and_follows_a_change(make):
    learner = make(capacity=60)
    learner.learn_many(easy_stream(3000)[0], np.random.default_rng(1).integers(2, size=3000) == 1)
    assert 30 < gauges(learner)["examples"] <= 60
    columns, labels = easy_stream(4000, seed=2)
    assert accuracy(learner.predict_learn_many(columns, labels)[3000:], labels[3000:]) > 0.85


def test_iblstreams_forgets_where_the_concept_changed_and_nowhere_else():
    rng = np.random.default_rng(0)
    learner, old = IblStreams(), rng.random(1000)
    learner.learn_many({"place": old}, (old * 20).astype(int) % 2 == 0)
    new = 0.4 + 0.05 * rng.random(150)
    learner.learn_many({"place": new}, [False] * 150)
    places, labels = stored(learner.state.base.examples)
    changed = (places > 0.405) & (places < 0.445)
    assert {learner.classes[label] for label in labels[changed]} == {False}
    assert np.sum(np.abs(places - 0.425) > 0.05) == np.sum(np.abs(old - 0.425) > 0.05)
    assert gauges(learner)["purges"] == 0


def test_iblstreams_thins_out_redundant_cases():
    learner = IblStreams()
    learner.learn_many(*easy_stream(5000))
    assert gauges(learner)["examples"] < 3500


def test_iblstreams_purges_after_an_abrupt_change():
    learner = IblStreams()
    learner.learn_many(*easy_stream(3000))
    columns, labels = easy_stream(300, seed=1, flipped=True)
    predictions = learner.predict_learn_many(columns, labels)
    assert gauges(learner)["purges"] == 1
    assert accuracy(predictions[150:], labels[150:]) > 0.85


def test_iblstreams_widens_its_neighbourhood_under_noise():
    columns, truth = easy_stream(8000)
    learner = IblStreams(neighbours=4)
    learner.learn_many(columns, np.array(truth) ^ (np.random.default_rng(1).random(8000) < 0.25))
    assert gauges(learner)["neighbours"] >= 8


@pytest.mark.parametrize("weighting", ["equal", "inverse", "linear", "gaussian", "exponential"])
def test_each_weighting_but_equal_lets_a_near_neighbour_outvote_two_far_ones(weighting):
    learner = IblStreams(weighting=weighting)
    learner.learn_many({"place": [0, 9, 10]}, ["near", "far", "far"])
    assert learner.predict_one({"place": 1}) == ("far" if weighting == "equal" else "near")
