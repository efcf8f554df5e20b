"""Streams to files. The name's ending picks the format."""

import gzip
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from driftgen.streams import Columns, as_records


def _arrow(columns: Columns) -> Any:
    """An empty column of objects, as in a batch without a chargeback, is taken for text."""
    return pa.table(
        {
            name: pa.array(cells, pa.string() if cells.dtype == object and not len(cells) else None)
            for name, cells in columns.items()
        }
    )


def _csv(file: Any, tables: Iterator[Columns]) -> None:
    for number, table in enumerate(tables):
        if number == 0:
            file.write(f"{','.join(table)}\n".encode())
        lists = {
            name: np.array([msgspec.json.encode(cell).decode() for cell in cells], object)
            for name, cells in table.items()
            if len(cells) and isinstance(cells[0], list)
        }
        quoting = "needed" if lists else "none"
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
        pyarrow.csv.write_csv(_arrow(table | lists), file, options)


def _json_lines(file: Any, tables: Iterator[Columns]) -> None:
    for table in tables:
        file.write(msgspec.json.Encoder().encode_lines(as_records(table)))


def _parquet(file: Any, tables: Iterator[Columns]) -> None:
    first = _arrow(next(tables))
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], map(_arrow, tables)):
            writer.write_table(table)


WRITERS: dict[str, Callable[[Any, Iterator[Columns]], None]] = {
    ".csv": _csv,
    ".csv.gz": _csv,
    ".jsonl": _json_lines,
    ".jsonl.gz": _json_lines,
    ".ndjson": _json_lines,
    ".ndjson.gz": _json_lines,
    ".parquet": _parquet,
}


def write(path: Path, tables: Iterable[Columns]) -> None:
    """Write one or more tables that have the same columns."""
    ending = next((ending for ending in WRITERS if path.name.lower().endswith(ending)), None)
    if ending is None:
        raise ValueError(f"{path.name} names no format. End it with one of {', '.join(WRITERS)}.")
    with path.open("wb") as file:
        if not ending.endswith(".gz"):
            WRITERS[ending](file, iter(tables))
            return
        with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
            WRITERS[ending](packed, iter(tables))
