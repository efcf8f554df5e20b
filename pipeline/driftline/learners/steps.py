"""A batch as a sequence of steps, each of which predicts a row, learns it, or does both."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from driftline.kernels.arrays import I64, F32x2, F64x2
from driftline.kernels.calls import call_step
from driftline.kernels.compiler import kernel
from driftline.kernels.lowering import state_at
from driftline.kernels.state import State

PREDICT = 1
LEARN = 2
LATE = 4
"""With `LEARN`: the row was predicted in an earlier step."""
NO_MEMO = np.zeros(0, np.float32)


class Growing(State):
    """The base of a state whose arrays grow with its examples, which a kernel cannot do."""

    needs_room: bool = False
    """Set by a step. `grow` is then called before the next one, and must clear it."""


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


@kernel
def advance(
    step: int,
    state: int,
    like: Growing,
    growing: int,
    start: int,
    x: F64x2,
    width: int,
    classes: int,
    steps: Steps,
    proba: F64x2,
    memos: F32x2,
) -> int:
    """Run the steps from `start` until the state needs room, and say where they stopped.

    `growing` is the address of a state whose flag tells that. Of `like`, only the type is used.
    """
    for i in range(start, len(steps.rows)):
        row = steps.rows[i]
        y, op = steps.y[i], steps.ops[i]
        memo = (
            memos[row]
            if op == PREDICT or (op & LATE and memos.shape[1] and memos[row, 0])
            else memos[row][:0]
        )
        call_step(step, state, x[row][:width], y, op, proba[row][:classes], memo)
        if state_at(like, growing).needs_room:
            return i + 1
    return len(steps.rows)
