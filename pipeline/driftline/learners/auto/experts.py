"""The experts, and how each votes on a row and learns from it."""

import math
from typing import NamedTuple

import numpy as np

from driftline.kernels.arrays import F32, F64, I64, F32x2, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, argmax, copy_into
from driftline.kernels.simd import LANES, splat, store
from driftline.kernels.state import State, optional, scratch
from driftline.learners.auto.combiner import to_log_probabilities
from driftline.learners.auto.inputs import Inputs, encode
from driftline.learners.auto.linear import (
    LinearModel,
    inflate_covariance,
    learn_linear,
    predict_linear,
)
from driftline.learners.auto.long_experts import (
    LongExperts,
    can_vote,
    compare_with_forest,
    is_outdated,
    long_experts_need_room,
    predict_boosted,
    train_long_experts,
)
from driftline.learners.auto.long_network import predict_long_network
from driftline.learners.auto.memory import (
    ExampleMemory,
    detect_change,
    draw_since_change,
    new_memory,
    remember,
)
from driftline.learners.auto.nearby import NeighbourVotes, ask_nearby, weigh_features
from driftline.learners.auto.network import Network, learn_network, predict_network
from driftline.learners.auto.quantiles import fit_is_due, fit_quantiles, update_scaler
from driftline.learners.auto.random_forest import RandomForest, learn_forest, predict_forest
from driftline.learners.auto.text import TextModel, learn_text, predict_text, text_needs_room
from driftline.learners.parts.capacity import class_capacity, with_shape
from driftline.learners.parts.neighbours import fetch
from driftline.learners.parts.scaling import Scaler
from driftline.learners.trees.forest import move_towards, new_forest
from driftline.learners.trees.grower import Grower, new_grower
from driftline.learners.trees.splits import new_split_finder


class Expert(NamedTuple):
    name: str
    weight: float
    """Before any label. It is zero for those that are of use only when labels come at once."""
    floor: float
    """The probability that is spread over all classes, so that no logarithm is extreme."""
    steady_weight: float = 0.0
    """Where the steady combiner starts, once the long memory's experts vote."""
    steady_variance: float = 0.01
    """Of that weight. It is small for those that see only labels, which would fit chance."""


EXPERTS = (
    Expert("slow_linear", 0.2, 0.002, 0.05),
    Expert("fast_linear", 0.0, 0.002),
    Expert("network", 0.2, 0.002, 0.05),
    Expert("long_forest", 0.18, 0.002, 0.03),
    Expert("current_forest", 0.18, 0.002, 0.03),
    Expert("short_forest", 0.1, 0.002),
    Expert("neighbours", 0.1, 0.02),
    Expert("nearest", 0.12, 0.02),
    Expert("latest_neighbours", 0.0, 0.05),
    Expert("last_label", 0.0, 0.05, 0.0, 0.0003),
    Expert("next_label", 0.0, 0.01, 0.0, 0.0003),
    Expert("recent_mix", 0.0, 0.05, 0.0, 0.0003),
    Expert("class_mix", 0.0, 0.002, 0.0, 0.0003),
    Expert("text", 0.7, 0.0002, 0.5, 0.1),
    Expert("boosted_trees", 0.0, 0.0002, 0.5, 0.1),
    Expert("long_network", 0.0, 0.002, 0.35, 0.1),
)
_SLOW_LINEAR, _FAST_LINEAR, _NETWORK, _LONG_FOREST, _CURRENT_FOREST, _SHORT_FOREST = range(6)
_NEIGHBOURS, _NEAREST, _LATEST_NEIGHBOURS = range(6, 9)
_LAST_LABEL, _NEXT_LABEL, _RECENT_MIX, _CLASS_MIX = range(9, 13)
_TEXT, BOOSTED_TREES, LONG_NETWORK = range(13, len(EXPERTS))

_REPLAYS = 2
"""Remembered examples that the network learns again, for each new one."""
_WEIGHT_DECAY = 1e-4
_REGROWTH_BUDGET = 400
"""After a change, each tree of the current forest gets a budget of this many examples."""
_CAUTION, _REFINEMENTS = 3.0, 1
_RECENT_RATE, _COUNTS_HORIZON = 0.1, 100_000
_TRANSITION_RATE = 0.02
_RESTING_EFFORT = 0.25


