import copy
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.errors import ConfigError, StoredStateError
from driftline.learners.aodcs.learner import AoDcs
from driftline.learners.aodcs.pool import learn
from driftline.learners.aodcs.selection import RULES, select
from tests.learners.test_contract import LABELS, ROWS, accuracy, easy_stream

RED, BLUE = 0.0, 1.0
SMALL, BIG = 0.0, 1.0


def judged(rows, hits, rule="attribute-oriented"):
    """A pool of three experts, the last the newest, with the given record on categorical rows."""
    learner = AoDcs(chunk_size=100, experts=2, selection=rule)
    pool = learner.state
    learner.grow(pool, np.ones(len(rows[0]), np.bool_), 2)
    pool.experts, pool.draft = 3, 2
    for row, right in zip(rows, hits, strict=True):
        choose(pool, row, votes=right)
        learn(pool, np.array(row), 1, 0)
    return pool


def choose(pool, row, votes=(0, 0, 0)):
    pool.evaluation.votes[:] = votes
    return select(pool.evaluation, pool.chunk, np.array(row), pool.experts, pool.draft)


EVALUATION_SET = {
    #              expert 0, 1, 2
    (RED, SMALL): [(1, 0, 1), (1, 0, 0)],
    (RED, BIG): [(1, 0, 1), (1, 1, 1)],
    (BLUE, SMALL): [(0, 1, 1), (0, 1, 0)],
    (BLUE, BIG): [(0, 1, 1), (0, 1, 1)],
}


def worked_example(rule="attribute-oriented"):
    records = [(row, right) for row, hits in EVALUATION_SET.items() for right in hits]
    return judged(*zip(*records, strict=True), rule)


def test_steps_one_and_two_score_each_expert_on_each_attribute_value():
    evaluation = worked_example().evaluation
    assert evaluation.members[:, :2].tolist() == [[4, 4], [4, 4]]
    red, blue = evaluation.hits[0, :2].tolist()
    small, big = evaluation.hits[1, :2].tolist()
    assert (red, blue, small, big) == ([4, 1, 3], [0, 4, 3], [2, 2, 2], [2, 3, 4])
    assert evaluation.overall.tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("row", "mean_accuracies", "chosen"),
    [
        ((RED, SMALL), [6 / 8, 3 / 8, 5 / 8], 0),
        ((BLUE, SMALL), [2 / 8, 6 / 8, 5 / 8], 1),
        ((RED, BIG), [6 / 8, 4 / 8, 7 / 8], 2),
        ((BLUE, BIG), [2 / 8, 7 / 8, 7 / 8], 2),
    ],
)
def test_step_three_selects_the_best_expert_on_the_rows_own_subsets(row, mean_accuracies, chosen):
    pool = worked_example()
    assert choose(pool, row) == chosen
    assert (pool.evaluation.scores / 2).tolist() == mean_accuracies


def test_missing_and_unseen_values_are_left_out_of_the_choice():
    pool = worked_example()
    assert choose(pool, (BLUE, math.nan)) == choose(pool, (BLUE, 7.0)) == 1
    assert choose(pool, (math.nan, math.nan)) == 2


def test_the_other_rules_choose_by_their_own_criteria():
    assert choose(worked_example("best-single"), (RED, SMALL)) == 2
    assert choose(worked_example("majority-vote"), (RED, BIG), votes=(1, 1, 0)) == 1
    rows, hits = [(RED,)] * 10 + [(BLUE,)] * 30, [(1, 0, 0)] * 10 + [(0, 1, 0)] * 30
    assert choose(judged(rows, hits, "local-accuracy"), (RED,)) == 0


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), size=st.integers(101, 260))
def test_the_running_tables_choose_as_the_definition_does(seed, size):
    rng = np.random.default_rng(seed)
    rows, hits = rng.integers(3, size=(size, 4)) * 1.0, rng.integers(2, size=(size, 3))
    learner = AoDcs(chunk_size=1000, experts=2, evaluation_size=40)
    pool = learner.state
    learner.grow(pool, np.ones(4, np.bool_), 2)
    pool.experts, pool.draft = 3, 2
    for row, right in zip(rows, hits, strict=True):
        choose(pool, row, votes=right)
        learn(pool, row, 1, 0)
    query, rows, hits = rows[0], rows[-40:], hits[-40:]
    scores = sum(hits[rows[:, j] == query[j]].mean(axis=0) for j in range(4)).round(6)
    assert choose(pool, query) == max(range(3), key=lambda e: (scores[e], hits[:, e].sum(), e))


def regional_stream(seed=0):
    """One chunk from each of two regions, which follow opposite rules, and then a mixture."""
    rng = np.random.default_rng(seed)
    region = np.concatenate([["north"] * 500, ["south"] * 500, rng.choice(["north", "south"], 450)])
    amount = rng.random(len(region))
    return {"region": region, "amount": amount}, ((amount > 0.5) == (region == "north")).tolist()


