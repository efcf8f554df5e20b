"""Add up the slots' reports into series, whose number is bounded whatever the data holds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple, get_args

from driftline.drift.explanation import rule_text
from driftline.engine.metrics import EngineReport, JoinReport, LearnerReport
from driftline.events.durations import in_buckets
from driftline.events.records.outcomes import Reason
from driftline.monitoring.definitions import Metric
from driftline.monitoring.samples import LATENCY_BOUNDS, SlotReport
from driftline.tasks.ranking import Ranking
from driftline.tasks.scores import Scores

MOST_CLASSES = 50
MOST_FEATURES = 50
MOST_GAUGES = 32
MOST_RULES = 5
MOST_DRIFTS = 20
PHASES = "detected", "recovered"
SKIP_REASONS = "tombstone", "delete", "gap"
_LIKELIEST_OF_TWO = 0.5


class Histogram(NamedTuple):
    bounds: Sequence[float]
    counts: list[int]
    """Not cumulative, and one longer than `bounds`."""
    total: float


class Series(NamedTuple):
    metric: Metric
    value: float | Histogram | None
    """An undefined value is left out, never served as zero."""
    labels: tuple[str, ...] = ()


def pipeline_series(reports: list[SlotReport]) -> Iterator[Series]:
    engines = _engines(reports)
    yield from _operations(reports)
    yield from _models(engines)
    yield from _features(engines)
    yield from _drifts(engines)
    for role, parts in _learners(engines):
        yield from _scores(role, parts)
    if joins := [engine.join for engine in engines if engine.join]:
        yield from _join(joins)


def rule_series(reports: list[SlotReport]) -> Iterator[Series]:
    for _, (learner, *_) in _learners(_engines(reports)):
        for rule in learner.rules[:MOST_RULES]:
            labels = learner.name, rule_text(rule)
            yield Series(Metric.RULE_COVERAGE, rule.coverage, labels)
            yield Series(Metric.RULE_ACCURACY, rule.accuracy, labels)


def _engines(reports: list[SlotReport]) -> list[EngineReport]:
    """The busiest first: it supplies the figures that cannot be added up."""
    return sorted((r.engine for r in reports if r.engine), key=lambda engine: -engine.events)


def _learners(engines: list[EngineReport]) -> Iterator[tuple[str, list[LearnerReport]]]:
    """Each learner's role, and its report from each engine."""
    for place, first in enumerate(engines[0].learners if engines else []):
        role = "baseline" if first.baseline else "challenger" if place else "serving"
        yield role, [part for e in engines for part in e.learners if part.name == first.name]


def _operations(reports: list[SlotReport]) -> Iterator[Series]:
    totals = [report.totals for report in reports]
    yield from _tally(Metric.DEAD_LETTERS_TOTAL, (t.dead_letters for t in totals), get_args(Reason))
    yield from _tally(Metric.SKIPPED_TOTAL, (t.skipped for t in totals), SKIP_REASONS)
    counts, seconds = _added(t.latency_counts for t in totals), [t.latency_seconds for t in totals]
    yield Series(Metric.LATENCY_SECONDS, Histogram(LATENCY_BOUNDS, counts, sum(seconds)))
    yield Series(Metric.SNAPSHOTS_TOTAL, sum(t.snapshots for t in totals))
    yield Series(Metric.RESTORES_TOTAL, sum(t.restores for t in totals))
    yield Series(Metric.SNAPSHOT_BYTES, sum(report.snapshot_bytes for report in reports))
    restores = [r.restore_seconds for r in reports if r.restore_seconds is not None]
    yield Series(Metric.RESTORE_SECONDS, max(restores, default=None))
    for report in reports:
        slot = str(report.slot)
        yield Series(Metric.LAG, report.input_lag, (slot, "input"))
        yield Series(Metric.LAG, report.log_lag, (slot, "log"))
        yield Series(Metric.LAST_PROGRESS_TIMESTAMP_SECONDS, report.last_progress, (slot,))
        yield Series(Metric.STALLED_SECONDS, report.stalled_seconds, (slot,))
    yield Series(Metric.UNTRIMMED_SLOTS, sum(bool(report.trim_refusal) for report in reports))


def _models(engines: list[EngineReport]) -> Iterator[Series]:
    yield Series(Metric.EVENTS_TOTAL, sum(engine.events for engine in engines))
    yield Series(Metric.LABELS_TOTAL, sum(engine.labels for engine in engines))
    yield Series(Metric.MODELS, sum(engine.models for engine in engines))
    yield Series(Metric.MODELS_IN_MEMORY, sum(engine.models_in_memory for engine in engines))
    yield Series(Metric.ENTITIES, sum(engine.entities for engine in engines))
    yield Series(Metric.EVICTED_ENTITIES_TOTAL, sum(e.limits.evicted_entities for e in engines))
    yield Series(Metric.STATE_BYTES, sum(engine.state_bytes for engine in engines))


