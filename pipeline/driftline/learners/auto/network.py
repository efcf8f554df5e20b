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
from driftline.kernels.state import State, scratch
from driftline.learners.auto.inputs import Inputs, KeptInputs
from driftline.learners.auto.linear import NEGLIGIBLE
from driftline.learners.auto.softmax import quick_softmax
from driftline.learners.parts.capacity import with_shape

_UNITS = 64
_TOKEN_UNITS = 32
"""Tokens reach only so many of the units, because their weights are most of a model's size."""
_LEAK = 0.05
_FIRST_RATE, _SECOND_RATE = 0.04, 0.02
_TOKEN_RATE_FACTOR = 6.0
"""A token is seen more seldom than a number, and so takes longer steps."""
_EMBEDDING_RANGE = 0.4
"""Embeddings start random, or categories that matter only together would give no gradient."""
_WARM_UP, _WARM_UP_BOOST = 1000, 2.0
_SURE = 0.999
"""An example that was given this probability is not learned."""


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
    hidden: F32 = scratch()
    deltas: F32 = scratch()
    proba: F64 = scratch()

    def grow(self, inputs: Inputs, classes: int) -> None:
        if (known := len(self.first)) < inputs.used:
            self.first = grown(self.first, (inputs.used, _UNITS))
            self.first[known:] = _initial_weights()[known : inputs.used] / math.sqrt(inputs.used)
        self.embeddings = with_shape(self.embeddings, inputs.capacity, _TOKEN_UNITS)
        self.second = grown(self.second, (classes, _UNITS))
        self.hidden, self.deltas = np.zeros((2, _UNITS), np.float32)
        self.proba = np.zeros(classes)

    def keep_inputs(self, kept: KeptInputs, inputs: Inputs) -> None:
        self.first[0, :_TOKEN_UNITS] += self.embeddings[kept.constant_tokens].sum(axis=0)
        self.first, self.embeddings = self.first[kept.numbers], self.embeddings[kept.tokens]
        self.seeded = inputs.assigned


@cache
def _initial_weights() -> F32x2:
    """numpy promises that this generator's numbers will never change."""
    return np.random.RandomState(0).normal(size=(MAX_FEATURES + 1, _UNITS)).astype(np.float32)


@kernel
def predict_network(net: Network, inputs: Inputs) -> None:
    score_network(net, inputs)
    quick_softmax(net.proba)


@kernel
def score_network(net: Network, inputs: Inputs) -> None:
    """Leave the scores in `proba`."""
    for u in range(0, _UNITS, LANES):
        activation = splat(0)
        for j in range(inputs.used):
            activation += load(net.first, j * _UNITS + u) * splat(inputs.numbers[j])
        for t in range(inputs.count if u < _TOKEN_UNITS else 0):
            activation += load(net.embeddings, inputs.tokens[t] * _TOKEN_UNITS + u)
        store(net.hidden, u, most(activation, activation * splat(_LEAK)))
    for c in range(len(net.proba)):
        score = splat(0)
        for u in range(0, _UNITS, LANES):
            score += load(net.second, c * _UNITS + u) * load(net.hidden, u)
        net.proba[c] = total(score)


@kernel
def learn_network(net: Network, inputs: Inputs, y: int, rate: float, decay: float) -> None:
    """Learn the row that `predict_network` was given last."""
    net.steps += 1
    while net.seeded < inputs.assigned:
        for u in range(_TOKEN_UNITS):
            draw = mix(1 + net.seeded * _TOKEN_UNITS + u) * 2.0**-63
            net.embeddings[net.seeded, u] = _EMBEDDING_RANGE * (draw - 0.5)
        net.seeded += 1
    if net.proba[y] < _SURE:
        rate *= warm_up_boost(net)
        _learn_second_layer(net, y, damped(_SECOND_RATE * rate, squared(net.hidden)), decay)
        squared_norm = (squared(inputs.numbers) + inputs.count * _TOKEN_RATE_FACTOR) * squared(
            net.deltas
        )
        _learn_first_layer(net, inputs, damped(_FIRST_RATE * rate, squared_norm), decay)


@inlined
def warm_up_boost(net: Network) -> float:
    return 1 + _WARM_UP_BOOST / math.sqrt(1 + net.steps / _WARM_UP)


@inlined
def squared(vector: F32) -> float:
    squares = splat(0)
    for i in range(0, len(vector), LANES):
        squares += load(vector, i) * load(vector, i)
    return total(squares)  # type: ignore[no-any-return]


@inlined
def damped(rate: float, squared_norm: float) -> float:
    """A rate at which one step cannot move the scores far, however large the row or weights."""
    return rate / (1 + rate * squared_norm / 2)


@inlined
def _learn_second_layer(net: Network, y: int, rate: float, decay: float) -> None:
    """It also backpropagates the errors into `deltas`."""
    kept = splat(1 - rate * decay)
    for u in range(0, _UNITS, LANES):
        store(net.deltas, u, splat(0))
    for c in range(len(net.proba)):
        error = (c == y) - net.proba[c]
        if abs(error) < NEGLIGIBLE:
            continue
        for u in range(0, _UNITS, LANES):
            weights, hidden = load(net.second, c * _UNITS + u), load(net.hidden, u)
            slope = where_up_to(hidden, splat(0), splat(_LEAK * error), splat(error))
            store(net.deltas, u, load(net.deltas, u) + weights * slope)
            store(net.second, c * _UNITS + u, weights * kept + hidden * splat(error * rate))


@inlined
def _learn_first_layer(net: Network, inputs: Inputs, rate: float, decay: float) -> None:
    kept = splat(1 - rate * decay)
    for u in range(0, _UNITS, LANES):
        step = load(net.deltas, u) * splat(rate)
        for j in range(inputs.used):
            cell = j * _UNITS + u
            store(net.first, cell, load(net.first, cell) * kept + step * splat(inputs.numbers[j]))
        for t in range(inputs.count if u < _TOKEN_UNITS else 0):
            cell = inputs.tokens[t] * _TOKEN_UNITS + u
            moved = load(net.embeddings, cell) * kept + step * splat(_TOKEN_RATE_FACTOR)
            store(net.embeddings, cell, moved)
