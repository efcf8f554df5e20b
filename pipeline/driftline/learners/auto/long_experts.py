"""The experts that draw on the long memory. They take no room until a model has many labels."""

import numpy as np

from driftline.kernels.arrays import F64, I64, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State, scratch
from driftline.learners.auto.boosting import (
    BoostedTrees,
    correct_leaves,
    fit_tree,
    keep_scores,
    remove_oldest_tree,
    score_row,
    tree_is_due,
)
from driftline.learners.auto.gradients import log_loss_gradients, outputs_for
from driftline.learners.auto.inputs import Inputs, KeptInputs
from driftline.learners.auto.long_memory import (
    LongMemory,
    code_row,
    is_cramped,
    offer,
    set_origins,
)
from driftline.learners.auto.long_network import LongNetwork, learn_long_network
from driftline.learners.auto.memory import ExampleMemory
from driftline.learners.auto.softmax import quick_softmax
from driftline.learners.parts.neighbours import fetch
from driftline.learners.parts.scaling import Scaler

_FIRST_LABELS = 2048
_MOST_CLASSES = 32
"""Every tree has a value, and every stored example a score, for each class."""
_OUTDATED, _SHORTFALL_HORIZON = 0.2, 200
_FIRST_TREES = 16
"""They vote once there are so many trees."""


class LongExperts(State):
    memory: LongMemory
    boosted: BoostedTrees
    network: LongNetwork
    effort: float = 1.0
    """The share of their budget that they get."""
    shortfall: float = 0.0
    """How much less probability the trees gave the latest labels than the current forest did."""
    outdated_at: int
    """How many labels the model had when they were last up to date."""
    is_suitable: bool = scratch()
    """Whether the model has a feature, and neither one class nor too many."""
    proba: F64 = scratch()
    """The boosted trees'."""

    def grow(self, short: ExampleMemory, scaler: Scaler, inputs: Inputs, classes: int) -> None:
        categorical, memory, outputs = scaler.categorical, self.memory, outputs_for(classes)
        self.is_suitable = len(categorical) > 0 and 1 < classes <= _MOST_CLASSES
        if not self.is_suitable and memory.seen:
            self.memory, self.boosted, self.network = LongMemory(), BoostedTrees(), LongNetwork()
        if not self.is_suitable or short.seen < _FIRST_LABELS:
            return
        memory.grow(len(categorical), outputs)
        if not memory.seen:
            memory.random.position = short.random.position + 1
            _take_over_examples(memory, short, scaler, np.zeros(len(categorical)))
            memory.grow(len(categorical), outputs)
        self.boosted.grow(categorical, outputs, len(memory.targets))
        self.network.grow(inputs, classes)
        if memory.seen >= self.network.next_fit:
            self.network.fit_knots(memory, categorical)
        self.proba = np.zeros(classes)

    def keep_features(self, kept: I64, kept_inputs: KeptInputs, inputs: Inputs) -> None:
        """If none is kept, `grow` discards the rest."""
        if self.memory.seen and len(kept):
            self.boosted.keep_features(kept, self.memory)
            self.network.keep_inputs(kept_inputs, inputs)


@kernel
def _take_over_examples(memory: LongMemory, short: ExampleMemory, scaler: Scaler, x: F64) -> None:
    for slot in range(short.examples.end):
        fetch(short.examples, slot, x)
        set_origins(memory, scaler, x)
        code_row(memory, scaler.categorical, x)
        place = offer(memory, float(short.examples.labels[slot]), 1.0)
        if slot >= short.recent:
            memory.weights[place] = short.archive_weights[slot - short.recent]


@inlined
def long_experts_need_room(experts: LongExperts, labels: int) -> bool:
    memory = experts.memory
    if not memory.seen:
        return experts.is_suitable and labels >= _FIRST_LABELS
    return is_cramped(memory) or memory.seen >= experts.network.next_fit


@inlined
def can_vote(experts: LongExperts) -> bool:
    return experts.boosted.trees_grown >= _FIRST_TREES


@inlined
def is_outdated(experts: LongExperts) -> bool:
    """Whether the concept has changed. It may change back, so nothing is forgotten."""
    return experts.shortfall > _OUTDATED


@inlined
def compare_with_forest(experts: LongExperts, forest_proba: F64, y: int, labels: int) -> None:
    if not is_outdated(experts):
        experts.outdated_at = labels
    gap = forest_proba[y] - experts.proba[y]
    experts.shortfall += (gap - experts.shortfall) / _SHORTFALL_HORIZON


@kernel
def predict_boosted(experts: LongExperts, categorical: Flags, x: F64) -> None:
    """It leaves the row in the memory's hand."""
    code_row(experts.memory, categorical, x)
    experts.proba[1] = 0
    score_row(experts.boosted, experts.memory.row, experts.proba)
    quick_softmax(experts.proba)


@kernel
def train_long_experts(experts: LongExperts, scaler: Scaler, tokens: int, x: F64, y: int) -> None:
    """Learn the row that `predict_boosted` was given last. `tokens` are in use."""
    memory, boosted, size = experts.memory, experts.boosted, experts.memory.size
    for c in range(boosted.trees.outputs):
        correct_leaves(boosted, c, (c == y) - experts.proba[c])
    slot = offer(memory, float(y), 1 - experts.proba[y])
    if slot >= 0:
        keep_scores(boosted, slot, size)
    set_origins(memory, scaler, x)
    experts.network.inputs.assigned = tokens
    learn_long_network(experts.network, memory, scaler.categorical, y, experts.effort)
    if tree_is_due(boosted, experts.effort):
        remove_oldest_tree(boosted, memory)
        log_loss_gradients(boosted.gradients, memory, boosted.scores)
        fit_tree(boosted, memory)
