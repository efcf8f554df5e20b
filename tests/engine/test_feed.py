"""The labels topic as a feed that can fail. Silence is a label only while the feed is alive."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.drift.arrivals import DAY, HOUR
from driftline.engine.engine import Engine
from driftline.engine.join import join
from driftline.engine.join.join import Timing
from driftline.engine.join.traffic import count_traffic
from driftline.events.clock import stream_clocks
from driftline.events.rows import Rows
from tests.engine.driving import Run, config, event, label
from tests.engine.fraud import CYCLES, START, Payments, arrivals

CHARGEBACKS = config(["majority"], labels={"deadline": "7d", "default": False})
PAYMENTS = Payments.draw(days=50, per_day=700, share=0.15)


def told(events, labels, deadline="7d"):
    """The drift events that a feed with these arrival times gives."""
    settings, times = config(labels={"deadline": deadline}), np.concatenate([events, labels])
    order = np.argsort(times, kind="stable")
    rows = Rows(len(times), times=times[order], label_only=order >= len(events))
    traffic = count_traffic(rows, rows.times, settings.labels.deadline_ms)
    outcomes = Engine(settings).process(Rows(0), Timing(watermark=times.max(), traffic=traffic))
    return [drift for outcome in outcomes for drift in outcome.drifts]


def records_of(payments, published=lambda times: times):
    """In the order in which they are read. `published` gives when each label is."""
    events = [(time, event(i, time)) for i, time in enumerate(payments.times.tolist())]
    cells = payments.label_ids, payments.label_times, published(payments.label_times)
    labels = [
        (at, label(i, t, True)) for i, t, at in zip(*(c.tolist() for c in cells), strict=True)
    ]
    ordered = sorted(events + labels, key=lambda pair: pair[0])
    return [record for _, record in ordered], [at for at, _ in ordered]


def run(payments, settings=CHARGEBACKS, **options):
    records, clocks = records_of(payments, **options)
    return Run(settings).feed(records, clocks=clocks)


def learned_share(run):
    return np.mean([actual for _, actual in run.learned])


def test_of_a_hundred_healthy_feeds_at_most_one_is_called_an_outage_or_a_surge():
    alarms = []
    for seed in range(100):
        random = np.random.default_rng(seed)
        labels = arrivals(random, 5 * 1000 ** (seed // 5 / 19), 60, CYCLES[seed % 5])
        deadline = ("1d", "7d", "30d")[seed % 3]
        alarms += told(arrivals(random, 2000, 60, "smooth"), labels, deadline)[:1]
    assert len(alarms) <= 1, alarms


@pytest.mark.parametrize("cycle", ["flat", "smooth", "office"])
@pytest.mark.parametrize("per_day", [100, 5000])
def test_a_dead_feed_is_told_once_and_so_is_its_return(cycle, per_day):
    random = np.random.default_rng(1)
    labels = arrivals(random, per_day, 60, cycle)
    lost = (labels > START + 25 * DAY) & (labels < START + 35 * DAY)
    stopped, back = told(arrivals(random, 5000, 60, "smooth"), labels[~lost])
    assert (stopped.kind, stopped.phase, back.phase) == ("label", "detected", "recovered")
    assert stopped.time - labels[lost][0] < DAY
    assert stopped.details["since"] == pytest.approx(labels[np.argmax(lost) - 1], abs=60_000)


def test_a_busy_feed_with_a_short_deadline_is_missed_within_minutes_on_its_first_day():
    events = START + np.arange(0, 3 * HOUR, 100)
    (stopped,) = told(events, events[: len(events) // 2 : 20], "10m")
    assert stopped.time - events[len(events) // 2] < 120_000


def test_labels_that_pause_with_their_events_are_no_news():
    events = START + np.arange(0, 3 * HOUR, 100)
    events += 8 * HOUR * (events > START + HOUR)
    assert told(events, events[::20] + 50, "10m") == []


def test_a_surge_is_told_as_it_arrives_unless_events_surge_too():
    random = np.random.default_rng(0)
    events, labels = (arrivals(random, per_day, 40, "smooth") for per_day in (10_000, 70))
    bogus = START + 30 * DAY + random.integers(0, DAY, 1173)
    (surge,) = told(events, np.append(labels, bogus))
    assert surge.time - bogus.min() < 4 * HOUR
    everything, since = np.append(labels, bogus), surge.time - surge.details["hours"] * HOUR
    assert surge.details["after"] <= np.count_nonzero(
        (everything >= since) & (everything < surge.time)
    )
    sale = START + 30 * DAY + random.integers(0, DAY, 200_000)
    assert told(np.append(events, sale), everything) == []


def test_a_healthy_feed_leaves_nothing_unlearned():
    healthy = run(PAYMENTS)
    assert healthy.counts.keys() == {"matched", "defaulted"}
    assert len(healthy.learned) > 0.99 * np.count_nonzero(PAYMENTS.times < START + 43 * DAY)


def test_events_of_an_outage_expire_with_their_reported_labels_and_the_rest_are_learned():
    broken = run(PAYMENTS.without_labels(20, 30))
    assert learned_share(broken) == pytest.approx(PAYMENTS.fraud.mean(), rel=0.05)
    assert 10 * 700 < broken.counts["expired"] < 14 * 700
    assert not broken.engine.report().join.lacks_labels


def test_a_short_outage_does_not_cost_a_whole_deadline_of_events():
    assert run(PAYMENTS.without_labels(20, 20.9)).counts["expired"] < 5 * 700


def test_events_from_before_the_labels_begin_expire_unlearned():
    late_start = run(PAYMENTS.without_labels(0, 35))
    assert learned_share(late_start) == pytest.approx(PAYMENTS.fraud.mean(), rel=0.1)
    assert 32 * 700 < late_start.counts["expired"] < 36 * 700


@pytest.mark.parametrize("order", ["oldest first", "after the live ones, shuffled"])
def test_a_backfill_is_joined_and_learned_as_if_the_feed_had_never_stopped(order):
    def published(times):
        held_up = (times > START + 20 * DAY) & (times < START + 30 * DAY)
        later = np.random.default_rng(0).integers(2 * HOUR, 3 * HOUR, len(times))
        return np.where(held_up, START + 30 * DAY + later * (order != "oldest first"), times)

    healthy, backfilled = run(PAYMENTS), run(PAYMENTS, published=published)
    assert [actual for _, actual in backfilled.learned] == [actual for _, actual in healthy.learned]
    told = [d["phase"] for d in backfilled.drifts if d["details"]["statistic"] == "silence"]
    assert told == ["detected", "recovered"]


def test_a_feed_that_is_uploaded_once_a_day_is_no_outage():
    daily = run(PAYMENTS, published=lambda times: (times // DAY + 1) * DAY)
    assert daily.counts.keys() == {"matched", "defaulted"}
    assert daily.drifts == run(PAYMENTS).drifts == []


def test_a_feed_that_never_returns_keeps_memory_bounded_and_defaults_nothing(monkeypatch):
    dead = run(PAYMENTS.without_labels(15, 99))
    assert learned_share(dead) == pytest.approx(PAYMENTS.fraud.mean(), rel=0.1)
    report = dead.engine.report().join
    assert report.lacks_labels
    assert report.waiting_events < 22 * 700
    monkeypatch.setattr(join, "MOST_OVERDUE", 100)
    assert run(PAYMENTS.without_labels(15, 99)).engine.report().join.waiting_events < 17 * 700


def test_labels_that_stop_meeting_their_events_are_no_sign_of_life():
    payments = PAYMENTS.keeping(slice(None))
    days = (payments.label_times - START) / DAY
    payments.label_ids[(days > 20) & (days < 30)] += 10**9
    mismatched = run(payments)
    assert learned_share(mismatched) == pytest.approx(PAYMENTS.fraud.mean(), rel=0.05)
    assert mismatched.counts["expired"] > 10 * 700
    told = [(d["phase"], (d["time"] - START) // DAY) for d in feed_drifts(mismatched)]
    assert told == [("detected", 20), ("recovered", 30)]


def test_events_that_are_backfilled_still_meet_their_labels():
    records, clocks = records_of(PAYMENTS)
    clocks = [
        START + 30 * DAY if not r["late"] and 20 < (at - START) / DAY < 30 else at
        for r, at in zip(records, clocks, strict=True)
    ]
    order = np.argsort(clocks, kind="stable")
    resumed = Run(CHARGEBACKS).feed([records[i] for i in order], clocks=np.sort(clocks))
    assert learned_share(resumed) == pytest.approx(PAYMENTS.fraud.mean(), rel=0.05)
    assert "expired" not in resumed.counts


def test_history_that_carries_its_own_labels_is_learned_without_a_feed():
    history = Run(CHARGEBACKS).feed([event(i, START + i * DAY, i % 2 == 0) for i in range(30)])
    assert len(history.learned) == 22


@settings(max_examples=4)
@given(cuts=st.lists(st.integers(0, 35_000), min_size=3, max_size=6))
def test_cuts_and_restores_change_no_verdict(cuts):
    records, clocks = records_of(PAYMENTS.without_labels(20, 30))
    whole = Run(CHARGEBACKS).feed(records, clocks=clocks)
    pieces = Run(CHARGEBACKS).feed(records, cuts, restarting=True, clocks=clocks)
    assert (pieces.said, pieces.counts) == (whole.said, whole.counts)
    assert whole.drifts


def feed_drifts(run):
    return [d for d in run.drifts if d["details"]["statistic"] in ("silence", "labels")]


@pytest.mark.parametrize("days", [(3, 6), (5, 7)])
def test_an_outage_in_the_first_week_of_a_feed_that_works_at_night_is_one(days):
    prompt = Payments.draw(days=20, per_day=1500, share=0.15, longest_delay=DAY)
    broken = run(prompt.without_labels(*days))
    assert [drift["phase"] for drift in feed_drifts(broken)] == ["detected", "recovered"]
    assert broken.counts["expired"] > 2 * 700


@pytest.mark.parametrize("share", [0.03, 0.1])
def test_a_feed_that_falls_to_a_trickle_is_one_outage(share):
    days, chance = (PAYMENTS.label_times - START) / DAY, np.random.default_rng(0).random
    broken = run(PAYMENTS.keeping((days < 20) | (days > 30) | (chance(len(days)) < share)))
    assert learned_share(broken) == pytest.approx(PAYMENTS.fraud.mean(), rel=0.07)
    told = feed_drifts(broken)
    assert len(told) <= 6
    assert told[0]["time"] < START + 22.5 * DAY
    assert START + 30 * DAY < told[-1]["time"] < START + 32 * DAY


def test_a_backfill_two_days_after_the_feed_resumed_is_joined():
    def published(times):
        return np.where(
            (times > START + 20 * DAY) & (times < START + 30 * DAY), START + 32 * DAY, times
        )

    assert run(PAYMENTS, published=published).counts == run(PAYMENTS).counts


def test_labels_that_follow_a_sale_or_a_pause_of_events_are_no_news():
    random = np.random.default_rng(0)
    events = arrivals(random, 6000, 60, "smooth")
    days = (events - START) / DAY
    for kept in np.where((days > 32) & (days < 34), 1, 1 / 6), ((days < 25) | (days > 35)) / 6:
        some = events[random.random(len(events)) < kept]
        labels = some[::10] + (random.beta(2, 5, len(some[::10])) * 6 * DAY).astype(np.int64)
        assert told(some, labels[labels < some[-1]]) == []


def test_one_label_from_last_year_makes_no_surge():
    events = arrivals(np.random.default_rng(0), 1000, 20, "smooth")
    summaries = [d.summary for d in told(events, np.append(START - 365 * DAY, events[::10] + HOUR))]
    assert not [summary for summary in summaries if "surge" in summary]


def test_hundreds_of_wrong_clocks_in_a_row_move_no_clock():
    times = START + np.arange(5000) * 60_000
    wrong = times + 20 * DAY * ((times > times[2000]) & (times <= times[2400]))
    assert (stream_clocks(wrong, None, more_to_come=False) <= times).all()


def test_labels_that_run_ahead_of_a_stalled_partition_leave_no_gap():
    """Events wait ten seconds for their worker, which holds the stream's clock."""
    events = [event(i, START + 5 * i) for i in range(8000)]
    labels = [label(i, START + 5 * i + i * 37 % 3000, True) for i in range(0, 8000, 3)]
    stall = range(START + 15_000, START + 25_000)

    def read_at(record):
        is_held = record["time"] in stall and not record["late"]
        return stall.stop if is_held else record["time"]

    last_fresh = [event(-1, stall.stop - 2), label(-1, stall.stop - 1, True)]
    records = sorted(events + labels, key=read_at)
    at = next(i for i, record in enumerate(records) if read_at(record) >= stall.stop)
    records[at:at] = last_fresh
    clocks = [stall.start if r["time"] in stall else r["time"] for r in records]
    settings = config(["majority"], labels={"deadline": "3s", "default": False})
    assert "expired" not in Run(settings).feed(records, clocks=clocks).counts