def test_each_expert_is_chosen_where_it_is_right_and_says_so():
    columns, labels = regional_stream()
    scores = {}
    for rule in ("best-single", "attribute-oriented"):
        learner = AoDcs(chunk_size=500, fits_per_chunk=1, leaf_memory=1.0, selection=rule)
        scores[rule] = accuracy(learner.predict_learn_many(columns, labels)[1250:], labels[1250:])
    assert scores["attribute-oriented"] > 0.95
    assert scores["best-single"] < 0.65
    _, second, first = learner.explain().sections["Experts"]
    assert first.startswith("expert 1 (labels 1 to 500)")
    assert "best where region = north" in first
    assert "best where region = south" in second


def test_only_the_latest_chunks_keep_their_experts_and_shares_go_newest_first():
    learner = AoDcs(chunk_size=100, experts=3)
    learner.learn_many(*easy_stream(150))
    assert learner.gauges(learner.state)["pool"] == 2
    learner.learn_many(*easy_stream(1200))
    learner.learn_many(*easy_stream(40, flipped=True))
    names = [line.split(" (")[0] for line in learner.explain().sections["Experts"]]
    assert names == ["draft", "expert 13", "expert 12", "expert 11"]
    gauges = learner.gauges(learner.state)
    assert list(gauges) == ["pool", "share_0", "share_1", "share_2", "share_3"]
    assert sum(gauges.values()) == pytest.approx(4 + 1)


@pytest.mark.parametrize("rule", RULES)
def test_it_predicts_long_before_the_first_chunk_is_full(rule):
    columns, labels = easy_stream(200)
    predictions = AoDcs(selection=rule).predict_learn_many(columns, labels)
    assert accuracy(predictions[50:], labels[50:]) > 0.9


def test_a_rare_class_that_fills_no_bin_is_caught():
    rng = np.random.default_rng(0)
    x, rare = rng.normal(size=(30_000, 4)), rng.random(30_000) < 0.003
    x[rare, 2] += 12
    flagged = np.array(AoDcs().predict_learn_many(x, rare)[3000:], bool)
    assert flagged[rare[3000:]].mean() > 0.7
    assert rare[3000:][flagged].mean() > 0.9


def test_rules_name_categories_intervals_and_missing_values():
    rng = np.random.default_rng(0)
    country, amount = rng.choice(["FR", "DE", "US"], 1000), rng.integers(100, size=1000) * 1.0
    labels = np.where((country == "FR") & (amount >= 20) & (amount < 80), "fraud", "fine")
    learner = AoDcs()
    learner.learn_many({"country": country, "amount": amount, "noise": rng.random(1000)}, labels)
    explanation = learner.explain()
    (fraud,) = (rule for rule in explanation.rules if rule.label == "fraud")
    assert fraud.condition == "19 < amount <= 79 and country = FR"
    assert (fraud.coverage, fraud.accuracy) == (np.mean(labels == "fraud"), 1)
    assert explanation.importance.keys() == {"country", "amount"}

    learner = AoDcs()
    learner.learn_many({"age": np.where(country == "US", np.nan, amount)}, country == "US")
    rules = {rule.label: rule.condition for rule in learner.explain().rules}
    assert rules == {True: "age is missing", False: "age is present"}


class NearestMean:
    """The least that a base must offer."""

    def fit(self, x, y):
        assert np.isfinite(x).all()
        self.means = np.array([x[y == label].mean(axis=0) for label in range(y.max() + 1)])

    def predict(self, x):
        return ((x[:, None] - self.means) ** 2).sum(axis=2).argmin(axis=1)


def test_a_scikit_learn_classifier_can_be_the_base():
    linear = pytest.importorskip("sklearn.linear_model")
    x = np.random.default_rng(0).normal(size=(1500, 10))
    labels = (x.sum(axis=1) > 0).tolist()
    ours, theirs = (
        accuracy(AoDcs(chunk_size=300, base=base).predict_learn_many(x, labels)[300:], labels[300:])
        for base in (None, linear.LogisticRegression())
    )
    assert ours < 0.8 < 0.95 < theirs


@pytest.mark.parametrize("rule", ["attribute-oriented", "majority-vote"])
def test_with_a_base_batches_single_rows_copies_and_reloading_all_agree(rule, tmp_path):
    def make():
        return AoDcs(chunk_size=200, experts=3, selection=rule, base=NearestMean())

    learner, path = make(), tmp_path / "model"
    predictions = learner.predict_learn_many(ROWS[:900], LABELS[:900])
    learner = copy.deepcopy(learner)
    for row, label in zip(ROWS[900:1300], LABELS[900:1300], strict=True):
        predictions.append(learner.predict_one(row))
        learner.learn_one(row, label)
    learner.save(path)
    predictions += AoDcs.load(path, NearestMean()).predict_learn_many(ROWS[1300:], LABELS[1300:])
    assert predictions == make().predict_learn_many(ROWS, LABELS)
    assert accuracy(predictions[2500:], LABELS[2500:]) > 0.6
    with pytest.raises(StoredStateError, match="Pass it as `base`"):
        AoDcs.load(path)


def test_a_base_named_in_a_config_is_refused():
    with pytest.raises(ConfigError, match="no fit method"):
        AoDcs.configured({"base": "svm"})
