"""Where the table is in a CSV file, and how it is written, judged from the file's start."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from driftline.errors import InputError
from driftline.events.files.base import LONGEST_LINE
from driftline.events.files.cells import MISSING
from driftline.events.files.numbers import plain_number, weigh_marks

SEPARATORS = "\t;|,"
"""On a tie the earlier wins: commas also stand inside numbers and names."""
SAMPLE_ROWS = 1000
SAMPLE_CELLS = 20_000
MOST_TITLE_ROWS = 50
MOST_COLUMNS = 20_000


class Line(NamedTuple):
    cells: list[str]
    end: int
    """The number of the line on which the row ends."""


@dataclass
class Layout:
    separator: str
    header: list[str]
    """As written, with an empty name for a column that has none."""
    lines_above: int
    """How many lines come before the data."""
    sample: list[list[str]]
    """The first rows of data."""
    has_units: bool


def split_lines(lines: Iterable[str], separator: str) -> Iterator[Line]:
    csv.field_size_limit(LONGEST_LINE)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield Line(list(map(str.strip, cells)), reader.line_num)


def find_layout(path: Path, start: str) -> Layout:
    samples = {separator: _sample(start, separator) for separator in SEPARATORS}
    separator = max(SEPARATORS, key=lambda separator: _regularity(samples[separator]))
    if not (lines := samples[separator]):
        raise InputError(f"{path} is empty.")
    position = _header_position(lines)
    header, *below = lines[position:]
    if len(header.cells) > MOST_COLUMNS:
        raise InputError(
            f"{path} has {len(header.cells):,} columns. The limit is {MOST_COLUMNS:,}."
        )
    last_above = below.pop(0) if _starts_with_units(below) else header
    width = len(header.cells)
    padded = [
        [*line.cells, *[""] * width][:width] for line in below if len(line.cells) > 1 or width == 1
    ]
    sample = [cells for cells in padded if cells != header.cells]
    if _is_data(header.cells, sample):
        raise InputError(
            f"{path} has no header: line {header.end} holds data. Add a line of column names."
        )
    return Layout(separator, header.cells, last_above.end, sample, last_above is not header)


def find_decimal(layout: Layout) -> str | None:
    """None if it takes a later number to tell, and there is no reason to expect a point."""
    mark, ambiguous = weigh_marks(cell for cells in layout.sample for cell in cells)
    in_doubt = layout.separator == ";" or "," in (ambiguous or "")
    return mark or (None if in_doubt else ".")


def _sample(start: str, separator: str) -> list[Line]:
    lines: list[Line] = []
    cells = 0
    with suppress(csv.Error):
        filled = (line for line in split_lines(io.StringIO(start), separator) if any(line.cells))
        for line in islice(filled, SAMPLE_ROWS):
            lines.append(line)
            if (cells := cells + len(line.cells)) > SAMPLE_CELLS and len(lines) > MOST_TITLE_ROWS:
                break
    return lines


def _regularity(lines: list[Line]) -> tuple[int, int]:
    """How many rows have the usual number of cells, and that number, if it is more than one."""
    widths = Counter(len(line.cells) for line in lines[: 2 * MOST_TITLE_ROWS])
    return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))


def _header_position(lines: list[Line]) -> int:
    """The first row that names most of the columns, unless it only groups the names below it."""
    filled = [sum(map(bool, line.cells)) for line in lines]
    usual = sorted(filled)[3 * len(filled) // 4]
    for position, line in enumerate(lines[:MOST_TITLE_ROWS]):
        is_comment = line.cells[0].startswith("#") and len(line.cells) != len(lines[-1].cells)
        if is_comment or line.cells[0] == "sep=" or 2 * filled[position] <= usual:
            continue
        below = lines[position + 1 :]
        if not (below and filled[position + 1] > filled[position] and _names_columns(below)):
            return position
    return 0


def _names_columns(lines: list[Line]) -> bool:
    """Whether the first row is all words, and none of them comes again in its column."""
    first, *rest = (line.cells for line in lines)
    columns = zip(first, *(cells for cells in rest if len(cells) == len(first)), strict=True)
    return bool(rest) and not any(_is_number(c[0]) or c[0] in c[1:] for c in columns if c[0])


def _starts_with_units(lines: list[Line]) -> bool:
    """Whether the first row has no numbers, and words above columns of them."""
    if len(lines) < 2 or not _names_columns(lines):
        return False
    pairs = zip(lines[0].cells, lines[1].cells, strict=False)
    return any(above.lower() not in MISSING and _is_number(below) for above, below in pairs)


def _is_data(header: list[str], sample: list[list[str]]) -> bool:
    """Whether the row is like those below it. Some names may be numbers, such as years."""
    if not sample or not (named := [j for j, name in enumerate(header) if name]):
        return False
    last = named[-1]
    recurs = sum(cells[last] == header[last] for cells in sample) > len(sample) // 100
    numbers = [_is_number(header[j]) for j in named]
    counts_up = [header[j] for j in named] == list(map(str, range(len(named))))
    like_numbers = all(numbers) or (recurs and any(numbers))
    return (like_numbers and not counts_up) or _all_recur(header, sample)


def _all_recur(header: list[str], sample: list[list[str]]) -> bool:
    return all(column[0] in column[1:] for column in zip(header, *sample, strict=True))


def _is_number(cell: str) -> bool:
    return any(plain_number(cell, mark) is not None for mark in ".,")
