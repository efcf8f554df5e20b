"""The demo's screen: a live view on a terminal, and plain lines anywhere else."""

import math
import threading
import time
from collections.abc import Iterator

from rich.console import Console, Group
from rich.live import Live

from driftline.cli.demo_pipeline import RATE, DemoPipeline
from driftline.cli.views import (
    drift_cells,
    drifts_view,
    learner_scores,
    rules_view,
    table_view,
    text,
)
from driftline.drift.event import DriftEvent
from driftline.engine.metrics import EngineReport
from driftline.errors import ClusterError
from driftline.evaluation.backtest.tables import decision_table, percent
from driftline.events.values import as_text

_SECONDS_WITHOUT_TERMINAL = 30
_FIRST_REPORT_SECONDS = 120
_RULES, _DRIFTS = 4, 4


def show(pipeline: DemoPipeline, stop: threading.Event, seconds: float | None) -> None:
    console = Console()
    console.print(text(f"Payments at {RATE:,} a second. Metrics are on {pipeline.metrics_url}"))
    if console.is_terminal:
        with Live(text("Starting. Ctrl-C ends it."), console=console) as live:
            for report in _reports(pipeline, stop, seconds or math.inf):
                live.update(_screen(report))
        return
    told: list[DriftEvent] = []
    for report in _reports(pipeline, stop, seconds or _SECONDS_WITHOUT_TERMINAL):
        for drift in report.drifts:
            if drift not in told:
                print(*drift_cells(drift), sep="  ")
        told = report.drifts
        print(text(_line(report)).plain, flush=True)


def _reports(
    pipeline: DemoPipeline, stop: threading.Event, seconds: float
) -> Iterator[EngineReport]:
    """Each new report. The seconds count from the first."""
    events, end = 0, time.monotonic() + _FIRST_REPORT_SECONDS
    while not stop.wait(0.1) and time.monotonic() < end:
        if (report := pipeline.report()) and report.events > events:
            end = end if events else time.monotonic() + seconds
            events = report.events
            yield report
    if not events and not stop.is_set():
        raise ClusterError("The demo's worker made no prediction. Is loopback networking open?")


def _screen(report: EngineReport) -> Group:
    serving = report.learners[0]
    return Group(
        text(f"{report.events:,} events", "bold"),
        table_view(decision_table(learner_scores([report]), recent=True), [report]),
        text(""),
        text(f"What {serving.name} believes now", "bold"),
        rules_view(serving.rules[:_RULES]),
        drifts_view(report.drifts[-_DRIFTS:]),
    )


def _line(report: EngineReport) -> str:
    scores = (f"{one.name} {percent(one.scores.recent_accuracy)}" for one in report.learners)
    rules = (f"; {r.condition} -> {as_text(r.label)}" for r in report.learners[0].rules[:1])
    return f"{report.events:>10,}  accuracy  {', '.join(scores)}{''.join(rules)}"
