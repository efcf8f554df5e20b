"""Leaving a concept, and finding that an old one is back.

After a reset, every stored concept is on trial against the instances since the forgetting point.
That includes the one just left, so a false alarm is undone.
"""

import math

import numpy as np

from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax, copy_into
from driftline.learners.mrl.change import chance_rate, review_reset, surprise
from driftline.learners.mrl.memory import Memory, forget
from driftline.learners.mrl.relevance import contrast_small
from driftline.learners.mrl.repository import open_concept, shelve
from driftline.learners.mrl.window import admit, slot_at, vote
from driftline.learners.parts.neighbours import fetch, holds, put, remove

_SMALLEST_CONCEPT = 10
_LONGEST_TRIAL = 100
_MATCH, _MISMATCH, _JUST_LEFT = 2.5, -5.0, -1.0
"""Support, in nats, that ends a trial either way; and where the concept just left starts."""


@inlined
def _refill_small(memory: Memory) -> None:
    """Rebuild the small window, and its weights, from the newest instances of the large one."""
    small, large, row = memory.small, memory.large, memory.row
    for slot in range(small.examples.end):
        remove(small.examples, slot)
    small.relevance.fill(0)
    small.examples.weights.fill(1)
    for age in range(small.capacity - 1, -1, -1):
        slot = slot_at(large, age)
        if holds(large.examples, slot):
            fetch(large.examples, slot, row)
            vote(small, memory.scaler, row, memory.seen)
            contrast_small(small, memory.scaler, row, np.int64(large.examples.labels[slot]).item())
            admit(small, row, large.examples.labels[slot], large.born[slot])


@inlined
def _store_concept(memory: Memory, point: int) -> None:
    large, repository, size = memory.large, memory.repository, 0
    for slot in range(large.examples.end):
        size += holds(large.examples, slot) and large.born[slot] < point
    if size >= _SMALLEST_CONCEPT:
        if not memory.concept:
            memory.concept = repository.concepts = repository.concepts + 1
        memory.left = shelve(repository, memory.concept, large, point, memory.change.stable_rate)
        repository.support[memory.left] = _JUST_LEFT


@inlined
def _reset(memory: Memory) -> None:
    """Move what came before the forgetting point to the repository, and open the trials."""
    large, repository, point = memory.large, memory.repository, memory.change.forgetting_point
    for shelf in range(len(repository.support)):
        repository.support[shelf] = 0 if repository.numbers[shelf] else -math.inf
    _store_concept(memory, point)
    for slot in range(large.examples.end):
        if large.born[slot] < point:
            forget(memory, slot)
    for feature in range(len(large.relevance)):
        large.relevance[feature] = (large.relevance[feature] + 1) / 2
    memory.concept, memory.reset_at, memory.judged = 0, memory.seen, point
    memory.change.observed, memory.change.indicator = 0, 0.0


@inlined
def _try_concept(memory: Memory, shelf: int) -> None:
    """Add the support of the instances that a concept has not been tried on."""
    small, repository, reader = memory.small, memory.repository, memory.repository.reader
    since, rate = memory.judged, repository.rates[shelf]
    if shelf == memory.left:
        since = max(since, memory.reset_at)
    else:
        # A concept that was never learned well would match anything.
        rate = min(rate, chance_rate(len(memory.members)) / 2)
    open_concept(repository, shelf)
    reader.sharpness = memory.large.sharpness
    for slot in range(small.examples.end):
        if holds(small.examples, slot) and small.born[slot] >= since:
            fetch(small.examples, slot, memory.row)
            vote(reader, memory.scaler, memory.row, memory.seen)
            missed = argmax(reader.proba) != small.examples.labels[slot]
            repository.support[shelf] -= surprise(missed, rate)


@inlined
def _stake(memory: Memory, shelf: int) -> float:
    """The further evidence that a large concept needs: a mistake about it lasts longer."""
    return 1.5 * math.log(max(memory.repository.sizes[shelf] / memory.small.capacity - 1, 1.0))


@inlined
def _match(memory: Memory) -> int:
    """Go on with the trials, and give the shelf of a concept that is back, or -1.

    The concept just left has the benefit of the doubt: no other is recalled while it gains support.
    """
    support, left = memory.repository.support, memory.left
    out_of_time = memory.seen - memory.reset_at > _LONGEST_TRIAL
    for shelf in range(len(support)):
        if support[shelf] == -math.inf:
            continue
        _try_concept(memory, shelf)
        if support[shelf] < _MISMATCH - _stake(memory, shelf):
            support[shelf] = -math.inf
            if shelf == left:
                review_reset(memory.change, True)
    memory.judged = memory.seen
    if left >= 0 and support[left] > _JUST_LEFT:
        return left if support[left] > _MATCH or out_of_time else -1
    if out_of_time:
        support.fill(-math.inf)
    best = argmax(support)
    return best if support[best] > _MATCH + _stake(memory, best) else -1


@inlined
def _recall(memory: Memory, shelf: int) -> None:
    """Put a concept's instances into the empty slots of the large window, behind the new ones."""
    large, repository, change, taken = memory.large, memory.repository, memory.change, 0
    open_concept(repository, shelf)
    for age in range(large.capacity):
        slot = slot_at(large, age)
        if taken < repository.sizes[shelf] and not holds(large.examples, slot):
            fetch(repository.reader.examples, taken, memory.row)
            put(large.examples, slot, memory.row, repository.labels[shelf, taken])
            memory.members[repository.labels[shelf, taken]] += 1
            large.born[slot], memory.evidence[slot] = memory.seen - 1 - age, 0
            taken += 1
    copy_into(large.relevance, repository.relevance[shelf])
    change.predicted, change.observed, change.indicator = repository.rates[shelf], taken, 0.0
    repository.support.fill(-math.inf)
    memory.concept = repository.numbers[shelf]
    if shelf == memory.left:
        review_reset(change, False)
    else:
        memory.recalls, memory.recalled = memory.recalls + 1, memory.concept


@inlined
def on_trial(memory: Memory) -> bool:
    support = memory.repository.support
    return bool(support[argmax(support)] > -math.inf)


@kernel
def revise_concept(memory: Memory, changed: bool) -> None:
    """Reset the windows if the concept has `changed`; otherwise go on with the trials."""
    shelf = -1
    if changed:
        _reset(memory)
    else:
        shelf = _match(memory)
    if shelf >= 0:
        _recall(memory, shelf)
    if changed or shelf >= 0:
        _refill_small(memory)
