"""`driftline check`."""

from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Argument

from driftline.cli.service import chosen_port
from driftline.errors import DriftlineError


def check(config: Annotated[Path, Argument(help="The pipeline's config file.")]) -> None:
    """Try what a worker needs: Kafka, its stored state, decoding and labels. Changes nothing."""
    from driftline.config import load_config
    from driftline.streaming.onboarding.checks import run_checks

    settings, failures = load_config(config), 0
    port = chosen_port(None, settings.worker.port)
    for finding in run_checks(replace(settings, worker=replace(settings.worker, port=port))):
        print(finding, flush=True)
        failures += finding.verdict == "FAIL"
    if failures:
        raise DriftlineError(f"{failures} of the checks failed. Each line gives its fix.")
