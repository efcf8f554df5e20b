"""`driftline reset`"""

from typing import Annotated

from typer import Option, confirm, echo

from driftline.cli.service import ConfigPath
from driftline.config import load_config


def reset(
    config: ConfigPath,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
) -> None:
    """Start a pipeline afresh: forget its models, scores, waiting events and offsets."""
    from driftline.streaming.inspection import plain_errors
    from driftline.streaming.resetting import refuse_while_running, reset_pipeline

    settings = load_config(config)
    with plain_errors(settings):
        refuse_while_running(settings)
        if not yes:
            confirm(
                f"{settings.name} will forget all it has learned. Its next worker reads the input "
                f"from the start, and adds to {settings.topic('predictions')} again. Go on?",
                abort=True,
            )
        reset_pipeline(settings)
    echo(f"{settings.name} is reset.")