def _scores(role: str, parts: list[LearnerReport]) -> Iterator[Series]:
    first, scores = parts[0], Scores.total(part.scores for part in parts)
    who = first.name, role
    yield Series(Metric.LEARNER_INFO, 1, (first.name, first.type, role))
    yield Series(Metric.SCORED_TOTAL, scores.labels, who)
    yield Series(Metric.CORRECT_TOTAL, sum(score.hits for score in scores.classes.values()), who)
    yield Series(Metric.WARM_UP_TOTAL, scores.warm_up, who)
    yield Series(Metric.RECENT_ACCURACY, scores.recent_accuracy, who)
    if not first.baseline:
        yield Series(Metric.DRIFTING_MODELS, sum(part.drifting for part in parts), who)
    yield from _probabilities(first.name, role, scores)
    commonest = sorted(scores.classes.items(), key=lambda item: (-item[1].actual, item[0]))
    for name, score in commonest[:MOST_CLASSES]:
        yield Series(Metric.CLASS_ACTUAL_TOTAL, score.actual, (*who, name))
        yield Series(Metric.CLASS_PREDICTED_TOTAL, score.predicted, (*who, name))
        yield Series(Metric.CLASS_CORRECT_TOTAL, score.hits, (*who, name))
        yield Series(Metric.CLASS_SERVED_TOTAL, score.served, (*who, name))
    for name, value in list(first.gauges.items())[:MOST_GAUGES]:
        yield Series(Metric.LEARNER_VALUE, value, (first.name, first.type, name))


def _probabilities(learner: str, role: str, scores: Scores) -> Iterator[Series]:
    whole, recent = scores.measures(), scores.measures(recent=True)
    for period, measures in ("total", whole), ("recent", recent):
        for name, value in measures.named.items():
            yield Series(Metric[name.upper()], value, (learner, role, period))
    if role != "baseline":
        default = _LIKELIEST_OF_TWO if scores.is_binary and whole.ranking else None
        threshold = default if scores.threshold is None else scores.threshold
        yield Series(Metric.DECISION_THRESHOLD, threshold, (learner, role))
    if role == "serving" and recent.ranking:
        yield from _ranking(recent.ranking, bool(scores.rare_classes))


def _ranking(ranking: Ranking, has_rare_class: bool) -> Iterator[Series]:
    yield Series(Metric.RARE_LABELS, ranking.rarer_labels if has_rare_class else None)
    for row in ranking.thresholds():
        top = (f"{100 * row.top:g}%",)
        yield Series(Metric.THRESHOLD_SCORE, row.threshold, top)
        yield Series(Metric.THRESHOLD_FLAGGED, row.flagged, top)
        yield Series(Metric.THRESHOLD_PRECISION, row.precision, top)
        yield Series(Metric.THRESHOLD_RECALL, row.recall, top)
    for one in ranking.calibration():
        yield Series(Metric.CALIBRATION_PREDICTED, one.predicted, (one.span,))
        yield Series(Metric.CALIBRATION_OBSERVED, one.observed, (one.span,))


def _features(engines: list[EngineReport]) -> Iterator[Series]:
    for what in "ignored_values", "dropped_features", "unlearned_labels":
        total = sum(getattr(engine.limits, what) for engine in engines)
        yield Series(Metric.OVER_LIMIT_TOTAL, total, (what,))
    drift: dict[str, float] = {}
    missing: Counter[str] = Counter()
    unreadable: Counter[str] = Counter()
    for feature in (feature for engine in engines for feature in engine.features):
        missing[feature.name] += feature.missing
        unreadable[feature.name] += feature.unreadable
        if feature.drift is not None:
            drift[feature.name] = max(feature.drift, drift.get(feature.name, 0))
    for metric, values in (
        (Metric.FEATURE_DRIFT, drift),
        (Metric.FEATURE_MISSING_TOTAL, missing),
        (Metric.FEATURE_UNREADABLE_TOTAL, unreadable),
    ):
        for name, value in sorted(values.items(), key=lambda item: -item[1])[:MOST_FEATURES]:
            yield Series(metric, value, (name,))


def _drifts(engines: list[EngineReport]) -> Iterator[Series]:
    """Every counter starts at zero, or Prometheus would miss its first increase."""
    counts: Counter[tuple[str, str, str]] = Counter()
    for count in (count for engine in engines for count in engine.drift_counts):
        counts[count.kind, count.phase, count.learner or ""] += count.count
    sources = [("feature", "", ""), ("label", "", "")]
    sources += [("concept", p[0].name, role) for role, p in _learners(engines) if not p[0].baseline]
    for (kind, learner, role), phase in product(sources, PHASES):
        yield Series(
            Metric.DRIFTS_TOTAL, counts[kind, phase, learner], (kind, phase, learner, role)
        )
    events = [event for engine in engines for event in engine.drifts if event.time is not None]
    for event in sorted(events, key=lambda event: event.time or 0)[-MOST_DRIFTS:]:
        source = event.kind, event.phase, event.learner or "", event.key or ""
        labels = *source, str(event.index), event.summary
        yield Series(Metric.DRIFT_TIMESTAMP_SECONDS, (event.time or 0) / 1000, labels)


def _join(joins: list[JoinReport]) -> Iterator[Series]:
    yield from _tally(Metric.JOIN_TOTAL, (join.counts for join in joins), ())
    yield Series(Metric.WAITING_EVENTS, sum(join.waiting_events for join in joins))
    yield Series(Metric.EARLY_LABELS, sum(join.early_labels for join in joins))
    yield Series(Metric.LABELS_MISSING, float(any(join.lacks_labels for join in joins)))
    counts = _added(
        in_buckets(join.delay_counts, [round(1000 * s) for s in join.delay_bounds])
        for join in joins
    )
    seconds = sum(join.delay_seconds for join in joins)
    yield Series(Metric.LABEL_DELAY_SECONDS, Histogram(LATENCY_BOUNDS, counts, seconds))


def _tally(
    metric: Metric, parts: Iterable[dict[str, int]], known: Iterable[str]
) -> Iterator[Series]:
    totals = Counter(dict.fromkeys(known, 0))
    for part in parts:
        totals.update(part)
    return (Series(metric, count, (name,)) for name, count in totals.items())


def _added(rows: Iterable[list[int]]) -> list[int]:
    return [sum(column) for column in zip(*rows, strict=False)]
