"""Concept drift: a rise in one learner's error, and its recovery.

ADWIN says where the error changed. A rise is reported once it is large enough to matter, and
significant after allowing for the overdispersion of this learner's errors.
"""

import math
from collections.abc import Callable

import msgspec

from driftline.drift.adwin import (
    FELL,
    ROSE,
    Adwin,
    adwin_mean,
    adwin_update,
    adwin_width,
    new_adwin,
)
from driftline.drift.event import DriftEvent
from driftline.drift.explanation import Explanation
from driftline.drift.model_changes import describe_model_change
from driftline.drift.sentences import percent
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State

SNAPSHOT, DETECTED, RECOVERED = range(3)

# All in labels.
BLOCK = 16
SPAN = 256
"""Overdispersion is measured between spans of this length."""
PLATEAU = 1024
"""During a drift, a further rise is new only if it follows a plateau this long, and is faster."""
NEW_NORMAL = 16_384
"""An error that stays level for this long is no longer drifting, however high it is."""
FIRST_SNAPSHOT, LONGEST_SNAPSHOT_GAP = 256, 16_384

SMALLEST_RISE = 0.055
"""As an angle, half of Cohen's h: from 25% to 30%, or from 1% to 2.4%."""
DRIFT_EVIDENCE, RECOVERY_EVIDENCE = 14.0, 9.0
"""Log-likelihood ratios."""
_RULES_KEPT = 16


class Snapshot(msgspec.Struct):
    labels: int
    explanation: Explanation


class ConceptMonitor(State):
    drifting: bool
    """A drift has been detected, and the learner has not yet recovered."""
    due: int
    labels: int
    errors: int
    window: Adwin
    last_cut: int

    suspected: bool
    baseline: float
    """The error before the suspected rise."""
    baseline_width: int
    baseline_end: int

    span_start: int
    """`errors` when the present span began."""
    last_span: float
    last_step: float
    spans: int
    overdispersion: float
    """The variance of the error over spans, as a multiple of what independent errors would give."""

    normal: float
    """The error before the drift in progress."""
    onset: int
    onset_errors: int
    right_credit: float
    wrong_credit: float
    recovery: float
    """Page's cumulative sum, for an error that is back to normal against one still raised."""
    recovery_start: int
    recovery_errors: int

    calm_since: int
    next_snapshot: int
    snapshots: list[Snapshot]


def new_concept_monitor() -> ConceptMonitor:
    window = new_adwin(1, block=BLOCK)
    return ConceptMonitor(window=window, overdispersion=1.0, next_snapshot=FIRST_SNAPSHOT)


@inlined
def observe_error(monitor: ConceptMonitor, wrong: bool) -> bool:
    """True if `report_concept` must be called before the next label."""
    monitor.labels += 1
    monitor.errors += wrong
    if monitor.drifting:
        monitor.recovery += monitor.wrong_credit if wrong else monitor.right_credit
        if monitor.recovery <= 0:
            monitor.recovery = 0.0
            monitor.recovery_start, monitor.recovery_errors = monitor.labels, monitor.errors
    width = adwin_width(monitor.window, 0) + 1
    cut = adwin_update(monitor.window, 0, 1.0 if wrong else 0.0)
    return monitor.labels % BLOCK == 0 and _review(monitor, cut, width)


@kernel
def _review(monitor: ConceptMonitor, cut: int, width_before: int) -> bool:
    _note_cut(monitor, cut, width_before - adwin_width(monitor.window, 0))
    if monitor.labels % SPAN == 0:
        _note_span(monitor)
    if monitor.drifting and adwin_width(monitor.window, 0) >= NEW_NORMAL:
        monitor.drifting = False
    if monitor.drifting and monitor.recovery >= RECOVERY_EVIDENCE:
        monitor.due = RECOVERED
    elif monitor.suspected and _confirm(monitor):
        monitor.due = DETECTED
    else:
        monitor.due = SNAPSHOT
        return monitor.labels >= monitor.next_snapshot
    return True


