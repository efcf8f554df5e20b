"""A network that learns slowly from the long memory, and predicts with its averaged weights.

It reads each number by its rank in that memory, since the other experts' scale follows the latest
few thousand rows. Beside the hidden layer, each number adds a piecewise linear term to the scores,
as in a generalised additive model. It errs differently from the trees, so both gain.
"""

import math

import numpy as np

from driftline.kernels.arrays import F32, F32x2, F32x3, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, below
from driftline.kernels.simd import LANES, least, load, most, splat, store, total, where_up_to
from driftline.kernels.state import State, scratch
from driftline.learners.auto.inputs import Inputs, KeptInputs, add_token
from driftline.learners.auto.long_memory import MISSING, LongMemory, recall
from driftline.learners.auto.network import (
    Network,
    damped,
    learn_network,
    score_network,
    squared,
    warm_up_boost,
)
from driftline.learners.auto.softmax import quick_softmax

_SHARES = np.array([0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999])
"""The quantiles that are knots. Between each two, a ramp rises by one."""
_FIT_SAMPLE, _FIT_EVERY, _LEAST_DEVIATION = 1024, 16_384, 0.5
_RATE, _RAMP_RATE, _WEIGHT_DECAY = 0.2, 0.0035, 2e-3
_REPLAYS, _DROPOUT, _ORDINARY_ERROR = 2, 0.1, 0.3
_DRAWS = np.random.RandomState(0).random(1024).astype(np.float32)
_AVERAGE_EVERY, _AVERAGE_HORIZON = 128, 10_000


class AdditiveNetwork(State):
    network: Network
    ramp_weights: F32x3
    """By class, ramp and number."""


class LongNetwork(State):
    learning: AdditiveNetwork
    averaged: AdditiveNetwork
    knots: F32x2
    """By ramp, then by number: where it starts, in the memory's codes."""
    slopes: F32x2
    means: F32x2
    scales: F32
    """By number, what standardises the sum of its ramps."""
    next_fit: int
    """How many examples the memory will have seen when the knots are due."""
    cursor: int
    """The slot last replayed."""
    mean_weight: float = 1.0
    """Of the replayed examples."""
    mean_error: float
    inputs: Inputs = scratch()
    """Its own row, with the other experts' tokens."""
    ramps: F32 = scratch()
    """The row's, less their means."""

    def grow(self, inputs: Inputs, classes: int) -> None:
        shape = len(_SHARES) - 1, len(inputs.numbers)
        for model in (self.learning, self.averaged):
            model.network.grow(inputs, classes)
            model.ramp_weights = grown(model.ramp_weights, (classes, *shape))
        for name in ("knots", "slopes", "means"):
            setattr(self, name, grown(getattr(self, name), shape))
        self.scales = grown(self.scales, len(inputs.numbers))
        self.inputs, self.ramps = inputs.sharing_tokens(), np.zeros(self.knots.size, np.float32)

    def keep_inputs(self, kept: KeptInputs, inputs: Inputs) -> None:
        for model in (self.learning, self.averaged):
            model.network.keep_inputs(kept, inputs)
            model.ramp_weights = model.ramp_weights[..., kept.numbers]
        for name in ("knots", "slopes", "means", "scales"):
            setattr(self, name, getattr(self, name)[..., kept.numbers])

    def fit_knots(self, memory: LongMemory, categorical: Flags) -> None:
        codes = np.sort(memory.codes[~categorical, : min(memory.size, _FIT_SAMPLE)], axis=1)
        present, numbers = codes != MISSING, slice(1, 1 + len(codes))
        counts = np.maximum(present.sum(axis=1), 1)
        knots = codes[np.arange(len(codes)), (_SHARES[:, None] * counts).astype(int)].astype("f4")
        slopes = np.sign(np.diff(knots, axis=0)) / np.maximum(np.diff(knots, axis=0), 1)
        ramps = np.clip((codes - knots[:-1, :, None]) * slopes[:, :, None], 0, 1) * present
        means = ramps.sum(axis=2, dtype=np.float64) / counts
        squares = ((ramps.sum(axis=0) - means.sum(axis=0)[:, None]) ** 2 * present).sum(axis=1)
        self.knots[:, numbers], self.slopes[:, numbers] = knots[:-1], slopes
        self.means[:, numbers] = means
        self.scales[numbers] = 1 / np.maximum(np.sqrt(squares / counts), _LEAST_DEVIATION)
        self.next_fit = memory.seen + min(max(memory.seen, _FIT_SAMPLE), _FIT_EVERY)


@kernel
def predict_long_network(net: LongNetwork, memory: LongMemory, categorical: Flags) -> None:
    """Leave the probabilities of the memory's row in hand in `averaged`."""
    _encode(net, memory, categorical)
    _predict(net.averaged, net.inputs, net.ramps)


