import copy

import numpy as np
import pytest

from benchmarks.detection import concept_delay, detections, false_events
from driftgen import stream
from driftline.drift.concept import new_concept_monitor
from driftline.drift.explanation import Explanation, Rule
from driftline.drift.model_changes import describe_model_change
from driftline.drift.predicates import Categories, Interval
from tests.drift.harness import coins, concept_events


def phases(events):
    return [event.phase for event in events]


def with_rule(*conditions):
    return Explanation([Rule(conditions, True, 0.1, 0.9)])


@pytest.mark.parametrize("error", [0, 0.01, 0.2, 0.5, 1])
def test_a_steady_error_raises_nothing(error):
    assert concept_events(coins((2_000_000, error))) == []


def test_real_learners_on_a_stationary_noisy_stream_raise_nothing():
    assert false_events(["flora4", "aodcs"], streams=2, events=200_000).total() == 0


def test_a_falling_error_raises_nothing():
    assert concept_events(coins((3000, 0.6), (3000, 0.3), (3000, 0.05), (3000, 0))) == []


def test_an_error_that_has_always_been_overdispersed_raises_few_events():
    levels = np.random.default_rng(0).uniform(0.2, 0.34, 4000)
    events = concept_events(coins(*((250, level) for level in levels)))
    assert phases(events).count("detected") <= 3  # of dozens of real swings of ten points


@pytest.mark.parametrize("error", [0.02, 0.2, 0.4])
@pytest.mark.parametrize(("rise", "limit"), [(0.2, 500), (0.1, 2000)])
def test_a_rise_is_reported_in_time_and_once(error, rise, limit):
    timely = 0
    for seed in range(100):
        at = 10_000 + 13 * seed
        events = concept_events(coins((at, error), (6000, error + rise), seed=seed))
        timely += phases(events) == ["detected"] and at < events[0].index <= at + limit
    assert timely >= 95


def test_a_real_learners_rise_is_reported_in_time():
    assert sum(concept_delay("flora4", 0.2, seed) <= 500 for seed in range(20)) >= 19


def test_a_gradual_rise_is_one_event_and_two_steps_are_two():
    chance = 0.2 + 0.2 * np.clip((np.arange(60_000) - 5000) / 30_000, 0, 1)
    assert phases(concept_events(np.random.default_rng(0).random(60_000) < chance)) == ["detected"]
    steps = coins((5000, 0.1), (5000, 0.25), (5000, 0.4))
    assert phases(concept_events(steps)) == ["detected", "detected"]


def test_recovery_says_how_long_it_took_and_what_it_cost():
    monitor = new_concept_monitor()
    detected, recovered = concept_events(
        coins((5000, 0.1), (1000, 0.5), (3000, 0.1)), None, monitor
    )
    assert detected.details["before"] == pytest.approx(0.1, abs=0.02)
    assert recovered.details["duration"] == pytest.approx(1000, abs=120)
    assert recovered.details["extra_errors"] == pytest.approx(400, abs=50)
    assert not monitor.drifting


def test_an_error_that_stays_high_becomes_normal_without_a_false_recovery():
    monitor = new_concept_monitor()
    assert phases(concept_events(coins((5000, 0.1), (5000, 0.3)), None, monitor)) == ["detected"]
    assert monitor.drifting
    assert concept_events(coins((20_000, 0.3), seed=1), None, monitor) == []
    assert not monitor.drifting


def test_drifts_in_quick_succession_are_each_reported():
    events = concept_events(coins(*[(900, 0.02), (100, 0.5)] * 6, (900, 0.02)))
    assert phases(events) == ["detected", "recovered"] * 6


def test_a_restored_monitor_goes_on_as_if_it_had_never_stopped():
    wrong, monitor = coins((5000, 0.1), (1000, 0.5), (3000, 0.1)), new_concept_monitor()
    concept_events(wrong[:5500], lambda _: with_rule(Interval("a", 1, 1)), monitor)
    restored = copy.deepcopy(monitor)
    (one,), (other,) = (
        concept_events(wrong[5500:], lambda _: with_rule(Interval("b", 2, 2)), m)
        for m in (monitor, restored)
    )
    assert one == other
    assert one.summary.endswith("; lost `a = 1 → true`; gained `b = 2 → true`.")


def test_the_rules_are_seldom_asked_for():
    asked = []
    concept_events(coins((1_000_000, 0.2)), lambda index: asked.append(index) or Explanation())
    assert len(asked) < 100


def test_flora_names_the_rule_that_it_lost():
    batch = stream("stagger", seed=1, period=3000).take(4000)
    (event,) = (e for e in detections(["flora4"], [(batch.columns, batch.labels)]) if e.learner)
    assert "size = small" in event.summary
    assert "color = red" in event.summary


@pytest.mark.parametrize(
    ("before", "now", "clause"),
    [
        (Explanation(), Explanation(), ""),
        (Explanation(), Explanation(recalls=1, recalled=2), "context 2 is back"),
        (
            with_rule(Interval("x1", 80), Interval("y", 3, 5)),
            with_rule(Interval("y", 3.1, 5), Interval("x1", 82)),
            "its main rule was `x1 > 80 and 3 < y <= 5 → true`",
        ),
        (
            with_rule(Interval("x", 8)),
            with_rule(Interval("x", 8), Categories("y", ("rare",), excluded=True)),
            "its main rule was `x > 8 → true`",
        ),
        (
            with_rule(Interval("x", 8)),
            with_rule(Interval("x", 4)),
            "lost `x > 8 → true`; gained `x > 4 → true`",
        ),
        (
            with_rule(Interval("code", 100, 100)),
            with_rule(Interval("code", 101, 101)),
            "lost `code = 100 → true`; gained `code = 101 → true`",
        ),
        (
            Explanation(importance={"a": 0.7, "b": 0.3}),
            Explanation(importance={"c": 0.6, "b": 0.35}),
            "`c` matters more; `a` matters less",
        ),
    ],
)
def test_a_change_of_the_model_is_reported_and_a_chance_variation_is_not(before, now, clause):
    assert describe_model_change(before, now)[0] == clause
