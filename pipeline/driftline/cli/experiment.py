"""`driftline experiment`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from driftline.cli.options import Decimal, Encoding
from driftline.errors import ConfigError, InputError, suggest

if TYPE_CHECKING:
    from driftline.evaluation.experiments.result import Result

RECOVERY = "recovery"
DEFAULT_STREAMS = ("agrawal:1", "agrawal:3")


def experiment(
    name: Annotated[str | None, Argument(help="Leave it out for the list.")] = None,
    streams: Annotated[
        list[str] | None,
        Argument(
            metavar="[FIRST SECOND]",
            help="For recovery: two files, or two concepts such as sea:1 sea:3.",
        ),
    ] = None,
    runs: Annotated[int | None, Option(min=2, max=10_000, help="How many to average.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32, help="The first run's seed.")] = 0,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The page of curves. By default NAME.html.")
    ] = None,
    learner: Annotated[
        list[str] | None, Option(metavar="TYPE", help="For recovery; may be repeated.")
    ] = None,
    events: Annotated[int, Option(min=1, help="For recovery: rows of each stream.")] = 20_000,
    transition: Annotated[
        float, Option(min=0, max=1, help="For recovery: the change's share of the stream.")
    ] = 0.0,
    noise: Annotated[
        float, Option(min=0, max=1, help="For recovery: the share of generated labels to flip.")
    ] = 0.0,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="For recovery: the files' label.")
    ] = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
) -> None:
    """Repeat a paper's experiment, or analyse how a learner recovers from a drift."""
    from driftline.evaluation.experiments.catalogue import catalogue
    from driftline.evaluation.experiments.page import page

    known = catalogue()
    if name is None:
        for listed, function in known.items():
            echo(f"{listed:<16}{(function.__doc__ or '').splitlines()[0]}")
        echo(f"{RECOVERY:<16}How deep and how long any learner's fall at a drift is.")
        return
    if name != RECOVERY and name not in known:
        raise ConfigError(f"There is no experiment {name!r}. {suggest(name, [*known, RECOVERY])}")
    out = out or Path(f"{name}.html")
    if any(out.resolve() == Path(source).resolve() for source in streams or ()):
        raise ConfigError(f"--out would overwrite the stream {out}.")
    if name == RECOVERY:
        from driftline.evaluation.recovery import analyse_recovery, load_streams, report
        from driftline.events.files.source import TextOptions
        from driftline.learners.registry import create_learner

        if len(sources := streams or DEFAULT_STREAMS) != 2:
            raise ConfigError("Name two streams: two files, or two concepts such as sea:1 sea:3.")
        learners = {kind: create_learner(kind, {}) for kind in learner or ["flora4"]}
        spelling = TextOptions(encoding, decimal)
        pair = load_streams(
            sources[0], sources[1], events, label=label, noise=noise, seed=seed, spelling=spelling
        )
        for note in pair.notes:
            echo(note, err=True)
        found = {
            kind: analyse_recovery(model, pair, transition=transition, runs=runs or 10, seed=seed)
            for kind, model in learners.items()
        }
        result = report(f"Recovery from {sources[0]} to {sources[1]}", found)
    elif streams or learner or label or transition or noise:
        raise ConfigError(f"{name} has its own streams and learners. It takes --runs and --seed.")
    else:
        result = known[name](seed=seed, **({"runs": runs} if runs else {}))
    _print(result)
    try:
        out.write_text(page(result), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    echo(f"Wrote the curves to {out}.", err=True)


def _print(result: "Result") -> None:
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(result.title, style="bold")
    console.print(result.method)
    if result.claims:
        table = Table("Claim", "Measured", "Holds", show_lines=True)
        for claim in result.claims:
            table.add_row(claim.paper, claim.measured, "yes" if claim.holds else "NO")
        console.print(table)
