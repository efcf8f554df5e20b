"""Columns of text, as CSV and ARFF hold them.

The start of the file decides only whether a column's cells are read as formatted numbers, such as
`1.234,5` or `$7`. It never decides the field's type. After that a cell's meaning depends on that
cell alone, so the paths for whole blocks are only optimisations.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftline.errors import InputError
from driftline.events.files.columnar import Field, as_numpy, dictionary
from driftline.events.files.numbers import plain_number
from driftline.events.rows import Coded, Column, may_be_rounded
from driftline.events.values import EXACT_INTEGERS, MISSING_WORDS, Value

MISSING = (MISSING_WORDS - {"none"}) | {"\\n", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
"""In any letter case. `none` is a category as often as not."""
_NO_NUMBER = MISSING | {"-"}
_BOOLEANS = {"true": True, "false": False}
_PADDED_CODE = re.compile(r"0\d+")
_WHOLE = re.compile(r"([-+]?\d+)(\.0*)?")
_UNIT = re.compile(r"[-\d.,]+( [^\W\d]\S{0,7})")


class TextField(Field):
    """A column whose cells are passed on as they are written."""

    def __init__(self, missing: frozenset[str] = MISSING) -> None:
        self._missing = missing

    def column(self, array: pa.Array, exact: bool = True) -> Column:
        return Column(texts=self._texts(array))

    def coded(self, array: pa.Array) -> Coded:
        texts = self._texts(array)
        return _recode(texts, [self._json_value(text) for text in texts.values])

    def values(self, array: pa.Array) -> list[Any]:
        return self.coded(array).cells()

    def _texts(self, array: pa.Array) -> Coded:
        texts = dictionary(array)
        values = [None if t.lower() in self._missing else t for t in map(str.strip, texts.values)]
        return texts if values == texts.values else _recode(texts, values)

    def _json_value(self, text: str) -> Value | None:
        return _BOOLEANS.get(text.lower(), text)


class NumberField(TextField):
    """A column of mostly numbers. Its other cells stay text."""

    def __init__(self, decimal: str | None = ".", unit: str = "") -> None:
        super().__init__(_NO_NUMBER)
        self._decimal, self._unit = decimal, unit
        self._plain = decimal == "."

    def column(self, array: pa.Array, exact: bool = True) -> Column:
        numbers = self._cast(array)
        if numbers is not None and not (exact and may_be_rounded(numbers)):
            return Column(numbers)
        coded = self.coded(array)
        distinct = Column.of([*coded.values, None])
        return distinct.take(coded.codes.astype(np.intp))

    def values(self, array: pa.Array) -> list[Any]:
        if self._cast(array) is not None and self._plain and not array.null_count:
            text = f"[{','.join(array.to_pylist())}]"
            with suppress(msgspec.DecodeError):
                if "." not in text or not may_be_rounded(self._cast(array)):
                    return msgspec.json.decode(text, type=list[Any])
        return super().values(array)

    def _cast(self, array: pa.Array) -> Any:
        """The whole block as float64, or None if its cells have to be read one by one."""
        if self._plain:
            try:
                return _as_floats(array)
            except pa.ArrowInvalid:
                self._plain = False  # a failed cast is slow, so clean the cells first from now on
        array = pc.utf8_trim_whitespace(array)
        if self._decimal != "." and pc.any(pc.match_substring(array, ".")).as_py():
            return None
        if self._decimal == ",":
            array = pc.replace_substring(array, ",", ".")
        gaps = pc.is_in(pc.ascii_lower(array), text_array(sorted(_NO_NUMBER)))
        try:
            return _as_floats(pc.if_else(gaps, pa.nulls(len(array), pa.string()), array))
        except pa.ArrowInvalid:
            return None

    def _json_value(self, text: str) -> Value | None:
        if (plain := _number(text.removesuffix(self._unit), self._decimal)) is None:
            return super()._json_value(text)
        if not math.isfinite(number := float(plain)):
            return None
        if _PADDED_CODE.fullmatch(plain):
            return plain
        if (whole := _WHOLE.fullmatch(plain)) is None or (
            whole[2] and abs(number) < EXACT_INTEGERS
        ):
            return number
        return int(whole[1]) if abs(number) < 2**63 else whole[1]


def choose_field(sample: Sequence[str], decimal: str | None) -> Field:
    """A reader for a column that starts with these cells."""
    cells = Counter(cell for cell in sample if cell.lower() not in _NO_NUMBER)
    units = {match[1] if (match := _UNIT.fullmatch(cell)) else "" for cell in cells}
    unit = units.pop() if len(units) == 1 else ""
    numbers = sum(n for cell, n in cells.items() if _number(cell.removesuffix(unit), decimal))
    return TextField() if 2 * numbers < cells.total() else NumberField(decimal, unit)


def _as_floats(array: pa.Array) -> NDArray[np.float64] | None:
    """None if a cell starts as a code such as 007 does. A regex would cost more than the cast."""
    numbers = as_numpy(array.cast(pa.float64()), np.float64, np.nan)
    _, offsets, data = array.buffers()
    if array.null_count < len(array):
        bounds = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset)
        text = np.frombuffer(data, np.uint8)
        zero_first = (text.take(bounds[:-1], mode="clip") == ord("0")) & (np.diff(bounds) > 1)
        if (text.take(bounds[:-1][zero_first] + 1) != ord(".")).any():
            return None
    return numbers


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
