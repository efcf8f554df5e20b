"""`driftline status`"""

from typing import Annotated

from typer import Option, echo

from driftline.cli.service import ConfigPath
from driftline.config import load_config


def status(
    config: ConfigPath,
    as_json: Annotated[bool, Option("--json", help="Print the slots' reports as JSON.")] = False,
) -> None:
    """Show a pipeline's workers, lag, last commit, snapshot age and scores."""
    import msgspec

    from driftline.cli.views import show, status_view
    from driftline.events.values import printable
    from driftline.streaming.inspection import plain_errors, read_status
    from driftline.streaming.onboarding.symptoms import symptoms

    settings = load_config(config)
    with plain_errors(settings):
        found = read_status(settings)
    if as_json:
        echo(msgspec.json.encode(found))
    else:
        show(status_view(settings.name, found))
    for symptom in symptoms(settings, found.reports):
        echo(f"Warning: {printable(symptom)}", err=True)