@inlined
def _note_cut(monitor: ConceptMonitor, cut: int, dropped: int) -> None:
    """A slow rise keeps its first baseline through many cuts, and is one drift."""
    split = monitor.labels - adwin_width(monitor.window, 0)
    if monitor.drifting and monitor.labels - monitor.baseline_end > PLATEAU:
        monitor.suspected = False
    if cut == ROSE and not monitor.suspected:
        level = dropped >= max(PLATEAU, (split - monitor.onset) * 2 // 3)
        monitor.suspected = not monitor.drifting or level or monitor.last_cut == FELL
        monitor.baseline, monitor.baseline_width = monitor.window.mean_before, dropped
        monitor.baseline_end = split
    if cut:
        monitor.last_cut = cut


@inlined
def _note_span(monitor: ConceptMonitor) -> None:
    """A step between spans counts a span later, once it is clear that no drift began in it."""
    if not monitor.drifting and monitor.labels - monitor.calm_since > 3 * SPAN:
        monitor.spans += 1
        ratio = min(2 * SPAN * monitor.last_step**2, 9 * monitor.overdispersion)
        monitor.overdispersion += (ratio - monitor.overdispersion) / min(monitor.spans + 24, 128)
    angle = _angle((monitor.errors - monitor.span_start + 3 / 8) / (SPAN + 3 / 4))
    monitor.last_step = angle - monitor.last_span
    monitor.span_start, monitor.last_span = monitor.errors, angle


@inlined
def _confirm(monitor: ConceptMonitor) -> bool:
    """Test the window against the baseline."""
    error, width = adwin_mean(monitor.window, 0), adwin_width(monitor.window, 0)
    rise = _angle(error) - _angle(monitor.baseline)
    if rise < SMALLEST_RISE / 3 or width >= 4 * NEW_NORMAL:
        monitor.suspected = False
    if rise < SMALLEST_RISE * (1.6 if monitor.drifting else 1.0):
        return False
    before = monitor.baseline_width
    pooled = (error * width + monitor.baseline * before) / (width + before)
    ratio = width * _divergence(error, pooled) + before * _divergence(monitor.baseline, pooled)
    return ratio >= DRIFT_EVIDENCE * max(monitor.overdispersion, 1.0)


@inlined
def _angle(share: float) -> float:
    return math.asin(math.sqrt(share))


@inlined
def _divergence(p: float, q: float) -> float:
    """The Kullback-Leibler divergence of two Bernoulli distributions."""
    wrong = p * math.log(p / q) if p > 0 else 0.0
    return wrong + ((1 - p) * math.log((1 - p) / (1 - q)) if p < 1 else 0.0)


def report_concept(
    monitor: ConceptMonitor, index: int, learner: str, explain: Callable[[], Explanation]
) -> list[DriftEvent]:
    now = explain()
    if monitor.due == SNAPSHOT:
        _take_snapshot(monitor, now)
        return []
    event = _begin_drift(monitor) if monitor.due == DETECTED else _end_drift(monitor)
    if earlier := [snapshot for snapshot in monitor.snapshots if snapshot.labels <= monitor.onset]:
        monitor.snapshots = earlier[-1:]
        early = monitor.drifting and monitor.labels - monitor.onset < SPAN
        clause, facts = describe_model_change(earlier[-1].explanation, now, early)
        event.summary += f"; {clause}" if clause else ""
        event.details |= facts
    event.index, event.learner, event.summary = index, learner, f"{learner}'s {event.summary}."
    monitor.calm_since = monitor.labels
    _take_snapshot(monitor, now)
    return [event]


def _take_snapshot(monitor: ConceptMonitor, now: Explanation) -> None:
    """Keep the previous explanation too: a drift may have begun unnoticed before this one."""
    brief = msgspec.structs.replace(now, rules=now.rules[:_RULES_KEPT], sections={})
    kept = monitor.snapshots[:1] if monitor.drifting else monitor.snapshots[-1:]
    monitor.snapshots = [*kept, Snapshot(monitor.labels, brief)]
    calm = monitor.labels - monitor.calm_since
    wait = min(max(2 * calm, PLATEAU if monitor.calm_since else 0), LONGEST_SNAPSHOT_GAP)
    monitor.next_snapshot = monitor.labels + wait


def _begin_drift(monitor: ConceptMonitor) -> DriftEvent:
    width = int(monitor.window.width[0])
    errors = round(monitor.window.closed_sum[0])
    normal, error = monitor.baseline, errors / width
    monitor.drifting, monitor.suspected, monitor.normal = True, False, normal
    monitor.onset, monitor.onset_errors = monitor.labels - width, monitor.errors - errors
    least = math.sin(min(math.asin(math.sqrt(normal)) + SMALLEST_RISE, math.pi / 2)) ** 2
    raised = min(max(least, normal + min((error - normal) / 2, 0.1)), 0.999)
    settled = normal + (raised - normal) / 8
    monitor.wrong_credit = math.log(settled / raised)
    monitor.right_credit = math.log((1 - settled) / (1 - raised))
    monitor.recovery = 0.0
    monitor.recovery_start, monitor.recovery_errors = monitor.labels, monitor.errors
    return DriftEvent(
        index=0,
        kind="concept",
        phase="detected",
        summary=f"error rose from {percent(normal)} to {percent(error)} "
        f"over the last {width:,} labels",
        size=round(error - normal, 4),
        details={"before": round(normal, 4), "after": round(error, 4), "labels": width},
    )


def _end_drift(monitor: ConceptMonitor) -> DriftEvent:
    monitor.drifting = monitor.suspected = False
    duration = monitor.recovery_start - monitor.onset
    cost = max(monitor.recovery_errors - monitor.onset_errors - monitor.normal * duration, 0)
    error = (monitor.errors - monitor.recovery_errors) / (monitor.labels - monitor.recovery_start)
    return DriftEvent(
        index=0,
        kind="concept",
        phase="recovered",
        summary=f"error is back to {percent(error)} after {duration:,} labels, "
        f"which cost {cost / duration * 100:.0f} points of accuracy ({cost:,.0f} extra errors)",
        size=round(cost / duration, 4),
        details={
            "before": round(monitor.normal, 4),
            "after": round(error, 4),
            "duration": duration,
            "extra_errors": round(cost),
        },
    )
