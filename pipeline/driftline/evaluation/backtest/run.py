"""Feeds rows to one engine for each shard, as workers would, and adds up what they say."""

import dataclasses
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from driftline.config import Config, duration_ms
from driftline.drift.event import DriftEvent
from driftline.engine.batches import ModelBatch
from driftline.engine.engine import Engine, Outcome, compile_kernels
from driftline.engine.join.feed import NEVER
from driftline.engine.join.join import JoinRules, Timing
from driftline.engine.join.matching import END
from driftline.engine.join.traffic import LONGEST_TICK_MS, count_traffic
from driftline.engine.keys import by_shard
from driftline.engine.metrics import LimitReport
from driftline.engine.runner import LearnerRunner
from driftline.errors import InputError
from driftline.events.rows import Rows
from driftline.events.schema import MAX_CLASSES
from driftline.events.values import as_text
from driftline.kernels.arrays import I64
from driftline.learners.base import Learner
from driftline.tasks.scores import Scores

BATCH_ROWS = 16_384
_RIVER = "river:"


@dataclass
class Answer:
    """What one engine made of part of a batch."""

    engine: Engine
    outcome: Outcome
    positions: I64
    """Where the outcome's events stand in the batch."""


@dataclass
class Step:
    rows: Rows
    answers: list[Answer]
    first: int
    """How many events came before this batch."""
    events: int
    drifts: list[tuple[int, DriftEvent]]
    """Each with the number of the file's event at which it was raised."""


@dataclass
class LearnerResult:
    scores: Scores
    baseline: bool
    events_per_second: float


@dataclass
class Result:
    label: str | None
    events: int
    labels: int
    models: int
    learners: dict[str, LearnerResult]
    """The serving learner first, and the baselines last."""
    classes: dict[str, str]
    """How each class of the scores was first spelt."""
    features: list[str]
    derived: list[str]
    unreadable: Counter[str]
    drifts: list[tuple[int, DriftEvent]]
    """Detections and recoveries, each with the number of the event at which it was raised."""
    limits: list[LimitReport]
    join: Counter[str] = field(default_factory=Counter)
    """What became of late labels, and how many events were `waiting` at the end."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Columns that were not used as features, and why."""
    skipped: list[str] = field(default_factory=list)
    """A sentence for each kind of line that was no event."""
    input_notes: list[str] = field(default_factory=list)
    """A sentence for each likely mistake in the config or the file."""

    def in_phase(self, phase: str) -> list[tuple[int, DriftEvent]]:
        return [(at, drift) for at, drift in self.drifts if drift.phase == phase]


class LabelDelay(NamedTuple):
    length: int = 0
    is_duration: bool = False
    """Whether the length is in milliseconds, and not in rows."""

    @classmethod
    def of(cls, text: str) -> "LabelDelay":
        if text.isdecimal():
            return cls(min(int(text), 2**40))
        return cls(duration_ms(text, "--label-delay takes rows or a duration"), is_duration=True)


