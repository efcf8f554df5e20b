"""A window of instances, and how it reads a new one: by the vote of the instances near it."""

import numpy as np

from driftline.kernels.arrays import F32, F64, I64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import whole_lanes
from driftline.kernels.state import State
from driftline.learners.parts.neighbours import Examples, measure, new_examples, put
from driftline.learners.parts.scaling import Scaler
from driftline.learners.parts.vicinity import gather, new_stripes

_FIRST_SHARPNESS, _LEAST_SHARPNESS, _MOST_SHARPNESS = 4.0, 0.5, 40.0
_FIRST_RECENCY, _MOST_RECENCY = 1.0, 16.0
_MIDDLE_AGE = 0.06
"""An instance counts as half old once this share of a window has come after it."""
_LEARNING_RATE = 0.3


class Window(State):
    """A ring of instances. A neighbour's say falls with its distance and with its age."""

    examples: Examples
    capacity: int
    hand: int
    """The slot that is filled next."""
    born: I64
    """For each slot, how many instances had come before it."""
    k: int
    sharpness: float
    recency: float
    relevance: F64
    """What the window has learned of each feature, from which its weights follow."""
    stripes: F32
    proba: F64
    spread: float
    """From the nearest to the furthest neighbour of the last `vote`."""
    found: int
    """How many neighbours that was. The arrays below have a cell for each."""
    remoteness: F32
    ages: F32
    says: F32
    pulls: F32
    """How much the vote would gain if the neighbour were further away."""
    picked: F32x2


def new_window(capacity: int, k: int) -> Window:
    room = whole_lanes(min(3 * k, capacity))
    examples = new_examples(capacity, room)
    return Window(
        examples=examples,
        capacity=capacity,
        born=np.zeros(len(examples.labels), np.int64),
        k=k,
        sharpness=_FIRST_SHARPNESS,
        recency=_FIRST_RECENCY,
        stripes=new_stripes(k),
        **{name: np.zeros(room, np.float32) for name in ("remoteness", "ages", "says", "pulls")},
    )


def grow_window(window: Window, width: int, classes: int, relevance: float) -> None:
    if width > len(window.relevance):
        window.examples.grow(width)
        window.picked = np.zeros((width, len(window.pulls)), np.float32)
        window.relevance = grown(window.relevance, width, relevance)
    window.proba = np.zeros(classes)


@inlined
def advance(window: Window) -> None:
    window.hand = window.hand + 1 if window.hand + 1 < window.capacity else 0


@inlined
def slot_at(window: Window, age: int) -> int:
    """The slot that was filled `age` turns before the last one."""
    return (window.hand - 1 - age) % window.capacity


@inlined
def admit(window: Window, x: F64, y: int, born: int) -> None:
    put(window.examples, window.hand, x, y)
    window.born[window.hand] = born
    advance(window)


@inlined
def neighbour_label(window: Window, i: int) -> int:
    label: int = window.examples.labels[np.uint32(window.examples.nearest[i])]
    return label


@inlined
def _fade(amount: np.float32) -> np.float32:
    """Close to `exp(-amount)`, in arithmetic that vectorises."""
    share = np.float32(1) / (np.float32(1) + amount * np.float32(1 / 8))
    share *= share
    share *= share
    return share * share


@inlined
def _find_neighbours(window: Window) -> int:
    examples = window.examples
    if window.k < window.capacity:
        return gather(examples, window.k, window.stripes)
    found = 0
    for slot in range(examples.end):
        examples.nearest[found] = slot
        found += int(examples.vacancy[slot] == 0)
    return found


@kernel
def vote(window: Window, scaler: Scaler, x: F64, now: int) -> None:
    """Fill `proba` with the window's reading of `x`; all zero if it is empty."""
    examples, remoteness, ages, says = window.examples, window.remoteness, window.ages, window.says
    measure(examples, scaler, x)
    found = window.found = _find_neighbours(window)
    first, last = np.float32(np.inf), np.float32(0)
    for i in range(found):
        slot = np.uint32(examples.nearest[i])
        remoteness[i], ages[i] = examples.distances[slot], now - 1 - window.born[slot]
        first, last = min(first, remoteness[i]), max(last, remoteness[i])
    window.spread = float(last - first) + 1e-12
    scale, middle = np.float32(1 / window.spread), np.float32(window.capacity * _MIDDLE_AGE)
    sharpness, recency = np.float32(window.sharpness), np.float32(window.recency)
    for i in range(found):
        remoteness[i] = np.sqrt((remoteness[i] - first) * scale)
        ages[i] /= ages[i] + middle
        says[i] = _fade(sharpness * remoteness[i] + recency * ages[i])
    said = np.float32(0)
    for i in range(found):
        said += says[i]
    window.proba.fill(0)
    for i in range(found):
        says[i] /= said
        window.proba[np.uint32(neighbour_label(window, i))] += says[i]


@inlined
def is_split(window: Window, y: int) -> bool:
    """Whether some of the vote went to `y` and some did not. Only then is there a lesson."""
    return bool(1e-6 < window.proba[y] < 1 - 1e-4)


@kernel
def tune_vote(window: Window, y: int) -> None:
    """Move `sharpness` and `recency` a step down the gradient of the vote's squared error."""
    share, by_distance, by_age = window.proba[y], 0.0, 0.0
    for i in range(window.found):
        agrees = neighbour_label(window, i) == y
        window.pulls[i] = window.says[i] * (share - agrees) * 2 * (1 - share)
        by_distance += window.pulls[i] * window.remoteness[i]
        by_age += window.pulls[i] * window.ages[i]
    sharpness = window.sharpness + _LEARNING_RATE * by_distance
    window.sharpness = min(max(sharpness, _LEAST_SHARPNESS), _MOST_SHARPNESS)
    window.recency = min(max(window.recency + _LEARNING_RATE * by_age, 0.0), _MOST_RECENCY)
