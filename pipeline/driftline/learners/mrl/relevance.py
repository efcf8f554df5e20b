"""The data predictors: how much each feature counts in each window's distances."""

import numpy as np

from driftline.kernels.arrays import F32, F64
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.simd import LANES, least, load, splat, total, where_up_to
from driftline.learners.mrl.window import MrlWindow, neighbour_label
from driftline.learners.parts.neighbours import MISMATCH
from driftline.learners.parts.scaling import Scaler

_WIDEST_GAP = 6.0
_SMALL_FLOOR = 0.05
_LEARNING_RATE = 0.5
_LONGEST_STEP = 0.2
_SHRINKAGE = 1e-4


@inlined
def _weighted_gap(cells: F32, gradients: F32, scaler: Scaler, feature: int, value: float) -> float:
    """The squared gaps between `cells` and `value`, weighted by `gradients`.

    It is above zero if the feature sets an instance apart from other classes more than its own.
    """
    categorical, query, sums = scaler.categorical[feature], splat(value), splat(0)
    scale = splat(1e9 if categorical else scaler.inverse[feature])
    limit = splat(MISMATCH if categorical else _WIDEST_GAP)
    for start in range(0, len(cells), LANES):
        gap = (load(cells, start) - query) * scale
        sums += load(gradients, start) * where_up_to(
            gap, gap, least(gap * gap, limit), splat(MISMATCH)
        )
    return total(sums)  # type: ignore[no-any-return]


@kernel
def contrast_small(small: MrlWindow, scaler: Scaler, x: F64, y: int) -> None:
    """Credit the features in which `x` is nearer to its own class than to the others.

    Every pair of instances counts, so a handful is enough to find the features that matter.
    """
    examples, relevance, agreeing = small.examples, small.relevance, 0
    for i in range(small.examples.found):
        agreeing += neighbour_label(small, i) == y
    if not 0 < agreeing < small.examples.found:
        return
    share, part, credit = agreeing / small.examples.found, 1 / small.capacity, 0.0
    for slot in range(len(examples.labels)):
        gradient = (share - (examples.labels[slot] == y)) * part
        small.gradients[slot] = gradient if examples.vacancy[slot] == 0 else 0
    for feature in range(len(x)):
        gap = _weighted_gap(examples.cells[feature], small.gradients, scaler, feature, x[feature])
        relevance[feature] = (1 - part) * relevance[feature] + gap
        credit += max(relevance[feature], 0.0)
    floor = _SMALL_FLOOR * credit / len(x) + part
    scale = len(x) / (credit + floor * len(x))
    for feature in range(len(x)):
        examples.weights[feature] = (max(relevance[feature], 0.0) + floor) * scale


@kernel
def tune_large(large: MrlWindow, scaler: Scaler, x: F64) -> None:
    """Move the weights a step along the gradient. This finds features that act jointly."""
    cells, neighbour_cells, relevance = large.examples.cells, large.neighbour_cells, large.relevance
    for i in range(large.examples.found):
        slot = np.uint32(large.examples.nearest[i])
        for feature in range(len(x)):
            neighbour_cells[feature, i] = cells[feature, slot]
    padded = -(-large.examples.found // LANES) * LANES
    for i in range(large.examples.found, padded):
        large.gradients[i] = 0
    rate, weight = _LEARNING_RATE / large.spread, 0.0
    for feature in range(len(x)):
        gap = _weighted_gap(
            neighbour_cells[feature][:padded], large.gradients, scaler, feature, x[feature]
        )
        change = rate * relevance[feature] * gap
        relevance[feature] *= 1 + min(max(change, -_LONGEST_STEP), _LONGEST_STEP)
        weight += relevance[feature]
    scale = len(x) / weight * (1 - _SHRINKAGE)
    for feature in range(len(x)):
        relevance[feature] = relevance[feature] * scale + _SHRINKAGE


@inlined
def weigh_large(large: MrlWindow, small: MrlWindow) -> None:
    """Set the large window's weights. While it has few instances, it borrows the small one's."""
    borrowed = min(small.capacity / max(large.examples.size, 1), 1.0) ** 2
    for feature in range(len(large.relevance)):
        own, other = large.relevance[feature], small.examples.weights[feature]
        large.examples.weights[feature] = own + borrowed * (other - own)
