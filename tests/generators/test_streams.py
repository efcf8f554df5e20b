from itertools import product

import numpy as np
import pytest

from driftgen import SCENARIOS, Schedule, stream
from driftgen.classic import Stagger


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("drift", [None, "sigmoid"])
def test_rows_do_not_depend_on_the_batch_size(name, drift):
    def records(size, seed=3):
        batches = stream(name, seed=seed, noise=0.1, drift=drift, period=90).batches(500, size)
        return [record for batch in batches for record in batch.records()]

    assert records(500) == records(7) == records(1)
    assert records(500) != records(500, seed=4)


def test_stagger_concepts_hold_for_3_15_and_18_of_the_27_objects():
    values = product(
        ["small", "medium", "large"], ["red", "green", "blue"], ["circle", "square", "triangle"]
    )
    objects = dict(zip(["size", "color", "shape"], np.array(list(values)).T, strict=True))
    assert [Stagger().truth(c, objects, np.arange(27)).sum() for c in range(3)] == [3, 15, 18]


@pytest.mark.parametrize("function", [0, 1, 2, 3, 5, 6, 7, 8, 9])
def test_agrawal_labels_match_rivers_functions(function):
    """River's fifth function has other bounds, and its last four call group A class 0."""
    synth = pytest.importorskip("river.datasets.synth")
    theirs = synth.Agrawal()._classification_functions[function]
    records = stream("agrawal", order=[function]).take(2000).records()
    labels = [record.pop("label") ^ (function >= 6) for record in records]
    assert [bool(theirs(*record.values())) for record in records] == labels


def test_noise_flips_that_share_of_labels_and_leaves_the_fields():
    clean, noisy = (stream("sea", noise=noise).take(50_000) for noise in (0, 0.2))
    assert np.mean(clean.labels != noisy.labels) == pytest.approx(0.2, abs=0.01)
    assert np.array_equal(clean.columns["x0"], noisy.columns["x0"])
    assert np.array_equal(clean.labels, noisy.clean_labels)


@pytest.mark.parametrize(
    ("kind", "shares"), [("linear", [0, 0.25, 0.5, 1]), ("sigmoid", [0.018, 0.269, 0.5, 0.881])]
)
def test_gradual_drift_mixes_the_concepts_by_its_curve(kind, shares):
    schedule, draws = Schedule(kind, 10_000, 1000, [0, 1]), np.linspace(0, 1, 1000, endpoint=False)
    mixed = [
        schedule.stages(np.full(1000, row), draws).mean() for row in (9000, 9750, 10_000, 10_500)
    ]
    assert mixed == pytest.approx(shares, abs=0.002)


def test_a_sharp_sigmoid_far_into_the_stream_does_not_overflow():
    with np.errstate(all="raise"):
        batch = stream("sea", drift="sigmoid", period=5000, transition=1).take(6000)
    assert (batch.concepts[:4990].max(), batch.concepts[5010:].min()) == (0, 1)


def test_recurring_drift_returns_to_the_first_concept():
    concepts = stream("sea", drift="recurring", period=10).take(70).concepts
    assert concepts[::10].tolist() == [0, 1, 0, 2, 0, 3, 0]


def test_the_hyperplane_turns_steadily_towards_the_next_plane():
    turning = stream("hyperplane", width=20, period=20_000).take(20_000).labels
    first, second = (
        stream("hyperplane", width=20, drift="none", order=[c]).take(20_000).labels for c in (0, 1)
    )
    agreement = (turning == first).reshape(4, -1).mean(axis=1)
    assert (np.diff(agreement) < 0).all()
    assert np.mean((turning == second)[-500:]) > 0.98


def test_payments_change_where_the_change_points_say():
    payments = stream("payments")
    points, batch = payments.change_points(60_000), payments.take(60_000)
    concept_changes = np.flatnonzero(np.diff(batch.concepts)) + 1
    assert [p.row for p in points if p.kind == "concept"] == concept_changes.tolist()
    assert concept_changes[0] <= 20_000
    rise, fall = (p.row for p in points if p.kind == "feature")
    medians = [np.median(part) for part in np.split(batch.columns["amount"], [rise, fall])]
    assert medians == pytest.approx([41, 88, 41], rel=0.05)


def test_a_stationary_stream_has_no_change_points():
    payments = stream("payments", drift="none")
    assert payments.change_points(10**6) == []
    assert np.median(payments.take(50_000).columns["amount"][25_000:]) == pytest.approx(
        41, rel=0.05
    )
