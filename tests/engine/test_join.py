"""Late labels. The learner is `no-change`, so a prediction shows what was learned last."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.engine.engine import Engine
from driftline.engine.join import join
from driftline.engine.join.index import REMEMBERED
from driftline.engine.join.join import JoinRules, Timing
from driftline.events.rows import Coded, Column, Rows
from tests.engine.driving import END, Run, config, event, label, rows_of

LATE = config(labels={"deadline": "100ms"})
CHARGEBACKS = config(labels={"deadline": "100ms", "default": False})


def heartbeat(*times, key=None):
    """Labels of no event, which show that the feed is alive."""
    return [label(f"heartbeat {time}", time, True, key) for time in times]


def test_a_late_label_scores_the_prediction_made_at_the_time():
    records = [event(0), label(0, 1, "a"), event(1, 2), event(2, 3), label(2, 4, "b")]
    run = Run(LATE).feed([*records, label(1, 90, "b")])
    assert run.learned == [(None, "a"), ("a", "b"), ("a", "b")]


def test_a_label_before_its_event_waits_until_the_event_is_predicted():
    run = Run(LATE).feed([event(0), label(0, 0, "a"), label(1, 1, "b"), event(1, 2), event(2, 3)])
    assert run.predictions == [None, "a", "b"]


def test_repeated_conflicting_and_overdue_labels_are_counted_and_not_learned():
    repeats = [label(0, 1, True), label(0, 2, "TRUE"), label(0, 3, False)]
    run = Run(LATE).feed([event(0), event(1), *repeats, label(1, 101, False), label(9, 102, True)])
    run.feed([], watermark=END)
    assert run.learned == [(None, True)]
    assert run.counts == dict.fromkeys(
        ["matched", "duplicate", "conflicting", "late", "expired", "unmatched"], 1
    )


def test_ids_match_whatever_their_json_type():
    run = Run(LATE).feed([event(7), event("8"), label("7", 1, "a"), label(8.0, 1, "a")])
    assert run.counts == {"matched": 2}


def test_reported_positives_and_defaults_are_released_in_event_order():
    records = [event(0, 0), event(1, 1), event(2, 2), label(1, 5, True), event(3, 50)]
    run = Run(CHARGEBACKS).feed(records)
    assert run.feed([event(4, 103)]).learned == []
    run.feed([label(3, 104, True), event(5, 105)])
    assert [actual for _, actual in run.learned] == [False, True, False]


def test_deadlines_fire_after_a_restart_for_a_key_that_has_gone_silent():
    keyed = config(labels={"deadline": "100ms", "default": False}, events={"key": "key"})
    run = Run(keyed).feed([event(0, 0, key="quiet")]).restart()
    run.feed([*heartbeat(0, 101, key="busy"), event(1, 102, key="busy")])
    assert run.learned == [(None, False)]
    assert run.engine.report().join.waiting_events == 1


def test_the_same_id_under_two_keys_is_two_events():
    keyed = config(labels={"deadline": "100ms"}, events={"key": "key"})
    records = [event(0, key="a"), event(0, key="b"), label(0, 1, "x", "a"), label(0, 1, "y", "b")]
    run = Run(keyed).feed([*records, event(1, 2, key="a"), event(1, 2, key="b")])
    assert run.predictions[2:] == ["x", "y"]


def test_an_event_that_no_label_can_find_never_gets_the_default():
    records = [event(None), event(1), event(1), label(1, 1, True), *heartbeat(2, 102)]
    run = Run(CHARGEBACKS).feed(records, watermark=END)
    assert run.learned == [(None, True)]
    assert run.counts == {"without_id": 1, "repeated_id": 1, "matched": 1, "unmatched": 2}


def test_a_label_delay_predicts_row_i_and_then_learns_row_i_minus_the_delay():
    run = Run(config(), join=JoinRules(2, at_maturity=True, follows_feed=False))
    run.feed([event(None, i, f"c{i}") for i in range(6)])
    assert run.predictions == [None, None, None, "c0", "c1", "c2"]


def test_a_field_that_appeared_since_is_missing_from_an_event_that_waited():
    run, batches = Run(LATE).feed([event(0, a=1.5)]).feed([event(1, a=2.5, b=3.5)]), []
    list(
        run.engine.process(rows_of([label(0, 1, "a")]), run=lambda _, batch: batches.append(batch))
    )
    assert str(batches[0].x[: batches[0].steps.widths[0]].tolist()) == "[1.5, nan]"


def test_a_learner_added_later_is_not_scored_on_events_that_it_never_predicted():
    both = config(["no-change", {"type": "majority", "name": "new"}], labels={"deadline": "1s"})
    run = Run(LATE).feed([event(8, 0, 1), event(0)]).restart(both)
    run.feed([event(9, 0, 1), event(1), label(0, 1, 1), label(1, 1, 1)])
    assert [learner.scores.labels for learner in run.engine.report().learners[:2]] == [3, 1]


def test_many_deadlines_at_once_come_in_bounded_plans(monkeypatch):
    records = [event(i, i // 10) for i in range(500)] + heartbeat(0, 200) + [event(-1, 1000)]
    whole = Run(CHARGEBACKS).feed(records)
    monkeypatch.setattr(join, "_MOST_ACTIONS", 16)
    assert Run(CHARGEBACKS).feed(records).said == whole.said
    assert len(whole.learned) == 500


def test_settled_events_leave_memory_and_the_snapshot():
    run, size = Run(config(labels={"deadline": "30d"})), REMEMBERED // 2
    run.feed([event("never labelled")])
    for part in range(8):
        run.feed([event(part * size + i, 0, "a") for i in range(size)])
        run.parts |= dict(run.engine.snapshot())
    kept = sum(len(content or b"") for content in run.parts.values())
    assert kept < 20 * REMEMBERED
    assert run.restart().feed([label("never labelled", 5, "b")]).learned[-1] == (None, "b")


@st.composite
def histories(draw):
    """Events with distinct ids and labels for some of them, in the order of their times."""
    times = draw(st.lists(st.integers(0, 400), min_size=1, max_size=40))
    records = [event(i, time, x=float(i)) for i, time in enumerate(times)]
    for i, time in enumerate(times):
        if (delay := draw(st.none() | st.integers(-150, 150))) is not None:
            records.append(label(i, max(0, time + delay), f"c{i}"))
    return sorted(records, key=lambda record: record["time"])


def in_time(records):
    times = {r["id"]: r["time"] for r in records if not r["late"]}
    return {r["label"] for r in records if r["late"] and abs(r["time"] - times[r["id"]]) <= 100}


@pytest.mark.parametrize("rules", [LATE, CHARGEBACKS], ids=["arrival", "maturity"])
@settings(max_examples=30)
@given(records=histories(), cuts=st.lists(st.integers(0, 40), max_size=4))
def test_cuts_and_restarts_leave_no_trace_and_exactly_the_labels_in_time_count(
    rules, records, cuts
):
    first, last = heartbeat(-1, 700)
    records = [first, *records, last]
    cuts = [min(cut, len(records)) for cut in cuts]
    whole = Run(rules).feed(records).feed([], watermark=END)
    pieces = Run(rules).feed(records, cuts, restarting=True).feed([], watermark=END)
    assert (pieces.said, pieces.counts) == (whole.said, whole.counts)
    assert {actual for _, actual in whole.learned} - {False} == in_time(records[1:-1])


@settings(max_examples=30)
@given(records=histories(), labels_first=st.booleans())
def test_a_backlog_read_one_topic_after_the_other_gives_the_same_joins(records, labels_first):
    backlog = sorted(records, key=lambda record: record["late"] != labels_first)
    run = Run(LATE).feed(backlog, clocks=[0] * len(backlog), watermark=END)
    assert {actual for _, actual in run.learned} == in_time(records)


def test_many_wide_events_that_are_due_at_once_are_learned_in_bounded_plans():
    size, width = 6000, 1000
    columns = {f"x{i}": Column(np.zeros(size)) for i in range(width)}
    engine = Engine(config(labels={"deadline": "1s", "release": "maturity"}))
    list(engine.process(Rows(size, columns, Coded.of([0] * size), times=np.zeros(size, np.int64))))
    learned = [len(outcome.actual) for outcome in engine.process(Rows(0), Timing(watermark=END))]
    assert sum(learned) == size
    assert max(learned) * width * 12 <= 2**26
