"""The paper's way to cover an example: the least generalisation of an item that stays sound."""

import numpy as np

from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import wilson
from driftline.learners.flora.items import (
    ACCEPTED,
    FREE,
    add_literal,
    draft_row,
    find_cover,
    holds,
    install,
    weakest,
)
from driftline.learners.flora.sets import judge, subsumes
from driftline.learners.flora.state import FloraState
from driftline.learners.flora.window import FLOOR, MISSING
from driftline.learners.parts.bits import has, shared


@kernel
def generalize(model: FloraState, slot: int) -> None:
    """See that an item of its class covers the example in `slot`."""
    items, window = model.items, model.window
    label, draft = window.labels[slot], draft_row(items)
    parent, best = -1, -np.inf
    for item in range(items.capacity):
        if items.status[item] == FREE or items.label[item] != label:
            continue
        if items.status[item] == ACCEPTED and has(items.cover[item], slot):
            return
        if items.status[item] == ACCEPTED or model.z > 0:
            merit = _merit(model, item, slot)
            if merit > best:
                parent, best = item, merit
    _draft(model, parent, slot)
    hits, matches = shared(model.cover, window.of_class[label]), shared(model.cover, window.live)
    items.label[draft], items.status[draft] = label, judge(model, label, hits, matches)
    items.weight[draft], items.squared_errors[draft] = 1, hits
    if items.status[draft] != FREE and (parent >= 0 or not _is_known(model, draft, slot)):
        install(items, draft, parent if parent >= 0 else weakest(items), window, model.cover)


@inlined
def _merit(model: FloraState, item: int, slot: int) -> float:
    """Fewest conditions lost comes first, then most examples covered. Unsound is -infinity."""
    items, window, label = model.items, model.window, model.items.label[item]
    _draft(model, item, slot)
    hits, matches = shared(model.cover, window.of_class[label]), shared(model.cover, window.live)
    lost = items.length[item] - items.length[draft_row(items)]
    if hits < matches and not _tolerates_counterexamples(model, item, hits, matches):
        return -np.inf
    return float(hits / (window.size + 1) - lost)


@inlined
def _tolerates_counterexamples(model: FloraState, parent: int, hits: int, matches: int) -> bool:
    """Whether a draft is still accepted, no weaker than its parent, and clear of NDES and PDES."""
    items, label = model.items, model.items.label[parent]
    if judge(model, label, hits, matches) != ACCEPTED:
        return False
    before = wilson(items.hits[parent], items.matches[parent], model.z)[0]
    if model.z > 0 and wilson(hits, matches, model.z)[0] < before:
        return False
    for item in range(items.capacity):
        same_set = item == parent or (items.status[item] == ACCEPTED and items.label[item] == label)
        if items.status[item] != FREE and not same_set and subsumes(items, draft_row(items), item):
            return False
    return True


@kernel
def _draft(model: FloraState, parent: int, slot: int) -> None:
    """Draft the least generalisation of `parent` that covers an example; or, for -1, itself."""
    items, values, draft = model.items, model.window.values, draft_row(model.items)
    items.length[draft] = 0
    for i in range(items.length[parent] if parent >= 0 else len(values)):
        feature = items.feature[parent, i] if parent >= 0 else i
        value = values[feature, slot]
        if value == MISSING or items.length[draft] == items.feature.shape[1]:
            continue
        low, high = np.nextafter(value, FLOOR), value
        if parent >= 0:
            if model.categorical[feature] and not holds(items, parent, i, value):
                continue
            low, high = min(low, items.low[parent, i]), max(high, items.high[parent, i])
        add_literal(items, draft, feature, low, high)
    find_cover(items, draft, model.window, model.cover)


@inlined
def _is_known(model: FloraState, draft: int, slot: int) -> bool:
    """Whether the example itself is an item already."""
    items = model.items
    for item in range(items.capacity):
        alike = items.status[item] != FREE and items.length[item] == items.length[draft]
        same = alike and items.label[item] == items.label[draft]
        if same and has(items.cover[item], slot):
            return True
    return False
