"""The index that matches late labels to events and fires deadlines, in compiled code.

Whether a label counts depends on its own time and its event's, never on when either was read. So
a backlog gives the same joins as a live read.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from driftline.engine.keys import NO_ID
from driftline.kernels.arrays import I16, I32, I64, U8, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import mix
from driftline.kernels.state import State
from driftline.learners.steps import LEARN, PREDICT

REMEMBERED = 100_000
"""How many closed entries are kept, to tell a repeated or late label from an early one."""
DROP = 0
"""The step of an event that leaves without a label."""
NO_LABEL = -1

GONE, LABELLED, EXPIRED, EARLY, WAITING, HELD = range(6)
"""An entry's status. From `EARLY` (a label before its event) up it is open; `HELD` has its label
and waits for maturity."""


class Count(IntEnum):
    """What became of labels, and of events that got none."""

    matched = 0
    duplicate = 1
    conflicting = 2
    late = 3
    unmatched = 4
    defaulted = 5
    expired = 6
    repeated_id = 7
    without_id = 8


DELAY_BUCKETS = np.array([1, 10, 60, 600, 3600, 21_600, 86_400, 604_800, 2_592_000]) * 1000


class Tally(State):
    clock: int
    next_number: int
    closed: int
    counts: I64
    delays: I64
    """Matches by `DELAY_BUCKETS`, and then the longer ones."""
    total_delay: float


class Index(State):
    deadline: int
    default: int
    at_maturity: bool
    tally: Tally
    size: int
    numbers: I64
    identities: I64
    times: I64
    closed_at: I64
    labels: I16
    statuses: U8
    changed: Flags
    table: I32
    """Open addressing by identity: an entry's position plus one."""
    heap: I32
    """Positions, the first to be due on top."""
    heap_size: int


class Arrivals(NamedTuple):
    identities: I64
    times: I64
    clocks: I64
    labels: I64
    label_only: Flags


class Moves(State):
    """What `match` decided, in order."""

    size: int
    limit: int
    ops: I64
    subjects: I64
    """The row of a prediction; otherwise the event's number."""
    labels: I64
    times: I64
    numbers: I64
    """For each row, the number under which it waits, or -1."""


@inlined
def due_before(index: Index, one: int, other: int) -> bool:
    times = index.times
    return bool(times[one] < times[other] or (times[one] == times[other] and one < other))


