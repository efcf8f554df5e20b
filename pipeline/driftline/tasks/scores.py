"""A learner's record, from the predictions that it made at the time."""

from collections.abc import Iterable
from statistics import median

import msgspec
import numpy as np

from driftline.events.values import Value, as_text
from driftline.kernels.arrays import Flags
from driftline.tasks.probabilities import Measures, Probabilities, are_two_classes

USUAL_PAIRS = (("true", "false"), ("1", "0", "-1"), ("yes", "no"))
"""The positive class, and its opposites."""
USUAL_POSITIVES = {pair[0] for pair in USUAL_PAIRS}
NO_POSITIVE_CLASS = (
    "decision.flag_rate flags nothing, since there is no positive class to rank. "
    "Name it in decision.positive."
)
_RECENT_LABELS = 1000
_RARE = 0.5
"""A class is rare below this fraction of an even share."""
_MOST_CLASSES, _OTHER_CLASSES = 2048, "(other classes)"


class ClassScore(msgspec.Struct):
    actual: int = 0
    """Labels of this class."""
    predicted: int = 0
    """Predictions of this class whose label has come."""
    hits: int = 0
    served: int = 0
    """All predictions of this class, with or without a label."""
    spelling: Value | None = None

    @property
    def precision(self) -> float | None:
        return self.hits / self.predicted if self.predicted else None

    @property
    def recall(self) -> float | None:
        return self.hits / self.actual if self.actual else None


class Scores(msgspec.Struct):
    """An undefined measure is None, never zero."""

    classes: dict[str, ClassScore] = {}
    """By `class_name`."""
    recent_hits: float = 0.0
    recent_labels: float = 0.0
    warm_up: int = 0
    """Null predictions, made before a label had been learned. No measure includes them."""
    probabilities: Probabilities = msgspec.field(default_factory=Probabilities)
    threshold: float | None = None
    """The one in force, under `[decision]`. With `flag_rate`, a total has its shards' median."""
    without_score: int = 0
    """Predictions that `flag_rate` could not rank, for want of a positive class."""

    @classmethod
    def total(cls, parts: Iterable["Scores"]) -> "Scores":
        parts = list(parts)
        whole = cls(probabilities=Probabilities.total([part.probabilities for part in parts]))
        if thresholds := [part.threshold for part in parts if part.threshold is not None]:
            whole.threshold = median(thresholds)
        for part in parts:
            whole.warm_up += part.warm_up
            whole.without_score += part.without_score
            whole.recent_hits += part.recent_hits
            whole.recent_labels += part.recent_labels
            for name, score in part.classes.items():
                whole.count(name, *msgspec.structs.astuple(score))
        return whole

    def abridged(self) -> "Scores":
        """Small enough to send every few seconds."""
        return msgspec.structs.replace(self, probabilities=self.probabilities.abridged())

    def add_recent(self, right: Flags) -> None:
        recent = right[-_RECENT_LABELS:]
        kept = min(1.0, (_RECENT_LABELS - len(recent)) / max(self.recent_labels, 1))
        self.recent_hits = self.recent_hits * kept + int(np.count_nonzero(recent))
        self.recent_labels = self.recent_labels * kept + len(recent)

    def count(
        self, name: str, actual: int, predicted: int, hits: int, served: int, spelling: Value | None
    ) -> None:
        has_room = name in self.classes or len(self.classes) < _MOST_CLASSES * (1 + (served > 0))
        score = self.classes.setdefault(
            name if has_room else _OTHER_CLASSES,
            ClassScore(spelling=spelling if has_room else None),
        )
        score.actual += actual
        score.predicted += predicted
        score.hits += hits
        score.served += served

    @property
    def labels(self) -> int:
        return sum(score.actual for score in self.classes.values())

    @property
    def accuracy(self) -> float | None:
        hits = sum(score.hits for score in self.classes.values())
        return hits / self.labels if self.labels else None

    def measures(self, *, recent: bool = False) -> Measures:
        return self.probabilities.measures(self._label_counts(), self.usual_positive, recent)

    def _label_counts(self) -> dict[str, int]:
        """From the rarest class."""
        counts = sorted((score.actual, name) for name, score in self.classes.items())
        return {name: count for count, name in counts if count}

    @property
    def is_binary(self) -> bool:
        return are_two_classes(self._label_counts().values())

    @property
    def usual_positive(self) -> str | None:
        return next((n for n in reversed(self._label_counts()) if n in USUAL_POSITIVES), None)

    @property
    def rare_classes(self) -> list[str]:
        """Those that accuracy would hide: the positive class first, and then the rarest."""
        counts, labels, positive = self._label_counts(), self.labels, self.probabilities.positive
        by_size = list(counts)[-2 if self.is_binary else 0 :]
        rare = [name for name in by_size if counts[name] < _RARE * labels / len(by_size)]
        if positive in counts and counts[positive] < _RARE * labels / 2:
            return [positive, *(name for name in rare if name != positive)]
        return rare

    @property
    def lacks_positive(self) -> bool:
        """Whether `flag_rate` has had no score to rank for most predictions."""
        return 2 * self.without_score > sum(score.served for score in self.classes.values())

    def spelt(self, name: str) -> str:
        spelling = self.classes.get(name, ClassScore()).spelling
        return as_text(name if spelling is None else spelling)

    @property
    def recent_accuracy(self) -> float | None:
        """Over about the last thousand labels."""
        return self.recent_hits / self.recent_labels if self.recent_labels else None

    @property
    def balanced_accuracy(self) -> float | None:
        recalls = [score.recall for score in self.classes.values() if score.recall is not None]
        return sum(recalls) / len(recalls) if recalls else None

    @property
    def kappa(self) -> float | None:
        if (accuracy := self.accuracy) is None:
            return None
        named = (score for name, score in self.classes.items() if name != _OTHER_CLASSES)
        chance = sum(score.actual * score.predicted for score in named) / self.labels**2
        return (accuracy - chance) / (1 - chance) if chance < 1 else None
