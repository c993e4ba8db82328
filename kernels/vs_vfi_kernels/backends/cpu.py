"""The CPU back end: each kernel becomes one Numba function, which releases the GIL and is cached on disk."""

import hashlib
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from vs_vfi_kernels import kernel as kernel_module
from vs_vfi_kernels.backends import simd, simd_memory
from vs_vfi_kernels.backends.device import Device
from vs_vfi_kernels.backends.disk_cache import enable_disk_cache
from vs_vfi_kernels.kernel import TILE_CONSTANTS, AnyKernel, Binder, Kernel, is_host_function

compile_callbacks: list[Callable[[], None]] = []
"""Called before each kernel that is not in the disk cache is compiled."""

_FLAGS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_CASTS = {"f32": numba.float32, "i32": numba.intp, "index": numba.uintp}
_CASTS["to_pixel"] = numba.njit(inline="always")(lambda value: value)  # Numba casts on store
_lock = threading.Lock()
_functions: dict[AnyKernel, Any] = {}


class CpuDevice(Device):
    name = "cpu"

    def launch(self, kernel: AnyKernel, grid: tuple[int, ...], args: tuple[Any, ...]) -> None:
        _call_compiled(kernel, args)

    def call[**P, R](self, kernel: Kernel[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return _call_compiled(kernel, kernel.order_arguments(args, kwargs))  # type: ignore[no-any-return]


CPU = CpuDevice()

# Freeing one large block raises glibc's mmap and trim thresholds. Otherwise glibc returns each frame's buffers to the
# system, and the page faults on the next frame can cost 20% of the time.
np.empty(30 << 20, np.uint8)


def _call_compiled(kernel: AnyKernel, args: tuple[Any, ...]) -> Any:
    function = _functions.get(kernel) or _build_function(kernel)
    return function(*[np.float32(arg) if isinstance(arg, float) else arg for arg in args])


def _build_function(kernel: AnyKernel) -> Any:
    with _lock:
        if kernel not in _functions:
            _functions[kernel] = _create_dispatcher(kernel)
        return _functions[kernel]


def create_binder(kernel: AnyKernel) -> Binder:
    """Return a binder with the CPU's intrinsics, sized for the tile shape of `kernel`."""
    constants = dict(kernel.constants)
    tile_intrinsics = simd_memory.create_tile_intrinsics(*(constants.get(name, 1) for name in TILE_CONSTANTS))
    intrinsics = _CASTS | simd.INTRINSICS | simd_memory.PATCH_INTRINSICS | tile_intrinsics
    return Binder(intrinsics, constants, partial(_jit_compile, forceinline=True, no_cpython_wrapper=True))


def _create_dispatcher(kernel: AnyKernel) -> Any:
    binder = create_binder(kernel)
    function = binder.bind(kernel.function)
    # Numba invalidates its cache only when the function's own file changes, so put the other files in the name.
    files = binder.files | {__file__, kernel_module.__file__, simd.__file__, simd_memory.__file__}
    digest = hashlib.sha256(repr((kernel.constants, sorted(map(_get_file_digest, files)))).encode())
    function.__qualname__ += "_" + digest.hexdigest()[:12]
    dispatcher = _jit_compile(function, nogil=True)
    enable_disk_cache(dispatcher)
    return dispatcher


def _jit_compile(function: Callable[..., Any], **flags: bool) -> Any:
    # Reference counting adds a third to the run time, and only host functions allocate.
    return numba.njit(_nrt=is_host_function(function), **_FLAGS, **flags)(function)


@cache
def _get_file_digest(file: str) -> bytes:
    return hashlib.sha256(Path(file).read_bytes()).digest()


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] in list(_functions.values()):
            for callback in compile_callbacks:
                callback()

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
