"""The long memory: a weighted sample of the stream, in random order, at two bytes a cell.

A number is kept as its distance from the feature's origin, rounded to a bfloat16, and coded as an
integer of the same order. That is as fine as 256 bins, and never needs fitting again, whatever a
feature's scale or drift. A category keeps its code.

Once the memory is full a new example replaces a random one, so age thins the examples gradually.
"""

import math

import numpy as np

from driftline.kernels.arrays import F32, F64, I64, Flags, I16x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, below, uniform
from driftline.kernels.simd import LANES
from driftline.kernels.state import State, scratch
from driftline.learners.parts.scaling import Scaler

MISSING = 2**15 - 1
"""The code of a missing value. It is above all others, so it fails a tree's every test."""
_FEWEST_SLOTS, _MOST_SLOTS, _MOST_BYTES = 2048, 2**17, 12 * 2**20
_PADDING = 32
"""Spare cells after each feature keep the cells of one example out of each other's cache sets."""
_FAR_FROM_ZERO = 4.0
"""In standard deviations. Nearer features keep zero as their origin, where codes are finest."""
_HARD = 0.3
"""An example with this error is always kept, and an easier one in proportion to its error."""
_LEAST_CHANCE, _PLENTY = 1 / 16, 8192
"""The easiest examples are thinned to this share, as the stream grows well past so many."""


class LongMemory(State):
    codes: I16x2
    """By feature, then by slot."""
    targets: F32
    weights: F32
    """By slot, how many examples of the stream it stands for. Zero from `size` on."""
    origins: F64
    """By feature. NaN until it has had a value."""
    size: int
    seen: int
    random: Random
    most_slots: int = scratch()
    row: F64 = scratch()
    """The codes of the row in hand."""

    def grow(self, width: int, outputs: int) -> None:
        """Double the slots if they are full. More features or outputs may leave room for fewer."""
        affordable = _MOST_BYTES // (2 * width + 4 * outputs + 8) // LANES * LANES
        self.most_slots = min(_MOST_SLOTS, affordable)
        slots = len(self.targets) * (2 if self.size == len(self.targets) else 1)
        slots = min(max(slots, _FEWEST_SLOTS), self.most_slots)
        if self.codes.shape != (width, slots + _PADDING):
            self.codes = grown(self.codes[:, :slots], (width, slots + _PADDING), MISSING)
            self.targets = grown(self.targets[:slots], slots)
            self.weights = grown(self.weights[:slots], slots)
        self.size, self.row = min(self.size, slots), np.zeros(width)
        self.origins = grown(self.origins, width, np.nan)

    def keep_features(self, kept: I64) -> None:
        self.codes, self.origins = self.codes[kept], self.origins[kept]


@inlined
def is_cramped(memory: LongMemory) -> bool:
    return memory.size == len(memory.targets) < memory.most_slots


@kernel
def set_origins(memory: LongMemory, scaler: Scaler, x: F64) -> None:
    """Of the features that have their first value in `x`, which `scaler` has seen."""
    for j in range(len(x)):
        if math.isnan(memory.origins[j]) and not math.isnan(x[j]):
            is_far = scaler.mean[j] ** 2 > _FAR_FROM_ZERO**2 * scaler.variance[j]
            memory.origins[j] = scaler.mean[j] if is_far else 0.0


@kernel
def code_row(memory: LongMemory, categorical: Flags, x: F64) -> None:
    row, origins = memory.row, memory.origins
    for j in range(len(x)):
        distance = np.float32(x[j] - origins[j])
        bits = np.float32(distance).view(np.int32)
        magnitude = ((bits & 0x7FFFFFFF) + 0x8000) >> 16
        code = x[j] if categorical[j] else (-magnitude if bits < 0 else magnitude)
        row[j] = MISSING if math.isnan(distance) else code


@kernel
def offer(memory: LongMemory, target: float, error: float) -> int:
    """Perhaps keep the row in hand. Gives its slot, or -1.

    While the memory grows, the example that had the slot moves to the end, as in Fisher and
    Yates's shuffle. So a rare class is kept whole, and reaches further back the rarer it is.
    """
    memory.seen += 1
    chance = min(1.0, max(error / _HARD, _LEAST_CHANCE, _PLENTY / memory.seen))
    if uniform(memory.random) >= chance:
        return -1
    codes, last = memory.codes, memory.size
    memory.size = min(last + 1, len(memory.targets))
    slot = below(memory.random, memory.size)
    if last < memory.size:
        for j in range(len(codes)):
            codes[j, last] = codes[j, slot]
        memory.targets[last], memory.weights[last] = memory.targets[slot], memory.weights[slot]
    for j in range(len(codes)):
        codes[j, slot] = memory.row[j]
    memory.targets[slot], memory.weights[slot] = target, 1 / chance
    return slot


@inlined
def recall(memory: LongMemory, slot: int) -> None:
    """Take a stored example in hand."""
    row, codes = memory.row, memory.codes
    for j in range(len(row)):
        row[j] = codes[j, np.uint32(slot)]
