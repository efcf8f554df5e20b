"""Measures of a learner's probabilities, since the start and of late."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from driftline.tasks.ranking import Ranking
from driftline.tasks.sketch import Points, Sketch

POSITIVE, NEGATIVE = "(POSITIVE)", "(NEGATIVE)"
"""No class has such a name, since class names are in lower case."""
BLOCK = 4096
"""Labels. Only after each block is anything merged, so the cuts between batches leave no trace."""
_RARER_LABELS, _LONGEST_PERIOD = 100, 2**20
_STRAY_SHARE = 0.05
_MOST_SKETCHES = 8
_REPORTED_POINTS, _RECENT_POINTS = (259, 160), (103, 64)
"""For the largest sketch, and for the others. Equal bands would err in step with each other."""


def are_two_classes(counts: Iterable[int]) -> bool:
    """But for strays that are few even beside the rarer class."""
    _, second, *strays = sorted([*counts, 0, 0], reverse=True)
    return sum(strays) <= _STRAY_SHARE * second


class Measures(NamedTuple):
    log_loss: float | None
    brier: float | None
    ranking: Ranking | None

    @property
    def named(self) -> dict[str, float | None]:
        return {
            "log_loss": self.log_loss,
            "brier": self.brier,
            "roc_auc": self.ranking.roc_auc if self.ranking else None,
            "average_precision": self.ranking.average_precision if self.ranking else None,
        }


class Period(msgspec.Struct, omit_defaults=True):
    """Sums over the labels whose prediction had probabilities."""

    labels: int = 0
    log_loss: float = 0.0
    squared_error: float = 0.0
    sketches: dict[str, Sketch] = {}
    """Of the score, under `POSITIVE` and `NEGATIVE`. For predictions that had none: by the label's
    class, of the probability that it would have been given if there are two classes."""

    @classmethod
    def total(cls, parts: Iterable["Period"]) -> "Period":
        whole = cls()
        for part in parts:
            whole.labels += part.labels
            whole.log_loss += part.log_loss
            whole.squared_error += part.squared_error
            for name, sketch in part.sketches.items():
                whole.sketches.setdefault(name, Sketch()).merge(sketch)
        return whole

    def counts(self) -> dict[str, int]:
        """Of each sketch, from the largest."""
        counts = [(name, sketch.count) for name, sketch in self.sketches.items()]
        return dict(sorted(counts, key=lambda pair: (-pair[1], pair[0])))

    def bound(self) -> None:
        names = list(self.counts())[:_MOST_SKETCHES]
        self.sketches = {name: self.sketches[name].bounded() for name in names}

    def abridged(self, points: tuple[int, int]) -> "Period":
        names = enumerate(list(self.counts())[:_MOST_SKETCHES] if self.is_ranked() else [])
        sketches = {name: self.sketches[name].reduced(points[at > 0]) for at, name in names}
        return msgspec.structs.replace(self, sketches=sketches)

    def is_ranked(self) -> bool:
        """Whether nearly all labels had a score, or were of two classes."""
        counts = self.counts()
        scored = counts.pop(POSITIVE, 0) + counts.pop(NEGATIVE, 0)
        return scored + sum(list(counts.values())[:2]) >= (1 - _STRAY_SHARE) * self.labels

    def ranking(self, name: str, is_scored: bool) -> Ranking | None:
        if is_scored:
            own, others = self.sketches.get(POSITIVE), self.sketches.get(NEGATIVE)
            return Ranking.of(name, own.points(), others.points()) if own and others else None
        rest = [sketch.points() for other, sketch in self.sketches.items() if other != name]
        if name not in self.sketches or not rest:
            return None
        mirrored = Points.total(points._replace(scores=1 - points.scores) for points in rest)
        return Ranking.of(name, self.sketches[name].points(), mirrored)


class Probabilities(msgspec.Struct, omit_defaults=True):
    """The recent labels are those of the `previous` period and the `current` one."""

    ended: Period = msgspec.field(default_factory=Period)
    """All but the current period."""
    previous: Period = msgspec.field(default_factory=Period)
    current: Period = msgspec.field(default_factory=Period)
    in_block: int = 0
    has_many_classes: bool = False
    """Then predictions without a score are not sketched."""
    positive: str | None = None
    """The class that the config names."""

    @classmethod
    def total(cls, parts: list["Probabilities"]) -> "Probabilities":
        return cls(
            Period.total(part.ended for part in parts),
            Period.total(part.previous for part in parts),
            Period.total(part.current for part in parts),
            positive=parts[0].positive if parts else None,
        )

    def follow(self, positive: str | None, usual: str | None) -> None:
        """The scores of one class cannot be ranked among those of another."""
        if (positive or usual) != (self.positive or usual):
            self.ended, self.previous, self.current = Period(), Period(), Period()
            self.has_many_classes = False
        self.positive = positive

    def end_block(self) -> None:
        """A period ends once it has enough labels of the rarer class."""
        current, self.in_block = self.current, 0
        rarer, is_ranked = [*current.counts().values(), 0, 0][1], current.is_ranked()
        self.has_many_classes |= not is_ranked
        if rarer >= _RARER_LABELS or not is_ranked or current.labels >= _LONGEST_PERIOD:
            self.ended = Period.total([self.ended, current])
            self.ended.bound()
            self.previous, self.current = current, Period()
        current.bound()

    def period(self, recent: bool) -> Period:
        return Period.total([self.previous if recent else self.ended, self.current])

    def abridged(self) -> "Probabilities":
        whole, recent = self.period(recent=False), self.period(recent=True)
        return Probabilities(
            whole.abridged(_REPORTED_POINTS),
            recent.abridged(_RECENT_POINTS),
            positive=self.positive,
        )

    def measures(self, classes: dict[str, int], usual: str | None, recent: bool) -> Measures:
        """`classes` has the labels of each, from the fewest. `usual` is the default positive."""
        period, is_binary = self.period(recent), are_two_classes(classes.values())
        if not period.labels:
            return Measures(None, None, None)
        counts, ranking = period.counts(), None
        nearly_all = (1 - _STRAY_SHARE) * period.labels
        if counts.pop(POSITIVE, 0) + counts.pop(NEGATIVE, 0) >= nearly_all:
            ranking = period.ranking(self.positive or usual or "", is_scored=True)
        elif is_binary and len(classes) > 1 and sum(counts.values()) >= nearly_all:
            ranking = period.ranking(list(classes)[-2], is_scored=False)
        brier = period.squared_error / period.labels / (2 if is_binary else 1)
        return Measures(period.log_loss / period.labels, brier, ranking)
