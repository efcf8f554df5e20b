"""Late labels: turn events and labels into steps, and keep each event until its label is due."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import msgspec
import numpy as np

from driftline.config import Config
from driftline.engine.join.feed import NEVER, add_traffic, new_feed
from driftline.engine.join.feed_events import take_events
from driftline.engine.join.index import EARLY, WAITING, JoinCounters, JoinIndex
from driftline.engine.join.matching import (
    DROP,
    Arrivals,
    Count,
    JoinActions,
    Matcher,
    MatchHistory,
    lacks_labels,
    match,
)
from driftline.engine.join.traffic import Traffic, count_traffic
from driftline.engine.join.waiting import WaitingEvents
from driftline.engine.keys import NO_ID, digests, model_numbers
from driftline.engine.metrics import JoinReport
from driftline.engine.payloads import Payloads, Sections, payloads_of
from driftline.engine.plan import Plan, Raised
from driftline.engine.state_store import StateStore
from driftline.events.durations import BUCKETS_MS
from driftline.events.rows import Rows
from driftline.kernels.arrays import I64
from driftline.learners.steps import PREDICT, Steps
from driftline.storage import format1
from driftline.storage.states import StoredState, pack, restore
from driftline.tasks.base import NO_LABEL, Task

MOST_OVERDUE = 2_000_000
"""A pipeline holds so many events past their deadline, or else as many as wait in any case."""
_MOST_ACTIONS = 65_536
"""Steps in one plan. It bounds memory when millions of deadlines pass at once."""
_PLAN_BYTES = 2**26
"""The same for large events."""


@dataclass(frozen=True)
class JoinRules:
    deadline: int
    default: int = NO_LABEL
    at_maturity: bool = False
    follows_feed: bool = True
    """False if each label comes within its event, and is only kept back."""

    @classmethod
    def of(cls, config: Config, task: Task) -> Self:
        assert config.labels is not None
        return cls(config.labels.deadline_ms, task.at_deadline(config), config.labels.at_maturity)


class Timing(NamedTuple):
    """What a join has to know of a batch besides its rows."""

    clocks: I64 | None = None
    """The stream's time as each row arrives. By default the rows' own."""
    watermark: int = NEVER
    """Its time after the last."""
    traffic: Traffic | None = None
    """Of all shards, where the rows are only this one's."""


class JoinMetadata(msgspec.Struct):
    counters: StoredState | None = None
    feed: StoredState | None = None
    history: StoredState | None = None
    largest_payload: int = 0


