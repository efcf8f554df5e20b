"""`driftline explain`"""

from typing import Annotated

from typer import Option

from driftline.cli.service import ConfigPath
from driftline.config import load_config
from driftline.errors import ConfigError


def explain(
    config: ConfigPath,
    key: Annotated[
        str | None, Option(help="With model keys: whose model. By default a busy one's.")
    ] = None,
) -> None:
    """Print what the models believe now, and the latest drifts."""
    from driftline.cli.views import drifts_view, explanation_view, show, text
    from driftline.engine.keys import digests, shard_of
    from driftline.streaming.inspection import latest_reports, plain_errors, read_engine, started

    settings = load_config(config)
    if key is not None and settings.events.key is None:
        raise ConfigError("This pipeline has one model, since events.key is not set. Drop --key.")
    with plain_errors(settings):
        reports = latest_reports(started(settings), settings)
        busiest = max(reports, key=lambda r: r.engine.events if r.engine else -1, default=None)
        shard = busiest.slot if busiest and busiest.engine else 0
        engine = read_engine(settings, shard if key is None else shard_of(key, settings.shards))
    number = engine.metadata.busiest_model if key is None else int(digests([key])[0])
    if (model := engine.models.find(number)) is None:
        raise ConfigError(
            f"{settings.name} has seen no event{'' if key is None else f' with the key {key!r}'}."
        )
    whose = "" if model.key is None else f", key {model.key}"
    show(text(f"{settings.name}{whose}: {model.monitors.events:,} events", "bold"))
    for spec in settings.learners:
        if spec.name in model.trained:
            show(explanation_view(spec.name, engine.explain(spec.name, model)))
    drifts = [drift for drift in engine.report().drifts if key in (None, drift.key)]
    show(drifts_view(drifts))
