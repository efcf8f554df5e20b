"""Merges several batches of rows into one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftline.events.rows import Coded, Column, Rows

Places = NDArray[np.intp]


def gather(pieces: Sequence[tuple[Rows, Places]]) -> Rows:
    """Put each piece's rows at its places. Together the places are 0, 1, 2 and so on."""
    size = sum(rows.size for rows, _ in pieces)
    if len(pieces) == 1 and (np.diff(pieces[0][1]) > 0).all():
        return pieces[0][0]

    def present(part: Callable[[Rows], Any]) -> list[tuple[Any, Places]]:
        return [(found, at) for rows, at in pieces if (found := part(rows)) is not None]

    by_name: dict[str, list[tuple[Column, Places]]] = {}
    for rows, at in pieces:
        for name, column in rows.columns.items():
            by_name.setdefault(name, []).append((column, at))
    ids = _scatter(present(lambda rows: rows.ids), size, None, object)
    return Rows(
        size,
        {name: _column(parts, size) for name, parts in by_name.items()},
        _coded(present(lambda rows: rows.labels), size),
        None if ids is None else ids.tolist(),
        _scatter(present(lambda rows: rows.times), size, 0, np.int64),
        _coded(present(lambda rows: rows.keys), size),
        _scatter(present(lambda rows: rows.label_only), size, False, np.bool_),
        _scatter(present(lambda rows: rows.clocks), size, 0, np.int64),
    )


def concatenate(parts: list[Rows]) -> Rows:
    ends = np.cumsum([rows.size for rows in parts])
    return gather(
        [(rows, np.arange(end - rows.size, end)) for rows, end in zip(parts, ends, strict=True)]
    )


def _column(parts: list[tuple[Column, Places]], size: int) -> Column:
    numbers = [(column.numbers, at) for column, at in parts if column.numbers is not None]
    texts = [(column.texts, at) for column, at in parts if column.texts is not None]
    return Column(_scatter(numbers, size, np.nan, np.float64), _coded(texts, size))


def _scatter(parts: list[tuple[Any, Places]], size: int, fill: Any, dtype: Any) -> Any:
    if not parts:
        return None
    whole = np.full(size, fill, dtype)
    for cells, at in parts:
        whole[at] = cells
    return whole


def _coded(parts: list[tuple[Coded, Places]], size: int) -> Coded | None:
    """The dictionaries are joined end to end, so a value may occur twice in the result."""
    if not parts:
        return None
    whole = Coded(np.full(size, -1, np.int32), [])
    for coded, at in parts:
        whole.codes[at] = np.where(coded.codes < 0, -1, coded.codes + len(whole.values))
        whole.values += coded.values
    return whole
