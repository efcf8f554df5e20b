"""Formats that arrive as Arrow columns."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftline.config import Events, Labels
from driftline.errors import InputError
from driftline.events.fields import Selection
from driftline.events.files.base import DataFile
from driftline.events.files.source import FileSource
from driftline.events.rows import Coded, Column, Rows, may_be_rounded
from driftline.events.schema import MAX_FEATURES
from driftline.events.times import NO_TIME, parse_times
from driftline.events.values import as_text

Block = dict[str, pa.Array]
BLOCK_CELLS = 2**19
_RECORDS_AT_ONCE = 8192


def as_numpy(array: pa.Array, dtype: Any, null: Any) -> NDArray[Any]:
    """Read from the buffers, since `to_numpy` loads pandas wherever that is installed."""
    if not len(array):
        return np.empty(0, dtype)
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    cells = np.frombuffer(data, dtype, rows.stop)[rows]
    if not array.null_count:
        return cells
    present = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
    return np.where(present, cells, null).astype(dtype, copy=False)


def dictionary(array: pa.Array) -> Coded:
    encoded = array.dictionary_encode()
    return Coded(as_numpy(encoded.indices, np.int32, -1), encoded.dictionary.to_pylist())


class Field:
    """Reads an array of numbers, booleans or text."""

    def column(self, array: pa.Array, exact: bool = True) -> Column:
        """`exact` is as for `Column.of`."""
        if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
            numbers = as_numpy(array.cast(pa.float64(), safe=False), np.float64, np.nan)
            if exact and pa.types.is_integer(array.type) and may_be_rounded(numbers):
                return Column.of(array.to_pylist())
            return Column(numbers)
        return Column(texts=dictionary(array.cast(pa.string())))

    def coded(self, array: pa.Array) -> Coded:
        """The cells in their JSON types."""
        return dictionary(array)

    def values(self, array: pa.Array) -> list[Any]:
        """The cells in their JSON types."""
        cells: list[Any] = array.to_pylist()
        return cells


class ColumnarFile(DataFile):
    def __init__(self, file: FileSource) -> None:
        super().__init__(file)
        self.names = []
        self.fields: dict[str, Field] = {}
        self._positions: dict[str, int] = {}

    def _add_field(self, name: str, position: int, field: Field) -> None:
        """A name that comes again gets its column's number."""
        name = f"{name} ({position + 1})" if name in self.fields else name
        self.names.append(name)
        self.fields[name], self._positions[name] = field, position

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Blocks of at least one row, with an array for each of `fields`."""

    def rows(self, source: Events | Labels) -> Iterator[Rows]:
        selection = Selection.of(source)
        features = [name for name in self.fields if name in selection]
        if len(features) > MAX_FEATURES:
            raise InputError(
                f"{self.path} has {len(features):,} features, and the limit is {MAX_FEATURES:,}. "
                "Leave some out with events.include or events.exclude in a config."
            )
        for block in self.blocks():
            wanted = (name for name in features if name not in self.unwanted)
            rows = Rows(_size(block), {n: self.fields[n].column(block[n]) for n in wanted})
            self._add_roles(rows, block, source)
            if isinstance(source, Labels):
                rows = self._joinable(rows)
            if rows.size:
                yield rows

    def records(self) -> Iterator[list[bytes]]:
        encode = msgspec.json.encode
        for block in self.blocks():
            for start in range(0, _size(block), _RECORDS_AT_ONCE):
                part = slice(start, start + _RECORDS_AT_ONCE)
                cells = [field.values(block[name][part]) for name, field in self.fields.items()]
                rows = zip(*cells, strict=True)
                yield [encode(dict(zip(self.fields, row, strict=True))) for row in rows]

    def _add_roles(self, rows: Rows, block: Block, source: Events | Labels) -> None:
        if source.label is not None:
            rows.labels = self.fields[source.label].coded(block[source.label])
        if isinstance(source, Labels):
            rows.label_only = np.ones(rows.size, np.bool_)
            if source.value is not None:
                rows.labels = Coded(np.zeros(rows.size, np.int32), [source.value])
        if source.id is not None:
            rows.ids = self.fields[source.id].values(block[source.id])
        if source.key is not None:
            keys = self.fields[source.key].coded(block[source.key])
            texts = Coded.of(["" if key is None else as_text(key) for key in [*keys.values, None]])
            rows.keys = Coded(texts.codes[keys.codes], texts.values).take(slice(None))
        if source.time is not None:
            rows.times = self._times(source.time, block[source.time])

    def _joinable(self, rows: Rows) -> Rows:
        assert rows.ids is not None
        assert rows.labels is not None
        complete = (rows.labels.codes >= 0) & [id_ is not None for id_ in rows.ids]
        if complete.all():
            return rows
        self.skipped["no id or no label"] += int(np.count_nonzero(~complete))
        return rows.take(np.flatnonzero(complete))

    def _times(self, name: str, array: pa.Array) -> NDArray[np.int64]:
        column = self.fields[name].column(array, exact=False)
        times = parse_times(column, self.timezone)
        if (texts := column.texts) is not None:
            unreadable = texts.codes[(times == NO_TIME) & (texts.codes >= 0)]
            if len(unreadable):
                raise InputError(
                    f"{self.path}: {texts.values[unreadable[0]][:60]!r} in the column {name!r} is "
                    "not a time that can be read only one way. Write ISO 8601, such as "
                    "2026-01-31 14:30:00, or seconds since 1970."
                )
        return times


def _size(block: Block) -> int:
    return len(next(iter(block.values())))
