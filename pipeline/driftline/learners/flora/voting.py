"""From the items that match an example to a probability for each class."""

import numpy as np

from driftline.kernels.arrays import F64
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import copy_into, normalise, softmax
from driftline.kernels.simd import WORD, lowest_bit
from driftline.learners.flora.state import FloraState
from driftline.learners.parts.bits import ONE, has

ERROR_DECAY = 0.04
"""Decays an item's sum of squared errors, so that its weight can always move."""
BIAS_RATE = 0.02


@kernel
def predict_as_published(model: FloraState, proba: F64) -> None:
    """The class whose matching ADES or NDES items have the best odds; else the default."""
    items = model.items
    proba[:] = 0.0
    proba[model.default_class] = 0.5
    for item in range(items.capacity):
        if has(items.accepted, item) and has(model.matched, item):
            hits = items.hits[item]
            proba[items.label[item]] += hits / (items.matches[item] - hits + 1)
    normalise(proba)


@inlined
def vote(model: FloraState, proba: F64) -> None:
    """Each accepted item that matches adds its weight to the log-odds of its class."""
    items = model.items
    labels, weights = items.label, items.weight
    copy_into(proba, model.bias)
    for word in range(len(model.matched)):
        voters = model.matched[word] & items.accepted[word]
        while voters:
            item = word * WORD + lowest_bit(voters)
            voters &= voters - ONE
            proba[labels[item]] += weights[item]
    softmax(proba)


@inlined
def reweigh(model: FloraState, label: int) -> None:
    """One step down the log loss for each voter, scaled as in AdaGrad."""
    items, proba = model.items, model.proba
    labels, weights, squared_errors = items.label, items.weight, items.squared_errors
    rate = model.learning_rate
    for word in range(len(model.matched)):
        voters = model.matched[word] & items.accepted[word]
        while voters:
            item = word * WORD + lowest_bit(voters)
            voters &= voters - ONE
            error = (labels[item] == label) - proba[labels[item]]
            total = squared_errors[item] * (1 - ERROR_DECAY * abs(error)) + error * error
            squared_errors[item] = total
            weights[item] = max(0.0, weights[item] + rate * error / np.sqrt(1 + total))
    for other in range(len(proba)):
        model.bias[other] += BIAS_RATE * ((other == label) - proba[other])
