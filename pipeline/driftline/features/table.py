"""A bounded table of fixed-width rows by 64-bit key, which a snapshot holds in segments.

Rows lie in the order of their arrival, so that new keys change few segments.
"""

from collections.abc import Callable, Iterator

import numpy as np

from driftline.errors import StoredStateError
from driftline.kernels.arrays import I32, F32x2, F64x2, Flags, I64x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State, scratch
from driftline.storage.envelope import deserialize, serialize
from driftline.storage.states import StoredState, pack, restore

KEY, PRIORITY = range(2)
"""The first words of every row. In a full table, rows of low priority make way."""
ABSENT, PINNED = -1, 2**62
_SEGMENT_BITS = 12
_EVICTION_SAMPLE = 16
_LARGEST_GROWTH = 2**17


class TableSegment(State):
    words: I64x2


class KeyedTable(State):
    size: int
    hand: int
    """Where the search for a row to replace goes on."""
    evicted: int
    limit: int = scratch()
    words: I64x2 = scratch()
    singles: F32x2 = scratch()
    doubles: F64x2 = scratch()
    """These three are the same memory."""
    index: I32 = scratch()
    """Open addressing. One more than a row, or zero."""
    changed: Flags = scratch()
    """By segment."""

    def reserve(self, extra: int) -> None:
        wanted = max(self.size, min(self.size + extra, self.limit))
        if wanted <= len(self.words):
            return
        capacity = max(wanted, min(wanted + min(wanted // 4, _LARGEST_GROWTH), self.limit))
        self.words.resize((capacity, self.words.shape[1]), refcheck=False)  # in place: no copy
        self.words = self.words  # tells the kernels its new address
        self.singles, self.doubles = self.words.view(np.float32), self.words.view(np.float64)
        self.changed = grown(self.changed, (capacity >> _SEGMENT_BITS) + 1)
        if 3 * capacity > 2 * len(self.index):
            self.index = np.zeros(1 << (capacity * 3 // 2).bit_length(), np.int32)
            _index_rows(self)

    @property
    def segments(self) -> int:
        return -(-self.size >> _SEGMENT_BITS)

    def changes(self) -> Iterator[tuple[int, bytes]]:
        for number in np.flatnonzero(self.changed[: self.segments]).tolist():
            self.changed[number] = False
            yield number, serialize(pack(TableSegment(words=self._segment(number))))

    def load(self, stored: StoredState, read: Callable[[int], bytes]) -> None:
        size = restore(self, stored).size
        self.size, self.limit = 0, size
        self.reserve(size)
        self.size = size
        for number in range(self.segments):
            content = deserialize(read(number), "The stored entity history", StoredState)
            words = restore(TableSegment(), content).words
            if words.shape != self._segment(number).shape:
                raise StoredStateError("The stored entity history does not fit its description.")
            self._segment(number)[:] = words
        _index_rows(self)

    def _segment(self, number: int) -> I64x2:
        return self.words[: self.size][number << _SEGMENT_BITS :][: 1 << _SEGMENT_BITS]


def new_table(width: int) -> KeyedTable:
    return KeyedTable(words=np.zeros((0, width), np.int64), index=np.zeros(1))


@inlined
def _slot(table: KeyedTable, key: int) -> int:
    """In the index: the key's, or else the empty one where it belongs."""
    mask = len(table.index) - 1
    slot = key >> 1 & mask
    while table.index[slot] and table.words[table.index[slot] - 1, KEY] != key:
        slot = slot + 1 & mask
    return slot


@kernel
def _index_rows(table: KeyedTable) -> None:
    for row in range(table.size):
        table.index[_slot(table, table.words[row, KEY])] = row + 1


@inlined
def find_row(table: KeyedTable, key: int) -> int:
    """For a caller that will change it."""
    row = int(table.index[_slot(table, key)]) - 1
    if row != ABSENT:
        table.changed[row >> _SEGMENT_BITS] = True
    return row


@kernel
def add_row(table: KeyedTable, key: int, row: int) -> int:
    """A row of zeros for a new key: in the place of `row`, unless that is `ABSENT`."""
    if row == ABSENT and table.size < table.limit:
        row, table.size = table.size, table.size + 1
    else:
        if row == ABSENT:
            row = _least_useful(table)
            table.evicted += 1
        _unindex(table, table.words[row, KEY])
        table.words[row] = 0
    table.words[row, KEY], table.changed[row >> _SEGMENT_BITS] = key, True
    table.index[_slot(table, key)] = row + 1
    return row


@inlined
def row_of(table: KeyedTable, key: int) -> int:
    row = find_row(table, key)
    return add_row(table, key, ABSENT) if row == ABSENT else row


@inlined
def pinned_row(table: KeyedTable, key: int) -> int:
    """One that makes way only if all around it are pinned too."""
    row = row_of(table, key)
    table.words[row, PRIORITY] = PINNED
    return row


@inlined
def next_candidate(table: KeyedTable) -> int:
    table.hand = (table.hand + 1) % table.size
    return table.hand


@kernel
def _least_useful(table: KeyedTable) -> int:
    lowest = next_candidate(table)
    for _ in range(_EVICTION_SAMPLE - 1):
        row = next_candidate(table)
        if table.words[row, PRIORITY] < table.words[lowest, PRIORITY]:
            lowest = row
    return lowest


@kernel
def _unindex(table: KeyedTable, key: int) -> None:
    """Later entries of the same run move back, so that none is cut off by the gap."""
    index, mask, gap = table.index, len(table.index) - 1, _slot(table, key)
    slot = gap + 1 & mask
    while index[slot]:
        home = table.words[index[slot] - 1, KEY] >> 1 & mask
        if slot - home & mask >= slot - gap & mask:
            index[gap], gap = index[slot], slot
        slot = slot + 1 & mask
    index[gap] = 0
