"""An engine's report. Counts run from the start of the pipeline and survive crashes."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import astuple, replace

from driftline.drift.event import DriftEvent
from driftline.drift.explanation import RuleSummary
from driftline.events.schema import MAX_CLASSES, MAX_FEATURES
from driftline.tasks.scores import Scores


class LearnerReport(msgspec.Struct):
    name: str
    type: str
    baseline: bool
    """True for `no-change` and `majority`, when the config does not ask for them."""
    scores: Scores
    drifting: int
    """Models in memory that have drifted and not yet recovered."""
    gauges: dict[str, float]
    rules: list[RuleSummary]


class FeatureReport(msgspec.Struct):
    name: str
    missing: int
    """Events without a usable value, since the feature first appeared."""
    unreadable: int
    """Values of a numeric feature's field that were other text."""
    drift: float | None


class JoinReport(msgspec.Struct):
    counts: dict[str, int]
    """Labels: matched, duplicate, conflicting, late, unmatched. Events without one: defaulted,
    expired, repeated_id, without_id."""
    waiting_events: int
    early_labels: int
    delay_bounds: list[float]
    delay_counts: list[int]
    """Matches up to each bound, in seconds, and then the longer ones. Not cumulative."""
    delay_seconds: float
    lacks_labels: bool = False
    """Whether the feed is in an outage, or its labels have stopped meeting events."""


class DriftCount(msgspec.Struct):
    kind: str
    phase: str
    learner: str | None
    count: int = 0


class LimitReport(msgspec.Struct):
    """What the models had no room for, with the latest names."""

    ignored_values: int = 0
    ignored_fields: list[str] = []
    """The latest that had values and were no feature: too rare, or beyond the limit."""
    dropped_features: int = 0
    dropped_names: list[str] = []
    unlearned_labels: int = 0
    evicted_entities: int = 0
    unusable_sources: list[str] = []

    @classmethod
    def total(cls, parts: Iterable["LimitReport"]) -> "LimitReport":
        columns = zip(astuple(cls()), *map(astuple, parts), strict=True)
        return cls(*(sum(rest, first) for first, *rest in columns))

    def notes(self) -> dict[str, str]:
        """Sentences that do not change, so that a worker says each once, and their details."""
        notes = {}
        if self.ignored_fields:
            text = f"Fields that are too rare, or beyond {MAX_FEATURES:,} features, are not learned"
            notes[text] = f"{self.ignored_values:,} values, as of {self.ignored_fields[-1]!r}"
        if self.dropped_features:
            text = "Features that were rare or had vanished were dropped"
            notes[text] = f"{self.dropped_features:,}, such as {self.dropped_names[-1]!r}"
        if self.unlearned_labels:
            text = f"Labels beyond a model's {MAX_CLASSES:,} classes count as errors, unlearned"
            notes[text] = f"{self.unlearned_labels:,}"
        if self.evicted_entities:
            text = "Beyond features.max_entities, the least active entities lost their history"
            notes[text] = f"{self.evicted_entities:,}"
        if self.unusable_sources:
            text = "Fields in [features] have had no value, or no number where one is needed"
            notes[text] = ", ".join(map(repr, dict.fromkeys(self.unusable_sources)))
        return notes

    def details(self) -> list[str]:
        return [f"{text}: {details}." for text, details in self.notes().items()]


class EngineReport(msgspec.Struct):
    """An engine's counts. With keys, gauges, rules and feature drift are a busy model's."""

    events: int
    labels: int
    models: int
    models_in_memory: int
    state_bytes: int
    """The memory that the models take."""
    learners: list[LearnerReport]
    """The serving learner first, and the baselines last."""
    features: list[FeatureReport]
    drift_counts: list[DriftCount]
    drifts: list[DriftEvent]
    """The latest, oldest first."""
    join: JoinReport | None
    limits: LimitReport = msgspec.field(default_factory=LimitReport)
    entities: int = 0
    """Those with a history, and the windows that are kept for them."""
    derived: list[str] = []
    """The names of a busy model's derived features."""

    def abridged(self) -> "EngineReport":
        learners = [replace(one, scores=one.scores.abridged()) for one in self.learners]
        return replace(self, learners=learners)
