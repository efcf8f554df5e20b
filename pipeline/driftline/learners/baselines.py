"""The two learners that any model has to beat."""

from dataclasses import dataclass

from driftline.kernels.arrays import F32, F64, I64, Flags, grown
from driftline.kernels.compiler import kernel
from driftline.kernels.numerics import copy_into, normalise
from driftline.kernels.state import State
from driftline.learners.base import Learner
from driftline.learners.steps import LEARN, PREDICT


class LastLabel(State):
    label: int


class ClassCounts(State):
    counts: F64


@kernel
def repeat_last(state: LastLabel, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    if op & PREDICT:
        proba[:] = 0.0
        proba[state.label] = 1.0
    if op & LEARN:
        state.label = y


@kernel
def vote(state: ClassCounts, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    if op & PREDICT:
        copy_into(proba, state.counts)
        normalise(proba)
    if op & LEARN:
        state.counts[y] += 1


@dataclass(kw_only=True, eq=False)
class NoChange(Learner[LastLabel]):
    """Predict the label that was learned last.

    >>> NoChange().predict_learn_many([{}, {}, {}], ["a", "b", "b"])
    [None, 'a', 'b']
    """

    type_name = "no-change"
    step = staticmethod(repeat_last)

    def new_state(self) -> LastLabel:
        return LastLabel()

    def grow(self, state: LastLabel, categorical: Flags, classes: int) -> None:
        pass

    def keep_features(self, state: LastLabel, kept: I64) -> None:
        pass


@dataclass(kw_only=True, eq=False)
class Majority(Learner[ClassCounts]):
    """Predict the label that has been learned most often.

    >>> Majority().predict_learn_many([{}] * 4, ["a", "b", "b", "a"])
    [None, 'a', 'a', 'b']
    """

    type_name = "majority"
    step = staticmethod(vote)

    def new_state(self) -> ClassCounts:
        return ClassCounts()

    def grow(self, state: ClassCounts, categorical: Flags, classes: int) -> None:
        state.counts = grown(state.counts, classes)

    def keep_features(self, state: ClassCounts, kept: I64) -> None:
        pass
