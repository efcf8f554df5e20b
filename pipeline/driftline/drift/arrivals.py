"""When labels arrive, hour by hour, and whether a silence or a surge is unlike that history.

Times are event times in milliseconds. An hour is a time divided by `HOUR`.
"""

import math

import numpy as np

from driftline.kernels.arrays import F64, I64, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State

HOUR = 3_600_000
DAY = 24 * HOUR
_WEEK_HOURS = 168
_WEEKS_COMPARED = 4
_HOURS_KEPT = (_WEEKS_COMPARED + 1) * _WEEK_HOURS
_NO_HOUR = -(2**40)
_WEEKS_PER_FALSE_OUTAGE = 5000
_LONG_WEEKEND_HOURS = 72
"""Until a week has been seen, a pause of this length may be one that comes every week."""
_NIGHT_HOURS, _WEEKEND_PACE = 8, 0.25
"""A feed that works through the night is taken to slow down at the weekend, and not to stop."""
_COLLAPSED, _RECOVERED = 0.2, 0.5
_STEADY_LABELS = 100
_MACHINE_LABELS_AN_HOUR = 1000
"""No feed this busy is taken to stop for the night."""
_STEADY_MARGIN = 10
SURGE_HOURS = np.array([1, 6, 24])


class ArrivalHistory(State):
    hours: I64
    """The hour that each cell of the arrays below stands for."""
    labels: F64
    events: F64
    silences: I64
    """The longest silence that overlapped the hour."""
    in_outage: Flags
    first_label: int
    hour: int
    """The hour at whose start the summaries below were taken."""
    span_hours: float
    total_labels: float
    total_events: float
    dispersion: float
    """The variance of an hour's count over its mean: about the size of a batch of labels."""
    usual_silence: int
    """The longest in the latest week's worth of hours, outages aside."""
    peak_labels: F64
    """For each of `SURGE_HOURS`, the highest count in such a window, up to a day ago."""
    peak_events: F64
    event_growth: float
    """The busiest day whose labels may still come, against the busiest before. At least one."""


def new_history() -> ArrivalHistory:
    cells = {name: np.zeros(_HOURS_KEPT) for name in ("labels", "events", "silences", "in_outage")}
    peaks = {name: np.zeros(len(SURGE_HOURS)) for name in ("peak_labels", "peak_events")}
    hours = np.full(_HOURS_KEPT, _NO_HOUR)
    return ArrivalHistory(
        hours=hours, hour=_NO_HOUR, dispersion=1, event_growth=1, **cells, **peaks
    )


@inlined
def _read(history: ArrivalHistory, column: F64, hour: int) -> float:
    return float(column[hour % _HOURS_KEPT]) if history.hours[hour % _HOURS_KEPT] == hour else 0.0


@kernel
def _cell(history: ArrivalHistory, hour: int) -> int:
    at = hour % _HOURS_KEPT
    if history.hours[at] != hour:
        history.hours[at], history.in_outage[at], history.silences[at] = hour, False, 0
        history.labels[at] = history.events[at] = 0.0
    return at


