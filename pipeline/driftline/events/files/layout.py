"""Where the table is in a CSV file, and how it is written, judged from the file's start."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, islice
from operator import not_
from pathlib import Path
from typing import NamedTuple

from driftline.errors import InputError
from driftline.events.files.cells import MISSING
from driftline.events.files.numbers import infer_decimal_mark, plain_number
from driftline.events.files.source import LONGEST_LINE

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
    """As written, with an empty name for a column that has none. All empty without a header."""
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
    separator = _find_separator(start)
    if not (lines := _sample(start, separator, SAMPLE_ROWS)):
        raise InputError(f"{path} is empty.")
    position = _header_position(lines)
    first, *below = lines[position:]
    header = [""] * _has_row_names(first.cells, below) + first.cells
    if (width := len(header)) > MOST_COLUMNS:
        raise InputError(f"{path} has {width:,} columns. The limit is {MOST_COLUMNS:,}.")
    rows = [line.cells for line in below if len(line.cells) > 1 or width == 1]
    sample = [[*cells, *[""] * width][:width] for cells in rows if cells != header]
    if _is_data(header, sample):
        lines_above = lines[position - 1].end if position else 0
        return Layout(separator, [""] * width, lines_above, [header, *sample], False)
    if _starts_with_units(below):
        return Layout(separator, header, below[0].end, sample[1:], True)
    return Layout(separator, header, first.end, sample, False)


def single_spaced(line: str) -> str:
    """A line of aligned columns, with one space between cells."""
    if line.startswith("# "):
        return "\n"  # a comment may have as many words as the table has columns
    return (line.strip() if '"' in line else " ".join(line.split())) + "\n"


def find_decimal(layout: Layout) -> str | None:
    """None if it takes a later number to tell, and there is no reason to expect a point."""
    mark, ambiguous = infer_decimal_mark(cell for cells in layout.sample for cell in cells)
    in_doubt = layout.separator == ";" or "," in (ambiguous or "")
    return mark or (None if in_doubt else ".")


def _find_separator(start: str) -> str:
    samples = {mark: _sample(start, mark, 2 * MOST_TITLE_ROWS) for mark in SEPARATORS + " "}
    best = max(SEPARATORS, key=lambda separator: _regularity(samples[separator]))
    # Text has spaces too, so they win only by far, or where the commas are decimal marks.
    rows, spaced_rows = _regularity(samples[best])[0], _regularity(samples[" "])[0]
    cells = (cell for line in samples[" "] for cell in line.cells if best in cell)
    is_spaced = spaced_rows > 2 * rows or (spaced_rows >= rows > 0 and all(map(_is_number, cells)))
    return " " if is_spaced else best


def _sample(start: str, separator: str, rows: int) -> list[Line]:
    lines: list[Line] = []
    cells = 0
    text = (line[0] for line in re.finditer(r".*\n|.+", start))  # lazily: `start` is long
    spaced = map(single_spaced, text) if separator == " " else text
    with suppress(csv.Error):
        filled = (line for line in split_lines(spaced, separator) if any(line.cells))
        for line in islice(filled, rows):
            lines.append(line)
            if (cells := cells + len(line.cells)) > SAMPLE_CELLS and len(lines) > MOST_TITLE_ROWS:
                break
    return lines


def _regularity(lines: list[Line]) -> tuple[int, int]:
    """How many rows have the usual number of cells, and that number, if it is more than one."""
    widths = Counter(len(line.cells) for line in lines)
    return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))


def _header_position(lines: list[Line]) -> int:
    """The first row that names most of the columns, unless it only groups the names below it."""
    filled = [sum(map(bool, line.cells)) for line in lines]
    usual = sorted(filled)[3 * len(filled) // 4]
    for position, line in enumerate(lines[:MOST_TITLE_ROWS]):
        is_comment = line.cells[0].startswith("#") and len(line.cells) != len(lines[-1].cells)
        follows_index = not line.cells[0] and all(dropwhile(not_, line.cells))
        is_title = 2 * filled[position] <= usual and not (
            follows_index and len(line.cells) == usual
        )
        if is_comment or is_title or line.cells[0] == "sep=":
            continue
        below = lines[position + 1 :]
        if not (below and filled[position + 1] > filled[position] and _names_columns(below)):
            return position
    return 0


def _has_row_names(header: list[str], below: list[Line]) -> bool:
    """R's `write.table` starts each row with a unique name, and gives that column no header."""
    rows = [line.cells for line in below]
    longer = {cells[0] for cells in rows if len(cells) == len(header) + 1}
    return len(longer) == len(rows) > 1 and any(cells[-1] for cells in rows)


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
    names = [name for name in header if name]
    if not sample or names == list(map(str, range(len(names)))):  # pandas numbers its columns
        return False
    columns = [column for column in zip(header, *sample, strict=True) if column[0]]
    words = [c for c in columns if not _is_number(c[0]) and c[0].lower() not in MISSING]
    label_recurs = columns[-1][1:].count(names[-1]) > len(sample) // 100
    return all(c[0] in c[1:] for c in words) or (label_recurs and any(map(_is_number, names)))


def _is_number(cell: str) -> bool:
    return any(plain_number(cell, mark) is not None for mark in ".,")
