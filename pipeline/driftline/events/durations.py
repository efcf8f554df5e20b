"""Lengths of time: as text, and as the buckets of a histogram."""

from collections.abc import Sequence

import numpy as np

from driftline.kernels.arrays import I64

_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_BOUNDS = {
    "ms": (1, 2, 3, 5, 7, 10, 15, 20, 25, 35, 50, 70, 100, 150, 200, 250, 350, 500, 700),
    "s": (1, 1.5, 2, 2.5, 3.5, 5, 7, 10, 15, 20, 30, 45),
    "m": (1, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 45),
    "h": (1, 1.5, 2, 3, 4, 6, 9, 12, 18),
    "d": (1, 1.5, 2, 3, 4, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365),
}
BUCKETS_MS: I64 = np.array([int(n * _UNITS[unit]) for unit, own in _BOUNDS.items() for n in own])
"""Upper bounds. They lie close, since Prometheus puts a quantile anywhere within its bucket."""


def spell_duration(ms: float) -> str:
    """As a config would have it.

    >>> [spell_duration(ms) for ms in (250, 90_000, 2.5 * 86_400_000)]
    ['250ms', '1.5m', '2.5d']
    """
    unit = next((unit for unit, size in _UNITS.items() if abs(ms) >= size), "s")
    size = ms / _UNITS[unit]
    return f"{size:.3g}{unit}" if abs(size) < 999 else f"{size:,.0f}{unit}"


def in_buckets(counts: Sequence[int], bounds_ms: Sequence[float]) -> list[int]:
    """A histogram over coarser bounds, and then the longer ones, as one over `BUCKETS_MS`."""
    places = np.searchsorted(BUCKETS_MS, [*bounds_ms, bounds_ms[-1] + 1])
    moved: list[int] = np.bincount(places, counts, len(BUCKETS_MS) + 1).astype(int).tolist()
    return moved
