"""Softmax regression whose weights are tracked by a Kalman filter.

The filter's covariance gives each direction its own step size, so correlated features and rare
categories are learned from few examples.
"""

import numpy as np

from driftline.kernels.arrays import F32, F64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import LANES, load, splat, store, total
from driftline.kernels.state import State
from driftline.learners.auto.inputs import Inputs
from driftline.learners.auto.room import fitted, room_for
from driftline.learners.auto.softmax import quick_softmax

_BLOCK = 2 * LANES
"""Covariance is kept within blocks of so many features, which keeps the cost linear."""
_SCORE_PRIOR = 10.0
"""The variance of a score before any example. The features share it, lest many overfit."""
_TOKEN_PRIOR = 0.5
_DOUBT = 0.1
NEGLIGIBLE = 1e-6
"""An error below this is not worth an update."""


class Linear(State):
    wander: float
    """The part of its certainty that the filter gives up with each example."""
    bias_wander: float
    """The variance that the intercept gains besides."""
    prior: float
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
        self.prior = min(1.0, _SCORE_PRIOR / inputs.used)
        self.weights = grown(self.weights, (classes, size))
        self.token_weights = fitted(self.token_weights, inputs.room, room_for(classes))
        self.token_certainty = fitted(self.token_certainty, inputs.room)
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
    for token in inputs.tokens[: inputs.count]:
        for c in range(len(proba)):
            proba[c] += model.token_weights[token, c]
    quick_softmax(proba)


@kernel
def learn_linear(model: Linear, inputs: Inputs, y: int) -> None:
    """Learn the row that `predict_linear` was given last."""
    proba, size, curvature = model.proba, len(inputs.numbers), 1.0
    for c in range(len(proba)):
        curvature -= proba[c] ** 2
    # A confident mistake has no curvature to hold its step back.
    curvature = max(curvature, (1 - proba[y]) / 2)
    damping = 1 / (1 + curvature * _score_variance(model, inputs))
    for c in range(len(proba)):
        error = (c == y) - proba[c]
        if abs(error) < NEGLIGIBLE:
            continue
        for i in range(0, size, LANES):
            step = splat(error * damping) * load(model.gain, i)
            store(model.weights, c * size + i, load(model.weights, c * size + i) + step)
        for token in inputs.tokens[: inputs.count]:
            variance = _TOKEN_PRIOR - model.token_certainty[token]
            model.token_weights[token, c] += error * damping * variance
    _narrow(model, inputs, curvature * damping / max(1, len(proba) - 1))


@kernel
def unsettle(model: Linear, inputs: Inputs) -> None:
    """Give up some certainty at once, because the world has changed."""
    for j in range(inputs.used):
        if model.covariance[j, j % _BLOCK] < model.prior:
            model.covariance[j, j % _BLOCK] += _DOUBT * model.prior
    for token in range(inputs.issued):
        model.token_certainty[token] *= 1 - _DOUBT


@inlined
def _score_variance(model: Linear, inputs: Inputs) -> float:
    """How uncertain the row's score is. It leaves `gain`, the covariance times the row."""
    numbers, block, spread = inputs.numbers, model.covariance.shape[1], splat(0)
    for i in range(0, len(numbers), LANES):
        first, gain = i - i % _BLOCK, splat(0)
        for j in range(first, min(first + _BLOCK, inputs.used)):
            gain += load(model.covariance, j * block + i - first) * splat(numbers[np.uint64(j)])
        store(model.gain, i, gain)
        spread += gain * load(numbers, i)
    variance: float = max(0.0, total(spread))
    for token in inputs.tokens[: inputs.count]:
        variance += _TOKEN_PRIOR - model.token_certainty[token]
    return variance


@inlined
def _narrow(model: Linear, inputs: Inputs, information: float) -> None:
    """Take what one example taught from the covariance, and let it relax towards the prior."""
    covariance, block = model.covariance, model.covariance.shape[1]
    scale, kept = splat(information), splat(1 - model.wander)
    for i in range(0, len(model.gain), LANES):
        first, gain = i - i % _BLOCK, load(model.gain, i)
        for j in range(first, min(first + _BLOCK, inputs.used)):
            cell, taught = j * block + i - first, gain * splat(model.gain[np.uint64(j)]) * scale
            store(covariance, cell, (load(covariance, cell) - taught) * kept)
    for j in range(inputs.used):
        covariance[j, j % _BLOCK] += np.float32(model.wander * model.prior)
    covariance[0, 0] += model.bias_wander * (covariance[0, 0] < 1)
    for token in inputs.tokens[: inputs.count]:
        certainty = model.token_certainty[token]
        certainty += information * (_TOKEN_PRIOR - certainty) ** 2
        model.token_certainty[token] = min(certainty * (1 - model.wander), _TOKEN_PRIOR)
