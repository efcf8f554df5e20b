"""Notice that a kernel is being compiled, and not read from the cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from numba.core import event


@contextmanager
def on_first_compilation(callback: Callable[[], None]) -> Iterator[None]:
    once = cache(callback)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            once()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
