"""Classification: a label is a class, and a learner's output is a probability for each."""

import math
from functools import lru_cache

import numpy as np

from driftline.config import Config
from driftline.drift.event import DriftEvent
from driftline.drift.labels import LabelMonitor, new_label_monitor, observe_label, report_labels
from driftline.events.rows import Coded
from driftline.events.schema import MAX_CLASSES
from driftline.events.values import LONGEST_TEXT, Value, class_name
from driftline.kernels.arrays import F32, F64, I64, Flags, I64x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.hashing import KEY, find_index, table_of, text_key
from driftline.kernels.numerics import argmax
from driftline.kernels.state import optional, scratch
from driftline.tasks.base import (
    NEW_LABEL,
    NO_LABEL,
    SPELLING_BITS,
    UNLEARNABLE,
    DecisionRule,
    Target,
    Task,
)
from driftline.tasks.scores import Scores

_USUAL_PAIRS = (("true", "false"), ("1", "0", "-1"), ("yes", "no"))
"""The positive class, and its opposites."""
_PAIR_OF = {name: pair for pair, names in enumerate(_USUAL_PAIRS) for name in names}
_STRAY_SHARE = 0.05
_FEW_LABELS = 256
_NO_POSITIVE, _UNSEEN = -1, MAX_CLASSES
_SPELLING = 2**SPELLING_BITS - 1
_ACTUAL, _PREDICTED, _HITS, _SERVED, _SEEN = range(5)
_LEAST_LIKELIHOOD = 1e-15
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
    """A hash table of each class's code, and its place in `_USUAL_PAIRS` or -1."""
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
        self.pair_counts = np.zeros(len(_USUAL_PAIRS), np.int64)
        self.pair_positives = np.full(len(_USUAL_PAIRS), _UNSEEN)
        self._index(0)

    def _index(self, first: int) -> None:
        labels, rows = list(map(_label, self.values[first:])), self.codes.tolist()
        for code, label in enumerate(labels, first):
            pair = _PAIR_OF.get(name := _name(self.values[code]), -1)
            rows.append((label & ~_SPELLING, code, pair))
            if pair >= 0:
                self.pair_counts[pair] += self.counts[code]
                if name == _USUAL_PAIRS[pair][0]:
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
        return int(target.pair_positives[pair]) if count and is_binary else _NO_POSITIVE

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
    def summarise(output: F64, summary: F32) -> int:
        """Pairs of a class and its probability."""
        size, least = 0, (len(output) > _FULL_SUMMARY) / _FULL_SUMMARY
        for code in range(len(output)):
            if output[code] > least:
                summary[size], summary[size + 1] = code, output[code]
                size += 2
        return size

    @staticmethod
    @inlined
    def likelihood(summary: F32, y: int) -> float:
        rest = 1.0
        for at in range(0, len(summary), 2):
            if summary[at] == y:
                return float(summary[at + 1])
            rest -= summary[at + 1]
        return max(rest, 0.0) / MAX_CLASSES if len(summary) else math.nan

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
            return float((_label(value) ^ rule.positive) >> SPELLING_BITS == 0)
        pair = _PAIR_OF.get(name := _name(value))
        return math.nan if pair is None else float(name == _USUAL_PAIRS[pair][0])

    def decision_rule(self, config: Config) -> DecisionRule:
        positive = config.decision.positive
        if positive is None and config.labels is not None:
            positive = config.labels.value
        return DecisionRule(self.label(positive), config.decision.threshold or 0.0)

    def score(
        self, scores: Scores, served: I64, predicted: I64, actual: I64, likelihoods: F64
    ) -> None:
        known = self._known(served, predicted, actual)
        counts, right = np.zeros((len(known), 5), np.int64), np.empty(len(actual), np.bool_)
        scored, log_loss, with_loss = _count(
            known, served, predicted, actual, likelihoods, counts, right
        )
        scores.warm_up += counts.item(0, _SERVED)
        for at in np.flatnonzero(counts[1:].any(axis=1)).tolist():
            value = self.spellings[known.item(at + 1)]
            scores.count(_name(value), *counts[at + 1, :_SEEN].tolist(), spelling=value)  # type: ignore[misc]
        scores.add_recent(right[:scored])
        scores.log_losses += log_loss
        scores.log_loss_labels += with_loss


@inlined
def _place(known: I64, label: int) -> int:
    low, size = 0, len(known)
    while size > 1:
        low += (known[low + size // 2] <= label) * (size // 2)
        size -= size // 2
    return low


@kernel
def _count(
    known: I64,
    served: I64,
    predicted: I64,
    actual: I64,
    likelihoods: F64,
    counts: I64x2,
    right: Flags,
) -> tuple[int, float, int]:
    """Gives how many labels had a prediction, their log loss, and how many of them had one."""
    scored, log_loss, with_loss, product = 0, 0.0, 0, 1.0
    for label in served:
        counts[_place(known, label), _SERVED] += 1
    for i in range(len(actual)):
        own = counts[_place(known, actual[i])]
        own[_SEEN] += 1
        if predicted[i] != NO_LABEL:
            right[scored] = (predicted[i] ^ actual[i]) >> SPELLING_BITS == 0
            own[_ACTUAL] += 1
            own[_HITS] += right[scored]
            counts[_place(known, predicted[i]), _PREDICTED] += 1
            scored += 1
            if not math.isnan(likelihoods[i]):
                product *= max(likelihoods[i], _LEAST_LIKELIHOOD)
                with_loss += 1
                if product < 1e-250:  # a logarithm for each label would double this loop's time
                    log_loss, product = log_loss - math.log(product), 1.0
    return scored, log_loss - math.log(product), with_loss
