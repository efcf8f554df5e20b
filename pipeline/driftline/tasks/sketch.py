"""A distribution of scores in bounded memory: a quantile sketch that can be merged."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np

from driftline.kernels.arrays import F64

CALIBRATION_EDGES = 0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99, 0.999, 1
"""No points are merged across these. They are symmetric, so that holds for `1 - score` too."""
_STORED_POINTS, _MOST_POINTS = 2048, 10_000


class Points(NamedTuple):
    scores: F64
    weights: F64
    merged: F64
    """The part of each weight that stands for scores on either side, and is no tie."""

    @classmethod
    def total(cls, parts: Iterable["Points"]) -> "Points":
        """With distinct scores, rising."""
        scores, *counts = map(np.concatenate, zip(*parts, strict=True))
        order = scores.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(scores[order], prepend=-1))
        return cls(scores[order[starts]], *(np.add.reduceat(c[order], starts) for c in counts))


class Sketch(msgspec.Struct, omit_defaults=True):
    """Weighted points, each a score that was given. It is exact until there are too many.

    Points are merged by rank, not by value, so scores may be tiny, tied or close together.
    """

    count: int = 0
    scores: bytes = b""
    weights: bytes = b""
    """In 32 bits, and negative for a merged point."""
    added: bytearray = bytearray()
    """Scores of weight one, in no order."""

    def add(self, scores: F64) -> None:
        self.count += len(scores)
        self.added += scores.data

    def merge(self, other: "Sketch") -> None:
        self.count += other.count
        self.scores += other.scores
        self.weights += other.weights
        self.added += other.added

    def points(self) -> Points:
        added, counts = np.unique(np.frombuffer(self.added), return_counts=True)
        weights = np.frombuffer(self.weights, np.float32).astype(float)
        stored = Points(np.frombuffer(self.scores), abs(weights), np.maximum(-weights, 0))
        return Points.total([stored, Points(added, counts.astype(float), np.zeros(len(added)))])

    def bounded(self) -> "Sketch":
        is_large = len(self.added) + len(self.scores) > 8 * _MOST_POINTS
        return self.reduced(_STORED_POINTS) if is_large else self

    def reduced(self, most: int) -> "Sketch":
        """The points within each band of ranks become their median."""
        scores, weights, merged = self.points()
        tied = weights - merged
        if len(scores) > most:
            ranks = np.append(0, weights.cumsum())
            firsts = (ranks[1:] - weights / 2).searchsorted(_bands(most) * ranks[-1])
            edges = ranks[np.union1d(firsts, scores.searchsorted(CALIBRATION_EDGES))]
            weights = np.diff(edges)
            # Where there are two medians, always taking the lower would bias the ranks.
            middles = edges[1:] - weights / 2 + np.arange(len(weights)) % 2 / 4
            medians = ranks.searchsorted(middles) - 1
            scores, tied = scores[medians], tied[medians]
        signed = np.where(2 * tied > weights, weights, -weights)
        return Sketch(self.count, scores.tobytes(), signed.astype(np.float32).tobytes())


@cache
def _bands(count: int) -> F64:
    """Narrow at the ends, where a few scores of a common class outrank a rare class."""
    even = np.linspace(0, 1, count + 1)
    cubes = even * even * even
    return cubes / (cubes + cubes[::-1])
