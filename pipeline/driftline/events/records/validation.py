"""Rows that were read, but that the pipeline cannot use."""

from collections.abc import Iterator
from operator import length_hint

import numpy as np
from numpy.typing import NDArray

from driftline.config import Labels, Source
from driftline.events.records.limits import MAX_ID
from driftline.events.records.outcomes import Reason
from driftline.events.rows import Rows
from driftline.events.values import class_name


def invalid_rows(rows: Rows, source: Source) -> Iterator[tuple[NDArray[np.bool_], Reason, str]]:
    """For each check, the rows that fail it, and the reason and message of their dead letters."""
    for role, invalid in _too_long(rows):
        message = f"The record's {role} is longer than {MAX_ID:,} characters. Use a shorter one."
        yield invalid, "too_large", message
    if isinstance(source, Labels):
        for role, invalid in _missing_roles(rows):
            message = (
                f"The label record has nothing in {getattr(source, role)!r}. "
                f"Set labels.{role} to the field that holds its {role}."
            )
            yield invalid, "incomplete_label", message


def _too_long(rows: Rows) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    # length_hint is len for text, and 0 for numbers and None.
    if rows.ids and max(map(length_hint, rows.ids)) > MAX_ID:
        yield "id", np.array([length_hint(id_) > MAX_ID for id_ in rows.ids])
    if rows.keys and max(map(len, rows.keys.values)) > MAX_ID:
        long = [len(key) > MAX_ID for key in rows.keys.values]
        yield "key", rows.keys.lookup(long, False, np.bool_)


def _missing_roles(rows: Rows) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    if rows.ids:
        yield "id", np.array([id_ is None for id_ in rows.ids])
    if rows.labels:
        blank = [class_name(label) is None for label in rows.labels.values]
        yield "label", rows.labels.lookup(blank, True, np.bool_)
    if rows.keys:
        yield "key", rows.keys.lookup([not key for key in rows.keys.values], True, np.bool_)
