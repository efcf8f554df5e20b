"""Without a config file: the event time, the fields and the derived features, from a sample.

The choices are those of `driftline init`, except that no column is declared numeric. That would
change nothing unless words came later, and then it would lose them.
"""

import glob
from collections.abc import Iterator
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from driftline.config import Config
from driftline.events import naming
from driftline.events.files.base import DataFile
from driftline.events.profile import Field, fields_of
from driftline.events.rows import Coded, Column, Rows
from driftline.events.time_formats import Reader, as_iso, find_reader
from driftline.events.times import NO_TIME, parse_times
from driftline.events.values import as_text
from driftline.features.choice import LONG_NUMBER, choose, raw_choice
from driftline.kernels.arrays import I64

_SAMPLE_ROWS, _REPEAT_ROWS, _REPEAT_CELLS = 2000, 30_000, 2**21
_FEW_COLUMNS = 64
_UNKNOWN = np.zeros(1, np.int64)
"""A file has no record timestamps."""


class Draft(NamedTuple):
    config: Config
    batches: Iterator[Rows]
    left_out: dict[str, str]
    """The columns that are not used at all, and why."""
    notes: list[str]
    """Complete once the batches have been read."""


def draft_config(file: DataFile, config: Config, *, derive: bool) -> Draft:
    # An id with a million values seldom repeats in a few rows.
    size = max(_SAMPLE_ROWS, min(_REPEAT_ROWS, _REPEAT_CELLS // max(len(file.names), 1)))
    head = _first_batches(batches := file.rows(config.events), size)
    fields, label = _profiles(_first_rows(head, size), config.events.label)
    readers, unreadable = _date_readers(fields) if derive else ({}, {})
    if readers:
        head = [_with_iso_dates(rows, readers) for rows in head]
        batches = (_with_iso_dates(rows, readers) for rows in batches)
        fields, _ = _profiles(_first_rows(head, size), None)
    leaks, notes = _leaks(fields, label)
    unused = leaks | unreadable
    unused |= {name: "a row index" for name in file.index_columns if name != config.events.label}
    time, clock = _event_time([field for field in fields if field.name not in unused])
    fields = [f for f in fields if f not in (time, clock) and f.name not in unused]
    choice, times = raw_choice(fields, _UNKNOWN, None), parse_times(time.cells) if time else None
    if derive:
        others = [*unused, *(field.name for field in (time, clock) if field)]
        choice = choose(fields, _first_rows(head, size), others, times, _UNKNOWN, None)
    excluded = choice.left_out | unused
    left_out = {name: why for name, why in excluded.items() if name not in choice.features.sources}
    file.unwanted = set(left_out)
    types = {
        field.name: "categorical"
        for field in fields
        # A single word may only stand in for numbers that have not started yet.
        if field.is_code or (field.kind == "categorical" and len(field.distinct) > 1)
    }
    if time:
        notes.append(f"The event time is {' and '.join(repr(f.name) for f in (time, clock) if f)}.")
    notes += filter(None, [choice.sentence()])

    def narrowed() -> Iterator[Rows]:
        untimed = 0
        for rows in chain(head, batches):
            rows.columns = {name: c for name, c in rows.columns.items() if name not in left_out}
            if time:
                rows.times = _take_times(rows, time, clock)
                untimed += int(np.count_nonzero(rows.times == NO_TIME))
            yield rows
        if untimed:
            notes.append(f"Rows with no readable time, given that of the row before: {untimed:,}.")

    events = replace(
        config.events,
        time=time and time.name,
        exclude=list(map(glob.escape, [*excluded, *([clock.name] if clock else [])])),
        types=types | file.types,
    )
    return Draft(
        replace(config, events=events, features=choice.features), narrowed(), left_out, notes
    )


def _leaks(fields: list[Field], label: Field | None) -> tuple[dict[str, str], list[str]]:
    """A field that is there for one class alone is left out. A telling value may be a rule."""
    left_out, notes = {}, []
    for field in fields:
        if label and field.is_present_by_class(label):
            left_out[field.name] = "filled in for one class only, and so leaks the label"
        elif label and (why := field.leak(label)):
            notes.append(f"{field.name!r} may leak: {why}. If so, exclude it in a config.")
    return left_out, notes


def _date_readers(fields: list[Field]) -> tuple[dict[str, Reader], dict[str, str]]:
    """For dates that are not ISO 8601 or epoch numbers: how to read them, or why they cannot be."""
    readers, unreadable = {}, {}
    for field in fields:
        is_unread = field.texts and (parse_times(field.values[:20]) == NO_TIME).all()
        if len(field.numbers) and not field.texts and naming.is_time(field.name):
            if reader := find_reader(field.values):
                readers[field.name] = reader
        elif is_unread and field.is_time_like(_UNKNOWN):
            if reader := find_reader(field.values):
                readers[field.name] = reader
            else:
                why = "a date that cannot be read only one way. Write it as 2026-01-31 14:30:00"
                unreadable[field.name] = why
    return readers, unreadable


def _with_iso_dates(rows: Rows, readers: dict[str, Reader]) -> Rows:
    rows.columns |= {n: as_iso(rows.columns[n], r) for n, r in readers.items() if n in rows.columns}
    return rows


def _event_time(fields: list[Field]) -> tuple[Field | None, Field | None]:
    """The field with the event time, and the one with its time of day if that stands apart.

    A time such as `delivered_at` is known only later, so any other goes before it.
    """
    timed = [f for f in fields if f.is_time_like(_UNKNOWN) and f.may_order_the_rows()]
    time = max(
        timed,
        key=lambda f: (not naming.is_outcome(f.name), round(f.orderliness, 1), len(f.distinct)),
        default=None,
    )
    clocks = [field for field in fields if field.is_clock and field.is_complete]
    is_date = time and not (parse_times(time.values) % 86_400_000).any()
    return time, clocks[0] if is_date and len(clocks) == 1 else None


def _take_times(rows: Rows, time: Field, clock: Field | None) -> I64:
    absent = Column(np.full(rows.size, np.nan))
    times = parse_times(rows.columns.pop(time.name, absent))
    if clock is None:
        return times
    texts = rows.columns.pop(clock.name, absent).as_texts()
    padded = [f"1970-01-01 {'0' * (text[1:2] == ':')}{text}" for text in texts.values]
    of_day = parse_times(Column(texts=Coded(texts.codes, padded)))
    return np.where(times == NO_TIME, NO_TIME, times + np.maximum(of_day, 0))


def _first_batches(batches: Iterator[Rows], count: int) -> list[Rows]:
    head = []
    while count > 0 and (rows := next(batches, None)):
        head.append(rows)
        count -= rows.size
    return head


def _first_rows(head: list[Rows], count: int) -> list[Rows]:
    starts = accumulate((rows.size for rows in head), initial=0)
    return [r.take(slice(count - at)) for r, at in zip(head, starts, strict=False) if at < count]


def _profiles(parts: list[Rows], label: str | None) -> tuple[list[Field], Field | None]:
    """Of evenly spread rows, since a file may open with one large, uniform group."""
    starts = list(accumulate((rows.size for rows in parts), initial=0))
    step = max(starts[-1] // _SAMPLE_ROWS, 1)
    sample = [r.take(slice(-at % step, None, step)) for r, at in zip(parts, starts, strict=False)]
    names = {
        name
        for part in sample
        for name, column in part.columns.items()
        if _needs_profile(name, column, len(part.columns) <= _FEW_COLUMNS)
    }
    labels: list[str | None] = []
    for part in sample:
        part.columns = {name: column for name, column in part.columns.items() if name in names}
        cells = part.labels.cells() if part.labels else [None] * part.size
        labels += [None if cell is None else as_text(cell) for cell in cells]
    return list(fields_of(sample).values()), Field(label, labels) if label else None


def _needs_profile(name: str, column: Column, is_narrow: bool) -> bool:
    """Profiling is slow, and a file may have a thousand columns of plain measurements."""
    is_named = naming.is_time(name) or naming.is_code(name) or naming.is_entity(name)
    if column.texts or column.numbers is None or is_named:
        return True
    if not len(numbers := column.numbers[np.isfinite(column.numbers)]):
        return False
    is_whole = (np.trunc(numbers) == numbers).all()
    return bool(
        np.median(numbers) >= LONG_NUMBER
        or (is_whole and 2 * len(np.unique(numbers)) > len(numbers))
        or (is_narrow and len(numbers) < len(column.numbers))
    )
