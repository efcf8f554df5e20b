"""One configured learner, with its models and the detectors that watch their errors."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from driftline.drift.concept import (
    ConceptMonitor,
    new_concept_monitor,
    observe_error,
    report_concept,
)
from driftline.drift.explanation import Explanation
from driftline.engine.decision import Decider
from driftline.engine.models import Models, States
from driftline.engine.plan import NO_PREDICTION, Plan, Raised, Verdicts, Visit
from driftline.engine.shelf import Shelf
from driftline.errors import DriftlineError
from driftline.events.schema import Schema
from driftline.kernels.arrays import F32, F64, I16, I64, F64x2, I64x2
from driftline.kernels.calls import call_step
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.lowering import state_at
from driftline.kernels.state import State
from driftline.learners.base import Learner
from driftline.learners.steps import LEARN, NO_MEMO, PREDICT, Steps


class LearnerFailedError(DriftlineError):
    """A learner raised. The engine is in the middle of a batch, and must not be used again."""


class Progress(State):
    events: int
    labels: int
    concept: ConceptMonitor


class Cursor(State):
    position: int
    step: int
    """The address of the learner's step."""
    watched: bool
    positive: int
    threshold: float


class Answers(NamedTuple):
    predicted: I16
    probability: F64
    score: F64


@inlined
def decide(proba: F64, positive: int, threshold: float) -> int:
    """The likeliest class. With a threshold, the positive class exactly when it reaches that."""
    skipped = positive if threshold > 0 and len(proba) > 1 else -1
    if 0 <= skipped < len(proba) and proba[skipped] >= threshold:
        return skipped
    best = 1 if skipped == 0 else 0
    for label in range(len(proba)):
        if label != skipped and proba[label] > proba[best]:
            best = label
    return best


@kernel
def advance(
    cursor: Cursor,
    like: Progress,
    addresses: I64x2,
    model_of_step: I64,
    steps: Steps,
    x: F64x2,
    width: int,
    proba: F64,
    answers: Answers,
    memo: F32,
) -> bool:
    """Run steps from the cursor. True if the last one run needs `report_concept`."""
    while cursor.position < len(steps.rows):
        i = cursor.position
        row, op, model = steps.rows[i], steps.ops[i], model_of_step[i]
        progress = state_at(like, addresses[model, 0])
        progress.events += op & PREDICT
        if progress.labels == 0:
            op &= LEARN
        if op:
            call_step(cursor.step, addresses[model, 1], x[row][:width], steps.y[i], op, proba, memo)
        if op & PREDICT:
            best = decide(proba, cursor.positive, cursor.threshold)
            answers.predicted[row], answers.probability[row] = best, proba[best]
            if cursor.positive >= 0:
                answers.score[row] = proba[cursor.positive] if cursor.positive < len(proba) else 0
        cursor.position += 1
        if op & LEARN:
            progress.labels += 1
            predicted = answers.predicted[row]
            scored = cursor.watched and predicted >= 0
            if scored and observe_error(progress.concept, predicted != steps.y[i]):
                return True
    return False


class Lane:
    """A baseline is a lane that the user did not ask for: it is scored, and nothing more."""

    def __init__(
        self,
        name: str,
        learner: Learner[Any],
        column: int,
        schema: Schema,
        shelf: Shelf,
        decider: Decider | None,
    ) -> None:
        self.name, self.learner, self.column = name, learner, column
        self.baseline = decider is None
        self._schema, self._decider = schema, decider
        self.models = Models(
            shelf,
            self.prefix(name),
            self._create,
            self._grow,
            ["engine.Progress", learner.type_name],
        )
        self._like = Progress()

    @staticmethod
    def prefix(name: str) -> str:
        return f"learner/{name}/"

    def run(self, plan: Plan) -> Verdicts:
        size = len(plan.x)
        verdicts = Verdicts(
            np.full(size, NO_PREDICTION, np.int16), np.full(size, math.nan), np.full(size, math.nan)
        )
        if plan.earlier is not None:
            verdicts.predicted[plan.fresh :] = plan.earlier[:, self.column]
        for visit in plan.visits:
            self._visit(plan, visit, verdicts)
        return verdicts

    def explain(self, model: int) -> Explanation | None:
        found = self.models.find(model)
        return None if found is None else self.learner.describe(found.states[1], self._schema)

    def gauges(self, model: int) -> dict[str, float]:
        found = self.models.find(model)
        return {} if found is None else self.learner.gauges(found.states[1])

    def drifting(self) -> int:
        return sum(model.states[0].concept.drifting for model in self.models.resident.values())

    def _visit(self, plan: Plan, visit: Visit, verdicts: Verdicts) -> None:
        addresses = self.models.prepare(visit, plan.keys, plan.capacity)
        cursor = Cursor(step=self.learner.compiled_step(), watched=not self.baseline, positive=-1)
        if self._decider:
            cursor.positive, cursor.threshold = self._decider.rule(self._schema, visit.classes)
        answers = Answers(verdicts.predicted, verdicts.probability, verdicts.score)
        table = (visit.model_of_step, visit.steps, plan.x, visit.width, np.zeros(visit.classes))
        try:
            while advance(cursor, self._like, addresses, *table, answers, NO_MEMO):
                verdicts.drifts += self._report(plan, visit, cursor.position - 1)
        except Exception as error:
            row = visit.steps.rows[min(cursor.position, len(visit.positions) - 1)]
            raise LearnerFailedError(
                f"The learner {self.name} failed on {plan.describe(row)}: {error!r}. "
                "Remove it from the config to go on; the other learners keep their state."
            ) from error

    def _report(self, plan: Plan, visit: Visit, step: int) -> Raised:
        model = self.models.resident[visit.models[visit.model_of_step[step]]]
        progress, state = model.states
        explain = partial(self.learner.describe, state, self._schema)
        events = report_concept(progress.concept, progress.events, self.name, explain)
        return plan.stamp(events, visit, step, model.key)

    def _create(self) -> States:
        return Progress(concept=new_concept_monitor()), self.learner.new_state()

    def _grow(self, states: States, width: int, classes: int) -> None:
        self.learner.grow(states[1], self._schema.categorical(width), classes)
