import errno
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from vs_vfi_kernels.backends import cpu
from vs_vfi_kernels.kernel import Kernel


def double_in_place(out):
    out[0] *= 2


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def run_kernel(dtype=np.float32):
    """Run `double_in_place` with a new dispatcher, as a new process would. Return whether the cache was hit."""
    dispatcher, values = cpu._create_dispatcher(Kernel.specialize(double_in_place)), np.array([21], dtype)
    dispatcher(values)
    assert values[0] == 42
    return bool(dispatcher.stats.cache_hits)


def flip_machine_code_bit(content):
    """Leave the pickle valid: the object code is a long byte string near the start of the file."""
    index = len(content) // 8
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


@pytest.mark.parametrize(
    ("pattern", "corrupt"),
    [
        *((pattern, lambda content: b"") for pattern in ("*.nbi", "*.nbc")),
        *((pattern, lambda content: content[: len(content) // 2]) for pattern in ("*.nbi", "*.nbc")),
        *((pattern, lambda content: bytes(len(content))) for pattern in ("*.nbi", "*.nbc")),
        ("*.nbc", flip_machine_code_bit),
    ],
)
def test_disk_cache_recompiles_and_replaces_corrupt_file(cache_directory, pattern, corrupt):
    run_kernel()
    (path,) = cache_directory.rglob(pattern)
    path.write_bytes(corrupt(path.read_bytes()))
    assert [run_kernel(), run_kernel()] == [False, True]


def test_disk_cache_rejects_code_of_another_signature(cache_directory):
    run_kernel(np.float32)
    run_kernel(np.int32)
    float_path, integer_path = sorted(cache_directory.rglob("*.nbc"))
    integer_path.replace(float_path)
    assert [run_kernel(), run_kernel()] == [False, True]


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EROFS, errno.EACCES])
@pytest.mark.parametrize("has_corrupt_index", [False, True])
def test_disk_cache_is_skipped_when_writes_fail(cache_directory, monkeypatch, error_number, has_corrupt_index):
    def fail_write(self, path):
        raise OSError(error_number, os.strerror(error_number))

    if has_corrupt_index:
        run_kernel()
        next(cache_directory.rglob("*.nbi")).write_bytes(b"")
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", fail_write)
    assert [run_kernel(), run_kernel()] == [False, False]


@pytest.mark.parametrize(("parent", "expected"), [("file", "1"), ("directory", "None")])
def test_cupy_caches_in_memory_only_if_its_directory_is_unwritable(tmp_path, parent, expected):
    (tmp_path / "file").touch()
    code = (
        "import os; from vs_vfi_kernels.backends.disk_cache import configure_cupy_cache; configure_cupy_cache();"
        "import cupy.cuda.compiler; print(os.environ.get('CUPY_CACHE_IN_MEMORY'))"
    )
    environment = os.environ | {"CUPY_CACHE_DIR": str(tmp_path / parent / "cache")}
    environment.pop("CUPY_CACHE_IN_MEMORY", None)
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == expected
