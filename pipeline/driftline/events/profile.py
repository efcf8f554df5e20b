"""Profiles of the fields in a sample: their types, and reasons not to use them as features."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from driftline.events import naming
from driftline.events.rows import Rows
from driftline.events.times import NO_TIME, parse_times
from driftline.events.values import MISSING_WORDS, as_number, as_text, class_name

MOST_FIELDS = 4096
_MIN_VALUES = 20
"""Fewer values than this may be distinct or ordered by chance."""
_NEARLY_ALL = 0.95
_YEAR_MS = 365 * 86_400_000
_RECENT_MS = 946_684_800_000, 4_102_444_800_000  # 2000 to 2100
_RECENT_DAYS = (10_957, 73_051), (20_000_101, 21_000_101)
"""Days since 1970 or since 1900, as spreadsheets count them, and dates as YYYYMMDD."""
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""\s*(?:[a-z]{{3,9}},\s)?(?:
        \d\d?([-./])\d\d?\1(?:19|20)\d\d | \d\d?/\d\d?/\d\d | (?:19|20)\d\d([-./])\d\d?\2\d\d?
        | \d\d?[-\s]{_MONTH}[-\s]\d\d(?:\d\d)? | {_MONTH}\s\d\d?,?\s\d{{4}}
    )(?:$|[\s,T])""",
    re.IGNORECASE | re.VERBOSE,
)
"""Dates as people write them. Which part is the day does not matter for leaving them out."""
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")
_INDEX_NAME = re.compile(r"index|level_0|Unnamed: 0")
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_FEWEST_OF_A_CLASS = 5
_FEW_VALUES = 20


