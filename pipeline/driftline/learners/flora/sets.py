"""Which of ADES, NDES and PDES an item belongs to.

The paper moves items as it counts each example in and out. Here an item's counters are the sizes
of bit sets, and its set follows from its counters, so one review does all of those moves.
"""

from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax, wilson
from driftline.learners.flora.items import (
    ACCEPTED,
    FREE,
    POTENTIAL,
    Items,
    recount,
    remove,
    set_status,
)
from driftline.learners.flora.state import FloraState
from driftline.learners.parts.bits import NONE, member_from, shared

FEW_EXAMPLES = 8
"""With fewer examples of a class in the window, an item's lack of support proves nothing."""
EVEN_SHARE = 0.2
"""Class frequencies lean this far toward even, or a run of one class would reject its items."""


@inlined
def exceeds(hits: float, trials: float, rate: float, z: float) -> bool:
    """Whether Wilson's interval lies wholly above `rate`, without taking its square root."""
    surplus = hits - trials * rate
    return surplus > 0 and surplus * surplus > z * z * trials * rate * (1 - rate)


@inlined
def judge(model: FloraState, label: int, hits: int, matches: int) -> int:
    """The status that these counters earn."""
    if hits == 0:
        return FREE
    if model.z == 0:
        allowed = model.tolerance * (1 - model.rate_low[label]) * matches
        return ACCEPTED if matches - hits <= allowed else POTENTIAL
    if exceeds(hits, matches, model.rate_high[label], model.z):
        return ACCEPTED
    if exceeds(matches - hits, matches, 1 - model.rate_low[label], model.z):
        return FREE
    return POTENTIAL


@kernel
def review(model: FloraState) -> None:
    """Bring every item's counters up to date, and move it to the set where it now belongs."""
    items, window = model.items, model.window
    for label in range(len(model.bias)):
        count = window.class_counts[label] + EVEN_SHARE * window.size / len(model.bias)
        interval = wilson(count, window.size * (1 + EVEN_SHARE), model.z)
        model.rate_low[label], model.rate_high[label] = interval
    model.default_class = argmax(window.class_counts)
    for item in range(items.capacity):
        if items.status[item] != FREE:
            recount(items, item, window)
            if items.hits[item] or window.class_counts[items.label[item]] >= FEW_EXAMPLES:
                _move(model, item)


@kernel
def review_as_published(model: FloraState) -> None:
    """A review with class frequencies from the whole stream, which keeps the sets minimal."""
    items, window = model.items, model.window
    for label in range(len(model.bias)):
        # As integers, the interval's product of two counts would overflow on a long stream.
        interval = wilson(float(model.class_totals[label]), float(model.learned), model.z)
        model.rate_low[label], model.rate_high[label] = interval
    for item in range(items.capacity):
        if items.status[item] != FREE:
            recount(items, item, window)
            if items.hits[item] == 0:
                _relabel(model, item)
            _move(model, item)
    _drop_subsumed(items)
    model.default_class = argmax(model.class_totals)
    _measure_ades(model)


@inlined
def _move(model: FloraState, item: int) -> None:
    items = model.items
    status = judge(model, items.label[item], items.hits[item], items.matches[item])
    if status == FREE:
        remove(items, item)
    elif status != items.status[item]:
        set_status(items, item, status)


@kernel
def _relabel(model: FloraState, item: int) -> None:
    """An item that has lost the last example of its class describes those that remain."""
    items, window = model.items, model.window
    for word in range(len(model.cover)):
        model.cover[word] = items.cover[item, word] & window.live[word]
    slot = member_from(model.cover, window.of_class[items.label[item]], 0)
    if slot >= 0:
        items.label[item] = window.labels[slot]
        recount(items, item, window)


@kernel
def subsumes(items: Items, general: int, special: int) -> bool:
    for i in range(items.length[general]):
        implied = False
        for j in range(items.length[special]):
            if items.feature[special, j] == items.feature[general, i]:
                implied = (
                    items.low[general, i] <= items.low[special, j]
                    and items.high[special, j] <= items.high[general, i]
                )
        if not implied:
            return False
    return True


@inlined
def _misses(items: Items, item: int) -> int:
    return int(items.matches[item] - items.hits[item])


@kernel
def _drop_subsumed(items: Items) -> None:
    """Drop an accepted item if a more general one of its class has no more counterexamples."""
    for general in range(items.capacity):
        if items.status[general] != ACCEPTED:
            continue
        for special in range(items.capacity):
            if (
                items.status[special] == ACCEPTED
                and special != general
                and items.label[special] == items.label[general]
                and _misses(items, general) <= _misses(items, special)
                and subsumes(items, general, special)
            ):
                remove(items, special)


@kernel
def _measure_ades(model: FloraState) -> None:
    """Find the paper's N and S: the examples that ADES covers, and its literals."""
    items, covered = model.items, model.cover
    covered[:] = NONE
    model.ades_literals = 0
    for item in range(items.capacity):
        if items.status[item] == ACCEPTED and items.label[item] != model.default_class:
            model.ades_literals += max(1, items.length[item])
            own = model.window.of_class[items.label[item]]
            for word in range(len(covered)):
                covered[word] |= items.cover[item, word] & own[word]
    model.coverage = shared(covered, model.window.live) / max(model.ades_literals, 1)
