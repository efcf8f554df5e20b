"""A batch's columns as arrays that a kernel can encode. Nothing here depends on a model."""

import math
import zlib
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from driftline.events.rows import Column
from driftline.events.values import as_text, category_name, measure
from driftline.kernels.arrays import I64, F64x2, I64x2
from driftline.kernels.compiler import kernel
from driftline.kernels.hashing import text_key
from driftline.kernels.numerics import mix
from driftline.kernels.state import State

NUMERIC, CATEGORICAL, UNDECLARED = range(3)
HASHED_CODE, IS_WORD = 2**8 - 1, 2**8
"""Bits of a text's key: its code once a feature has too many categories, and whether it is neither
a number nor a marker of a missing value such as `n/a`."""
_KINDS = {"numeric": NUMERIC, "categorical": CATEGORICAL}


class Cells(State):
    """Columns are sorted by name, so that the order of a record's fields decides nothing."""

    names: list[str]
    columns: list[Column]
    derived: frozenset[str]
    keys: I64
    declared: I64
    numbers: F64x2
    """By row and column: the number that a cell holds or spells, or else NaN."""
    text_columns: I64
    """For each column, its place in `texts`, or -1."""
    texts: I64x2
    """The key of each text, or zero."""
    column: int
    """Where the encoding of a row has paused."""
    used: I64x2
    """By column and kind, how many values went into a feature."""
    ignored: I64
    """By column, how many values had no feature."""
    words: I64

    def text(self, row: int) -> str:
        """The cell at which the encoding has paused."""
        texts, place = self.columns[self.column].texts, self.text_columns[self.column]
        if texts is not None and place >= 0 and self.texts[row, place]:
            return str(texts.values[texts.codes[row]])
        return as_text(self.numbers.item(row, self.column))


@lru_cache(maxsize=2**16)
def read_text(text: str) -> tuple[float, int]:
    """A text's number or NaN, and its key. Spellings of one category have one key."""
    if not (name := category_name(text)):
        return math.nan, 0
    key, number = text_key(name) | zlib.crc32(name.encode(errors="replace")) % 256, measure(text)
    return (math.nan, key | IS_WORD) if number is None else (number, key)


def cells_of(columns: Mapping[str, Column], size: int, declared: Mapping[str, str]) -> Cells:
    names = sorted(columns, key=lambda name: (category_name(name), name))
    kinds = [_KINDS.get(declared.get(name, ""), UNDECLARED) for name in names]
    ordered = [
        Column(texts=columns[name].as_texts()) if kind == CATEGORICAL else columns[name]
        for name, kind in zip(names, kinds, strict=True)
    ]
    numbers, texts, places = np.empty((len(names), size)), list[I64](), np.full(len(names), -1)
    for at, column in enumerate(ordered):
        numbers[at] = np.nan if column.numbers is None else column.numbers
        if column.texts is not None and column.texts.values:
            spelt, keys = zip(*map(read_text, column.texts.values), strict=True)
            if not all(map(math.isnan, spelt)):
                own = column.texts.lookup(spelt, None, np.float64)
                np.copyto(numbers[at], own, where=column.texts.codes >= 0)
            places[at] = len(texts)
            texts.append(column.texts.lookup(keys, 0, np.int64))
    return Cells(
        names=names,
        columns=ordered,
        keys=list(map(text_key, names)),
        declared=kinds,
        numbers=numbers.T,
        text_columns=places,
        texts=np.stack(texts, axis=1) if texts else np.zeros((size, 0)),
        used=np.zeros((len(names), 2)),
        ignored=np.zeros(len(names)),
        words=np.zeros(len(names)),
    )


@kernel
def fingerprint(cells: Cells, row: int) -> int:
    """Equal for rows with the same values, whatever other columns their batches have."""
    found = 0
    for column in range(len(cells.keys)):
        number, place = cells.numbers[row, column], cells.text_columns[column]
        if not math.isnan(number):
            found ^= mix(cells.keys[column] + np.float64(number + 0.0).view(np.int64))
        elif place >= 0 and cells.texts[row, place]:
            found ^= mix(cells.keys[column] + cells.texts[row, place])
    return found
