"""Small numeric kernels that several learners and detectors need."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from driftline.kernels.arrays import F64
from driftline.kernels.compiler import inlined
from driftline.kernels.state import State


class Random(State):
    """A SplitMix64 generator. `Random(position=seed)` starts it."""

    position: int


@inlined
def mix(value: int) -> int:
    """SplitMix64's finaliser: a well-spread, non-negative hash of an integer."""
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inlined
def uniform(random: Random) -> float:
    """A draw from [0, 1)."""
    random.position = np.uint64(random.position) + np.uint64(0x9E3779B97F4A7C15)  # type: ignore[assignment]
    return (mix(random.position) >> 10) * 2.0**-53


@inlined
def below(random: Random, stop: int) -> int:
    """A draw from 0, 1, ..., stop - 1."""
    return int(uniform(random) * stop)


@inlined
def argmax(values: Any) -> int:
    """The first position of the largest value."""
    best = 0
    for i in range(1, len(values)):
        if values[i] > values[best]:
            best = i
    return best


@inlined
def argmin(values: Any) -> int:
    best = 0
    for i in range(1, len(values)):
        if values[i] < values[best]:
            best = i
    return best


@inlined
def add_up(values: Any) -> float:
    """With numba's own `sum` or `argmin`, loading a kernel takes a quarter of a second more."""
    total = 0.0
    for value in values:
        total += value
    return total


@inlined
def normalise(weights: F64) -> None:
    """Scale weights to sum to one. All zero becomes uniform."""
    total = add_up(weights)
    for i in range(len(weights)):
        weights[i] = weights[i] / total if total > 0 else 1 / len(weights)


@inlined
def softmax(scores: F64) -> None:
    """Turn log-weights into probabilities, in place."""
    top = scores[argmax(scores)]
    for i in range(len(scores)):
        scores[i] = math.exp(scores[i] - top)
    normalise(scores)


@inlined
def wilson(hits: float, trials: float, z: float) -> tuple[float, float]:
    """Wilson's confidence interval for a proportion."""
    if trials <= 0:
        return 0.0, 1.0
    centre = hits + z * z / 2
    spread = z * math.sqrt(hits * (trials - hits) / trials + z * z / 4)
    return (centre - spread) / (trials + z * z), (centre + spread) / (trials + z * z)


@inlined
def copy_into(target: Any, source: Any) -> None:
    """`target[:] = source` for vectors; numba's own slice assignment needs its allocator."""
    for i in range(len(source)):
        target[i] = source[i]


def _popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


popcount: Any = intrinsic(_popcount)
"""In a kernel, the number of set bits of a 64-bit word."""
