import re

import numpy as np
import pytest
from typer.testing import CliRunner

from driftline.cli.main import app
from driftline.errors import ConfigError
from driftline.evaluation.experiments.page import page
from driftline.evaluation.experiments.result import Chart, Claim, Result


def experiment(*arguments):
    return CliRunner().invoke(app, ["experiment", *map(str, arguments)], catch_exceptions=False)


def test_without_a_name_the_experiments_are_listed():
    listed = {line.split()[0] for line in experiment().stdout.splitlines()}
    assert listed >= {"stagger", "recurring", "noise", "speed", "extent", "irrelevant", "recovery"}


def test_an_experiment_is_seeded_and_writes_a_page_that_needs_no_network(tmp_path):
    out = tmp_path / "curves.html"
    first, again, other = (
        experiment("stagger", "--runs", 5, "--seed", seed, "--out", out).stdout
        for seed in (1, 1, 9)
    )
    assert first == again != other
    assert "Claim" in first
    assert not re.search(r"<script[^>]* src=", out.read_text())


def test_recovery_compares_learners(tmp_path):
    options = ["--events", "1000", "--runs", "2", "--learner", "flora2", "--learner", "majority"]
    printed = experiment(
        "recovery", "sea:1", "sea:3", *options, "--out", tmp_path / "r.html"
    ).stdout
    assert re.findall(r"^(flora2|majority): ", printed, re.M) == ["flora2", "majority"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["stager"], "Did you mean 'stagger'"),
        (["stagger", "--learner", "mrl"], "its own streams and learners"),
        (["recovery", "sea:1"], "Name two streams"),
        (["recovery", "a.csv", "b.csv", "--out", "a.csv"], "would overwrite"),
    ],
)
def test_a_mistake_in_the_command_is_named(arguments, message):
    with pytest.raises(ConfigError, match=message):
        experiment(*arguments)


def test_a_file_name_stays_text_in_the_page():
    name = "<img src=x>.csv"
    chart = Chart(name, {name: np.ones(3)})
    assert name not in page(Result(name, name, [Claim(name, name, True)], [chart], {}))