class Backtest:
    """Rows need times and clocks: with a delay in rows or no time in the config, their numbers."""

    def __init__(self, config: Config, label_delay: int | LabelDelay = 0) -> None:
        delay, is_duration = (label_delay, False) if isinstance(label_delay, int) else label_delay
        self._config, self._delayed = config, delay > 0
        self._counts_rows = config.events.time is None or (self._delayed and not is_duration)
        rules = JoinRules(delay, at_maturity=True, follows_feed=False) if delay else None
        guests = _river_learners(config)
        compile_kernels(Engine(config, join=rules, learners=guests))
        self._engines = [
            Engine(config, join=rules, learners=guests, shard=n) for n in range(config.shards)
        ]
        self._seconds: dict[str, float] = defaultdict(float)
        self._drifts: list[tuple[int, DriftEvent]] = []
        self._clock = NEVER
        self.events = 0

    def run(self, batches: Iterable[Rows], closely: bool = False) -> Iterator[Step]:
        """`closely` takes smaller steps, for a caller who looks at the models between them."""
        for rows in batches:
            start = 0
            while start < rows.size:
                size = min(max(self.events // 64, 32), BATCH_ROWS // 4) if closely else BATCH_ROWS
                yield self._step(rows.take(slice(start, start + size)))
                start += size
        # An event is not given the default class unless its deadline is within the data.
        defaults = self._config.labels is not None and self._config.labels.default is not None
        yield self._step(Rows(0), self._clock + LONGEST_TICK_MS if defaults else END)

    def result(self) -> Result:
        reports = [engine.report() for engine in self._engines]
        learners = {
            parts[0].name: LearnerResult(
                Scores.total(part.scores for part in parts),
                parts[0].baseline,
                self.events / max(self._seconds[parts[0].name], 1e-9),
            )
            for parts in zip(*(report.learners for report in reports), strict=True)
        }
        features = [feature for report in reports for feature in report.features]
        classes = Scores.total(learner.scores for learner in learners.values()).classes
        result = Result(
            label=self._config.events.label,
            events=self.events,
            labels=sum(report.labels for report in reports),
            models=sum(report.models for report in reports),
            learners=learners,
            classes={
                name: as_text(name if c.spelling is None else c.spelling)
                for name, c in classes.items()
            },
            features=list(dict.fromkeys(feature.name for feature in features)),
            derived=list(dict.fromkeys(name for report in reports for name in report.derived)),
            unreadable=sum((Counter({f.name: f.unreadable}) for f in features), Counter()),
            drifts=self._drifts,
            limits=[report.limits for report in reports],
        )
        for report in reports:
            if report.join and not self._delayed:
                result.join.update(report.join.counts, waiting=report.join.waiting_events)
        return result

    def _step(self, rows: Rows, watermark: int = NEVER) -> Step:
        clocks = np.zeros(0, np.int64) if rows.clocks is None else rows.clocks
        self._clock = int(clocks.max(initial=self._clock))
        answers = list(self._answers(rows, clocks, watermark))
        events = sum(len(answer.positions) for answer in answers)
        raised = [drift for answer in answers for drift in answer.outcome.drifts]
        drifts = sorted(((self._place(d, clocks, events), d) for d in raised), key=lambda p: p[0])
        step = Step(rows, answers, self.events, events, drifts)
        self.events += events
        self._drifts += drifts
        return step

    def _answers(self, rows: Rows, clocks: I64, watermark: int) -> Iterator[Answer]:
        # Ids cost time in a join, and a delay in rows needs none.
        fed = dataclasses.replace(rows, ids=None) if self._delayed else rows
        if len(self._engines) == 1:
            timing = Timing(clocks, watermark)
            yield from self._process(self._engines[0], fed, np.arange(rows.size), timing)
            return
        labels, shares = self._config.labels, dict(by_shard(rows, len(self._engines)))
        traffic = count_traffic(rows, clocks, labels.deadline_ms) if labels else None
        for shard, engine in enumerate(self._engines):
            places = np.arange(rows.size)[shares.get(shard, slice(0))]
            timing = Timing(clocks[places], max(watermark, self._clock), traffic)
            yield from self._process(engine, fed.take(places), places, timing)

    def _process(self, engine: Engine, rows: Rows, places: I64, timing: Timing) -> Iterator[Answer]:
        for outcome in engine.process(rows, timing, self._run_timed):
            if engine.metadata.fields.limits.unlearned_labels and self._config.events.key is None:
                raise InputError(
                    f"{self._config.events.label or 'The label'} takes over {MAX_CLASSES:,} "
                    "values, too many for classes. Name a column of categories with --label."
                )
            yield Answer(engine, outcome, places[outcome.events])

    def _run_timed(self, runners: list[LearnerRunner], batch: ModelBatch) -> None:
        for runner in runners:
            started = time.thread_time()
            runner.run(batch)
            self._seconds[runner.name] += time.thread_time() - started

    def _place(self, drift: DriftEvent, clocks: I64, events: int) -> int:
        """A keyed model's `index` counts its own events, so its time has to place it."""
        place = drift.index
        if drift.key is not None:
            earlier = np.searchsorted(clocks, drift.time or 0, "right") / max(len(clocks), 1)
            place = self.events + round(events * earlier)
        if self._counts_rows:
            drift.time = None  # it was a row's number
        return place


def _river_learners(config: Config) -> dict[str, Learner[Any]]:
    specs = [spec for spec in config.learners if spec.type.startswith(_RIVER)]
    if not specs:
        return {}
    from driftline.evaluation.river import river_learner  # an optional extra

    return {s.name: river_learner(s.type.removeprefix(_RIVER), s.parameters) for s in specs}
