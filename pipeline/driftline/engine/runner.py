"""Runs one configured learner over a batch, with the detectors that watch its errors."""

import math
from functools import partial
from typing import Any

import numpy as np

from driftline.drift.concept import observe_error, report_concept
from driftline.engine.batches import EncodedSteps, ModelBatch
from driftline.engine.metadata import LearnerEntry
from driftline.engine.models import FIRST_LEARNER, TARGET, LearnerProgress
from driftline.engine.payloads import Sections
from driftline.engine.plan import Plan, Predictions
from driftline.errors import DriftlineError
from driftline.kernels.arrays import F32, F64, I64, I64x2
from driftline.kernels.calls import call_step
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.lowering import state_at
from driftline.kernels.numerics import mix
from driftline.kernels.state import State
from driftline.learners.base import Learner
from driftline.learners.contract import Growing
from driftline.learners.steps import LATE, LEARN, PREDICT
from driftline.tasks.base import NEW_LABEL, NO_LABEL, SUMMARY_HEAD, DecisionRule, Target
from driftline.tasks.budget import FlagBudget

_DONE, _GROW, _RESERVE, _REPORT = range(4)
_DECISION, _SERVED, _SUMMARY_SIZE, _SUMMARY = range(4)
"""Places in a kept prediction. The memo follows the summary. The first two differ only under a
flag rate, whose errors say more of the budget than of the concept, and so are not watched."""
_NEVER, _ALWAYS = math.inf, math.ulp(0)
"""Thresholds."""
_MEAN_MEMO, _FIRST_MEMOS = 128, 2**21
"""Larger memos are kept for a random sample of the events, once the first have taken so much."""


class LearnerFailedError(DriftlineError):
    """A learner raised. The engine is in the middle of a batch, and must not be used again."""


class RunCursor(State):
    position: int
    step: int
    """The address of the learner's step."""
    column: int
    """Of its progress, among a model's addresses."""
    is_watched: bool
    progress: LearnerProgress
    growing: Growing
    """Of these two, only the types are used."""
    may_grow: bool
    takes_tokens: bool
    output: F64
    summary: F32


@inlined
def _memo_size(progress: LearnerProgress) -> int:
    size, events = progress.memo_size, progress.events
    is_kept = size <= _MEAN_MEMO or size * events < _FIRST_MEMOS or mix(events) % size < _MEAN_MEMO
    return size * is_kept


@kernel
def _advance(
    run: RunCursor,
    like: Target,
    addresses: I64x2,
    steps: EncodedSteps,
    x: F64,
    rule: DecisionRule,
    predictions: Predictions,
    kept: Sections,
) -> int:
    """Run steps from `run.position` until Python is needed, and say for what."""
    for i in range(run.position, len(steps.rows)):
        run.position, row, op, y = i, steps.rows[i], steps.ops[i], steps.y[i]
        own = addresses[steps.models[i]]
        progress, target = state_at(run.progress, own[run.column]), state_at(like, own[TARGET])
        output, memo = run.output[: steps.outputs[i]], kept.floats[:0]
        if progress.width != steps.widths[i] or progress.outputs != len(output):
            return _GROW
        if run.may_grow and state_at(run.growing, own[run.column + 1]).needs_room:
            return _GROW
        is_late, record = op & LATE, kept.floats[:0]
        if is_late:
            record = kept.floats[kept.starts[row] : kept.stops[row]]
            memo = record[_SUMMARY + int(record[_SUMMARY_SIZE]) :] if len(record) else memo
        elif op == PREDICT and progress.labels and len(kept.starts):
            record = kept.floats[kept.used :]
            if len(record) < _SUMMARY + SUMMARY_HEAD + 2 * len(output) + progress.memo_size:
                return _RESERVE
            memo = run.summary[2 * len(output) :][: _memo_size(progress)]
        progress.events += op & PREDICT
        op &= (PREDICT if progress.labels else 0) | (LEARN | LATE if y >= 0 else 0)
        if op:
            features = x[steps.starts[i] :][: steps.widths[i] + run.takes_tokens * steps.tokens[i]]
            call_step(run.step, own[run.column + 1], features, max(y, -1), op, output, memo)
        if op & PREDICT:
            decision, probability, score = target.decide(output, steps.contexts[i], rule)
            served = decision
            if rule.flag_rate:
                always, never = DecisionRule(0, _ALWAYS, 0.0), DecisionRule(0, _NEVER, 0.0)
                flagged = target.decide(output, steps.contexts[i], always)[0]
                predictions.if_flagged[row, 0] = target.label_of(target, flagged)
                predictions.if_flagged[row, 1] = flagged
                served, probability, _ = target.decide(output, steps.contexts[i], never)
            predictions.probability[row], predictions.score[row] = probability, score
            predictions.labels[row] = target.label_of(target, served)
            record = record if len(record) else run.summary[2 * len(output) :]
            size = target.summarise(output, probability, score, record[_SUMMARY:])
            record[_DECISION], record[_SERVED], record[_SUMMARY_SIZE] = decision, served, size
            if y == NEW_LABEL:  # it is learned in a step of its own, which has no record
                target.measure(record[_SUMMARY : _SUMMARY + size], y, predictions.measurements[row])
            if steps.ops[i] == PREDICT and len(kept.starts):
                for at in range(len(memo)):
                    record[_SUMMARY + size + at] = memo[at]
                kept.starts[row] = kept.used
                kept.used = kept.stops[row] = kept.used + _SUMMARY + size + len(memo)
        progress.labels += (op & LEARN) > 0
        if steps.ops[i] & LEARN and len(record):
            summary = record[_SUMMARY : _SUMMARY + int(record[_SUMMARY_SIZE])]
            target.measure(summary, y, predictions.measurements[row])
            predictions.labels[row] = target.label_of(target, record[_SERVED])
            is_error = target.is_error(record[_DECISION], y)
            if run.is_watched and observe_error(progress.concept, is_error):
                return _REPORT
    return _DONE


