"""`auto`: the experts vote, and the combiner weighs them by how their past votes turned out."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.drift.explanation import Explanation
from driftline.events.schema import Schema
from driftline.kernels.arrays import F32, F64, I64, F32x2, Flags
from driftline.kernels.compiler import kernel
from driftline.kernels.numerics import copy_into
from driftline.kernels.simd import LANES, splat, store
from driftline.kernels.state import State
from driftline.learners.auto.combiner import (
    Combiner,
    combine,
    learn_weights,
    new_combiner,
    to_log_probabilities,
)
from driftline.learners.auto.experts import (
    EXPERTS,
    Experts,
    learn_transition,
    new_experts,
    run_models,
    train_experts,
    vote,
)
from driftline.learners.auto.explain import explain_experts
from driftline.learners.base import Learner
from driftline.learners.steps import LATE, LEARN, PREDICT

_PROCESS_NOISE = 3e-4
_LATE_WEIGHT, _LATE_PROCESS_NOISE = 0.4, 1e-5
"""Late labels come in runs of similar errors. Following those would fit a moment that is over."""
_MATURE = 1000
"""After this many labels the experts change slowly, so their votes count however long the delay."""
_MEMO_HEADER, _EXACT = 3, 2**24
"""The number of classes, and of labels learned in two parts that float32 holds. Votes follow."""
_EXPERT_COUNT = len(EXPERTS)


class AutoState(State):
    experts: Experts
    combiner: Combiner


@kernel
def step(state: AutoState, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    experts = state.experts
    learned, votes = experts.memory.seen, experts.votes
    run_models(experts, x)
    if learned and not op & LATE:
        vote(experts, x)
        to_log_probabilities(state.combiner, votes)
    if op & PREDICT:
        combine(state.combiner, votes, proba)
    if op == PREDICT and len(memo):
        memo[0], memo[1], memo[2] = len(votes), learned % _EXACT, learned // _EXACT
        for c in range(len(votes)):
            copy_into(memo[_MEMO_HEADER + c * _EXPERT_COUNT :], votes[c][:_EXPERT_COUNT])
    if op & LEARN:
        if not op & LATE:
            _learn_weights(state, votes, 1.0, _PROCESS_NOISE, y)
        elif len(memo):
            _learn_from_memo(state, memo, y)
        train_experts(experts, x, y)


@kernel
def _learn_from_memo(state: AutoState, memo: F32, y: int) -> None:
    votes, learned = state.experts.votes[: int(memo[0])], state.experts.memory.seen
    for c in range(len(votes)):
        store(votes, c * LANES, splat(0))
        copy_into(votes[c], memo[_MEMO_HEADER + c * _EXPERT_COUNT :][:_EXPERT_COUNT])
    weight, noise, learned_then = 1.0, _PROCESS_NOISE, int(memo[1]) + int(memo[2]) * _EXACT
    if learned_then != learned:
        # Votes from when the experts had learned little are weak evidence about them now.
        maturity = learned_then / min(learned, learned_then + _MATURE)
        weight, noise = _LATE_WEIGHT * maturity, _LATE_PROCESS_NOISE
    _learn_weights(state, votes, weight, noise, y)


@kernel
def _learn_weights(state: AutoState, votes: F32x2, weight: float, noise: float, y: int) -> None:
    """Only from votes that could have been right: the class was known when they were given."""
    if y < len(votes) and len(votes) > 1 and state.experts.memory.class_shares[y] > 0:
        learn_weights(state.combiner, votes, y, weight, noise)
        learn_transition(state.experts, votes, y)


@dataclass(kw_only=True, eq=False)
class Auto(Learner[AutoState]):
    """The default learner: thirteen cheap experts, weighed by how their predictions turn out.

    Linear models, a small network, three forests, nearest neighbours and the recent labels each
    give class probabilities. Their logarithms are added with weights that are learned from the
    predictions made at the time, so an expert that needs prompt labels loses its weight when labels
    come late. The weighing is Wolpert's stacked generalisation (1992), done online.

    `memory` is how many examples the forests and the neighbours draw on. `trees` is the size of
    each forest. Both trade speed for a little accuracy.

    >>> amounts = [(37 * i) % 100 for i in range(500)]
    >>> learner = Auto()
    >>> learner.learn_many({"amount": amounts}, ["review" if a >= 80 else "pay" for a in amounts])
    >>> learner.predict_one({"amount": 93})
    'review'
    >>> sorted((rule.condition, rule.label) for rule in learner.explain().rules)
    [('amount <= 79', 'pay'), ('amount > 79', 'review')]
    """

    type_name = "auto"
    step = staticmethod(step)

    memory: Annotated[int, Meta(ge=64, le=32_000)] = 2048
    trees: Annotated[int, Meta(ge=1, le=100)] = 4
    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0

    def new_state(self) -> AutoState:
        floors = [expert.floor for expert in EXPERTS]
        return AutoState(
            experts=new_experts(self.memory, self.trees, self.seed),
            combiner=new_combiner([e.weight for e in EXPERTS], floors),
        )

    def grow(self, state: AutoState, categorical: Flags, classes: int) -> None:
        state.experts.grow(categorical, classes)
        state.combiner.proba = np.zeros(classes)

    def keep_features(self, state: AutoState, kept: I64) -> None:
        experts = state.experts
        categorical, classes = experts.scaler.categorical, len(experts.votes)
        self.grow(state, categorical, classes)  # a new state has not been given its arrays yet
        experts.keep_features(kept)
        self.grow(state, categorical[kept], classes)

    def memo_size(self, classes: int) -> int:
        return _MEMO_HEADER + classes * _EXPERT_COUNT

    def describe(self, state: AutoState, schema: Schema) -> Explanation:
        explanation = explain_experts(state.experts, schema)
        ranked = sorted(_weights(state).items(), key=lambda item: -item[1])
        lines = [f"{name.replace('_', ' ')}: weight {weight:.2f}" for name, weight in ranked]
        explanation.sections = {"Experts": lines}
        return explanation

    def gauges(self, state: AutoState) -> dict[str, float]:
        return {f"weight_{name}": weight for name, weight in _weights(state).items()}


def _weights(state: AutoState) -> dict[str, float]:
    return {expert.name: state.combiner.weights.item(e) for e, expert in enumerate(EXPERTS)}
