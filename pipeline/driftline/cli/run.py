"""`driftline run`"""

import logging
import threading
from typing import Annotated

from msgspec.structs import replace
from typer import Option

from driftline.cli.service import ConfigPath, log_to_stderr, saying_when_compiling
from driftline.config import load_config


def run(
    config: ConfigPath,
    host: Annotated[
        str | None, Option(envvar="DRIFTLINE_HOST", help="In place of worker.host.")
    ] = None,
    port: Annotated[
        int | None,
        Option(envvar="DRIFTLINE_PORT", min=0, max=65535, help="In place of worker.port."),
    ] = None,
) -> None:
    """Run a worker. Start more with the same config to share the work."""
    settings = load_config(config)
    given = {key: value for key, value in (("host", host), ("port", port)) if value is not None}
    settings = replace(settings, worker=replace(settings.worker, **given))
    from driftline.streaming.publishing import until_signalled

    with until_signalled() as stop, saying_when_compiling():
        from driftline.streaming.worker import run_worker

        log_to_stderr()
        threading.Thread(target=_acknowledge, args=[stop], daemon=True).start()
        run_worker(settings, stop)


def _acknowledge(stop: threading.Event) -> None:
    """Compiling or connecting may take a while yet, which would look like a hang."""
    stop.wait()
    logging.getLogger(__name__).info("Stopping. A second Ctrl-C ends it at once, and is safe too.")
