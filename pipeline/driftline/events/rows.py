"""Events as columns: what every reader produces, and what the engine and the log take."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from itertools import chain, count
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from driftline.events.values import EXACT_INTEGERS, Value, as_text

Positions = NDArray[np.intp] | slice

_PLAIN_NUMBERS = {float, int, type(None)}
_PLAIN_TEXT = {str, type(None)}
_PANDAS_MISSING = ("NAType", "NaTType")


@dataclass
class Coded:
    """Values with a dictionary: row i holds `values[codes[i]]`, or nothing if its code is -1."""

    codes: NDArray[np.int32]
    values: list[Any]

    @classmethod
    def of(cls, cells: Sequence[Value | None]) -> Self:
        """Code hashable cells. Cells that Python holds equal share the first one's spelling."""
        code_of: dict[Value | None, int] = defaultdict(count().__next__, {None: -1})
        codes = np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells))
        return cls(codes, list(code_of)[1:])

    @classmethod
    def of_labels(cls, cells: Sequence[Any]) -> Self:
        """Code labels, keeping `true`, `1` and `1.0` in their own JSON types."""
        if len(types := set(map(type, cells)) - {type(None)}) == 1 and types <= {bool, int, str}:
            return cls.of(cells)
        plain = [as_label(cell) for cell in cells]
        typed = cls.of([None if cell is None else (type(cell), cell) for cell in plain])  # type: ignore[misc]
        return cls(typed.codes, [cell for _, cell in typed.values])

    def take(self, positions: Positions) -> "Coded":
        """Those rows, with only the values that they use."""
        codes = self.codes[positions]
        used = np.zeros(len(self.values) + 1, np.bool_)
        used[codes] = True
        recoded = np.cumsum(used, dtype=np.int32) - 1
        recoded[-1] = -1
        return Coded(recoded[codes], [self.values[i] for i in np.flatnonzero(used[:-1]).tolist()])

    def lookup(self, table: Sequence[Any], absent: Any, dtype: Any) -> NDArray[Any]:
        """For each row, the entry of `table` at its code, or `absent`."""
        return np.array([*table, absent], dtype)[self.codes]

    def cells(self) -> list[Any]:
        cells: list[Any] = self.lookup(self.values, None, object).tolist()
        return cells

    def first_rows(self) -> NDArray[np.intp]:
        """For each value, the first row that holds it; past the end if none does."""
        first = np.full(len(self.values) + 1, len(self.codes))
        np.minimum.at(first, self.codes, np.arange(len(self.codes)))
        return first[:-1]


@dataclass
class Column:
    """One field, before its type is decided. A cell is a number, a text or missing.

    A part that no cell uses is None. Where a cell is no number, `numbers` holds NaN. A whole
    number that float64 would round, such as a 19-digit code, is carried as text.
    """

    numbers: NDArray[np.float64] | None = None
    texts: Coded | None = None

    @classmethod
    def of(cls, cells: Sequence[Any], exact: bool = True) -> Self:
        """Without `exact`, long whole numbers may be rounded, which is faster."""
        if not cells or type(cells[0]) in _PLAIN_TEXT:
            with suppress(TypeError):  # a list cannot be hashed
                if set(map(type, (texts := Coded.of(cells)).values)) <= _PLAIN_TEXT:
                    return cls(texts=texts)
        types = set(map(type, cells))
        if bool in types and types <= {bool, type(None)}:
            flags = Coded.of(cells)
            return cls(texts=Coded(flags.codes, list(map(as_text, flags.values))))
        if types <= _PLAIN_NUMBERS:
            with suppress(OverflowError):
                numbers = np.fromiter(cells, np.float64, len(cells))
                if not (exact and int in types and may_be_rounded(numbers)):
                    return cls(numbers)
                long = [c if type(c) is int and abs(c) >= EXACT_INTEGERS else None for c in cells]
                texts = Coded.of(long)
                numbers[texts.codes >= 0] = np.nan
                return cls(numbers, Coded(texts.codes, list(map(str, texts.values))))
        parts = [split_cell(cell) for cell in cells]
        return cls(np.array([number for number, _ in parts]), Coded.of([t for _, t in parts]))

    def as_texts(self) -> Coded:
        """The cells with their numbers as text, for a categorical feature."""
        if self.numbers is None:
            assert self.texts is not None
            return self.texts
        present = np.isfinite(self.numbers)
        texts = self.texts or Coded(np.full(len(present), -1, np.int32), [])
        distinct, inverse = np.unique(self.numbers[present], return_inverse=True)
        codes = texts.codes.copy()
        codes[present] = len(texts.values) + inverse
        return Coded(codes, texts.values + [as_text(number) for number in distinct.tolist()])

    def take(self, positions: Positions) -> "Column":
        return Column(
            None if self.numbers is None else self.numbers[positions],
            None if self.texts is None else self.texts.take(positions),
        )


