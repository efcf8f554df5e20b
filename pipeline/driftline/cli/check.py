"""`driftline check`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from driftline.errors import DriftlineError


def check(config: Annotated[Path, Argument(help="The pipeline's config file.")]) -> None:
    """Try the connection, permissions, decoding and label match rate. Changes nothing."""
    from driftline.config import load_config
    from driftline.streaming.onboarding.checks import run_checks

    failures = 0
    for finding in run_checks(load_config(config)):
        print(finding, flush=True)
        failures += finding.verdict == "FAIL"
    if failures:
        raise DriftlineError(f"{failures} of the checks failed. Each line gives its fix.")
