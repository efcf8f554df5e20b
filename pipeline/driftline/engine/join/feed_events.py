"""The feed's notices as drift events."""

from collections.abc import Callable
from typing import Any

import numpy as np

from driftline.drift.arrivals import SURGE_HOURS
from driftline.drift.event import DriftEvent
from driftline.engine.join.feed import Feed, Notice
from driftline.events.durations import spell_duration


def take_events(feed: Feed) -> list[tuple[int, DriftEvent]]:
    """Each with its place among the join's actions."""
    rows, feed.notice_count = feed.notices[: feed.notice_count].tolist(), 0
    return [(place, _SENTENCES[notice](*facts)) for notice, place, *facts in rows]


def _moment(time: int) -> str:
    return f"{np.datetime64(time, 'ms').astype('datetime64[m]')}Z"


def _event(
    time: int, index: int, summary: str, details: dict[str, Any], size: float = 1.0
) -> DriftEvent:
    return DriftEvent(
        index=index,
        kind="label",
        phase="detected",
        summary=summary,
        size=round(size, 4),
        time=time,
        details=details,
    )


def _silent(time: int, index: int, since: int, events: int, _: int) -> DriftEvent:
    summary = (
        f"Labels have stopped: none has come for {spell_duration(time - since)}, since "
        f"{_moment(since)}, while {events:,} events did. Events wait for them unlearned."
    )
    return _event(time, index, summary, {"statistic": "silence", "since": since, "events": events})


def _back(time: int, index: int, since: int, is_new_normal: int, _: int) -> DriftEvent:
    summary = f"Labels are back, {spell_duration(time - since)} after they stopped."
    if is_new_normal:
        summary = f"Labels have been few for {spell_duration(time - since)}. That is now normal."
    event = _event(time, index, summary, {"statistic": "silence", "since": since})
    event.phase = "recovered"
    return event


def _collapse(time: int, index: int, labels: int, usual: int, _: int) -> DriftEvent:
    summary = f"Labels have nearly stopped: {labels:,} came in a day that usually has {usual:,}."
    details = {"statistic": "labels", "hours": 24, "before": usual, "after": labels}
    return _event(time, index, summary, details, 1 - labels / usual)


def _unmatched(time: int, index: int, since: int, labels: int, _: int) -> DriftEvent:
    summary = f"Labels no longer meet events: none of {labels:,} has since {_moment(since)}."
    return _event(time, index, summary, {"statistic": "silence", "since": since})


def _surge(time: int, index: int, window: int, labels: int, peak: int) -> DriftEvent:
    hours = int(SURGE_HOURS[window])
    span = "an hour" if hours == 1 else f"{hours} hours"
    summary = f"Labels surge: {labels:,} came within {span}, where the most before was {peak:,}."
    details = {"statistic": "labels", "hours": hours, "before": peak, "after": labels}
    return _event(time, index, summary, details, 1 - peak / labels)


_SENTENCES: dict[int, Callable[..., DriftEvent]] = {
    Notice.silent: _silent,
    Notice.back: _back,
    Notice.surge: _surge,
    Notice.collapse: _collapse,
    Notice.unmatched: _unmatched,
}
