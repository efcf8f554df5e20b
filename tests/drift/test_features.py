import copy
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.detection import SHAPES
from benchmarks.streams import real
from driftline.drift.features import (
    feature_drift,
    grow_features,
    keep_features,
    new_feature_monitor,
    observe_row,
)
from driftline.events.schema import MAX_CODES, NAMED_CODES
from tests.drift.harness import coins, feature_events, label_events, schema_of
from tests.streams import DATA, needs_data

AT = 5050
ROWS = np.arange(200_000)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def changed(before, after):
    return np.concatenate([before[:AT], after[AT:]])


def test_a_stationary_million_rows_raise_nothing(random):
    monitor, schema = new_feature_monitor(), schema_of(20, categorical=range(16, 20))
    for _ in range(10):
        x = np.hstack([draw(random, (100_000, 5)) for draw in SHAPES.values()])
        x[random.random(x.shape) < 0.02] = np.nan
        assert feature_events(x, schema, monitor) == []


@pytest.mark.parametrize("shape", SHAPES)
def test_a_one_sigma_shift_is_one_timely_event_that_names_the_feature(random, shape):
    x = SHAPES[shape](random, (12_000, 120))
    starts = 3000 + 17 * np.arange(100)
    for column, at in enumerate(starts):
        x[at:, column] += x[:, column].std() * (-1) ** column
    events = feature_events(x)
    assert sorted(event.feature for event in events) == sorted(f"x{i}" for i in range(100))
    assert all(0 < event.index - starts[int(event.feature[1:])] <= 1000 for event in events)


@pytest.mark.parametrize(("scale", "offset"), [(100, 0), (1e-12, 0), (1e20, 0), (1, 1.7e12)])
def test_scale_and_offset_change_nothing(random, scale, offset):
    x = random.normal(size=(9000, 3))
    x[AT:, 1] += 0.7
    (plain,), (scaled,) = feature_events(x), feature_events(x * scale + offset)
    assert (plain.index, plain.feature) == (scaled.index, scaled.feature)
    assert plain.size == pytest.approx(scaled.size, abs=0.005)


def test_the_sentence_gives_the_medians(random):
    (event,) = feature_events(changed(random.normal(41, 3, 9000), random.normal(88, 1, 9000)))
    assert event.summary == "`x0` median rose from 41 to 88."
    assert event.size > 0.9


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (lambda x: x, lambda x: 2.5 * x, "interquartile range rose"),
        (lambda x: x, lambda x: np.where(np.sin(1e4 * x) > 0.8, np.nan, x), "missing share rose"),
        (lambda x: x, lambda x: x * np.inf, "missing share rose from 0% to 100%"),
        (lambda x: x * np.nan, lambda x: x, "missing share fell from 100% to 0%"),
        (lambda x: x * 0 + 0.1, lambda x: x * 0 + 0.05, "median fell from 0.1 to 0.05"),
        (lambda x: 1.0 * (x > 3), lambda x: 1.0 * (x > 1.7), "share above 0 rose"),
    ],
)
def test_other_kinds_of_shift_are_named(random, before, after, words):
    x = random.normal(size=12_000)
    (event,) = feature_events(changed(before(x), after(x)))
    assert words in event.summary


@pytest.mark.parametrize("categories", [4, 200])
def test_a_surging_category_is_named(random, categories):
    usual = random.integers(categories, size=9000)
    x = changed(usual, np.where(random.random(9000) < 0.4, 777, usual))
    (event,) = feature_events(x, schema_of(1, categorical=[0]))
    assert "share of `c777` rose from 0%" in event.summary


def test_a_passing_shift_is_no_event_and_a_longer_one_ends_in_recovery(random):
    x = random.normal(size=(15_000, 2))
    x[AT : AT + 400, 0] += 3
    x[AT : AT + 3000, 1] += 3
    detected, recovered = feature_events(x)
    assert (detected.feature, recovered.feature, recovered.phase) == ("x1", "x1", "recovered")
    assert recovered.details["duration"] == pytest.approx(3000, abs=130)


@pytest.mark.parametrize("length", [1000, 5000, 40_000])
def test_a_gradual_shift_is_one_event(random, length):
    x = random.normal(size=(60_000, 10)) + np.clip((ROWS[:60_000, None] - AT) / length, 0, 1)
    assert Counter(event.feature for event in feature_events(x)) == {f"x{i}": 1 for i in range(10)}


