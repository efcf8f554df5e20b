"""How kernels are compiled and cached."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from driftline\.((?:kernels|learners|drift|engine)\.[\w.]+) import", re.M)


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
    dispatcher = numba.njit(
        function, cache=True, _nrt=False, no_cfunc_wrapper=True, error_model="numpy", **options
    )
    # numba watches only the file that defines a kernel, and would keep stale callees.
    stamp = source_digest(function.__module__), numba.config.BOUNDSCHECK
    dispatcher._cache._cache_file._source_stamp = stamp
    return cast(Function, dispatcher)


@cache
def source_digest(module: str) -> str:
    """A digest of a module's source, and of the kernel modules that it imports."""
    return _file_digest(Path(sys.modules[module].__file__ or ""))


@cache
def _file_digest(path: Path) -> str:
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for name in _IMPORT.findall(source):
        imported = _PACKAGE.joinpath(*name.decode().split(".")).with_suffix(".py")
        digest.update(_file_digest(imported).encode())
    return digest.hexdigest()[:16]
