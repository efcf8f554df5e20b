"""The config of a backtest, from a config file, the options and the start of the data."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from driftline.config import RECORD_KEY, Config, Events, LearnerSpec, parse_config, read_document
from driftline.errors import ConfigError
from driftline.events.files.base import DataFile
from driftline.events.files.reader import guess_label, with_file_names
from driftline.events.profile import (
    Field,
    fields_of,
    is_named_as_code,
    is_named_as_time,
    reason_to_leave_out,
)
from driftline.events.rows import Column, Rows

_SAMPLE_ROWS = 2000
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
    return replace(
        config,
        events=with_file_names(file, config.events),
        learners=[_spec(name, config) for name in dict.fromkeys(learners)] or config.learners,
    )


def _spec(name: str, config: Config) -> LearnerSpec:
    """The configured learner of that name, with its parameters, or else that type's defaults."""
    configured = (spec for spec in config.learners if spec.name == name)
    return next(configured, LearnerSpec(type=name, name=name))


def choose_features(
    file: DataFile, events: Events
) -> tuple[Iterator[Rows], dict[str, str], dict[str, str]]:
    """Without a config: the rows, why each column was left out of them, and the types to declare.

    The choices are those of `driftline init`, except that no column is declared numeric. That
    would change nothing unless words came later, and then it would lose them.
    """
    batches, fields = _profile(file.rows(events))
    unknown = np.zeros(1, np.int64)
    reasons = {name: reason_to_leave_out(field, unknown, None) for name, field in fields.items()}
    reasons |= {name: "a row index" for name in file.index_columns if name != events.label}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    file.unwanted = set(left_out)
    types = {
        name: "categorical"
        for name, field in fields.items()
        # A single word may only stand in for numbers that have not started yet.
        if field.is_code or (field.kind == "categorical" and len(field.distinct) > 1)
    }

    def narrow(rows: Rows) -> Rows:
        rows.columns = {name: c for name, c in rows.columns.items() if name not in left_out}
        return rows

    return map(narrow, batches), left_out, types | file.types


def _profile(batches: Iterator[Rows]) -> tuple[Iterator[Rows], dict[str, Field]]:
    """The same batches, and profiles of their first rows."""
    head: list[Rows] = []
    wanted = _SAMPLE_ROWS
    sample: list[Rows] = []
    while wanted and (rows := next(batches, None)):
        head.append(rows)
        sample.append(rows.take(slice(wanted)))
        wanted -= sample[-1].size
    names = {n for part in sample for n, c in part.columns.items() if _needs_profile(n, c)}
    for part in sample:
        part.columns = {name: column for name, column in part.columns.items() if name in names}
    return chain(head, batches), fields_of(sample)


def _needs_profile(name: str, column: Column) -> bool:
    """Profiling is slow, and a file may have a thousand columns of plain measurements."""
    if column.texts or column.numbers is None or is_named_as_time(name) or is_named_as_code(name):
        return True
    if not len(numbers := column.numbers[np.isfinite(column.numbers)]):
        return False
    is_whole = (np.trunc(numbers) == numbers).all()
    return bool(
        np.median(numbers) > _EPOCH_SECONDS
        or (is_whole and 2 * len(np.unique(numbers)) > len(numbers))
    )
