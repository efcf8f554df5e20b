"""The join's entries in memory: found by identity through a hash table, and by time in a heap."""

from driftline.engine.keys import NO_ID
from driftline.kernels.arrays import I32, I64, U8, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import mix
from driftline.kernels.state import State

REMEMBERED = 100_000
"""How many closed entries are kept, to tell a repeated or late label from an early one."""

GONE, LABELLED, EXPIRED, EARLY, WAITING, HELD, SELF_LABELLED = range(7)
"""An entry's status. From `EARLY` (a label before its event) up it is open. `HELD` has its label
and waits for maturity; so does `SELF_LABELLED`, whose label came within the event."""


class JoinCounters(State):
    clock: int
    next_number: int
    closed: int
    counts: I64
    delays: I64
    """Matches by `BUCKETS_MS`, and then the longer ones."""
    total_delay: float


class JoinIndex(State):
    counters: JoinCounters
    size: int
    numbers: I64
    identities: I64
    times: I64
    closed_at: I64
    labels: I64
    statuses: U8
    changed: Flags
    table: I32
    """Open addressing by identity: an entry's position plus one."""
    heap: I32
    """Positions, the first to be due on top."""
    heap_size: int


@inlined
def due_before(index: JoinIndex, one: int, other: int) -> bool:
    times = index.times
    return bool(times[one] < times[other] or (times[one] == times[other] and one < other))


@kernel
def push(index: JoinIndex, entry: int) -> None:
    heap, at = index.heap, index.heap_size
    index.heap_size += 1
    while at > 0 and due_before(index, entry, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = entry


@kernel
def pop(index: JoinIndex) -> None:
    index.heap_size -= 1
    heap, size, at = index.heap, index.heap_size, 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and due_before(index, heap[child + 1], heap[child]):
            child += 1
        if not due_before(index, heap[child], heap[size]):
            break
        heap[at] = heap[child]
        at = child
    heap[at] = heap[size]


@kernel
def bucket_of(index: JoinIndex, identity: int) -> int:
    mask = len(index.table) - 1
    at = mix(identity) & mask
    while index.table[at] and index.identities[index.table[at] - 1] != identity:
        at = (at + 1) & mask
    return at


@kernel
def rebuild(index: JoinIndex) -> None:
    """Fill an empty table and heap from the entries."""
    index.heap_size = 0
    for entry in range(index.size):
        if index.identities[entry] != NO_ID:
            index.table[bucket_of(index, index.identities[entry])] = entry + 1
        if index.statuses[entry] >= EARLY:
            push(index, entry)


@inlined
def look_up(index: JoinIndex, identity: int) -> tuple[int, int]:
    """The latest entry with this identity, and its status."""
    entry = index.table[bucket_of(index, identity)] - 1
    if entry < 0:
        return entry, GONE
    status = index.statuses[entry]
    forgotten = status < EARLY and index.closed_at[entry] < index.counters.closed - REMEMBERED
    return entry, GONE if forgotten else status


@kernel
def add(index: JoinIndex, identity: int, time: int, status: int, label: int) -> int:
    entry = index.size
    index.size += 1
    index.numbers[entry], index.identities[entry] = index.counters.next_number, identity
    index.times[entry], index.statuses[entry], index.labels[entry] = time, status, label
    index.changed[entry] = True
    index.counters.next_number += 1
    if identity != NO_ID:
        index.table[bucket_of(index, identity)] = entry + 1
    push(index, entry)
    return entry


@inlined
def close(index: JoinIndex, entry: int, status: int) -> None:
    index.statuses[entry], index.changed[entry] = status, True
    index.closed_at[entry] = index.counters.closed
    index.counters.closed += 1


@inlined
def open_entries(index: JoinIndex) -> int:
    return index.counters.next_number - index.counters.closed
