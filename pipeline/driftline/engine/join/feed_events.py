"""The feed's notices as drift events."""

from collections.abc import Callable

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


def _silent(time: int, index: int, since: int, events: int, _: int) -> DriftEvent:
    return DriftEvent(
        index=index,
        kind="label",
        phase="detected",
        summary=f"Labels have stopped: none has come for {spell_duration(time - since)}, since "
        f"{_moment(since)}, while {events:,} events did. Events wait for them unlearned.",
        size=1.0,
        time=time,
        details={"statistic": "silence", "since": since, "events": events},
    )


def _back(time: int, index: int, since: int, *_: int) -> DriftEvent:
    return DriftEvent(
        index=index,
        kind="label",
        phase="recovered",
        summary=f"Labels are back, {spell_duration(time - since)} after they stopped.",
        size=1.0,
        time=time,
        details={"statistic": "silence", "since": since},
    )


def _surge(time: int, index: int, window: int, labels: int, peak: int) -> DriftEvent:
    hours = int(SURGE_HOURS[window])
    span = "an hour" if hours == 1 else f"{hours} hours"
    return DriftEvent(
        index=index,
        kind="label",
        phase="detected",
        summary=f"Labels surge: {labels:,} came within {span}, where the most before was {peak:,}.",
        size=round(1 - peak / labels, 4),
        time=time,
        details={"statistic": "labels", "hours": hours, "before": peak, "after": labels},
    )


_SENTENCES: dict[int, Callable[..., DriftEvent]] = {
    Notice.silent: _silent,
    Notice.back: _back,
    Notice.surge: _surge,
}
