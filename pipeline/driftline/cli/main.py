"""The entry point. Commands import their machinery when they run, so `--help` is instant."""

import atexit
import gc
import sys

import typer

from driftline.cli.backtest import backtest
from driftline.cli.check import check
from driftline.cli.demo import demo
from driftline.cli.experiment import experiment
from driftline.cli.explain import explain
from driftline.cli.exporter import exporter
from driftline.cli.generate import generate
from driftline.cli.init import init
from driftline.cli.replay import replay
from driftline.cli.reset import reset
from driftline.cli.run import run
from driftline.cli.status import status
from driftline.errors import DriftlineError
from driftline.events.values import printable

app = typer.Typer(
    help="Predict on Kafka streams while they drift, and say what changed.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
OFFLINE = demo, backtest, generate, experiment
ON_KAFKA = replay, init, check, run, exporter, status, explain, reset
for command in (*OFFLINE, *ON_KAFKA):
    app.command()(command)


def main() -> None:
    # Loading numba and decoding a batch make many objects and few cycles. Scanning them as often
    # as Python would takes a third of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="driftline")
    except DriftlineError as error:
        sys.exit("\n".join(map(printable, f"Error: {error}".split("\n"))))
