"""A network that learns slowly from the long memory, and predicts with its averaged weights.

It reads each number by its rank in that memory, since the other experts' scale follows the latest
few thousand rows. It errs differently from the trees, so the two gain from each other.
"""

import numpy as np

from driftline.kernels.arrays import F32, F32x2, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import LANES, least, load, most, splat, store, where_up_to
from driftline.kernels.state import State, scratch
from driftline.learners.auto.inputs import Inputs, KeptInputs, add_token
from driftline.learners.auto.long_memory import MISSING, LongMemory, recall
from driftline.learners.auto.network import Network, learn_network, predict_network

_SHARES = np.array([0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999])
"""The quantiles that are knots. Each stretch between two adds the same to an input."""
_FIT_SAMPLE, _FIT_EVERY, _LEAST_DEVIATION = 1024, 16_384, 0.5
_RATE, _WEIGHT_DECAY, _REPLAYS = 0.2, 3e-3, 2
_AVERAGE_EVERY, _AVERAGE_HORIZON = 128, 5000


class LongNetwork(State):
    learning: Network
    averaged: Network
    knots: F32x2
    """By stretch, then by number: where it starts, in the memory's codes."""
    slopes: F32x2
    scales: F32
    """With `shifts`, what standardises the sum over the stretches."""
    shifts: F32
    next_fit: int
    """How many examples the memory will have seen when the knots are due."""
    cursor: int
    """The slot last replayed."""
    mean_weight: float = 1.0
    """Of the replayed examples."""
    inputs: Inputs = scratch()
    """Its own row, with the other experts' tokens."""

    def grow(self, inputs: Inputs, classes: int) -> None:
        self.inputs = inputs.sharing_tokens()
        self.learning.grow(inputs, classes)
        self.averaged.grow(inputs, classes)
        size, shape = len(inputs.numbers), (len(_SHARES) - 1, len(inputs.numbers))
        self.knots, self.slopes = grown(self.knots, shape), grown(self.slopes, shape)
        self.scales, self.shifts = grown(self.scales, size), grown(self.shifts, size)
        self.shifts[0] = 1

    def keep_inputs(self, kept: KeptInputs, inputs: Inputs) -> None:
        self.learning.keep_inputs(kept, inputs)
        self.averaged.keep_inputs(kept, inputs)
        for name in ("knots", "slopes", "scales", "shifts"):
            setattr(self, name, getattr(self, name)[..., kept.numbers])

    def fit_knots(self, memory: LongMemory, categorical: Flags) -> None:
        codes = np.sort(memory.codes[~categorical, : min(memory.size, _FIT_SAMPLE)], axis=1)
        present, numbers = codes != MISSING, slice(1, 1 + len(codes))
        counts = np.maximum(present.sum(axis=1), 1)
        knots = codes[np.arange(len(codes)), (_SHARES[:, None] * counts).astype(int)] * 1.0
        slopes = 1 / np.maximum(np.diff(knots, axis=0), 1)
        sums = np.clip((codes - knots[:-1, :, None]) * slopes[:, :, None], 0, 1).sum(axis=0)
        means = (sums * present).sum(axis=1) / counts
        deviations = np.sqrt(((sums - means[:, None]) ** 2 * present).sum(axis=1) / counts)
        scales = (deviations > 0) / np.maximum(deviations, _LEAST_DEVIATION)
        self.knots[:, numbers], self.slopes[:, numbers] = knots[:-1], slopes
        self.scales[numbers], self.shifts[numbers] = scales, -means * scales
        self.next_fit = memory.seen + min(max(memory.seen, _FIT_SAMPLE), _FIT_EVERY)


@kernel
def predict_long_network(net: LongNetwork, memory: LongMemory, categorical: Flags) -> None:
    """Leave the probabilities of the memory's row in hand in `averaged`."""
    _encode(net, memory, categorical)
    predict_network(net.averaged, net.inputs)


@kernel
def learn_long_network(net: LongNetwork, memory: LongMemory, categorical: Flags, y: int) -> None:
    """Learn the memory's row in hand, and then some stored ones."""
    inputs, weight = net.inputs, 1.0
    for replay in range(1 + _REPLAYS):
        if replay:
            net.cursor = slot = (net.cursor + 1) % memory.size
            recall(memory, slot)
            net.mean_weight += (memory.weights[slot] - net.mean_weight) / _FIT_SAMPLE
            y, weight = int(memory.targets[slot]), memory.weights[slot] / net.mean_weight
        _encode(net, memory, categorical)
        predict_network(net.learning, inputs)
        learn_network(net.learning, inputs, y, _RATE * weight, _WEIGHT_DECAY)
    if memory.seen % _AVERAGE_EVERY == 0:
        share = min(1.0, _AVERAGE_EVERY / min(_AVERAGE_HORIZON, memory.seen / 8))
        _move_towards(net.averaged.first, net.learning.first, share)
        _move_towards(net.averaged.second, net.learning.second, share)
        _move_towards(net.averaged.embeddings[: inputs.assigned], net.learning.embeddings, share)


@kernel
def _encode(net: LongNetwork, memory: LongMemory, categorical: Flags) -> None:
    inputs = net.inputs
    numbers, size, position, inputs.count = inputs.numbers, len(inputs.numbers), 1, 0
    for j, code in enumerate(memory.row):
        if not categorical[j]:
            numbers[np.uint32(position)] = code
            position += 1
        if code == MISSING or categorical[j]:
            add_token(inputs, inputs.offsets[j] + (0 if code == MISSING else 1 + int(code)))
    for i in range(0, size, LANES):
        codes, sums, zero = load(numbers, i), splat(0), splat(0)
        for cell in range(i, net.knots.size, size):
            rise = (codes - load(net.knots, cell)) * load(net.slopes, cell)
            sums += least(most(rise, zero), splat(1))
        scores = sums * load(net.scales, i) + load(net.shifts, i)
        store(numbers, i, where_up_to(codes, splat(MISSING - 1), scores, zero))


@inlined
def _move_towards(average: F32x2, weights: F32x2, share: float) -> None:
    for i in range(0, average.size, LANES):
        store(average, i, load(average, i) + (load(weights, i) - load(average, i)) * splat(share))