class Join:
    """Joins labels to one shard's events. Only the first shard reports on the labels feed."""

    def __init__(
        self,
        metadata: JoinMetadata,
        store: StateStore,
        task: Task,
        old: format1.Slot | None,
        shards: int,
        shard: int,
    ) -> None:
        self._metadata, self._store, self._reports_feed = metadata, store, shard == 0
        counters = JoinCounters(
            clock=NEVER, counts=np.zeros(len(Count)), delays=np.zeros(len(BUCKETS_MS) + 1)
        )
        feed, history = new_feed(), MatchHistory()
        self._states = {"counters": counters, "feed": feed, "history": history}
        for name, state in self._states.items():
            if stored := getattr(metadata, name):
                restore(state, stored)
        if metadata.feed is None and counters.counts[Count.matched]:
            feed.is_continued, history.last_match = True, counters.clock
        self._index = JoinIndex(counters=counters)
        self._matcher = Matcher(
            index=self._index, most_overdue=MOST_OVERDUE // shards, feed=feed, history=history
        )
        self._waiting = WaitingEvents(self._index, store, task, old)
        columns = "ops", "subjects", "labels", "times"
        self._actions = JoinActions(**{name: np.zeros(_MOST_ACTIONS) for name in columns})
        self._staying = np.zeros(0, np.int64), np.zeros(0, np.int64)

    def follow(self, rules: JoinRules) -> None:
        for name, value in vars(rules).items():
            setattr(self._matcher, name, value)

    def plans(self, rows: Rows, labels: I64, timing: Timing) -> Iterator[Plan]:
        """Call `hold` with each plan before taking the next."""
        models, keys = model_numbers(rows)
        arrivals = _arrivals(rows, labels, models, timing.clocks)
        if self._matcher.follows_feed:
            clocks = arrivals.clocks if rows.clocks is None else rows.clocks
            traffic = timing.traffic or count_traffic(rows, clocks, self._matcher.deadline)
            add_traffic(self._matcher.feed, traffic)
        self._waiting.reserve(rows.size)
        self._actions.numbers = np.full(rows.size, -1)
        start = 0
        while start <= rows.size:
            fitting = _PLAN_BYTES // max(1, self._metadata.largest_payload)
            self._actions.size, self._actions.limit = 0, min(_MOST_ACTIONS, max(fitting, 64))
            stop = match(self._matcher, self._actions, arrivals, start, timing.watermark)
            fresh = slice(start, min(stop, rows.size))
            steps, waited, times = self._steps(fresh)
            yield Plan(
                steps=steps,
                fresh=fresh.stop - fresh.start,
                models=np.concatenate([models[fresh], waited.models]),
                times=np.concatenate([arrivals.times[fresh], times]),
                keys=keys,
                ids=None if rows.ids is None else rows.ids[fresh],
                start=start,
                waited=waited,
                drifts=self._feed_events(),
            )
            start = stop

    def hold(self, plan: Plan, sections: list[Sections]) -> None:
        """Store the plan's unsettled events, with what was predicted for them."""
        rows, numbers = self._staying
        payloads = payloads_of(rows, plan.models, sections)
        self._metadata.largest_payload = max(self._metadata.largest_payload, *map(len, payloads), 0)
        self._store.keep_waiting(numbers.tolist(), payloads)

    def labels(self) -> list[int]:
        """Those that may yet be learned."""
        return [self._matcher.default, *np.unique(self._index.labels[: self._index.size]).tolist()]

    def changes(self) -> Iterator[tuple[str, bytes | None]]:
        """The changed parts. It also brings the metadata up to date."""
        for name, state in self._states.items():
            setattr(self._metadata, name, pack(state))
        return self._waiting.changes()

    @property
    def parts(self) -> int:
        return self._waiting.parts

    def report(self) -> JoinReport:
        counters, statuses = self._index.counters, self._index.statuses[: self._index.size]
        return JoinReport(
            counts={what.name: int(counters.counts[what]) for what in Count},
            waiting_events=int(np.count_nonzero(statuses >= WAITING)),
            early_labels=int(np.count_nonzero(statuses == EARLY)),
            delay_bounds=(BUCKETS_MS / 1000).tolist(),
            delay_counts=counters.delays.tolist(),
            delay_seconds=counters.total_delay / 1000,
            lacks_labels=lacks_labels(self._matcher),
        )

    def _feed_events(self) -> Raised:
        if not self._matcher.feed.notice_count:
            return []
        notices, ops = take_events(self._matcher.feed), self._actions.ops
        places = (int(np.count_nonzero(ops[:place] != DROP)) for place, _ in notices)
        return (
            list(zip(places, (event for _, event in notices), strict=True))
            if self._reports_feed
            else []
        )

    def _steps(self, fresh: slice) -> tuple[Steps, Payloads, I64]:
        """The actions as steps over the fresh rows, and over events that have waited."""
        actions, done = self._actions, slice(self._actions.size)
        ops, subjects = actions.ops[done], actions.subjects[done]
        queued = np.flatnonzero(actions.numbers[fresh] >= 0)
        numbers = actions.numbers[fresh][queued]
        settled = ops != PREDICT
        old = settled & (subjects < numbers[0]) if len(numbers) else settled
        rows = subjects - fresh.start
        new = np.searchsorted(numbers, subjects[settled & ~old])
        rows[settled & ~old] = queued[new]
        self._staying = np.delete(queued, new), np.delete(numbers, new)

        fetched = np.flatnonzero(old & (ops != DROP))
        fetched = fetched[np.argsort(subjects[fetched])]
        rows[fetched] = fresh.stop - fresh.start + np.arange(len(fetched))
        payloads = self._store.read_waiting(subjects[fetched].tolist())
        self._store.drop_waiting(subjects[old].tolist())

        steps = Steps(rows, ops, actions.labels[done]).take(ops != DROP)
        return steps, Payloads(payloads, fresh.stop - fresh.start), actions.times[fetched]


def _arrivals(rows: Rows, labels: I64, models: I64, clocks: I64 | None) -> Arrivals:
    identities = np.full(rows.size, NO_ID)
    if rows.ids is not None:
        own = digests(rows.ids)
        identities = np.where(own == NO_ID, NO_ID, own + 3 * models)
    times = np.zeros(rows.size, np.int64) if rows.times is None else np.array(rows.times)
    label_only = np.zeros(rows.size, np.bool_) if rows.label_only is None else rows.label_only
    clocks = times if clocks is None else np.array(clocks)
    return Arrivals(identities, times, clocks, labels, np.array(label_only))
