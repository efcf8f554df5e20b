"""The claims that reproduce, each by at least three standard errors."""

import pytest

from driftline.evaluation.experiments.aodcs_selection import abrupt_drift, class_noise
from driftline.evaluation.experiments.mrl_background import background_frame
from driftline.evaluation.experiments.mrl_stagger import against_flora, recurring_concepts


def surely_above(estimate, level=0.0):
    return estimate.mean - 3 * estimate.error > level


def test_mrl_adapts_faster_than_flora_and_is_more_accurate():
    figures = against_flora().figures
    for case in ("clean", "20% noise"):
        assert surely_above(figures[f"lead while adapting, {case}"], 1)
        assert surely_above(figures[f"lead overall, {case}"])


def test_mrl_adapts_faster_to_a_concept_that_returns():
    figures = recurring_concepts().figures
    assert surely_above(figures["gain the second time, clean"], 5)
    assert surely_above(figures["lead on the repeats, clean"])


def test_the_tracker_follows_the_lighting_closely_and_promptly():
    figures = background_frame(runs=30).figures
    assert surely_above(figures["lead"], 1)
    assert figures["delay"].mean + 3 * figures["delay"].error < 6
    assert figures["false changes"].mean < 1


@pytest.mark.parametrize("scenario", ["hyperplane", "agrawal"])
def test_aodcs_beats_majority_vote_under_abrupt_drift(scenario, drifting):
    assert surely_above(drifting[f"lead over majority vote, {scenario}"], 4)


def test_aodcs_edges_out_the_other_selections_where_concepts_follow_attributes(drifting):
    assert surely_above(drifting["lead over local accuracy, agrawal"])
    assert surely_above(drifting["lead over the best single expert, agrawal"])


def test_aodcs_suffers_less_from_noise_than_local_accuracy_on_agrawal():
    assert surely_above(class_noise(runs=6).figures["lead over local accuracy, agrawal, 30% noise"])


@pytest.fixture(scope="module")
def drifting():
    return abrupt_drift(runs=80).figures