@kernel
def push(index: Index, entry: int) -> None:
    heap, at = index.heap, index.heap_size
    index.heap_size += 1
    while at > 0 and due_before(index, entry, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = entry


@kernel
def pop(index: Index) -> None:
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
def bucket_of(index: Index, identity: int) -> int:
    mask = len(index.table) - 1
    at = mix(identity) & mask
    while index.table[at] and index.identities[index.table[at] - 1] != identity:
        at = (at + 1) & mask
    return at


@kernel
def rebuild(index: Index) -> None:
    """Fill an empty table and heap from the entries."""
    index.heap_size = 0
    for entry in range(index.size):
        if index.identities[entry] != NO_ID:
            index.table[bucket_of(index, index.identities[entry])] = entry + 1
        if index.statuses[entry] >= EARLY:
            push(index, entry)


@inlined
def look_up(index: Index, identity: int) -> tuple[int, int]:
    """The latest entry with this identity, and its status."""
    entry = index.table[bucket_of(index, identity)] - 1
    if entry < 0:
        return entry, GONE
    status = index.statuses[entry]
    forgotten = status < EARLY and index.closed_at[entry] < index.tally.closed - REMEMBERED
    return entry, GONE if forgotten else status


@kernel
def add(index: Index, identity: int, time: int, status: int, label: int) -> int:
    entry = index.size
    index.size += 1
    index.numbers[entry], index.identities[entry] = index.tally.next_number, identity
    index.times[entry], index.statuses[entry], index.labels[entry] = time, status, label
    index.changed[entry] = True
    index.tally.next_number += 1
    if identity != NO_ID:
        index.table[bucket_of(index, identity)] = entry + 1
    push(index, entry)
    return entry


@inlined
def close(index: Index, entry: int, status: int) -> None:
    index.statuses[entry], index.changed[entry] = status, True
    index.closed_at[entry] = index.tally.closed
    index.tally.closed += 1


@inlined
def count(index: Index, what: Count) -> None:
    index.tally.counts[what.value] += 1


@inlined
def move(moves: Moves, op: int, subject: int, label: int, time: int) -> None:
    at = moves.size
    moves.ops[at], moves.subjects[at], moves.labels[at], moves.times[at] = op, subject, label, time
    moves.size += 1


@kernel
def release(index: Index, moves: Moves, entry: int, label: int, status: int) -> None:
    op = DROP if label == NO_LABEL else LEARN
    move(moves, op, index.numbers[entry], label, index.times[entry])
    close(index, entry, status)


@kernel
def expire(index: Index, moves: Moves) -> bool:
    """Settle all that is due by the clock. False if `moves` filled up first."""
    while moves.size + 3 <= moves.limit:
        if index.heap_size == 0 or index.times[index.heap[0]] + index.deadline >= index.tally.clock:
            return True
        entry = index.heap[0]
        pop(index)
        if index.statuses[entry] == EARLY:
            count(index, Count.unmatched)
            close(index, entry, GONE)
        elif index.statuses[entry] == HELD:
            release(index, moves, entry, index.labels[entry], LABELLED)
        elif index.statuses[entry] == WAITING:
            count(index, Count.expired if index.default == NO_LABEL else Count.defaulted)
            release(index, moves, entry, index.default, EXPIRED)
    return False


@kernel
def attach(index: Index, moves: Moves, entry: int, label: int, time: int) -> None:
    """Give a waiting event its label, if that is in time."""
    delay = time - index.times[entry]
    if abs(delay) > index.deadline:
        count(index, Count.late if delay > 0 else Count.unmatched)
        return
    count(index, Count.matched)
    bucket = 0
    while bucket < len(DELAY_BUCKETS) and delay > DELAY_BUCKETS[bucket]:
        bucket += 1
    index.tally.delays[bucket] += 1
    index.tally.total_delay += max(delay, 0)
    index.labels[entry], index.statuses[entry], index.changed[entry] = label, HELD, True
    if not index.at_maturity:
        release(index, moves, entry, label, LABELLED)


@kernel
def take_label(index: Index, moves: Moves, identity: int, label: int, time: int) -> None:
    if label == NO_LABEL or identity == NO_ID:
        count(index, Count.unmatched)
        return
    entry, status = look_up(index, identity)
    if status == GONE:
        add(index, identity, time, EARLY, label)
    elif status == WAITING:
        attach(index, moves, entry, label, time)
    elif status == EXPIRED or (status != EARLY and time > index.times[entry] + index.deadline):
        count(index, Count.late)
    else:
        count(index, Count.duplicate if index.labels[entry] == label else Count.conflicting)


@kernel
def take_event(index: Index, moves: Moves, identity: int, label: int, time: int) -> int:
    """Let an event that has been predicted wait. Gives its number, or -1 if it cannot."""
    if identity == NO_ID and label == NO_LABEL:
        count(index, Count.without_id)
        return -1
    earlier, status = look_up(index, identity)
    if status >= WAITING:
        count(index, Count.repeated_id)
        return -1
    entry = add(index, identity, time, WAITING, NO_LABEL)
    if status == EARLY:
        close(index, earlier, GONE)
        attach(index, moves, entry, index.labels[earlier], index.times[earlier])
    if label != NO_LABEL and index.statuses[entry] == WAITING:
        attach(index, moves, entry, label, time)
    return int(index.numbers[entry])


@kernel
def match(index: Index, moves: Moves, arrivals: Arrivals, start: int, watermark: int) -> int:
    """Take rows from `start`, then move the clock to `watermark`.

    Gives the row at which `moves` filled up, or one past the number of rows when all is done.
    """
    size = len(arrivals.times)
    for row in range(start, size + 1):
        now = arrivals.clocks[row] if row < size else watermark
        index.tally.clock = max(index.tally.clock, now)
        if not expire(index, moves):
            return row
        if row < size:
            identity, label = arrivals.identities[row], arrivals.labels[row]
            if arrivals.label_only[row]:
                take_label(index, moves, identity, label, arrivals.times[row])
            else:
                move(moves, PREDICT, row, NO_LABEL, arrivals.times[row])
                moves.numbers[row] = take_event(index, moves, identity, label, arrivals.times[row])
    return size + 1
