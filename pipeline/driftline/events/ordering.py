"""Checks that a table's times can be trusted for history, and sorts it if it is out of order."""

from collections.abc import Iterable, Iterator

import numpy as np

from driftline.errors import InputError
from driftline.events.merging import concatenate
from driftline.events.rows import Rows
from driftline.events.time_formats import read_number, reads_all
from driftline.events.times import NO_TIME
from driftline.events.values import as_text
from driftline.kernels.arrays import I64

_SORTED_CELLS = 200_000_000
_SORTED_BATCH = 16_384
_FAR_BEHIND_SPAN, _FAR_BEHIND_MS, _FAR_BEHIND_SHARE = 0.1, 60_000, 0.05


class OutOfOrderError(InputError):
    """The rows would see each other's future."""


def checking_order(batches: Iterable[Rows], field: str, name: str) -> Iterator[Rows]:
    """Raises if many rows are behind the ones before them by much of the time that has passed."""
    first, clock, seen, behind = None, NO_TIME, 0, 0
    for rows in batches:
        # Medians, so that a few wrong clocks count for nothing.
        times = np.pad(times_of(rows), (0, -rows.size % 9), "edge").reshape(-1, 9)
        medians = np.sort(times, axis=1)[:, 4]
        clocks = np.maximum.accumulate(np.append(clock, medians))[1:]
        first, clock = int(medians.min(initial=first or medians[0])), int(clocks[-1])
        far = max(_FAR_BEHIND_SPAN * (clock - first), _FAR_BEHIND_MS)
        seen, behind = seen + times.size, behind + int((clocks[:, None] - times > far).sum())
        if behind > _FAR_BEHIND_SHARE * seen + 9:
            raise OutOfOrderError(f"{name} is not in the order of {field!r}. Sort it by that.")
        yield rows


def sorted_by_time(batches: Iterable[Rows], error: OutOfOrderError) -> tuple[Iterator[Rows], I64]:
    """In memory, or else `error`. Also gives each row's number in the file."""
    parts, cells = [], 0
    for rows in batches:
        parts.append(rows)
        if (cells := cells + rows.size * (len(rows.columns) + 2)) > _SORTED_CELLS:
            raise error
    whole = concatenate(parts)
    order = np.argsort(times_of(whole), kind="stable")
    return map(whole.take, np.array_split(order, -(-len(order) // _SORTED_BATCH))), order


def refusing_date_numbers(batches: Iterable[Rows], field: str, name: str) -> Iterator[Rows]:
    """20260131 and a spreadsheet's day numbers would be read as epoch numbers."""
    for at, rows in enumerate(batches):
        spellings = (
            [as_text(t / unit) for t in times_of(rows)[:100].tolist()] for unit in (1000, 1)
        )
        if not at and any(reads_all(read_number, texts) for texts in spellings):
            raise InputError(
                f"{name}: {field!r} holds dates as numbers, which a config reads as seconds since "
                "1970. Write ISO 8601, such as 2026-01-31 14:30:00."
            )
        yield rows


def times_of(rows: Rows) -> I64:
    assert rows.times is not None
    return rows.times
