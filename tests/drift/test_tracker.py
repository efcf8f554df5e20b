import numpy as np
import pytest

from driftline.drift.tracker import MrlTracker, Verdict
from driftline.errors import InputError


def follow(levels, **parameters):
    """A noisy 4 by 4 frame at each brightness: the verdicts, and the brightness tracked."""
    tracker, random = MrlTracker(tolerance=2.0, **parameters), np.random.default_rng(0)
    verdicts, tracked = [], []
    for level in levels:
        verdicts.append(tracker.update(level + random.normal(size=(4, 4))))
        tracked.append(tracker.concept.mean())
    return verdicts, np.array(tracked), tracker


@pytest.mark.parametrize(
    ("change", "verdict"),
    [([9], Verdict.NOISE), ([9, -9, 30], Verdict.NOISE), ([9] * 3, Verdict.VIRTUAL)],
)
def test_a_passing_change_is_named_and_leaves_the_concept_alone(change, verdict):
    verdicts, tracked, _ = follow([0] * 40 + change + [0] * 40)
    assert verdicts[40 + len(change)] == verdict
    assert Verdict.PERMANENT not in verdicts
    assert np.abs(tracked[10:]).max() < 0.3


def test_a_lasting_change_is_permanent_once_even_with_noise_in_its_midst():
    verdicts, tracked, _ = follow([0] * 40 + [9, 9, 50] + [9] * 40)
    assert verdicts.count(Verdict.PERMANENT) == 1
    assert np.abs(tracked[46:] - 9).max() < 0.5


def test_a_concept_that_returns_is_recalled_sooner():
    verdicts, _, tracker = follow([0] * 40 + [9] * 40 + [0] * 3)
    assert [i for i, verdict in enumerate(verdicts) if verdict == Verdict.PERMANENT] == [43, 82]
    assert tracker.recalled == 1


@pytest.mark.parametrize("rate", [0.05, 0.5, 5])
def test_a_steady_rate_of_change_is_learned(rate):
    levels = rate * np.arange(200)
    verdicts, tracked, tracker = follow(levels)
    assert set(verdicts[60:]) == {Verdict.STABLE}
    assert np.abs(tracked - levels)[60:].max() < 1
    assert tracker.rate.mean() == pytest.approx(rate, rel=0.25)


def test_a_missing_cell_is_read_as_unchanged_and_a_wrong_shape_is_refused():
    tracker = MrlTracker(tolerance=1)
    tracker.update([1e12, 2])
    assert tracker.update([np.nan, 2]) == Verdict.STABLE
    assert tracker.concept.tolist() == [1e12, 2]
    with pytest.raises(InputError, match="shape"):
        tracker.update([1, 2, 3])
