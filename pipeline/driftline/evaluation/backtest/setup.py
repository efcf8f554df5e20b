"""The config of a backtest, from a config file, the options and the start of the data."""

import glob
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from driftline.config import (
    RECORD_KEY,
    Config,
    LearnerSpec,
    check_features,
    parse_config,
    read_document,
)
from driftline.errors import ConfigError
from driftline.events.files.base import DataFile
from driftline.events.files.reader import features_with_file_names, guess_label, with_file_names
from driftline.events.profile import (
    Field,
    fields_of,
    is_named_as_code,
    is_named_as_entity,
    is_named_as_time,
)
from driftline.events.rows import Column, Rows
from driftline.events.times import parse_times
from driftline.features.choice import choose, raw_choice

_SAMPLE_ROWS, _REPEAT_ROWS, _REPEAT_CELLS = 2000, 30_000, 2**21
_EPOCH_SECONDS = 9e8
"""Smaller numbers are not recent times, in any unit."""


def configure(
    file: DataFile, path: Path | None, label: str | None, learners: Sequence[str], joins: bool
) -> Config:
    """`label` and `learners` override the config at `path`. `joins` says there is a labels file."""
    document = {"name": "backtest", "events": {}} | (
        read_document(path, secrets=False) if path else {}
    )
    if joins and "labels" not in document:
        raise ConfigError(
            "--labels needs a --config with a [labels] section, which says how to join them."
        )
    for section in ("events", "labels"):
        if isinstance(table := document.get(section), dict):
            table.setdefault("topic", section)
    if isinstance(events := document["events"], dict):
        label = label or events.get("label")
        if label is None and not joins:
            if "labels" in document:
                raise ConfigError(
                    "The config joins late labels. Give their file with --labels, "
                    "or name a column of this one with --label."
                )
            if path is None or learners or document.get("learners"):
                label = guess_label(file)
        events["label"] = label
        if events.get("id") == RECORD_KEY and not joins:
            del events["id"]  # a file has no record keys, and only a join needs the id
    if not joins:
        document.pop("labels", None)
    config = parse_config(document)
    if joins and config.events.time is None:
        raise ConfigError("events.time is missing. Labels from a file are replayed by time.")
    config = replace(
        config,
        events=with_file_names(file, config.events),
        features=features_with_file_names(file, config.features),
        learners=[_spec(name, config) for name in dict.fromkeys(learners)] or config.learners,
    )
    check_features(config.features, config.events)  # under the file's own names
    return config


def _spec(name: str, config: Config) -> LearnerSpec:
    """The configured learner of that name, with its parameters, or else that type's defaults."""
    configured = (spec for spec in config.learners if spec.name == name)
    return next(configured, LearnerSpec(type=name, name=name))


class Draft(NamedTuple):
    config: Config
    batches: Iterator[Rows]
    left_out: dict[str, str]
    """The columns that are not used at all, and why."""
    notes: list[str]


def draft_config(file: DataFile, config: Config, *, derive: bool) -> Draft:
    """Without a config file: the time, the fields and the derived features.

    The choices are those of `driftline init`, except that no column is declared numeric. That
    would change nothing unless words came later, and then it would lose them.
    """
    batches = file.rows(config.events)
    # An id with a million values seldom repeats in a few rows.
    repeat_rows = max(_SAMPLE_ROWS, min(_REPEAT_ROWS, _REPEAT_CELLS // max(len(file.names), 1)))
    head = _first_batches(batches, repeat_rows)
    sample = _first_rows(head, repeat_rows)
    fields, unknown = _profiles(sample), np.zeros(1, np.int64)
    timed = [field for field in fields if field.is_time_like(unknown) and field.orders_the_rows()]
    time = max(timed, key=lambda f: (is_named_as_time(f.name), len(f.distinct)), default=None)
    indexes = {name: "a row index" for name in file.index_columns if name != config.events.label}
    fields = [field for field in fields if field is not time and field.name not in indexes]
    choice, times = raw_choice(fields, unknown, None), parse_times(time.cells) if time else None
    if derive:
        choice = choose(fields, sample, times, unknown, None)
    excluded = choice.left_out | indexes
    left_out = {name: why for name, why in excluded.items() if name not in choice.features.sources}
    file.unwanted = set(left_out)
    types = {
        field.name: "categorical"
        for field in fields
        # A single word may only stand in for numbers that have not started yet.
        if field.is_code or (field.kind == "categorical" and len(field.distinct) > 1)
    }

    def narrow(rows: Rows) -> Rows:
        rows.columns = {name: c for name, c in rows.columns.items() if name not in left_out}
        if time:
            rows.times = parse_times(
                rows.columns.pop(time.name, Column(np.full(rows.size, np.nan)))
            )
        return rows

    exclude = list(map(glob.escape, excluded))
    events = replace(
        config.events, time=time and time.name, exclude=exclude, types=types | file.types
    )
    notes = [f"The event time is {time.name!r}."] if time else []
    notes += filter(None, [choice.sentence()])
    config = replace(config, events=events, features=choice.features)
    return Draft(config, map(narrow, chain(head, batches)), left_out, notes)


def _first_batches(batches: Iterator[Rows], count: int) -> list[Rows]:
    head = []
    while count > 0 and (rows := next(batches, None)):
        head.append(rows)
        count -= rows.size
    return head


def _profiles(parts: list[Rows]) -> list[Field]:
    """Of evenly spread rows, since a file may open with one large, uniform group."""
    starts = list(accumulate((rows.size for rows in parts), initial=0))
    step = max(starts[-1] // _SAMPLE_ROWS, 1)
    sample = [r.take(slice(-at % step, None, step)) for r, at in zip(parts, starts, strict=False)]
    names = {n for part in sample for n, c in part.columns.items() if _needs_profile(n, c)}
    for part in sample:
        part.columns = {name: column for name, column in part.columns.items() if name in names}
    return list(fields_of(sample).values())


def _first_rows(head: list[Rows], count: int) -> list[Rows]:
    starts = accumulate((rows.size for rows in head), initial=0)
    return [r.take(slice(count - at)) for r, at in zip(head, starts, strict=False) if at < count]


def _needs_profile(name: str, column: Column) -> bool:
    """Profiling is slow, and a file may have a thousand columns of plain measurements."""
    is_named = is_named_as_time(name) or is_named_as_code(name) or is_named_as_entity(name)
    if column.texts or column.numbers is None or is_named:
        return True
    if not len(numbers := column.numbers[np.isfinite(column.numbers)]):
        return False
    is_whole = (np.trunc(numbers) == numbers).all()
    return bool(
        np.median(numbers) > _EPOCH_SECONDS
        or (is_whole and 2 * len(np.unique(numbers)) > len(numbers))
    )
