"""The loss that boosting minimises, as its derivatives by each stored example's scores."""

import numpy as np

from driftline.kernels.arrays import F32x2
from driftline.kernels.compiler import kernel
from driftline.kernels.simd import LANES, load, most, splat, store, where_up_to
from driftline.kernels.state import State, scratch
from driftline.learners.auto.long_memory import LongMemory
from driftline.learners.auto.softmax import quick_exp

_LEAST_HESSIAN = 1e-5


class Gradients(State):
    """By output, then by slot. Both are multiplied by the example's weight."""

    residuals: F32x2 = scratch()
    """Minus the gradient."""
    hessians: F32x2 = scratch()

    def grow(self, outputs: int, slots: int) -> None:
        if self.residuals.shape != (outputs, slots):
            self.residuals, self.hessians = np.zeros((2, outputs, slots), np.float32)


def outputs_for(classes: int) -> int:
    """Two classes need one score: that of the first, against zero for the second."""
    return classes if classes > 2 else 1


@kernel
def log_loss_gradients(gradients: Gradients, memory: LongMemory, scores: F32x2) -> None:
    (outputs, slots), residuals = scores.shape, gradients.residuals
    zero, one = splat(0), splat(1)
    for slot in range(0, memory.size, LANES):
        top = zero if outputs == 1 else load(scores, slot)
        for c in range(outputs):
            top = most(top, load(scores, c * slots + slot))
        whole = quick_exp(zero - top) if outputs == 1 else zero
        for c in range(outputs):
            power = quick_exp(load(scores, c * slots + slot) - top)
            store(residuals, c * slots + slot, power)
            whole += power
        targets, weights = load(memory.targets, slot), load(memory.weights, slot)
        for c in range(outputs):
            proba = load(residuals, c * slots + slot) / whole
            truth = where_up_to(abs(targets - splat(c)), zero, one, zero)
            hessian = most(proba * (one - proba), splat(_LEAST_HESSIAN))
            store(residuals, c * slots + slot, (truth - proba) * weights)
            store(gradients.hessians, c * slots + slot, hessian * weights)
