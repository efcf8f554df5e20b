"""A neural network with one hidden layer.

It finds smooth boundaries and categories that interact, and goes on gaining from a steady stream
long after the memory of examples is full.
"""

import math
from functools import cache

import numpy as np

from driftline.events.schema import MAX_FEATURES
from driftline.kernels.arrays import F32, F64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import mix
from driftline.kernels.simd import LANES, load, most, splat, store, total, where_up_to
from driftline.kernels.state import State
from driftline.learners.auto.inputs import Inputs
from driftline.learners.auto.linear import NEGLIGIBLE
from driftline.learners.auto.room import fitted
from driftline.learners.auto.softmax import quick_softmax

_UNITS = 64
_TOKEN_UNITS = 32
"""Tokens reach only so many of the units, because their weights are most of a model's size."""
_LEAK = 0.05
_FIRST_RATE, _SECOND_RATE = 0.04, 0.02
_TOKEN_PACE = 6.0
"""A token is seen more seldom than a number, and so takes longer steps."""
_TOKEN_SCATTER = 0.4
"""Tokens start apart, or else categories that matter only together would give no gradient."""
_YOUTH, _YOUTHFUL_PACE = 1000, 2.0
_DECAY = 1e-4
_SURE = 0.999


class Network(State):
    steps: int
    seeded: int
    """How many tokens have been given their starting weights."""
    first: F32x2
    """By number, then by unit."""
    embeddings: F32x2
    """By token, then by unit."""
    second: F32x2
    """By class, then by unit."""
    hidden: F32
    blame: F32
    proba: F64

    def grow(self, inputs: Inputs, classes: int) -> None:
        if (known := len(self.first)) < inputs.used:
            self.first = grown(self.first, (inputs.used, _UNITS))
            self.first[known:] = _noise()[known : inputs.used] / math.sqrt(inputs.used)
        self.embeddings = fitted(self.embeddings, inputs.room, _TOKEN_UNITS)
        self.second = grown(self.second, (classes, _UNITS))
        self.hidden, self.blame = np.zeros((2, _UNITS), np.float32)
        self.proba = np.zeros(classes)


@cache
def _noise() -> F32x2:
    """Starting weights. numpy promises that this generator's numbers will never change."""
    return np.random.RandomState(0).normal(size=(MAX_FEATURES + 1, _UNITS)).astype(np.float32)


@kernel
def predict_network(net: Network, inputs: Inputs) -> None:
    for u in range(0, _UNITS, LANES):
        level = splat(0)
        for j in range(inputs.used):
            level += load(net.first, j * _UNITS + u) * splat(inputs.numbers[j])
        for t in range(inputs.count if u < _TOKEN_UNITS else 0):
            level += load(net.embeddings, inputs.tokens[t] * _TOKEN_UNITS + u)
        store(net.hidden, u, most(level, level * splat(_LEAK)))
    for c in range(len(net.proba)):
        score = splat(0)
        for u in range(0, _UNITS, LANES):
            score += load(net.second, c * _UNITS + u) * load(net.hidden, u)
        net.proba[c] = total(score)
    quick_softmax(net.proba)


@kernel
def learn_network(net: Network, inputs: Inputs, y: int) -> None:
    """Learn the row that `predict_network` was given last."""
    net.steps += 1
    while net.seeded < inputs.issued:
        for u in range(_TOKEN_UNITS):
            chance = mix(1 + net.seeded * _TOKEN_UNITS + u) * 2.0**-63
            net.embeddings[net.seeded, u] = _TOKEN_SCATTER * (chance - 0.5)
        net.seeded += 1
    if net.proba[y] < _SURE:
        pace = 1 + _YOUTHFUL_PACE / math.sqrt(1 + net.steps / _YOUTH)
        _learn_second_layer(net, y, _damped(_SECOND_RATE * pace, _squared(net.hidden)))
        leverage = (_squared(inputs.numbers) + inputs.count * _TOKEN_PACE) * _squared(net.blame)
        _learn_first_layer(net, inputs, _damped(_FIRST_RATE * pace, leverage))


@inlined
def _squared(vector: F32) -> float:
    squares = splat(0)
    for i in range(0, len(vector), LANES):
        squares += load(vector, i) * load(vector, i)
    return total(squares)  # type: ignore[no-any-return]


@inlined
def _damped(rate: float, leverage: float) -> float:
    """A rate at which one step cannot move the scores far, however large the row or weights."""
    return rate / (1 + rate * leverage / 2)


@inlined
def _learn_second_layer(net: Network, y: int, rate: float) -> None:
    """It leaves in `blame` how each unit's level should have differed."""
    kept = splat(1 - rate * _DECAY)
    for u in range(0, _UNITS, LANES):
        store(net.blame, u, splat(0))
    for c in range(len(net.proba)):
        error = (c == y) - net.proba[c]
        if abs(error) < NEGLIGIBLE:
            continue
        for u in range(0, _UNITS, LANES):
            weights, hidden = load(net.second, c * _UNITS + u), load(net.hidden, u)
            slope = where_up_to(hidden, splat(0), splat(_LEAK * error), splat(error))
            store(net.blame, u, load(net.blame, u) + weights * slope)
            store(net.second, c * _UNITS + u, weights * kept + hidden * splat(error * rate))


@inlined
def _learn_first_layer(net: Network, inputs: Inputs, rate: float) -> None:
    kept = splat(1 - rate * _DECAY)
    for u in range(0, _UNITS, LANES):
        step = load(net.blame, u) * splat(rate)
        for j in range(inputs.used):
            cell = j * _UNITS + u
            store(net.first, cell, load(net.first, cell) * kept + step * splat(inputs.numbers[j]))
        for t in range(inputs.count if u < _TOKEN_UNITS else 0):
            cell = inputs.tokens[t] * _TOKEN_UNITS + u
            moved = load(net.embeddings, cell) * kept + step * splat(_TOKEN_PACE)
            store(net.embeddings, cell, moved)
