"""The claims of the FLORA paper that reproduce. Each margin is about three standard errors."""

import numpy as np
import pytest

from driftline.evaluation.experiments import flora_booleans, flora_stagger
from driftline.evaluation.experiments.protocol import stagger


def surely_above(estimate, level):
    return estimate.mean - 3 * estimate.error > level


def test_stagger_has_the_papers_concepts_and_noise():
    trial = stagger(0)
    assert trial.truth[[0, 39, 40, 80]].sum(axis=1).tolist() == [3, 3, 15, 18]
    flipped = [stagger(seed, noise=0.4).labels != stagger(seed).labels for seed in range(30)]
    assert np.mean(flipped) == pytest.approx(0.2, abs=0.025)


def test_each_extent_is_the_share_of_objects_that_change_class():
    for extent, concept in flora_booleans.BY_EXTENT.items():
        truth = flora_booleans.drift(0, concept, 200).truth
        assert (truth[99] != truth[100]).mean() == extent


def test_flora2_ends_every_stagger_stage_above_95_percent():
    figures = flora_stagger.clean_stagger(runs=400).figures
    assert all(surely_above(figures[f"FLORA2 at the end of stage {i}"], 95) for i in (1, 2, 3))
    assert surely_above(figures["lead over a fixed window"], 10)


def test_flora3_readjusts_faster_in_four_of_six_recurrences():
    figures = flora_stagger.recurring_contexts(runs=150).figures
    assert sum(surely_above(figures[f"lead in recurrence {i}"], 0) for i in range(1, 7)) >= 4


def test_flora4_tolerates_noise_better_than_flora2_flora3_and_ib3():
    figures = flora_stagger.noise(runs=200).figures
    for level in (10, 20, 40):
        assert surely_above(figures[f"lead over FLORA2 at {level}%"], 0)
        assert surely_above(figures[f"lead over FLORA3 at {level}%"], 0)
        assert surely_above(figures[f"lead over IB3 at {level}%"], 10)


def test_gradual_drift_is_followed_at_every_speed():
    for name, end in flora_booleans.drift_speed(runs=30).figures.items():
        assert surely_above(end, 88 if name.startswith("FLORA4") else 95), name


def test_the_smallest_change_takes_longest_to_recover_from():
    figures = flora_booleans.drift_extent(runs=60).figures
    for name in flora_booleans.LEARNERS:
        small, large = (figures[f"{name} at extent {extent}"] for extent in (0.125, 0.5))
        assert surely_above(small, large.mean + 3 * large.error)


def test_irrelevant_attributes_slow_the_strict_learners_but_do_not_stop_them():
    figures = flora_booleans.irrelevant_attributes(runs=60).figures
    for name in ("FLORA2", "FLORA3"):
        assert surely_above(figures[f"{name} at the end"], 95)
        assert surely_above(figures[f"cost to {name}"], 0)
