import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.drift import adwin
from driftline.drift.adwin import adwin_mean, adwin_update, adwin_width, new_adwin
from driftline.kernels.compiler import kernel
from tests.drift.harness import coins


@kernel
def _feed(bank, detector, values, changes):
    for i in range(len(values)):
        changes[i] = adwin_update(bank, detector, values[i])


def feed(bank, values, detector=0):
    changes = np.zeros(len(values), np.int64)
    _feed(bank, detector, np.asarray(values, np.float64), changes)
    return changes


@pytest.mark.parametrize(("after", "direction"), [(0.5, adwin.ROSE), (0.05, adwin.FELL)])
def test_a_step_is_one_cut_with_its_direction(after, direction):
    bank = new_adwin(1, delta=1e-5)
    changes = feed(bank, coins((5000, 0.25), (3000, after)))
    (at,) = np.flatnonzero(changes)
    assert 5000 < at < 5400
    assert changes[at] == direction
    assert bank.mean_before == pytest.approx(0.25, abs=0.03)
    assert adwin_mean(bank, 0) == pytest.approx(after, abs=0.03)


def test_a_steady_stream_is_never_cut_and_its_window_is_bounded():
    bank = new_adwin(1, delta=1e-6)
    assert not feed(bank, coins((1_000_000, 0.2))).any()
    assert 250_000 < adwin_width(bank, 0) < 400_000


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(1, 9000), st.floats(0, 1)), min_size=1, max_size=5),
    st.sampled_from([1, 8, 32]),
)
def test_the_mean_is_that_of_the_latest_values(stages, block):
    bank, values = new_adwin(1, block=block), coins(*stages)
    feed(bank, values)
    assert adwin_mean(bank, 0) == pytest.approx(values[-adwin_width(bank, 0) :].mean())


def test_detectors_grow_copy_and_reset_without_touching_each_other():
    bank = new_adwin(1)
    feed(bank, coins((1000, 0.1)))
    adwin.grow_adwin(bank, 3)
    adwin.adwin_copy(bank, 2, 0)
    later = coins((500, 0.6))
    assert (feed(bank, later, 0) == feed(bank, later, 2)).all()
    adwin.adwin_reset(bank, 0)
    assert [adwin_width(bank, d) > 0 for d in range(3)] == [False, False, True]
    assert adwin_mean(bank, 0) == 0
