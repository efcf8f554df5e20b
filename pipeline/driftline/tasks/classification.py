"""Classification: a label is a class, and a learner's output is a probability for each."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from driftline.config import Config
from driftline.drift.event import DriftEvent
from driftline.drift.labels import LabelMonitor, new_label_monitor, observe_label, report_labels
from driftline.events.rows import Coded
from driftline.events.schema import MAX_CLASSES
from driftline.events.values import LONGEST_TEXT, Value, class_name
from driftline.kernels.arrays import F32, F64, I64, F64x2, Flags, I64x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.hashing import KEY, find_index, table_of, text_key
from driftline.kernels.numerics import argmax
from driftline.kernels.state import optional, scratch
from driftline.tasks.base import (
    MEASUREMENTS,
    NEW_LABEL,
    NO_LABEL,
    SPELLING_BITS,
    SUMMARY_HEAD,
    UNLEARNABLE,
    DecisionRule,
    Target,
    Task,
    is_same,
    same_label,
)
from driftline.tasks.probabilities import BLOCK, NEGATIVE, POSITIVE, Probabilities
from driftline.tasks.scores import USUAL_PAIRS, USUAL_POSITIVES, Scores
from driftline.tasks.sketch import Sketch

_PAIR_OF = {name: pair for pair, names in enumerate(USUAL_PAIRS) for name in names}
_STRAY_SHARE = 0.05
_FEW_LABELS = 256
_NO_POSITIVE, _UNSEEN = -1, MAX_CLASSES
_SPELLING = 2**SPELLING_BITS - 1
_ACTUAL, _PREDICTED, _HITS, _SERVED, _SEEN = range(5)
LOG_LOSS, _SQUARED_ERROR, _SCORE = range(MEASUREMENTS)
_NOT_SKETCHED, _NEGATIVE, _POSITIVE, _FIRST_CLASS = range(4)
_LEAST_LIKELIHOOD = float(np.finfo(np.float64).eps)
"""As in scikit-learn."""
_ROUNDING = 1e-6
_FULL_SUMMARY = 128
"""With more classes, a waiting event keeps only the probabilities above one in so many."""


@lru_cache(maxsize=2**14, typed=True)
def _label(value: Value) -> int:
    name = class_name(value)
    return NO_LABEL if name is None else text_key(name) | text_key(repr(value)) >> 10 & _SPELLING


@lru_cache(maxsize=2**14, typed=True)
def _name(value: Value) -> str:
    return str(class_name(value))


class Classes(Target):
    counts: I64
    monitor: LabelMonitor = optional()
    labels: I64 = scratch()
    codes: I64x2 = scratch()
    """A hash table of each class's code, and its place in `USUAL_PAIRS` or -1."""
    pair_counts: I64 = scratch()
    pair_positives: I64 = scratch()
    total: int = scratch()

    def add(self, value: Value) -> int:
        if self.outputs == MAX_CLASSES:
            return UNLEARNABLE
        self.values.append(value[:LONGEST_TEXT] if isinstance(value, str) else value)
        self.outputs, self.counts = len(self.values), np.append(self.counts, 0)
        self._index(self.outputs - 1)
        return self.outputs - 1

    def index(self) -> None:
        self.labels, self.codes = np.zeros(0, np.int64), np.zeros((0, 3), np.int64)
        self.pair_counts = np.zeros(len(USUAL_PAIRS), np.int64)
        self.pair_positives = np.full(len(USUAL_PAIRS), _UNSEEN)
        self._index(0)

    def _index(self, first: int) -> None:
        labels, rows = list(map(_label, self.values[first:])), self.codes.tolist()
        for code, label in enumerate(labels, first):
            pair = _PAIR_OF.get(name := _name(self.values[code]), -1)
            rows.append((label & ~_SPELLING, code, pair))
            if pair >= 0:
                self.pair_counts[pair] += self.counts[code]
                if name == USUAL_PAIRS[pair][0]:
                    self.pair_positives[pair] = code
        self.labels, self.total = (
            np.append(self.labels, np.array(labels, np.int64)),
            int(self.counts.sum()),
        )
        self.codes = table_of(np.array(rows, np.int64).reshape(-1, 3), spare=1)

    def report_drift(self, index: int) -> list[DriftEvent]:
        return report_labels(self.monitor, index, self.values)

    @staticmethod
    @inlined
    def context(target: "Classes", rule: DecisionRule) -> int:  # type: ignore[override]
        """The positive class: the configured one, or that of a usual pair but for a few strays."""
        if rule.positive != NO_LABEL:
            found = target.codes[find_index(target.codes, rule.positive & ~_SPELLING)]
            return int(found[1]) if found[KEY] else _UNSEEN
        pair = argmax(target.pair_counts)
        count = target.pair_counts[pair]
        is_binary = target.outputs <= 2 or target.total - count <= 1 + _STRAY_SHARE * target.total
        positive = int(target.pair_positives[pair])
        is_pair = count > 0 and (
            positive != _UNSEEN or count == target.total
        )  # not `0` and `fraud`
        return positive if is_pair and is_binary else _NO_POSITIVE

    @staticmethod
    @inlined
    def encode(target: "Classes", label: int) -> int:  # type: ignore[override]
        found = target.codes[find_index(target.codes, label & ~_SPELLING)]
        if not found[KEY]:
            return UNLEARNABLE if target.outputs == MAX_CLASSES else NEW_LABEL
        code, pair = found[1], found[2]
        target.counts[code] += 1
        target.total += 1
        if pair >= 0:
            target.pair_counts[pair] += 1
        return int(code)

    @staticmethod
    @inlined
    def decide(output: F64, context: int, rule: DecisionRule) -> tuple[float, float, float]:
        """The likeliest class. With a threshold, the positive class exactly if it reaches that."""
        score = math.nan if context < 0 else output[context] if context < len(output) else 0.0
        skipped = context if rule.threshold > 0 and len(output) > 1 else -1
        if skipped >= 0 and score >= rule.threshold:
            return float(skipped), score, score
        best = 1 if skipped == 0 else 0
        for code in range(len(output)):
            if code != skipped and output[code] > output[best]:
                best = code
        return float(best), output[best], score

    @staticmethod
    @inlined
    def label_of(target: "Classes", decision: float) -> int:  # type: ignore[override]
        return int(target.labels[int(decision)])

    @staticmethod
    @inlined
    def summarise(output: F64, probability: float, score: float, summary: F32) -> int:
        """The score, or else the negated probability, and pairs of a class and its probability.

        The first takes 64 bits: in 32, confident scores would tie at 0 and 1.
        """
        summary[:SUMMARY_HEAD].view(np.float64)[0] = -probability if math.isnan(score) else score
        size, least = SUMMARY_HEAD, (len(output) > _FULL_SUMMARY) / _FULL_SUMMARY
        for code in range(len(output)):
            if output[code] > least:
                summary[size], summary[size + 1] = code, output[code]
                size += 2
        return size

    @staticmethod
    @inlined
    def measure(summary: F32, y: int, measurements: F64) -> None:
        if not len(summary):
            return
        likelihood, rest, squares = 0.0, 1.0, 0.0
        for at in range(SUMMARY_HEAD, len(summary), 2):
            probability = 1.0 * summary[at + 1]
            likelihood += probability * (summary[at] == y)
            rest, squares = rest - probability, squares + probability * probability
        if not likelihood and rest > _ROUNDING:
            likelihood = rest / MAX_CLASSES
        measurements[LOG_LOSS] = -math.log(max(likelihood, _LEAST_LIKELIHOOD))
        measurements[_SQUARED_ERROR] = max(squares - 2 * likelihood + 1, 0.0)
        measurements[_SCORE] = summary[:SUMMARY_HEAD].view(np.float64)[0]

    @staticmethod
    @inlined
    def is_error(decision: float, y: int) -> bool:
        return decision != y

    @staticmethod
    @inlined
    def observe(target: "Classes", y: int) -> bool:  # type: ignore[override]
        return observe_label(target.monitor, y)


