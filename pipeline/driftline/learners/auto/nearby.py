"""Votes of the stored examples near a row. Approximate kNN: the nearest in each of 16 buckets."""

import numpy as np

from driftline.kernels.arrays import F32, F64
from driftline.kernels.compiler import kernel
from driftline.kernels.simd import LANES, smallest, splat, store
from driftline.kernels.state import State, scratch
from driftline.learners.auto.memory import ExampleMemory
from driftline.learners.parts.neighbours import measure, nearest_in_buckets
from driftline.learners.parts.scaling import Scaler

_TINY = 1e-6
"""Added to distances, so that an exact match has a finite weight."""
_LATEST, _AGEING = 32, 0.95
_MOST_FEATURES, _COVERED = 24, 0.95
"""Features are taken until they hold this part of all importance."""
_FEATURES_A_PASS = 4
"""`measure` takes as long over fewer."""
_LEAST_WEIGHT = 0.1
"""What a feature that no tree uses counts for, where the average feature has one more."""


class NeighbourVotes(State):
    starts: F32 = scratch()
    closeness: F32 = scratch()
    """By bucket: its nearest slot less its number, and the overall least distance over its own."""
    broad: F32 = scratch()
    """By class, the votes of all buckets."""
    sharp: F32 = scratch()
    """The same, with most of the weight on the very nearest."""
    latest: F32 = scratch()
    """The votes of the latest examples alone."""

    def grow(self, classes: int) -> None:
        self.starts, self.closeness = np.zeros((2, LANES), np.float32)
        self.broad, self.sharp, self.latest = np.zeros((3, classes), np.float32)


@kernel
def ask_nearby(nearby: NeighbourVotes, memory: ExampleMemory, scaler: Scaler, x: F64) -> None:
    examples = memory.examples
    measure(examples, scaler, x)
    best, starts = nearest_in_buckets(examples, 0, LANES)
    closest = smallest(best) + _TINY
    store(nearby.starts, 0, starts)
    store(nearby.closeness, 0, splat(closest) / (best + splat(_TINY)))
    for c in range(len(nearby.broad)):
        nearby.broad[c] = nearby.sharp[c] = nearby.latest[c] = 0
    for bucket in range(LANES):
        label = examples.labels[int(nearby.starts[bucket]) + bucket]
        nearby.broad[label] += nearby.closeness[bucket]
        nearby.sharp[label] += nearby.closeness[bucket] ** 8
    slot, recency = memory.seen % memory.recent, 1.0
    for _ in range(min(_LATEST, memory.seen)):
        slot, recency = (slot or memory.recent) - 1, recency * _AGEING
        closeness = closest / (examples.distances[slot] + _TINY)
        nearby.latest[examples.labels[slot]] += np.float32(recency * closeness**4)


@kernel
def weigh_features(weights: F32, importance: F64) -> None:
    """Measure distance along the features that trees split on, and no more than two dozen."""
    whole = 1e-30
    for j in range(len(weights)):
        whole += importance[j]
        weights[j] = 0
    covered = 0.0
    for taken in range(min(len(weights), _MOST_FEATURES)):
        if taken % _FEATURES_A_PASS == 0 and covered > _COVERED * whole:
            return
        best = -1
        for j in range(len(weights)):
            if weights[j] == 0 and (best < 0 or importance[j] > importance[best]):
                best = j
        weights[best] = _LEAST_WEIGHT + importance[best] / whole * len(weights)
        covered += importance[best]
