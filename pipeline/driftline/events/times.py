"""Event times, as milliseconds since 1970."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import repeat
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from driftline.events.rows import Column
from driftline.events.values import as_number

NO_TIME = np.iinfo(np.int64).min

# The magnitude of an epoch number gives its unit. Each unit is right from 1973 to the year 5138.
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17, 1e20])
_TICKS_PER_MS = np.array([1e-3, 1, 1e3, 1e6, np.nan])
_EPOCH = datetime.fromtimestamp(0, UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_LAST_CHARACTERS = frozenset("0123456789Z")


def parse_times(cells: Sequence[object] | Column, timezone: str = "UTC") -> NDArray[np.int64]:
    """Read epoch seconds, ms, us or ns, or ISO 8601 text. Anything else gives `NO_TIME`.

    Text without an offset is in `timezone`.

    >>> parse_times([1700000000, "1700000000000", 1.7e18, "2023-11-14 23:13:20+01:00"]).tolist()
    [1700000000000, 1700000000000, 1700000000000, 1700000000000]
    """
    column = cells if isinstance(cells, Column) else Column.of(cells, exact=False)
    ms = np.nan if column.numbers is None else _epoch_ms(column.numbers)
    if (texts := column.texts) is not None:
        zone = None if timezone == "UTC" else ZoneInfo(timezone)
        parsed = np.array([*map(_iso_ms, texts.values, repeat(zone)), np.nan])
        others = np.flatnonzero(np.isnan(parsed[:-1]))
        parsed[others] = _epoch_ms(np.array([as_number(texts.values[i]) for i in others], float))
        ms = np.where(texts.codes >= 0, parsed[texts.codes], ms)
    return np.where(np.isfinite(ms), np.round(ms), NO_TIME).astype(np.int64)


def _epoch_ms(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    units = np.searchsorted(_UNIT_BOUNDS, np.abs(numbers), "right")
    ms: NDArray[np.float64] = numbers / _TICKS_PER_MS[units]
    return ms


def _iso_ms(text: str, zone: ZoneInfo | None) -> float:
    if text[4:5] != "-" or text[-1] not in _LAST_CHARACTERS:
        text = text.strip().replace(" UTC", "Z" * (":" in text)).partition("[")[0]
        if len(text) != len("YYYYMMDD") and text[:9].isdigit():
            return math.nan  # an epoch number, of which fromisoformat would read some as dates
        text = text.replace("/", "-", 2) if text[4:5] == "/" else text
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return math.nan
    if zone and not moment.tzinfo:
        moment = moment.replace(tzinfo=zone)
    return (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)).total_seconds() * 1000
