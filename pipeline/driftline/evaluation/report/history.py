"""What a report needs to remember of a run, in memory that does not grow with its length."""

from collections import Counter, deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from driftline.config import Config
from driftline.drift.event import DriftEvent
from driftline.drift.explanation import Rule
from driftline.engine.lane import Lane
from driftline.evaluation.backtest.run import Answer, Step
from driftline.kernels.arrays import F64, I64

BINS = 512
MOST_CHANGES = 8
_RULES = 5
_LOOKS_KEPT = 64
_LABELS_A_POINT = 20


class Curves:
    """Hits by stretch of the stream. When the bins run out, they merge in pairs."""

    def __init__(self) -> None:
        self.width = 1
        self._labels = np.zeros(BINS)
        self._hits: dict[str, F64] = {}

    def add(self, places: I64, right: dict[str, NDArray[np.bool_]]) -> None:
        while places[-1] >= BINS * self.width:
            self.width *= 2
            for counts in (self._labels, *self._hits.values()):
                counts[:] = np.append(counts.reshape(-1, 2).sum(axis=1), np.zeros(BINS // 2))
        bins = places // self.width
        self._labels += np.bincount(bins, minlength=BINS)
        for name, hits in right.items():
            self._hits[name] = self._hits.get(name, 0) + np.bincount(bins, hits, BINS)

    def points(self, events: int) -> tuple[F64, dict[str, F64]]:
        """Where each stretch is centred, and each learner's accuracy in it."""
        total = self._labels.sum()
        wanted = min(max(np.sqrt(total) / 2, 12), total // _LABELS_A_POINT + 1, BINS)
        starts = np.arange(0, events // self.width, max(round(events / self.width / wanted), 1))
        starts = starts[: max(len(starts) - 1, 1)] if len(starts) else np.zeros(1, np.int64)
        labels = np.add.reduceat(self._labels, starts)
        centres = (starts * self.width + np.append(starts[1:] * self.width, events)) / 2
        seen = labels > 0
        return centres[seen], {
            name: np.add.reduceat(hits, starts)[seen] / labels[seen]
            for name, hits in self._hits.items()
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
        self._looks: deque[tuple[int, list[Rule]]] = deque(maxlen=_LOOKS_KEPT)
        self._open: Change | None = None

    @property
    def latest(self) -> list[Rule]:
        return self._looks[-1][1] if self._looks else []

    def look(self, lane: Lane, step: Step) -> None:
        explanation = lane.explain(0)
        rules = explanation.rules[:_RULES] if explanation else []
        own = [drift for _, drift in step.drifts if drift.learner == lane.name]
        if self._open and not (own and own[0].phase == "detected"):
            self._open.after = rules
        for drift in own:
            self._open = self._begin(drift, rules) if drift.phase == "detected" else None
        self._looks.append((step.first + step.events, rules))

    def _begin(self, drift: DriftEvent, rules: list[Rule]) -> Change:
        onset = drift.index - drift.details.get("labels", 0)
        earlier = [then for seen, then in self._looks if seen <= onset]
        change = Change(drift, earlier[-1] if earlier else [], rules)
        self.changes = sorted([*self.changes, change], key=lambda c: -c.drift.size)[:MOST_CHANGES]
        return change


class History:
    def __init__(self, config: Config) -> None:
        self.curves = Curves()
        self.confusion: Counter[tuple[str, str | None]] = Counter()
        """The serving learner's count of each label and prediction, by class name."""
        self.rules = {} if config.events.key else {s.name: RuleLog() for s in config.learners}

    def add(self, step: Step) -> None:
        for answer in step.answers:
            outcome = answer.outcome
            if (labels := len(outcome.actual)) and outcome.scored:
                # Late labels have no exact place among the events, so spread them over the step.
                places = step.first + np.arange(labels) * step.events // labels
                self.curves.add(places, {n: p == outcome.actual for n, p in outcome.scored.items()})
                self._count_pairs(answer)
        for lane in step.answers[0].engine.lanes if step.answers else ():
            if lane.name in self.rules:
                self.rules[lane.name].look(lane, step)

    def _count_pairs(self, answer: Answer) -> None:
        names = list(answer.engine.schema.class_codes)
        predicted = next(iter(answer.outcome.scored.values()))
        pairs = answer.outcome.actual * (len(names) + 1) + predicted + 1
        distinct, counts = np.unique(pairs, return_counts=True)
        for pair, count in zip(distinct.tolist(), counts.tolist(), strict=True):
            actual, guess = divmod(pair, len(names) + 1)
            self.confusion[names[actual], names[guess - 1] if guess else None] += count