class Classification(Task):
    name = "classification"
    baselines = "no-change", "majority"

    def new_target(self) -> Classes:
        classes = Classes(monitor=new_label_monitor())
        classes.index()
        return classes

    def label(self, value: Value | None) -> int:
        if value is None or (label := _label(value)) == NO_LABEL:
            return NO_LABEL
        self.spellings.setdefault(label, value[:LONGEST_TEXT] if isinstance(value, str) else value)
        return label

    def _known(self, *labels: I64) -> I64:
        """In order, `NO_LABEL` and at least those labels."""
        if len(self.spellings) > _FEW_LABELS:
            return np.unique(np.concatenate([[NO_LABEL], *labels]))
        return np.array([NO_LABEL, *sorted(self.spellings)])

    def values(self, labels: I64) -> Coded:
        known = self._known(labels)
        codes = known.searchsorted(labels).astype(np.int32) - np.int32(1)
        return Coded(codes, [self.spellings[label] for label in known[1:].tolist()])

    def outcome(self, value: Value, rule: DecisionRule) -> float:
        if rule.positive != NO_LABEL:
            return float(is_same(_label(value), rule.positive))
        pair = _PAIR_OF.get(name := _name(value))
        return math.nan if pair is None else float(name == USUAL_PAIRS[pair][0])

    def decision_rule(self, config: Config) -> DecisionRule:
        positive = config.decision.positive
        if positive is None and config.labels is not None:
            positive = config.labels.value
        threshold, flag_rate = config.decision.threshold, config.decision.flag_rate
        return DecisionRule(self.label(positive), threshold or 0.0, flag_rate or 0.0)

    def follow(self, scores: Scores, rule: DecisionRule) -> None:
        positive = self.spellings.get(rule.positive)
        scores.probabilities.follow(
            None if positive is None else _name(positive), scores.usual_positive
        )
        if not rule.flag_rate:
            scores.threshold, scores.without_score = rule.threshold or None, 0

    def score(
        self, scores: Scores, served: I64, predicted: I64, actual: I64, measurements: F64x2
    ) -> None:
        known = self._known(served, predicted, actual)
        counts, right = np.zeros((len(known), 5), np.int64), np.empty(len(actual), np.bool_)
        places = np.empty(len(actual), np.int64)
        scored = _count(known, served, predicted, actual, counts, right, places)
        scores.warm_up += counts.item(0, _SERVED)
        names = {}
        for at in np.flatnonzero(counts[1:].any(axis=1)).tolist():
            value = self.spellings[known.item(at + 1)]
            names[at + 1] = _name(value)
            scores.count(_name(value), *counts[at + 1, :_SEEN].tolist(), spelling=value)  # type: ignore[misc]
        scores.add_recent(right[:scored])
        if scored:
            labelled = _Labelled(places[:scored], right[:scored], measurements[:scored])
            if scored < len(actual):
                labelled = labelled._replace(measurements=measurements[predicted != NO_LABEL])
            _score_probabilities(scores.probabilities, labelled, names)


