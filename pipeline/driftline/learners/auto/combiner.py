"""Softmax regression on the experts' log-probabilities, with one weight for each expert.

It minimises log loss on predictions that were made before their labels came, which is what makes
the result calibrated. A Kalman filter tracks the weights, since the experts are so correlated
that gradient steps would take many thousands of labels to tell them apart.
"""

import numpy as np

from driftline.kernels.arrays import F32, F64, F32x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import softmax
from driftline.kernels.state import State
from driftline.learners.parts.lanes import LANES, load, root, splat, store, total


class Combiner(State):
    weights: F32
    start: F32
    covariance: F32x2
    gain: F32
    floors: F32
    proba: F64
    prior: float
    wander: float
    revert: float
    floor: float


@kernel
def to_opinions(votes: F32x2, floors: F32) -> None:
    """Turn each expert's votes, a column of the table, into log-probabilities."""
    sums, one = splat(1e-30), splat(1)
    for c in range(len(votes)):
        sums += load(votes, c * LANES)
    scale, floor = one / sums, load(floors, 0) / splat(len(votes))
    for c in range(len(votes)):
        # Lanes have no logarithm. This Pade form of the 16th root's is within 5% of it.
        near_one = root(root(root(root(load(votes, c * LANES) * scale + floor))))
        store(votes, c * LANES, splat(32) * (near_one - one) / (near_one + one))


@inlined
def combine(combiner: Combiner, opinions: F32x2, proba: F64) -> None:
    for c in range(len(opinions)):
        proba[c] = total(load(opinions, c * LANES) * load(combiner.weights, 0))
    softmax(proba)


@kernel
def learn_weights(combiner: Combiner, opinions: F32x2, y: int) -> None:
    """One step of logistic regression: class `y` against the rivals that were believed in."""
    proba, covariance = combiner.proba[: len(opinions)], combiner.covariance
    combine(combiner, opinions, proba)
    rivals, error = splat(0), 0.0
    for c in range(len(opinions)):
        if c != y:
            rivals += load(opinions, c * LANES) * splat(proba[c] + 1e-20)
            error += proba[c] + 1e-20
    margins = load(opinions, y * LANES) - rivals / splat(error)
    store(combiner.gain, 0, margins)
    gain = splat(0)
    for e in range(LANES):
        gain += load(covariance, e * LANES) * splat(combiner.gain[e])
    store(combiner.gain, 0, gain)
    curvature = error * max(1 - error, combiner.floor)
    damping = 1 / (1 + curvature * max(0.0, total(gain * margins)))
    weights = load(combiner.weights, 0) + gain * splat(error * damping)
    weights += (load(combiner.start, 0) - weights) * splat(combiner.revert)
    store(combiner.weights, 0, weights)
    for e in range(LANES):
        taught = gain * splat(combiner.gain[e]) * splat(curvature * damping)
        store(covariance, e * LANES, load(covariance, e * LANES) - taught)
    for e in range(LANES):
        if covariance[e, e] < combiner.prior:
            covariance[e, e] += combiner.wander
