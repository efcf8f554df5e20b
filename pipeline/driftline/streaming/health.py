"""A worker's own HTTP endpoints: `/health`, `/ready` and `/metrics`."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from prometheus_client import CollectorRegistry, Gauge, MetricsHandler, ProcessCollector

from driftline.config import Config
from driftline.errors import ConfigError

_LONGEST_IDLE_SECONDS = 60.0


class Health:
    """Healthy means progress: a cycle was committed, or a restore moved, within a minute."""

    def __init__(self) -> None:
        self.ready = False
        self._progress = time.monotonic()

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self._progress < _LONGEST_IDLE_SECONDS

    def note_progress(self, *, ready: bool) -> None:
        self.ready, self._progress = ready, time.monotonic()


@contextmanager
def serve(health: Health, config: Config) -> Iterator[int]:
    """Gives the port."""
    own = CollectorRegistry()
    ProcessCollector(registry=own)
    help_text = "1 while the worker is processing, and 0 during a restore."
    ready = Gauge("driftline_worker_ready", help_text, ["pipeline"], registry=own)
    ready.labels(config.name).set_function(lambda: health.ready and health.healthy)

    class Handler(MetricsHandler):
        registry = own

        def do_GET(self) -> None:  # noqa: N802
            checks = {"/health": health.healthy, "/ready": health.ready and health.healthy}
            if self.path.partition("?")[0] == "/metrics":
                super().do_GET()
            else:
                self.send_response({True: 200, False: 503, None: 404}[checks.get(self.path)])
                self.end_headers()

    host, port = config.worker.host, config.worker.port
    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise ConfigError(
            f"worker.port: cannot listen on {host}:{port} ({error.strerror}). "
            "Choose another port, or 0 for any free one."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
