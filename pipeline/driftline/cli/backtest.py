"""`driftline backtest`"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from driftline.cli.options import DataFile, Decimal, Encoding
from driftline.cli.service import saying_when_compiling

if TYPE_CHECKING:
    from driftline.evaluation.backtest.run import Result

_MOST_DRIFTS = 12


def backtest(
    file: DataFile,
    label: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="By default the config's; else label, class, target or the last."
        ),
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="A pipeline's config, to run as a worker would.")
    ] = None,
    learner: Annotated[
        list[str] | None,
        Option(
            metavar="TYPE", help="Repeat it to compare several. By default the config's, or auto."
        ),
    ] = None,
    label_delay: Annotated[
        str, Option(metavar="ROWS|DURATION", help="Learn each label so late: 100 rows, or 7d.")
    ] = "0",
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="Late labels, joined as the config's [labels] says."),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
    predictions: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write each event's predictions.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Write a page with curves, drifts and rules.")
    ] = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
) -> None:
    """Predict and learn a file row by row, and show the scores and what drifted."""
    import msgspec

    from driftline.evaluation.backtest.job import Job
    from driftline.evaluation.backtest.summary import as_json, notes
    from driftline.events.files.source import TextOptions
    from driftline.events.values import printable

    job = Job(
        file=file,
        config=config,
        label=label,
        learners=learner or (),
        label_delay=label_delay,
        labels=labels,
        text_options=TextOptions(encoding, decimal),
        predictions=predictions,
        report=report,
    )
    with _progress_bar(printable(file.name)) as progress, saying_when_compiling():
        result = job.run(progress)
    if json:
        echo(msgspec.json.encode(as_json(result)))
    else:
        echo("\n".join(map(printable, _lines(file.name, result))))
    for note in notes(result):
        echo(f"Note: {printable(note)}", err=True)


def _lines(name: str, result: "Result") -> Iterator[str]:
    from driftline.evaluation.backtest.summary import counted, headline, learner_tables
    from driftline.evaluation.backtest.tables import ranking_tables

    yield f"{name}: {headline(result)}"
    tables = learner_tables(result)
    for serving, learner in list(result.learners.items())[:1]:
        tables += ranking_tables(serving, learner.scores)
    for heading, rows in tables:
        yield from ["", f"{heading}:"] if heading else [""]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        for title, *cells in rows:
            yield "  ".join([title.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
    yield ""
    detected = result.in_phase("detected")
    if not detected:
        yield "No drift was detected."
        return
    shown, title = result.drifts, counted(len(detected), "drift")
    if len(detected) > _MOST_DRIFTS:
        largest = sorted(detected, key=lambda pair: -pair[1].size)[:_MOST_DRIFTS]
        shown = sorted(largest, key=lambda pair: pair[0])
        title += f" (the {_MOST_DRIFTS} largest; --json and --report list more)"
    yield f"{title}:"
    width = len(f"{result.events:,}")
    for place, drift in shown:
        kind = drift.kind if drift.phase == "detected" else drift.phase
        key = "" if drift.key is None else f"[{drift.key}] "
        yield f"  {place:>{width},}  {kind:<9}  {key}{drift.summary}"


@contextmanager
def _progress_bar(name: str) -> Iterator[Callable[[float, int], None]]:
    if not sys.stderr.isatty():
        yield lambda share, events: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(name, total=1)
        yield lambda share, events: bar.update(
            task, completed=share, description=f"{name}: {events:,} events"
        )
