"""Every metric that the exporter serves. `docs/metrics.md` is the reference."""

from enum import Enum
from typing import Literal, NamedTuple


class Definition(NamedTuple):
    type: Literal["counter", "gauge", "histogram"]
    labels: str
    """Separated by spaces. Every series also has `pipeline`."""
    help: str


class Metric(Enum):
    UP = Definition("gauge", "", "1 while workers report; 0 leaves out all other series.")
    LAST_REPORT_TIMESTAMP_SECONDS = Definition("gauge", "", "When a worker last reported.")
    WORKERS = Definition("gauge", "", "Workers that are reporting.")
    SILENT_SLOTS = Definition("gauge", "", "Slots that no worker is reporting on.")

    EVENTS_TOTAL = Definition("counter", "", "Events that the models have seen.")
    LABELS_TOTAL = Definition("counter", "", "Labels that the models have been given.")
    DEAD_LETTERS_TOTAL = Definition("counter", "reason", "Records that could not be read.")
    SKIPPED_TOTAL = Definition("counter", "reason", "Tombstones, deletes and aged-out offsets.")
    LATENCY_SECONDS = Definition("histogram", "", "From Kafka timestamp to prediction.")
    LAG = Definition("gauge", "slot stage", "Offsets not yet passed, of the input or the log.")
    LAST_PROGRESS_TIMESTAMP_SECONDS = Definition("gauge", "slot", "When it last committed.")
    STALLED_SECONDS = Definition("gauge", "slot", "How long records have waited while none passed.")

    MODELS = Definition("gauge", "", "Model keys seen.")
    MODELS_IN_MEMORY = Definition("gauge", "", "Model keys held in memory.")
    ENTITIES = Definition("gauge", "", "Entities with a history, and their windows.")
    EVICTED_ENTITIES_TOTAL = Definition("counter", "", "Those that made way at the bound.")
    STATE_BYTES = Definition("gauge", "", "Memory that the models take.")
    SNAPSHOT_BYTES = Definition("gauge", "", "What the latest snapshots wrote.")
    SNAPSHOTS_TOTAL = Definition("counter", "", "Snapshots written.")
    RESTORES_TOTAL = Definition("counter", "", "Times that a slot was restored.")
    RESTORE_SECONDS = Definition("gauge", "", "The slowest of the slots' latest restores.")
    UNTRIMMED_SLOTS = Definition("gauge", "", "Slots whose log the broker refuses to trim.")

    LEARNER_INFO = Definition("gauge", "learner type role", "1 for each learner and baseline.")
    SCORED_TOTAL = Definition("counter", "learner role", "Predictions whose label has come.")
    CORRECT_TOTAL = Definition("counter", "learner role", "Predictions that proved right.")
    WARM_UP_TOTAL = Definition("counter", "learner role", "Null predictions, which are not scored.")
    RECENT_ACCURACY = Definition("gauge", "learner role", "Over about the last 1,000 labels.")
    CLASS_ACTUAL_TOTAL = Definition("counter", "learner role class", "Scored labels of a class.")
    CLASS_PREDICTED_TOTAL = Definition("counter", "learner role class", "Scored predictions of it.")
    CLASS_CORRECT_TOTAL = Definition("counter", "learner role class", "Right predictions of it.")
    CLASS_SERVED_TOTAL = Definition("counter", "learner role class", "All predictions of it.")
    LOG_LOSS = Definition("gauge", "learner role period", "Of the probabilities of the time.")
    BRIER = Definition("gauge", "learner role period", "Their mean squared error.")
    ROC_AUC = Definition("gauge", "learner role period", "Of the positive class against the rest.")
    AVERAGE_PRECISION = Definition("gauge", "learner role period", "Of the positive class.")
    RARE_LABELS = Definition("gauge", "", "Recent labels of a rare class; absent without one.")
    DECISION_THRESHOLD = Definition("gauge", "learner role", "The score from which it flags.")
    THRESHOLD_SCORE = Definition("gauge", "top", "The threshold that flags about that share.")
    THRESHOLD_FLAGGED = Definition("gauge", "top", "The share of labelled events that reach it.")
    THRESHOLD_PRECISION = Definition("gauge", "top", "The share of those that were positive.")
    THRESHOLD_RECALL = Definition("gauge", "top", "The share of the positives that reach it.")
    CALIBRATION_PREDICTED = Definition("gauge", "scores", "The mean score within a range.")
    CALIBRATION_OBSERVED = Definition("gauge", "scores", "The share of positives within it.")
    LEARNER_VALUE = Definition("gauge", "learner type name", "A figure from inside a learner.")
    RULE_COVERAGE = Definition("gauge", "learner rule", "The share of examples that a rule fits.")
    RULE_ACCURACY = Definition("gauge", "learner rule", "The share of those that it gets right.")

    DRIFTS_TOTAL = Definition("counter", "kind phase learner role", "Drift events.")
    DRIFTING_MODELS = Definition("gauge", "learner role", "Models that have not yet recovered.")
    DRIFT_TIMESTAMP_SECONDS = Definition(
        "gauge", "kind phase learner key index summary", "The event time of a recent drift."
    )
    FEATURE_DRIFT = Definition("gauge", "feature", "A feature's effect size, from 0 to 1.")
    FEATURE_MISSING_TOTAL = Definition("counter", "feature", "Events without a usable value.")
    FEATURE_UNREADABLE_TOTAL = Definition("counter", "feature", "Text in a numeric field.")
    OVER_LIMIT_TOTAL = Definition(
        "counter", "what", "Ignored values, dropped features, unlearned labels."
    )

    JOIN_TOTAL = Definition("counter", "outcome", "What became of late labels and their events.")
    WAITING_EVENTS = Definition("gauge", "", "Events that wait for a label or for maturity.")
    EARLY_LABELS = Definition("gauge", "", "Labels that wait for their event.")
    LABELS_MISSING = Definition("gauge", "", "1 while labels have stopped, or meet no event.")
    LABEL_DELAY_SECONDS = Definition("histogram", "", "From an event to its label.")

    @property
    def full_name(self) -> str:
        return f"driftline_{self.name.lower()}"

    @property
    def label_names(self) -> list[str]:
        return ["pipeline", *self.value.labels.split()]
