"""The records of `NAME.log`: many rows each, as columns."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftline.engine.join.traffic import Traffic
from driftline.events.rows import Coded, Column, Positions, Rows
from driftline.events.values import LONGEST_DOCUMENT, LONGEST_TEXT
from driftline.kernels.arrays import I64
from driftline.storage.envelope import deserialize, serialize
from driftline.streaming.watermarks import Watermarks

RECORD_BYTES = 900_000
"""What we aim under: the broker's usual limit is a megabyte."""
_RECORD_CELLS = 2**17
_LEVEL = -9
"""Records are trimmed within seconds, so their size matters less than the time to write them."""


class Origins(NamedTuple):
    """For each row, the input record that it came from."""

    partitions: I64
    offsets: I64
    timestamps: I64
    clocks: I64
    """The latest event time of its partition so far, by which intake merged it."""

    def take(self, positions: Positions) -> "Origins":
        return Origins(*(column[positions] for column in self))


@dataclass
class Batch:
    rows: Rows
    origins: Origins
    marks: Watermarks | None = None
    traffic: Traffic | None = None
    """With model keys and late labels: that of all shards."""

    def take(self, positions: Positions) -> "Batch":
        return Batch(self.rows.take(positions), self.origins.take(positions), self.marks)


_Coded = tuple[bytes, list[Any]] | None


class _Record(msgspec.Struct):
    size: int
    columns: dict[str, tuple[bytes | None, _Coded]]
    labels: _Coded
    ids: list[Any] | None
    times: bytes | None
    keys: _Coded
    label_only: bytes | None
    origins: list[bytes]
    marks: Watermarks | None
    last: bool
    """False if the rows go on in the next record, and so deadlines must not run past them."""
    traffic: list[bytes] | None = None


def encode(
    batch: Batch, last: bool = True, documents: Container[str] = ()
) -> Iterator[tuple[bytes, int]]:
    """Records, each with its number of rows. The `documents` are the text and list fields."""
    rows = batch.rows
    pieces = -(-rows.size * (len(rows.columns) + 4) // _RECORD_CELLS)
    if pieces <= 1 or rows.size == 1:
        serialized = serialize(_record(batch, last, documents), _LEVEL)
        if len(serialized) <= RECORD_BYTES or rows.size <= 1:
            yield serialized, rows.size
            return
    step = -(-rows.size // max(pieces, 2))
    for start in range(0, rows.size, step):
        piece = batch.take(slice(start, start + step))
        piece.rows.columns = {n: c for n, c in piece.rows.columns.items() if _is_used(c)}
        piece.traffic = batch.traffic and batch.traffic.take(slice(0 if start else None))
        yield from encode(piece, last and start + step >= rows.size, documents)


def decode(serialized: bytes, what: str) -> tuple[Batch, bool]:
    """The batch, and whether it is the last of those that were written under its marks."""
    record: _Record = deserialize(serialized, what, _Record)
    rows = Rows(
        record.size,
        {
            name: Column(_array(numbers, np.float64), _coded(texts))
            for name, (numbers, texts) in record.columns.items()
        },
        _coded(record.labels),
        record.ids,
        _array(record.times, np.int64),
        _coded(record.keys),
        _array(record.label_only, np.bool_),
    )
    origins = Origins(*(np.frombuffer(column, np.int64) for column in record.origins))
    counts = [np.frombuffer(column, np.int64) for column in record.traffic or ()]
    return Batch(rows, origins, record.marks, Traffic(*counts) if counts else None), record.last


def _is_used(column: Column) -> bool:
    """A piece must shed the other rows' fields, or their names alone could overfill a record."""
    has_text = column.texts is not None and bool(column.texts.values)
    return has_text or (column.numbers is not None and not np.isnan(column.numbers).all())


def _record(batch: Batch, last: bool, documents: Container[str]) -> _Record:
    rows = batch.rows
    return _Record(
        rows.size,
        {
            name: (_bytes(c.numbers), _pair(_short(c.texts, name in documents)))
            for name, c in rows.columns.items()
        },
        _pair(rows.labels),
        rows.ids,
        _bytes(rows.times),
        _pair(rows.keys),
        _bytes(rows.label_only),
        [column.tobytes() for column in batch.origins],
        batch.marks,
        last,
        None if batch.traffic is None else [column.tobytes() for column in batch.traffic],
    )


def _short(texts: Coded | None, is_document: bool) -> Coded | None:
    """Only the start of a long text ever reaches a model."""
    longest = LONGEST_DOCUMENT if is_document else LONGEST_TEXT
    if texts is None or max(map(len, texts.values), default=0) <= longest:
        return texts
    return Coded(texts.codes, [text.strip()[:longest] for text in texts.values])


def _bytes(array: NDArray[Any] | None) -> bytes | None:
    return None if array is None else array.tobytes()


def _pair(coded: Coded | None) -> _Coded:
    return None if coded is None else (coded.codes.tobytes(), coded.values)


def _array(raw: bytes | None, dtype: Any) -> Any:
    return None if raw is None else np.frombuffer(raw, dtype)


def _coded(pair: _Coded) -> Coded | None:
    return None if pair is None else Coded(np.frombuffer(pair[0], np.int32), pair[1])
