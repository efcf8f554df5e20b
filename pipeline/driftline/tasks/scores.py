"""A learner's record, from the predictions that it made at the time."""

from collections.abc import Iterable

import msgspec
import numpy as np

from driftline.events.values import Value
from driftline.kernels.arrays import Flags

_RECENT_LABELS = 1000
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
    log_losses: float = 0.0
    log_loss_labels: int = 0

    @classmethod
    def total(cls, parts: Iterable["Scores"]) -> "Scores":
        whole = cls()
        for part in parts:
            whole.warm_up += part.warm_up
            whole.log_losses += part.log_losses
            whole.log_loss_labels += part.log_loss_labels
            whole.recent_hits += part.recent_hits
            whole.recent_labels += part.recent_labels
            for name, score in part.classes.items():
                whole.count(name, *msgspec.structs.astuple(score))
        return whole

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

    @property
    def log_loss(self) -> float | None:
        return self.log_losses / self.log_loss_labels if self.log_loss_labels else None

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
