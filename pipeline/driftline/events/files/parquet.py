"""Parquet. Structs become dotted paths, and times ISO 8601 text, as they would be in JSON."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from driftline.errors import InputError
from driftline.events.files.base import Spelling
from driftline.events.files.columnar import BLOCK_CELLS, Block, ColumnarFile, Field
from driftline.events.values import as_text

_BUFFER_BYTES = 2**16


class ParquetFile(ColumnarFile):
    endings = (".parquet", ".pq")

    def __init__(self, path: Path, file: io.BufferedReader, spelling: Spelling) -> None:
        import pyarrow.parquet  # slow to load, and only this format needs it

        super().__init__(path, file, spelling)
        try:
            self._parquet = pyarrow.parquet.ParquetFile(
                path, buffer_size=_BUFFER_BYTES, pre_buffer=False
            )
        except (pa.ArrowException, OSError) as error:
            raise self._unreadable(error) from None
        empty = ((field.name, pa.nulls(0, field.type)) for field in self._parquet.schema_arrow)
        self.names = [name for name, _ in _leaves(empty) if not name.startswith("__index_level_")]
        self.fields = dict.fromkeys(self.names, Field())
        self._read = 0

    @property
    def progress(self) -> float:
        return float(self._read / max(self._parquet.metadata.num_rows, 1))

    def blocks(self) -> Iterator[Block]:
        size = max(BLOCK_CELLS // max(len(self.names), 1), 256)
        try:
            for batch in self._parquet.iter_batches(size, use_threads=False):
                self._read += len(batch)
                arrays = _leaves(zip(batch.schema.names, batch.columns, strict=True))
                if len(batch):
                    yield {name: _as_in_json(array) for name, array in arrays}
        except (pa.ArrowException, OSError) as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> InputError:
        return InputError(f"{self.path} cannot be read as Parquet: {str(error).strip()}")


def _leaves(arrays: Iterable[tuple[str, pa.Array]]) -> Iterator[tuple[str, pa.Array]]:
    for name, array in arrays:
        if pa.types.is_struct(array.type):
            paths = (f"{name}.{field.name}" for field in array.type)
            yield from _leaves(zip(paths, array.flatten(), strict=True))
        else:
            yield name, array


def _as_in_json(array: pa.Array) -> pa.Array:
    """An array of numbers, booleans or text."""
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return _as_in_json(array.dictionary_decode())
    if types.is_integer(kind) or types.is_boolean(kind):
        return array
    if types.is_decimal(kind):
        return array.cast(pa.string()).cast(pa.float64())
    if types.is_floating(kind):
        return array.cast(pa.float64())
    if types.is_duration(kind):
        return array.cast(pa.int64())
    if types.is_timestamp(kind):
        array = array.cast(pa.timestamp(kind.unit))  # the same instant in UTC, without the zone
    if not (types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)):
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.string())
    return pa.array([_spelt(cell) for cell in array.to_pylist()], pa.string())


def _spelt(cell: object) -> str | None:
    return None if cell is None else cell.hex() if isinstance(cell, bytes) else as_text(cell)
