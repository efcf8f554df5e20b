"""`driftline run`"""

import logging
import threading

from msgspec.structs import replace

from driftline.cli.service import (
    ConfigPath,
    Host,
    Port,
    chosen_port,
    log_to_stderr,
    saying_when_compiling,
    until_signalled,
)
from driftline.config import load_config


def run(config: ConfigPath, host: Host = None, port: Port = None) -> None:
    """Run a worker. Start more with the same config to share the work."""
    settings = load_config(config)
    host, port = host or settings.worker.host, chosen_port(port, settings.worker.port)
    settings = replace(settings, worker=replace(settings.worker, host=host, port=port))

    with until_signalled() as stop, saying_when_compiling():
        from driftline.streaming.worker import run_worker

        log_to_stderr()
        threading.Thread(target=_acknowledge, args=[stop], daemon=True).start()
        run_worker(settings, stop)


def _acknowledge(stop: threading.Event) -> None:
    """Compiling or connecting may take a while yet, which would look like a hang."""
    stop.wait()
    logging.getLogger(__name__).info("Stopping. A second Ctrl-C ends it at once, and is safe too.")
