"""What every learner promises, whatever its algorithm."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.errors import ConfigError, StoredStateError
from driftline.events.schema import MAX_CLASSES, MAX_CODES, MAX_FEATURES
from driftline.learners.contract import Growing
from driftline.learners.registry import learner_types

TYPES = learner_types()
BASELINES = {"majority", "no-change"}
WITHOUT_RULES = BASELINES | {"mrl", "ib3", "iblstreams", "fuzzy-pattern-tree"}
"""The fuzzy tree's rules are degrees of membership, not conditions."""


@pytest.fixture(params=sorted(TYPES), scope="module")
def make(request):
    return TYPES[request.param]


@pytest.fixture(params=sorted(TYPES.keys() - BASELINES), scope="module")
def make_model(request):
    return TYPES[request.param]


def awkward_stream(size=3000, seed=0):
    """Mixed types, missing values, a late field, a late class, unlabelled rows and a drift."""
    rng = np.random.default_rng(seed)
    rows, labels = [], []
    for i in range(size):
        row = {"amount": rng.normal(100, 30), "country": str(rng.choice(["FR", "DE", "US"]))}
        label = "high" if (row["amount"] > 100) == (i < size // 2) else "low"
        if i > size // 3:
            row["late"] = rng.random()
            label = "rare" if row["late"] > 0.9 else label
        if i > size // 4:
            row["device"] = f"d{rng.integers(40)}"
        rows.append({name: cell for name, cell in row.items() if rng.random() > 0.05})
        labels.append(label if rng.random() > 0.03 else None)
    return rows, labels


ROWS, LABELS = awkward_stream()


def easy_stream(size, seed=0, flipped=False):
    rng = np.random.default_rng(seed)
    columns = {"signal": rng.random(size), "noise": rng.random(size)}
    return columns, ((columns["signal"] > 0.5) != flipped).tolist()


def accuracy(predictions, labels):
    return np.mean([p == y for p, y in zip(predictions, labels, strict=True)])


def test_a_batch_equals_one_row_at_a_time(make):
    single, predictions = make(), []
    for row, label in zip(ROWS, LABELS, strict=True):
        predictions.append(single.predict_one(row))
        single.learn_one(row, label)
    batch = make()
    assert batch.predict_learn_many(ROWS, LABELS) == predictions
    assert np.array_equal(batch.predict_proba_many(ROWS), single.predict_proba_many(ROWS))


@settings(max_examples=5, deadline=None, derandomize=True)
@given(cuts=st.lists(st.integers(0, len(ROWS)), min_size=1, max_size=12))
def test_batch_cuts_leave_no_trace(make, cuts):
    edges, learner, predictions = [0, *sorted(cuts), len(ROWS)], make(), []
    for i in range(len(edges) - 1):
        part = slice(edges[i], edges[i + 1])
        predictions += learner.predict_learn_many(ROWS[part], LABELS[part])
    assert predictions == make().predict_learn_many(ROWS, LABELS)


@pytest.mark.parametrize("stop", [0, 1, 900, 2100])
def test_save_load_and_continue_equals_never_stopping(make, stop, tmp_path):
    learner = make()
    predictions = learner.predict_learn_many(ROWS[:stop], LABELS[:stop])
    learner.save(tmp_path / "model")
    predictions += make.load(tmp_path / "model").predict_learn_many(ROWS[stop:], LABELS[stop:])
    assert predictions == make().predict_learn_many(ROWS, LABELS)


def test_a_damaged_file_is_refused(make, tmp_path):
    path = tmp_path / "model"
    make().save(path)
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(StoredStateError, match="corrupt"):
        make.load(path)


def test_a_prediction_does_not_see_its_own_label(make):
    for stop in (1, 700, 1900):
        outcomes = {
            make().predict_learn_many(ROWS[: stop + 1], [*LABELS[:stop], label])[-1]
            for label in ("high", "low", "never seen")
        }
        assert len(outcomes) == 1


def test_asking_and_explaining_change_nothing(make):
    asked, predictions = make(), []
    for row, label in zip(ROWS, LABELS, strict=True):
        if len(predictions) % 50 == 0:
            asked.predict_proba_one(row)
            asked.explain()
            assert all(map(math.isfinite, asked.gauges(asked.state).values()))
        predictions.append(asked.predict_one(row))
        asked.learn_one(row, label)
    assert predictions == make().predict_learn_many(ROWS, LABELS)


def test_probabilities_are_a_distribution_over_the_classes_seen(make):
    learner = make()
    assert learner.predict_one({"amount": 1}) is None
    assert learner.predict_proba_one({"amount": 1}) == {}
    for start, stop in [(0, 1), (1, 30), (30, 3000)]:
        learner.learn_many(ROWS[start:stop], LABELS[start:stop])
        proba = learner.predict_proba_many([*ROWS[::7], {}, {"amount": 1e29, "country": "new"}])
        assert proba.min() >= 0
        assert np.allclose(proba.sum(axis=1), 1)
    assert learner.predict_proba_one({}).keys() == {"high", "low", "rare"}


def test_rows_without_fields_are_learned(make):
    assert make().predict_learn_many([{}] * 1500, ["only"] * 1500)[1:] == ["only"] * 1499


def at_the_limits():
    rng, turn = np.random.default_rng(0), np.arange(3000)
    wild = rng.choice([-1e30, -1e-300, 0, 1e-40, 1e30, np.nan], 3000)
    tiny = np.where(turn % 500 == 499, 1e30, rng.random(3000) * 1e-25)
    phases = np.where(rng.random(3000) < 0.1, 2, turn // 300 % 2)
    return {
        "no field": ([{}] * 3000, phases),
        "no value": ([{"number": 1.0, "text": "a"}] + [{}] * 2999, phases),
        "most features": (rng.random((300, MAX_FEATURES)), phases[150:450]),
        "a field a row": ([{f"f{i}": i} for i in range(200)], phases[200:400]),
        "most classes": ({"number": turn, "text": (turn % 7).astype(str)}, turn % MAX_CLASSES),
        "every code": ({"text": [f"c{i}" for i in range(3 * MAX_CODES)]}, [0, 1, 1] * MAX_CODES),
        "largest numbers": ({"wild": wild, "tiny": tiny}, wild > 0),
    }


LIMITS = at_the_limits()


@pytest.mark.parametrize("limit", LIMITS)
def test_at_the_limits_of_a_stream_it_still_predicts_and_explains(make, limit):
    (rows, labels), learner = LIMITS[limit], make()
    learner.learn_many(rows, labels)
    proba = learner.predict_proba_many(rows)
    assert proba.min() >= 0
    assert np.allclose(proba.sum(axis=1), 1)
    explanation = learner.explain()
    assert 0 <= sum(explanation.importance.values()) <= 1 + 1e-6
    assert all(0 <= r.coverage <= 1 and 0 <= r.accuracy <= 1 for r in explanation.rules)


@pytest.mark.parametrize("type_name", sorted(TYPES.keys() - WITHOUT_RULES))
@pytest.mark.parametrize("least", [0, 1_000_000])
def test_every_learner_spells_a_rule_alike(type_name, least):
    rng, learner = np.random.default_rng(0), TYPES[type_name]()
    attempts, french = least + rng.integers(3, size=6000), rng.random(6000) < 0.4
    country = np.where(french, "FR", rng.choice(["DE", "US", "JP"], 6000))
    learner.learn_many({"country": country, "attempts": attempts}, french & (attempts > least))
    conditions = [rule.condition for rule in learner.explain().rules if rule.label]
    assert conditions[0] == f"attempts > {least} and country = FR"


def test_labels_are_with_file_names_json(make_model):
    learner = make_model()
    learner.learn_many(*easy_stream(3000))
    lines = " ".join(line for lines in learner.explain().sections.values() for line in lines)
    assert "True" not in lines
    assert "False" not in lines


def test_a_misspelt_parameter_is_named(make):
    with pytest.raises(ConfigError, match="no parameter 'nonsense'"):
        make.configured({"nonsense": 1})


def test_early_nan_and_infinity_do_not_blind_it(make_model):
    columns, labels = easy_stream(4000)
    columns["signal"][:3] = np.nan, np.inf, -1e308
    columns |= {"constant": np.ones(4000), "empty": np.full(4000, np.nan)}
    predictions = make_model().predict_learn_many(columns, labels)
    assert accuracy(predictions[2000:], labels[2000:]) > 0.85


def test_the_scale_of_a_feature_does_not_matter(make_model):
    columns, labels = easy_stream(4000)
    scaled = {"signal": columns["signal"] / 2**20, "noise": columns["noise"] * 2**20}
    plain = make_model().predict_learn_many(columns, labels)
    assert accuracy(make_model().predict_learn_many(scaled, labels), plain) > 0.99


def test_memory_stops_growing_whatever_the_fields_hold(make):
    learner, sizes = make(), []
    for part in range(4):
        columns, labels = easy_stream(10_000, seed=part, flipped=part % 2)
        columns["order"] = [f"order-{part}-{i}" for i in range(10_000)]
        learner.predict_learn_many(columns, labels)
        sizes.append(learner.state.nbytes)
    # A growing state has a bound of its own, which its learner's tests hold it to.
    assert sizes[-1] <= sizes[0] * (4 if isinstance(learner.state, Growing) else 1)
