"""Dropping features from a learner's state, as the engine does with rare and vanished fields."""

import msgspec
import numpy as np
import pytest

from driftline.events.schema import Feature, Schema
from driftline.kernels.state import State
from driftline.learners.registry import learner_types
from driftline.learners.steps import LEARN, PREDICT, Steps
from driftline.storage.states import StoredState, pack

TYPES = learner_types()
BASELINES = {"majority", "no-change"}
LEARNERS = {name: (kind, {}) for name, kind in TYPES.items()} | {
    f"{name}-paper": (kind, {"preset": "paper", "window": 100})
    for name, kind in TYPES.items()
    if name.startswith("flora")
}
WIDTH, AMOUNT, COUNTRY = 40, 7, 30
KEPT = np.array([AMOUNT, 12, COUNTRY])
CATEGORICAL = np.arange(WIDTH) % 5 == 0


def stream(size, seed, flipped=False, present=0.03):
    """Two features give the class. The others are noise, with a value in some share of rows."""
    rng = np.random.default_rng(seed)
    x = rng.integers(4, size=(size, WIDTH)).astype(float)
    x[(rng.random(x.shape) > present) & ~np.isin(np.arange(WIDTH), KEPT)] = np.nan
    return x, (((x[:, AMOUNT] > 0) & (x[:, COUNTRY] < 2)) != flipped).astype(int)


class Model:
    def __init__(self, name, categorical=CATEGORICAL):
        kind, parameters = LEARNERS[name]
        self.name, self.learner = name, kind(**parameters)
        self.state = self.learner.new_state()
        self.grow(categorical)

    def grow(self, categorical):
        self.categorical = categorical
        self.learner.grow(self.state, categorical, 2)

    def keep(self, kept):
        self.categorical = self.categorical[kept]
        self.learner.keep_features(self.state, kept)

    def run(self, x, y, op=PREDICT | LEARN):
        proba = np.zeros((len(x), 2))
        steps, memos = Steps(np.arange(len(x)), np.full(len(x), op), y), np.zeros((len(x), 0), "f4")
        x = np.ascontiguousarray(x)
        self.learner.run_steps(self.state, x, self.categorical, 2, steps, proba, memos)
        return proba

    def accuracy(self, x, y, op):
        return np.mean(self.run(x, y, op).argmax(axis=1) == y)

    def restored(self):
        stored = msgspec.msgpack.decode(msgspec.msgpack.encode(pack(self.state)), type=StoredState)
        model = Model(self.name, self.categorical)
        model.state = model.learner.unpacked(stored, self.categorical, 2)
        return model

    def explain(self):
        names = list("abcd")
        features = [
            Feature(f"x{i}", bool(flag), categories=names)
            for i, flag in enumerate(self.categorical)
        ]
        return self.learner.describe(self.state, Schema(features=features, classes=[False, True]))


def trained(name, **options):
    model = Model(name)
    model.run(*stream(3000, seed=0, **options), LEARN)
    return model


def narrow(x, y, kept=KEPT):
    return x[:, kept], y


def allocated(state):
    """Bytes, with the spare rows behind an array."""
    fields = [getattr(state, name) for name in state._fields]
    arrays = [field for field in fields if isinstance(field, np.ndarray)]
    own = sum(getattr(array.base, "nbytes", array.nbytes) for array in arrays)
    return own + sum(allocated(field) for field in fields if isinstance(field, State))


@pytest.fixture(params=sorted(LEARNERS))
def name(request):
    return request.param


def test_it_keeps_what_it_learned_of_the_other_features(name):
    model, (x, y) = trained(name), stream(1000, seed=1)
    before = model.accuracy(x, y, PREDICT)
    model.keep(KEPT)
    assert model.accuracy(*narrow(x, y), PREDICT) >= before - 0.03
    assert before > 0.8 or name in BASELINES
    explanation = model.explain()
    assert all({"x0", "x2"} & set(rule.features) for rule in explanation.rules[:1])


def test_it_takes_the_memory_of_a_model_that_never_saw_the_others(name):
    model, fresh = trained(name), Model(name, CATEGORICAL[KEPT])
    fresh.run(*narrow(*stream(3000, seed=0)), LEARN)
    model.keep(KEPT)
    assert allocated(model.state) <= 1.1 * allocated(fresh.state)


def test_keeping_every_feature_changes_no_prediction(name):
    model, (x, y) = trained(name), stream(500, seed=1)
    model.keep(np.arange(WIDTH))
    assert np.array_equal(model.run(x, y), trained(name).run(x, y))


@pytest.mark.parametrize("kept", [[], [0, 1], [COUNTRY], KEPT.tolist()], ids=str)
def test_it_is_restored_exactly_and_learns_features_that_come_later(name, kept):
    model, kept = trained(name, present=0.5), np.array(kept, np.int64)
    model.keep(kept)
    model.explain()
    twin, rows = model.restored(), narrow(*stream(300, seed=1), kept)
    assert np.array_equal(model.run(*rows), twin.run(*rows))
    wider = np.concatenate([kept, [j for j in (AMOUNT, COUNTRY) if j not in kept]]).astype(int)
    rows = narrow(*stream(4000, seed=2), wider)
    for each in model, twin:
        each.grow(CATEGORICAL[wider])
    assert np.array_equal(model.run(*rows), twin.run(*rows))
    assert model.accuracy(*narrow(*stream(500, 3), wider), PREDICT) > 0.8 or name in BASELINES


def test_a_model_that_has_learned_nothing_can_drop_features(name):
    model = Model(name)
    model.keep(KEPT)
    rows = narrow(*stream(300, seed=0))
    model.run(*rows, LEARN)
    assert np.allclose(model.run(*rows).sum(axis=1), 1)


@pytest.mark.parametrize("name", ["flora3", "flora4", "mrl"])
def test_a_stored_context_is_recalled_after_features_were_dropped(name):
    model = trained(name)
    model.run(*stream(3000, seed=1, flipped=True), LEARN)
    model.keep(KEPT)
    recalls = model.explain().recalls
    model.run(*narrow(*stream(300, seed=2)), LEARN)
    assert model.explain().recalls > recalls
    assert model.accuracy(*narrow(*stream(500, seed=3)), PREDICT) > 0.95


def test_flora3_as_published_does_not_store_a_known_concept_again():
    x = np.random.default_rng(0).integers(2, size=(400, 3)).astype(float)
    model, y = Model("flora3-paper", np.ones(3, bool)), x[:, 2].astype(int)
    model.run(x[:200], y[:200], LEARN)
    stored = model.state.contexts.issued
    model.keep(np.array([1, 2]))
    model.run(x[200:, 1:], y[200:], LEARN)
    assert model.state.contexts.issued == stored > 0
