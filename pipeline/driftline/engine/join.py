"""Late labels: turn events and labels into steps, and keep each event until its label is due."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from driftline.engine.feed import NEVER, add_traffic, new_feed
from driftline.engine.feed_events import take_events
from driftline.engine.index import EARLY, WAITING, Index, Tally
from driftline.engine.keys import NO_ID, digests, model_numbers
from driftline.engine.matching import (
    DROP,
    NO_LABEL,
    Arrivals,
    Count,
    Evidence,
    Matcher,
    Moves,
    lacks_labels,
    match,
)
from driftline.engine.metrics import JoinReport
from driftline.engine.plan import NOT_ASKED, Plan, Raised
from driftline.engine.shelf import Shelf
from driftline.engine.traffic import Traffic, count_traffic
from driftline.engine.waiting import Waiting, reopen
from driftline.events.durations import BUCKETS_MS, in_buckets
from driftline.events.rows import Coded, Rows
from driftline.events.schema import Schema, Table
from driftline.events.values import Value
from driftline.kernels.arrays import I16, I64
from driftline.learners.steps import PREDICT, Steps
from driftline.storage.states import pack

MAX_LANES = 24
MOST_OVERDUE = 2_000_000
"""A pipeline holds so many events past their deadline, or else as many as wait in any case."""
_FIRST_DELAY_BOUNDS = [1000 * s for s in (1, 10, 60, 600, 3600, 21_600, 86_400, 604_800, 2_592_000)]
"""The buckets of format version 1."""
_MOVES = 65_536
"""Steps in one plan. It bounds memory when millions of deadlines pass at once."""
_PLAN_CELLS = 2**22
"""The same for wide events."""


@dataclass(frozen=True)
class JoinRules:
    deadline: int
    default: Value | None = None
    at_maturity: bool = False
    follows_feed: bool = True
    """False if each label comes within its event, and is only kept back."""


class Timing(NamedTuple):
    """What a join has to know of a batch besides its rows."""

    clocks: I64 | None = None
    """The stream's time as each row arrives. By default the rows' own."""
    watermark: int = NEVER
    """Its time after the last."""
    traffic: Traffic | None = None
    """Of all shards, where the rows are only this one's."""


class JoinHead(msgspec.Struct):
    spellings: Schema = msgspec.field(default_factory=Schema)
    """Numbers the labels that wait. The learners' schema meets a class only when it is learned."""
    tally: Any = None
    joined_at: dict[int, int] = {}
    """For each lane column, the number of the first event that its present lane predicted."""
    feed: Any = None
    evidence: Any = None


def _payload(width: int) -> np.dtype[np.void]:
    return np.dtype([("model", "<i8"), ("predicted", "<i2", MAX_LANES), ("x", "<f8", (width,))])


