"""What a report needs to remember of a run, in memory that does not grow with its length."""

import math
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftline.config import Config
from driftline.drift.event import DriftEvent
from driftline.drift.explanation import Rule
from driftline.evaluation.backtest.run import Answer, Step
from driftline.events.values import class_name
from driftline.kernels.arrays import F64, I64
from driftline.tasks.base import is_same
from driftline.tasks.classification import LOG_LOSS

BINS = 512
MOST_CHANGES = 6
_RULES = 3
_SETTLING_EVENTS = 3000
_SNAPSHOTS_KEPT = 64
_LABELS_A_POINT = 20


class Curves:
    """Hits or losses by stretch of the stream. When the bins run out, they merge in pairs."""

    def __init__(self) -> None:
        self.width = 1
        self._labels = np.zeros(BINS)
        self._sums: dict[str, F64] = {}

    def add(self, places: I64, values: Mapping[str, NDArray[Any]]) -> None:
        while places[-1] >= BINS * self.width:
            self.width *= 2
            for counts in (self._labels, *self._sums.values()):
                counts[:] = np.append(counts.reshape(-1, 2).sum(axis=1), np.zeros(BINS // 2))
        bins = places // self.width
        self._labels += np.bincount(bins, minlength=BINS)
        for name, own in values.items():
            self._sums.setdefault(name, np.zeros(BINS))[:] += np.bincount(bins, own, BINS)

    def points(self, events: int, share: float = 1) -> tuple[F64, dict[str, F64]]:
        """Where each stretch is centred, and each learner's mean in it.

        The stretches are long enough for a class that has this `share` of the labels.
        """
        total = self._labels.sum() * share
        wanted = min(max(np.sqrt(total) / 2, 12), total // _LABELS_A_POINT + 1, BINS)
        starts = np.arange(0, events // self.width, max(round(events / self.width / wanted), 1))
        starts = starts[: max(len(starts) - 1, 1)] if len(starts) else np.zeros(1, np.int64)
        labels = np.add.reduceat(self._labels, starts)
        centres = (starts * self.width + np.append(starts[1:] * self.width, events)) / 2
        seen = labels > 0
        return centres[seen], {
            name: np.add.reduceat(sums, starts)[seen] / labels[seen]
            for name, sums in self._sums.items()
        }


@dataclass
class Change:
    """A concept drift, with the learner's rules before it began and once it had passed."""

    drift: DriftEvent
    before: list[Rule]
    after: list[Rule]


class RuleLog:
    """Follows one learner's rules, and keeps them around its largest drifts."""

    def __init__(self) -> None:
        self.changes: list[Change] = []
        self._snapshots: deque[tuple[int, list[Rule]]] = deque(maxlen=_SNAPSHOTS_KEPT)
        self._open: Change | None = None
        self._settled = math.inf

    @property
    def latest(self) -> list[Rule]:
        return self._snapshots[-1][1] if self._snapshots else []

    def look(self, name: str, step: Step) -> None:
        engine = step.answers[0].engine
        rules = engine.explain(name, engine.models.find(0)).rules[:_RULES]
        seen = step.first + step.events
        for drift in (drift for _, drift in step.drifts if drift.learner == name):
            if drift.phase == "detected":
                self._begin(drift)
            else:
                self._settled = drift.index + _SETTLING_EVENTS
        if self._open:
            self._open.after = rules
            self._open = self._open if seen < self._settled else None
        self._snapshots.append((seen, rules))

    def _begin(self, drift: DriftEvent) -> None:
        onset = drift.index - drift.details.get("labels", 0)
        before = next((rules for seen, rules in reversed(self._snapshots) if seen <= onset), [])
        if self._open and onset > self._open.drift.index:
            self._open.after = before
        self._open, self._settled = Change(drift, before, []), math.inf
        ranked = sorted([*self.changes, self._open], key=lambda change: -change.drift.size)
        self.changes = ranked[:MOST_CHANGES]


class History:
    def __init__(self, config: Config) -> None:
        self.accuracy, self.log_loss = Curves(), Curves()
        self.confusion: Counter[tuple[str, str]] = Counter()
        """The serving learner's count of each label and prediction, by class name."""
        self.rules = {} if config.events.key else {s.name: RuleLog() for s in config.learners}

    def add(self, step: Step) -> None:
        for answer in step.answers:
            outcome = answer.outcome
            # All learners warm up together.
            scored = np.flatnonzero(next(iter(outcome.scored.values()), outcome.actual[:0]) >= 0)
            if len(scored):
                # Late labels have no exact place among the events, so spread them over the step.
                places = step.first + scored * step.events // len(outcome.actual)
                right = {n: is_same(p, outcome.actual)[scored] for n, p in outcome.scored.items()}
                self.accuracy.add(places, right)
                losses = {n: own[scored, LOG_LOSS] for n, own in outcome.measurements.items()}
                self.log_loss.add(places, losses)
                self._count_pairs(answer, scored)
        for name, log in self.rules.items() if step.answers else ():
            log.look(name, step)

    def _count_pairs(self, answer: Answer, scored: I64) -> None:
        predicted = next(iter(answer.outcome.scored.values()))
        both = answer.engine.task.values(
            np.append(answer.outcome.actual[scored], predicted[scored])
        )
        names = [str(class_name(value)) for value in both.values]
        pairs = both.codes[: len(scored)].astype(np.int64) * len(names) + both.codes[len(scored) :]
        distinct, counts = np.unique(pairs, return_counts=True)
        for pair, count in zip(distinct.tolist(), counts.tolist(), strict=True):
            actual, guess = divmod(pair, len(names))
            self.confusion[names[actual], names[guess]] += count