@dataclass(eq=False)
class Field:
    name: str
    cells: list[str | None]
    """Its value in each sampled row, as text."""

    @cached_property
    def words(self) -> list[str]:
        return naming.words(self.name)

    @cached_property
    def values(self) -> list[str]:
        return [cell for cell in self.cells if cell is not None]

    @cached_property
    def distinct(self) -> set[str]:
        return set(self.values)

    @cached_property
    def texts(self) -> set[str]:
        """The different values that are not numbers."""
        return {value for value in self.distinct if as_number(value) is None}

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        return np.array([float(value) for value in self.values if value not in self.texts])

    @property
    def is_complete(self) -> bool:
        return len(self.values) >= _NEARLY_ALL * len(self.cells)

    @property
    def is_unique(self) -> bool:
        return len(self.distinct) >= 0.9 * len(self.values)

    @property
    def is_named_as_id(self) -> bool:
        return naming.is_id(self.name)

    @property
    def kind(self) -> Literal["numeric", "categorical"] | None:
        """The type to declare. A mixed field has none, so each cell is typed on its own."""
        if self.is_code or not len(self.numbers):
            return "categorical"
        return None if self.texts else "numeric"

    @property
    def is_code(self) -> bool:
        """Whether its numbers are names: by its name, leading zeros or a fixed, great length."""
        digits = {value for value in self.distinct if value.isdecimal()}
        is_padded = any(len(value) > 1 and value[0] == "0" for value in digits)
        is_long = len(set(map(len, digits))) == 1 and any(float(v) != Decimal(v) for v in digits)
        return self.is_whole and (naming.is_code(self.name) or is_padded or is_long)

    @property
    def _is_mostly_numbers(self) -> bool:
        return 2 * len(self.numbers) > len(self.values)

    @property
    def is_whole(self) -> bool:
        return len(self.numbers) > 0 and bool((np.trunc(self.numbers) == self.numbers).all())

    @property
    def counts_days(self) -> bool:
        """A busy stream's sample may lie within one day, so a date need not rise in it."""
        if len(self.numbers) < _MIN_VALUES or not naming.is_time(self.name):
            return False
        first, last, steps = self.numbers.min(), self.numbers.max(), np.diff(self.numbers)
        if any(low < first and last < high for low, high in _RECENT_DAYS):
            return bool((steps >= 0).mean() >= 0.9)
        # A day of the month or of the year starts again, and is a useful feature.
        cycle = 366 if {"of", "year"} & set(self.words) else 31
        is_days = self.is_whole and not naming.DAYS.isdisjoint(self.words)
        return is_days and bool((steps >= 0).all() and last > max(first, cycle))

    def is_time_like(self, written: NDArray[np.int64]) -> bool:
        """`written` holds the records' timestamps."""
        times = parse_times(self.values)
        if not self._is_mostly_numbers:
            dates = [_DATE.match(value) is not None for value in self.values]
            return bool(((times != NO_TIME) | dates).mean() >= 0.9)
        if self.counts_days:
            return True
        if ((times > _RECENT_MS[0]) & (times < _RECENT_MS[1])).mean() < 0.9:
            return False
        is_near = np.median(np.abs(times - np.median(written))) < _YEAR_MS
        return bool(is_near or naming.is_time(self.name) or _rises(times))

    def is_event_time(self, written: NDArray[np.int64]) -> bool:
        """Whether a time-like field follows the records, as a date of birth does not."""
        if not self.is_complete or self.counts_days:
            return False
        times = parse_times(self.values).astype(np.float64)
        lags = written[[cell is not None for cell in self.cells]] - times
        follows = np.median(np.abs(lags)) < 3_600_000 or _rises(times)
        return bool(follows and np.median(lags) > -60_000 and len(self.distinct) > 1)

    @property
    def is_clock(self) -> bool:
        """Whether it holds a time of day, with no date."""
        return all(map(_CLOCK.fullmatch, self.distinct))

    @cached_property
    def orderliness(self) -> float:
        """The share of a time's steps that go its usual way, or nowhere."""
        steps = np.diff(parse_times(self.values).astype(np.float64))
        return float(max((steps >= 0).mean(), (steps <= 0).mean())) if steps.any() else 0.0

    def may_order_the_rows(self) -> bool:
        """Whether a time-like field may be a file's event time, as a date of birth cannot.

        The file may be sorted another way, or a little out of order.
        """
        times = parse_times(self.values)
        if 2 * len(times) < len(self.cells) or self.counts_days or (times == NO_TIME).mean() > 0.05:
            return False
        medians = [np.median(part) for part in np.array_split(times, min(len(times), 10))]
        rises = (np.diff(medians) >= 0).all() and medians[-1] > medians[0]
        is_named = naming.is_event_time(self.name) and len(self.distinct) > 1
        return bool(rises or is_named or self.orderliness > 0.8)

    def id_likeness(self) -> str | None:
        """Why the field looks like an id, if it does."""
        count, distinct = len(self.values), len(self.distinct)
        if distinct > count / 2:
            if self.is_named_as_id or all(map(_UUID.fullmatch, self.distinct)):
                return f"{distinct:,} different values in {count:,} records"
            if count >= _MIN_VALUES and len(self.texts) > count / 2:
                return f"{distinct:,} different texts in {count:,} records"
        if count >= _MIN_VALUES and self.is_unique and self.is_whole and self._is_mostly_numbers:
            if _INDEX_NAME.fullmatch(self.name):
                return "a row index"
            if _rises(self.numbers):
                return "a counter that rises with each record"
            if np.median(np.abs(self.numbers)) > 1e9:
                return "long whole numbers that do not repeat"
        return None

    def is_present_by_class(self, label: "Field") -> bool:
        return _predicts([(cell is None, y) for cell, y in self._pairs(label)])

    def _pairs(self, label: "Field") -> list[tuple[str | None, str | None]]:
        return [(c, y) for c, y in zip(self.cells, label.classes, strict=True) if y]

    @cached_property
    def classes(self) -> list[str | None]:
        names = {value: class_name(value) for value in self.distinct}
        return [cell and names[cell] for cell in self.cells]

    def leak(self, label: "Field") -> str | None:
        """How the field gives the label away, if it does."""
        pairs = self._pairs(label)
        if self.is_present_by_class(label):
            return "whether it is present gives the label away"
        if _predicts([(cell == "0", y) for cell, y in pairs]):
            return "whether it is zero gives the label away"
        if len(self.distinct) <= min(_FEW_VALUES, len(pairs) // 5) and _predicts(pairs):
            return "its value alone gives the label away"
        if self._is_mostly_numbers and _has_wide_gap(pairs, set(label.words) <= set(self.words)):
            return "its size alone gives the label away"
        return None


def fields_of(parts: list[Rows]) -> dict[str, Field]:
    """The sample's commonest fields, by name."""
    found: dict[str, dict[int, str]] = {}
    size = 0
    for rows in parts:
        for name, column in rows.columns.items():
            cells = found.setdefault(name, {})
            if column.numbers is not None:
                at = np.flatnonzero(np.isfinite(column.numbers))
                texts = map(as_text, column.numbers[at].tolist())
                cells.update(zip((at + size).tolist(), texts, strict=True))
            if column.texts is not None:
                for row in np.flatnonzero(column.texts.codes >= 0).tolist():
                    text = column.texts.values[column.texts.codes[row]]
                    if text.strip().lower() not in MISSING_WORDS:
                        cells[row + size] = text
        size += rows.size
    commonest = set(sorted(found, key=lambda name: -len(found[name]))[:MOST_FIELDS])
    return {
        name: Field(name, list(map(cells.get, range(size))))
        for name, cells in found.items()
        if cells and name in commonest
    }


def reason_to_leave_out(
    field: Field, written: NDArray[np.int64], label: Field | None
) -> str | None:
    if label is not None and (why := field.leak(label)):
        return f"leaks the label: {why}. Keep it only if it is known before the label is"
    if field.is_time_like(written):
        return "time-like: it would drift for ever"
    if why := field.id_likeness():
        return f"id-like: {why}"
    return None


def _rises(numbers: NDArray[Any]) -> bool:
    steps = np.diff(numbers)
    return len(numbers) >= _MIN_VALUES and bool((steps >= 0).mean() >= 0.9 and (steps > 0).any())


def _predicts(pairs: list[tuple[Any, str | None]]) -> bool:
    """Whether the first of each pair removes nearly all the errors of guessing the second."""
    best: dict[Any, int] = {}
    for (cell, _), count in Counter(pairs).items():
        best[cell] = max(best.get(cell, 0), count)
    baseline_errors = len(pairs) - max(Counter(y for _, y in pairs).values(), default=0)
    return (
        baseline_errors >= _FEWEST_OF_A_CLASS
        and len(pairs) - sum(best.values()) <= 0.02 * baseline_errors
    )


def _has_wide_gap(pairs: list[tuple[str | None, str | None]], named_alike: bool) -> bool:
    """Whether two classes lie far apart. Ones that only meet at a threshold are a plain rule."""
    by_class: dict[str | None, list[float]] = {}
    for cell, y in pairs:
        if cell is not None and (number := as_number(cell)) is not None and math.isfinite(number):
            by_class.setdefault(y, []).append(number)
    if len(by_class) != 2 or min(map(len, by_class.values())) < _FEWEST_OF_A_CLASS:
        return False
    (low, below), (above, high) = sorted((min(xs), max(xs)) for xs in by_class.values())
    return above - below > (0 if named_alike else max(below - low, high - above))
