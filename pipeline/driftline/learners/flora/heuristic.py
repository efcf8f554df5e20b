"""FLORA2's window adjustment heuristic."""

import math

import numpy as np

from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import popcount
from driftline.learners.flora.model import Heuristic, Model

DRIFT_SUSPECTED, LEARNING, STABLE, VERY_STABLE = range(4)
SHRINK = 0.2
USUAL_HORIZON = 500
ENOUGH_TO_COVER = 15
"""In a smaller window even the right concept has low coverage, and could never regrow it."""


@inlined
def score(heuristic: Heuristic, correct: bool) -> None:
    heuristic.outcomes = (heuristic.outcomes << 1) | (not correct)
    heuristic.scored += 1
    step = 1 / min(heuristic.scored, USUAL_HORIZON)
    heuristic.usual_accuracy += step * (correct - heuristic.usual_accuracy)


@inlined
def recent_accuracy(heuristic: Heuristic, ago: int) -> float:
    count = max(1, min(heuristic.history, heuristic.scored - ago))
    wrong = np.uint64(heuristic.outcomes >> ago) << np.uint64(64 - count)
    return float(1 - popcount(wrong) / count)


@inlined
def accuracy_has_dropped(model: Model) -> bool:
    """The sign of drift on real streams, where no fixed accuracy or coverage is the right one."""
    heuristic = model.heuristic
    usual = heuristic.usual_accuracy
    spread = math.sqrt((usual * (1 - usual) + 0.02) / heuristic.history)
    return recent_accuracy(heuristic, 0) < usual - model.K[16] * spread


@kernel
def assess(model: Model) -> int:
    """The paper's signs of drift: low coverage, or accuracy that is poor and falling."""
    heuristic = model.heuristic
    accuracy = recent_accuracy(heuristic, 0)
    falling = accuracy < recent_accuracy(heuristic, (heuristic.history + 1) // 2)
    sprawling = model.coverage < heuristic.low_coverage and model.window.size >= ENOUGH_TO_COVER
    if sprawling or (accuracy < heuristic.acceptable_accuracy and falling):
        return DRIFT_SUSPECTED
    if model.coverage <= heuristic.high_coverage or accuracy <= heuristic.acceptable_accuracy:
        return LEARNING
    return VERY_STABLE if model.coverage > 2 * heuristic.high_coverage else STABLE


@inlined
def how_many_to_forget(verdict: int, size: int) -> int:
    if verdict == DRIFT_SUSPECTED:
        return int(SHRINK * size) if size >= 10 else 0
    return 2 if verdict == VERY_STABLE else 1 if verdict == STABLE else 0
