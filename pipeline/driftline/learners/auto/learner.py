"""`auto`: the experts vote, and the combiner weighs them by how their past votes turned out."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from driftline.drift.explanation import Explanation
from driftline.events.schema import Schema
from driftline.kernels.arrays import F32, F64, I64, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import LANES, load, store
from driftline.learners.auto.combiner import combine
from driftline.learners.auto.effort import share_effort
from driftline.learners.auto.experts import (
    EXPERTS,
    Experts,
    needs_room,
    new_experts,
    run_models,
    train_experts,
    vote,
)
from driftline.learners.auto.explain import explain_experts
from driftline.learners.auto.weighing import (
    Weighing,
    awaits_evidence,
    blend,
    compare_combiners,
    judge,
    judge_in_hindsight,
    new_weighing,
)
from driftline.learners.base import Learner
from driftline.learners.contract import Growing
from driftline.learners.steps import LATE, LEARN, PREDICT

_MEMO_HEADER, _EXACT = 3, 2**24
"""The number of classes, and of labels learned in two parts that float32 holds."""
_MEMO_A_CLASS = LANES + 1
"""Its votes, and the combiners' ratio."""


class AutoState(Growing):
    needs_room: bool = False
    experts: Experts
    weighing: Weighing


@kernel
def step(state: AutoState, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    experts, weighing = state.experts, state.weighing
    learned, votes, width = experts.memory.seen, experts.votes, len(experts.scaler.categorical)
    row, words = x[:width], x[width:]
    run_models(experts, row)
    if learned and not op & LATE:
        vote(experts, row, words)
        compare_combiners(weighing, votes)
    if op & PREDICT:
        combine(weighing.weights, votes, proba)
    if op == PREDICT and len(memo):
        _write_memo(state, memo)
    if op & LEARN:
        if op & LATE:
            _judge_late(state, row, words, memo, y)
        else:
            judge(weighing, experts, votes, learned, y)
        train_experts(experts, row, words, y)
        blend(weighing, experts)
        share_effort(experts, weighing.weights, learned - weighing.learned_then)
        state.needs_room = needs_room(experts)


@inlined
def _write_memo(state: AutoState, memo: F32) -> None:
    votes, learned = state.experts.votes, state.experts.memory.seen
    memo[0], memo[1], memo[2] = len(votes), learned % _EXACT, learned // _EXACT
    for c in range(len(votes)):
        store(memo, _MEMO_HEADER + c * _MEMO_A_CLASS, load(votes, c * LANES))
        memo[_MEMO_HEADER + c * _MEMO_A_CLASS + LANES] = state.weighing.ratios[c]


@inlined
def _judge_late(state: AutoState, row: F64, words: F64, memo: F32, y: int) -> None:
    experts, weighing = state.experts, state.weighing
    if len(memo):
        # A model that was rolled back has learned less than the one that wrote the memo.
        weighing.learned_then = min(int(memo[1]) + int(memo[2]) * _EXACT, experts.memory.seen)
    if awaits_evidence(weighing, experts.memory.seen):
        vote(experts, row, words)
        judge_in_hindsight(weighing, experts, y)
    elif len(memo):
        votes = experts.votes[: int(memo[0])]
        for c in range(len(votes)):
            store(votes, c * LANES, load(memo, _MEMO_HEADER + c * _MEMO_A_CLASS))
            weighing.ratios[c] = memo[_MEMO_HEADER + c * _MEMO_A_CLASS + LANES]
        judge(weighing, experts, votes, weighing.learned_then, y)


@dataclass(kw_only=True, eq=False)
class Auto(Learner[AutoState]):
    """The default learner: sixteen experts, weighed by how their predictions turn out.

    Boosted trees, linear models, two small networks, three forests, nearest neighbours and the
    recent labels each give class probabilities. Their logarithms are added with weights that are
    learned from the predictions made at the time, so an expert that needs prompt labels loses its
    weight when labels come late. The weighing is Wolpert's stacked generalisation (1992), online.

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
    takes_tokens = True

    memory: Annotated[int, Meta(ge=64, le=32_000)] = 2048
    trees: Annotated[int, Meta(ge=1, le=100)] = 4
    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0

    def new_state(self) -> AutoState:
        experts = new_experts(self.memory, self.trees, self.seed)
        return AutoState(experts=experts, weighing=new_weighing())

    def grow(self, state: AutoState, categorical: Flags, classes: int) -> None:
        state.experts.grow(categorical, classes)
        state.weighing.grow(classes)
        state.needs_room = False

    def keep_features(self, state: AutoState, kept: I64) -> None:
        experts = state.experts
        categorical, classes = experts.scaler.categorical, len(experts.votes)
        self.grow(state, categorical, classes)  # a new state has not been given its arrays yet
        experts.keep_features(kept)
        self.grow(state, categorical[kept], classes)

    def memo_size(self, classes: int) -> int:
        return _MEMO_HEADER + classes * _MEMO_A_CLASS

    def describe(self, state: AutoState, schema: Schema) -> Explanation:
        explanation = explain_experts(state.experts, schema)
        ranked = sorted(_weights(state).items(), key=lambda item: -item[1])
        lines = [f"{name.replace('_', ' ')}: weight {weight:.2f}" for name, weight in ranked]
        explanation.sections = {"Experts": lines}
        return explanation

    def gauges(self, state: AutoState) -> dict[str, float]:
        return {f"weight_{name}": weight for name, weight in _weights(state).items()}


def _weights(state: AutoState) -> dict[str, float]:
    return {expert.name: state.weighing.weights.item(e) for e, expert in enumerate(EXPERTS)}