def test_each_of_many_lasting_shifts_is_reported(random):
    assert len(feature_events(random.normal(size=60_000) + ROWS[:60_000] // 5000 % 2)) == 11


def test_constant_empty_id_and_timestamp_columns_raise_nothing(random):
    ids = np.where(ROWS < NAMED_CODES, ROWS, random.integers(NAMED_CODES, MAX_CODES, len(ROWS)))
    x = np.column_stack([ids, ROWS, 1.7e12 + 20 * ROWS, ROWS * 0, ROWS * np.nan])
    assert feature_events(x, schema_of(5, categorical=[0])) == []


def test_unsteady_features_do_not_flood(random):
    noise, walk = random.normal(size=len(ROWS)), random.normal(size=len(ROWS)).cumsum()
    seasons = [noise + 2 * np.sin(ROWS / period) for period in (80, 300, 1500)]
    days = ROWS // 5000
    x = np.column_stack([days, days, walk, noise + walk / 100, noise + ROWS // 1000 % 2, *seasons])
    counts = Counter(event.feature for event in feature_events(x, schema_of(8, categorical=[0])))
    assert max(counts.values()) <= 8


def test_an_unsteady_feature_that_goes_missing_is_still_reported(random):
    x = random.normal(size=(30_000, 30)).cumsum(axis=0)
    x[20_000:] = np.nan
    assert len({e.feature for e in feature_events(x) if "missing share rose" in e.summary}) == 30


@needs_data
def test_the_real_streams_do_not_flood():
    for stream in real(DATA):
        schema, table, _ = stream.encoded
        counts = Counter(event.feature for event in feature_events(table.x, schema))
        assert max(counts.values(), default=0) <= 10, stream.name


def test_a_late_field_is_not_read_as_a_shift_from_missing(random):
    monitor = new_feature_monitor()
    feature_events(random.normal(size=(1100, 1)), monitor=monitor)
    assert feature_events(random.normal(size=(5000, 2)), monitor=monitor) == []
    assert feature_drift(monitor, schema_of(2)).keys() == {"x0", "x1"}


def test_the_shifted_feature_ranks_first_for_a_while(random):
    x, monitor = random.normal(size=(15_000, 3)), new_feature_monitor()
    assert feature_drift(monitor, schema_of(3)) == {}
    x[AT:, 2] += 1
    feature_events(x, monitor=monitor)
    sizes = feature_drift(monitor, schema_of(3))
    assert sizes["x2"] > 0.25
    assert max(sizes["x0"], sizes["x1"]) < 0.1


STAGES = st.tuples(
    st.integers(1, 3000),
    st.sampled_from([0, 1, 3, 1000]),
    st.sampled_from([0, 1e-20, 1, -1e25]),
    st.sampled_from([0, 0.5, 0.995, 1]),
)


@settings(max_examples=150)
@given(st.lists(STAGES, min_size=1, max_size=8), st.floats(0, 1))
def test_any_column_is_described_soundly_and_a_restore_changes_nothing(stages, cut):
    random, parts = np.random.default_rng(0), []
    for size, values, scale, missing in stages:
        codes = random.integers(values // 2, values + 1, size).astype(float)
        codes[random.random(size) < missing] = np.nan
        parts.append(np.column_stack([codes, codes * scale]))
    x, schema, monitor = np.vstack(parts), schema_of(2, categorical=[0]), new_feature_monitor()
    at = int(cut * len(x))
    events = feature_events(x[:at], schema, monitor)
    events += feature_events(x[at:], schema, copy.deepcopy(monitor))
    assert [e.summary for e in events] == [e.summary for e in feature_events(x, schema)]
    assert all(0 < event.size <= 1 and "nan" not in event.summary for event in events)


def test_rows_without_features_stay_in_bounds():
    """Run as plain Python, which checks indices."""
    monitor = new_feature_monitor()
    grow_features(monitor, np.zeros(0, np.bool_))
    assert not any(observe_row.py_func(monitor, np.zeros(0), np.zeros(0, int)) for _ in range(300))


def test_a_kept_feature_is_reported_as_if_no_other_had_been_dropped(random):
    x = random.normal(size=(15_000, 3))
    x[3000:, 0] += 3
    x[5000:10_000, 2] += 3
    whole, monitor = new_feature_monitor(), new_feature_monitor()
    for each in whole, monitor:
        assert len(feature_events(x[:7777], monitor=each)) == 2
    keep_features(monitor, np.array([2]))
    [event] = feature_events(x[7777:, 2], monitor=monitor)
    [expected] = feature_events(x[7777:], monitor=whole)
    assert (event.feature, event.phase, event.index) == ("x0", "recovered", expected.index)
    assert monitor.nbytes < whole.nbytes / 2
    keep_features(monitor, np.zeros(0, np.int64))
    assert feature_events(x[:300, :0], monitor=monitor) == []
    assert [e.feature for e in feature_events(x[:4500], monitor=monitor)] == ["x0"]


def test_ten_features_take_under_30_kb():
    monitor = new_feature_monitor()
    grow_features(monitor, np.zeros(10, np.bool_))
    assert monitor.nbytes < 30_000


@pytest.mark.parametrize("share", [0, 0.003, 0.1, 0.5])
def test_a_steady_class_mix_raises_nothing(share):
    assert label_events(coins((1_000_000, share))) == []


def test_a_rare_class_that_grows_is_named_and_so_is_its_return():
    detected, recovered = label_events(coins((10_000, 0.01), (10_000, 0.05), (10_000, 0.01)))
    assert (detected.kind, detected.details["value"]) == ("label", "true")
    assert detected.details["after"] == pytest.approx(0.05, abs=0.015)
    assert recovered.phase == "recovered"
