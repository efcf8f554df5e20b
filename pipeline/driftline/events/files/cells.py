"""Columns of text, as CSV and ARFF hold them.

The start of the file decides whether a column holds numbers. After that, what a cell means
depends on that cell alone, so the paths for whole blocks are only short cuts.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.errors import InputError
from driftline.events.files.columnar import Field, as_numpy, dictionary
from driftline.events.files.numbers import plain_number
from driftline.events.rows import Coded, Column
from driftline.events.values import MISSING_WORDS, Value

MISSING = (MISSING_WORDS - {"none"}) | {"\\n", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
"""In any letter case. `none` is a category as often as not."""
_NO_NUMBER = MISSING | {"none", "-"}
_BOOLEANS = {"true": True, "false": False}
_PADDED_CODE = re.compile(r"0\d+")
_UNIT = re.compile(r"[-\d.,]+( [^\W\d]\S{0,7})")


class TextField(Field):
    """A column of categories."""

    def __init__(self, missing: frozenset[str] = MISSING) -> None:
        self._missing = missing

    def column(self, array: pa.Array) -> Column:
        return Column(texts=self._texts(array))

    def coded(self, array: pa.Array) -> Coded:
        texts = self._texts(array)
        return _recode(texts, [self._natural(text) for text in texts.values])

    def values(self, array: pa.Array) -> list[Any]:
        return self.coded(array).cells()

    def _texts(self, array: pa.Array) -> Coded:
        texts = dictionary(pc.utf8_trim_whitespace(array))
        if self._missing.isdisjoint(map(str.lower, texts.values)):
            return texts
        return _recode(texts, [None if t.lower() in self._missing else t for t in texts.values])

    def _natural(self, text: str) -> Value | None:
        return _BOOLEANS.get(text.lower(), text)


class NumberField(TextField):
    """A column of numbers. Whatever else it holds stays text, for the schema to count."""

    def __init__(self, decimal: str | None = ".", unit: str = "") -> None:
        super().__init__(_NO_NUMBER)
        self._decimal, self._unit = decimal, unit
        self._plain = decimal == "."

    def column(self, array: pa.Array) -> Column:
        if (numbers := self._cast(array)) is not None:
            return Column(as_numpy(numbers, np.float64, np.nan))
        coded = self.coded(array)
        distinct = Column.of([*coded.values, None])
        return distinct.take(coded.codes.astype(np.intp))

    def values(self, array: pa.Array) -> list[Any]:
        if self._cast(array) is not None and self._plain and not array.null_count:
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(f"[{','.join(array.to_pylist())}]", type=list[Any])
        return super().values(array)

    def _cast(self, array: pa.Array) -> pa.Array | None:
        if self._plain:
            try:
                return array.cast(pa.float64())
            except pa.ArrowInvalid:
                self._plain = False  # a failed cast is slow, so tidy first from now on
        array = pc.utf8_trim_whitespace(array)
        if self._decimal != "." and pc.any(pc.match_substring(array, ".")).as_py():
            return None
        if self._decimal == ",":
            array = pc.replace_substring(array, ",", ".")
        gaps = pc.is_in(pc.ascii_lower(array), text_array(sorted(_NO_NUMBER)))
        try:
            return pc.if_else(gaps, pa.nulls(len(array), pa.string()), array).cast(pa.float64())
        except pa.ArrowInvalid:
            return None

    def _natural(self, text: str) -> Value | None:
        if (plain := _number(text.removesuffix(self._unit), self._decimal)) is None:
            return super()._natural(text)
        if not math.isfinite(number := float(plain)):
            return None
        if not plain.lstrip("+-").isdigit():
            return number
        # Ids such as 007, and those too long for 64 bits, keep their spelling.
        return plain if _PADDED_CODE.fullmatch(plain) or abs(number) >= 2**63 else int(plain)


def choose_field(sample: Sequence[str], decimal: str | None) -> tuple[Field, str | None]:
    """A reader for a column that starts with these cells, and its type if the first misleads."""
    cells = [cell for cell in sample if cell == "none" or cell.lower() not in _NO_NUMBER]
    units = {match[1] if (match := _UNIT.fullmatch(cell)) else "" for cell in cells}
    unit = units.pop() if len(units) == 1 else ""
    is_number = [_number(cell.removesuffix(unit), decimal) is not None for cell in cells]
    if 2 * sum(is_number) < len(cells):
        return TextField(), "categorical" if is_number[0] else None
    return NumberField(decimal, unit), None if all(is_number[:1]) else "numeric"


def text_array(cells: Sequence[str]) -> pa.Array:
    """Built from buffers, since `pyarrow.array` loads pandas wherever that is installed."""
    encoded = list(map(str.encode, cells))
    offsets = np.zeros(len(cells) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, encoded), np.int32, len(cells)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers)


def _number(text: str, decimal: str | None) -> str | None:
    """A cell that only the other mark can read, such as 12.5 among commas, is read that way."""
    if decimal is not None:
        return plain_number(text, decimal) or plain_number(text, "," if decimal == "." else ".")
    point, comma = plain_number(text, "."), plain_number(text, ",")
    if point and comma and point != comma:
        raise InputError(
            f"{text!r} may have a decimal mark or a thousands mark, and the file's first numbers "
            "do not settle it. Name the decimal mark with --decimal . or --decimal ,"
        )
    return point or comma


def _recode(texts: Coded, values: list[Any]) -> Coded:
    recoded = Coded.of_labels([*values, None])
    return Coded(recoded.codes[texts.codes], recoded.values)
