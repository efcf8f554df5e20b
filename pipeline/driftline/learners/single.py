"""One Python dict at a time, at a fraction of the overhead of a batch."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from driftline.events.cells import Cells, cells_of, read_text
from driftline.events.rows import Coded, Column, split_cell
from driftline.events.values import EXACT_INTEGERS

_MOST_SHAPES = 256


class RowReader:
    """Keeps one row of `Cells` for each set of fields that it has met, and fills it in."""

    def __init__(self) -> None:
        self._shapes: dict[tuple[Any, ...], tuple[Cells, list[int], Any, Any, list[str]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RowReader, ()

    def read(self, record: Mapping[Any, Any]) -> Cells | None:
        """None for a nested record, which must be flattened first."""
        shape = self._shapes.get(tuple(record)) or self._add_shape(record)
        cells, places, numbers, keys, texts = shape
        for at, cell in zip(places, record.values(), strict=True):
            if type(cell) is not float and not (type(cell) is int and abs(cell) < EXACT_INTEGERS):
                if isinstance(cell, dict):
                    return None
                cell, text = (math.nan, cell) if type(cell) is str else split_cell(cell)
                if text is not None:
                    (numbers[at], keys[at]), texts[at] = read_text(text), text
                    continue
            numbers[at], keys[at] = cell, 0
        return cells

    def _add_shape(self, record: Mapping[Any, Any]) -> Any:
        if len(self._shapes) == _MOST_SHAPES:
            self._shapes.clear()
        names = list(map(str, record))
        cells = cells_of(dict.fromkeys(names, Column(np.zeros(1))), 1, {})
        width, texts = len(cells.names), [""] * len(cells.names)
        cells.text_columns, cells.texts = np.arange(width), np.zeros((1, width), np.int64)
        cells.columns = [
            Column(texts=Coded(np.array([at], np.int32), texts)) for at in range(width)
        ]
        place_of = {name: at for at, name in enumerate(cells.names)}
        views = cells.numbers[0].data, cells.texts[0].data
        self._shapes[tuple(record)] = cells, [place_of[name] for name in names], *views, texts
        return self._shapes[tuple(record)]
