"""The entry point. Commands import their machinery when they run, so `--help` is instant."""

import atexit
import gc
import os
import sys
from typing import Annotated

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

_INTERRUPTED = 130
_SHOW_CURSOR = "\x1b[?25h"

app = typer.Typer(
    help="Predict on Kafka streams while they drift, and say what changed.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
OFFLINE = demo, backtest, generate, experiment
ON_KAFKA = replay, init, check, run, exporter, status, explain, reset
for command in (*OFFLINE, *ON_KAFKA):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"driftline {version('driftline')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _end_if_interrupted(unraisable: "sys.UnraisableHookArgs") -> None:
    """A Ctrl-C that lands in a callback from LLVM is swallowed, and leaves the compiler broken."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
        return
    if sys.stderr.isatty():
        print(_SHOW_CURSOR, file=sys.stderr, flush=True)
    os._exit(_INTERRUPTED)


def main() -> None:
    # Loading numba and decoding a batch make many objects and few cycles. Scanning them as often
    # as Python would takes a third of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Once glibc has seen a block this large freed, it stops mapping each batch's arrays afresh.
    bytes(24 * 2**20)
    sys.unraisablehook = _end_if_interrupted
    try:
        try:
            app(prog_name="driftline")
        finally:
            sys.stdout.flush()  # a full disk shows only now
    except OSError as error:
        # Python flushes again as it exits, and would print that failure too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        where = f" ({error.filename})" if error.filename else ""
        quiet = isinstance(error, BrokenPipeError)
        sys.exit(1 if quiet else printable(f"Error: {error.strerror or error}{where}."))
    except DriftlineError as error:
        sys.exit("\n".join(map(printable, f"Error: {error}".split("\n"))))
