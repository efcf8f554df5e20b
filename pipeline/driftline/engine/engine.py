"""The state machine: rows and labels in; predictions, drift events and metrics out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from driftline.config import Config, LearnerSpec
from driftline.drift.event import DriftEvent
from driftline.engine.decision import Decider
from driftline.engine.head import NAME, check_fit, load_head
from driftline.engine.join import Join, JoinRules, Timing
from driftline.engine.keys import model_numbers
from driftline.engine.lane import Lane
from driftline.engine.matching import END
from driftline.engine.metrics import EngineReport, FeatureReport, LearnerReport
from driftline.engine.plan import Plan, Verdicts, visits
from driftline.engine.shelf import Shelf
from driftline.engine.watch import Watch
from driftline.events.clock import stream_clocks
from driftline.events.rows import Coded, Column, Rows
from driftline.events.schema import Table
from driftline.kernels.arrays import F64, I16, I64
from driftline.learners.base import Learner
from driftline.learners.registry import create_learner
from driftline.learners.steps import LEARN, PREDICT, Steps, stages
from driftline.storage.envelope import serialize

BASELINES = ("no-change", "majority")
_TOP_RULES = 10
_ROWS_TO_DRIFT = 4000


@dataclass
class Outcome:
    """Classes are codes into `engine.schema.classes`; -1 is a null prediction."""

    events: I64
    """The positions in the batch of the events that were predicted, in order."""
    predicted: dict[str, I16]
    """For each of those, by lane."""
    probability: F64
    """The serving learner's probability of its prediction; NaN with a null one."""
    score: F64
    """Its probability of the positive class; NaN if there is no such class."""
    actual: I64
    """The labels that were learned, in order."""
    scored: dict[str, I16]
    """For each of those, by lane, the prediction that was made at the time."""
    drifts: list[DriftEvent]


