"""A Parquet file, or a folder of parts. Cells are read as they would be in JSON."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from driftline.errors import InputError
from driftline.events.files.cells import NumberField
from driftline.events.files.columnar import BLOCK_CELLS, Block, ColumnarFile, Field, as_numpy
from driftline.events.files.source import FileSource
from driftline.events.values import as_text

_BUFFER_BYTES = 2**16
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class ParquetFile(ColumnarFile):
    endings = (".parquet", ".pq")
    _batches: Callable[[int], Iterable[pa.RecordBatch]]

    def __init__(self, file: FileSource) -> None:
        super().__init__(file)
        try:
            schema = self._open_folder() if file.stream is None else self._open_file(file.stream)
            index = (schema.pandas_metadata or {}).get("index_columns", ())
        except (pa.ArrowException, OSError, EOFError, ValueError) as error:
            raise self._unreadable(error) from None
        leaves = enumerate(_leaves((field.name, pa.nulls(0, field.type)) for field in schema))
        # pandas stores its index last, where it would be taken for the label.
        for position, (name, array) in sorted(leaves, key=lambda leaf: leaf[1][0] not in index):
            if name.startswith("__index_level_"):
                self.assumptions.append(f"Left out {name!r}, which is a pandas index.")
            else:
                field = NumberField() if pa.types.is_decimal(array.type) else Field()
                self._add_field(name, position, field)
        if not self.names:
            raise InputError(f"{self.path} has no columns.")
        self._read = 0

    def _open_file(self, stream: Any) -> pa.Schema:
        import pyarrow.parquet  # slow to load, and only this format needs it

        parquet = pyarrow.parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        self._size = parquet.metadata.num_rows
        self._batches = partial(parquet.iter_batches, use_threads=False)
        return parquet.schema_arrow

    def _open_folder(self) -> pa.Schema:
        import pyarrow.dataset

        dataset = pyarrow.dataset.dataset(self.path, format="parquet", partitioning="hive")
        if not (parts := sorted(dataset.get_fragments(), key=lambda part: _natural(part.path))):
            raise InputError(f"{self.path} is a folder with no Parquet file. Name a file.")
        schemas = [part.physical_schema for part in parts]
        stored = pa.unify_schemas(schemas, promote_options="permissive")
        # Columns from folder names come first, so that none is taken for the label.
        schema = pa.schema([*(f for f in dataset.schema if f.name not in stored.names), *stored])
        self._size = sum(part.metadata.num_rows for part in parts)
        self._batches = lambda size: chain.from_iterable(
            part.to_batches(schema, batch_size=size, use_threads=False) for part in parts
        )
        return schema.with_metadata(stored.metadata or {})

    @property
    def progress(self) -> float:
        return float(self._read / max(self._size, 1))

    def blocks(self) -> Iterator[Block]:
        try:
            for batch in self._batches(max(BLOCK_CELLS // max(len(self.names), 1), 256)):
                self._read += len(batch)
                leaves = list(_leaves(zip(batch.schema.names, batch.columns, strict=True)))
                if len(batch):
                    yield {name: _as_in_json(leaves[at][1]) for name, at in self._positions.items()}
        except (pa.ArrowException, OSError) as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> InputError:
        return InputError(f"{self.path} cannot be read as Parquet: {str(error).strip()}")


def _natural(path: str) -> list[Any]:
    """A sort key that puts `part-2` before `part-10`."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", path))]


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
    if types.is_floating(kind):
        return array.cast(pa.float64())
    if types.is_duration(kind):
        ticks = as_numpy(array.cast(pa.int64()).cast(pa.float64(), safe=False), np.float64, np.nan)
        return pa.array(ticks / _TICKS_PER_SECOND[kind.unit], from_pandas=True)
    if types.is_timestamp(kind):
        array = array.cast(pa.timestamp(kind.unit))  # the same instant in UTC, without the zone
    if not (types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)):
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.string())
    return pa.array([_cell_text(cell) for cell in array.to_pylist()], pa.string())


def _cell_text(cell: object) -> str | None:
    return None if cell is None else cell.hex() if isinstance(cell, bytes) else as_text(cell)
