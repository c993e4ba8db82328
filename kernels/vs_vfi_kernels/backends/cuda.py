"""The CUDA back end: `cupyx.jit` transpiles a kernel function, with one thread per iteration of its outer loops."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import cupy
import cupyx
import numpy as np
from cupy._core.core import compile_with_cache
from cupy.cuda import runtime
from cupyx import jit
from cupyx.jit import _compile, _cuda_types
from numpy.typing import DTypeLike, NDArray

from vs_vfi_kernels.backends.cuda_struct import get_struct_type, pack_struct
from vs_vfi_kernels.backends.device import Device
from vs_vfi_kernels.dsl import Array, ceil_div, i32
from vs_vfi_kernels.kernel import AnyKernel, Binder

warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental")  # users cannot act on it

THREAD_BLOCK_SHAPE = (32, 4)  # threads: columns, rows


def _first_row() -> Any:
    return i32(jit.blockIdx.y * jit.blockDim.y + jit.threadIdx.y)


def _row_step() -> Any:
    return i32(jit.gridDim.y * jit.blockDim.y)


def _first_column() -> Any:
    return i32(jit.blockIdx.x * jit.blockDim.x + jit.threadIdx.x)


def _column_step() -> Any:
    return i32(jit.gridDim.x * jit.blockDim.x)


def _atomic_add(array: Array, offset: int, value: int) -> None:
    jit.atomic_add(array, offset, value)


def _atomic_max(array: Array, offset: int, value: int) -> None:
    jit.atomic_max(array, offset, value)


_device_function = jit.rawkernel(device=True)
_INTRINSICS = {
    **{
        function.__name__.lstrip("_"): _device_function(function)
        for function in (_first_row, _row_step, _first_column, _column_step, _atomic_add, _atomic_max)
    },
    "floor": cupy.floor,
    "sqrt": cupy.sqrt,
    "log": cupy.log,
    "absolute": cupy.abs,
    "minimum": cupy.fmin,
    "maximum": cupy.fmax,
    "TILE_PLANES": 1,
    "TILE_HEIGHT": 1,
    "TILE_WIDTH": 1,
}


type Signature = tuple[tuple[np.dtype[Any], int, bool, bool] | type, ...]
"""Per argument: a 32-bit scalar type, a struct class, or an array's (dtype, ndim, contiguous, 32-bit indices)."""

_SCALAR_TYPES: dict[type, type] = {int: np.int32, float: np.float32, np.float64: np.float32}


def _get_argument_key(arg: Any) -> tuple[np.dtype[Any], int, bool, bool] | type:
    if isinstance(arg, tuple):
        return type(arg)
    return _SCALAR_TYPES.get(type(arg)) or (arg.dtype, arg.ndim, arg.flags.c_contiguous, arg.nbytes < 1 << 31)


def get_signature(args: Sequence[Any]) -> Signature:
    return tuple([_get_argument_key(arg) for arg in args])


def get_argument_types(signature: Signature) -> list[Any]:
    """Return the `cupyx.jit` type of each argument."""
    return [_get_jit_type(key) for key in signature]


def _get_jit_type(key: Any) -> Any:
    if isinstance(key, tuple):
        return _cuda_types.CArray(*key)
    return get_struct_type(key) if issubclass(key, tuple) else _cuda_types.Scalar(key)


def pack_argument(arg: Any) -> Any:
    """Convert a scalar or a struct to the NumPy value that CuPy passes by value. Return an array unchanged."""
    if isinstance(arg, tuple):
        return pack_struct(arg)
    scalar_type = _SCALAR_TYPES.get(type(arg))
    return scalar_type(arg) if scalar_type else arg


def create_binder(kernel: AnyKernel, sample_type: type) -> Binder:
    """Return a binder with CUDA's intrinsics. `sample_type` is the scalar type of the kernel's last argument."""
    return Binder(_INTRINSICS | {"to_pixel": sample_type}, dict(kernel.constants), _device_function, get_struct_type)


