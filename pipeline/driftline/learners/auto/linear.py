"""Softmax regression whose weights are tracked by a Kalman filter.

The filter's covariance gives each direction its own step size, so correlated features and rare
categories are learned from few examples.
"""

import numpy as np

from driftline.kernels.arrays import F32, F64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import LANES, load, splat, store, total
from driftline.kernels.state import State, scratch
from driftline.learners.auto.inputs import Inputs, KeptInputs
from driftline.learners.auto.softmax import quick_softmax
from driftline.learners.parts.capacity import class_capacity, with_shape

_BLOCK = 2 * LANES
"""Covariance is kept within blocks of so many features, which keeps the cost linear."""
_SCORE_PRIOR = 10.0
"""The variance of a score before any example. The features share it, against overfitting."""
_TOKEN_PRIOR = 0.5
_INFLATION = 0.1
"""The share of the prior variance that a change in the stream restores."""
NEGLIGIBLE = 1e-6
"""An error below this is not worth an update."""


class LinearModel(State):
    process_noise: float
    """How far the covariance moves back towards the prior with each example."""
    bias_noise: float
    """The variance that the intercept gains in addition."""
    prior: float
    weights: F32x2
    """By class, then by number."""
    covariance: F32x2
    """Of each number's weight with the others of its block; the classes share it."""
    token_weights: F32x2
    """By token, then by class."""
    token_variance_drop: F32
    """How far the variance of a token's weights has fallen below its prior."""
    gain: F32 = scratch()
    proba: F64 = scratch()

    def grow(self, inputs: Inputs, classes: int) -> None:
        size, known = len(inputs.numbers), len(self.covariance)
        self.prior = min(1.0, _SCORE_PRIOR / inputs.used)
        self.weights = grown(self.weights, (classes, size))
        self.token_weights = with_shape(
            self.token_weights, inputs.capacity, class_capacity(classes)
        )
        self.token_variance_drop = with_shape(self.token_variance_drop, inputs.capacity)
        self.proba = np.zeros(classes)
        if size > known:
            self.covariance = grown(self.covariance, (size, min(size, _BLOCK)))
            new = np.arange(known, size)
            self.covariance[new, new % _BLOCK] = self.prior
            self.gain = np.zeros(size, np.float32)

    def keep_inputs(self, kept: KeptInputs, inputs: Inputs) -> None:
        self.weights[:, 0] += self.token_weights[kept.constant_tokens, : len(self.proba)].sum(0)
        self.weights = self.weights[:, kept.numbers]
        self.token_weights = self.token_weights[kept.tokens]
        self.token_variance_drop = self.token_variance_drop[kept.tokens]
        covariance, self.covariance = self.covariance, np.zeros((0, 0), np.float32)
        self.grow(inputs, len(self.proba))
        for first in range(0, inputs.used, _BLOCK):
            old = kept.numbers[first : first + _BLOCK]
            block = covariance[old[:, None], old % _BLOCK]
            shared_a_block = old[:, None] // _BLOCK == old // _BLOCK
            self.covariance[first : first + len(old), : len(old)] = block * shared_a_block


@kernel
def predict_linear(model: LinearModel, inputs: Inputs) -> None:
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
def learn_linear(model: LinearModel, inputs: Inputs, y: int) -> None:
    """Learn the row that `predict_linear` was given last."""
    proba, size, curvature = model.proba, len(inputs.numbers), 1.0
    for c in range(len(proba)):
        curvature -= proba[c] ** 2
    # A confident mistake has almost no curvature, and would take too long a step.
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
            variance = _TOKEN_PRIOR - model.token_variance_drop[token]
            model.token_weights[token, c] += error * damping * variance
    _update_covariance(model, inputs, curvature * damping / max(1, len(proba) - 1))


@kernel
def inflate_covariance(model: LinearModel, inputs: Inputs) -> None:
    """Raise the variances, so that the weights adapt quickly after a change."""
    for j in range(inputs.used):
        if model.covariance[j, j % _BLOCK] < model.prior:
            model.covariance[j, j % _BLOCK] += _INFLATION * model.prior
    for token in range(inputs.assigned):
        model.token_variance_drop[token] *= 1 - _INFLATION


@inlined
def _score_variance(model: LinearModel, inputs: Inputs) -> float:
    """The variance of the row's score. It also sets `gain`, the covariance times the row."""
    numbers, block, spread = inputs.numbers, model.covariance.shape[1], splat(0)
    for i in range(0, len(numbers), LANES):
        first, gain = i - i % _BLOCK, splat(0)
        for j in range(first, min(first + _BLOCK, inputs.used)):
            gain += load(model.covariance, j * block + i - first) * splat(numbers[np.uint64(j)])
        store(model.gain, i, gain)
        spread += gain * load(numbers, i)
    variance: float = max(0.0, total(spread))
    for token in inputs.tokens[: inputs.count]:
        variance += _TOKEN_PRIOR - model.token_variance_drop[token]
    return variance


@inlined
def _update_covariance(model: LinearModel, inputs: Inputs, information: float) -> None:
    """Subtract one example's information from the covariance, and add the process noise."""
    covariance, block = model.covariance, model.covariance.shape[1]
    scale, kept = splat(information), splat(1 - model.process_noise)
    for i in range(0, len(model.gain), LANES):
        first, gain = i - i % _BLOCK, load(model.gain, i)
        for j in range(first, min(first + _BLOCK, inputs.used)):
            cell, decrease = j * block + i - first, gain * splat(model.gain[np.uint64(j)]) * scale
            store(covariance, cell, (load(covariance, cell) - decrease) * kept)
    for j in range(inputs.used):
        covariance[j, j % _BLOCK] += np.float32(model.process_noise * model.prior)
    covariance[0, 0] += model.bias_noise * (covariance[0, 0] < 1)
    for token in inputs.tokens[: inputs.count]:
        drop = model.token_variance_drop[token]
        drop += information * (_TOKEN_PRIOR - drop) ** 2
        model.token_variance_drop[token] = min(drop * (1 - model.process_noise), _TOKEN_PRIOR)
