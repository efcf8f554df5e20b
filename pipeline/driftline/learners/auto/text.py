"""Softmax regression on an event's words and list items, which come as hashes.

A word's weights, one for each class, lie together in one table, starting where its hash points.
Words overlap there, so the table's size is bounded whatever the vocabulary and the classes. Rare
words count for more, as in TF-IDF, and stored texts are learned again. A word's steps shrink as
its errors add up (AdaGrad), so that noisy labels average out while new words are learned at once.
"""

import math

import numpy as np

from driftline.kernels.arrays import F32, F64, I32, I64, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, copy_into, mix, uniform
from driftline.kernels.simd import LANES, load, splat, store, up_to, whole_lanes
from driftline.kernels.state import State, scratch
from driftline.learners.auto.softmax import quick_softmax

_LONGEST_TEXT = 512
_FEWEST_CELLS, _MOST_CELLS, _MOST_CELLS_A_WORD = 2**11, 2**20, 32
_CELLS_A_COUNT = 8
_MOST_WORDS, _MOST_TEXTS = 2**19, 2**15
"""That are stored."""
_RATE, _REPLAYS, _DROPOUT = 2.0, 6, 0.15
_MOST_SQUARES = 1000.0
"""Keeps a word's steps large enough to follow drift."""
_INTERCEPT = 0.25
"""The value of a word that ends every text."""
_HALF_SAY_COUNT = 20
"""A word learned this often has half its say. Rarer ones would mostly memorize their texts."""
_LENGTH_WINDOW = 1000
_NEGLIGIBLE = 1e-3


