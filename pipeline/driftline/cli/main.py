"""The entry point. Commands import their machinery when they run, so `--help` is instant."""

import importlib
import importlib.util
import sys

import typer

from driftline.errors import DriftlineError

COMMANDS = "demo generate replay backtest init check run exporter status explain reset experiment"

app = typer.Typer(
    help="Predict on Kafka streams while they drift, and say what changed.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
for name in COMMANDS.split():
    if importlib.util.find_spec(f"driftline.cli.{name}"):
        app.command(name)(getattr(importlib.import_module(f"driftline.cli.{name}"), name))


def main() -> None:
    try:
        app(prog_name="driftline")
    except DriftlineError as error:
        sys.exit(f"Error: {error}")
