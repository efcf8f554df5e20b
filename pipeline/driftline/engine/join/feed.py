"""The labels topic as a feed that can fail: how far it has come, its outages and its surges.

Everything here follows from the ticks of `Traffic` alone, taken in order. So every shard, a
backtest and a replay reach the same verdicts.
"""

from enum import IntEnum

import numpy as np

from driftline.drift.arrivals import (
    DAY,
    HOUR,
    SURGE_HOURS,
    ArrivalHistory,
    count_arrivals,
    find_surge,
    judge_last_day,
    judge_silence,
    new_history,
    note_silence,
    summarise,
)
from driftline.engine.join.coverage import Coverage, add_gap, new_coverage
from driftline.engine.join.traffic import Traffic, merge_traffic
from driftline.kernels.arrays import I64, I64x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State

NEVER = -(2**62)
_CONFIRMING_EVENTS = 16
_BACKFILL_BINS, _BACKFILL_WAIT = 64, 3 * DAY
_MOST_NOTICES = 16
_LAG_DAYS = 15
_LEAD_IN_LABELS = 10
"""The feed counts as alive before its first label, for as long as so many labels take."""


class Notice(IntEnum):
    """What the feed reports. Each comes with up to three figures."""

    silent = 0
    """Since when, and for how many events."""
    back = 1
    """Since when it was out, and 1 if that has only become its normal."""
    surge = 2
    """Which of `SURGE_HOURS`, how many labels, and the most before."""
    collapse = 3
    """How many labels the last day had, and usually has."""
    unmatched = 4
    """Since when, and how many labels."""


class Outage(State):
    """The latest outage, for as long as a backfill may yet fill it."""

    start: int
    end: int
    settles_at: int
    """`NEVER` once it has settled."""
    firsts: I64
    lasts: I64
    """For each equal part of the outage, the times of the first and last label to fill it."""


class Feed(State):
    history: ArrivalHistory
    coverage: Coverage
    outage: Outage
    ends: I64
    times: I64
    tick_labels: I64
    tick_events: I64
    """`Traffic`, of which the ticks from `next_tick` on are still to be taken."""
    next_tick: int
    clock: int = NEVER
    events: int
    latest_label: int = NEVER
    latest_event: int = NEVER
    """A time that enough events agree on."""
    last_event_tick: int = NEVER
    proposed_time: int
    proposing_events: int
    events_since_label: int
    lag_days: I64
    lags: I64
    """For each of the latest days, how far a new label was at most behind the events."""
    is_continued: bool
    """Whether the pipeline took labels before it kept this history."""
    silent_since: int = NEVER
    """`NEVER`, unless an outage has been reported and its end has not."""
    collapsed_since: int = NEVER
    """The same for a feed that has fallen to a trickle."""
    resumed_at: int
    """When labels last came after half a day without, unless that is their way."""
    quiet_until: int = NEVER
    """No surge is reported before this."""
    notices: I64x2
    """Rows of a `Notice`, its place among the join's actions, the time, the events so far, and
    its figures."""
    notice_count: int


def new_feed() -> Feed:
    firsts, lasts = np.zeros((2, _BACKFILL_BINS))
    return Feed(
        history=new_history(),
        coverage=new_coverage(),
        outage=Outage(settles_at=NEVER, firsts=firsts, lasts=lasts),
        notices=np.zeros((_MOST_NOTICES, 7)),
        lag_days=np.zeros(_LAG_DAYS),
        lags=np.zeros(_LAG_DAYS),
        proposed_time=-NEVER,
    )


def add_traffic(feed: Feed, traffic: Traffic) -> None:
    untaken = Traffic(feed.ends, feed.times, feed.tick_labels, feed.tick_events)
    merged = merge_traffic([untaken.take(slice(feed.next_tick, None)), traffic])
    feed.ends, feed.times, feed.tick_labels, feed.tick_events = merged
    feed.next_tick = 0


