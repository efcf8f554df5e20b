"""What the learners and monitors are to do with one batch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from driftline.drift.event import DriftEvent
from driftline.kernels.arrays import F64, I16, I64, F64x2, I16x2
from driftline.learners.steps import Stage, Steps

NO_PREDICTION = -1
"""The learner had seen no label. That is warm-up, and is not scored."""
NOT_ASKED = -2
"""The learner was not in the config when the event came. It is not scored."""

Raised = list[tuple[int, DriftEvent]]
"""Drift events, each with the position in the plan of the step that raised it."""


class Visit(NamedTuple):
    """Steps for no more models than fit in memory, with each model's steps together."""

    steps: Steps
    positions: I64
    """Where each step stands in the plan."""
    models: list[int]
    model_of_step: I64
    """A position in `models`."""
    width: int
    classes: int


@dataclass
class Plan:
    """A table of rows, and steps over it. Fresh rows come first, then those that have waited."""

    x: F64x2
    models: I64
    times: I64 | None
    keys: dict[int, str]
    ids: list[Any] | None
    """Of the fresh rows."""
    steps: Steps
    start: int = 0
    """Where the fresh rows start in the batch."""
    earlier: I16x2 | None = None
    """For each row that has waited, each lane's prediction at the time, by lane column."""
    drifts: Raised = field(default_factory=list)
    """What the join has to tell."""
    visits: list[Visit] = field(default_factory=list)
    capacity: int = 1
    """How many models may stay in memory."""

    @property
    def fresh(self) -> int:
        """How many of the rows are fresh."""
        return len(self.x) - (0 if self.earlier is None else len(self.earlier))

    def stamp(self, events: list[DriftEvent], visit: Visit, step: int, key: str | None) -> Raised:
        for event in events:
            event.key = key
            event.time = None if self.times is None else int(self.times[visit.steps.rows[step]])
        return [(int(visit.positions[step]), event) for event in events]

    def describe(self, row: int) -> str:
        if row >= self.fresh:
            assert self.times is not None
            return f"the late label of the event of {np.datetime64(int(self.times[row]), 'ms')}"
        return f"the record {self.ids[row]!r}" if self.ids else f"row {self.start + row} of a batch"


@dataclass
class Verdicts:
    """One learner's answers, for each row of a plan."""

    predicted: I16
    probability: F64
    score: F64
    drifts: Raised = field(default_factory=list)


def visits(stages: Iterable[Stage], models: I64 | None, capacity: int) -> Iterator[Visit]:
    """Models are independent, so within a stage their steps can be regrouped freely."""
    done = 0
    for steps, width, classes in stages:
        size = len(steps.rows)
        if models is None:
            yield Visit(
                steps, done + np.arange(size), [0], np.zeros(size, np.int64), width, classes
            )
        else:
            owners = models[steps.rows]
            order = np.argsort(owners, kind="stable")
            distinct, starts, member = np.unique(owners[order], True, True)
            edges = [*starts[::capacity].tolist(), size]
            for group, first in enumerate(range(0, len(distinct), capacity)):
                part = slice(edges[group], edges[group + 1])
                some = distinct[first : first + capacity].tolist()
                picked = order[part]
                yield Visit(
                    steps.take(picked), done + picked, some, member[part] - first, width, classes
                )
        done += size
