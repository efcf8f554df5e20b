"""When a stream moves from one concept to the next, and how quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

KINDS = ("abrupt", "linear", "sigmoid", "recurring", "rotating", "none")


class ChangePoint(NamedTuple):
    row: int
    """The first row after an abrupt change, or the middle of a gradual one."""
    kind: str
    """`concept` or `feature`."""
    summary: str


@dataclass(frozen=True)
class Schedule:
    """A stream is cut into stages of `period` rows. Stage s follows `order[s % len(order)]`."""

    kind: str
    period: int
    transition: int
    """How many rows a `linear` or `sigmoid` change takes."""
    order: Sequence[int]

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"{self.kind!r} is no kind of drift. Choose from: {', '.join(KINDS)}.")
        if not 1 <= self.transition <= self.period:
            raise ValueError(
                f"The transition ({self.transition}) must be between 1 and the period "
                f"({self.period})."
            )

    def concept_of(self, stages: NDArray[np.int64]) -> NDArray[np.int64]:
        order = np.array(self.order, np.int64)
        return order.take(stages - stages // len(order) * len(order))  # numpy's % is much slower

    def stages(self, rows: NDArray[np.int64], draws: NDArray[np.float64]) -> NDArray[np.int64]:
        """The stage of each row. Near a gradual change, the row's uniform draw picks the side."""
        if self.kind == "none":
            return np.zeros_like(rows)
        if self.kind not in ("linear", "sigmoid"):
            return rows // self.period
        nearest = np.maximum((rows + self.period // 2) // self.period, 1)
        progress = (rows - nearest * self.period) / self.transition
        # The tanh is 1 / (1 + exp(-4 * progress)), in a form that cannot overflow.
        share = 0.5 + (progress if self.kind == "linear" else np.tanh(2 * progress) / 2)
        return np.asarray(nearest - (draws >= share))

    def changes(self, size: int) -> list[tuple[int, int]]:
        """The row of each change within `size` rows, and the concept that it brings."""
        if self.kind in ("none", "rotating"):
            return []
        concepts = self.concept_of(np.arange(-(-size // self.period))).tolist()
        return [
            (stage * self.period, concept)
            for stage, concept in enumerate(concepts)
            if stage and concept != concepts[stage - 1]
        ]