@inlined
def _is_normal(history: ArrivalHistory, hour: int) -> bool:
    """Whether the hour is remembered, and shows how the feed behaves when it is alive."""
    at = hour % _HOURS_KEPT
    outage = history.hours[at] == hour and history.in_outage[at]
    return not outage and max(history.first_label // HOUR, history.hour - _HOURS_KEPT + 1) <= hour


@kernel
def count_arrivals(history: ArrivalHistory, time: int, labels: int, events: int) -> None:
    if time // HOUR > history.hour - _HOURS_KEPT:
        at = _cell(history, time // HOUR)
        history.labels[at] += labels
        history.events[at] += events


@kernel
def note_silence(history: ArrivalHistory, start: int, end: int, is_outage: bool) -> None:
    for hour in range(max(start // HOUR, end // HOUR - _HOURS_KEPT + 1), end // HOUR + 1):
        at = _cell(history, hour)
        history.silences[at] = max(history.silences[at], end - start)
        history.in_outage[at] |= is_outage
    if not is_outage:
        history.usual_silence = max(history.usual_silence, end - start)


@kernel
def summarise(history: ArrivalHistory, now: int, deadline: int) -> None:
    """Renew the summaries, from the hours before `now`'s."""
    history.hour = last = now // HOUR
    first = max(history.first_label // HOUR, last - _HOURS_KEPT + 1)
    history.span_hours = history.total_labels = history.total_events = 0.0
    history.usual_silence = 0
    for hour in range(last, first - 1, -1):
        if _is_normal(history, hour):
            if hour < last:
                history.span_hours += 1
                history.total_labels += _read(history, history.labels, hour)
                history.total_events += _read(history, history.events, hour)
            if history.span_hours <= _WEEK_HOURS:
                silence = int(_read(history, history.silences, hour))  # type: ignore[arg-type]
                history.usual_silence = max(history.usual_silence, silence)
    oldest_open = max(last - 24 - deadline // HOUR, first + 24)
    busiest = _peak(history, history.events, oldest_open, last, 24)
    history.event_growth = max(
        busiest / max(_peak(history, history.events, first, oldest_open, 24), 1), 1
    )
    history.dispersion = _dispersion(history, first, last)
    for window in range(len(SURGE_HOURS)):
        width = SURGE_HOURS[window]
        history.peak_labels[window] = _peak(history, history.labels, first, last - 24, width)
        history.peak_events[window] = _peak(history, history.events, first, last - 24, width)


@kernel
def _dispersion(history: ArrivalHistory, first: int, last: int) -> float:
    """From the differences between like hours, so that a cycle is not taken for noise."""
    span = last - first
    lag = _WEEK_HOURS if span > _WEEK_HOURS + 48 else 24 if span > 72 else 1
    squares = total = 0.0
    for hour in range(first + lag, last):
        if _is_normal(history, hour) and _is_normal(history, hour - lag):
            one = _read(history, history.labels, hour)
            other = _read(history, history.labels, hour - lag)
            squares += (one - other) ** 2
            total += one + other
    return max(squares / total, 1.0) if total else max(history.total_labels, 1.0)


@kernel
def _peak(history: ArrivalHistory, column: F64, first: int, last: int, width: int) -> float:
    peak = window = 0.0
    for hour in range(first, last):
        window += _read(history, column, hour)
        if hour - width >= first:
            window -= _read(history, column, hour - width)
        peak = max(peak, window)
    return peak


@kernel
def judge_silence(
    history: ArrivalHistory, start: int, end: int, events: int, deadline: int
) -> tuple[bool, bool]:
    """Whether a silence is an outage, and whether it is one even for the `events` within it.

    Labels that stop with their events are missing, but that is no news about the labels.
    """
    if end - start < min(deadline // 10, HOUR):
        return False, False
    weekly, weekly_share = _against_earlier_weeks(history, start, end)
    steady, steady_share = _against_steady_flow(history, start, end, events, deadline)
    return max(weekly, steady) > 1, max(weekly * weekly_share**2, steady * steady_share**2) > 1


@kernel
def _against_earlier_weeks(history: ArrivalHistory, start: int, end: int) -> tuple[float, float]:
    """The evidence for an outage, which is enough from 1, and the share of the usual events.

    If an hour is like the same hour of k earlier weeks, the chance that all their n labels fell
    in those weeks is (k / (k + 1)) ** n. The silence is cut by an hour at each end, for a change
    of clocks or a late batch.
    """
    first, last = start // HOUR + 2, end // HOUR - 1
    surprise = unseen = events = usual_events = 0.0
    for hour in range(first, min(last, first + _HOURS_KEPT)):
        weeks = labels = earlier_events = 0.0
        for back in range(1, _WEEKS_COMPARED + 1):
            like = hour - back * _WEEK_HOURS
            if like < start // HOUR and _is_normal(history, like):
                weeks += 1
                labels += _read(history, history.labels, like)
                earlier_events += _read(history, history.events, like)
        events += _read(history, history.events, hour)
        if weeks:
            surprise += labels * math.log1p(1 / weeks)
            usual_events += earlier_events / weeks
        else:
            unseen += 1
            usual_events += history.total_events / max(history.span_hours, 1)
    known_hours = max(min(history.span_hours, (start - history.first_label) / HOUR), 1)
    unusual = unseen - _LONG_WEEKEND_HOURS
    if known_hours > 36 and history.usual_silence < _NIGHT_HOURS * HOUR:
        unusual = max(unusual, (unseen - _NIGHT_HOURS) * _WEEKEND_PACE)
    surprise += history.total_labels * math.log1p(max(unusual, 0) / known_hours)
    silences_a_week = history.total_labels / history.dispersion * _WEEK_HOURS / known_hours
    enough = math.log(max(silences_a_week, 1) * _WEEKS_PER_FALSE_OUTAGE)
    return surprise / history.dispersion / enough, min(events / max(usual_events, 1), 1.0)


@kernel
def _against_steady_flow(
    history: ArrivalHistory, start: int, end: int, events: int, deadline: int
) -> tuple[float, float]:
    """The same for a feed that never pauses for long. It needs no weeks of history."""
    labels, all_events = history.total_labels, history.total_events
    for hour in range(history.hour, end // HOUR + 1 if end - start < DAY else 0):
        labels += _read(history, history.labels, hour)
        all_events += _read(history, history.events, hour)
    span = min(start - history.first_label, _HOURS_KEPT * HOUR)
    never_rests = deadline < HOUR or labels * HOUR >= _MACHINE_LABELS_AN_HOUR * span
    trusted_after = min(deadline, HOUR) if never_rests else _WEEK_HOURS * HOUR
    if labels < _STEADY_LABELS or span < trusted_after:
        return 0.0, 0.0
    usual = float(max(history.usual_silence, 1))
    for period in (24, _WEEK_HOURS):  # an outage that comes round again is a schedule
        like = start // HOUR - period
        for hour in range(like - 1, like + 2):
            usual = max(usual, _read(history, history.silences, hour))  # type: ignore[arg-type]
    usual_events = max(all_events - events, 1) * (end - start) / max(span, 1)
    return (end - start) / (_STEADY_MARGIN * usual), min(events / usual_events, 1.0)


@kernel
def _day_before(history: ArrivalHistory, column: F64, hour: int) -> float:
    return _peak(history, column, hour - 24, hour, 24)


@kernel
def judge_last_day(history: ArrivalHistory, now: int, deadline: int) -> tuple[bool, bool, int, int]:
    """Whether the last 24 hours' labels have collapsed, and whether they are back; count, usual.

    The usual count is the lowest of the same day in earlier weeks, less as far as events fell.
    It is -1 if none of those days was normal.
    """
    hour, usual, like = now // HOUR, np.inf, 0
    for back in range(_WEEKS_COMPARED, 0, -1):
        earlier, normal_hours = hour - back * _WEEK_HOURS, 0
        for one in range(earlier - 24, earlier):
            normal_hours += _is_normal(history, one)
        if normal_hours == 24:
            usual, like = min(usual, _day_before(history, history.labels, earlier)), earlier
    if usual == np.inf:
        return False, True, 0, -1
    events_left, most_left = 1.0, 0.0
    for back in range(0, min(deadline // HOUR + 1, _WEEK_HOURS), 12):
        then = max(_day_before(history, history.events, like - back), 1)
        left = min(_day_before(history, history.events, hour - back) / then, 1.0)
        events_left, most_left = min(events_left, left), max(most_left, left)
    labels, usual = _day_before(history, history.labels, hour), usual * events_left
    is_certain = usual - labels > 6 * math.sqrt(history.dispersion * usual)
    is_back = labels >= _RECOVERED * _day_before(history, history.labels, like) * most_left
    return is_certain and labels < _COLLAPSED * usual, is_back, int(labels), int(usual)


@kernel
def find_surge(history: ArrivalHistory, now: int, deadline: int) -> tuple[int, float]:
    """Which of `SURGE_HOURS` holds far more labels than its events explain, or -1; how many."""
    age = now - history.first_label
    if history.span_hours < 4 * 24:
        return -1, 0.0
    # Labels still ramp up for as long as they can be late, and a weekday may follow a weekend.
    factor = 2 if history.span_hours > 8 * 24 and age > deadline else 6
    labels = events = 0.0
    window = 0
    for back in range(SURGE_HOURS[-1]):
        labels += _read(history, history.labels, now // HOUR - back)
        events += _read(history, history.events, now // HOUR - back)
        if back + 1 == SURGE_HOURS[window]:
            peak = history.peak_labels[window]
            growth = max(events / max(history.peak_events[window], 1), history.event_growth)
            if labels > factor * peak * growth + 5 * math.sqrt(history.dispersion * peak) + 20:
                return window, labels
            window += 1
    return -1, 0.0