class Join:
    """Of the shards that share a labels topic, only the one that `speaks` tells of its feed."""

    def __init__(self, head: JoinHead, shelf: Shelf, shards: int, speaks: bool) -> None:
        self._head, self._shelf, self._speaks = head, shelf, speaks
        tally = Tally(
            clock=NEVER, counts=np.zeros(len(Count)), delays=np.zeros(len(BUCKETS_MS) + 1)
        )
        self._index = Index(tally=tally if head.tally is None else reopen(tally, head.tally))
        if len(delays := self._index.tally.delays.tolist()) == len(_FIRST_DELAY_BOUNDS) + 1:
            self._index.tally.delays = np.array(in_buckets(delays, _FIRST_DELAY_BOUNDS))
        self._matcher = Matcher(
            index=self._index,
            most_overdue=MOST_OVERDUE // shards,
            feed=new_feed(),
            evidence=Evidence(last_match=NEVER, forgotten_until=NEVER),
        )
        if head.feed is not None and head.evidence is not None:
            reopen(self._matcher.feed, head.feed)
            reopen(self._matcher.evidence, head.evidence)
        elif self._index.tally.counts[Count.matched]:
            self._matcher.feed.is_continued = True
            self._matcher.evidence.last_match = self._index.tally.clock
        self.waiting = Waiting(self._index, shelf)
        self._moves = Moves(**{n: np.zeros(_MOVES) for n in ("ops", "subjects", "labels", "times")})
        self._staying = np.zeros(0, np.int64), np.zeros(0, np.int64)

    def follow(self, rules: JoinRules) -> None:
        matcher, default = self._matcher, rules.default
        matcher.default = NO_LABEL if default is None else self._head.spellings.class_code(default)
        matcher.deadline, matcher.at_maturity = rules.deadline, rules.at_maturity
        matcher.follows_feed = rules.follows_feed

    def add_lane(self, column: int) -> None:
        self._head.joined_at[column] = self._index.tally.next_number

    def plans(self, rows: Rows, table: Table, schema: Schema, timing: Timing) -> Iterator[Plan]:
        """Call `hold` with each plan's predictions before taking the next."""
        models, keys = model_numbers(rows)
        arrivals = self._arrivals(rows, models, timing.clocks)
        if self._matcher.follows_feed:
            own = (
                rows,
                arrivals.clocks if rows.clocks is None else rows.clocks,
                self._matcher.deadline,
            )
            add_traffic(self._matcher.feed, timing.traffic or count_traffic(*own))
        self.waiting.make_room(rows.size)
        self._moves.numbers = np.full(rows.size, -1)
        self._moves.limit = min(_MOVES, _PLAN_CELLS // max(1, table.x.shape[1]))
        start = 0
        while start <= rows.size:
            self._moves.size = 0
            stop = match(self._matcher, self._moves, arrivals, start, timing.watermark)
            fresh = slice(start, min(stop, rows.size))
            steps, held, times = self._steps(fresh, table.x.shape[1], schema)
            yield Plan(
                x=np.concatenate([table.x[fresh], held["x"]]),
                models=np.concatenate([models[fresh], held["model"]]),
                times=np.concatenate([arrivals.times[fresh], times]),
                keys=keys,
                ids=None if rows.ids is None else rows.ids[fresh],
                steps=steps,
                start=start,
                earlier=held["predicted"],
                drifts=self._feed_events(),
            )
            start = stop

    def hold(self, plan: Plan, predicted: dict[int, I16]) -> None:
        """Put the plan's unsettled events on the shelf, with each lane column's predictions."""
        rows, numbers = self._staying
        payloads = np.zeros(len(rows), _payload(plan.x.shape[1]))
        payloads["model"], payloads["x"] = plan.models[rows], plan.x[rows]
        payloads["predicted"] = NOT_ASKED
        for column, predictions in predicted.items():
            payloads["predicted"][:, column] = predictions[rows]
        self._shelf.keep_waiting(numbers.tolist(), payloads.view(f"V{payloads.itemsize}").tolist())

    def stored_head(self) -> JoinHead:
        states = self._index.tally, self._matcher.feed, self._matcher.evidence
        tally, feed, evidence = (pack(state) for state in states)
        return msgspec.structs.replace(self._head, tally=tally, feed=feed, evidence=evidence)

    def report(self) -> JoinReport:
        tally, statuses = self._index.tally, self._index.statuses[: self._index.size]
        return JoinReport(
            counts={what.name: int(tally.counts[what]) for what in Count},
            waiting_events=int(np.count_nonzero(statuses >= WAITING)),
            early_labels=int(np.count_nonzero(statuses == EARLY)),
            delay_bounds=(BUCKETS_MS / 1000).tolist(),
            delay_counts=tally.delays.tolist(),
            delay_seconds=tally.total_delay / 1000,
            lacks_labels=lacks_labels(self._matcher),
        )

    def _feed_events(self) -> Raised:
        if not self._matcher.feed.notice_count:
            return []
        told, ops = take_events(self._matcher.feed), self._moves.ops
        places = (int(np.count_nonzero(ops[:place] != DROP)) for place, _ in told)
        return list(zip(places, (event for _, event in told), strict=True)) if self._speaks else []

    def _arrivals(self, rows: Rows, models: I64, clocks: I64 | None) -> Arrivals:
        identities, labels = np.full(rows.size, NO_ID), np.full(rows.size, NO_LABEL)
        if rows.ids is not None:
            own = digests(rows.ids)
            identities = np.where(own == NO_ID, NO_ID, own + 3 * models)
        if rows.labels is not None:
            labels = self._head.spellings.encode_labels(rows.labels)
        times = np.zeros(rows.size, np.int64) if rows.times is None else np.array(rows.times)
        label_only = np.zeros(rows.size, np.bool_) if rows.label_only is None else rows.label_only
        clocks = times if clocks is None else np.array(clocks)
        return Arrivals(identities, times, clocks, labels, np.array(label_only))

    def _steps(self, fresh: slice, width: int, schema: Schema) -> tuple[Steps, Any, I64]:
        """The moves as steps over the fresh rows, and over events taken from the shelf."""
        moves, done = self._moves, slice(self._moves.size)
        ops, subjects = moves.ops[done], moves.subjects[done]
        queued = np.flatnonzero(moves.numbers[fresh] >= 0)
        numbers = moves.numbers[fresh][queued]
        settled = ops != PREDICT
        old = settled & (subjects < numbers[0]) if len(numbers) else settled
        rows = subjects - fresh.start
        new = np.searchsorted(numbers, subjects[settled & ~old])
        rows[settled & ~old] = queued[new]
        self._staying = np.delete(queued, new), np.delete(numbers, new)

        fetched = np.flatnonzero(old & (ops != DROP))
        fetched = fetched[np.argsort(subjects[fetched])]
        rows[fetched] = fresh.stop - fresh.start + np.arange(len(fetched))
        held = self._fetch(subjects[fetched], width)
        self._shelf.drop_waiting(subjects[old].tolist())

        spelt = Coded(moves.labels[done].astype(np.int32), self._head.spellings.classes)
        steps = Steps(rows, ops, schema.encode_labels(spelt)).take(ops != DROP)
        return steps, held, moves.times[fetched]

    def _fetch(self, numbers: I64, width: int) -> Any:
        layout = _payload(width)
        payloads = self._shelf.read_waiting(numbers.tolist())
        # All ones is NaN: a field that appeared since is missing from the event.
        padded = bytearray().join([payload.ljust(layout.itemsize, b"\xff") for payload in payloads])
        held = np.frombuffer(padded, layout)
        for column, first in self._head.joined_at.items():
            held["predicted"][numbers < first, column] = NOT_ASKED
        return held
