"""Limits how many CtxSyn steps run at once. One can allocate over a gigabyte, which would scale with the threads."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

_GPU_STEP_COUNT = 4
_CORES_PER_STEP = 4  # torch parallelizes each step itself
_MIN_CPU_STEP_COUNT = 2

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


@contextmanager
def limit_concurrency(device: str, is_large: bool) -> Iterator[None]:
    """Block until `device` has capacity for another step. With `is_large`, the limit is halved."""
    with _get_semaphore(device, is_large):
        yield
        if _malloc_trim and device == "cpu":
            _malloc_trim(0)  # otherwise glibc retains the freed memory in this thread's arena


@cache
def _get_semaphore(device: str, is_large: bool) -> threading.Semaphore:
    count = max(torch.get_num_threads() // _CORES_PER_STEP, _MIN_CPU_STEP_COUNT) if device == "cpu" else _GPU_STEP_COUNT
    return threading.Semaphore(count // 2 if is_large else count)
