"""How the `streams` preset finds an item for an example that was predicted badly.

Generalising one step at a time from whole examples needs thousands of items where features are
numeric. So an item starts too general, with no literal or with an accepted item's literals less
those that the example breaks, and then gains literals that exclude counterexamples.
"""

import math

import numpy as np

from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import below, popcount, uniform
from driftline.kernels.simd import WORD, greater, lowest_bit
from driftline.learners.flora.items import (
    ACCEPTED,
    add_literal,
    draft_row,
    find_cover,
    holds,
    install,
    weakest,
)
from driftline.learners.flora.sets import judge
from driftline.learners.flora.state import FloraState
from driftline.learners.flora.window import CEILING, FLOOR, MISSING
from driftline.learners.parts.bits import ONE, member_from, shared

LEAST_GAIN = 0.5
CUT_RANGE = 0.6
"""A threshold lies at most this share of the way from the counterexample to the example."""
DUPLICATE_OVERLAP = 0.9
FIRST_WEIGHT = 0.15
WEIGHT_FOR_LIFT = 0.4


@kernel
def search(model: FloraState, label: int) -> None:
    """Try to add an accepted item that covers the newest example."""
    items, window, draft = model.items, model.window, draft_row(model.items)
    _start_draft(model, label)
    find_cover(items, draft, window, model.cover)
    for _ in range(items.feature.shape[1] - items.length[draft]):
        if not _specialize(model, label):
            break
    hits, matches = shared(model.cover, window.of_class[label]), shared(model.cover, window.live)
    if items.length[draft] == 0 or judge(model, label, hits, matches) != ACCEPTED:
        return
    rate = (window.class_counts[label] + 1) / (window.size + 2)
    lift = _log_accuracy(hits, matches, rate) - math.log(rate)
    items.label[draft], items.status[draft] = label, ACCEPTED
    items.weight[draft], items.squared_errors[draft] = FIRST_WEIGHT + WEIGHT_FOR_LIFT * lift, 1
    place = _near_duplicate(model, label, matches)
    if place < 0:
        place = weakest(items)
    elif _is_better(model, place, hits, matches):
        items.weight[draft] = items.weight[place]
        items.squared_errors[draft] = items.squared_errors[place]
    else:
        return
    install(items, draft, place, window, model.cover)


@inlined
def _start_draft(model: FloraState, label: int) -> None:
    """The dropping-condition rule, on an item drawn at random; or else the empty item."""
    items, draft = model.items, draft_row(model.items)
    items.length[draft] = 0
    parent = below(model.random, items.capacity)
    if items.status[parent] != ACCEPTED or items.label[parent] != label:
        return
    dropped = below(model.random, items.length[parent])
    for i in range(items.length[parent]):
        feature = items.feature[parent, i]
        if i != dropped and holds(items, parent, i, model.example[feature]):
            add_literal(items, draft, feature, items.low[parent, i], items.high[parent, i])


@kernel
def _specialize(model: FloraState, label: int) -> bool:
    """Add the best of a few literals to the draft, by FOIL's gain, if one is worth it."""
    window, cover, own = model.window, model.cover, model.window.of_class[label]
    hits, matches = shared(cover, own), shared(cover, window.live)
    if hits == matches:
        return False
    rate = window.class_counts[label] / window.size
    before = _log_accuracy(hits, matches, rate)
    best, choice = LEAST_GAIN, (-1, FLOOR, CEILING)
    for _ in range(model.candidates):
        feature = _draw_feature(model)
        other = member_from(cover, own, below(model.random, len(window.labels)))
        values = window.values[feature]
        if values[other] == model.example[feature]:
            continue
        low, high = _separating_bounds(model, feature, values[other])
        hits = matches = 0
        for word in range(len(cover)):
            kept = cover[word] & greater(values, word, low) & ~greater(values, word, high)
            hits += popcount(kept & own[word])
            matches += popcount(kept)
        gain = hits * (_log_accuracy(hits, matches, rate) - before)
        if gain > best and hits > 0:
            best, choice = gain, (feature, low, high)
    feature, low, high = choice
    if feature < 0:
        return False
    values = window.values[feature]
    for word in range(len(cover)):
        cover[word] &= greater(values, word, low) & ~greater(values, word, high)
    add_literal(model.items, draft_row(model.items), feature, low, high)
    return True


@inlined
def _log_accuracy(hits: int, matches: int, rate: float) -> float:
    """Two pseudo-examples at the class's own rate keep a small cover from looking perfect."""
    return math.log((hits + 2 * rate) / (matches + 2))


@inlined
def _draw_feature(model: FloraState) -> int:
    """Often a feature that has proved useful, so that many irrelevant ones do little harm."""
    items = model.items
    item = below(model.random, 2 * items.capacity)
    if item < items.capacity and items.length[item]:
        return int(items.feature[item, 0])
    return below(model.random, len(model.example))


@inlined
def _separating_bounds(
    model: FloraState, feature: int, other: np.float32
) -> tuple[np.float32, np.float32]:
    """The bounds of a literal that holds for the newest example and not for the value `other`."""
    value = model.example[feature]
    if value == MISSING:
        return np.float32(-np.inf), FLOOR
    if model.categorical[feature]:
        return np.float32(value - 0.5), value
    if other == MISSING:
        return FLOOR, CEILING
    cut = np.float32(other + (value - other) * (0.01 + CUT_RANGE * uniform(model.random)))
    return (cut, CEILING) if other < value else (FLOOR, cut)


@inlined
def _near_duplicate(model: FloraState, label: int, matches: int) -> int:
    """An item that covers nearly the same examples as the draft, or -1."""
    items = model.items
    duplicate, closest = -1, DUPLICATE_OVERLAP
    for word in range(len(model.matched)):
        left = items.used[word]
        while left:
            item = word * WORD + lowest_bit(left)
            left &= left - ONE
            size = items.matches[item]
            if items.label[item] != label or min(size, matches) < closest * max(size, matches):
                continue
            both = shared(items.cover[item], model.cover)
            overlap = both / (matches + shared(items.cover[item], model.window.live) - both)
            if overlap > closest:
                duplicate, closest = item, overlap
    return duplicate


@inlined
def _is_better(model: FloraState, rival: int, hits: int, matches: int) -> bool:
    """Whether the draft makes fewer mistakes than `rival`; each literal counts as part of one."""
    items, window = model.items, model.window
    rival_hits = shared(items.cover[rival], window.of_class[items.label[rival]])
    rival_matches = shared(items.cover[rival], window.live)
    longer = items.length[draft_row(items)] - items.length[rival]
    return bool(2 * (hits - rival_hits) - (matches - rival_matches) > longer / 2)