@inlined
def longest_wait(deadline: int) -> int:
    """How long past its deadline an event waits for a silent feed."""
    return max(deadline, 14 * DAY)


@inlined
def seen_from(feed: Feed) -> int:
    history = feed.history
    if feed.is_continued or feed.latest_label == NEVER:
        return NEVER if feed.is_continued else -NEVER
    pace = HOUR * history.span_hours / history.total_labels if history.total_labels else HOUR
    return history.first_label - min(
        history.usual_silence, int(_LEAD_IN_LABELS * pace * history.dispersion)
    )


@inlined
def seen_to(feed: Feed) -> int:
    """The time up to which it is settled what the feed has delivered."""
    return feed.latest_label if feed.outage.settles_at == NEVER else feed.outage.start


@inlined
def has_tick(feed: Feed, now: int) -> bool:
    return feed.next_tick < len(feed.ends) and bool(feed.ends[feed.next_tick] <= now)


@inlined
def has_room(feed: Feed) -> bool:
    return feed.notice_count + 6 <= _MOST_NOTICES


@kernel
def take_tick(feed: Feed, deadline: int, place: int) -> None:
    """`place` is where a notice would stand among the join's actions."""
    tick = feed.next_tick
    feed.next_tick += 1
    feed.clock, time = feed.ends[tick], feed.times[tick]
    labels, events = feed.tick_labels[tick], feed.tick_events[tick]
    count_arrivals(feed.history, time, labels, events)
    if events:
        _take_events(feed, time, events, deadline, place)
    if labels:
        _take_labels(feed, time, deadline, place)
    if feed.outage.settles_at != NEVER and feed.latest_label >= feed.outage.settles_at:
        _settle_outage(feed, deadline)


@kernel
def add_notice(feed: Feed, notice: Notice, place: int, figures: tuple[int, int, int]) -> None:
    row = feed.notices[feed.notice_count]
    row[0], row[1] = notice.value, place
    row[2], row[3] = max(feed.clock, feed.latest_event), feed.events
    row[4], row[5], row[6] = figures
    feed.notice_count += 1


@kernel
def _take_events(feed: Feed, time: int, events: int, deadline: int, place: int) -> None:
    feed.events += events
    feed.last_event_tick = time
    feed.events_since_label += events
    feed.proposing_events += events
    feed.proposed_time = min(feed.proposed_time, time)
    if feed.proposing_events < _CONFIRMING_EVENTS:
        return
    feed.latest_event, feed.proposed_time, feed.proposing_events = feed.proposed_time, -NEVER, 0
    if feed.latest_label == NEVER or feed.silent_since != NEVER:
        return
    since, until = feed.latest_label, feed.latest_event - _usual_lag(feed) * 5 // 4
    if judge_silence(feed.history, since, until, feed.events_since_label, deadline)[1]:
        feed.silent_since = since
        if feed.collapsed_since == NEVER:
            add_notice(feed, Notice.silent, place, (since, feed.events_since_label, 0))


@kernel
def _usual_lag(feed: Feed) -> int:
    """A feed that is uploaded once a day is always behind. One backfill is soon forgotten."""
    recent = highest = second = 0
    for cell in range(_LAG_DAYS):
        age, lag = feed.latest_event // DAY - feed.lag_days[cell], feed.lags[cell]
        if age < _LAG_DAYS:
            highest, second = max(highest, lag), max(second, min(highest, lag))
            recent = max(recent, lag if age < 2 else 0)
    return max(recent, second)


@kernel
def _note_lag(feed: Feed, time: int) -> None:
    if feed.latest_event > time:
        day = feed.latest_event // DAY
        cell = day % _LAG_DAYS
        earlier = feed.lags[cell] if feed.lag_days[cell] == day else 0
        feed.lag_days[cell], feed.lags[cell] = day, max(earlier, feed.latest_event - time)


