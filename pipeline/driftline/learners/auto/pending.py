"""What the experts said of events whose labels have not come yet.

The table is small, so under a long delay it takes a random sample, as thin as the delay requires.
Its slots differ in how long they wait: the patient ones catch labels that come months late, and
the others cannot be clogged by events that never get one.
"""

import numpy as np

from driftline.kernels.arrays import I16, I64, F32x2, F32x3, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import mix
from driftline.kernels.state import State
from driftline.learners.auto.room import room_for
from driftline.learners.auto.tickets import Tickets, issue, serve
from driftline.learners.parts.lanes import LANES, load, store

_PATIENCE = (2**8, 2**10, 2**13, 2**16, 2**19, 2**22, 2**25, 2**29)
"""By slot of a bucket, how many predictions overdue it is before a newcomer may take it."""
_WAYS = len(_PATIENCE)
_MOST_SLOTS, _FEWEST_SLOTS = 512, 128
_LOAD = 0.6
"""The part of the slots that the sample is meant to fill."""
_CAUTION = 4.0
_DELAY_HORIZON = 8
_ROWS = 4096
"""Slots times classes, where the two limits allow it."""


class Pending(State):
    tickets: Tickets
    keys: I64
    """The name of the event; zero for an empty slot."""
    deadlines: I64
    held_at: I64
    """How many labels had been learned at the time."""
    classes: I16
    """How many classes were known at the time."""
    opinions: F32x3
    """By slot, class and expert."""
    waiting: int
    matches: int
    delay: float
    """How many other labels have lately come between an event and its own."""

    def grow(self, classes: int) -> None:
        if classes <= self.opinions.shape[1]:
            return
        room = room_for(classes)
        slots = min(_MOST_SLOTS, max(_FEWEST_SLOTS, _ROWS >> (room - 1).bit_length()))
        self.opinions = grown(self.opinions[:slots], (slots, room, LANES))
        for name in ("keys", "deadlines", "held_at", "classes"):
            setattr(self, name, grown(getattr(self, name)[:slots], slots))
        self.waiting = int(np.count_nonzero(self.keys))


@inlined
def _bucket(pending: Pending, key: int) -> int:
    return (key * _WAYS) & (len(pending.keys) - 1)


@inlined
def expected_delay(pending: Pending, learned: int) -> float:
    """In labels. Until one finds its event the delay may be any length, so room is saved."""
    return pending.delay if pending.matches else _CAUTION * learned


@kernel
def hold(pending: Pending, row: int, opinions: F32x2, learned: int, appeal: float) -> None:
    """Keep the opinions on the row with this key, unless they are not in the sample.

    `learned` labels have come so far. `appeal` multiplies the chance to be in the sample.
    """
    key = issue(pending.tickets, row)
    clock, delay = pending.tickets.asked, expected_delay(pending, learned)
    if not key or mix(row ^ clock) * 2.0**-63 * delay > appeal * _LOAD * len(pending.keys):
        return
    first, free = _bucket(pending, key), -1
    for slot in range(first, first + _WAYS):
        if pending.keys[slot] == key:
            return
        overdue = free < 0 and pending.deadlines[slot] < clock
        if overdue or (not pending.keys[slot] and (free < 0 or pending.keys[free])):
            free = slot
    if free < 0:
        return
    pending.waiting += not pending.keys[free]
    pending.keys[free], pending.classes[free] = key, len(opinions)
    pending.held_at[free] = learned
    due_in = delay * clock / max(learned, 1)
    pending.deadlines[free] = clock + int(2 * due_in) + _PATIENCE[free - first]
    for c in range(len(opinions)):
        store(pending.opinions[free], c * LANES, load(opinions, c * LANES))


@kernel
def release(pending: Pending, row: int, learned: int) -> int:
    """Free the slot with the opinions on the row, and give it, or -1. It lasts until a `hold`."""
    key = serve(pending.tickets, row)
    first = _bucket(pending, key)
    for slot in range(first, first + _WAYS):
        if pending.keys[slot] == key:
            pending.keys[slot] = 0
            pending.waiting -= 1
            pending.matches += 1
            surplus = learned - pending.held_at[slot] - pending.delay
            pending.delay += surplus / min(pending.matches, _DELAY_HORIZON)
            return slot
    return -1
