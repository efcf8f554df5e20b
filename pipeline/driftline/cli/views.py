"""A running pipeline, laid out for a terminal."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from driftline.drift.event import DriftEvent
from driftline.drift.explanation import Explanation, Rule, RuleSummary
from driftline.engine.metrics import EngineReport, LimitReport
from driftline.evaluation.backtest import tables
from driftline.evaluation.backtest.tables import percent
from driftline.events.values import as_text, printable
from driftline.streaming.inspection import Status
from driftline.tasks.scores import Scores

_UNWRAPPED = 10_000


def text(words: object, style: str = "") -> Text:
    """Users' text stays text: it is no markup, and no escape code reaches the terminal."""
    return Text(printable(str(words)), style)


def show(view: Group | Text) -> None:
    """A pipe or a file gets whole lines, for grep."""
    if sys.stdout.isatty():
        Console().print(view)
        return
    for line in Console(width=_UNWRAPPED).render_lines(view, pad=False):
        print("".join(segment.text for segment in line).rstrip())


def learner_scores(engines: Sequence[EngineReport]) -> dict[str, Scores]:
    """Over all slots, with the serving learner first."""
    learners = [learner for engine in engines for learner in engine.learners]
    return {
        name: Scores.total(learner.scores for learner in learners if learner.name == name)
        for name in dict.fromkeys(learner.name for learner in learners)
    }


def table_view(table: tables.Table, engines: Sequence[EngineReport]) -> Group:
    baselines = {one.name for engine in engines for one in engine.learners if one.baseline}
    (first, *headings), *rows = table.rows
    grid = Table(first, box=None, pad_edge=False)
    for heading in headings:
        grid.add_column(text(heading), justify="right")
    for row in rows:
        grid.add_row(*map(text, row), style="dim" if row[0] in baselines else "")
    return Group(text(""), *([text(table.title, "italic")] if table.title else []), grid)


def rules_view(rules: Iterable[Rule | RuleSummary]) -> Table:
    table = Table("If", "Then", box=None)
    table.add_column("Covers", justify="right")
    table.add_column("Right", justify="right")
    for rule in rules:
        shares = percent(rule.coverage), percent(rule.accuracy)
        table.add_row(text(rule.condition), text(as_text(rule.label)), *shares)
    return table


def drift_cells(drift: DriftEvent) -> tuple[str, str, str]:
    whose = "" if drift.key is None else f"[{drift.key}] "
    kind = "recovery" if drift.phase == "recovered" else drift.kind
    return f"{drift.index:>10,}", f"{kind:<8}", printable(f"{whose}{drift.summary}")


def drifts_view(drifts: Sequence[DriftEvent]) -> Group:
    grid = Table.grid(padding=(0, 2))
    for drift in drifts:
        grid.add_row(*map(text, drift_cells(drift)))
    return Group(text(""), text("Latest drifts", "bold"), grid if drifts else text("  none so far"))


def explanation_view(name: str, explanation: Explanation) -> Group:
    parts: list[Text | Table] = [text(""), text(name, "bold")]
    if explanation.importance:
        shares = (f"{feature} {share:.0%}" for feature, share in explanation.importance.items())
        parts.append(text(f" Features that matter: {', '.join(shares)}"))
    if explanation.rules:
        parts.append(rules_view(explanation.rules))
    for title, lines in explanation.sections.items():
        parts += [text(f" {title}", "italic"), *(text(f"   {line}") for line in lines)]
    return Group(*parts)


def status_view(name: str, status: Status) -> Group:
    reports = status.reports
    engines = [report.engine for report in reports if report.engine]
    joins = [engine.join for engine in engines if engine.join]
    snapshots = [report.snapshot_time for report in reports if report.snapshot_time]
    commits = [report.last_progress for report in reports if report.last_progress]
    facts = {
        "Pipeline": name,
        "Workers": status.workers,
        "Lag": ", ".join(f"{lag:,} in {topic}" for topic, lag in status.lags.items()),
        "Events": f"{sum(engine.events for engine in engines):,}",
        "Labels learned": f"{sum(engine.labels for engine in engines):,}",
        "Models": f"{sum(engine.models for engine in engines):,}",
        "Dead letters": _tally(report.totals.dead_letters for report in reports),
        "Skipped": _tally(report.totals.skipped for report in reports),
        "Last commit": _ago(max(commits, default=None)),
        "Oldest snapshot": _ago(min(snapshots, default=None)),
    }
    if log_lag := sum(report.log_lag for report in reports):
        facts["Lag"] = f"{facts['Lag']}, and {log_lag:,} batches in {name}.log"
    if limits := LimitReport.total(engine.limits for engine in engines).details():
        facts["At a limit"] = " ".join(limits)
    if joins:
        facts["Waiting for a label"] = f"{sum(join.waiting_events for join in joins):,}"
        facts["Label join"] = _tally(join.counts for join in joins)
    grid = Table.grid(padding=(0, 2))
    for fact, value in facts.items():
        grid.add_row(text(fact, "bold"), text(value))
    learners = learner_scores(engines)
    shown = tables.score_tables(learners, recent=True)
    if learners:
        shown += tables.ranking_tables(*next(iter(learners.items())))
    return Group(grid, *(table_view(table, engines) for table in shown))


def _tally(counts: Iterable[dict[str, int]]) -> str:
    total = sum(map(Counter, counts), Counter[str]())
    return ", ".join(f"{count:,} {reason}" for reason, count in total.most_common()) or "0"


def _ago(moment: float | None) -> str:
    if moment is None:
        return "none yet"
    return f"{timedelta(seconds=max(0, round(time.time() - moment)))} ago"
