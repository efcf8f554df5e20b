"""Compiled kernels on disk.

numba's own scheme watches only the file that defines a kernel, and so keeps stale callees. It also
numbers its files through a shared index, so that workers which start together can load each
other's code for the wrong types. Here a file's name says all that its content depends on.
"""

import hashlib
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile


class _Files(IndexDataCacheFile):  # type: ignore[misc]
    def __init__(self, folder: str, kernel: str, sources: str) -> None:
        super().__init__(folder, kernel, sources)
        self._kernel, self._current = kernel, f"{kernel}.{sources}."

    def load(self, key: Any) -> Any:
        try:
            return self._load_data(self._name(key))
        except FileNotFoundError:
            return None

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), data)
        for old in Path(self._cache_path).glob(f"{self._kernel}.*.nbc"):
            if not old.name.startswith(self._current):
                old.unlink(missing_ok=True)

    def _name(self, key: Any) -> str:
        built_for = repr((key, numba.__version__, numba.config.BOUNDSCHECK)).encode()
        return f"{self._current}{hashlib.sha256(built_for).hexdigest()[:16]}.nbc"


class KernelCache(FunctionCache):  # type: ignore[misc]
    """It lies beside the source, or in the user's cache folder if that is read-only."""

    def __init__(self, function: Any, sources: str) -> None:
        super().__init__(function)
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, sources)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Without numba's refresh of its registries, which a warm start has no use for."""
        return self._load_overload(signature, context)
