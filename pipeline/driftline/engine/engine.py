"""The state machine: rows and labels in; predictions, drift events and metrics out."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from driftline.config import Config, LearnerSpec
from driftline.drift.event import DriftEvent
from driftline.drift.explanation import Explanation
from driftline.drift.features import feature_drift
from driftline.engine.batches import BatchEncoder, ModelBatch, model_groups
from driftline.engine.derived import FeatureStage
from driftline.engine.join.join import Join, JoinRules, Timing
from driftline.engine.join.matching import END
from driftline.engine.keys import model_numbers
from driftline.engine.metadata import NAME, load_metadata
from driftline.engine.metrics import EngineReport, FeatureReport, LearnerReport, LimitReport
from driftline.engine.models import Model, Models
from driftline.engine.monitors import run_monitors
from driftline.engine.payloads import FEATURES
from driftline.engine.plan import Plan
from driftline.engine.runner import LearnerRunner
from driftline.engine.state_store import StateStore
from driftline.events.clock import stream_clocks
from driftline.events.rows import Coded, Column, Rows
from driftline.kernels.arrays import F64, I64, F64x2
from driftline.learners.base import Learner
from driftline.learners.registry import create_learner
from driftline.learners.steps import LEARN, PREDICT, Steps
from driftline.storage.envelope import serialize
from driftline.tasks.base import NO_LABEL, UNLEARNABLE, DecisionRule
from driftline.tasks.classification import Classification

RunLearners = Callable[[list[LearnerRunner], ModelBatch], None]

_TOP_RULES = 10
_ROWS_TO_DRIFT = 4000
_FEW_SPELLINGS = 4096
_EVENTS_TO_MISS_A_FIELD = 1000


def run_in_turn(runners: list[LearnerRunner], batch: ModelBatch) -> None:
    for runner in runners:
        runner.run(batch)


@dataclass
class Outcome:
    """The results of one plan. `engine.task.values` spells its labels, until the next batch."""

    events: I64
    """The positions in the batch of the events that were predicted, in order."""
    predicted: dict[str, I64]
    """For each of those, by learner."""
    probability: F64
    """The serving learner's probability of its prediction; NaN with a null one."""
    score: F64
    """Its probability of the positive class; NaN if there is no such class."""
    actual: I64
    """The labels that came, in order."""
    scored: dict[str, I64]
    """For each of those, by learner, the prediction that was made at the time."""
    measurements: dict[str, F64x2]
    """And the task's comparison of the two."""
    drifts: list[DriftEvent]


