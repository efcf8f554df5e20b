"""The experts, and how each votes on a row and learns from it."""

from typing import NamedTuple

import numpy as np

from driftline.kernels.arrays import F64, F32x2, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax
from driftline.kernels.simd import LANES, splat, store
from driftline.kernels.state import State
from driftline.learners.auto.forest import Forest, learn_forest, new_forest, predict_forest
from driftline.learners.auto.growing import Grower, new_grower
from driftline.learners.auto.inputs import Inputs, encode
from driftline.learners.auto.linear import Linear, learn_linear, predict_linear, unsettle
from driftline.learners.auto.memory import (
    Memory,
    draw_current,
    follow,
    new_memory,
    notice_change,
    remember,
)
from driftline.learners.auto.nearby import Nearby, ask_nearby, weigh_features
from driftline.learners.auto.network import Network, learn_network, predict_network
from driftline.learners.auto.room import fitted, room_for
from driftline.learners.auto.taming import observe_tame, review, review_is_due
from driftline.learners.parts.neighbours import fetch
from driftline.learners.parts.scaling import Scaler


class Expert(NamedTuple):
    name: str
    weight: float
    """Before any label. It is zero for those that are of use only when labels come at once."""
    floor: float
    """The probability that is spread over all classes, so that no expert has a veto."""


EXPERTS = (
    Expert("slow_linear", 0.2, 0.002),
    Expert("fast_linear", 0.0, 0.002),
    Expert("network", 0.2, 0.002),
    Expert("long_forest", 0.18, 0.002),
    Expert("current_forest", 0.18, 0.002),
    Expert("short_forest", 0.1, 0.002),
    Expert("neighbours", 0.1, 0.02),
    Expert("nearest", 0.12, 0.02),
    Expert("latest_neighbours", 0.0, 0.05),
    Expert("last_label", 0.0, 0.05),
    Expert("next_label", 0.0, 0.01),
    Expert("recent_mix", 0.0, 0.05),
    Expert("class_mix", 0.0, 0.002),
)
(
    _SLOW_LINEAR,
    _FAST_LINEAR,
    _NETWORK,
    _LONG_FOREST,
    _CURRENT_FOREST,
    _SHORT_FOREST,
    _NEIGHBOURS,
    _NEAREST,
    _LATEST_NEIGHBOURS,
    _LAST_LABEL,
    _NEXT_LABEL,
    _RECENT_MIX,
    _CLASS_MIX,
) = range(len(EXPERTS))

_REPLAYS = 2
"""Remembered examples that the network learns again, for each new one."""
_REPLANTING = 400
"""After a change, each tree of the current forest is granted so many examples to regrow from."""
_RECENT_RATE = 0.1
_SUCCESSION_RATE = 0.02


class Experts(State):
    scaler: Scaler
    inputs: Inputs
    memory: Memory
    grower: Grower
    slow_linear: Linear
    fast_linear: Linear
    network: Network
    long_forest: Forest
    current_forest: Forest
    """Like the long one, from the examples since the last change, in case that was for good."""
    short_forest: Forest
    nearby: Nearby
    last_label: int
    succession: F32x2
    """By the last label at the time of an event, the shares of the label that it then got."""
    recent_mix: F64
    replayed: F64
    votes: F32x2
    """By class, then by expert."""

    def grow(self, categorical: Flags, classes: int) -> None:
        width = len(categorical)
        self.scaler.grow(categorical)
        self.inputs.grow(categorical)
        self.memory.grow(width, classes)
        self.grower.grow(categorical, classes)
        self.nearby.grow(classes)
        for model in (self.slow_linear, self.fast_linear, self.network):
            model.grow(self.inputs, classes)
        for forest in (self.long_forest, self.current_forest, self.short_forest):
            forest.grow(width, classes)
        self.succession = fitted(self.succession, room_for(classes), room_for(classes))
        self.recent_mix = grown(self.recent_mix, classes)
        self.replayed = np.zeros(width)
        self.votes = np.zeros((classes, LANES), np.float32)


