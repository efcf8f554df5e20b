"""The tables that Python callers hold, as columns."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from driftline.errors import InputError
from driftline.events.rows import Column, as_seconds, cells_by_field, flatten, may_be_rounded


def columns_of(table: Any) -> tuple[dict[str, Column], int]:
    """The columns and length of a list of dicts, a dict of columns, a data frame or an array."""
    if isinstance(table, np.ndarray):
        if table.ndim != 2:
            raise InputError(f"An array of rows has two dimensions, not {table.ndim}.")
        return {str(j): _column(table[:, j]) for j in range(table.shape[1])}, len(table)
    if isinstance(table, Mapping) or hasattr(table, "columns"):
        names = list(table) if isinstance(table, Mapping) else table.columns
        if repeated := [name for name, n in Counter(map(str, names)).items() if n > 1]:
            raise InputError(f"Several columns are named {repeated[0]!r}. Rename or drop one.")
        if len(lengths := {len(table[name]) for name in names} or {len(table)}) > 1:
            raise InputError(f"The columns differ in length: {sorted(lengths)}.")
        return {str(name): _column(table[name]) for name in names}, lengths.pop()
    records = list(table)
    cells = cells_by_field(records)
    if any(dict in map(type, column) for column in cells.values()):
        cells = cells_by_field([dict(flatten(record)) for record in records])
    return {str(name): Column.of(column) for name, column in cells.items()}, len(records)


def _column(cells: Any) -> Column:
    if isinstance(cells, list | tuple):
        return Column.of(cells)
    array = np.asarray(cells)
    if array.dtype.kind == "m":
        return Column(as_seconds(array))
    if array.dtype.kind in "fiu":
        if not may_be_rounded(numbers := array.astype(np.float64, copy=False)):
            return Column(numbers)
        if hasattr(cells, "to_list"):  # a frame's integers with nulls reach numpy as floats
            return Column.of(cells.to_list())
    return Column.of(array.tolist())
