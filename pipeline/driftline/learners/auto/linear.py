"""Softmax regression whose weights are tracked by a Kalman filter.

The filter's covariance gives each direction its own step size, so correlated features and rare
categories are learned from few examples. `wander` is how fast the true weights are taken to move.
"""

import numpy as np

from driftline.kernels.arrays import F32, F64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import softmax
from driftline.kernels.state import State
from driftline.learners.auto.inputs import Inputs
from driftline.learners.parts.lanes import LANES, load, splat, store, total

_BLOCK = 2 * LANES
"""Covariance is kept within blocks of so many features, which keeps the cost linear."""


class Linear(State):
    wander: float
    bias_wander: float
    prior: float
    token_prior: float
    token_wander: float
    floor: float
    weights: F32x2
    """By class, then by number."""
    covariance: F32x2
    """Of each number's weight with the others of its block; the classes share it."""
    token_weights: F32x2
    """By token, then by class."""
    token_certainty: F32
    """How far the variance of a token's weights has fallen below its prior."""
    gain: F32
    proba: F64

    def grow(self, inputs: Inputs, classes: int) -> None:
        size, known = len(inputs.numbers), len(self.covariance)
        self.weights = grown(self.weights, (classes, size))
        self.token_weights = grown(self.token_weights, (inputs.room, classes))
        self.token_certainty = grown(self.token_certainty, inputs.room)
        self.proba = np.zeros(classes)
        if size > known:
            self.covariance = grown(self.covariance, (size, min(size, _BLOCK)))
            new = np.arange(known, size)
            self.covariance[new, new % _BLOCK] = self.prior
            self.gain = np.zeros(size, np.float32)


@kernel
def predict_linear(model: Linear, inputs: Inputs) -> None:
    proba, size = model.proba, len(inputs.numbers)
    for c in range(len(proba)):
        score = splat(0)
        for i in range(0, size, LANES):
            score += load(model.weights, c * size + i) * load(inputs.numbers, i)
        proba[c] = total(score)
    for t in range(inputs.count):
        for c in range(len(proba)):
            proba[c] += model.token_weights[inputs.tokens[t], c]
    softmax(proba)


@kernel
def learn_linear(model: Linear, inputs: Inputs, y: int) -> None:
    """Learn the row that `predict_linear` was given last."""
    proba, size, curvature = model.proba, len(inputs.numbers), 1.0
    for c in range(len(proba)):
        curvature -= proba[c] ** 2
    # A confident mistake has no curvature to hold its step back.
    curvature = max(curvature, (1 - proba[y]) * model.floor)
    damping = 1 / (1 + curvature * _score_variance(model, inputs))
    for c in range(len(proba)):
        step = ((c == y) - proba[c]) * damping
        if abs(step) < 1e-6:
            continue
        for i in range(0, size, LANES):
            moved = load(model.weights, c * size + i) + splat(step) * load(model.gain, i)
            store(model.weights, c * size + i, moved)
        for t in range(inputs.count):
            token = inputs.tokens[t]
            variance = model.token_prior - model.token_certainty[token]
            model.token_weights[token, c] += step * variance
    _narrow(model, inputs, curvature * damping / max(1, len(proba) - 1))


@inlined
def _score_variance(model: Linear, inputs: Inputs) -> float:
    """How uncertain the row's score is. It leaves `gain`, the covariance times the row."""
    numbers, block, spread = inputs.numbers, model.covariance.shape[1], splat(0)
    for i in range(0, len(numbers), LANES):
        first, gain = i - i % _BLOCK, splat(0)
        for j in range(first, min(first + _BLOCK, inputs.used)):
            gain += load(model.covariance, j * block + i - first) * splat(numbers[j])
        store(model.gain, i, gain)
        spread += gain * load(numbers, i)
    variance = max(0.0, total(spread))
    for t in range(inputs.count):
        variance += model.token_prior - model.token_certainty[inputs.tokens[t]]
    return variance  # type: ignore[no-any-return]


@inlined
def _narrow(model: Linear, inputs: Inputs, information: float) -> None:
    """Take what one example taught from the covariance, and add one step's wander."""
    covariance, block = model.covariance, model.covariance.shape[1]
    scale = splat(information)
    for j in range(inputs.used):
        first, own = j - j % _BLOCK, splat(model.gain[j])
        for i in range(first, min(first + _BLOCK, len(model.gain)), LANES):
            cell = j * block + i - first
            store(covariance, cell, load(covariance, cell) - own * load(model.gain, i) * scale)
    for j in range(inputs.used):
        if covariance[j, j % _BLOCK] < model.prior:
            covariance[j, j % _BLOCK] += model.wander if j else model.bias_wander
    for t in range(inputs.count):
        token = inputs.tokens[t]
        certainty = model.token_certainty[token]
        certainty += information * (model.token_prior - certainty) ** 2 - model.token_wander
        model.token_certainty[token] = min(max(certainty, 0.0), model.token_prior)
