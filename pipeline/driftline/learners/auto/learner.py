"""`auto`: the experts vote, and the combiner weighs them by how their past votes turned out."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.kernels.arrays import F64, Flags
from driftline.kernels.compiler import kernel
from driftline.kernels.state import State
from driftline.learners.auto.combiner import Combiner, combine, learn_weights, to_opinions
from driftline.learners.auto.experts import EXPERTS, Experts, run_models, teach, vote
from driftline.learners.auto.forest import Forest
from driftline.learners.auto.growing import new_grower, new_trees
from driftline.learners.auto.linear import Linear
from driftline.learners.auto.memory import new_memory
from driftline.learners.auto.network import Network
from driftline.learners.auto.pending import Pending, hold, release
from driftline.learners.base import Learner
from driftline.learners.parts.scaling import Scaler
from driftline.learners.steps import LEARN, PREDICT


class AutoState(State):
    experts: Experts
    combiner: Combiner
    pending: Pending


@kernel
def step(state: AutoState, x: F64, y: int, op: int, proba: F64) -> None:
    experts, pending, combiner = state.experts, state.pending, state.combiner
    # With no prediction waiting, a label is not late: it is scored against the votes of now.
    prompt = (op & LEARN) != 0 and not pending.waiting
    run_models(experts, x)
    if experts.memory.seen and (prompt or op & PREDICT):
        vote(experts, x)
        to_opinions(experts.votes, combiner.floors)
    if op & PREDICT:
        combine(combiner, experts.votes, proba)
        if not prompt:
            hold(pending, x, experts.votes)
    if op & LEARN:
        opinions = experts.votes
        if not prompt:
            slot = release(pending, x)
            opinions = pending.opinions[slot][: pending.classes[slot] if slot >= 0 else 0]
        if y < len(opinions) and len(opinions) > 1 and experts.memory.mix[y] > 0:
            learn_weights(combiner, opinions, y)
        teach(experts, x, y)


@dataclass(kw_only=True, eq=False)
class Auto(Learner[AutoState]):
    """The default learner."""

    type_name = "auto"
    step = staticmethod(step)

    memory: Annotated[int, Meta(ge=64, le=32_000)] = 2048
    seed: Annotated[int, Meta(ge=0, lt=2**62)] = 0

    def new_state(self) -> AutoState:
        memory = new_memory(self.memory, self.seed)
        start = np.zeros(16, np.float32)
        start[:8] = 0.15, 0.05, 0.2, 0.25, 0.15, 0.1, 0.1, 0.0
        floors = np.full(16, 0.002, np.float32)
        floors[5:10] = 0.05

        def forest(count, nodes, horizon, leaf_memory, effort):
            trees = new_trees(count, nodes, horizon=horizon, evidence=4.0, smoothing=2.0)
            return Forest(
                trees=trees, leaf_memory=leaf_memory, effort=effort, share=0.7, breadth=1.5
            )

        def linear(wander, bias):
            return Linear(
                wander=wander,
                bias_wander=bias,
                prior=1.0,
                token_prior=0.3,
                token_wander=wander,
                floor=0.5,
            )

        experts = Experts(
            scaler=Scaler(horizon=5000),
            memory=memory,
            grower=new_grower(len(memory.born), 1023, self.seed + 1),
            slow_linear=linear(1e-5, 1e-5),
            fast_linear=linear(1e-2, 1e-1),
            network=Network(
                units=32, rate=0.02, out_rate=0.01, early=2, init=1, decay=1e-4, token_rate=1
            ),
            long_forest=forest(8, 127, 2**40, 200, 4),
            short_forest=forest(4, 63, 256, 16, 2),
            replays=1,
            k=16,
            sharp=8,
            short=32,
            mix_rate=0.1,
            even=0.2,
            power=1,
            short_sharp=4,
            age=0.95,
        )
        combiner = Combiner(
            weights=start.copy(),
            start=start,
            covariance=np.eye(16) * 0.02,
            gain=np.zeros(16),
            floors=floors,
            prior=0.02,
            wander=1e-5,
            revert=0.0,
            floor=0.25,
        )
        return AutoState(experts=experts, combiner=combiner)

    def grow(self, state: AutoState, categorical: Flags, classes: int) -> None:
        state.experts.grow(categorical, classes)
        state.pending.grow(classes)
        state.combiner.proba = np.zeros(classes)

    def gauges(self, state: AutoState) -> dict[str, float]:
        weights = state.combiner.weights.tolist()
        return {f"weight_{name}": weight for name, weight in zip(EXPERTS, weights, strict=False)}
