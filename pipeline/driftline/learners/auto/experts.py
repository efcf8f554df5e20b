"""The experts, and how each votes on a row and learns from it."""

import math

import numpy as np

from driftline.kernels.arrays import F32, F64, F32x2, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import below
from driftline.kernels.state import State
from driftline.learners.auto.forest import Forest, learn_forest, predict_forest
from driftline.learners.auto.growing import Grower
from driftline.learners.auto.inputs import Inputs, encode
from driftline.learners.auto.linear import Linear, learn_linear, predict_linear
from driftline.learners.auto.memory import Memory, remember
from driftline.learners.auto.network import Network, learn_network, predict_network
from driftline.learners.parts.lanes import LANES, splat, store
from driftline.learners.parts.neighbours import fetch, measure, select
from driftline.learners.parts.scaling import Scaler, observe

EXPERTS = (
    "slow_linear",
    "fast_linear",
    "network",
    "long_forest",
    "short_forest",
    "neighbours",
    "nearest",
    "recent_neighbours",
    "last_label",
    "recent_mix",
    "class_mix",
)
(
    _SLOW_LINEAR,
    _FAST_LINEAR,
    _NETWORK,
    _LONG_FOREST,
    _SHORT_FOREST,
    _NEIGHBOURS,
    _NEAREST,
    _RECENT_NEIGHBOURS,
    _LAST_LABEL,
    _RECENT_MIX,
    _CLASS_MIX,
) = range(len(EXPERTS))


class Experts(State):
    scaler: Scaler
    inputs: Inputs
    memory: Memory
    grower: Grower
    slow_linear: Linear
    fast_linear: Linear
    network: Network
    long_forest: Forest
    short_forest: Forest
    last_label: int
    recent_mix: F64
    replayed: F64
    votes: F32x2
    """By class, then by expert."""
    replays: int
    k: int
    sharp: float
    short: int
    mix_rate: float
    even: float
    power: float
    short_sharp: float
    age: float

    def grow(self, categorical: Flags, classes: int) -> None:
        width = len(categorical)
        self.scaler.grow(categorical)
        self.inputs.grow(categorical)
        self.memory.grow(width, classes)
        self.grower.grow(categorical, classes)
        for model in (self.slow_linear, self.fast_linear, self.network):
            model.grow(self.inputs, classes)
        for forest in (self.long_forest, self.short_forest):
            forest.grow(width, classes)
        self.recent_mix = grown(self.recent_mix, classes)
        self.replayed = np.zeros(width)
        self.votes = np.zeros((classes, LANES), np.float32)


@kernel
def run_models(experts: Experts, x: F64) -> None:
    """What both voting and learning start with."""
    encode(experts.inputs, experts.scaler, x, False)
    predict_linear(experts.slow_linear, experts.inputs)
    predict_linear(experts.fast_linear, experts.inputs)
    predict_network(experts.network, experts.inputs)
    predict_forest(experts.long_forest, x)
    predict_forest(experts.short_forest, x)


@kernel
def vote(experts: Experts, x: F64) -> None:
    """Fill `votes`, after `run_models`."""
    votes = experts.votes
    for c in range(len(votes)):
        store(votes, c * LANES, splat(0))
        votes[c, _SLOW_LINEAR] = experts.slow_linear.proba[c]
        votes[c, _FAST_LINEAR] = experts.fast_linear.proba[c]
        votes[c, _NETWORK] = experts.network.proba[c]
        votes[c, _LONG_FOREST] = experts.long_forest.proba[c]
        votes[c, _SHORT_FOREST] = experts.short_forest.proba[c]
        votes[c, _RECENT_MIX] = experts.recent_mix[c]
        votes[c, _CLASS_MIX] = experts.memory.mix[c]
    votes[experts.last_label, _LAST_LABEL] = 1
    examples, memory = experts.memory.examples, experts.memory
    measure(examples, experts.scaler, x)
    found = select(examples, experts.k)
    closest = examples.distances[examples.nearest[0]] + 1e-6
    for rank in range(found):
        slot = examples.nearest[rank]
        closeness = closest / (examples.distances[slot] + 1e-6)
        votes[examples.labels[slot], _NEIGHBOURS] += closeness
        votes[examples.labels[slot], _NEAREST] += (
            closeness**8 if experts.sharp > 4 else closeness**4
        )
    slot, fade = memory.seen % memory.recent, 1.0
    for _ in range(min(experts.short, memory.seen, memory.recent)):
        slot = (slot or memory.recent) - 1
        closeness = closest / (examples.distances[slot] + 1e-6)
        fade *= experts.age
        votes[examples.labels[slot], _RECENT_NEIGHBOURS] += fade * (
            closeness**4 if experts.short_sharp > 2 else closeness**2
        )


@kernel
def teach(experts: Experts, x: F64, y: int) -> None:
    """Every expert learns the row, after `run_models`."""
    memory, inputs = experts.memory, experts.inputs
    encode(inputs, experts.scaler, x, True)
    learn_linear(experts.slow_linear, inputs, y)
    learn_linear(experts.fast_linear, inputs, y)
    learn_network(experts.network, inputs, y)
    observe(experts.scaler, x)
    remember(memory, x, y, max(0.0, 1 - experts.long_forest.proba[y]))
    planted = experts.long_forest.planted
    learn_forest(experts.long_forest, experts.grower, memory, y)
    learn_forest(experts.short_forest, experts.grower, memory, y)
    if planted != experts.long_forest.planted:
        _weigh_features(experts, experts.long_forest.importance, memory.examples.weights)
    for _ in range(experts.replays):
        slot = below(memory.random, memory.examples.end)
        fetch(memory.examples, slot, experts.replayed)
        encode(inputs, experts.scaler, experts.replayed, False)
        predict_network(experts.network, inputs)
        learn_network(experts.network, inputs, memory.examples.labels[slot])
    experts.last_label = y
    for c in range(len(experts.recent_mix)):
        experts.recent_mix[c] += experts.mix_rate * ((c == y) + 1e-12 - experts.recent_mix[c])


@inlined
def _weigh_features(experts: Experts, importance: F64, weights: F32) -> None:
    """Let the features that the trees split on count for more in a distance."""
    whole = 1e-30
    for j in range(len(weights)):
        whole += importance[j]
    for j in range(len(weights)):
        weights[j] = (experts.even + importance[j] / whole * len(weights)) ** experts.power