@dataclass
class Rows:
    """Consecutive records. Whatever a source lacks is None."""

    size: int
    columns: dict[str, Column] = field(default_factory=dict)
    labels: Coded | None = None
    """Each label in its own JSON type."""
    ids: list[Any] | None = None
    """Each id in its own JSON type. Ids match when `as_text` spells them alike."""
    times: NDArray[np.int64] | None = None
    """Event time, in milliseconds since 1970."""
    keys: Coded | None = None
    """The model key, as text."""
    label_only: NDArray[np.bool_] | None = None
    """True for a record of the labels topic, which is a late label and not an event."""
    clocks: NDArray[np.int64] | None = None
    """The clock of its partition or file at each row, which orders the merge with other inputs."""
    event_times: NDArray[np.int64] | None = None
    """In a backtest whose `times` serve only its label delay: the times for derived features."""

    def take(self, positions: Positions) -> "Rows":
        picked = range(self.size)[positions] if isinstance(positions, slice) else positions.tolist()
        return Rows(
            len(picked),
            {name: column.take(positions) for name, column in self.columns.items()},
            None if self.labels is None else self.labels.take(positions),
            None if self.ids is None else list(map(self.ids.__getitem__, picked)),
            None if self.times is None else self.times[positions],
            None if self.keys is None else self.keys.take(positions),
            None if self.label_only is None else self.label_only[positions],
            None if self.clocks is None else self.clocks[positions],
            None if self.event_times is None else self.event_times[positions],
        )


def may_be_rounded(numbers: NDArray[np.float64]) -> bool:
    """Whether any is so large that its conversion from a whole number may have changed it."""
    return bool(np.fmax.reduce(np.abs(numbers), initial=0) >= EXACT_INTEGERS)


def as_seconds(durations: Any) -> Any:
    """A numpy duration, or an array of them, in seconds. NaT gives NaN."""
    if np.datetime_data(durations.dtype)[0] in ("Y", "M"):
        durations = durations.astype("timedelta64[s]")  # numpy will not divide calendar units
    return durations / np.timedelta64(1, "s")


def split_cell(cell: Any) -> tuple[float, str | None]:
    """A cell as a number and a text, of which at most one is present."""
    if (cell := _builtin(cell)) is None:
        return np.nan, None
    if isinstance(cell, bool) or not isinstance(cell, Real | Decimal):
        return np.nan, as_text(cell)
    try:
        number = float(cell)
        if isinstance(cell, int | Decimal) and abs(number) >= EXACT_INTEGERS and cell == int(cell):
            return np.nan, str(int(cell))
    except (OverflowError, ValueError):
        return np.nan, None
    return number, None


def as_label(cell: Any) -> Value | None:
    cell = _builtin(cell)
    return cell if cell is None or isinstance(cell, Value) else as_text(cell)


def _builtin(cell: Any) -> Any:
    """numpy's and pandas' scalars as Python's own, and a duration as seconds."""
    if isinstance(cell, np.generic):
        return (as_seconds(cell) if isinstance(cell, np.timedelta64) else cell).item()
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return None if type(cell).__name__ in _PANDAS_MISSING else cell


def flatten(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of a nested record, by dotted path."""
    for name, cell in record.items():
        if isinstance(cell, dict):
            yield from flatten(cell, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", cell


def cells_by_field(records: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Flat records as one list for each field, with None where a record lacks it."""
    names = dict.fromkeys(chain.from_iterable(records))
    return {name: [record.get(name) for record in records] for name in names}
