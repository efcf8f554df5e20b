"""Streams to files. The name's ending picks the format."""

import gzip
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from driftgen.streams import Columns, as_records


def _csv(file: Any, tables: Iterator[Columns]) -> None:
    for number, table in enumerate(tables):
        if number == 0:
            file.write(f"{','.join(table)}\n".encode())
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        pyarrow.csv.write_csv(pa.table(table), file, options)


def _json_lines(file: Any, tables: Iterator[Columns]) -> None:
    for table in tables:
        file.write(msgspec.json.Encoder().encode_lines(as_records(table)))


def _parquet(file: Any, tables: Iterator[Columns]) -> None:
    first = pa.table(next(tables))
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], map(pa.table, tables)):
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
