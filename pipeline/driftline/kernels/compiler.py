"""How kernels are compiled."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import types
from numba.core.registry import CPUDispatcher

from driftline.kernels.caching import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code on disk.

    Kernels run without numba's allocator. They cannot create an array, which bounds their
    memory, and they count no references, which makes a call to a small function free. There is
    no `fastmath`: a replay must give the same bits on any machine.
    """
    return _compile(function)


def inlined(function: Function) -> Function:
    """A kernel that is always merged into its caller: for the small ones in hot loops."""
    return _compile(function, forceinline=True)


def _compile(function: Function, **options: bool) -> Function:
    flags = {"nopython": True, "_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
    dispatcher = _Dispatcher(function, targetoptions=flags | options)
    dispatcher._cache = KernelCache(function, source_digest(function.__module__))
    return cast(Function, dispatcher)


class _Dispatcher(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """numba would compile a kernel again for each constant that it is called with."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)


@cache
def source_digest(module: str) -> str:
    """Of the whole package, whose callees and constants a kernel compiles in, and of `module`."""
    own = Path(sys.modules[module].__file__ or "").read_bytes()
    return hashlib.sha256(_package_digest() + own).hexdigest()[:16]


@cache
def _package_digest() -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(_PACKAGE.rglob("*.py"))))).digest()