class Experts(State):
    scaler: Scaler
    inputs: Inputs
    memory: ExampleMemory
    grower: Grower
    slow_linear: LinearModel
    fast_linear: LinearModel
    network: Network
    long_forest: RandomForest
    current_forest: RandomForest
    """Like the long one, but from the examples since the last change, in case that lasts."""
    short_forest: RandomForest
    nearby: NeighbourVotes
    last_label: int
    transitions: F32x2
    """By the last label at the time of an event, the shares of the label that it then got."""
    recent_mix: F64
    text: TextModel = optional()
    long: LongExperts = optional()
    class_counts: F64 = optional()
    """Over far more labels than the memory's `class_shares`."""
    is_resting: bool = False
    """Whether the short memory's experts save time, because they have little weight."""
    floors: F32 = scratch()
    replayed: F64 = scratch()
    votes: F32x2 = scratch()
    """By class, then by expert."""

    def grow(self, categorical: Flags, classes: int) -> None:
        width = len(categorical)
        self.scaler.grow(categorical)
        self.inputs.grow(categorical)
        self.memory.grow(width, classes)
        self.grower.finder.grow(categorical, classes, math.ceil(2 * math.sqrt(width)))
        self.nearby.grow(classes)
        for model in (self.slow_linear, self.fast_linear, self.network):
            model.grow(self.inputs, classes)
        for forest in (self.long_forest, self.current_forest, self.short_forest):
            forest.grow(width, classes)
        self.transitions = with_shape(
            self.transitions, class_capacity(classes), class_capacity(classes)
        )
        self.recent_mix = grown(self.recent_mix, classes)
        self.class_counts = grown(self.class_counts, classes)
        self.text.grow(classes)
        self.long.grow(self.memory, self.scaler, self.inputs, classes)
        self.replayed = np.zeros(width)
        self.votes = np.zeros((classes, LANES), np.float32)

    def keep_features(self, kept: I64) -> None:
        """The arrays that only depend on the shape are left for `grow`."""
        kept_inputs = self.inputs.keep_features(self.scaler.categorical, kept)
        for model in (self.slow_linear, self.fast_linear, self.network):
            model.keep_inputs(kept_inputs, self.inputs)
        for part in (self.scaler, self.memory.examples):
            part.keep_features(kept)
        for forest in (self.long_forest, self.current_forest, self.short_forest):
            forest.keep_features(kept)
        self.long.keep_features(kept, kept_inputs, self.inputs)
        weigh_features(self.memory.examples.weights, self.current_forest.importance)


