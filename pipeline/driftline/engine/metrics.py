"""An engine's report. Counts run from the start of the pipeline and survive crashes."""

from collections.abc import Iterator

import msgspec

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
    dropped_features: int = 0
    dropped_names: list[str] = []
    unlearned_labels: int = 0

    def notes(self) -> Iterator[str]:
        """The sentences hold no names or counts, so that a worker can say each of them once."""
        if self.ignored_fields:
            yield (
                f"Some fields are too rare, or beyond a model's {MAX_FEATURES:,} features, and are "
                "not learned."
            )
        if self.dropped_features:
            yield "Some features were dropped, since their fields were rare or had vanished."
        if self.unlearned_labels:
            yield (
                f"Labels beyond a model's {MAX_CLASSES:,} classes are not learned, and count as "
                "errors. Check that the label is a category."
            )


class EngineReport(msgspec.Struct):
    """With model keys, gauges, rules and feature drift are those of a recently busy model."""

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
