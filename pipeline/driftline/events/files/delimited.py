"""CSV and other delimited text, including what spreadsheets, pandas and R add to it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from driftline.errors import InputError
from driftline.events.files.cells import choose_field, text_array
from driftline.events.files.columnar import Block, ColumnarFile, as_numpy
from driftline.events.files.layout import find_decimal, find_layout, single_spaced, split_lines
from driftline.events.files.source import FileSource

_TOTALS = {"Total", "TOTAL", "total", "Totals", "Grand Total", "Grand total", "Sum"}
_NO_NAME = re.compile(r"|Unnamed: [\d.]+|\.\.\.\d+")
"""An empty name, also after pandas or readr has read it and saved it again."""


def split_regular(chunk: str, width: int, separator: str) -> list[pa.Array] | None:
    """The columns of lines that all have `width` cells, or None if some do not."""
    names, data = list(map(str, range(width))), chunk.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return [c.chunk(0) if c.num_chunks == 1 else pa.concat_arrays(c.chunks) for c in table.columns]


def as_columns(rows: list[list[str]], width: int) -> list[pa.Array]:
    return [text_array([cells[j] for cells in rows]) for j in range(width)]


class CsvFile(ColumnarFile):
    endings = (".csv", ".tsv", ".txt")

    def __init__(self, file: FileSource) -> None:
        super().__init__(file)
        start = self._file.chunk()
        self._layout = layout = find_layout(self.path, start)
        self._start = "".join(start.split("\n", layout.lines_above)[layout.lines_above :])
        self._line = layout.lines_above
        if layout.has_units:
            self.skipped["units below the header"] += 1
        self._totals = _TOTALS - {cells[0] for cells in layout.sample[:-1]}
        decimal = file.options.decimal or find_decimal(layout)
        for at, (written, *cells) in enumerate(zip(layout.header, *layout.sample, strict=True)):
            if written or any(cells):
                self._add_field(written or f"column {at + 1}", at, choose_field(cells, decimal))
        if any(layout.header):
            unnamed = len(list(takewhile(_NO_NAME.fullmatch, layout.header)))
            self.index_columns = [name for name, at in self._positions.items() if at < unnamed]
        else:
            self.assumptions.append(
                f"{self.path.name} has no header, so its columns are called {self.names[0]!r} to "
                f"{self.names[-1]!r}. If its first row does name them, use names that are words."
            )

    def blocks(self) -> Iterator[Block]:
        for chunk in filter(None, chain([self._start], iter(self._file.chunk, ""))):
            columns = self._events_only(self._split(chunk))
            if len(columns[0]):
                yield {name: columns[position] for name, position in self._positions.items()}

    def _split(self, chunk: str) -> list[pa.Array]:
        separator, width = self._layout.separator, len(self._layout.header)
        if separator == " ":
            chunk = "".join(map(single_spaced, io.StringIO(chunk)))
        # Arrow cannot skip a space before a quote, or read on for the rest of a quoted cell.
        has_quotes = '"' in chunk  # one character is far quicker to find than three
        is_spaced = has_quotes and " " in chunk and f'{separator} "' in chunk
        needs_python = is_spaced or (has_quotes and _count(chunk, '"') % 2)
        if needs_python or (columns := split_regular(chunk, width, separator)) is None:
            return as_columns(list(self._irregular_rows(chunk)), width)
        self._line += _count(chunk, "\n")
        return columns

    def _irregular_rows(self, chunk: str) -> Iterator[list[str]]:
        """The rows that start in the chunk. The last may run on into the lines after it."""
        above, lines = self._line, io.StringIO(chunk).readlines()
        source = chain(lines, iter(self._file.line, ""), iter(self._unclosed_quote, ""))
        try:
            for cells, end in split_lines(source, self._layout.separator):
                if any(cells) and (fitted := self._fit(cells)):
                    yield fitted
                self._line = above + end
                if end >= len(lines):
                    return
        except csv.Error:
            self._unclosed_quote()

    def _unclosed_quote(self) -> str:
        raise InputError(
            f"{self.path}, line {self._line + 1}: a quote never closes. Close or remove it."
        )

    def _fit(self, cells: list[str]) -> list[str] | None:
        width = len(self._layout.header)
        if len(cells) > max(self._positions.values()) and not any(cells[width:]):
            return cells + [""] * (width - len(cells))
        if cells[0].startswith("#") or (len(cells) == 1 and width > 2):
            self.skipped["a comment or a note"] += 1
            return None
        raise InputError(
            f"{self.path}, line {self._line + 1}: {len(cells)} cells, but the table has {width}. "
            f"Give every row a cell for each column, and quote those with a "
            f"{self._layout.separator!r} inside."
        )

    def _events_only(self, columns: list[pa.Array]) -> list[pa.Array]:
        """Without blank rows, totals, and the header where it comes again."""
        header = self._layout.header
        dropped = _blank_rows(columns)
        special = text_array([header[0], f"\ufeff{header[0]}", *self._totals])
        for row in pc.indices_nonzero(pc.is_in(columns[0], special)).to_pylist():
            cells = [(column[row].as_py() or "").strip() for column in columns]
            if cells[0] in self._totals or (any(header) and cells[1:] == header[1:]):
                self.skipped["a total" if cells[0] in self._totals else "the header again"] += 1
                dropped[row] = True
        if not dropped.any():
            return columns
        kept = np.packbits(~dropped, bitorder="little")
        mask = pa.Array.from_buffers(pa.bool_(), len(dropped), [None, pa.py_buffer(kept)])
        return [column.filter(mask) for column in columns]


def _count(chunk: str, character: str) -> int:
    """Of an ASCII character. `str.count` takes several times as long."""
    return int(np.count_nonzero(np.frombuffer(chunk.encode(), np.uint8) == ord(character)))


def _blank_rows(columns: list[pa.Array]) -> NDArray[np.bool_]:
    blank = np.ones(len(columns[0]), np.bool_)
    for column in columns:
        blank &= as_numpy(pc.binary_length(pc.utf8_trim_whitespace(column)), np.int32, 0) == 0
        if not blank.any():
            break
    return blank
