"""FLORA with its defaults, on the kinds of stream that users bring."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftgen import stream
from driftline.errors import ConfigError
from driftline.learners import Flora, Flora2, Flora3, Flora4
from driftline.learners.flora.items import FREE

FAMILY = [Flora, Flora2, Flora3, Flora4]


def correct(learner, columns, labels):
    return np.array(learner.predict_learn_many(columns, labels)) == labels


def generated(name, size, **options):
    batch = stream(name, seed=3, **options).take(size)
    columns = {name: cells for name, cells in batch.columns.items() if name not in ("id", "time")}
    return columns, batch.labels


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    make=st.sampled_from(FAMILY),
    preset=st.sampled_from(["streams", "paper"]),
    window=st.sampled_from([2, 31, 64, 65, 200]),
    classes=st.integers(1, 7),
    seed=st.integers(0, 99),
)
def test_covers_agree_with_a_plain_count_over_the_window(make, preset, window, classes, seed):
    random = np.random.default_rng(seed)
    size = random.integers(1, 1500)
    x = np.where(random.random((size, 3)) < 0.1, np.nan, random.integers(8, size=(size, 3)))
    labels = np.nan_to_num(x[:, 0] + np.arange(size) // 500).astype(int) % classes
    learner = make(preset=preset, window=window, seed=seed)
    learner.learn_many({"a": x[:, 0], "b": x[:, 1], "c": [f"c{v}" for v in x[:, 2]]}, labels)
    items, held = learner.state.items, learner.state.window
    slots = (held.newest - np.arange(held.size)) % len(held.labels)
    assert 1 <= held.size <= window
    assert [learner.classes[code] for code in held.labels[slots]] == list(labels[::-1][: held.size])
    for item in np.flatnonzero(items.status[: items.capacity] != FREE):
        literals = slice(items.length[item])
        values = held.values[items.feature[item, literals]][:, slots].T
        inside = (items.low[item, literals] < values) & (values <= items.high[item, literals])
        cover = np.unpackbits((items.cover[item] & held.live).view(np.uint8), bitorder="little")
        assert set(np.flatnonzero(cover)) == set(slots[inside.all(axis=1)])


@pytest.mark.parametrize("make", FAMILY)
@pytest.mark.parametrize(
    ("name", "least"), [("sea", 0.91), ("agrawal", 0.87), ("hyperplane", 0.83)]
)
def test_it_follows_the_standard_streams_through_noise(make, name, least):
    assert correct(make(), *generated(name, 30_000, noise=0.05)).mean() > least


@pytest.mark.parametrize("make", FAMILY)
def test_a_separable_rare_class_is_caught(make):
    x = np.random.default_rng(0).random((40_000, 8))
    labels = x[:, 3] > 0.997
    right = correct(make(), x, labels)[10_000:]
    assert right[labels[10_000:]].mean() > 0.75
    assert (~right[~labels[10_000:]]).sum() < 15


def test_two_informative_features_are_found_among_two_hundred():
    x = np.random.default_rng(0).random((10_000, 200))
    learner = Flora4()
    assert correct(learner, x, (x[:, 17] > 0.5) & (x[:, 150] < 0.6))[5000:].mean() > 0.97
    assert set(list(learner.explain().importance)[:2]) == {"17", "150"}


def test_forty_classes_are_told_apart():
    random = np.random.default_rng(0)
    labels = random.integers(40, size=8000)
    x = random.random((40, 12))[labels] + random.normal(0, 0.05, (8000, 12))
    assert correct(Flora4(), x, labels)[4000:].mean() > 0.95


@pytest.mark.parametrize(
    ("label", "condition"),
    [
        (lambda age, _: (age > 30) & (age <= 45), "30 < age <= 45"),
        (lambda age, _: age <= 20, "age <= 20"),
        (lambda age, _: age == 33, "age = 33"),
        (lambda _, score: np.isnan(score), "score is missing"),
    ],
)
def test_the_first_rule_reads_as_the_concept_was_written(label, condition):
    random = np.random.default_rng(0)
    age = random.integers(10, 70, 8000)
    score = np.where(random.random(8000) < 0.2, np.nan, random.random(8000))
    learner = Flora4()
    learner.learn_many({"age": age, "score": score}, label(age, score))
    rule = learner.explain().rules[0]
    assert (rule.condition, rule.label, rule.accuracy) == (condition, True, 1)


def test_the_window_shrinks_at_a_drift_and_grows_back():
    x = np.random.default_rng(0).random((5000, 3))
    labels = (x[:, 0] > 0.5) ^ (np.arange(5000) >= 3000)
    fixed, adjusting, sizes = Flora(), Flora2(), []
    for part in (slice(3000), slice(3000, 3250), slice(3250, None)):
        for learner in (fixed, adjusting):
            learner.learn_many(x[part], labels[part])
        assert fixed.gauges(fixed.state)["window"] == 960
        sizes.append(adjusting.gauges(adjusting.state)["window"])
    assert sizes[0] == sizes[2] == 960
    assert sizes[1] < 400


@pytest.mark.parametrize("make", [Flora3, Flora4])
def test_a_context_that_returns_is_recalled_by_its_number(make):
    columns, labels = generated("stagger", 7500, period=1500, order=[0, 1, 2, 0, 1], noise=0.05)
    learner = make()
    right, without = correct(learner, columns, labels), correct(Flora2(), columns, labels)
    explanation = learner.explain()
    assert (explanation.recalls, explanation.recalled) == (2, 2)
    assert len(explanation.sections["Stored contexts"]) == 3
    assert right[6000:6300].mean() > without[6000:6300].mean() + 0.05


def test_a_steady_noisy_stream_recalls_nothing():
    learner = Flora4()
    learner.learn_many(*generated("sea", 200_000, drift="none", noise=0.2))
    assert learner.gauges(learner.state)["recalls"] == 0


@pytest.mark.parametrize(
    ("make", "parameters", "message"),
    [
        (Flora2, {"low_coverage": 2}, 'needs preset = "paper"'),
        (Flora2, {"preset": "paper", "drift_threshold": 2}, 'needs preset = "streams"'),
        (Flora4, {"tolerance": 0.1}, "judges by 'confidence'"),
        (Flora, {"window": 1}, "'window'"),
    ],
)
def test_a_parameter_that_cannot_take_effect_is_refused(make, parameters, message):
    with pytest.raises(ConfigError, match=message):
        make(**parameters)
