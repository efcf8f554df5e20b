"""FLORA2's window adjustment heuristic."""

import math

import numpy as np

from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import add_up, popcount
from driftline.learners.flora.state import FloraState, WindowHeuristic

DRIFT_SUSPECTED, LEARNING, STABLE, VERY_STABLE = range(4)
SHRINK = 0.2
SMALLEST_TO_SHRINK = 10
PERIOD = 32
"""Examples between reviews. The paper reviews after each one."""
WATCHED_PERIODS = 12
USUAL_HORIZON = 1000
ENOUGH_TO_COVER = 15
"""In a smaller window even the right concept has low coverage, and could never regrow it."""


@inlined
def score(heuristic: WindowHeuristic, correct: bool) -> None:
    heuristic.outcomes = (heuristic.outcomes << 1) | (not correct)
    heuristic.scored += 1
    heuristic.mistakes[0] += not correct


@inlined
def recent_accuracy(heuristic: WindowHeuristic, ago: int) -> float:
    count = max(1, min(heuristic.history, heuristic.scored - ago))
    wrong = np.uint64(heuristic.outcomes >> ago) << np.uint64(64 - count)
    return float(1 - popcount(wrong) / count)


@inlined
def latest_mistakes(heuristic: WindowHeuristic, periods: int) -> int:
    return int(add_up(heuristic.mistakes[:periods]))


@kernel
def high_error_periods(heuristic: WindowHeuristic) -> int:
    """For how many of the latest periods the error has been clearly above the usual, if any.

    This is the sign of drift on real streams, where no fixed accuracy or coverage is right.
    """
    usual, span, strongest = heuristic.usual_error, 0, heuristic.drift_threshold
    for periods in range(1, min(heuristic.periods + 1, len(heuristic.mistakes)) + 1):
        expected = usual * periods * PERIOD
        excess = latest_mistakes(heuristic, periods) - expected
        strength = excess / math.sqrt(expected * (1 - usual) + 1)
        if strength > strongest and heuristic.scored > periods * PERIOD:
            span, strongest = periods, strength
    return span


@kernel
def close_period(heuristic: WindowHeuristic) -> None:
    mistakes = heuristic.mistakes
    step = PERIOD / min(heuristic.scored, USUAL_HORIZON)
    heuristic.usual_error += step * (mistakes[0] / PERIOD - heuristic.usual_error)
    for period in range(len(mistakes) - 1, 0, -1):
        mistakes[period] = mistakes[period - 1]
    mistakes[0] = 0
    heuristic.periods += 1


@kernel
def assess(model: FloraState) -> int:
    """The paper's signs of drift: low coverage, or accuracy that is poor and falling."""
    heuristic = model.heuristic
    accuracy = recent_accuracy(heuristic, 0)
    falling = accuracy < recent_accuracy(heuristic, (heuristic.history + 1) // 2)
    low_coverage = model.coverage < heuristic.low_coverage and model.window.size >= ENOUGH_TO_COVER
    if low_coverage or (accuracy < heuristic.acceptable_accuracy and falling):
        return DRIFT_SUSPECTED
    if model.coverage <= heuristic.high_coverage or accuracy <= heuristic.acceptable_accuracy:
        return LEARNING
    return VERY_STABLE if model.coverage > 2 * heuristic.high_coverage else STABLE


@inlined
def how_many_to_forget(verdict: int, size: int) -> int:
    if verdict == DRIFT_SUSPECTED:
        return int(SHRINK * size) if size >= SMALLEST_TO_SHRINK else 0
    return 2 if verdict == VERY_STABLE else 1 if verdict == STABLE else 0
