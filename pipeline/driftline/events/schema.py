"""What has been decided about a stream: its features, their types, its categories and classes.

Every decision follows the order of the rows and never the cuts between batches, so a replay and
a backtest arrive at the same numbers.
"""

import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftline.events.mixed import Evidence, divide, twin_name
from driftline.events.rows import Coded, Column, flatten, split_cell
from driftline.events.values import (
    LARGEST_NUMBER,
    LONGEST_TEXT,
    Value,
    as_text,
    category_name,
    class_name,
    measure,
)

MAX_FEATURES = 1024
MAX_CLASSES = 1024
MAX_CODES = 2048
"""A category's code is below this. Categories after the first `NAMED_CODES` share hashed codes."""
NAMED_CODES = 1792
NO_CLASS = -1


class Feature(msgspec.Struct):
    name: str
    categorical: bool
    categories: list[str] = []
    """Each as it was first spelt. Its position is its code."""
    codes: dict[str, int] = {}
    """By that spelling, and by `category_name`."""
    unreadable: int = 0
    """Cells of a numeric feature that held text which is no number."""

    def category(self, code: float) -> str:
        """The name of a category, for people."""
        if code >= NAMED_CODES:
            return f"(rare values #{int(code) - NAMED_CODES})"
        return self.categories[int(code)]

    def code(self, text: str) -> float:
        if (code := self.codes.get(text)) is not None:
            return code
        if not (name := category_name(text)):
            return math.nan
        if name in self.codes:
            return self.codes[name]
        if len(self.categories) == NAMED_CODES:
            hashed = zlib.crc32(name.encode(errors="replace"))
            return NAMED_CODES + hashed % (MAX_CODES - NAMED_CODES)
        spelling = text.strip()[:LONGEST_TEXT]
        self.codes[name] = self.codes[spelling] = len(self.categories)
        self.categories.append(spelling)
        return self.codes[name]

    def encode(self, column: Column, out: NDArray[np.float64]) -> None:
        if self.categorical:
            out[:] = self._categories(column.as_texts())
            return
        if column.numbers is not None:
            out[:] = column.numbers
        if column.texts is not None and column.texts.values:
            texts = column.texts
            numbers = [measure(text) for text in texts.values]
            if None in numbers:
                unreadable = texts.lookup([n is None for n in numbers], False, np.bool_)
                self.unreadable += int(unreadable.sum())
            np.copyto(out, texts.lookup(numbers, None, np.float64), where=texts.codes >= 0)

    def _categories(self, texts: Coded) -> NDArray[np.float64]:
        codes: list[Any] = list(map(self.codes.get, texts.values))
        if None in codes:
            first = texts.first_rows()
            for value in np.argsort(first).tolist():
                if codes[value] is None and first[value] < len(texts.codes):
                    codes[value] = self.code(texts.values[value])
        return texts.lookup(codes, None, np.float64)


class Table(NamedTuple):
    """Encoded rows. A cell is a number, a category's code, or NaN for missing."""

    x: NDArray[np.float64]
    widths: NDArray[np.int64]
    """For each row, how many features were known once it had been read."""


