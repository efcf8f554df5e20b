"""`keep_features` in the learners that have trees."""

from functools import partial

import numpy as np
import pytest

from driftline.learners import AdaptiveTree, AoDcs, Auto, HoeffdingTree
from driftline.learners.steps import LEARN, NO_MEMO, PREDICT, Growing
from driftline.storage.envelope import deserialize, serialize
from driftline.storage.states import StoredState, pack
from tests.learners.test_aodcs import NearestMean
from tests.learners.test_hoeffding import assert_consistent

EAGER = {"grace_period": 50, "tie_threshold": 0.2, "max_leaves": 64}
LEARNERS = {
    "auto": Auto,
    "aodcs": partial(AoDcs, chunk_size=500),
    "aodcs with a base": partial(AoDcs, chunk_size=500, experts=2, base=NearestMean()),
    "hoeffding-tree": partial(HoeffdingTree, **EAGER),
    "adaptive-tree": partial(AdaptiveTree, **EAGER),
}
CATEGORICAL = np.arange(80) % 4 == 1
USEFUL = [5, 70]


@pytest.fixture(params=LEARNERS)
def make(request):
    return LEARNERS[request.param]


def stream(size, seed):
    """Two features decide the class, but for rows that have features 0 or 1."""
    rng = np.random.default_rng(seed)
    x = np.where(CATEGORICAL, rng.integers(6, size=(size, 80)), rng.normal(size=(size, 80)))
    rare = np.setdiff1d(np.arange(80), USEFUL)
    x[:, rare] = np.where(rng.random((size, 78)) < 0.9, np.nan, x[:, rare])
    y = np.where(x[:, 5] < 2, 2, x[:, 70] > 0)
    return x, np.where(x[:, 0] > 0, 0, np.where(x[:, 1] == 3, 1, y))


def run(learner, state, x, y=None):
    proba, op = np.zeros((len(x), 3)), PREDICT if y is None else PREDICT | LEARN
    for i, row in enumerate(np.ascontiguousarray(x)):
        learner.step(state, row, -1 if y is None else int(y[i]), op, proba[i], NO_MEMO)
    return proba


def trained(learner, columns, size=3000):
    state, (x, y) = learner.new_state(), stream(size, 0)
    learner.grow(state, CATEGORICAL[columns], 3)
    x = np.ascontiguousarray(x[:, columns])
    learner.step(state, x[0], int(y[0]), LEARN, np.zeros(3), NO_MEMO)
    run(learner, state, x[1:], y[1:])
    return state


@pytest.mark.parametrize("kept", [[], [70], [5], USEFUL, [*range(2, 80)], [*range(80)]])
def test_it_shrinks_and_goes_on_alike_after_a_restore_and_with_new_features(make, kept):
    learner, other, kept = make(), make(), np.array(kept, np.int64)
    state = trained(learner, np.arange(80), size=1200)
    learner.keep_features(state, kept)
    fresh = trained(other, kept, size=1200 if isinstance(state, Growing) else 1)
    other.grow(fresh, CATEGORICAL[kept], 3)
    assert state.nbytes <= 1.01 * fresh.nbytes
    stored = deserialize(serialize(pack(state)), "It", StoredState)
    restored = other.unpacked(stored, CATEGORICAL[kept], 3)
    for seed, columns in enumerate((kept, np.append(kept, USEFUL))):
        x, y = stream(700, seed + 1)
        learner.grow(state, CATEGORICAL[columns], 3)
        other.grow(restored, CATEGORICAL[columns], 3)
        proba = run(learner, state, x[:, columns], y)
        assert np.array_equal(proba, run(other, restored, x[:, columns], y))
        assert np.allclose(proba.sum(axis=1), 1)
    if isinstance(learner, HoeffdingTree):
        assert_consistent(state)


def test_it_keeps_what_it_learned_of_the_other_features(make):
    learner = make()
    state = trained(learner, np.arange(80))
    learner.keep_features(state, np.array(USEFUL))
    x, y = stream(1000, 1)
    plain = np.isnan(x[:, :2]).all(axis=1)
    assert np.mean(run(learner, state, x[plain][:, USEFUL]).argmax(axis=1) == y[plain]) > 0.85


@pytest.mark.parametrize("name", ["aodcs", "hoeffding-tree"])
def test_a_dropped_feature_is_predicted_as_a_missing_one(name):
    learner, kept = LEARNERS[name](), np.arange(6, 80)
    state, (x, _) = trained(learner, np.arange(80)), stream(300, 1)
    x[:, :6] = np.nan
    before = run(learner, state, x)
    learner.keep_features(state, kept)
    assert run(learner, state, x[:, kept]) == pytest.approx(before, abs=1e-4)


def test_autos_models_take_the_missing_values_of_dropped_features_into_their_bias():
    learner, kept = Auto(), np.arange(5, 80)
    state, (x, _) = trained(learner, np.arange(80)), stream(1, 1)
    x[:, :5], experts = np.nan, state.experts
    models = experts.slow_linear, experts.network, experts.long_forest
    run(learner, state, x)
    before = np.array([model.proba for model in models])
    learner.keep_features(state, kept)
    run(learner, state, x[:, kept])
    assert np.array([model.proba for model in models]) == pytest.approx(before, rel=1e-3)


def test_a_model_that_has_learned_nothing_has_nothing_to_drop(make):
    learner = make()
    learner.keep_features(learner.state, np.zeros(0, np.int64))
    assert learner.predict_learn_many({"x": [1, 2]}, ["a", "a"]) == [None, "a"]


@pytest.mark.filterwarnings("error:.*features were dropped")
def test_a_warning_that_is_raised_as_an_error_leaves_a_model_that_still_works(tmp_path):
    learner = HoeffdingTree(**EAGER)
    rows = [{"x": x} for x in np.random.default_rng(0).random(3000).tolist()]
    rows[0] = dict.fromkeys("abcdefghij", 1) | rows[0]
    labels = [row["x"] > 0.5 for row in rows]
    with pytest.raises(UserWarning, match="10 rare or vanished"):
        learner.learn_many(rows[:2000], labels[:2000])
    learner.save(tmp_path / "model")
    for model in (learner, HoeffdingTree.load(tmp_path / "model")):
        assert np.mean(np.equal(model.predict_many(rows[2000:]), labels[2000:])) > 0.9