@kernel
def learn_long_network(
    net: LongNetwork, memory: LongMemory, categorical: Flags, y: int, effort: float
) -> None:
    """Learn the memory's row in hand, and then some stored ones."""
    # A rare class gives small gradients, which the full decay would outweigh.
    weight, decay = 1.0, _WEIGHT_DECAY * min(1.0, net.mean_error / _ORDINARY_ERROR)
    for replay in range(1 + math.ceil(_REPLAYS * effort - 0.3)):
        if replay:
            net.cursor = slot = (net.cursor + 1) % memory.size
            recall(memory, slot)
            net.mean_weight += (memory.weights[slot] - net.mean_weight) / _FIT_SAMPLE
            y, weight = int(memory.targets[slot]), memory.weights[slot] / math.sqrt(net.mean_weight)
        _encode(net, memory, categorical)
        _drop_out(net.inputs.numbers, memory.random)
        _predict(net.learning, net.inputs, net.ramps)
        if not replay:
            net.mean_error += (1 - net.learning.network.proba[y] - net.mean_error) / _FIT_SAMPLE
        _learn_ramps(net.learning, net.ramps, y, _RAMP_RATE * weight, decay)
        learn_network(net.learning.network, net.inputs, y, _RATE * weight, decay)
    if memory.seen % _AVERAGE_EVERY == 0:
        _average(net, min(1.0, _AVERAGE_EVERY / min(_AVERAGE_HORIZON, memory.seen / 8)))


@kernel
def _encode(net: LongNetwork, memory: LongMemory, categorical: Flags) -> None:
    inputs, zero = net.inputs, splat(0)
    numbers, size, position, inputs.count = inputs.numbers, len(inputs.numbers), 1, 0
    for j, code in enumerate(memory.row):
        if not categorical[j]:
            numbers[np.uint32(position)] = code
            position += 1
        if code == MISSING or categorical[j]:
            add_token(inputs, inputs.offsets[j] + (0 if code == MISSING else 1 + int(code)))
    for i in range(0, size, LANES):
        codes, sums = load(numbers, i), zero
        present = where_up_to(codes, splat(MISSING - 1), splat(1), zero)
        for cell in range(i, net.knots.size, size):
            ramp = (codes - load(net.knots, cell)) * load(net.slopes, cell)
            ramp = (least(most(ramp, zero), splat(1)) - load(net.means, cell)) * present
            store(net.ramps, cell, ramp)
            sums += ramp
        store(numbers, i, sums * load(net.scales, i))
    numbers[0] = net.ramps[0] = 1


@inlined
def _drop_out(numbers: F32, random: Random) -> None:
    for i in range(0, len(numbers), LANES):
        draws = load(_DRAWS, below(random, len(_DRAWS) - LANES))
        kept = load(numbers, i) * splat(1 / (1 - _DROPOUT))
        store(numbers, i, where_up_to(draws, splat(_DROPOUT), splat(0), kept))
    numbers[0] = 1


@kernel
def _predict(model: AdditiveNetwork, inputs: Inputs, ramps: F32) -> None:
    proba = model.network.proba
    score_network(model.network, inputs)
    for c in range(len(proba)):
        score = splat(0)
        for i in range(0, len(ramps), LANES):
            score += load(model.ramp_weights, c * len(ramps) + i) * load(ramps, i)
        proba[c] += total(score)
    quick_softmax(proba)


@inlined
def _learn_ramps(model: AdditiveNetwork, ramps: F32, y: int, rate: float, decay: float) -> None:
    rate = damped(rate * warm_up_boost(model.network), squared(ramps))
    weights, kept = model.ramp_weights, splat(1 - 2 * rate * decay)
    for c, proba in enumerate(model.network.proba):
        step, first = splat(rate * ((c == y) - proba)), c * len(ramps)
        for i in range(0, len(ramps), LANES):
            store(weights, first + i, load(weights, first + i) * kept + load(ramps, i) * step)


@inlined
def _average(net: LongNetwork, share: float) -> None:
    average, latest = net.averaged.network, net.learning.network
    _move_towards(average.first, latest.first, share)
    _move_towards(average.second, latest.second, share)
    _move_towards(average.embeddings[: net.inputs.assigned], latest.embeddings, share)
    _move_towards(net.averaged.ramp_weights, net.learning.ramp_weights, share)


@inlined
def _move_towards(average: F32x2 | F32x3, weights: F32x2 | F32x3, share: float) -> None:
    for i in range(0, average.size, LANES):
        store(average, i, load(average, i) + (load(weights, i) - load(average, i)) * splat(share))
