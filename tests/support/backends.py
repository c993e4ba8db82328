"""Runs a kernel on each back end, with NumPy arrays as arguments and results."""

import numpy as np
import pytest

from vs_vfi_kernels.kernel import Kernel
from vs_vfi_models.devices import resolve_device

BACKEND_NAMES = ["cpu", "cuda-on-host", pytest.param("cuda", marks=pytest.mark.gpu)]


def get_backend(backend):
    if backend != "cuda-on-host":
        return resolve_device(backend)
    from support.host_cuda import HOST_CUDA

    return HOST_CUDA


def run_kernel(backend, kernel, grid, *args, **kwargs):
    """Run a `Kernel` or a kernel function, which may modify any array argument. Return its last argument."""
    device, kernel = get_backend(backend), kernel if isinstance(kernel, Kernel) else Kernel.specialize(kernel)
    args = kernel.order_arguments(args, kwargs)
    with device.stream_scope():
        device_args = _move_to_device(backend, args)
        device.run(kernel, grid, *device_args)
        for arg, device_arg in zip(args, device_args, strict=True):
            if device_arg is not arg:
                arg[...] = device_arg.get()
    return args[-1]


def call_host_function(backend, function, *args):
    """Call a host function, and return the arrays of its result."""
    device = get_backend(backend)
    with device.stream_scope():
        return [
            array.get() if backend == "cuda" else array
            for array in device.call(Kernel.specialize(function), *_move_to_device(backend, args))
        ]


def _move_to_device(backend, args):
    if backend != "cuda":
        return args
    import cupy

    return [cupy.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
