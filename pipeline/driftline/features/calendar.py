"""What an event's time says: its place in the day, week and year, and its distance from dates."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from driftline.events.rows import Coded, Column
from driftline.events.times import NO_TIME, parse_times
from driftline.kernels.arrays import F64, I64

_HOUR_MS, _DAY_MS = 3_600_000, 86_400_000
_QUARTER_SECONDS = 900
"""Every zone changes its offset on a quarter of an hour."""
_THURSDAY = 3
_LAST_QUARTER = 2**28
"""In the year 9625, within what `datetime` takes."""


def calendar_columns(times: I64, timezone: str) -> dict[str, Column]:
    """The hour has its fraction, and Monday is weekday 0."""
    if timezone != "UTC":
        quarters, places = np.unique(times // (1000 * _QUARTER_SECONDS), return_inverse=True)
        offsets = [_offset_ms(timezone, q) for q in quarters.clip(0, _LAST_QUARTER).tolist()]
        times = times + np.array(offsets, np.int64)[places]
    days, within = np.divmod(times, _DAY_MS)
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    parts = {
        "hour": within / _HOUR_MS,
        "weekday": (days + _THURSDAY) % 7,
        "day": (dates - months).astype(np.int64) + 1,
        "month": months.astype(np.int64) % 12 + 1,
    }
    return {f"{name}(time)": Column(part.astype(np.float64)) for name, part in parts.items()}


@lru_cache(maxsize=4096)
def _offset_ms(timezone: str, quarter: int) -> int:
    offset = datetime.fromtimestamp(quarter * _QUARTER_SECONDS, ZoneInfo(timezone)).utcoffset()
    return int(offset.total_seconds() * 1000) if offset else 0


def days_since(column: Column, times: I64, timezone: str) -> F64:
    """Negative for a date that lies ahead of its event."""
    dates = parse_times(column, timezone)
    return np.where(dates == NO_TIME, np.nan, (times - dates) / _DAY_MS)


def split_dates(column: Column) -> tuple[Column, Column] | None:
    """The cells that start as an ISO date does, and the others. None if there is no such cell."""
    if (texts := column.texts) is None:
        return None
    dated = [text[4:8:3] == "--" and text[:4].isdigit() for text in texts.values]
    if not any(dated):
        return None
    is_date = texts.lookup(dated, False, np.bool_)
    dates, others = (np.where(keep, texts.codes, np.int32(-1)) for keep in (is_date, ~is_date))
    rest = Coded(others, texts.values).take(slice(None))
    return Column(texts=Coded(dates, texts.values)), Column(column.numbers, rest)
