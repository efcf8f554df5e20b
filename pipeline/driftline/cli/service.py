"""What the commands that act on a configured pipeline share."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ConfigPath = Annotated[Path, Argument(metavar="CONFIG", help="The pipeline's TOML file.")]
Host = Annotated[
    str | None, Option(envvar="DRIFTLINE_HOST", help="Where to listen, whatever the config says.")
]
Port = Annotated[int | None, Option(envvar="DRIFTLINE_PORT", min=0, max=65535, help="Likewise.")]


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("driftline").setLevel(logging.INFO)


@contextmanager
def saying_when_compiling() -> Iterator[None]:
    from numba.core import event

    class Herald(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: object) -> None:
            if not self.said:
                self.said = True
                print("Compiling the learners. Later runs start at once.", file=sys.stderr)

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Herald()):
        yield


@contextmanager
def until_signalled() -> Iterator[threading.Event]:
    """An event that the first Ctrl-C or SIGTERM sets. A second one has its usual effect."""
    stop = threading.Event()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        # Setting it here could deadlock: the interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in usual:
        signal.signal(number, handle)
    try:
        yield stop
    finally:
        restore()
