"""A window of instances, and its prediction: a weighted vote of the nearest ones."""

import numpy as np

from driftline.kernels.arrays import F32, F64, I64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import whole_lanes
from driftline.kernels.state import State, scratch
from driftline.learners.parts.neighbours import (
    Examples,
    measure,
    new_examples,
    put,
    search,
    sort_nearest,
)
from driftline.learners.parts.scaling import Scaler

_FIRST_SHARPNESS, _LEAST_SHARPNESS, _MOST_SHARPNESS = 4.0, 0.5, 40.0
_FIRST_RECENCY, _MOST_RECENCY = 1.0, 16.0
_HALF_AGE = 0.06
"""An instance counts as half old once this share of a window has come after it."""
_LEARNING_RATE = 0.3


class MrlWindow(State):
    """A ring of instances. A neighbour's vote falls with its distance and with its age."""

    examples: Examples
    capacity: int
    next_slot: int
    arrival: I64
    """For each slot, how many instances had come before it."""
    k: int
    sharpness: float
    recency: float
    relevance: F64
    """What the window has learned of each feature, from which its weights follow."""
    proba: F64 = scratch()
    spread: float = scratch()
    """From the nearest to the furthest neighbour of the last `vote`."""
    distances: F32 = scratch()
    """By neighbour, as are the arrays below: from 0 for the nearest to 1 for the furthest."""
    ages: F32 = scratch()
    votes: F32 = scratch()
    gradients: F32 = scratch()
    """How much the vote would gain if the neighbour were further away."""
    neighbour_cells: F32x2 = scratch()
    """The neighbours' cells, by feature."""


def new_window(capacity: int, k: int) -> MrlWindow:
    voters = whole_lanes(min(3 * k, capacity))
    examples = new_examples(capacity, k)
    return MrlWindow(
        examples=examples,
        capacity=capacity,
        arrival=np.zeros(len(examples.labels), np.int64),
        k=k,
        sharpness=_FIRST_SHARPNESS,
        recency=_FIRST_RECENCY,
        **{n: np.zeros(voters, np.float32) for n in ("distances", "ages", "votes", "gradients")},
    )


def grow_window(window: MrlWindow, width: int, classes: int, relevance: float) -> None:
    if width > len(window.relevance):
        window.examples.grow(width)
        window.neighbour_cells = np.zeros((width, len(window.gradients)), np.float32)
        window.relevance = grown(window.relevance, width, relevance)
    window.proba = np.zeros(classes)


@inlined
def advance(window: MrlWindow) -> None:
    window.next_slot = window.next_slot + 1 if window.next_slot + 1 < window.capacity else 0


@inlined
def slot_at(window: MrlWindow, age: int) -> int:
    """The slot that was filled `age` turns before the last one."""
    return (window.next_slot - 1 - age) % window.capacity


@inlined
def admit(window: MrlWindow, x: F64, y: int, arrival: int) -> None:
    put(window.examples, window.next_slot, x, y)
    window.arrival[window.next_slot] = arrival
    advance(window)


@inlined
def neighbour_label(window: MrlWindow, i: int) -> int:
    return int(window.examples.labels[np.uint32(window.examples.nearest[i])])


@inlined
def _fade(amount: np.float32) -> np.float32:
    """Close to `exp(-amount)`, in arithmetic that vectorises."""
    share = np.float32(1) / (np.float32(1) + amount * np.float32(1 / 8))
    share *= share
    share *= share
    return share * share


@kernel
def vote(window: MrlWindow, scaler: Scaler, x: F64, now: int) -> None:
    """Fill `proba` with the window's prediction for `x`; all zero if it is empty."""
    examples, distances, ages, votes = window.examples, window.distances, window.ages, window.votes
    measure(examples, scaler, x)
    search(examples, window.k)
    if examples.found > len(votes):
        sort_nearest(examples, len(votes))
    found = examples.found
    first, last = np.float32(np.inf), np.float32(0)
    for i in range(found):
        slot = np.uint32(examples.nearest[i])
        distances[i], ages[i] = examples.distances[slot], now - 1 - window.arrival[slot]
        first, last = min(first, distances[i]), max(last, distances[i])
    window.spread = float(last - first) + 1e-12
    scale, middle = np.float32(1 / window.spread), np.float32(window.capacity * _HALF_AGE)
    sharpness, recency = np.float32(window.sharpness), np.float32(window.recency)
    for i in range(found):
        distances[i] = np.sqrt((distances[i] - first) * scale)
        ages[i] /= ages[i] + middle
        votes[i] = _fade(sharpness * distances[i] + recency * ages[i])
    vote_sum = votes[:found].sum()
    window.proba.fill(0)
    for i in range(found):
        votes[i] /= vote_sum
        window.proba[np.uint32(neighbour_label(window, i))] += votes[i]


@inlined
def is_split(window: MrlWindow, y: int) -> bool:
    """Whether some of the vote went to `y` and some did not. Otherwise there is no gradient."""
    return bool(1e-6 < window.proba[y] < 1 - 1e-4)


@kernel
def tune_vote(window: MrlWindow, y: int) -> None:
    """Move `sharpness` and `recency` a step down the gradient of the vote's squared error."""
    share, by_distance, by_age = window.proba[y], 0.0, 0.0
    for i in range(window.examples.found):
        agrees = neighbour_label(window, i) == y
        window.gradients[i] = window.votes[i] * (share - agrees) * 2 * (1 - share)
        by_distance += window.gradients[i] * window.distances[i]
        by_age += window.gradients[i] * window.ages[i]
    sharpness = window.sharpness + _LEARNING_RATE * by_distance
    window.sharpness = min(max(sharpness, _LEAST_SHARPNESS), _MOST_SHARPNESS)
    window.recency = min(max(window.recency + _LEARNING_RATE * by_age, 0.0), _MOST_RECENCY)
