"""Fields whose first value gave them the wrong type.

A feature keeps its type, since models have learned from it. So a field that proves to hold the
other kind of value gets a twin feature for those. The proof counts different values in the order
of their rows, so neither batch cuts nor reading a row twice can move it.
"""

import math

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftline.events.rows import Coded, Column
from driftline.events.values import category_name, measure

WORDS_OF_CODES = 3
"""A numeric field with this many different words holds codes, and not just a word for a gap."""
CATEGORIES_JUDGED, NUMBERS_OF_A_MEASURE = 24, 20
"""A categorical field is a measurement if this many of its first categories are numbers."""


class Evidence(msgspec.Struct):
    """The first different values of one field. In a numeric field only words count."""

    categorical: bool
    seen: list[str] = []
    mixed: bool = False

    @property
    def is_closed(self) -> bool:
        return len(self.seen) == (CATEGORIES_JUDGED if self.categorical else WORDS_OF_CODES)

    def mixed_from(self, column: Column) -> int | None:
        """The row of this batch from which the field has a twin, if it has one."""
        if self.is_closed:
            return 0 if self.mixed else None
        texts = _texts(column, self.categorical)
        names = {
            code: name
            for code, text in enumerate(texts.values)
            if (name := category_name(text)) not in self.seen
            and _is_telling(text, self.categorical)
        }
        first = texts.first_rows().tolist() if names else []
        for row, name in sorted((first[code], name) for code, name in names.items()):
            if row < len(texts.codes) and self._closes(name):
                return row if self.mixed else None
        return None

    def _closes(self, name: str) -> bool:
        if name not in self.seen:
            self.seen.append(name)
        if self.is_closed:
            numbers = sum(measure(seen) is not None for seen in self.seen)
            self.mixed = not self.categorical or numbers >= NUMBERS_OF_A_MEASURE
        return self.is_closed


def twin_name(name: str, categorical: bool) -> str:
    """`categorical` is the type of the field's first feature."""
    return f"{name} ({'number' if categorical else 'text'})"


def divide(column: Column, start: int, categorical: bool) -> tuple[Column, Column]:
    """The cells of a field's first feature, and from row `start` on those of its twin.

    A numeric feature keeps its words, to count them as unreadable.
    """
    texts = _texts(column, categorical)
    numbers = [measure(text) for text in texts.values]
    late = np.arange(len(texts.codes)) >= start
    if not categorical:
        moved = late & texts.lookup([number is None for number in numbers], False, np.bool_)
        return column, Column(texts=_only(texts, moved))
    values = np.where(late, texts.lookup(numbers, None, np.float64), np.nan)
    return Column(texts=_only(texts, np.isnan(values))), Column(values)


def _texts(column: Column, categorical: bool) -> Coded:
    return column.as_texts() if categorical or column.texts is None else column.texts


def _only(texts: Coded, kept: NDArray[np.bool_]) -> Coded:
    return Coded(np.where(kept, texts.codes, np.int32(-1)), texts.values).take(slice(None))


def _is_telling(text: str, categorical: bool) -> bool:
    return (number := measure(text)) is None or (categorical and math.isfinite(number))
