"""FLORA3's memory: store the concept of a stable context, and recall it when drift is suspected."""

import numpy as np

from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax, copy_into, mix
from driftline.learners.flora.bits import ONE, WORD, bit, lowest, shared
from driftline.learners.flora.generalize import generalize
from driftline.learners.flora.items import (
    ACCEPTED,
    ACTIVE_BLOCK,
    FIRST_CONTEXT_BLOCK,
    FREE,
    SPARE_BLOCK,
    copy_item,
    covered_in_word,
    find_cover,
    install,
    remove,
)
from driftline.learners.flora.model import Model
from driftline.learners.flora.sets import review_as_published
from driftline.learners.flora.window import slot_at


@kernel
def store_if_new(model: Model) -> None:
    """As published: store the concept unless the same ADES is there already."""
    signature, contexts = _signature(model), model.contexts
    for place in range(len(contexts.numbers)):
        if contexts.numbers[place] and contexts.signatures[place] == signature:
            _use(model, place)
            return
    place = _new_place(model)
    contexts.signatures[place] = signature
    _store(model, place)


@kernel
def recall_if_more_concise(model: Model) -> None:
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
def store_or_refresh(model: Model) -> None:
    """Store the concept: over a stored one that predicts about as well, or else as a new one."""
    place, lead = _best_on_latest(model, 4)
    _store(model, place if place >= 0 and lead > -model.K[17] else _new_place(model))


@kernel
def recall_if_more_accurate(model: Model) -> None:
    """Bring back a stored concept that clearly beats the active one on the latest examples."""
    place, lead = _best_on_latest(model, 1)
    if place >= 0 and lead > model.K[18]:
        _load(model, FIRST_CONTEXT_BLOCK + place)
        copy_into(model.bias, model.contexts.biases[place])
        _note_recall(model, place)
        model.heuristic.outcomes = 0
        model.contexts.stable_for = -1


@inlined
def _use(model: Model, place: int) -> None:
    model.contexts.last_used[place] = model.learned
    model.contexts.current = model.contexts.numbers[place]


@inlined
def _note_recall(model: Model, place: int) -> None:
    contexts = model.contexts
    if contexts.numbers[place] != contexts.current:
        contexts.recalls += 1
        contexts.recalled = contexts.numbers[place]
    _use(model, place)


@inlined
def _new_place(model: Model) -> int:
    """An empty place, or that of the context which has gone unused for longest."""
    contexts, place = model.contexts, 0
    for other in range(len(contexts.numbers)):
        if contexts.last_used[other] < contexts.last_used[place]:
            place = other
    contexts.issued += 1
    contexts.numbers[place] = contexts.issued
    return place


@inlined
def _store(model: Model, place: int) -> None:
    _save(model, FIRST_CONTEXT_BLOCK + place)
    copy_into(model.contexts.biases[place], model.bias)
    model.contexts.default_classes[place] = model.default_class
    _use(model, place)


@kernel
def _save(model: Model, block: int) -> None:
    for item in range(model.items.capacity):
        copy_item(model.items, item, block * model.items.capacity + item)


@kernel
def _load(model: Model, block: int) -> None:
    items = model.items
    for item in range(items.capacity):
        row = block * items.capacity + item
        if items.standing[row] != FREE:
            find_cover(items, row, model.window, model.cover)
            install(items, row, item, model.window, model.cover)
        elif items.standing[item] != FREE:
            remove(items, item)


@inlined
def _signature(model: Model) -> int:
    """A hash of ADES that ignores the order of items and literals."""
    items, signature = model.items, 0
    for item in range(items.capacity):
        if items.standing[item] == ACCEPTED and items.label[item] != model.default_class:
            code = np.int64(items.label[item])
            for i in range(items.length[item]):
                code ^= mix(
                    mix(items.feature[item, i] + 1) ^ np.float32(items.high[item, i]).view(np.int32)
                )
            signature ^= mix(code)
    return signature


@inlined
def _fit_to_window(model: Model, place: int) -> float:
    """The examples that a stored ADES gets right, for each one that it gets wrong."""
    items, window = model.items, model.window
    right = wrong = 0
    start = (FIRST_CONTEXT_BLOCK + place) * items.capacity
    for row in range(start, start + items.capacity):
        label = items.label[row]
        if items.standing[row] == ACCEPTED and label != model.contexts.default_classes[place]:
            find_cover(items, row, window, model.cover)
            hits = shared(model.cover, window.of_class[label])
            right, wrong = right + hits, wrong + shared(model.cover, window.live) - hits
    return right / (wrong + 1)


@kernel
def _best_on_latest(model: Model, words: int) -> tuple[int, float]:
    """The stored context that best predicts the latest examples, and its lead over the active."""
    contexts = model.contexts
    choice, best = -1, -1.0
    for place in range(len(contexts.numbers)):
        if contexts.numbers[place]:
            accuracy = _accuracy(model, FIRST_CONTEXT_BLOCK + place, place, words)
            if accuracy > best:
                choice, best = place, accuracy
    if choice < 0:
        return choice, 0.0
    return choice, best - _accuracy(model, ACTIVE_BLOCK, -1, words)


@kernel
def _accuracy(model: Model, block: int, place: int, words: int) -> float:
    """How well a block's items vote on the examples in the window's latest words."""
    items, window, votes = model.items, model.window, model.contexts.votes
    bias = model.contexts.biases[place] if place >= 0 else model.bias
    right = seen = 0
    for back in range(min(words, len(window.live))):
        word = slot_at(window, back * WORD) >> 6
        for lane in range(WORD):
            copy_into(votes[lane], bias)
        for row in range(block * items.capacity, (block + 1) * items.capacity):
            if items.standing[row] == ACCEPTED:
                left = covered_in_word(items, row, window, word)
                while left:
                    votes[lowest(left), items.label[row]] += items.weight[row]
                    left &= left - ONE
        for lane in range(WORD):
            if window.live[word] & bit(lane):
                seen += 1
                right += argmax(votes[lane]) == window.labels[word * WORD + lane]
    return right / max(seen, 1)