class TextModel(State):
    """It takes no room until an event with words has been labelled."""

    weights: F32
    """A power of two of cells, and one SIMD vector more."""
    counts: F32
    """By hash, how often its words have been learned."""
    squares: F32
    """By hash, the sum of its words' squared gradients."""
    usual_length: float
    """A moving mean of the texts' lengths, in weighted words."""
    words: I32
    """A ring of the stored texts' hashes."""
    starts: I64
    """With `labels`, a ring of the stored texts: how many words came before each."""
    labels: I32
    words_seen: int
    texts_seen: int
    oldest: int
    """The first text that is still stored."""
    is_wanted: bool
    random: Random
    hashes: I32 = scratch()
    """With `values` and `size`, the text in hand."""
    values: F32 = scratch()
    size: int = scratch()
    scores: F32 = scratch()
    proba: F64 = scratch()

    def grow(self, classes: int) -> None:
        if not self.is_wanted:
            return
        self.proba, self.scores = np.zeros(classes), np.zeros(whole_lanes(classes), np.float32)
        self.hashes = np.zeros(_LONGEST_TEXT + 1, np.int32)
        self.values = np.zeros(_LONGEST_TEXT + 1, np.float32)
        if not len(self.counts):
            self.weights = np.zeros(_FEWEST_CELLS + LANES, np.float32)
            self.counts = np.zeros(_FEWEST_CELLS // _CELLS_A_COUNT, np.float32)
            self.squares = np.zeros_like(self.counts)
        while _lacks_cells(self):
            # Each word finds its weights in whichever half it now points to.
            self.weights = np.append(self.weights[:-LANES], self.weights)
            self.counts, self.squares = np.tile(self.counts, 2), np.tile(self.squares, 2)
        if _lacks_words(self):
            self.words = grown(self.words, max(2 * len(self.words), 2 * _LONGEST_TEXT))
        if _lacks_texts(self):
            size = max(2 * len(self.labels), LANES)
            self.starts, self.labels = grown(self.starts, size), grown(self.labels, size)


@inlined
def _lacks_cells(model: TextModel) -> bool:
    wanted = model.words_seen * min(len(model.proba), _MOST_CELLS_A_WORD)
    return len(model.weights) < min(wanted, _MOST_CELLS)


@inlined
def _lacks_words(model: TextModel) -> bool:
    return len(model.words) < min(model.words_seen + _LONGEST_TEXT, _MOST_WORDS)


@inlined
def _lacks_texts(model: TextModel) -> bool:
    return len(model.labels) < min(model.texts_seen + 1, _MOST_TEXTS)


@inlined
def text_needs_room(model: TextModel) -> bool:
    return model.is_wanted and (_lacks_cells(model) or _lacks_words(model) or _lacks_texts(model))


@kernel
def predict_text(model: TextModel, words: F64) -> None:
    _take(model, words)
    _weigh_words(model, 0.0)
    _predict(model)


@kernel
def learn_text(model: TextModel, words: F64, y: int) -> None:
    """The very first text only asks for room."""
    model.is_wanted = True
    if not len(model.labels):
        return
    _take(model, words)
    _store(model, y)
    for replay in range(1 + _REPLAYS):
        label = _recall(model) if replay else y
        length = _weigh_words(model, _DROPOUT)
        if not replay:
            window = min(model.texts_seen, _LENGTH_WINDOW)
            model.usual_length += (length - model.usual_length) / window
        _predict(model)
        _descend(model, label)


@inlined
def _take(model: TextModel, words: F64) -> None:
    model.size = min(len(words), _LONGEST_TEXT)
    for i in range(model.size):
        model.hashes[i] = mix(int(words[i])) % _MOST_CELLS


@inlined
def _store(model: TextModel, y: int) -> None:
    slots = len(model.labels)
    model.starts[model.texts_seen % slots] = model.words_seen
    model.labels[model.texts_seen % slots] = y
    model.texts_seen += 1
    for word in model.hashes[: model.size]:
        model.words[model.words_seen & (len(model.words) - 1)] = word
        model.counts[word & (len(model.counts) - 1)] += 1
        model.words_seen += 1
    model.oldest = max(model.oldest, model.texts_seen - slots)
    while model.starts[model.oldest % slots] < model.words_seen - len(model.words):
        model.oldest += 1


@inlined
def _recall(model: TextModel) -> int:
    """Take a stored text in hand, more often a recent one, and return its label."""
    age = int((model.texts_seen - model.oldest) * uniform(model.random) ** 2)
    text, slots = model.texts_seen - 1 - age, len(model.labels)
    start = model.starts[text % slots]
    model.size = (model.starts[(text + 1) % slots] if age else model.words_seen) - start
    for i in range(model.size):
        model.hashes[i] = model.words[(start + i) & (len(model.words) - 1)]
    return int(model.labels[text % slots])


@kernel
def _weigh_words(model: TextModel, dropout: float) -> float:
    """By inverse frequency; returns the length. A word that was never learned has no say.

    The length is brought only part of the way to one: an item's effect should not depend much on
    how many others come with it, but a long text must not take huge steps.
    """
    values, squares = model.values[: model.size], 1e-9
    for i in range(len(values)):
        count = model.counts[model.hashes[i] & (len(model.counts) - 1)]
        value = 1 + math.log(max(1.0, (model.texts_seen + 1) / (count + 1))) if count else 0.0
        value *= count / (count + _HALF_SAY_COUNT)
        squares += value * value
        values[i] = 0.0 if dropout and uniform(model.random) < dropout else value
    length = math.sqrt(squares)
    scale = 1 / (math.sqrt(length * (model.usual_length or length)) * (1 - dropout))
    for i in range(len(values)):
        values[i] *= scale
    model.hashes[model.size], model.values[model.size] = 0, _INTERCEPT
    return length


@kernel
def _predict(model: TextModel) -> None:
    mask = len(model.weights) - LANES - 1
    for c in range(0, len(model.scores), LANES):
        scores = splat(0)
        for i in range(model.size + 1):
            scores += load(model.weights, (model.hashes[i] + c) & mask) * splat(model.values[i])
        store(model.scores, c, scores)
    copy_into(model.proba, model.scores[: len(model.proba)])
    quick_softmax(model.proba)


@kernel
def _descend(model: TextModel, y: int) -> None:
    mask, errors = len(model.weights) - LANES - 1, model.scores
    # With two classes, the errors of both push the same boundary.
    rate = _RATE if len(model.proba) > 2 else _RATE / 2
    squared_error = 0.0
    for c in range(len(errors)):
        errors[c] = (c == y) - model.proba[c] if c < len(model.proba) else 0.0
        squared_error += errors[c] ** 2
    steps = model.values[: model.size + 1]
    for i in range(len(steps)):
        slot = model.hashes[i] & (len(model.squares) - 1)
        squares = min(model.squares[slot] + squared_error * steps[i] ** 2, _MOST_SQUARES)
        model.squares[slot] = squares
        steps[i] *= rate / math.sqrt(1 + squares)
    for c in range(0, len(errors), LANES):
        if not up_to(splat(_NEGLIGIBLE), abs(load(errors, c))):
            continue
        for i in range(len(steps)):
            cell, step = (model.hashes[i] + c) & mask, splat(steps[i])
            store(model.weights, cell, load(model.weights, cell) + load(errors, c) * step)
