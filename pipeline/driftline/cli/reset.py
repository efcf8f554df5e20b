"""`driftline reset`"""

from typing import Annotated

from typer import Option, confirm, echo

from driftline.cli.service import ConfigPath
from driftline.config import load_config


def reset(
    config: ConfigPath,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    learner: Annotated[
        str | None, Option(metavar="NAME", help="Forget only this learner's models and scores.")
    ] = None,
) -> None:
    """Start a pipeline afresh: forget its models, scores, waiting events and offsets."""
    from driftline.streaming.inspection import plain_errors
    from driftline.streaming.resetting import refuse_while_running, reset_learner, reset_pipeline

    settings = load_config(config)
    with plain_errors(settings):
        refuse_while_running(settings)
        if learner is not None:
            if not yes:
                confirm(f"{learner} will forget all it has learned. Go on?", abort=True)
            reset_learner(settings, learner)
        else:
            if not yes:
                confirm(
                    f"{settings.name} will forget all it has learned. Its next worker reads the "
                    f"input from the start, and adds to {settings.topic('predictions')} again. "
                    "Go on?",
                    abort=True,
                )
            reset_pipeline(settings)
    echo(f"{learner or settings.name} is reset.")