class _Labelled(NamedTuple):
    """The labels that had a prediction."""

    places: I64
    """Of their classes, among the known labels."""
    right: Flags
    measurements: F64x2


def _score_probabilities(own: Probabilities, labelled: _Labelled, names: dict[int, str]) -> None:
    positives = USUAL_POSITIVES if own.positive is None else {own.positive}
    sides = np.full(max(names) + 1, _NEGATIVE)
    sides[[place for place, name in names.items() if name in positives]] = _POSITIVE
    sketched = {_FIRST_CLASS + place: name for place, name in names.items()}
    sketched |= {_NEGATIVE: NEGATIVE, _POSITIVE: POSITIVE}
    start = 0
    while start < len(labelled.places):
        stop, period = min(start + BLOCK - own.in_block, len(labelled.places)), own.current
        groups, values = np.empty(stop - start, np.int64), np.empty(stop - start)
        sizes = np.zeros(_FIRST_CLASS + len(sides), np.int64)
        sums = period.labels, period.log_loss, period.squared_error
        period.labels, period.log_loss, period.squared_error = _add_losses(
            labelled, start, sides, not own.has_many_classes, *sums, groups, values, sizes
        )
        for group in (np.flatnonzero(sizes[1:]) + 1).tolist():
            period.sketches.setdefault(sketched[group], Sketch()).add(values[groups == group])
        own.in_block, start = own.in_block + stop - start, stop
        if own.in_block == BLOCK:
            own.end_block()


@inlined
def _place(known: I64, label: int) -> int:
    low, size = 0, len(known)
    while size > 1:
        low += (known[low + size // 2] <= label) * (size // 2)
        size -= size // 2
    return low


@kernel
def _count(
    known: I64, served: I64, predicted: I64, actual: I64, counts: I64x2, right: Flags, places: I64
) -> int:
    """Gives how many labels had a prediction, and fills in `right` and `places` for those."""
    scored = 0
    for label in served:
        counts[_place(known, label), _SERVED] += 1
    for i in range(len(actual)):
        places[scored] = _place(known, actual[i])
        own = counts[places[scored]]
        own[_SEEN] += 1
        if predicted[i] != NO_LABEL:
            right[scored] = same_label(predicted[i], actual[i])
            own[_ACTUAL] += 1
            own[_HITS] += right[scored]
            counts[_place(known, predicted[i]), _PREDICTED] += 1
            scored += 1
    return scored


@kernel
def _add_losses(
    labelled: _Labelled,
    start: int,
    sides: I64,
    by_class: bool,
    labels: int,
    log_loss: float,
    squared_error: float,
    groups: I64,
    values: F64,
    sizes: I64,
) -> tuple[int, float, float]:
    """Go on with the sums, and say which sketch takes which value."""
    for i in range(len(groups)):
        place, own = labelled.places[start + i], labelled.measurements[start + i]
        score, group = own[_SCORE], _NOT_SKETCHED
        if not math.isnan(score):
            labels, log_loss = labels + 1, log_loss + own[LOG_LOSS]
            squared_error += own[_SQUARED_ERROR]
            if score >= 0:
                group = sides[place]
            elif by_class:
                group = _FIRST_CLASS + place
                score = -score if labelled.right[start + i] else 1 + score
        groups[i], values[i] = group, score
        sizes[group] += 1
    return labels, log_loss, squared_error