class LearnerRunner:
    """Runs one learner's steps. A baseline has no `rule`: it is scored, and not watched."""

    def __init__(
        self, name: str, learner: Learner[Any], place: int, rule: DecisionRule | None
    ) -> None:
        self.name, self.learner, self.baseline = name, learner, rule is None
        self.rule = rule or DecisionRule()
        self._run = RunCursor(
            column=FIRST_LEARNER + 2 * place,
            is_watched=not self.baseline,
            may_grow=isinstance(learner.state, Growing),
            takes_tokens=learner.takes_tokens,
        )

    def kept_summary(self, plan: Plan, row: int) -> F32:
        """The task's summary of its output for a waiting row. Empty with a null prediction."""
        kept = plan.kept[self.name]
        record = kept.floats[kept.starts[row] : kept.stops[row]]
        return record[_SUMMARY:][: int(record[_SUMMARY_SIZE])] if len(record) else record

    def run(self, batch: ModelBatch) -> None:
        run, steps, predictions = self._run, batch.steps, batch.plan.predictions[self.name]
        kept = batch.plan.kept[self.name]
        run.position, run.step = 0, self.learner.compiled_step()
        outputs = int(steps.outputs.max(initial=0))
        size = _SUMMARY + SUMMARY_HEAD + 4 * outputs + self.learner.memo_size(outputs)
        if size > len(run.summary):
            run.output, run.summary = np.zeros(outputs), np.zeros(size, np.float32)
        given = batch.models[0].schema.target, batch.addresses, steps, batch.x
        try:
            while request := _advance(run, *given, self.rule, predictions, kept):
                step, model = run.position, batch.model(run.position)
                if request == _GROW:
                    model.grow(self.name, steps.widths.item(step), steps.outputs.item(step))
                    batch.grown.add(model)
                elif request == _RESERVE:
                    kept.reserve(size + min(size, _MEAN_MEMO) * (len(steps.y) - step))
                else:
                    _, progress, state = model.trained[self.name]
                    explain = partial(self.learner.describe, state, model.schema)
                    events = report_concept(progress.concept, progress.events, self.name, explain)
                    batch.add_drifts(events, step)
                    run.position += 1
        except Exception as error:
            row = steps.rows[min(run.position, len(steps.rows) - 1)]
            raise LearnerFailedError(
                f"The learner {self.name} failed on {batch.plan.describe(row)}: {error!r}. "
                "Remove it from the config to go on; the other learners keep their state."
            ) from error

    def flag(self, plan: Plan, events: I64, entry: LearnerEntry) -> None:
        """Spend the budget of a flag rate. All keys share it, so it waits for the plan's order."""
        if not self.rule.flag_rate:
            return
        if entry.budget is None or entry.budget.rate != self.rule.flag_rate:
            entry.budget = FlagBudget(self.rule.flag_rate)
        predictions, kept = plan.predictions[self.name], plan.kept[self.name]
        predicted = events[predictions.labels[events] != NO_LABEL]
        rows = predicted[~np.isnan(predictions.score[predicted])]
        entry.scores.without_score += len(predicted) - len(rows)
        scores, (labels, decisions) = predictions.score[rows], predictions.if_flagged[rows].T
        # A model that knows only the positive class has no other to give.
        flags = entry.budget.flag(scores, (scores > 0) & (labels == predictions.labels[rows]))
        entry.scores.threshold = entry.budget.threshold if entry.budget.events else None
        rows = rows[flags]
        predictions.labels[rows], predictions.probability[rows] = labels[flags], scores[flags]
        if len(kept.starts):
            waits = kept.stops[rows] > kept.starts[rows]
            kept.floats[kept.starts[rows[waits]] + _SERVED] = decisions[flags][waits]
