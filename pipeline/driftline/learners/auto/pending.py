"""What the experts said of events whose labels have not come yet.

An event is known by a hash of its cells. The table is small, so under a long delay it holds a
sample. Its slots differ in how long they wait: the patient ones catch labels that come months
late, and the others cannot be clogged by events that never get one.
"""

import math

import numpy as np

from driftline.kernels.arrays import F64, I16, I64, F32x2, F32x3, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import mix
from driftline.kernels.state import State
from driftline.learners.parts.lanes import LANES, load, store

_PATIENCE = (2**8, 2**10, 2**13, 2**16, 2**19, 2**22, 2**25, 2**29)
"""For each slot of a bucket, the predictions after which a newcomer may take it."""
_WAYS = len(_PATIENCE)
_MOST_SLOTS, _FEWEST_SLOTS = 512, 128
_ROWS = 4096
"""Slots times classes, where the two limits allow it."""


class Pending(State):
    keys: I64
    """Zero for an empty slot."""
    deadlines: I64
    classes: I16
    """How many classes were known at the time."""
    opinions: F32x3
    """By slot, class and expert."""
    waiting: int
    clock: int
    last_key: int

    def grow(self, classes: int) -> None:
        if classes <= self.opinions.shape[1]:
            return
        room = max(2, 1 << (classes - 1).bit_length())
        slots = min(_MOST_SLOTS, max(_FEWEST_SLOTS, _ROWS // room))
        self.opinions = grown(self.opinions[:slots], (slots, room, LANES))
        for name in ("keys", "deadlines", "classes"):
            setattr(self, name, grown(getattr(self, name)[:slots], slots))
        self.waiting = int(np.count_nonzero(self.keys))


@inlined
def _key_of(x: F64) -> int:
    """Missing cells leave no mark, so a row keeps its key when fields are added."""
    key = 0
    for j in range(len(x)):
        if not math.isnan(x[j]):
            key ^= mix(np.float64(x[j] + 0.0).view(np.int64) ^ mix(j + 1))  # type: ignore[arg-type]
    return key | 1 << 62


@inlined
def _bucket(pending: Pending, key: int) -> int:
    return (key * _WAYS) & (len(pending.keys) - 1)


@kernel
def hold(pending: Pending, x: F64, opinions: F32x2) -> None:
    """Keep the opinions on `x`, unless earlier ones are kept or there is no room."""
    key = _key_of(x)
    pending.clock += key != pending.last_key
    pending.last_key = key
    first, free = _bucket(pending, key), -1
    for slot in range(first + _WAYS - 1, first - 1, -1):
        if pending.keys[slot] == key:
            return
        if not pending.keys[slot] or pending.deadlines[slot] < pending.clock:
            free = slot if free < 0 or pending.keys[free] or not pending.keys[slot] else free
    if free < 0:
        return
    pending.waiting += not pending.keys[free]
    pending.keys[free], pending.classes[free] = key, len(opinions)
    pending.deadlines[free] = pending.clock + _PATIENCE[free - first]
    for c in range(len(opinions)):
        store(pending.opinions[free], c * LANES, load(opinions, c * LANES))


@kernel
def release(pending: Pending, x: F64) -> int:
    """The slot that held the opinions on `x`, good until the next `hold`; or -1."""
    key = _key_of(x)
    first = _bucket(pending, key)
    for slot in range(first, first + _WAYS):
        if pending.keys[slot] == key:
            pending.keys[slot] = 0
            pending.waiting -= 1
            return slot
    return -1
