"""`auto`: the experts vote, and the combiner weighs them by how their past votes turned out."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.drift.explanation import Explanation
from driftline.events.schema import Schema
from driftline.kernels.arrays import F64, F32x2, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax
from driftline.kernels.state import State
from driftline.learners.auto.combiner import (
    Combiner,
    combine,
    learn_weights,
    new_combiner,
    to_opinions,
)
from driftline.learners.auto.experts import (
    EXPERTS,
    Experts,
    learn_succession,
    new_experts,
    run_models,
    teach,
    vote,
    vote_steadily,
)
from driftline.learners.auto.explaining import explain_experts
from driftline.learners.auto.pending import Pending, expected_delay, hold, release
from driftline.learners.auto.tickets import key_of, new_tickets
from driftline.learners.base import Learner
from driftline.learners.parts.lanes import load, splat, store
from driftline.learners.steps import LEARN, PREDICT

_WANDER = 3e-4
_LATE_TRUST, _LATE_WANDER = 0.4, 1e-5
"""Late labels come in runs of like mistakes. Chasing those would fit a moment that is over."""
_LONG_DELAY = 5000
"""Past so many labels, the sample of predictions is too thin to learn from alone."""
_STEADY_SHARE = sum(expert.weight for expert in EXPERTS if expert.steady)


class AutoState(State):
    experts: Experts
    combiner: Combiner
    understudy: Combiner
    """It weighs the steady experts alone, on the labels that `pending` had no room for."""
    pending: Pending


@kernel
def step(state: AutoState, x: F64, y: int, op: int, proba: F64) -> None:
    experts, pending, combiner = state.experts, state.pending, state.combiner
    learned, key = experts.memory.seen, key_of(x)
    # With no prediction waiting, a label is not late: it is scored against the votes of now.
    prompt = (op & LEARN) != 0 and not pending.waiting
    run_models(experts, x)
    if learned and (prompt or op & PREDICT):
        vote(experts, x)
        to_opinions(combiner, experts.votes)
    if op & PREDICT:
        combine(combiner, experts.votes, proba)
        hold(pending, key, experts.votes, learned, _appeal(proba, experts.memory.mix))
    if op & LEARN:
        slot = release(pending, key, learned)
        if prompt:
            _score(state, experts.votes, learned, y)
        elif slot >= 0:
            _score(state, pending.opinions[slot][: pending.classes[slot]], pending.held_at[slot], y)
        elif expected_delay(pending, learned) > _LONG_DELAY:
            _score_in_hindsight(state, y)
        teach(experts, x, y)


@kernel
def _score(state: AutoState, opinions: F32x2, held_at: int, y: int) -> None:
    """Learn from opinions that were given after `held_at` labels, if they could have been right."""
    memory = state.experts.memory
    if y < len(opinions) and len(opinions) > 1 and memory.mix[y] > 0:
        trust, wander = 1.0, _WANDER
        if held_at < memory.seen:
            # What the experts said when they had learned little tells little of them now.
            trust, wander = _LATE_TRUST * held_at / memory.seen, _LATE_WANDER
        learn_weights(state.combiner, opinions, y, trust, wander)
        learn_succession(state.experts, opinions, y)


@kernel
def _score_in_hindsight(state: AutoState, y: int) -> None:
    """Learn from a label whose prediction was not kept, by what the steady experts say now.

    Under a delay of millions of events that is nearly every label. The combiner's weights move as
    the understudy's do, and its own sample corrects what hindsight flatters.
    """
    experts, understudy, weights = state.experts, state.understudy, state.combiner.weights
    if len(experts.votes) > 1 and experts.memory.mix[y] > 0:
        vote_steadily(experts)
        to_opinions(understudy, experts.votes)
        before = load(understudy.weights, 0)
        learn_weights(understudy, experts.votes, y, _LATE_TRUST, _LATE_WANDER)
        moved = (load(understudy.weights, 0) - before) * splat(_STEADY_SHARE)
        store(weights, 0, load(weights, 0) + moved)


@inlined
def _appeal(proba: F64, mix: F64) -> float:
    """Above one for a row that may be of a rare class, which a thin sample would else lack.

    Choosing by the prediction, and never by the label, leaves the combiner calibrated.
    """
    commonest = argmax(mix)
    return 0.5 + 0.5 * (1 - proba[commonest]) / (1.001 - mix[commonest])  # type: ignore[no-any-return]


@dataclass(kw_only=True, eq=False)
class Auto(Learner[AutoState]):
    """The default learner: thirteen cheap experts, weighed by how their predictions turn out.

    Linear models, a small network, three forests, nearest neighbours and the recent labels each
    give class probabilities. Their logarithms are added with weights that are learned from the
    predictions made at the time, so an expert that needs prompt labels loses its say when labels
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
            pending=Pending(tickets=new_tickets()),
            experts=new_experts(self.memory, self.trees, self.seed),
            combiner=new_combiner([e.weight for e in EXPERTS], floors),
            understudy=new_combiner([e.weight * e.steady / _STEADY_SHARE for e in EXPERTS], floors),
        )

    def grow(self, state: AutoState, categorical: Flags, classes: int) -> None:
        state.experts.grow(categorical, classes)
        state.pending.grow(classes)
        state.combiner.proba, state.understudy.proba = np.zeros((2, classes))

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
