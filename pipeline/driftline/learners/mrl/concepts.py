"""Leaving a concept, and finding that an old one is back.

After a reset, every stored concept is on trial against the instances since the forgetting point.
That includes the one just left, so a false alarm is undone.
"""

import math

import numpy as np

from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax, copy_into
from driftline.learners.mrl.change import chance_rate, log_likelihood_ratio, review_reset
from driftline.learners.mrl.relevance import contrast_small
from driftline.learners.mrl.repository import load_candidate, store_concept
from driftline.learners.mrl.state import MrlState, forget
from driftline.learners.mrl.window import admit, slot_at, vote
from driftline.learners.parts.neighbours import fetch, holds, put, remove

_SMALLEST_CONCEPT = 10
_LONGEST_TRIAL = 100
_MATCH, _MISMATCH, _JUST_LEFT = 2.5, -5.0, -1.0
"""Support, in nats, that ends a trial either way; and where the concept just left starts."""


@inlined
def _refill_small(state: MrlState) -> None:
    """Rebuild the small window, and its weights, from the newest instances of the large one."""
    small, large, row = state.small, state.large, state.row
    for slot in range(small.examples.end):
        remove(small.examples, slot)
    small.relevance.fill(0)
    small.examples.weights.fill(1)
    for age in range(small.capacity - 1, -1, -1):
        slot = slot_at(large, age)
        if holds(large.examples, slot):
            fetch(large.examples, slot, row)
            vote(small, state.scaler, row, state.seen)
            contrast_small(small, state.scaler, row, np.int64(large.examples.labels[slot]).item())
            admit(small, row, large.examples.labels[slot], large.arrival[slot])


@inlined
def _store_current(state: MrlState, point: int) -> None:
    large, repository, size = state.large, state.repository, 0
    for slot in range(large.examples.end):
        size += holds(large.examples, slot) and large.arrival[slot] < point
    if size >= _SMALLEST_CONCEPT:
        if not state.concept:
            state.concept = repository.concepts = repository.concepts + 1
        rate = state.change.stable_rate
        state.left = store_concept(repository, state.concept, large, point, rate)
        repository.support[state.left] = _JUST_LEFT


@inlined
def _reset(state: MrlState) -> None:
    """Move what came before the forgetting point to the repository, and open the trials."""
    large, repository, point = state.large, state.repository, state.change.forgetting_point
    for entry in range(len(repository.support)):
        repository.support[entry] = 0 if repository.numbers[entry] else -math.inf
    _store_current(state, point)
    for slot in range(large.examples.end):
        if large.arrival[slot] < point:
            forget(state, slot)
    for feature in range(len(large.relevance)):
        large.relevance[feature] = (large.relevance[feature] + 1) / 2
    state.concept, state.reset_at, state.judged = 0, state.seen, point
    state.change.observed, state.change.indicator = 0, 0.0


@inlined
def _try_concept(state: MrlState, entry: int) -> None:
    """Add the support of the instances that a concept has not been tried on."""
    small, repository, candidate = state.small, state.repository, state.repository.candidate
    since, rate = state.judged, repository.rates[entry]
    if entry == state.left:
        since = max(since, state.reset_at)
    else:
        # A concept that was never learned well would match anything.
        rate = min(rate, chance_rate(len(state.members)) / 2)
    load_candidate(repository, entry)
    candidate.sharpness = state.large.sharpness
    for slot in range(small.examples.end):
        if holds(small.examples, slot) and small.arrival[slot] >= since:
            fetch(small.examples, slot, state.row)
            vote(candidate, state.scaler, state.row, state.seen)
            missed = argmax(candidate.proba) != small.examples.labels[slot]
            repository.support[entry] -= log_likelihood_ratio(missed, rate)


@inlined
def _extra_evidence(state: MrlState, entry: int) -> float:
    """The further evidence that a large concept needs: a mistake about it lasts longer."""
    return 1.5 * math.log(max(state.repository.sizes[entry] / state.small.capacity - 1, 1.0))


@inlined
def _match(state: MrlState) -> int:
    """Go on with the trials, and return the entry of a concept that is back, or -1.

    No other concept is recalled while the one just left gains support.
    """
    support, left = state.repository.support, state.left
    out_of_time = state.seen - state.reset_at > _LONGEST_TRIAL
    for entry in range(len(support)):
        if support[entry] == -math.inf:
            continue
        _try_concept(state, entry)
        if support[entry] < _MISMATCH - _extra_evidence(state, entry):
            support[entry] = -math.inf
            if entry == left:
                review_reset(state.change, True)
    state.judged = state.seen
    if left >= 0 and support[left] > _JUST_LEFT:
        return left if support[left] > _MATCH or out_of_time else -1
    if out_of_time:
        support.fill(-math.inf)
    best = argmax(support)
    return best if support[best] > _MATCH + _extra_evidence(state, best) else -1


@inlined
def _recall(state: MrlState, entry: int) -> None:
    """Put a concept's instances into the empty slots of the large window, behind the new ones."""
    large, repository, change, taken = state.large, state.repository, state.change, 0
    load_candidate(repository, entry)
    for age in range(large.capacity):
        slot = slot_at(large, age)
        if taken < repository.sizes[entry] and not holds(large.examples, slot):
            fetch(repository.candidate.examples, taken, state.row)
            put(large.examples, slot, state.row, repository.labels[entry, taken])
            state.members[repository.labels[entry, taken]] += 1
            large.arrival[slot], state.evidence[slot] = state.seen - 1 - age, 0
            taken += 1
    copy_into(large.relevance, repository.relevance[entry])
    change.predicted, change.observed, change.indicator = repository.rates[entry], taken, 0.0
    repository.support.fill(-math.inf)
    state.concept = repository.numbers[entry]
    if entry == state.left:
        review_reset(change, False)
    else:
        state.recalls, state.recalled = state.recalls + 1, state.concept


@inlined
def on_trial(state: MrlState) -> bool:
    support = state.repository.support
    return bool(support[argmax(support)] > -math.inf)


@kernel
def revise_concept(state: MrlState, changed: bool) -> None:
    """Reset the windows if the concept has `changed`; otherwise go on with the trials."""
    entry = -1
    if changed:
        _reset(state)
    else:
        entry = _match(state)
    if entry >= 0:
        _recall(state, entry)
    if changed or entry >= 0:
        _refill_small(state)
