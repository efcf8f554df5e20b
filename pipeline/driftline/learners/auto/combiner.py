"""Softmax regression on the experts' log-probabilities, with one weight for each expert.

It minimises log loss on predictions that were made before their labels came, which is what makes
the result calibrated. A Kalman filter tracks the weights, since the experts are so correlated
that gradient steps would take many thousands of labels to tell them apart.

Votes and their logarithms are tables by class and then by expert: one SIMD vector a class.
"""

import numpy as np

from driftline.kernels.arrays import F32, F64, F32x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import add_up
from driftline.kernels.simd import LANES, load, root, splat, store, total, where_up_to
from driftline.kernels.state import State, scratch
from driftline.learners.auto.softmax import quick_softmax

_RARE = 4.0
"""A class is rare below an even share over this."""


class Combiner(State):
    weights: F32
    covariance: F32x2
    priors: F32 = scratch()
    """By expert, the variance of its weight before any label."""
    gain: F32 = scratch()
    proba: F64 = scratch()


def new_combiner(weights: list[float], priors: list[float]) -> Combiner:
    return Combiner(
        weights=np.array(weights),
        covariance=np.diag(priors),
        priors=np.array(priors),
        gain=np.zeros(LANES, np.float32),
    )


@kernel
def to_log_probabilities(votes: F32x2, floors: F32, class_counts: F64) -> None:
    """Turn each expert's votes into log-probabilities, in place.

    Its floor is spread evenly over the classes, except that a rare class gets less, or the floor
    would hide how rare it is.
    """
    sums, one = splat(1e-30), splat(1)
    for c in range(len(votes)):
        sums += load(votes, c * LANES)
    scale, even = one / sums, 1 / len(votes)
    per_label = _RARE / (add_up(class_counts) + len(votes))
    # An expert that did not vote gives exactly zero.
    factor = where_up_to(sums, splat(1e-30), splat(0), splat(32))
    for c in range(len(votes)):
        floor = load(floors, 0) * splat(min(even, per_label * (class_counts[c] + 1)))
        # There is no SIMD logarithm. This Pade form, on the 16th root, is within 5% of it.
        near_one = root(root(root(root(load(votes, c * LANES) * scale + floor))))
        store(votes, c * LANES, factor * (near_one - one) / (near_one + one))


@inlined
def combine(weights: F32, log_proba: F32x2, proba: F64) -> None:
    for c in range(len(log_proba)):
        proba[c] = total(load(log_proba, c * LANES) * load(weights, 0))
    quick_softmax(proba)


@kernel
def learn_weights(
    combiner: Combiner, log_proba: F32x2, y: int, weight: float, noise: float
) -> None:
    """One step of logistic regression: class `y` against the others, mixed by probability.

    `weight` is the example's, and `noise` is the filter's process noise.
    """
    proba, covariance = combiner.proba[: len(log_proba)], combiner.covariance
    combine(combiner.weights, log_proba, proba)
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
        covariance[e, e] += np.float32(noise * combiner.priors[e])