def new_experts(size: int, trees: int, seed: int) -> Experts:
    memory, nodes = new_memory(size, seed), max(63, size // 8)
    return Experts(
        scaler=Scaler(horizon=5000),
        memory=memory,
        grower=new_grower(len(memory.born), nodes, seed + 1),
        slow_linear=Linear(wander=1e-5),
        fast_linear=Linear(wander=2e-3, bias_wander=0.03),
        long_forest=new_forest(trees, nodes, horizon=2**62, leaf_memory=200, effort=0.3 * trees),
        current_forest=new_forest(trees, nodes, horizon=1, leaf_memory=200, effort=0.3 * trees),
        short_forest=new_forest(trees, 63, horizon=256, leaf_memory=16, effort=0.4 * trees),
    )


@kernel
def run_models(experts: Experts, x: F64) -> None:
    """What both voting and learning start with."""
    encode(experts.inputs, experts.scaler, x, np.bool_(False))
    predict_linear(experts.slow_linear, experts.inputs)
    predict_linear(experts.fast_linear, experts.inputs)
    predict_network(experts.network, experts.inputs)
    predict_forest(experts.long_forest, x)
    predict_forest(experts.current_forest, x)
    predict_forest(experts.short_forest, x)


@kernel
def vote(experts: Experts, x: F64) -> None:
    """Fill `votes`, after `run_models`."""
    votes, nearby, mix = experts.votes, experts.nearby, experts.memory.mix
    ask_nearby(nearby, experts.memory, experts.scaler, x)
    for c in range(len(votes)):
        store(votes, c * LANES, splat(0))
        votes[c, _SLOW_LINEAR] = experts.slow_linear.proba[c]
        votes[c, _NETWORK] = experts.network.proba[c]
        votes[c, _LONG_FOREST] = experts.long_forest.proba[c]
        votes[c, _CURRENT_FOREST] = experts.current_forest.proba[c]
        votes[c, _CLASS_MIX] = mix[c]
        votes[c, _FAST_LINEAR] = experts.fast_linear.proba[c]
        votes[c, _SHORT_FOREST] = experts.short_forest.proba[c]
        votes[c, _NEIGHBOURS] = nearby.broad[c]
        votes[c, _NEAREST] = nearby.sharp[c]
        votes[c, _LATEST_NEIGHBOURS] = nearby.latest[c]
        votes[c, _LAST_LABEL] = c == experts.last_label
        votes[c, _NEXT_LABEL] = (
            experts.succession[experts.last_label, c] + _SUCCESSION_RATE * mix[c]
        )
        votes[c, _RECENT_MIX] = experts.recent_mix[c]


@kernel
def learn_succession(experts: Experts, opinions: F32x2, y: int) -> None:
    """Count that `y` followed the label which was last when the opinions were given."""
    before = argmax(opinions[:, _LAST_LABEL])
    follow(experts.succession[before][: len(experts.votes)], y, _SUCCESSION_RATE)


@kernel
def teach(experts: Experts, x: F64, y: int) -> None:
    """Every expert learns the row, after `run_models`."""
    memory, inputs, current = experts.memory, experts.inputs, experts.current_forest
    if inputs.novel:
        encode(inputs, experts.scaler, x, np.bool_(True))
    learn_linear(experts.slow_linear, inputs, y)
    learn_linear(experts.fast_linear, inputs, y)
    learn_network(experts.network, inputs, y)
    observe_tame(inputs.taming, experts.scaler, x)
    surprise = min(max(1 - current.proba[y], 0.0), 1.0)
    remember(memory, x, y, surprise)
    if review_is_due(memory.seen):
        review(inputs.taming, experts.scaler, memory.examples)
    if notice_change(memory, surprise):
        current.credit = _REPLANTING * len(current.leaves)
        unsettle(experts.slow_linear, inputs)
    current.trees.horizon = memory.seen - memory.changed_at
    if learn_forest(current, experts.grower, memory, y):
        weigh_features(memory.examples.weights, current.importance)
    learn_forest(experts.long_forest, experts.grower, memory, y)
    learn_forest(experts.short_forest, experts.grower, memory, y)
    _replay(experts)
    experts.last_label = y
    follow(experts.recent_mix, y, _RECENT_RATE)


@inlined
def _replay(experts: Experts) -> None:
    examples, inputs = experts.memory.examples, experts.inputs
    for _ in range(_REPLAYS):
        slot = draw_current(experts.memory)
        fetch(examples, slot, experts.replayed)
        encode(inputs, experts.scaler, experts.replayed, np.bool_(False))
        predict_network(experts.network, inputs)
        learn_network(experts.network, inputs, np.int64(examples.labels[slot]))  # type: ignore[arg-type]
