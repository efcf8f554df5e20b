"""Description items: conjunctions of literals `low < feature <= high`, each for one class.

A category is the interval around its code. The table has blocks of `capacity` rows: the active
items, then drafts, then stored contexts. The active ones are indexed both ways by bit sets: by
feature, to match an example against all items at once, and by the examples that each one covers.
"""

import numpy as np

from driftline.kernels.arrays import F32, I16, I32, U8, U64, F32x2, I16x2, U64x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import copy_into
from driftline.kernels.simd import WORD, greater, less, lowest_bit
from driftline.kernels.state import State
from driftline.learners.flora.window import FloraWindow
from driftline.learners.parts.bits import NONE, ONE, bit, put, shared
from driftline.learners.parts.tables import extended

FREE, POTENTIAL, ACCEPTED = range(3)
"""An item's status. The accepted items of the default class are NDES, and the others ADES."""
ACTIVE_BLOCK, DRAFT_BLOCK, SPARE_BLOCK, FIRST_CONTEXT_BLOCK = range(4)

_ROW_FIELDS = ("status", "label", "length", "weight", "squared_errors", "feature", "low", "high")


class Items(State):
    capacity: int
    blocks: int

    status: U8
    label: I16
    length: I16
    weight: F32
    """The strength of the item's vote."""
    squared_errors: F32
    """The faded sum of its squared errors: the larger, the less one example moves the weight."""
    feature: I16x2
    low: F32x2
    high: F32x2

    hits: I32
    """Examples of its own class that an active item covers: the paper's AP, NN or PP."""
    matches: I32
    cover: U64x2
    used: U64
    accepted: U64
    testing: U64x2
    """For each feature, the items that have a literal on it, with these bounds:"""
    lows: F32x2
    highs: F32x2


def new_items(blocks: int, literals: int) -> Items:
    bounds = np.zeros((0, literals), np.float32)
    return Items(blocks=blocks, feature=bounds, low=bounds, high=bounds)


def grow_items(items: Items, capacity: int, features: int, window_words: int) -> None:
    if capacity > items.capacity:
        for name in _ROW_FIELDS:
            rows = getattr(items, name)
            rest = rows.shape[1:]
            blocks = rows.reshape(items.blocks, items.capacity, *rest)
            setattr(items, name, grown(blocks, (items.blocks, capacity, *rest)).reshape(-1, *rest))
        items.capacity = capacity
        items.grow_rows(capacity, "hits", "matches")
        items.cover = grown(items.cover, (capacity, window_words))
        items.grow_rows(capacity // WORD, "used", "accepted")
    items.testing = extended(items.testing, (features, capacity // WORD))
    items.lows = extended(items.lows, (features, capacity))
    items.highs = extended(items.highs, (features, capacity))


@inlined
def match(items: Items, example: F32, matched: U64) -> None:
    """Find the active items whose every literal holds for `example`."""
    testing, lows, highs = items.testing, items.lows, items.highs
    for word in range(len(matched)):
        left = items.used[word]
        for feature in range(len(example)):
            tested = testing[feature, word]
            if tested:
                value = example[feature]
                holds = less(lows[feature], word, value) & ~less(highs[feature], word, value)
                left &= holds | ~tested
        matched[word] = left


@inlined
def note_matches(items: Items, matched: U64, slot: int) -> None:
    """Add a new example to the covers of the items that match it."""
    cover, column = items.cover, slot >> 6
    if slot % WORD == 0:
        for item in range(items.capacity):
            cover[item, column] = NONE
    for word in range(len(matched)):
        left = matched[word]
        while left:
            cover[word * WORD + lowest_bit(left), column] |= bit(slot)
            left &= left - ONE


@inlined
def covered_in_word(items: Items, row: int, window: FloraWindow, word: int) -> np.uint64:
    left: np.uint64 = window.live[word]
    for i in range(items.length[row]):
        values = window.values[items.feature[row, i]]
        left &= greater(values, word, items.low[row, i])
        left &= ~greater(values, word, items.high[row, i])
    return left


@kernel
def find_cover(items: Items, row: int, window: FloraWindow, cover: U64) -> None:
    for word in range(len(cover)):
        cover[word] = covered_in_word(items, row, window, word) if window.live[word] else NONE


@inlined
def recount(items: Items, item: int, window: FloraWindow) -> None:
    items.hits[item] = shared(items.cover[item], window.of_class[items.label[item]])
    items.matches[item] = shared(items.cover[item], window.live)


@inlined
def set_status(items: Items, item: int, status: int) -> None:
    items.status[item] = status
    put(items.accepted, item, status == ACCEPTED)


@inlined
def draft_row(items: Items) -> int:
    return DRAFT_BLOCK * items.capacity


@inlined
def add_literal(items: Items, row: int, feature: int, low: np.float32, high: np.float32) -> None:
    """Add a literal, or narrow the one that the item has on this feature."""
    for i in range(items.length[row]):
        if items.feature[row, i] == feature:
            items.low[row, i] = max(items.low[row, i], low)
            items.high[row, i] = min(items.high[row, i], high)
            return
    end = items.length[row]
    items.feature[row, end], items.low[row, end], items.high[row, end] = feature, low, high
    items.length[row] += 1


@inlined
def holds(items: Items, row: int, literal: int, value: float) -> bool:
    return bool(items.low[row, literal] < value <= items.high[row, literal])


@kernel
def copy_item(items: Items, source: int, target: int) -> None:
    items.status[target], items.label[target] = items.status[source], items.label[source]
    items.weight[target] = items.weight[source]
    items.squared_errors[target] = items.squared_errors[source]
    items.length[target] = items.length[source]
    for i in range(items.length[source]):
        items.feature[target, i] = items.feature[source, i]
        items.low[target, i], items.high[target, i] = items.low[source, i], items.high[source, i]


@kernel
def remove(items: Items, item: int) -> None:
    for i in range(items.length[item]):
        put(items.testing[items.feature[item, i]], item, False)
    put(items.used, item, False)
    set_status(items, item, FREE)
    items.length[item] = 0


@kernel
def install(items: Items, row: int, item: int, window: FloraWindow, cover: U64) -> None:
    """Put a draft or a stored item, which covers `cover`, in the place of an active item."""
    remove(items, item)
    copy_item(items, row, item)
    for i in range(items.length[item]):
        feature = items.feature[item, i]
        put(items.testing[feature], item, True)
        items.lows[feature, item] = items.low[item, i]
        items.highs[feature, item] = items.high[item, i]
    put(items.used, item, True)
    set_status(items, item, items.status[row])
    copy_into(items.cover[item], cover)
    recount(items, item, window)


@kernel
def weakest(items: Items) -> int:
    """A free place, or else the item that contributes least."""
    for word in range(len(items.used)):
        if ~items.used[word]:
            return word * WORD + int(lowest_bit(~items.used[word]))
    choice, least = 0, np.inf
    for item in range(items.capacity):
        value = items.weight[item] ** 2 * items.squared_errors[item]
        if items.status[item] == POTENTIAL:
            value *= 0.1
        if value < least:
            choice, least = item, value
    return choice
