"""The command, run in this process so that kernels load once."""

import json

from typer.testing import CliRunner

from driftline.cli.main import app


def driftline(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def backtest(*arguments):
    return json.loads(driftline("backtest", *arguments, "--json").stdout)


def generate(path, scenario, events, *options):
    assert (
        driftline("generate", scenario, "--events", events, "--out", path, *options).exit_code == 0
    )
    return path
