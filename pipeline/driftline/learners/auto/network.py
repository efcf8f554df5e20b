"""A neural network with one hidden layer, for smooth boundaries and for categories that interact."""

import math
from functools import cache

import numpy as np

from driftline.events.schema import MAX_FEATURES
from driftline.kernels.arrays import F32, F64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import softmax
from driftline.kernels.state import State
from driftline.learners.auto.inputs import Inputs
from driftline.learners.parts.lanes import LANES, load, most, splat, store, total, where_up_to

_LEAK = 0.05


class Network(State):
    units: int
    rate: float
    out_rate: float
    early: float
    init: float
    decay: float
    token_rate: float
    steps: int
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
        known = len(self.first)
        self.first = grown(self.first, (inputs.used, self.units))
        self.first[known:] = (
            _noise(self.units)[known : inputs.used] * self.init / math.sqrt(inputs.used)
        )
        if inputs.room > len(self.embeddings):
            self.embeddings = grown(self.embeddings, (inputs.room, self.units))
        self.second = grown(self.second, (classes, self.units))
        self.hidden = np.zeros(self.units, np.float32)
        self.blame = np.zeros(self.units, np.float32)
        self.proba = np.zeros(classes)


@cache
def _noise(units: int) -> F32x2:
    """Starting weights. numpy promises that this generator's numbers will never change."""
    return np.random.RandomState(0).normal(size=(MAX_FEATURES + 1, units)).astype(np.float32)


@kernel
def predict_network(net: Network, inputs: Inputs) -> None:
    units, proba = net.units, net.proba
    for u in range(0, units, LANES):
        level = splat(0)
        for j in range(inputs.used):
            level += load(net.first, j * units + u) * splat(inputs.numbers[j])
        for t in range(inputs.count):
            level += load(net.embeddings, inputs.tokens[t] * units + u)
        store(net.hidden, u, most(level, level * splat(_LEAK)))
    for c in range(len(proba)):
        score = splat(0)
        for u in range(0, units, LANES):
            score += load(net.second, c * units + u) * load(net.hidden, u)
        proba[c] = total(score)
    softmax(proba)


@kernel
def learn_network(net: Network, inputs: Inputs, y: int) -> None:
    """Learn the row that `predict_network` was given last."""
    net.steps += 1
    if net.proba[y] > 0.999:
        return
    units, pace = net.units, 1 + net.early / math.sqrt(1 + net.steps / 1000)
    _learn_second_layer(net, y, pace)
    size, blame = splat(0), splat(0)
    for i in range(0, len(inputs.numbers), LANES):
        size += load(inputs.numbers, i) * load(inputs.numbers, i)
    for u in range(0, units, LANES):
        blame += load(net.blame, u) * load(net.blame, u)
    # However large the row or the weights, one step cannot move the scores far.
    rate = net.rate * pace
    rate /= 1 + rate * (total(size) + inputs.count * net.token_rate) * total(blame) / 2
    keep = splat(1 - rate * net.decay)
    for u in range(0, units, LANES):
        step = load(net.blame, u) * splat(rate)
        for j in range(inputs.used):
            moved = load(net.first, j * units + u) * keep + step * splat(inputs.numbers[j])
            store(net.first, j * units + u, moved)
        for t in range(inputs.count):
            cell = inputs.tokens[t] * units + u
            store(
                net.embeddings,
                cell,
                load(net.embeddings, cell) * keep + step * splat(net.token_rate),
            )


@inlined
def _learn_second_layer(net: Network, y: int, pace: float) -> None:
    """It leaves in `blame` how each unit's level should have differed."""
    units, size = net.units, splat(0)
    for u in range(0, units, LANES):
        size += load(net.hidden, u) * load(net.hidden, u)
    rate = net.out_rate * pace
    rate /= 1 + rate * total(size) / 2
    keep = splat(1 - rate * net.decay)
    for u in range(0, units, LANES):
        hidden, blame = load(net.hidden, u), splat(0)
        for c in range(len(net.proba)):
            error = (c == y) - net.proba[c]
            if abs(error) > 1e-6:
                weights = load(net.second, c * units + u)
                blame += weights * splat(error)
                store(net.second, c * units + u, weights * keep + hidden * splat(error * rate))
        store(net.blame, u, where_up_to(hidden, splat(0), blame * splat(_LEAK), blame))