def transpile_kernel(kernel: AnyKernel, signature: Signature) -> Any:
    """Return the CUDA source of `kernel`. `jit.rawkernel` would infer the argument types again at each launch."""
    argument_types = get_argument_types(signature)
    function = create_binder(kernel, argument_types[-1].dtype.type).bind(kernel.function)
    return _compile.transpile(function, ['extern "C"', "__global__"], "cuda", argument_types, _cuda_types.void)


def get_grid_shape(grid: tuple[int, ...]) -> tuple[int, int]:
    return ceil_div(grid[-1], THREAD_BLOCK_SHAPE[0]), ceil_div(grid[-2], THREAD_BLOCK_SHAPE[1])


@dataclass
class _StreamSlot:
    """A stream that serves one step at a time, and the pinned buffers to keep until it is synchronized."""

    stream: Any
    uploads: list[NDArray[Any]] = field(default_factory=list)
    downloads: list[tuple[NDArray[Any], NDArray[Any]]] = field(default_factory=list)


_current_slot: ContextVar[_StreamSlot] = ContextVar("stream_slot")


class CudaDevice(Device):
    """Each step of a model runs on its own stream, so that the work of several threads overlaps."""

    def __init__(self, device_index: int) -> None:
        self.name = f"cuda:{device_index}"
        self._device_index = device_index
        self._functions: dict[tuple[AnyKernel, Signature], Any] = {}
        self._compile_lock = threading.Lock()
        # A pool, not a thread-local: Python may discard a native thread's state between callbacks.
        self._idle_slots: list[_StreamSlot] = []

    def launch(self, kernel: AnyKernel, grid: tuple[int, ...], args: tuple[Any, ...]) -> None:
        signature = get_signature(args)
        function = self._functions.get((kernel, signature)) or self._compile(kernel, signature)
        function(get_grid_shape(grid), THREAD_BLOCK_SHAPE, tuple([pack_argument(arg) for arg in args]))

    def _compile(self, kernel: AnyKernel, signature: Signature) -> Any:
        with self._compile_lock:
            if (kernel, signature) not in self._functions:
                source = transpile_kernel(kernel, signature)
                module = compile_with_cache(source.code, source.options)
                self._functions[kernel, signature] = module.get_function(source.func_name)
            return self._functions[kernel, signature]

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
        return cupy.ndarray(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
        return cupy.zeros(shape, dtype)

    def upload(self, source: NDArray[Any], target: Array) -> None:
        pinned = cupyx.empty_pinned(target.shape, target.dtype)
        pinned[...] = source
        _current_slot.get().uploads.append(pinned)
        _copy_plane(target.data.ptr, target, pinned.ctypes.data, pinned)

    def download(self, source: Array, target: NDArray[Any]) -> None:
        pinned = cupyx.empty_pinned(source.shape, source.dtype)
        _current_slot.get().downloads.append((pinned, target))
        _copy_plane(pinned.ctypes.data, pinned, source.data.ptr, source)

    @contextmanager
    def stream_scope(self) -> Iterator[None]:
        with cupy.cuda.Device(self._device_index):
            slot = self._acquire_slot()
            token = _current_slot.set(slot)
            try:
                with slot.stream:
                    yield
            finally:
                _current_slot.reset(token)
                slot.stream.synchronize()
                downloads, slot.downloads, slot.uploads = slot.downloads, [], []
                self._idle_slots.append(slot)
        for pinned, target in downloads:
            target[...] = pinned

    def _acquire_slot(self) -> _StreamSlot:
        try:
            return self._idle_slots.pop()
        except IndexError:
            return _StreamSlot(cupy.cuda.Stream(non_blocking=True))


def _copy_plane(target_address: int, target: Array, source_address: int, source: Array) -> None:
    row_count, row_bytes = source.shape[0], source.shape[1] * source.itemsize
    # An array with a single row may report any row stride.
    target_pitch, source_pitch = max(target.strides[0], row_bytes), max(source.strides[0], row_bytes)
    stream = _current_slot.get().stream.ptr
    runtime.memcpy2DAsync(
        target_address, target_pitch, source_address, source_pitch, row_bytes, row_count, runtime.memcpyDefault, stream
    )
