"""FLORA3's memory: store the concept of a stable context, and recall it when drift is suspected."""

import math
from typing import Any

import numpy as np

from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax, argmin, copy_into, mix
from driftline.kernels.simd import WORD, lowest_bit
from driftline.learners.flora.generalize import generalize
from driftline.learners.flora.heuristic import PERIOD, latest_mistakes
from driftline.learners.flora.items import (
    ACCEPTED,
    ACTIVE_BLOCK,
    FIRST_CONTEXT_BLOCK,
    FREE,
    SPARE_BLOCK,
    Items,
    copy_item,
    covered_in_word,
    find_cover,
    install,
    remove,
)
from driftline.learners.flora.sets import review_as_published
from driftline.learners.flora.state import FloraState
from driftline.learners.flora.window import slot_at
from driftline.learners.parts.bits import ONE, shared

RECALL_Z = 1.5
NEW_CONTEXT_Z = 3.5


@kernel
def store_if_new(model: FloraState) -> None:
    """As published: store the concept unless the same ADES is there already."""
    code, contexts = signature(model.items, ACTIVE_BLOCK, model.default_class), model.contexts
    for place in range(len(contexts.numbers)):
        if contexts.numbers[place] and contexts.signatures[place] == code:
            _use(model, place)
            return
    place = _new_place(model)
    contexts.signatures[place] = code
    _store(model, place)


@kernel
def recall_if_more_concise(model: FloraState) -> None:
    """As published: refit the stored concept that best fits the window; keep the shorter ADES."""
    contexts = model.contexts
    choice, best = -1, 0.0
    for place in range(len(contexts.numbers)):
        fit = _fit_to_window(model, place) if contexts.numbers[place] else 0.0
        if fit > best:
            choice, best = place, fit
    if choice < 0:
        return
    literals = model.ades_literals
    _save(model, SPARE_BLOCK)
    _load(model, FIRST_CONTEXT_BLOCK + choice)
    review_as_published(model)
    for age in range(model.window.size - 1, -1, -1):
        generalize(model, slot_at(model.window, age))
    review_as_published(model)
    if model.ades_literals < literals:
        _note_recall(model, choice)
    else:
        _load(model, SPARE_BLOCK)
        review_as_published(model)


