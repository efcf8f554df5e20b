"""An engine's account of itself. Counts run from the start of the pipeline and survive crashes."""

import msgspec

from driftline.drift.event import DriftEvent
from driftline.drift.explanation import RuleSummary
from driftline.engine.scores import Scores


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
    """Of those, the ones that held text in a numeric field."""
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