class Engine:
    """The models of one shard. The same rows give the same answers, however they are batched.

    A `store` that holds a snapshot resumes it. `join` replaces the config's `[labels]`, and
    `learners` supplies ready-made learners by name.
    """

    def __init__(
        self,
        config: Config,
        store: StateStore | None = None,
        *,
        join: JoinRules | None = None,
        learners: Mapping[str, Learner[Any]] | None = None,
        shard: int = 0,
    ) -> None:
        store = store or StateStore()
        self.engines_in_process = config.shards
        """How many engines share this process's memory, this one included."""
        self.metadata = metadata = load_metadata(store)
        self.task = Classification(metadata.spellings)
        self._rules, self._given, self._join = join, learners or {}, None
        if join or config.labels:
            self._join = Join(
                metadata.join, store, self.task, metadata.format1, config.shards, shard
            )
        self._features = FeatureStage(metadata.features, store, self.task)
        self.models = Models(store, metadata, self.task)
        self._most_spellings = _FEW_SPELLINGS
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Go on under `config`. A learner that it lacks keeps its models, and can be put back."""
        self.metadata.check_fit(config)
        self.config, self._rule = config, self.task.decision_rule(config)
        self._features.configure(config, self._rule)
        if self._join:
            self._join.follow(self._rules or JoinRules.of(config, self.task))
        specs = {spec.name: spec for spec in config.learners}
        for name in self.task.baselines if specs else ():
            specs.setdefault(name, LearnerSpec(type=name, name=name))
        self.runners: list[LearnerRunner] = []
        for place, (name, spec) in enumerate(specs.items()):
            scores = self.metadata.learner(spec).scores
            learner = self._given.get(name) or create_learner(spec.type, spec.parameters)
            rule = self._rule if spec in config.learners else None
            self.task.follow(scores, rule or DecisionRule(self._rule.positive))
            self.runners.append(LearnerRunner(name, learner, place, rule))
        self.models.use({runner.name: runner.learner for runner in self.runners})

    @property
    def removed_learners(self) -> list[str]:
        """Those that have models, and are not in the config."""
        return sorted(self.metadata.learners.keys() - {runner.name for runner in self.runners})

    def forget(self, learner: str) -> None:
        """Delete the models of one of `removed_learners`."""
        self.models.forget(learner)
        del self.metadata.learners[learner]

    def process(
        self, rows: Rows, timing: Timing | None = None, run: RunLearners = run_in_turn
    ) -> Iterator[Outcome]:
        return filter(None, self.work(rows, timing, run))

    def work(self, rows: Rows, timing: Timing | None, run: RunLearners) -> Iterator[Outcome | None]:
        """`process`, with a None after every second or so of work, for a caller that must pause."""
        self._prune_spellings()
        labels = self.task.labels(rows.labels) if rows.labels else np.full(rows.size, NO_LABEL)
        for plan in self._plans(rows, labels, timing or Timing()):
            yield from self.run_plan(plan, rows, run)

    def run_plan(self, plan: Plan, rows: Rows, run: RunLearners) -> Iterator[Outcome | None]:
        """Its outcome comes last."""
        metadata, worker = self.metadata, self.config.worker
        limits = [
            most // self.engines_in_process
            for most in (worker.models_in_memory, worker.model_megabytes * 10**6)
        ]
        features, given = plan.sections(FEATURES), self._features.prepare(plan, rows)
        encoder = BatchEncoder(given, metadata.fields, self._rule, metadata.events)
        for runner in self.runners:
            plan.add_learner(runner.name, metadata.learners[runner.name].number)
        for numbers, positions, places in model_groups(plan, self.models.capacity(*limits)):
            loaded = self.models.load(numbers, plan.keys, *limits)
            for batch in encoder.batches(plan, features, *loaded, positions, places):
                self._run(batch, run)
                yield None
            metadata.busiest_model = numbers[np.bincount(places).argmax()]
        metadata.fields.count(given.cells)
        plan.payload_sections = [features, *given.kept, *plan.kept.values()]
        yield self._finish(plan)

    def _plans(self, rows: Rows, labels: I64, timing: Timing) -> Iterator[Plan]:
        if self._join:
            return self._join.plans(rows, labels, timing)
        ops = np.where(labels == NO_LABEL, PREDICT, PREDICT | LEARN)
        models, keys = model_numbers(rows)
        steps = Steps(np.arange(rows.size), ops, labels)
        return iter([Plan(steps, rows.size, models, rows.times, keys, rows.ids)])

    def _run(self, batch: ModelBatch, run: RunLearners) -> None:
        run_monitors(batch)
        run(self.runners, batch)
        unlearned = (batch.steps.ops & LEARN > 0) & (batch.steps.y == UNLEARNABLE)
        self.metadata.fields.limits.unlearned_labels += int(np.count_nonzero(unlearned))
        while batch.grown:
            self.models.nbytes += batch.grown.pop().measure()

    def _finish(self, plan: Plan) -> Outcome:
        steps, metadata, by_name = plan.steps, self.metadata, plan.predictions
        events, learned = steps.rows[steps.ops & PREDICT > 0], steps.ops & LEARN > 0
        labelled, blank = steps.rows[learned], np.full(len(events), np.nan)
        for runner in self.runners:
            runner.flag(plan, events, metadata.learners[runner.name])
        serving = next(iter(by_name.values()), None)
        outcome = Outcome(
            events=plan.start + events,
            predicted={name: one.labels[events] for name, one in by_name.items()},
            probability=serving.probability[events] if serving else blank,
            score=serving.score[events] if serving else blank,
            actual=steps.y[learned],
            scored={name: one.labels[labelled] for name, one in by_name.items()},
            measurements={n: one.measurements.take(labelled, 0) for n, one in by_name.items()},
            drifts=[event for _, event in sorted(plan.drifts, key=lambda pair: pair[0])],
        )
        if self._join:
            self._join.hold(plan, plan.payload_sections)
        for name in by_name:
            pairs = outcome.scored[name], outcome.actual, outcome.measurements[name]
            self.task.score(metadata.learners[name].scores, outcome.predicted[name], *pairs)
        metadata.events += len(events)
        metadata.labels += len(labelled)
        metadata.add_drifts(outcome.drifts)
        return outcome

    def _prune_spellings(self) -> None:
        if len(self.task.spellings) > self._most_spellings:
            in_use = {self._rule.positive, *(self._join.labels() if self._join else ())}
            for model in self.models.resident.values():
                in_use.update(map(self.task.label, model.schema.classes))
            self.task.keep_spellings(in_use)
            self._most_spellings = _FEW_SPELLINGS + 2 * len(in_use)

    def snapshot(self) -> Iterator[tuple[str, bytes | None]]:
        """The parts that changed since the last snapshot, by name. None deletes a part.

        Put the latest of every part in a state store to resume.
        """
        yield from self.models.changes()
        yield from self._features.extractor.changes()
        self.metadata.parts = 1 + self.models.count + self.models.format1_parts
        self.metadata.parts += self._features.extractor.parts
        if self._join:
            yield from self._join.changes()
            self.metadata.parts += self._join.parts
        yield NAME, serialize(self.metadata)

    def explain(self, name: str, model: Model | None) -> Explanation:
        if model is None:
            return Explanation()
        learner, _, state = model.trained[name]
        return learner.describe(state, model.schema)

    def limits(self) -> LimitReport:
        extractor, is_early = (
            self._features.extractor,
            self.metadata.events < _EVENTS_TO_MISS_A_FIELD,
        )
        return replace(
            self.metadata.fields.limits,
            evicted_entities=extractor.evicted,
            unusable_sources=[] if is_early else extractor.unusable_sources(),
        )

    def report(self) -> EngineReport:
        metadata, fields = self.metadata, self.metadata.fields
        model = self.models.find(metadata.busiest_model)
        drift = feature_drift(model.monitors.features, model.watched) if model else {}
        return EngineReport(
            events=metadata.events,
            labels=metadata.labels,
            models=self.models.count,
            models_in_memory=len(self.models.resident),
            state_bytes=self.models.nbytes,
            learners=[self._learner_report(runner, model) for runner in self.runners],
            features=[
                FeatureReport(
                    name, max(metadata.events - c.since - c.present, 0), c.words, drift.get(name)
                )
                for name, c in fields.features.items()
            ],
            drift_counts=metadata.drift_counts,
            drifts=metadata.drifts,
            join=self._join.report() if self._join else None,
            limits=self.limits(),
            entities=self._features.extractor.entities,
            derived=[f.name for f in model.schema.features if f.derived] if model else [],
        )

    def _learner_report(self, runner: LearnerRunner, model: Model | None) -> LearnerReport:
        name, resident = runner.name, () if runner.baseline else self.models.resident.values()
        return LearnerReport(
            name=name,
            type=self.metadata.learners[name].spec.type,
            baseline=runner.baseline,
            scores=self.metadata.learners[name].scores,
            drifting=sum(one.trained[name].progress.concept.drifting for one in resident),
            gauges=runner.learner.gauges(model.trained[name].state) if model else {},
            rules=[rule.summary() for rule in self.explain(name, model).rules[:_TOP_RULES]],
        )


def compile_kernels(engine: Engine) -> None:
    """Compile what engines like this one will run. It changes `engine`: pass a disposable one."""
    size = 4
    rows = Rows(
        size,
        {"x": Column.of([0.5, 1.5, 2.5, 3.5])}
        | dict.fromkeys(["c", *engine.config.features.sources], Column.of(["a", "b", "a", "b"])),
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
    list(engine.process(Rows(len(codes), shifted), run=lambda *_: None))
