"""The result of an experiment."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from driftline.kernels.arrays import F64

SIGNIFICANT_ERRORS = 2.0
"""A difference counts when it is this many standard errors from zero."""


class Estimate(NamedTuple):
    """A mean over runs, with its standard error.

    >>> lead = Estimate.of([3.0, 5.0, 4.0, 4.0])
    >>> f"{lead}", lead.clearly_above(0), lead.clearly_above(3.5)
    ('4.0 ± 0.4', True, False)
    """

    mean: float
    error: float

    @classmethod
    def of(cls, runs: ArrayLike) -> "Estimate":
        """For two learners on the same seeds, pass their difference run by run."""
        values = np.asarray(runs, np.float64)
        return cls(float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values)))

    def clearly_above(self, level: float = 0.0) -> bool:
        return self.mean - SIGNIFICANT_ERRORS * self.error > level

    def __str__(self) -> str:
        return f"{self.mean:.1f} ± {self.error:.1f}"


class Claim(NamedTuple):
    paper: str
    measured: str
    holds: bool


class Chart(NamedTuple):
    title: str
    curves: dict[str, F64]
    x: F64 | None = None
    """By default 1, 2, 3, ..."""
    changes: Sequence[float] = ()
    """Where to draw a vertical line."""
    x_title: str = "Examples"
    y_title: str = "Accuracy, %"


class Result(NamedTuple):
    title: str
    method: str
    """One or two sentences."""
    claims: list[Claim]
    charts: list[Chart]
    figures: dict[str, Estimate]
    """The numbers behind the claims, by name."""
