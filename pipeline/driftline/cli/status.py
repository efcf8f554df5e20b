"""`driftline status`"""

from typing import Annotated

from typer import Option, echo

from driftline.cli.service import ConfigPath
from driftline.config import load_config


def status(
    config: ConfigPath,
    as_json: Annotated[
        bool, Option("--json", help="Print the scores and the slots' reports as JSON.")
    ] = False,
) -> None:
    """Show a pipeline's workers, lag, last commit, snapshot age and scores."""
    import msgspec

    from driftline.cli.views import learner_scores, show, status_view
    from driftline.evaluation.backtest.tables import scores_json
    from driftline.events.values import printable
    from driftline.streaming.inspection import plain_errors, read_status
    from driftline.streaming.onboarding.symptoms import symptoms

    settings = load_config(config)
    with plain_errors(settings):
        found = read_status(settings)
    if as_json:
        totals = learner_scores([report.engine for report in found.reports if report.engine])
        learners = {
            name: scores_json(scores) | {"recent": scores.measures(recent=True).named}
            for name, scores in totals.items()
        }
        echo(msgspec.json.encode(msgspec.to_builtins(found) | {"learners": learners}))
    else:
        show(status_view(settings.name, found))
    for symptom in symptoms(settings, found.reports):
        echo(f"Warning: {printable(symptom)}", err=True)