@kernel
def store_or_refresh(model: FloraState) -> None:
    """Store the concept: over a stored one that predicts about as well, or else as a new one."""
    periods = min(len(model.heuristic.mistakes), model.window.size // PERIOD)
    place, theirs = _best_on_latest(model, periods * PERIOD)
    ours = latest_mistakes(model.heuristic, periods)
    known = place >= 0 and not _clearly_fewer(ours, theirs, NEW_CONTEXT_Z)
    _store(model, place if known else _new_place(model))


@kernel
def recall_if_more_accurate(model: FloraState, periods: int) -> bool:
    """Bring back a stored concept that would have done clearly better in the latest periods."""
    periods = min(periods, model.window.size // PERIOD)
    place, theirs = _best_on_latest(model, periods * PERIOD)
    ours = latest_mistakes(model.heuristic, periods)
    if place < 0 or not _clearly_fewer(theirs, ours, RECALL_Z):
        return False
    _load(model, FIRST_CONTEXT_BLOCK + place)
    copy_into(model.bias, model.contexts.biases[place])
    _note_recall(model, place)
    return True


@inlined
def _clearly_fewer(mistakes: int, others: int, z: float) -> bool:
    return others - mistakes > z * math.sqrt(others + mistakes)


@inlined
def _use(model: FloraState, place: int) -> None:
    model.contexts.last_used[place] = model.learned
    model.contexts.current = model.contexts.numbers[place]


@inlined
def _note_recall(model: FloraState, place: int) -> None:
    contexts = model.contexts
    if contexts.numbers[place] != contexts.current:
        contexts.recalls += 1
        contexts.recalled = contexts.numbers[place]
    _use(model, place)


@inlined
def _new_place(model: FloraState) -> int:
    """An empty place, or that of the context which has gone unused for longest."""
    contexts, place = model.contexts, int(argmin(model.contexts.last_used))
    contexts.issued += 1
    contexts.numbers[place] = contexts.issued
    return place


@kernel
def _store(model: FloraState, place: int) -> None:
    _save(model, FIRST_CONTEXT_BLOCK + place)
    copy_into(model.contexts.biases[place], model.bias)
    model.contexts.default_classes[place] = model.default_class
    model.contexts.main_items[place] = _main_item(model)
    _use(model, place)


@inlined
def _main_item(model: FloraState) -> int:
    """The accepted item that best tells its class from the rest; on a near tie, one of ADES."""
    items, window = model.items, model.window
    choice, best = -1, -np.inf
    for item in range(items.capacity):
        if items.status[item] == ACCEPTED:
            own, hits = window.class_counts[items.label[item]], items.hits[item]
            merit = hits / (own + 1) - (items.matches[item] - hits) / (window.size - own + 1)
            merit += 0.1 * (items.label[item] != model.default_class) - 0.01 * items.length[item]
            if merit > best:
                choice, best = item, merit
    return choice


@kernel
def _save(model: FloraState, block: int) -> None:
    for item in range(model.items.capacity):
        copy_item(model.items, item, block * model.items.capacity + item)


@kernel
def _load(model: FloraState, block: int) -> None:
    items = model.items
    for item in range(items.capacity):
        row = block * items.capacity + item
        if items.status[row] != FREE:
            find_cover(items, row, model.window, model.cover)
            install(items, row, item, model.window, model.cover)
        elif items.status[item] != FREE:
            remove(items, item)


@kernel
def signature(items: Items, block: int, default_class: int) -> int:
    """A hash of a block's ADES that ignores the order of items and literals."""
    combined = 0
    for item in range(block * items.capacity, (block + 1) * items.capacity):
        if items.status[item] == ACCEPTED and items.label[item] != default_class:
            code = mix(items.label[item])
            for i in range(items.length[item]):
                bound: Any = np.float32(items.high[item, i]).view(np.int32)
                code ^= mix(mix(items.feature[item, i] + 1) ^ bound)
            combined ^= mix(code)
    return combined


@inlined
def _fit_to_window(model: FloraState, place: int) -> float:
    """The examples that a stored ADES gets right, for each one that it gets wrong."""
    items, window = model.items, model.window
    right = wrong = 0
    start = (FIRST_CONTEXT_BLOCK + place) * items.capacity
    for row in range(start, start + items.capacity):
        label = items.label[row]
        if items.status[row] == ACCEPTED and label != model.contexts.default_classes[place]:
            find_cover(items, row, window, model.cover)
            hits = shared(model.cover, window.of_class[label])
            right, wrong = right + hits, wrong + shared(model.cover, window.live) - hits
    return right / (wrong + 1)


@kernel
def _best_on_latest(model: FloraState, examples: int) -> tuple[int, int]:
    """The stored context that makes fewest mistakes on the latest examples, and how many."""
    contexts = model.contexts
    choice, fewest = -1, examples + 1
    for place in range(len(contexts.numbers)):
        if contexts.numbers[place]:
            mistakes = _mistakes(model, place, examples, fewest)
            if mistakes < fewest:
                choice, fewest = place, mistakes
    return choice, fewest


@inlined
def _mistakes(model: FloraState, place: int, examples: int, enough: int) -> int:
    """Count a stored context's mistakes on the latest examples, word by word, up to `enough`."""
    items, window, votes = model.items, model.window, model.contexts.votes
    start = (FIRST_CONTEXT_BLOCK + place) * items.capacity
    age = mistakes = 0
    while age < examples and mistakes < enough:
        word, last = divmod(slot_at(window, age), WORD)
        for lane in range(WORD):
            copy_into(votes[lane], model.contexts.biases[place])
        for row in range(start, start + items.capacity):
            if items.status[row] != ACCEPTED:
                continue
            left = covered_in_word(items, row, window, word)
            while left:
                votes[lowest_bit(left), items.label[row]] += items.weight[row]
                left &= left - ONE
        for lane in range(max(0, last + 1 - (examples - age)), last + 1):
            mistakes += argmax(votes[lane]) != window.labels[word * WORD + lane]
        age += last + 1
    return mistakes
