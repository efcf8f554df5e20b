"""Softmax regression on the experts' log-probabilities, with one weight for each expert.

It minimises log loss on predictions that were made before their labels came, which is what makes
the result calibrated. A Kalman filter tracks the weights, since the experts are so correlated
that gradient steps would take many thousands of labels to tell them apart.

Votes and their logarithms are tables by class and then by expert: one SIMD vector a class.
"""

import numpy as np

from driftline.kernels.arrays import F32, F64, F32x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import LANES, load, root, splat, store, total, where_up_to
from driftline.kernels.state import State, scratch
from driftline.learners.auto.softmax import quick_softmax

_PRIOR = 0.02
"""The variance of a weight before any label."""


class Combiner(State):
    weights: F32
    floors: F32
    """By expert, the probability that it is taken to spread over all classes."""
    covariance: F32x2
    gain: F32 = scratch()
    proba: F64 = scratch()


def new_combiner(weights: list[float], floors: list[float]) -> Combiner:
    unused = LANES - len(weights)
    return Combiner(
        weights=np.array(weights + [0.0] * unused),
        floors=np.array(floors + [1.0] * unused),
        covariance=np.eye(LANES, dtype=np.float32) * _PRIOR,
        gain=np.zeros(LANES, np.float32),
    )


@kernel
def to_log_probabilities(combiner: Combiner, votes: F32x2) -> None:
    """Turn each expert's votes into log-probabilities, in place."""
    sums, one = splat(1e-30), splat(1)
    for c in range(len(votes)):
        sums += load(votes, c * LANES)
    scale, floor = one / sums, load(combiner.floors, 0) / splat(len(votes))
    # Unused lanes give exactly zero, as they do when the votes come back in a memo.
    factor = where_up_to(sums, splat(1e-30), splat(0), splat(32))
    for c in range(len(votes)):
        # There is no SIMD logarithm. This Pade form, on the 16th root, is within 5% of it.
        near_one = root(root(root(root(load(votes, c * LANES) * scale + floor))))
        store(votes, c * LANES, factor * (near_one - one) / (near_one + one))


@inlined
def combine(combiner: Combiner, log_proba: F32x2, proba: F64) -> None:
    for c in range(len(log_proba)):
        proba[c] = total(load(log_proba, c * LANES) * load(combiner.weights, 0))
    quick_softmax(proba)


@kernel
def learn_weights(
    combiner: Combiner, log_proba: F32x2, y: int, weight: float, noise: float
) -> None:
    """One step of logistic regression: class `y` against the others, mixed by probability.

    `weight` is the example's, and `noise` is the filter's process noise.
    """
    proba, covariance = combiner.proba[: len(log_proba)], combiner.covariance
    combine(combiner, log_proba, proba)
    others, error = splat(0), 0.0
    for c in range(len(log_proba)):
        if c != y:
            others += load(log_proba, c * LANES) * splat(proba[c] + 1e-20)
            error += proba[c] + 1e-20
    margins, gain = load(log_proba, y * LANES) - others / splat(error), splat(0)
    store(combiner.gain, 0, margins)
    for e in range(LANES):
        gain += load(covariance, e * LANES) * splat(combiner.gain[e])
    store(combiner.gain, 0, gain)
    # A confident mistake has almost no curvature, and would take too long a step.
    curvature = error * max(1 - error, 0.25)
    damping = weight / (1 + weight * curvature * max(0.0, total(gain * margins)))
    store(combiner.weights, 0, load(combiner.weights, 0) + gain * splat(error * damping))
    for e in range(LANES):
        decrease = gain * splat(combiner.gain[e]) * splat(curvature * damping)
        store(covariance, e * LANES, (load(covariance, e * LANES) - decrease) * splat(1 - noise))
    for e in range(LANES):
        covariance[e, e] += np.float32(noise * _PRIOR)
