"""Hash tables as arrays: open addressing, with each row's key in its first column."""

from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from driftline.kernels.arrays import I64x2
from driftline.kernels.compiler import inlined, kernel

KEY = 0
"""The column of the keys. They are well spread, and zero marks an empty row."""


def text_key(text: str) -> int:
    """A positive key, whose lowest ten bits are zero and free for flags."""
    return (xxh3_64_intdigest(text.encode(errors="replace")) >> 11 | 1 << 52) << 10


@inlined
def find_index(table: I64x2, key: int) -> Any:
    """Of the key's row, or else of the empty one where it belongs."""
    mask = np.uint64(len(table) - 1)
    at = np.uint64(key >> 10) & mask
    while table[at, KEY] != key and table[at, KEY]:
        at = (at + np.uint64(1)) & mask
    return at


@kernel
def _insert_all(table: I64x2, rows: I64x2) -> None:
    for row in rows:
        at = find_index(table, row[KEY])
        for column in range(len(row) if row[KEY] else 0):
            table[at, column] = row[column]


def table_of(rows: I64x2, spare: int = 8) -> I64x2:
    """A table with these rows, of which at most half is used once `spare` more are added."""
    size = int(np.count_nonzero(rows[:, KEY])) + spare
    table = np.zeros((2 << (size - 1).bit_length(), rows.shape[1]), np.int64)
    _insert_all(table, rows)
    return table
