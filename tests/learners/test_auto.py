"""What the default learner is chosen for: accuracy, rare classes, late labels and explanations."""

import numpy as np
import pyarrow.csv
import pytest

import driftgen
from driftline.events.rows import Coded, Column
from driftline.learners.auto.experts import EXPERTS
from driftline.learners.auto.learner import Auto
from driftline.learners.auto.softmax import quick_softmax
from driftline.learners.steps import LATE, LEARN, PREDICT, Steps, stages
from tests.streams import DATA, needs_data


def play(columns, labels, delay=0, learner=None):
    """Probabilities and class codes, where row i is predicted and then row i - delay learned."""
    learner, size = learner or Auto(), len(labels)
    cells = {name: Column.of(np.asarray(column).tolist()) for name, column in columns.items()}
    table = learner.schema.encode(cells, size)
    y = learner.schema.encode_labels(Coded.of_labels(np.asarray(labels).tolist()))
    rows = np.stack([np.arange(size), np.arange(size) - delay], axis=1).ravel()
    ops = np.tile([PREDICT, LEARN | LATE], size)
    steps = Steps(rows, ops, np.where(ops & LEARN, y[rows], -1))
    steps = steps.take((rows >= 0) & ((ops == PREDICT) | (steps.y >= 0)))
    proba, state = np.zeros((size, len(learner.classes))), learner.state
    memos = np.zeros((size, learner.memo_size(len(learner.classes))), np.float32)
    for part, width, classes in stages(steps, table.widths, 0, 0):
        learner.grow(state, learner.schema.categorical(width), classes)
        if classes:
            categorical = learner.schema.categorical(width)
            learner.run_steps(state, table.x, categorical, classes, part, proba, memos)
    return proba, y


def accuracy(proba, y, start=0):
    return ((proba.argmax(axis=1) == y) & proba.any(axis=1))[start:].mean()


def noise(rng, size, width):
    return {f"x{j}": rng.normal(size=size) for j in range(width)}


@needs_data
@pytest.mark.parametrize(
    ("name", "prompt", "late"),
    [
        ("elec2", 94.2, 78.5),
        ("noaa_weather", 80.5, 79.5),
        ("bank_marketing", 91.6, 90.8),
        ("occupancy", 99.4, 95.7),
        ("outdoor", 95.3, 58.8),
        ("ozone", 94.3, 90.0),
    ],
)
def test_accuracy_on_the_real_streams_holds(name, prompt, late):
    columns = pyarrow.csv.read_csv(DATA / f"{name}.csv.gz").to_pydict()
    labels = columns.pop("label")
    assert 100 * accuracy(*play(columns, labels)) > prompt - 0.4
    assert 100 * accuracy(*play(columns, labels, delay=100)) > late - 1


@pytest.mark.parametrize(
    ("name", "forest"), [("sea", 92.79), ("hyperplane", 80.71), ("agrawal", 74.00)]
)
def test_drifting_streams_are_followed_as_well_as_by_moas_adaptive_forest(name, forest):
    batch = driftgen.stream(name, seed=1, noise=0.05).take(100_000)
    assert 100 * accuracy(*play(batch.columns, batch.labels)) > forest


def test_a_reversed_concept_is_relearned_in_a_few_hundred_rows():
    columns = noise(np.random.default_rng(0), 11_000, 5)
    labels = (columns["x0"] > 0) ^ (columns["x1"] > 0.5) ^ (np.arange(11_000) >= 10_000)
    assert accuracy(*play(columns, labels, delay=50), start=10_400) > 0.94


RARE = {
    "threshold": lambda c: c["amount"] > np.quantile(c["amount"], 0.997),
    "conjunction": lambda c: (c["x0"] > 1.6) & (c["x1"] < -1.6),
    "narrow band": lambda c: abs(c["x2"]) < 0.0038,
    "category": lambda c: c["merchant"] == "m7",
    "cluster": lambda c: c["x3"] + c["x4"] + c["x5"] > 8,
}


