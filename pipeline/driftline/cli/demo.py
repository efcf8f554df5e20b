"""`driftline demo`"""

from typing import Annotated

from typer import Option

from driftline.cli.service import saying_when_compiling, until_signalled


def demo(
    seconds: Annotated[
        float | None,
        Option(min=1, help="How long to run. By default until Ctrl-C, or 30 without a terminal."),
    ] = None,
) -> None:
    """Watch FLORA, MRL and AO-DCS follow a drifting payments stream. It needs no Kafka."""
    from driftline.cli.demo_pipeline import demo_pipeline
    from driftline.cli.live import show

    with saying_when_compiling(), demo_pipeline() as pipeline, until_signalled() as stop:
        show(pipeline, stop, seconds)
