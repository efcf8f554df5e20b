"""The predict and learn steps for some rows of a batch, and the learners' results."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from driftline.drift.event import DriftEvent
from driftline.engine.payloads import Payloads, Sections
from driftline.events.rows import Column
from driftline.kernels.arrays import F64, I64, F64x2, I64x2
from driftline.learners.steps import Steps
from driftline.tasks.base import MEASUREMENTS, NO_LABEL

Raised = list[tuple[int, DriftEvent]]
"""Drift events, each with the position in the plan of the step that raised it."""
_NO_SECTIONS = Sections()


class Predictions(NamedTuple):
    """One learner's predictions, by row of a plan."""

    labels: I64
    """`NO_LABEL` while it has learned none, or if it was not in the config at the time."""
    probability: F64
    score: F64
    measurements: F64x2
    """The task's comparison of the prediction with the label that then came."""
    if_flagged: I64x2
    """With a flag rate: the label and the decision of a row, should it be flagged."""


@dataclass
class Plan:
    """Steps over rows. The `fresh` rows come first, and then those that have waited.

    Each step's `y` is still its task's label.
    """

    steps: Steps
    fresh: int
    models: I64
    times: I64 | None
    keys: dict[int, str]
    ids: list[Any] | None
    """Of the fresh rows."""
    start: int = 0
    """Where the fresh rows start in the batch."""
    waited: Payloads | None = None
    """None without a join, where no row is learned later."""
    drifts: Raised = field(default_factory=list)
    predictions: dict[str, Predictions] = field(default_factory=dict)
    kept: dict[str, Sections] = field(default_factory=dict)
    """By learner, for each row that is learned later: the decision, the output and the memo."""
    derived: dict[str, Column] = field(default_factory=dict)
    payload_sections: list[Sections] = field(default_factory=list)
    """Once it has run: all that must wait with an event."""

    def sections(self, owner: int) -> Sections:
        return self.waited.sections(owner) if self.waited else _NO_SECTIONS

    def add_learner(self, name: str, number: int) -> None:
        size = len(self.models)
        labels, numbers = np.full(size, NO_LABEL), np.full((2, size), np.nan)
        measurements, if_flagged = (
            np.full((size, MEASUREMENTS), np.nan),
            np.empty((size, 2), np.int64),
        )
        self.predictions[name] = Predictions(
            labels, numbers[0], numbers[1], measurements, if_flagged
        )
        self.kept[name] = self.sections(number)

    def describe(self, row: int) -> str:
        if row >= self.fresh:
            assert self.times is not None
            return f"the late label of the event of {np.datetime64(int(self.times[row]), 'ms')}"
        return f"the record {self.ids[row]!r}" if self.ids else f"row {self.start + row} of a batch"
