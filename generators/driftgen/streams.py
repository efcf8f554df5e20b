"""What every scenario shares: seeding, the schedule of concepts, and label noise."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from driftgen.schedule import ChangePoint, Schedule

Columns = dict[str, NDArray[Any]]
Draws = NDArray[np.float64]
Indices = NDArray[np.int64]
Truth = NDArray[np.bool_]

NO_LATE_LABELS = "Late labels are joined by id, and only payments and card-payments have one."


@dataclass
class Batch:
    columns: Columns
    """The fields other than the label. Text and lists are in arrays of objects."""
    labels: Truth
    clean_labels: Truth
    """The labels before noise."""
    concepts: Indices
    label_name: str
    rows: Indices
    """Each event's position in the stream."""

    def __len__(self) -> int:
        return len(self.labels)

    def table(self) -> Columns:
        """The columns, with the label last."""
        return self.columns | {self.label_name: self.labels}

    def records(self) -> list[dict[str, Any]]:
        """One dict of plain Python values for each event, with its label."""
        return as_records(self.table())


def as_records(columns: Columns) -> list[dict[str, Any]]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


class BaseScenario(ABC):
    """Turns uniform draws into events."""

    label: ClassVar[str] = "label"
    drift: ClassVar[str] = "abrupt"
    period: ClassVar[int] = 10_000
    concepts: Sequence[str]
    """Each concept in words."""
    draws: int
    """How many uniform draws one row takes."""

    def prepare(self, schedule: Schedule, random: np.random.Generator) -> None:
        self.schedule = schedule

    @abstractmethod
    def draw(self, draws: Draws, rows: Indices, concepts: Indices) -> tuple[Columns, Truth]:
        """Each row's fields, and its truth under its concept. `draws[j]` is each one's draw j."""

    def feature_changes(self, size: int) -> list[ChangePoint]:
        return []

    def delay_ms(self, rows: Indices, delay: int) -> Indices:
        """The time from each of `rows` until `delay` rows later."""
        raise ValueError(NO_LATE_LABELS)


class Scenario(BaseScenario):
    """One whose fields do not depend on the concept, and decide the truth."""

    @abstractmethod
    def fields(self, draws: Draws, rows: Indices) -> Columns: ...

    @abstractmethod
    def truth(self, concept: int, columns: Columns, rows: Indices) -> Truth: ...

    def draw(self, draws: Draws, rows: Indices, concepts: Indices) -> tuple[Columns, Truth]:
        columns, truth = self.fields(draws, rows), np.zeros(len(rows), np.bool_)
        for concept in np.flatnonzero(np.bincount(concepts)).tolist():
            own = concepts == concept
            span = slice(own.argmax(), len(own) - own[::-1].argmax())
            some = {name: column[span] for name, column in columns.items()}
            np.copyto(truth[span], self.truth(concept, some, rows[span]), where=own[span])
        return columns, truth


class Stream:
    """An endless stream. A row depends on the seed and its position, never on the batch size."""

    def __init__(self, scenario: BaseScenario, schedule: Schedule, seed: int, noise: float) -> None:
        if not 0 <= noise <= 1:
            raise ValueError(f"The noise is a probability between 0 and 1, not {noise}.")
        self.scenario, self.schedule, self.noise = scenario, schedule, noise
        self.position = 0
        self._random, for_scenario = np.random.default_rng(seed).spawn(2)
        scenario.prepare(schedule, for_scenario)

    def take(self, size: int) -> Batch:
        """The next `size` events."""
        rows = np.arange(self.position, self.position + size)
        self.position += size
        # Every row takes as many draws as any other, row after row, so cuts change nothing.
        draws = self._random.random((size, 2 + self.scenario.draws)).T
        concepts = self.schedule.concept_of(self.schedule.stages(rows, draws[0]))
        columns, clean = self.scenario.draw(draws[2:], rows, concepts)
        labels = clean ^ (draws[1] < self.noise)
        return Batch(columns, labels, clean, concepts, self.scenario.label, rows)

    def batches(self, events: int | None = None, size: int = 16_384) -> Iterator[Batch]:
        """The next `events` events in batches, or batches without end."""
        end = None if events is None else self.position + events
        while end is None or self.position < end:
            yield self.take(size if end is None else min(size, end - self.position))

    def change_points(self, events: int) -> list[ChangePoint]:
        """The true changes within the first `events` events, in order."""
        concepts = [
            ChangePoint(row, "concept", self.scenario.concepts[concept])
            for row, concept in self.schedule.changes(events)
        ]
        return sorted(concepts + self.scenario.feature_changes(events))


def pick(draws: Draws, shares: dict[str, float]) -> NDArray[Any]:
    """A category for each draw, each as likely as its share of the total."""
    bounds = np.cumsum(list(shares.values())) / sum(shares.values())
    codes = np.zeros(len(draws), np.intp)
    for bound in bounds[:-1]:
        codes += draws >= bound
    return np.array(list(shares), object)[codes]


def skewed(draws: Draws, median: Draws | float, spread: float) -> Draws:
    """Log-logistic values: like a log-normal, but from one draw and in closed form."""
    draws = 0.0005 + 0.999 * draws
    return np.asarray(median * (draws / (1 - draws)) ** spread)


def payment_ids(rows: Indices) -> NDArray[Any]:
    return np.array([f"pay-{row}" for row in rows.tolist()], object)
