"""The window of trusted examples: a ring of slots, so that any set of examples is a bit set."""

import numpy as np

from driftline.kernels.arrays import F32, I16, I64, U64, F32x2, U64x2, grown
from driftline.kernels.compiler import inlined
from driftline.kernels.simd import WORD
from driftline.kernels.state import State
from driftline.learners.parts.bits import put
from driftline.learners.parts.tables import extended

MISSING = np.float32(-3e38)
"""Stands for a missing cell. It lies below every number, where only `is missing` matches it."""
FLOOR = np.float32(-2e38)
CEILING = np.float32(2e38)


class FloraWindow(State):
    limit: int
    size: int
    newest: int
    """The slot of the newest example."""
    values: F32x2
    """By feature, then slot."""
    labels: I16
    live: U64
    """The slots that hold an example which is not yet forgotten."""
    of_class: U64x2
    class_counts: I64


def new_window(limit: int) -> FloraWindow:
    # A spare word, so that the word which the ring enters never holds a live example.
    words = -(-limit // WORD) + 1
    return FloraWindow(
        limit=limit,
        newest=-1,
        labels=np.zeros(words * WORD, np.int16),
        live=np.zeros(words, np.uint64),
    )


def grow_window(window: FloraWindow, features: int, classes: int) -> None:
    window.values = extended(window.values, (features, len(window.labels)), MISSING)
    window.of_class = extended(window.of_class, (classes, len(window.live)))
    window.class_counts = grown(window.class_counts, classes)


@inlined
def slot_at(window: FloraWindow, age: int) -> int:
    """The slot of the example that came `age` before the newest."""
    slot = window.newest - age
    return slot if slot >= 0 else slot + len(window.labels)


@inlined
def append(window: FloraWindow, example: F32, label: int) -> int:
    slot = window.newest + 1 if window.newest + 1 < len(window.labels) else 0
    values = window.values
    for feature in range(len(example)):
        values[feature, slot] = example[feature]
    window.newest, window.labels[slot] = slot, label
    window.size += 1
    window.class_counts[label] += 1
    put(window.live, slot, True)
    put(window.of_class[label], slot, True)
    return slot


@inlined
def forget(window: FloraWindow, count: int) -> None:
    """Drop the oldest examples. The newest always stays."""
    for _ in range(min(count, window.size - 1)):
        window.size -= 1
        slot = slot_at(window, window.size)
        label = window.labels[slot]
        window.class_counts[label] -= 1
        put(window.live, slot, False)
        put(window.of_class[label], slot, False)
