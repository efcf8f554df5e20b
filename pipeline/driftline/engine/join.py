"""Late labels: turn events and labels into steps, and keep each event until its label is due."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from driftline.engine.keys import NO_ID, digests, model_numbers
from driftline.engine.matching import (
    DELAY_BUCKETS,
    DROP,
    EARLY,
    HELD,
    NO_LABEL,
    WAITING,
    Arrivals,
    Count,
    Index,
    Moves,
    Tally,
    match,
)
from driftline.engine.metrics import JoinReport
from driftline.engine.plan import NOT_ASKED, Plan
from driftline.engine.shelf import Shelf
from driftline.engine.waiting import Waiting
from driftline.events.rows import Coded, Rows
from driftline.events.schema import Schema, Table
from driftline.events.values import Value
from driftline.kernels.arrays import I16, I64
from driftline.learners.steps import PREDICT, Steps

MAX_LANES = 24
NEVER = -(2**62)
_MOVES = 65_536
"""Steps in one plan. It bounds memory when millions of deadlines pass at once."""
_PLAN_CELLS = 2**22
"""The same for wide events."""


@dataclass(frozen=True)
class JoinRules:
    deadline: int
    default: Value | None = None
    at_maturity: bool = False


class JoinHead(msgspec.Struct):
    spellings: Schema = msgspec.field(default_factory=Schema)
    """Numbers the labels that wait. The learners' schema meets a class only when it is learned."""
    tally: dict[str, Any] | None = None
    joined_at: dict[int, int] = {}
    """For each lane column, the number of the first event that its present lane predicted."""


def _payload(width: int) -> np.dtype[np.void]:
    return np.dtype([("model", "<i8"), ("predicted", "<i2", MAX_LANES), ("x", "<f8", (width,))])


class Join:
    def __init__(self, rules: JoinRules, head: JoinHead, shelf: Shelf) -> None:
        self._head, self._shelf = head, shelf
        tally = Tally(
            clock=NEVER, counts=np.zeros(len(Count)), delays=np.zeros(len(DELAY_BUCKETS) + 1)
        )
        self._index = Index(
            deadline=rules.deadline,
            default=NO_LABEL if rules.default is None else head.spellings.class_code(rules.default),
            at_maturity=rules.at_maturity,
            tally=tally if head.tally is None else Tally.unpack(head.tally),
        )
        self.waiting = Waiting(self._index, shelf)
        self._moves = Moves(**{n: np.zeros(_MOVES) for n in ("ops", "subjects", "labels", "times")})
        self._staying = np.zeros(0, np.int64), np.zeros(0, np.int64)

    def add_lane(self, column: int) -> None:
        self._head.joined_at[column] = self._index.tally.next_number

    def plans(
        self, rows: Rows, table: Table, schema: Schema, clocks: I64 | None, watermark: int
    ) -> Iterator[Plan]:
        """Call `hold` with each plan's predictions before taking the next."""
        models, keys = model_numbers(rows)
        arrivals = self._arrivals(rows, models, clocks)
        self.waiting.make_room(rows.size)
        self._moves.numbers = np.full(rows.size, -1)
        self._moves.limit = min(_MOVES, _PLAN_CELLS // max(1, table.x.shape[1]))
        start = 0
        while start <= rows.size:
            self._moves.size = 0
            stop = match(self._index, self._moves, arrivals, start, watermark)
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
            )
            start = stop

    def hold(self, plan: Plan, predicted: dict[int, I16]) -> None:
        """Put the plan's unsettled events on the shelf, with each lane column's predictions."""
        rows, numbers = self._staying
        payloads = np.zeros(len(rows), _payload(plan.x.shape[1]))
        payloads["model"], payloads["x"] = plan.models[rows], plan.x[rows]
        for column, predictions in predicted.items():
            payloads["predicted"][:, column] = predictions[rows]
        self._shelf.keep_waiting(numbers.tolist(), payloads.view(f"V{payloads.itemsize}").tolist())

    def stored_head(self) -> JoinHead:
        return msgspec.structs.replace(self._head, tally=self._index.tally.pack())

    def report(self) -> JoinReport:
        tally, statuses = self._index.tally, self._index.statuses[: self._index.size]
        return JoinReport(
            counts={what.name: int(tally.counts[what]) for what in Count},
            waiting_events=int(np.count_nonzero((statuses == WAITING) | (statuses == HELD))),
            early_labels=int(np.count_nonzero(statuses == EARLY)),
            delay_bounds=(DELAY_BUCKETS / 1000).tolist(),
            delay_counts=tally.delays.tolist(),
            delay_seconds=tally.total_delay / 1000,
        )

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