class Schema(msgspec.Struct):
    declared: dict[str, str] = {}
    """Fields that the user typed as `numeric` or `categorical`. The first value types the rest."""
    features: list[Feature] = []
    positions: dict[str, int] = {}
    classes: list[Value] = []
    """Each class as it was first spelt. Its position is its code."""
    class_codes: dict[str, int] = {}
    evidence: dict[str, Evidence] = {}
    """For each field that was typed by its first value and has held text."""

    def categorical(self, width: int | None = None) -> NDArray[np.bool_]:
        return np.array([feature.categorical for feature in self.features[:width]], np.bool_)

    def encode(self, columns: Mapping[str, Column], size: int) -> Table:
        columns = self._with_twins(columns)
        widths = np.full(size, len(self.features))
        firsts = (
            self._first_value(name, column)
            for name, column in columns.items()
            if name not in self.positions
        )
        births = {}
        for row, name, is_text in sorted(filter(None, firsts), key=_order_of_birth):
            if self._add(name, is_text):
                widths[row:] += 1
                births[name] = row
        by_feature = np.full((len(self.features), size), np.nan)
        for name, column in columns.items():
            if (position := self.positions.get(name)) is not None:
                born = births.get(name, 0)
                cells = column.take(slice(born, None)) if born else column
                self.features[position].encode(cells, by_feature[position, born:])
        by_feature[np.abs(by_feature) > LARGEST_NUMBER] = np.nan
        return Table(np.ascontiguousarray(by_feature.T), widths)

    def encode_one(self, record: Mapping[Any, Any]) -> NDArray[np.float64]:
        """A row of `encode`. The usual cells go straight in, at a fraction of numpy's overhead."""
        x = [math.nan] * len(self.features)
        for name, cell in record.items():
            if (position := self.positions.get(name)) is None:
                if cell is None:
                    continue
            elif self.features[position].categorical:
                if isinstance(cell, str | int) and self._is_usual(name, text := as_text(cell)):
                    x[position] = self.features[position].code(text)
                    continue
            elif isinstance(cell, float) or type(cell) is int:
                x[position] = cell if abs(cell) <= LARGEST_NUMBER else math.nan
                continue
            if cell is not None:
                return self._encode_unusual(record)
        return np.array(x, np.float64)

    def _is_usual(self, name: str, text: str) -> bool:
        """Whether a category can neither make a twin nor belong to one."""
        if (evidence := self.evidence.get(name)) is None:
            return True
        return not evidence.mixed and (
            text in self.features[self.positions[name]].codes
            or evidence.is_closed
            or category_name(text) in evidence.seen
        )

    def _encode_unusual(self, record: Mapping[Any, Any]) -> NDArray[np.float64]:
        cells = {name: split_cell(cell) for name, cell in flatten(record)}
        columns = {name: Column.of([n if t is None else t]) for name, (n, t) in cells.items()}
        row: NDArray[np.float64] = self.encode(columns, 1).x[0]
        return row

    def class_code(self, label: Value) -> int:
        """The code of a label, which becomes a class if it is new and there is room."""
        if (name := class_name(label)) is None:
            return NO_CLASS
        if name not in self.class_codes and len(self.classes) < MAX_CLASSES:
            self.class_codes[name] = len(self.classes)
            self.classes.append(label[:LONGEST_TEXT] if isinstance(label, str) else label)
        return self.class_codes.get(name, NO_CLASS)

    def encode_labels(self, labels: Coded) -> NDArray[np.int64]:
        """Class codes. New classes are numbered in the order of their first rows."""
        codes = [NO_CLASS] * len(labels.values)
        first = labels.first_rows()
        for value in np.argsort(first).tolist():
            if first[value] < len(labels.codes):
                codes[value] = self.class_code(labels.values[value])
        return labels.lookup(codes, NO_CLASS, np.int64)

    def _with_twins(self, columns: Mapping[str, Column]) -> Mapping[str, Column]:
        divided: dict[str, Column] = {}
        for name, column in columns.items():
            if name in self.declared or (column.texts is None and name not in self.evidence):
                continue
            evidence = self.evidence.get(name) or self._new_evidence(name, column)
            if evidence is None or (column.texts is None and not evidence.categorical):
                continue
            if self._holds_nothing_new(name, column) and not evidence.mixed:
                continue
            if (start := evidence.mixed_from(column)) is not None:
                twin = twin_name(name, evidence.categorical)
                divided[name], divided[twin] = divide(column, start, evidence.categorical)
        return {**columns, **divided} if divided else columns

    def _holds_nothing_new(self, name: str, column: Column) -> bool:
        if column.numbers is not None or column.texts is None or name not in self.positions:
            return False
        return all(map(self.features[self.positions[name]].codes.__contains__, column.texts.values))

    def _new_evidence(self, name: str, column: Column) -> Evidence | None:
        if name in self.positions:
            categorical = self.features[self.positions[name]].categorical
        elif len(self.features) < MAX_FEATURES and (first := self._first_value(name, column)):
            categorical = first[2]
        else:
            return None
        return self.evidence.setdefault(name, Evidence(categorical))

    def _add(self, name: str, is_text: bool) -> bool:
        if len(self.features) == MAX_FEATURES:
            return False
        categorical = self.declared[name] == "categorical" if name in self.declared else is_text
        self.positions[name] = len(self.features)
        self.features.append(Feature(name, categorical))
        return True

    def _first_value(self, name: str, column: Column) -> tuple[int, str, bool] | None:
        """The row of a field's first telling value, the field, and whether that value is text."""
        candidates = []
        if column.numbers is not None and (found := np.isfinite(column.numbers)).any():
            candidates.append((int(found.argmax()), name, False))
        if (texts := column.texts) is not None:
            declared = self.declared.get(name) == "categorical"
            for row, text in zip(texts.first_rows().tolist(), texts.values, strict=True):
                number = measure(text)
                if row < len(texts.codes) and (declared or number is None or math.isfinite(number)):
                    candidates.append((row, name, number is None))
        return min(candidates, default=None)


def _order_of_birth(first: tuple[int, str, bool]) -> tuple[int, str, str]:
    """Neither the order of a record's fields nor their letter case decides anything."""
    row, name, _ = first
    return row, category_name(name), name