@kernel
def _take_labels(feed: Feed, time: int, deadline: int, place: int) -> None:
    history, outage, since = feed.history, feed.outage, feed.latest_label
    if time <= since:
        if outage.settles_at != NEVER and outage.start < time < outage.end:
            part = int((time - outage.start) / (outage.end - outage.start) * _BACKFILL_BINS)
            outage.firsts[part] = min(outage.firsts[part], time)
            outage.lasts[part] = max(outage.lasts[part], time)
        return
    if since == NEVER:
        history.first_label = time
    elif _is_outage(feed, since, time, deadline):
        _open_outage(feed, since, time, deadline)
    else:
        note_silence(history, since, time, False)
    feed.latest_label, feed.events_since_label = time, 0
    # Until an outage has settled, its hours would pass for normal ones.
    if outage.settles_at == NEVER and (time // HOUR != history.hour or since == NEVER):
        summarise(history, time, deadline)
    if since == NEVER or (time - since > DAY // 2 and time - feed.resumed_at > 3 * DAY):
        feed.resumed_at = time
    elif time // HOUR != since // HOUR:
        _watch_rate(feed, time, deadline, place)
    _note_lag(feed, time)
    if feed.silent_since != NEVER:
        if feed.collapsed_since == NEVER:
            add_notice(feed, Notice.back, place, (feed.silent_since, 0, 0))
        feed.silent_since, feed.quiet_until = NEVER, feed.clock + DAY  # the held-up labels follow
    window, labels = find_surge(history, time, deadline)
    if window >= 0:
        if time > feed.quiet_until:
            add_notice(
                feed, Notice.surge, place, (window, int(labels), int(history.peak_labels[window]))
            )
        feed.quiet_until = max(feed.quiet_until, time + SURGE_HOURS[-1] * HOUR)


@kernel
def _watch_rate(feed: Feed, time: int, deadline: int, place: int) -> None:
    """A trickle is an outage too, until it is all that the earlier weeks show."""
    history, since = feed.history, feed.collapsed_since
    has_collapsed, is_back, labels, usual = judge_last_day(history, time, deadline)
    if since == NEVER:
        # The day after a long silence has few labels, whatever their rate is.
        if has_collapsed and time - feed.resumed_at > DAY:
            feed.collapsed_since = time - DAY
            add_notice(feed, Notice.collapse, place, (labels, usual, 0))
        return
    add_gap(feed.coverage, since, time)
    note_silence(history, since, time, True)
    if is_back:
        feed.collapsed_since, feed.quiet_until = NEVER, feed.clock + DAY
        add_notice(feed, Notice.back, place, (since, int(usual < 0), 0))


@kernel
def _is_outage(feed: Feed, start: int, end: int, deadline: int) -> bool:
    return (
        end - start > longest_wait(deadline)
        or judge_silence(feed.history, start, end, 0, deadline)[0]
    )


@kernel
def _open_outage(feed: Feed, start: int, end: int, deadline: int) -> None:
    outage = feed.outage
    if outage.settles_at != NEVER:
        _settle_outage(feed, deadline)
    outage.start, outage.end = start, end
    outage.settles_at = end + min(end - start, deadline, _BACKFILL_WAIT)
    outage.firsts[:] = end
    outage.lasts[:] = start


@kernel
def _settle_outage(feed: Feed, deadline: int) -> None:
    """What a backfill has left silent, and is still implausible, was not covered."""
    outage, start = feed.outage, feed.outage.start
    for part in range(_BACKFILL_BINS + 1):
        is_last = part == _BACKFILL_BINS
        if is_last or outage.firsts[part] <= outage.lasts[part]:
            end = outage.end if is_last else outage.firsts[part]
            is_outage = end - start == outage.end - outage.start
            is_outage = is_outage or _is_outage(feed, start, end, deadline)
            note_silence(feed.history, start, end, is_outage)
            if is_outage:
                add_gap(feed.coverage, start, end)
            start = end if is_last else outage.lasts[part]
    outage.settles_at = NEVER
    summarise(feed.history, feed.latest_label, deadline)
