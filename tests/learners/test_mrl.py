import numpy as np
import pytest

from driftline.errors import ConfigError
from driftline.learners.mrl.learner import Mrl
from tests.learners.test_contract import accuracy, easy_stream


def concepts(order, size=1500, noise=0.0, seed=0):
    """In concept n the label is `x{n} > 0.5`. Gives the columns, the labels and the truth."""
    rng = np.random.default_rng(seed)
    x = rng.random((size * len(order), 6))
    truth = x[np.arange(len(x)), np.repeat(order, size)] > 0.5
    columns = {f"x{j}": column for j, column in enumerate(x.T)}
    return columns, (truth ^ (rng.random(len(x)) < noise)).tolist(), truth.tolist()


def gauges(learner):
    return learner.gauges(learner.state)


def test_an_abrupt_change_cuts_both_windows_at_the_forgetting_point():
    learner = Mrl()
    learner.learn_many(*easy_stream(900))
    assert gauges(learner)["large_window"] > 850
    assert gauges(learner)["predicted_rate"] < 0.05
    learner.learn_many(*easy_stream(8, seed=1, flipped=True))
    after = gauges(learner)
    assert (after["small_window"], after["large_window"], after["contexts"]) == (8, 8, 1)
    assert after["rate_of_change"] > 0.15


def test_a_passing_change_is_undone_and_is_no_recall():
    learner = Mrl()
    learner.learn_many(*easy_stream(900))
    learner.learn_many(*easy_stream(3, seed=1, flipped=True))
    assert gauges(learner)["large_window"] == 3
    learner.learn_many(*easy_stream(15, seed=2))
    assert gauges(learner)["large_window"] > 850
    assert learner.explain().recalls == 0
    assert learner.state.change.threshold > learner.threshold


@pytest.mark.parametrize(("delay", "kept"), [(0, False), (1000, True)])
def test_a_contradicted_instance_is_forgotten_once_its_delay_is_over(delay, kept):
    learner = Mrl(delay=delay, threshold=1000.0)
    places = [*range(0, 100, 2), 21, 21.1, 20.9, 21.05, 20.95]
    labels = [place >= 50 for place in places]
    labels[50] = True
    learner.learn_many({"place": places}, labels)
    held = learner.state.large.examples.vacancy == 0
    assert held[50] == kept
    assert held[:50].sum() >= 49


def test_a_concept_that_returns_is_recalled_by_its_number():
    columns, labels, truth = concepts([0, 1, 2, 1], noise=0.05)
    learner = Mrl()
    predictions = learner.predict_learn_many(columns, labels)
    explanation = learner.explain()
    assert explanation.recalls == 1
    line = explanation.sections["Stored contexts"][explanation.recalled - 1]
    assert line.startswith(f"context {explanation.recalled} (in use)")
    assert "mostly by x1" in line
    first, again = slice(1530, 1730), slice(4530, 4730)
    assert accuracy(predictions[again], truth[again]) > accuracy(predictions[first], truth[first])


def test_concepts_that_never_return_are_never_recalled_and_the_oldest_are_replaced():
    learner = Mrl(contexts=3)
    learner.learn_many(*concepts(range(6), noise=0.05)[:2])
    assert gauges(learner)["recalls"] == 0
    lines = learner.explain().sections["Stored contexts"]
    assert len(lines) == 3
    assert {line.split("mostly by ")[1][:2] for line in lines} <= {"x2", "x3", "x4", "x5"}


@pytest.mark.parametrize(("noise", "most"), [(0.0, 0), (0.1, 0), (0.3, 1)])
def test_noise_alone_hardly_ever_brings_a_recall(noise, most):
    learner = Mrl()
    learner.learn_many(*concepts([0], size=100_000, noise=noise)[:2])
    assert gauges(learner)["recalls"] <= most


def test_features_that_matter_only_together_are_found():
    x = np.random.default_rng(0).random((8000, 10))
    labels = ((x[:, 3] > 0.5) != (x[:, 7] > 0.5)).tolist()
    learner = Mrl()
    predictions = learner.predict_learn_many({f"x{j}": c for j, c in enumerate(x.T)}, labels)
    assert accuracy(predictions[6000:], labels[6000:]) > 0.93
    assert set(list(learner.explain().importance)[:2]) == {"x3", "x7"}


def test_many_hard_classes_are_not_taken_for_constant_change():
    rng = np.random.default_rng(0)
    labels = rng.integers(200, size=3000)
    learner = Mrl()
    learner.learn_many(rng.normal(size=(200, 4))[labels] + rng.normal(size=(3000, 4)), labels)
    assert gauges(learner)["large_window"] > 450


def test_labels_that_come_in_runs_do_not_empty_the_large_window():
    rng = np.random.default_rng(0)
    labels = rng.integers(30, size=90).repeat(10)
    x = rng.normal(size=(90, 4)).repeat(10, axis=0) + rng.normal(0, 0.2, (900, 4))
    learner = Mrl()
    learner.learn_many(x, labels)
    assert gauges(learner)["contexts"] == 0


def test_a_large_window_that_is_not_large_is_refused():
    with pytest.raises(ConfigError, match="at least 200"):
        Mrl(small_window=100, large_window=150)
