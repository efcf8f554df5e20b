"""The rate of change, its prediction, and the forgetting point.

For a classifier, an instance brings change if it contradicts the concept. An instance's *change
indicator* is the evidence, from that instance on, that contradictions come faster than predicted.
The largest indicator is a CUSUM, so only it is kept; its instance is the forgetting point.
"""

import math

from driftline.kernels.compiler import inlined
from driftline.kernels.state import State

_LOWEST_RATE = 0.04
_JUMP = 0.5
"""A changed concept contradicts this share of the instances that would have agreed."""
_HORIZON = 200
_SHARE_OF_LIFE = 0.35
"""A young concept improves quickly, so its prediction rests on this share of its life."""
_REPEAT_MEMORY = 0.998
_RAISE, _LOWER = 1.5, 0.9


class ChangeDetector(State):
    history: int
    rate: float
    """The share of about the last `history` instances that contradicted the concept."""
    predicted: float
    """The rate to expect if the concept stays."""
    observed: int
    """How many instances the concept has been judged on."""
    indicator: float
    """In nats."""
    forgetting_point: int
    stable_rate: float
    """What was predicted at the forgetting point."""
    threshold: float
    least_threshold: float
    last_label: int
    excess_repeats: float
    """How many more labels than by chance were the same as the one before."""
    possible_repeats: float


@inlined
def chance_rate(classes: int) -> float:
    return 1 - 1 / max(classes, 2)


@inlined
def log_likelihood_ratio(missed: bool, expected: float) -> float:
    """The log-likelihood ratio of a changed concept to one that misses at the `expected` rate."""
    usual = max(expected, _LOWEST_RATE)
    return math.log(1 - _JUMP + _JUMP / usual) if missed else math.log(1 - _JUMP)


@inlined
def observe_label(change: ChangeDetector, y: int, share: float) -> None:
    """Count a label, whose class has `share` of the window."""
    repeated = y == change.last_label
    change.excess_repeats = change.excess_repeats * _REPEAT_MEMORY + repeated - share
    change.possible_repeats = change.possible_repeats * _REPEAT_MEMORY + 1 - share
    change.last_label = y


@inlined
def _independence(change: ChangeDetector) -> float:
    """What one instance is worth as evidence. Where labels come in runs, so do contradictions."""
    trials = change.possible_repeats + 1
    correlation = max(change.excess_repeats - math.sqrt(trials), 0.0) / trials
    return (1 - correlation) / (1 + correlation)


@inlined
def observe_change(change: ChangeDetector, missed: bool, now: int, classes: int) -> bool:
    """Count an instance, and return whether the rate of change is clearly above its prediction."""
    if not change.observed:
        change.predicted = chance_rate(classes)
    span = min(max(classes, 2) + change.observed * _SHARE_OF_LIFE, _HORIZON)
    if change.indicator == 0:
        # This point ends a lucky streak, so the prediction is raised by its standard error. That
        # caution is phased in: at the very start of a stream a false alarm costs next to nothing.
        error = math.sqrt(change.predicted * (1 - change.predicted) / (2 * span))
        error *= min(now / _HORIZON, 1.0) ** 2
        change.forgetting_point, change.stable_rate = now, min(change.predicted + error, 1.0)
    evidence = _independence(change) * log_likelihood_ratio(missed, change.stable_rate)
    change.indicator = max(change.indicator + evidence, 0.0)
    change.rate += (missed - change.rate) / change.history
    change.observed += 1
    change.predicted += (missed - change.predicted) / span
    return change.indicator > change.threshold


@inlined
def review_reset(change: ChangeDetector, justified: bool) -> None:
    """A reset that had to be undone makes the next one need more evidence."""
    threshold = change.threshold * (_LOWER if justified else _RAISE)
    change.threshold = max(threshold, change.least_threshold)
