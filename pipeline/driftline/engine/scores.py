"""A learner's record, from the predictions that it made at the time."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from driftline.engine.plan import NO_PREDICTION
from driftline.kernels.arrays import I16, I64

_RECENT_LABELS = 1000


class ClassScore(msgspec.Struct):
    actual: int = 0
    """Labels of this class."""
    predicted: int = 0
    """Predictions of this class whose label has come."""
    hits: int = 0
    served: int = 0
    """All predictions of this class, with or without a label."""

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

    @classmethod
    def total(cls, parts: Iterable["Scores"]) -> "Scores":
        whole = cls()
        for part in parts:
            whole.warm_up += part.warm_up
            whole.recent_hits += part.recent_hits
            whole.recent_labels += part.recent_labels
            for name, score in part.classes.items():
                whole._count(name, *msgspec.structs.astuple(score))
        return whole

    def add(self, names: Sequence[str], served: I16, predicted: I16, actual: I64) -> None:
        """Count fresh predictions, and the pairs whose label has come. `names` spells the codes."""
        self.warm_up += int(np.count_nonzero(served == NO_PREDICTION))
        if not (answered := predicted >= 0).all():
            predicted, actual = predicted[answered], actual[answered]
        right = predicted == actual
        columns = (actual, predicted, actual[right], served)
        counts = np.array([np.bincount(c + 1, minlength=len(names) + 1)[1:] for c in columns])
        for code in np.flatnonzero(counts.any(axis=0)).tolist():
            self._count(names[code], *counts[:, code].tolist())
        recent = right[-_RECENT_LABELS:]
        kept = min(1.0, (_RECENT_LABELS - len(recent)) / max(self.recent_labels, 1))
        self.recent_hits = self.recent_hits * kept + int(np.count_nonzero(recent))
        self.recent_labels = self.recent_labels * kept + len(recent)

    def _count(self, name: str, actual: int, predicted: int, hits: int, served: int) -> None:
        score = self.classes.setdefault(name, ClassScore())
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
        chance = sum(s.actual * s.predicted for s in self.classes.values()) / self.labels**2
        return (accuracy - chance) / (1 - chance) if chance < 1 else None
