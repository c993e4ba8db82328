"""Fault-tolerant caches of compiled kernels: a corrupt entry is recompiled, and an unwritable cache is skipped."""

import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


def configure_cupy_cache() -> None:
    """Make CuPy cache in memory if its cache directory is unwritable. Call this before importing CuPy.

    CuPy verifies its own entries, but raises if it cannot write one.
    """
    directory = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache"))
    try:
        directory = directory.expanduser()
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(b"0")  # fails on a full disk
    except (OSError, RuntimeError):  # RuntimeError: no home directory
        # CuPy creates the directory on import even if it will not use it, so name one that exists.
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR=str(Path(__file__).parent))


def enable_disk_cache(dispatcher: Any) -> None:
    """Replace `dispatcher.enable_caching()`. Without a writable cache directory, `dispatcher` stays uncached."""
    with suppress(RuntimeError):
        dispatcher._cache = _FaultTolerantCache(dispatcher.py_func)


class _FaultTolerantCache(FunctionCache):  # type: ignore[misc]
    """Catches `Exception`, because unpickling corrupt bytes can raise any type."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _VerifiedCacheFile(self._cache_file)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()  # saving reads the index first, so a corrupt index must be reset
            return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compile_result)


class _VerifiedCacheFile:
    """Wraps Numba's `IndexDataCacheFile` to store each entry with its key and a checksum.

    Numba would execute corrupt machine code. It also writes the index before the data file, so after a failed or
    concurrent write the index can point to the code of another signature.
    """

    def __init__(self, cache_file: Any) -> None:
        self._cache_file = cache_file

    def flush(self) -> None:
        self._cache_file.flush()

    def save(self, key: Any, data: Any) -> None:
        payload = dumps((key, data))
        self._cache_file.save(key, (hashlib.sha256(payload).digest(), payload))

    def load(self, key: Any) -> Any:
        """Return the data saved under `key`, or None if it is missing or fails verification."""
        if (entry := self._cache_file.load(key)) is None:
            return None
        checksum, payload = entry
        if hashlib.sha256(payload).digest() != checksum:
            return None
        stored_key, data = pickle.loads(payload)
        return data if stored_key == key else None
