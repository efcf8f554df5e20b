"""The running scale and the neighbour search, against plain numpy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.kernels.simd import whole_lanes
from driftline.learners.parts import neighbours
from driftline.learners.parts.scaling import CLIP, Scaler, observe, standard


def scaler_of(rows, categorical=None, horizon=1e6):
    scaler = Scaler(horizon=horizon)
    scaler.grow(np.zeros(rows.shape[1], bool) if categorical is None else categorical)
    for row in rows:
        observe(scaler, row)
    return scaler


def test_the_scale_is_the_mean_and_deviation_of_the_values_present():
    rows = np.random.default_rng(0).normal([5, 1e9], [1e-3, 40], (2000, 2))
    rows[::7, 0] = np.nan
    scaler = scaler_of(rows)
    assert scaler.mean == pytest.approx(np.nanmean(rows, axis=0))
    assert 1 / scaler.inverse == pytest.approx(np.nanstd(rows, axis=0), rel=1e-3)
    assert standard(scaler, 0, np.nan) == 0
    assert standard(scaler, 0, 1e30) == CLIP


@pytest.mark.parametrize("position", [0, 1, 11, 12, 500])
def test_an_outlier_does_not_flatten_a_feature(position):
    rows = np.random.default_rng(0).normal(size=(1000, 1))
    rows[position] = -1e29
    assert scaler_of(rows).inverse[0] == pytest.approx(1, abs=0.1)


def test_the_scale_follows_a_shift():
    rows = np.random.default_rng(0).normal(size=(6000, 1))
    rows[1000:] += 1000
    scaler = scaler_of(rows, horizon=200)
    assert scaler.mean[0] == pytest.approx(1000, abs=0.5)
    assert scaler.inverse[0] == pytest.approx(1, abs=0.2)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    size=st.integers(1, 150), k=st.integers(1, 24), seed=st.integers(0, 99), coarse=st.booleans()
)
def test_the_search_agrees_with_sorting_every_distance(size, k, seed, coarse):
    rng = np.random.default_rng(seed)
    categorical = np.array([False, True, False])
    rows = rng.normal(size=(size + 1, 3)) * [1, 1, 50]
    rows[:, 1] = rng.integers(3, size=size + 1)
    rows = np.sign(rows) if coarse else rows
    rows[rng.random(rows.shape) < 0.1] = np.nan
    query, rows = rows[0], rows[1:]
    scaler, examples = scaler_of(rows, categorical), neighbours.new_examples(150, 24)
    examples.grow(3)
    for slot, row in enumerate(rows):
        neighbours.put(examples, slot, row, 0)
    for slot in range(3, size, 5):
        neighbours.remove(examples, slot)
    neighbours.measure(examples, scaler, query)
    neighbours.search(examples, k)
    neighbours.sort_nearest(examples, k)
    found = examples.found

    terms = np.minimum(((rows - query) * scaler.inverse) ** 2, neighbours.FARTHEST)
    terms[:, 1] = (rows[:, 1] != query[1]) * neighbours.MISMATCH
    terms[np.isnan(rows)] = neighbours.MISMATCH
    expected = terms[:, ~np.isnan(query)].sum(axis=1)
    expected[3::5] = np.inf
    assert examples.distances[:size] == pytest.approx(expected, rel=1e-3, abs=1e-5)
    assert found == min(k, examples.size) == min(k, np.isfinite(expected).sum())
    ranking = np.argsort(examples.distances[:size], kind="stable")
    assert examples.nearest[:found].tolist() == ranking[:found].tolist()
    assert neighbours.vacant_slot(examples) == min(size, 3)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32), size=st.integers(1, 700), k=st.integers(1, 64), ties=st.booleans()
)
def test_the_search_loses_none_of_the_nearest_and_reads_no_stale_distance(seed, size, k, ties):
    rng = np.random.default_rng(seed)
    distances = (rng.integers(4, size=size) if ties else rng.random(size)).astype(np.float32)
    distances[rng.random(size) < 0.2] = np.inf
    examples = neighbours.new_examples(size + 200, k)
    examples.distances[whole_lanes(size) :] = 0
    examples.distances[:size], examples.end = distances, size
    examples.size = int(np.isfinite(distances).sum())
    expected = np.argsort(distances, kind="stable")[: min(k, examples.size)].tolist()
    neighbours.search(examples, k)
    assert set(expected) <= set(examples.nearest[: examples.found].tolist())
    neighbours.sort_nearest(examples, k)
    assert examples.nearest[: examples.found].tolist() == expected


def test_examples_lack_a_feature_that_came_after_them():
    examples, row = neighbours.new_examples(4, 1), np.zeros(2)
    examples.grow(1)
    neighbours.put(examples, 0, np.array([7.0]), 1)
    examples.grow(2)
    neighbours.fetch(examples, 0, row)
    assert np.array_equal(row, [7, np.nan], equal_nan=True)
