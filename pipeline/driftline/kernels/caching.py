"""Compiled kernels on disk.

numba's own scheme watches only the file that defines a kernel, and so keeps stale callees. It also
numbers its files through a shared index, so that workers which start together can load each
other's code for the wrong types. Its supported hook, `NUMBA_CACHE_LOCATOR_CLASSES`, would keep
that index, and would change the cache of every other user of numba in the process. Here a file's
name says all that its content depends on.

numba also passes over a folder that it cannot write to, and fails if that leaves none. Here such
a folder is still read, as an image's is, and kernels that cannot be saved stay in memory.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching


class _Locator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Accepts any function: `_Files` chooses the folder."""

    def ensure_cache_path(self) -> None:
        pass


class _Implementation(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


def _folders(function: Any) -> Iterator[tuple[str, bool]]:
    """numba's folders, up to the first that can be written, and whether each one can."""
    chosen = [caching.UserProvidedCacheLocator] if numba.config.CACHE_DIR else []
    for kind in *chosen, caching.InTreeCacheLocator, caching.UserWideCacheLocator:
        locator = kind(function, function.__code__.co_filename)
        try:
            locator.ensure_cache_path()
        except OSError:
            yield locator.get_cache_path(), False
        else:
            yield locator.get_cache_path(), True
            return


def can_save_kernels() -> bool:
    return any(writable for _, writable in _folders(can_save_kernels))


class _Files:
    """One kernel's files, in the place of numba's index."""

    def __init__(self, function: Any, kernel: str, sources: str) -> None:
        self._function, self._kernel, self._current = function, kernel, f"{kernel}.{sources}."

    def load(self, key: Any) -> Any:
        for folder, _ in _folders(self._function):
            with suppress(OSError):
                return self._in(folder)._load_data(self._name(key))
        return None

    def save(self, key: Any, data: Any) -> None:
        *_, (folder, _) = _folders(self._function)
        with suppress(OSError):  # a read-only or full disk costs only the next start's time
            self._in(folder)._save_data(self._name(key), data)
            for old in Path(folder).glob(f"{self._kernel}.*.nbc"):
                if not old.name.startswith(self._current):
                    old.unlink(missing_ok=True)

    def _in(self, folder: str) -> Any:
        return caching.IndexDataCacheFile(folder, self._kernel, None)

    def _name(self, key: Any) -> str:
        built_for = repr((key, numba.__version__, numba.config.BOUNDSCHECK)).encode()
        return f"{self._current}{hashlib.sha256(built_for).hexdigest()[:16]}.nbc"


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """It lies in `NUMBA_CACHE_DIR`, or else beside the source, or else in the user's cache."""

    _impl_class = _Implementation

    def __init__(self, function: Any, sources: str) -> None:
        super().__init__(function)
        self._cache_file = _Files(function, self._impl.filename_base, sources)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Without numba's refresh of its registries, which a warm start has no use for."""
        return self._load_overload(signature, context)
