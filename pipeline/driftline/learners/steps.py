"""A batch as a sequence of steps, each of which predicts a row, learns it, or does both."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from driftline.kernels.arrays import I64, F64x2
from driftline.kernels.compiler import kernel
from driftline.kernels.state import State

PREDICT = 1
LEARN = 2

_STEP_ARGUMENTS = (types.float64[::1], types.int64, types.int64, types.float64[::1])


class Steps(NamedTuple):
    rows: I64
    """Which row of the table each step takes."""
    ops: I64
    """`PREDICT`, `LEARN`, or their sum."""
    y: I64
    """The class to learn; -1 in a step that only predicts."""

    def take(self, positions: Any) -> "Steps":
        return Steps(self.rows[positions], self.ops[positions], self.y[positions])


class Stage(NamedTuple):
    """Consecutive steps over which the numbers of features and classes stand still."""

    steps: Steps
    width: int
    classes: int


def stages(steps: Steps, widths: I64, width: int, classes: int) -> Iterator[Stage]:
    """Cut `steps` wherever a feature or a class appears; `width` and `classes` came before.

    Learners grow at exactly those steps, so the cuts between batches leave no trace. A step that
    brings a new class is split in two, so that its prediction cannot know of the class.
    """
    known = np.maximum.accumulate(np.append(classes, steps.y + 1))
    if len(split := np.flatnonzero((known[1:] > known[:-1]) & (steps.ops == PREDICT | LEARN))):
        steps = Steps(
            np.insert(steps.rows, split, steps.rows[split]),
            np.insert(steps.ops, split, PREDICT),
            np.insert(steps.y, split, -1),
        )
        steps.ops[split + np.arange(len(split)) + 1] = LEARN
        known = np.insert(known, split + 1, known[split])
    known = known[1:]
    wide = np.maximum.accumulate(np.maximum(widths[steps.rows], width))
    starts = np.flatnonzero(np.diff(known + wide, prepend=-1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(known)], strict=False):
        yield Stage(steps.take(slice(start, stop)), int(wide[start]), int(known[start]))


def step_address(step: Any, state: type[State]) -> int:
    """Compile a learner's step, and give the address that `call_step` takes."""
    compiled = step.get_compile_result(types.none(state._numba_type_, *_STEP_ARGUMENTS))
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _call_step(_: Any, step: Any, state: Any, x: Any, y: Any, op: Any, proba: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        convention, takes = context.call_conv, (types.voidptr, *_STEP_ARGUMENTS)
        pointer = convention.get_function_type(types.none, takes).as_pointer()
        given = (builder.inttoptr(arguments[1], cgutils.voidptr_t), *arguments[2:])
        function = builder.inttoptr(arguments[0], pointer)
        status, _ = convention.call_function(builder, function, types.none, takes, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, *_STEP_ARGUMENTS), build


call_step: Any = intrinsic(_call_step)
"""In a kernel, call a step by address, so that one compiled loop serves every learner."""


@kernel
def run_steps(
    step: int, state: int, x: F64x2, width: int, classes: int, steps: Steps, proba: F64x2
) -> None:
    for i in range(len(steps.rows)):
        row = steps.rows[i]
        call_step(step, state, x[row][:width], steps.y[i], steps.ops[i], proba[row][:classes])
