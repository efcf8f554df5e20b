"""The config of a backtest, from a config file, the options and the start of the data."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from driftline.config import RECORD_KEY, Config, Events, LearnerSpec, parse_config, read_document
from driftline.errors import ConfigError, suggest
from driftline.events.fields import unmatched
from driftline.events.files.base import DataFile
from driftline.events.files.reader import guess_label, spelt_as_in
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
        events |= {"label": label} | ({} if path else {"types": file.types})
        if events.get("id") == RECORD_KEY and not joins:
            del events["id"]  # a file has no record keys, and only a join needs the id
    if not joins:
        document.pop("labels", None)
    config = parse_config(document)
    if joins and config.events.time is None:
        raise ConfigError("events.time is missing. Labels from a file are replayed by time.")
    return replace(
        config,
        events=spelt_as_in(file, config.events),
        learners=[_spec(name, config) for name in dict.fromkeys(learners)] or config.learners,
    )


def _spec(name: str, config: Config) -> LearnerSpec:
    """The configured learner of that name, with its parameters, or else that type's defaults."""
    configured = (spec for spec in config.learners if spec.name == name)
    return next(configured, LearnerSpec(type=name, name=name))


def without_ids_and_times(batches: Iterator[Rows]) -> tuple[Iterator[Rows], dict[str, str]]:
    """The rows without the columns that would only drift, and why each of those was left out."""
    batches, fields = _peek(
        batches, lambda name, column: is_named_as_time(name) or _is_suspect(column)
    )
    unknown = np.zeros(1, np.int64)
    reasons = {name: reason_to_leave_out(field, unknown, None) for name, field in fields.items()}
    left_out = {name: reason for name, reason in reasons.items() if reason}

    def narrow(rows: Rows) -> Rows:
        rows.columns = {name: c for name, c in rows.columns.items() if name not in left_out}
        return rows

    return map(narrow, batches), left_out


def with_codes_typed(batches: Iterator[Rows], config: Config) -> tuple[Iterator[Rows], Config]:
    """Whole numbers under a name such as `zip` or `store_id` are categories, as for `init`."""
    batches, fields = _peek(batches, lambda name, _: is_named_as_code(name))
    codes = {name: field.kind for name, field in fields.items() if field.kind == "categorical"}
    events = replace(config.events, types=config.events.types | codes)
    return batches, replace(config, events=events)


def _peek(
    batches: Iterator[Rows], examined: Callable[[str, Column], bool]
) -> tuple[Iterator[Rows], dict[str, Field]]:
    """All the rows still, and some of the columns of the first of them."""
    head: list[Rows] = []
    sample: list[Rows] = []
    wanted = _SAMPLE_ROWS
    while wanted and (rows := next(batches, None)):
        head.append(rows)
        part = rows.take(slice(wanted))
        sample.append(Rows(part.size, {n: c for n, c in part.columns.items() if examined(n, c)}))
        wanted -= part.size
    return chain(head, batches), fields_of(sample)


def unknown_names(events: Events, file: DataFile) -> list[str]:
    """A sentence for each name in the config that fits no column. It may hide a leak."""
    return [
        f"events.{setting}: {file.path.name} has no {pattern!r}. {suggest(pattern, file.names)}"
        for setting, pattern in unmatched(events, file.names)
    ]


def _is_suspect(column: Column) -> bool:
    """Spares the plain measurements, of which there may be a thousand, a slow examination."""
    if column.numbers is None or not len(numbers := column.numbers[np.isfinite(column.numbers)]):
        return True
    is_whole = (np.trunc(numbers) == numbers).all()
    return bool(
        np.median(numbers) > _EPOCH_SECONDS
        or (is_whole and 2 * len(np.unique(numbers)) > len(numbers))
    )