def new_experts(size: int, trees: int, seed: int) -> Experts:
    def forest(nodes: int, **settings: float) -> RandomForest:
        return RandomForest(trees=new_forest(trees, nodes), **settings)

    memory, nodes = new_memory(size, seed), max(63, size // 8)
    finder = new_split_finder(len(memory.arrivals), _CAUTION, _REFINEMENTS, seed + 1)
    return Experts(
        scaler=Scaler(horizon=5000),
        memory=memory,
        grower=new_grower(finder, nodes, max_depth=nodes),
        floors=np.array([expert.floor for expert in EXPERTS]),
        text=TextModel(random=Random(position=seed + 2)),
        slow_linear=LinearModel(process_noise=1e-5),
        fast_linear=LinearModel(process_noise=2e-3, bias_noise=0.03),
        long_forest=forest(nodes, horizon=2**62, leaf_horizon=200, budget_rate=0.3 * trees),
        current_forest=forest(nodes, horizon=1, leaf_horizon=200, budget_rate=0.3 * trees),
        short_forest=forest(63, horizon=256, leaf_horizon=16, budget_rate=0.4 * trees),
    )


@kernel
def run_models(experts: Experts, x: F64) -> None:
    """Run the models whose predictions both voting and learning need."""
    encode(experts.inputs, experts.scaler, x, np.bool_(False))
    predict_linear(experts.slow_linear, experts.inputs)
    predict_linear(experts.fast_linear, experts.inputs)
    predict_network(experts.network, experts.inputs)
    predict_forest(experts.long_forest, x)
    predict_forest(experts.current_forest, x)
    predict_forest(experts.short_forest, x)
    if experts.long.memory.seen:
        predict_boosted(experts.long, experts.scaler.categorical, x)


@kernel
def vote(experts: Experts, x: F64, words: F64) -> None:
    """Fill `votes` with log-probabilities, after `run_models`."""
    votes, nearby, shares = experts.votes, experts.nearby, experts.memory.class_shares
    transitions = experts.transitions[experts.last_label]
    for c in range(len(votes)):
        store(votes, c * LANES, splat(0))
        votes[c, _SLOW_LINEAR] = experts.slow_linear.proba[c]
        votes[c, _NETWORK] = experts.network.proba[c]
        votes[c, _LONG_FOREST] = experts.long_forest.proba[c]
        votes[c, _CURRENT_FOREST] = experts.current_forest.proba[c]
        votes[c, _CLASS_MIX] = shares[c]
        votes[c, _FAST_LINEAR] = experts.fast_linear.proba[c]
        votes[c, _SHORT_FOREST] = experts.short_forest.proba[c]
        votes[c, _LAST_LABEL] = c == experts.last_label
        votes[c, _NEXT_LABEL] = transitions[c] + _TRANSITION_RATE * shares[c]
        votes[c, _RECENT_MIX] = experts.recent_mix[c]
    if not experts.is_resting:
        ask_nearby(nearby, experts.memory, experts.scaler, x)
        copy_into(votes[:, _NEIGHBOURS], nearby.broad)
        copy_into(votes[:, _NEAREST], nearby.sharp)
        copy_into(votes[:, _LATEST_NEIGHBOURS], nearby.latest)
    if len(words) and experts.text.texts_seen:
        predict_text(experts.text, words)
        copy_into(votes[:, _TEXT], experts.text.proba)
    if can_vote(experts.long) and is_outdated(experts.long):
        # The weights would take another label delay to follow, so quicker experts stand in.
        copy_into(votes[:, BOOSTED_TREES], experts.current_forest.proba)
        copy_into(votes[:, LONG_NETWORK], experts.network.proba)
    elif can_vote(experts.long):
        copy_into(votes[:, BOOSTED_TREES], experts.long.proba)
        predict_long_network(experts.long.network, experts.long.memory, experts.scaler.categorical)
        copy_into(votes[:, LONG_NETWORK], experts.long.network.averaged.network.proba)
    to_log_probabilities(votes, experts.floors, experts.class_counts)


@kernel
def learn_transition(experts: Experts, log_proba: F32x2, y: int) -> None:
    """Count that `y` followed the label which was last at the time of these votes."""
    before = argmax(log_proba[:, _LAST_LABEL])
    move_towards(experts.transitions[before][: len(experts.votes)], y, _TRANSITION_RATE)


@kernel
def train_experts(experts: Experts, x: F64, words: F64, y: int) -> None:
    """Every expert learns the row, after `run_models`."""
    memory, inputs, current = experts.memory, experts.inputs, experts.current_forest
    if inputs.has_new_value:
        encode(inputs, experts.scaler, x, np.bool_(True))
    learn_linear(experts.slow_linear, inputs, y)
    learn_linear(experts.fast_linear, inputs, y)
    learn_network(experts.network, inputs, y, 1.0, _WEIGHT_DECAY)
    update_scaler(inputs.quantiles, experts.scaler, x)
    error = min(max(1 - current.proba[y], 0.0), 1.0)
    remember(memory, x, y, error)
    if fit_is_due(memory.seen):
        fit_quantiles(inputs.quantiles, experts.scaler, memory.examples)
    if detect_change(memory, error):
        current.budget = _REGROWTH_BUDGET * len(current.trees.leaves)
        inflate_covariance(experts.slow_linear, inputs)
    current.horizon = memory.seen - memory.changed_at
    effort = _RESTING_EFFORT if experts.is_resting else 1.0
    if learn_forest(current, experts.grower, memory, y, effort):
        weigh_features(memory.examples.weights, current.importance)
    learn_forest(experts.long_forest, experts.grower, memory, y, effort)
    learn_forest(experts.short_forest, experts.grower, memory, y, effort)
    if not experts.is_resting:
        _replay(experts)
    experts.last_label = y
    move_towards(experts.recent_mix, y, _RECENT_RATE)
    for c in range(len(experts.class_counts)):
        experts.class_counts[c] += (c == y) - experts.class_counts[c] / _COUNTS_HORIZON
    if len(words):
        learn_text(experts.text, words, y)
    if experts.long.memory.seen:
        compare_with_forest(experts.long, current.proba, y, memory.seen)
        train_long_experts(experts.long, experts.scaler, inputs.assigned, x, y)


@inlined
def needs_room(experts: Experts) -> bool:
    return text_needs_room(experts.text) or long_experts_need_room(
        experts.long, experts.memory.seen
    )


@inlined
def _replay(experts: Experts) -> None:
    examples, inputs = experts.memory.examples, experts.inputs
    for _ in range(_REPLAYS):
        slot = draw_since_change(experts.memory)
        fetch(examples, slot, experts.replayed)
        encode(inputs, experts.scaler, experts.replayed, np.bool_(False))
        predict_network(experts.network, inputs)
        learn_network(experts.network, inputs, int(examples.labels[slot]), 1.0, _WEIGHT_DECAY)
