"""An approximate softmax without `exp`, so that it vectorises over the classes."""

from typing import Any

from driftline.kernels.arrays import F64
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import most, splat

_LOWEST = -32.0
_SQUARINGS = 6


@kernel
def quick_softmax(scores: F64) -> None:
    """Turn log-weights into probabilities, in place. Any above 1e-6 is right to 0.04%."""
    top, whole = scores[0], 0.0
    for score in scores:
        top = max(top, score)
    for c in range(len(scores)):
        u = max(scores[c] - top, _LOWEST) / 2**_SQUARINGS
        power = 1 + u + u * u * (1 / 2 + u * (1 / 6 + u * (1 / 24)))
        for _ in range(_SQUARINGS):
            power *= power
        scores[c] = power
    for score in scores:
        whole += score
    for c in range(len(scores)):
        scores[c] *= 1 / whole


@inlined
def quick_exp(scores: Any) -> Any:
    """The same approximation, on a SIMD vector of numbers up to zero."""
    u = most(scores, splat(_LOWEST)) * splat(1 / 2**_SQUARINGS)
    power = splat(1) + u + u * u * (splat(1 / 2) + u * (splat(1 / 6) + u * splat(1 / 24)))
    for _ in range(_SQUARINGS):
        power = power * power
    return power