class Engine:
    """The models of one shard. The same rows give the same answers, however they are batched.

    A `shelf` that holds a snapshot resumes it. `join` replaces the config's `[labels]`, and
    `learners` supplies ready-made learners by name.
    """

    def __init__(
        self,
        config: Config,
        shelf: Shelf | None = None,
        *,
        join: JoinRules | None = None,
        learners: Mapping[str, Learner[Any]] | None = None,
        shard: int = 0,
    ) -> None:
        self.shelf = shelf or Shelf()
        self.neighbours = config.shards
        """How many engines share this process's memory, this one included."""
        self._keyed = config.events.key is not None
        self._head = load_head(self.shelf)
        self.schema = self._head.schema
        self._rules, self._given = join, learners or {}
        self._join = None
        if join or config.labels:
            self._join = Join(self._head.join, self.shelf, config.shards, speaks=shard == 0)
        self._unsaved: set[str] = set()
        """Parts of learners that no longer run, as the next snapshot must have them."""
        self.watch = Watch(self.schema, self.shelf)
        self.lanes: list[Lane] = []
        self.configure(config)

    def check_fit(self, config: Config) -> None:
        """Refuse a config under which the stored models would mean something else."""
        check_fit(self._head, config)

    def configure(self, config: Config) -> None:
        """Go on under `config`. A learner that it lacks keeps its models, and can be put back."""
        self.check_fit(config)
        self._limits = config.worker
        self.schema.declared = dict(config.events.types)
        if self._join:
            self._join.follow(self._rules or _join_rules(config))
        for lane in self.lanes:
            for name, content in lane.models.changes():
                self.shelf.put(name, content)
                self._unsaved.add(name)
        self.lanes = self._seat_lanes(config)
        self._groups = [self.watch.models, *(lane.models for lane in self.lanes)]
        idle = self._head.lanes.keys() - {lane.name for lane in self.lanes}
        self._idle_parts = {name: len(self.shelf.names(Lane.prefix(name))) for name in idle}

    @property
    def removed_learners(self) -> list[str]:
        """Those that have models, and are not in the config."""
        return sorted(self._idle_parts)

    def forget(self, learner: str) -> None:
        """Delete the models of one of `removed_learners`."""
        del self._head.lanes[learner], self._idle_parts[learner]
        for name in self.shelf.names(Lane.prefix(learner)):
            self.shelf.put(name, None)
            self._unsaved.add(name)

    @property
    def busiest_model(self) -> int:
        """The model with the most steps in the latest batch."""
        return self._head.busiest_model

    def process(self, rows: Rows, timing: Timing | None = None) -> Iterator[Outcome]:
        for plan in self.plans(rows, timing):
            yield self.finish(plan, [lane.run(plan) for lane in self.lanes])

    def plans(self, rows: Rows, timing: Timing | None = None) -> Iterator[Plan]:
        """Run every lane on each plan and `finish` it, before taking the next."""
        shape = len(self.schema.features), len(self.schema.classes)
        table = self.schema.encode(rows.columns, rows.size)
        self._count_missing(rows, table)
        if self._join is None:
            plans = iter([self._inline_plan(rows, table)])
        else:
            plans = self._join.plans(rows, table, self.schema, timing or Timing())
        for plan in plans:
            widths = np.zeros(len(plan.x), np.int64)
            widths[: plan.fresh] = table.widths[plan.start : plan.start + plan.fresh]
            cut = stages(plan.steps, widths, *shape)
            plan.capacity = self._capacity() if self._keyed else 1
            plan.visits = list(visits(cut, plan.models if self._keyed else None, plan.capacity))
            if plan.visits:
                shape = plan.visits[-1].width, plan.visits[-1].classes
            yield plan

    def finish(self, plan: Plan, verdicts: Sequence[Verdicts]) -> Outcome:
        answers = list(zip(self.lanes, verdicts, strict=True))
        raised = plan.drifts + self.watch.run(plan)
        raised += [drift for one in verdicts for drift in one.drifts]
        steps, head = plan.steps, self._head
        events, learned = steps.rows[steps.ops & PREDICT > 0], steps.ops & LEARN > 0
        labelled, blank = steps.rows[learned], np.full(len(events), np.nan)
        outcome = Outcome(
            events=plan.start + events,
            predicted={lane.name: one.predicted[events] for lane, one in answers},
            probability=verdicts[0].probability[events] if verdicts else blank,
            score=verdicts[0].score[events] if verdicts else blank,
            actual=steps.y[learned],
            scored={lane.name: one.predicted[labelled] for lane, one in answers},
            drifts=[event for _, event in sorted(raised, key=lambda pair: pair[0])],
        )
        if self._join:
            self._join.hold(plan, {lane.column: one.predicted for lane, one in answers})
        classes = list(self.schema.class_codes)
        for name, served in outcome.predicted.items():
            head.lanes[name].scores.add(classes, served, outcome.scored[name], outcome.actual)
        head.events += len(events)
        head.labels += len(labelled)
        head.note(outcome.drifts)
        if self._keyed and plan.visits:
            last = plan.visits[-1]
            head.busiest_model = last.models[int(np.bincount(last.model_of_step).argmax())]
        return outcome

    def snapshot(self) -> Iterator[tuple[str, bytes | None]]:
        """The parts that changed since the last snapshot, by name. None deletes a part.

        Put the latest of every part on a shelf to resume.
        """
        unsaved, self._unsaved = self._unsaved, set()
        yield from ((name, self.shelf.get(name)) for name in unsaved)
        for models in self._groups:
            yield from models.changes()
        self._head.blobs = 1 + sum(models.count for models in self._groups)
        self._head.blobs += sum(self._idle_parts.values())
        if self._join:
            yield from self._join.waiting.changes()
            self._head.blobs += self._join.waiting.blobs
            self._head.join = self._join.stored_head()
        yield NAME, serialize(self._head)

    def report(self) -> EngineReport:
        head, model = self._head, self._head.busiest_model
        drift = self.watch.feature_drift(model)
        return EngineReport(
            events=head.events,
            labels=head.labels,
            models=self.watch.models.count,
            models_in_memory=len(self.watch.models.resident),
            state_bytes=self._model_bytes() * len(self.watch.models.resident),
            learners=[self._learner_report(lane, model) for lane in self.lanes],
            features=[
                FeatureReport(feature.name, missing, feature.unreadable, drift.get(feature.name))
                for feature, missing in zip(self.schema.features, head.missing, strict=True)
            ],
            drift_counts=head.drift_counts,
            drifts=head.drifts,
            join=self._join.report() if self._join else None,
        )

    def _model_bytes(self) -> int:
        shape = len(self.schema.features), len(self.schema.classes)
        return sum(models.size(shape) for models in self._groups)

    def _capacity(self) -> int:
        fitting = self._limits.model_megabytes * 10**6 // max(1, self._model_bytes())
        return max(1, min(self._limits.models_in_memory, fitting) // self.neighbours)

    def _learner_report(self, lane: Lane, model: int) -> LearnerReport:
        explanation = lane.explain(model)
        return LearnerReport(
            name=lane.name,
            type=self._head.lanes[lane.name].spec.type,
            baseline=lane.baseline,
            scores=self._head.lanes[lane.name].scores,
            drifting=0 if lane.baseline else lane.drifting(),
            gauges=lane.gauges(model),
            rules=[rule.summary() for rule in explanation.rules[:_TOP_RULES]]
            if explanation
            else [],
        )

    def _inline_plan(self, rows: Rows, table: Table) -> Plan:
        y = np.full(rows.size, -1)
        if rows.labels is not None:
            y = self.schema.encode_labels(rows.labels)
        steps = Steps(np.arange(rows.size), np.where(y < 0, PREDICT, PREDICT | LEARN), y)
        models, keys = model_numbers(rows)
        return Plan(table.x, models, rows.times, keys, rows.ids, steps)

    def _count_missing(self, rows: Rows, table: Table) -> None:
        events = slice(None) if rows.label_only is None else ~rows.label_only
        width = table.x.shape[1]
        unborn = np.cumsum(np.bincount(table.widths[events], minlength=width + 1))[:width]
        missing = (np.count_nonzero(np.isnan(table.x[events]), axis=0) - unborn).tolist()
        self._head.missing = [
            a + b for a, b in zip_longest(self._head.missing, missing, fillvalue=0)
        ]

    def _seat_lanes(self, config: Config) -> list[Lane]:
        head, decider = self._head, Decider(config)
        specs = {spec.name: spec for spec in config.learners}
        asked = set(specs)
        for name in BASELINES if specs else ():
            specs.setdefault(name, LearnerSpec(type=name, name=name))
        lanes = []
        for name, spec in specs.items():
            if name not in head.lanes:
                column = head.seat(spec).column
                if self._join:
                    self._join.add_lane(column)
            learner = self._given.get(name) or create_learner(spec.type, spec.parameters)
            rule = decider if name in asked else None
            lanes.append(
                Lane(name, learner, head.lanes[name].column, self.schema, self.shelf, rule)
            )
        return lanes


def _join_rules(config: Config) -> JoinRules:
    assert config.labels is not None
    return JoinRules(config.labels.deadline_ms, config.labels.default, config.labels.at_maturity)


def compile_kernels(engine: Engine) -> None:
    """Compile what engines like this one will run. It spends the engine: give it a spare."""
    size = 4
    rows = Rows(
        size,
        {"x": Column.of([0.5, 1.5, 2.5, 3.5]), "c": Column.of(["a", "b", "a", "b"])},
        labels=Coded.of([0, 1, 0, 1]),
        ids=list(range(size)),
        times=np.arange(size),
    )
    stream_clocks(np.arange(size), None, more_to_come=False)
    for _ in engine.process(rows, Timing(watermark=END)):
        engine.report()
    # Some kernels of the monitors run only once they have a reference, and see it drift.
    codes = np.repeat(np.arange(2, dtype=np.int32), _ROWS_TO_DRIFT)
    shifted = {"x": Column(codes.astype(np.float64)), "c": Column(texts=Coded(codes, ["a", "b"]))}
    for plan in engine.plans(Rows(len(codes), shifted)):
        engine.watch.run(plan)
