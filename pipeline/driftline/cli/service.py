"""What the commands that act on a configured pipeline share."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from driftline.errors import ConfigError

ConfigPath = Annotated[Path, Argument(metavar="CONFIG", help="The pipeline's TOML file.")]
Host = Annotated[
    str | None, Option(envvar="DRIFTLINE_HOST", help="Where to listen, whatever the config says.")
]
Port = Annotated[int | None, Option(min=0, max=65535, help="Likewise.  [env var: DRIFTLINE_PORT]")]

_SERVICE_LINKS = "tcp://", "udp://", "sctp://"


def chosen_port(option: int | None, configured: int) -> int:
    """`--port`, or else `DRIFTLINE_PORT`, or else the config's.

    Kubernetes sets that variable to the address of any service called `driftline`. That is where
    clients connect, which says nothing about where to listen.
    """
    if option is not None:
        return option
    variable = os.environ.get("DRIFTLINE_PORT", "").strip()
    if not variable or variable.startswith(_SERVICE_LINKS):
        return configured
    if not (variable.isdecimal() and int(variable) <= 65535):
        raise ConfigError(f"DRIFTLINE_PORT: {variable!r} is not a port. Give one from 0 to 65535.")
    return int(variable)


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("driftline").setLevel(logging.INFO)


def saying_when_compiling() -> AbstractContextManager[None]:
    from driftline.kernels.caching import can_save_kernels
    from driftline.kernels.notice import on_first_compilation

    def say() -> None:
        outlook = (
            "Later runs start at once."
            if can_save_kernels()
            else "To do so only once, set NUMBA_CACHE_DIR to a folder that can be written."
        )
        print(f"Compiling the learners. {outlook}", file=sys.stderr)

    return on_first_compilation(say)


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
