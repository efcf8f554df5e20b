"""How scores rank one class against the rest, and what each threshold would flag."""

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from driftline.kernels.arrays import F64
from driftline.tasks.sketch import CALIBRATION_EDGES, Points

TOP_SHARES = 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5
_BINS = *CALIBRATION_EDGES[:-4], 1
_ROUNDING = 1.01
"""A threshold is shortened as long as it flags no more than this many times as much."""


class Threshold(NamedTuple):
    top: float
    """The one of `TOP_SHARES` that it is nearest to. Tied scores can keep it far off."""
    threshold: float
    flagged: float
    precision: float
    recall: float


class CalibrationBin(NamedTuple):
    low: float
    high: float
    labels: int
    predicted: float
    """The mean score."""
    observed: float
    """The share of labels that were of the class."""

    @property
    def span(self) -> str:
        return f"{self.low:g} to {self.high:g}"


@dataclass
class Ranking:
    """For each distinct score, from the highest, the labels of the class and of the others."""

    name: str
    scores: F64
    positives: F64
    negatives: F64
    merged: F64
    """Of the positives, as in `Points`."""

    @classmethod
    def of(cls, name: str, positive: Points, negative: Points) -> "Ranking":
        scores, places = np.unique(np.append(positive.scores, negative.scores), return_inverse=True)
        own, others = np.split(len(scores) - 1 - places, [len(positive.scores)])
        sides = (own, positive.weights), (others, negative.weights), (own, positive.merged)
        counts = (np.bincount(at, weights, len(scores)).astype(float) for at, weights in sides)
        return cls(name, scores[::-1], *counts)

    @property
    def share(self) -> float:
        return float(self.positives.sum() / (self.positives + self.negatives).sum())

    @property
    def rarer_labels(self) -> int:
        return round(float(min(self.positives.sum(), self.negatives.sum())))

    @property
    def roc_auc(self) -> float:
        above = self.positives.cumsum() - self.positives / 2
        return float((above * self.negatives).sum() / self.positives.sum() / self.negatives.sum())

    @property
    def average_precision(self) -> float:
        """Tied labels all count as flagged, and of merged ones half do, on average."""
        caught = self.positives.cumsum() - np.maximum(self.merged - 1, 0) / 2
        precisions = caught / (caught + self.negatives.cumsum())
        return float((precisions * self.positives).sum() / self.positives.sum())

    def thresholds(self) -> list[Threshold]:
        """From the highest. Each flags the scores that reach it, as `decision.threshold` does."""
        caught, flagged = self.positives.cumsum(), (self.positives + self.negatives).cumsum()
        shares, rows = flagged / flagged[-1], dict[float, Threshold]()
        for top in TOP_SHARES if (usable := np.count_nonzero(self.scores)) else ():
            threshold, at = self._shortened(int(abs(shares[:usable] - top).argmin()), flagged)
            if threshold not in rows or abs(shares[at] - top) < abs(
                shares[at] - rows[threshold][0]
            ):
                found = shares[at], caught[at] / flagged[at], caught[at] / caught[-1]
                rows[threshold] = Threshold(top, threshold, *map(float, found))
        return list(rows.values())

    def _shortened(self, place: int, flagged: F64) -> tuple[float, int]:
        """A threshold below 1 in few digits, and the place of the lowest score that reaches it."""
        exact = str(min(self.scores[place], np.nextafter(1, 0)))
        for digits in range(2, 18):
            short = float(Context(digits, ROUND_FLOOR).create_decimal(exact))
            at = int(np.count_nonzero(self.scores >= short)) - 1
            if flagged[at] <= _ROUNDING * flagged[place]:
                break
        return short, at

    def calibration(self) -> list[CalibrationBin]:
        """The bins that have labels."""
        bins = np.digitize(self.scores, _BINS[1:-1])
        labels = self.positives + self.negatives
        sums = (
            np.bincount(bins, w).tolist() for w in (labels, labels * self.scores, self.positives)
        )
        return [
            CalibrationBin(low, high, round(count), scores / count, positives / count)
            for (low, high), count, scores, positives in zip(pairwise(_BINS), *sums, strict=False)
            if count
        ]