@pytest.mark.parametrize(
    ("shape", "delay"), [*((shape, 0) for shape in RARE), ("narrow band", 20_000)]
)
def test_three_positives_in_a_thousand_are_caught(shape, delay):
    rng, size = np.random.default_rng(1), 100_000
    columns = noise(rng, size, 6) | {"amount": rng.lognormal(3, 1, size)}
    columns["merchant"] = np.char.add("m", rng.integers(333, size=size).astype(str))
    if shape == "cluster":
        far = rng.random(size) < 0.003
        columns |= {name: columns[name] + 5 * far for name in ("x3", "x4", "x5")}
    proba, y = play(columns, RARE[shape](columns), delay)
    flagged, positive = proba[size // 2 :].argmax(axis=1) == 1, y[size // 2 :] == 1
    assert 100 < positive.sum() < 200
    assert flagged[positive].mean() > (0.98 if delay else 0.9)
    assert positive[flagged].mean() > 0.9


@pytest.mark.parametrize(("offset", "delay"), [(0, 0), (0, 500), (-5, 0)])
def test_probabilities_are_close_to_the_true_ones(offset, delay):
    rng = np.random.default_rng(2)
    columns = noise(rng, 30_000, 5)
    truth = 1 / (1 + np.exp(-offset - columns["x0"] - abs(columns["x1"]) + 1))
    labels = rng.random(30_000) < truth
    proba, y = play(columns, labels, delay)
    said, truth = proba[10_000:, y[labels.argmax()]], truth[10_000:]
    for part in np.array_split(said.argsort(), 5):
        assert said[part].mean() == pytest.approx(
            truth[part].mean(), rel=0.25 if offset else 0.1, abs=0.003
        )


def test_one_deciding_feature_is_found_among_hundreds():
    columns = noise(np.random.default_rng(3), 2000, 300)
    labels = np.digitize(columns["x177"], [-0.7, 0, 0.7]) % 2
    assert accuracy(*play(columns, labels), start=1000) > 0.97


def test_hundreds_of_categories_are_each_learned():
    rng = np.random.default_rng(4)
    shop, risky = rng.integers(600, size=12_000), rng.random(600) < 0.5
    columns = noise(rng, 12_000, 3) | {"shop": np.char.add("s", shop.astype(str))}
    assert accuracy(*play(columns, risky[shop]), start=6000) > 0.99


def test_a_short_stream_is_learned_in_dozens_of_rows():
    columns = noise(np.random.default_rng(5), 150, 4)
    assert accuracy(*play(columns, columns["x0"] > columns["x1"]), start=50) > 0.9


@pytest.mark.parametrize("delay", [0, 33])
def test_labels_that_come_in_a_cycle_are_predicted(delay):
    columns = noise(np.random.default_rng(6), 2000, 2)
    assert accuracy(*play(columns, np.arange(2000) % 7, delay), start=1000) > 0.99


def test_the_last_label_is_trusted_only_while_labels_are_prompt():
    rng = np.random.default_rng(7)
    labels = np.repeat(rng.random(400) < 0.5, 50)
    columns = {"hint": labels + rng.normal(size=len(labels))}
    assert accuracy(*play(columns, labels)) > 0.98
    # The hint alone is right 69% of the time, and a label from 300 rows ago only half.
    assert accuracy(*play(columns, labels, delay=300), start=2000) > 0.66


def few_distinct_rows():
    """Labels in runs, and a hint that is right four times in five."""
    rng = np.random.default_rng(13)
    labels = np.cumsum(rng.random(12_000) < 0.025) % 2 == 1
    hint = np.where(labels ^ (rng.random(12_000) < 0.2), "yes", "no")
    return {"hint": hint, "side": rng.choice(["left", "right"], 12_000)}, labels


@pytest.mark.parametrize(("delay", "least"), [(0, 0.96), (100, 0.78), (1000, 0.78)])
@pytest.mark.parametrize("labelled", [1, 0.9])
def test_equal_rows_do_not_disguise_how_late_labels_are(delay, least, labelled):
    columns, labels = few_distinct_rows()
    given = np.where(np.random.default_rng(14).random(len(labels)) < labelled, labels, None)
    proba, y = play(columns, given, delay)
    assert accuracy(proba[y >= 0], y[y >= 0], start=3000) > least


def test_equal_rows_that_come_in_bursts_do_not_disguise_it_either():
    (columns, labels), learner, said = few_distinct_rows(), Auto(), []
    for start in range(400, len(labels), 20):
        now, then = slice(start, start + 20), slice(start - 400, start - 380)
        said += learner.predict_many({name: cells[now] for name, cells in columns.items()})
        learner.learn_many({name: cells[then] for name, cells in columns.items()}, labels[then])
    assert np.mean(said[-8000:] == labels[-8000:]) > 0.78


DISTORTIONS = {
    "heavy tail": lambda cells, _: np.exp(3 * cells),
    "low sentinel": lambda cells, absent: np.where(absent, -999, cells),
    "high sentinel": lambda cells, absent: np.where(absent, 99_999.9, cells),
}


@pytest.mark.parametrize("kind", DISTORTIONS)
def test_heavy_tails_and_sentinels_leave_features_nearly_as_useful_as_plain_ones(kind):
    rng = np.random.default_rng(15)
    columns = noise(rng, 8000, 6)
    labels, absent = sum(columns.values()) > 0, rng.random((6, 8000)) < 0.1
    distorted = {
        name: DISTORTIONS[kind](columns[name], absent[j]) for j, name in enumerate(columns)
    }
    if "sentinel" in kind:
        columns = {
            name: np.where(abs(cells) < 99, cells, np.nan) for name, cells in distorted.items()
        }
    assert accuracy(*play(distorted, labels), 2000) > accuracy(*play(columns, labels), 2000) - 0.03


def test_a_passing_glitch_does_not_leave_features_quantile_transformed():
    columns = noise(np.random.default_rng(18), 20_000, 6)
    labels = sum(columns.values()) > 0
    for cells in columns.values():
        cells[4000:4200] *= 1000
    assert accuracy(*play(columns, labels), start=14_000) > 0.98


def test_categories_that_matter_only_together_are_learned():
    codes = np.random.default_rng(16).integers(3, size=(8, 3000))
    columns = {f"c{j}": np.char.add("v", cells.astype(str)) for j, cells in enumerate(codes)}
    assert accuracy(*play(columns, (codes[0] == codes[1]) | (codes[4] == 0)), start=1000) > 0.995


def test_several_fields_of_hundreds_of_categories_add_up():
    rng = np.random.default_rng(17)
    codes, effects = rng.integers(500, size=(5, 20_000)), rng.normal(size=(5, 500))
    columns = {f"c{j}": np.char.add("v", cells.astype(str)) for j, cells in enumerate(codes)}
    labels = np.take_along_axis(effects, codes, axis=1).sum(axis=0) > 0
    assert accuracy(*play(columns, labels), start=15_000) > 0.86


def test_learning_history_equals_having_predicted_it():
    columns = noise(np.random.default_rng(8), 1500, 3)
    labels, trained, live = columns["x0"] * columns["x1"] > 0, Auto(), Auto()
    trained.learn_many(columns, labels)
    live.predict_learn_many(columns, labels)
    assert np.array_equal(trained.predict_proba_many(columns), live.predict_proba_many(columns))


def test_the_quick_softmax_agrees_with_the_exact_one():
    scores = np.append(np.linspace(-13, 0, 50), [-40, -1e9]) + 700
    exact = np.exp(scores - 700) / np.exp(scores - 700).sum()
    quick_softmax(scores)
    assert scores == pytest.approx(exact, rel=4e-4, abs=1e-12)


def test_the_explanation_moves_to_the_new_concept():
    rng, learner = np.random.default_rng(9), Auto()

    def learn(size, rule):
        columns = noise(rng, size, 4) | {"country": rng.choice(["FR", "DE", "US"], size)}
        learner.learn_many(columns, rule(columns) ^ (rng.random(size) < 0.03))
        return learner.explain()

    before = learn(5000, lambda c: c["x2"] > 0.5)
    after = learn(120, lambda c: c["country"] == "FR")
    assert before.importance["x2"] > 0.9
    assert after.importance["country"] > 0.8
    rules = {rule.condition: rule for rule in after.rules}
    assert rules.keys() == {"country = FR", "country != FR"}
    assert rules["country = FR"].label is True
    assert rules["country = FR"].coverage == pytest.approx(1 / 3, abs=0.1)


def test_the_explanation_shows_a_rare_class_and_a_missing_field():
    rng, learner = np.random.default_rng(10), Auto()
    columns, absent = noise(rng, 30_000, 3), rng.random(30_000) < 0.004
    columns["x1"][absent] = np.nan
    learner.learn_many(columns, absent)
    [rule] = [rule for rule in learner.explain().rules if rule.label]
    assert (rule.condition, rule.accuracy) == ("x1 is missing", pytest.approx(1))
    assert rule.coverage == pytest.approx(0.004, rel=0.5)


def test_noise_is_not_explained():
    rng, learner = np.random.default_rng(11), Auto()
    learner.learn_many(noise(rng, 3000, 3), rng.random(3000) < 0.5)
    assert learner.explain().rules == []
    assert learner.gauges(learner.state).keys() == {f"weight_{e.name}" for e in EXPERTS}


@pytest.mark.parametrize("settings", [{"memory": 64, "trees": 1}, {"memory": 8000, "trees": 20}])
def test_other_sizes_work_with_many_classes_and_extreme_cells(settings):
    rng = np.random.default_rng(12)
    labels = rng.integers(20, size=3000)
    columns = {
        "signal": labels + rng.normal(0, 0.05, 3000),
        "twin": labels * 1e-20,
        "distorted": rng.choice([-1e30, 0, 1e-30, 1e30, np.nan], 3000),
    }
    proba, y = play(columns, labels, delay=5, learner=Auto(**settings))
    assert np.isfinite(proba).all()
    assert accuracy(proba, y, start=2000) > 0.85


def test_a_rare_class_is_not_explained_by_a_number_that_tells_the_time():
    random, size = np.random.default_rng(0), 30_000
    risk, clock = random.normal(size=size), np.arange(size)
    learner = Auto()
    rows = {"risk": risk, "count": np.sqrt(clock), "hour": clock % 4000 / 166}
    learner.learn_many(rows, (risk > 2) & (random.random(size) < 0.4))
    assert set(learner.explain().importance) == {"risk"}
