import numpy as np
import pytest

from driftline.errors import ConfigError, InputError
from driftline.evaluation.recovery import analyse_recovery, load_streams, measure
from driftline.learners import Flora, Flora2
from driftline.learners.baselines import Majority


def measured(mixture, second=0.8):
    positions = 100 * np.arange(1, 11)
    curves = np.array([[0.9] * 10, [second] * 10, mixture])
    return measure(1000, positions, curves, positions > 300)


def test_both_measures_follow_their_definitions():
    recovery = measured([0.5, 0.9, 0.9, 0.86, 0.8, 0.4, 0.7, 0.77, 0.8, 0.8])
    # Below 0.855 at 500; back above 0.76 at 800, after the worst point; 0.4 is half of 0.8.
    assert (recovery.start, recovery.end, recovery.duration) == (500, 800, 0.3)
    assert recovery.maximum_loss == pytest.approx(0.5)


def test_no_fall_and_no_recovery_are_told_apart():
    assert measured([0.9] * 10).duration == 0
    lost = measured([0.9] * 4 + [0.5] * 6)
    assert lost.duration is None
    assert "had not recovered" in lost.summary()


def test_passing_to_a_harder_stream_is_no_loss():
    recovery = measured([0.9] * 4 + [0.6] * 6, second=0.6)
    assert (recovery.duration, recovery.maximum_loss) == (0, 0)


def test_an_adjusting_window_recovers_sooner_than_a_fixed_one():
    streams = load_streams("stagger:1", "stagger:3", 6000)
    fixed, adjusting = (analyse_recovery(make(), streams, runs=5) for make in (Flora, Flora2))
    assert 0 < adjusting.duration < fixed.duration
    assert 3000 <= adjusting.start <= 3050


def test_one_concept_twice_costs_nothing():
    recovery = analyse_recovery(Flora2(), load_streams("sea:1", "sea:1", 6000))
    assert recovery.duration == 0
    assert recovery.maximum_loss < 0.04


def test_a_gradual_change_begins_earlier_and_lasts_longer():
    streams = load_streams("stagger:1", "stagger:3", 6000)
    abrupt, slow = (analyse_recovery(Flora2(), streams, transition=w, runs=3) for w in (0, 0.24))
    assert slow.start < abrupt.start - 300
    assert slow.duration > 2 * abrupt.duration


def test_files_give_the_same_result_as_their_rows_in_any_column_order(tmp_path):
    x = np.random.default_rng(0).integers(100, size=600).tolist()
    low, high = ["a" if v < 30 else "b" for v in x], ["a" if v > 30 else "b" for v in x]
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    first.write_text("x,label\n" + "".join(f"{v},{y}\n" for v, y in zip(x, low, strict=True)))
    second.write_text("label;x\n" + "".join(f"{y};{v}\n" for v, y in zip(x, high, strict=True)))
    read = analyse_recovery(Flora2(), load_streams(first, second))
    given = analyse_recovery(Flora2(), load_streams(({"x": x}, low), ({"x": x}, high)))
    assert np.array_equal(read.mixture, given.mixture)
    assert read.maximum_loss > 0.3


def test_an_id_column_is_left_out_and_named(tmp_path):
    path = tmp_path / "orders.csv"
    rows = "".join(f"order-{i},{i % 7},{i % 7 > 3}\n" for i in range(500))
    path.write_text(f"order,day,late\n{rows}")
    streams = load_streams(path, path)
    assert streams.x.shape == (1000, 1)
    assert "'order'" in streams.notes[0]


def test_a_learner_that_never_adapts_in_time_is_said_not_to_recover():
    rows = {"x": np.zeros(1000)}
    streams = load_streams((rows, ["a"] * 1000), (rows, ["b"] * 1000))
    recovery = analyse_recovery(Majority(), streams, runs=2)
    assert (recovery.duration, recovery.maximum_loss) == (None, 1)


@pytest.mark.parametrize(
    ("second", "error", "message"),
    [
        ("sea", ConfigError, "from sea:1 to sea:4"),
        ("see:1", InputError, "Did you mean 'sea'"),
        ("absent.csv", InputError, "Cannot read absent.csv"),
        ("stagger:1", InputError, "no feature in common"),
        (({"x0": [1.0]}, [True]), InputError, "gives 1 labelled rows"),
    ],
)
def test_an_unusable_stream_is_named(second, error, message):
    with pytest.raises(error, match=message):
        load_streams("sea:1", second, 500)
