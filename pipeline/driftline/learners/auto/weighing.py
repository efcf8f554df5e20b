"""The experts' weights: a blend of two combiners, and what evidence each learns from.

The quick combiner follows changes within hundreds of labels. The steady one averages over far more,
which gives better weights while nothing changes, and leans on the long memory from the start. The
blend moves to whichever has had the lower log loss of late.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.kernels.arrays import F32, F32x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import LANES, load, splat, store
from driftline.kernels.state import State, optional, scratch
from driftline.learners.auto.combiner import Combiner, combine, learn_weights, new_combiner
from driftline.learners.auto.experts import BOOSTED_TREES, EXPERTS, Experts, learn_transition
from driftline.learners.auto.long_experts import can_vote, is_outdated


class _Pace(NamedTuple):
    """What a label counts for in each combiner and in `lead`, and the filters' process noise."""

    quick_weight: float
    quick_noise: float
    steady_weight: float
    steady_noise: float
    lead_rate: float


_PROMPT = _Pace(1.0, 3e-4, 0.3, 2e-5, 0.1)
_LATE = _Pace(0.4, 1e-5, 0.05, 1e-6, 0.02)
"""Late labels come in runs of similar errors. Following those would fit a moment that is over."""
_VARIANCE = 0.02
_MATURE = 1000
"""After this many labels the experts change slowly, so their votes count however long the delay."""
_OUTDATED = 4
"""Votes tell little about experts that have since learned this many times as much."""
_HINDSIGHT_WEIGHT = 0.25
_GREATEST_LEAD = 3.0
_LONG_DELAY = 1000
"""Beyond this, which combiner was better says ever less about which one is."""


class Weighing(State):
    quick: Combiner
    steady: Combiner = optional()
    lead: float = 2.0
    """The log-odds of the steady combiner's share in `weights`."""
    weights: F32
    learned_then: int
    """How many labels the experts had learned when they gave the votes that last came back."""
    ratios: F32 = scratch()
    """By class, the steady combiner's probability over the quick one's."""
    is_timeless: F32 = scratch()
    """By expert, one if its vote does not depend on how late labels are, and else zero."""

    def grow(self, classes: int) -> None:
        self.quick.proba, self.steady.proba = np.zeros((2, classes))
        self.ratios = np.ones(classes, np.float32)


def new_weighing() -> Weighing:
    _, weights, _, steady_weights, steady_variances = map(list, zip(*EXPERTS, strict=True))
    return Weighing(
        quick=new_combiner(weights, [_VARIANCE] * len(EXPERTS)),
        steady=new_combiner(steady_weights, steady_variances),
        weights=np.array(weights),
        is_timeless=np.add(weights, steady_weights) > 0,
    )


@inlined
def awaits_evidence(weighing: Weighing, learned: int) -> bool:
    """Whether labels are so late that no votes of trained experts have come back yet."""
    return learned > max(_MATURE, _OUTDATED * weighing.learned_then)


@kernel
def compare_combiners(weighing: Weighing, votes: F32x2) -> None:
    """Fill `ratios`."""
    quick, steady, ratios = weighing.quick, weighing.steady, weighing.ratios
    if not _has_long_votes(votes):
        ratios.fill(1)
        return
    combine(quick.weights, votes, quick.proba)
    combine(steady.weights, votes, steady.proba)
    for c in range(len(ratios)):
        ratios[c] = steady.proba[c] / quick.proba[c]


@kernel
def judge(weighing: Weighing, experts: Experts, votes: F32x2, learned_then: int, y: int) -> None:
    """Learn from the votes and `ratios` of when the experts had learned so many labels."""
    learned, weighing.learned_then = experts.memory.seen, learned_then
    if not _could_be_right(experts, votes, y):
        return
    if is_outdated(experts.long) and learned_then < experts.long.outdated_at:
        return  # the experts could not have known of the change
    learn_transition(experts, votes, y)
    pace, known = _PROMPT if learned_then == learned else _LATE, learned_then / learned
    rate = pace.lead_rate / (1 + (learned - learned_then) / _LONG_DELAY)
    lead = weighing.lead + rate * math.log(weighing.ratios[y])
    weighing.lead = max(-_GREATEST_LEAD, min(_GREATEST_LEAD, lead))
    maturity = learned_then / min(learned, learned_then + _MATURE)
    learn_weights(weighing.quick, votes, y, pace.quick_weight * maturity, pace.quick_noise)
    if _has_long_votes(votes):
        # The long memory's experts go on improving, so their older votes soon say little.
        learn_weights(weighing.steady, votes, y, pace.steady_weight * known**3, pace.steady_noise)


@kernel
def judge_in_hindsight(weighing: Weighing, experts: Experts, y: int) -> None:
    """Learn from the present votes on a late label's row, which the experts have yet to learn.

    They do know the labels just before it, so this counts for less.
    """
    votes = experts.votes
    if not _could_be_right(experts, votes, y):
        return
    for c in range(len(votes)):
        store(votes, c * LANES, load(votes, c * LANES) * load(weighing.is_timeless, 0))
    weight = _HINDSIGHT_WEIGHT
    learn_weights(weighing.quick, votes, y, weight * _LATE.quick_weight, _LATE.quick_noise)
    if _has_long_votes(votes):
        learn_weights(weighing.steady, votes, y, weight * _LATE.steady_weight, _LATE.steady_noise)


@inlined
def blend(weighing: Weighing, experts: Experts) -> None:
    """Set `weights`."""
    share = 1 / (1 + math.exp(-weighing.lead)) if can_vote(experts.long) else 0.0
    quick = load(weighing.quick.weights, 0) * splat(1 - share)
    store(weighing.weights, 0, quick + load(weighing.steady.weights, 0) * splat(share))


@inlined
def _could_be_right(experts: Experts, votes: F32x2, y: int) -> bool:
    """Whether the class was known when the votes were given."""
    return y < len(votes) and len(votes) > 1 and bool(experts.memory.class_shares[y] > 0)


@inlined
def _has_long_votes(votes: F32x2) -> bool:
    return len(votes) > 1 and bool(votes[0, BOOSTED_TREES] or votes[1, BOOSTED_TREES])
