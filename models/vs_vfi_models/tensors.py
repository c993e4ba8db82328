"""Interoperation of the kernels' arrays and torch's tensors, which share memory and a CUDA stream."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from math import prod

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from vs_vfi_kernels.backends.device import Device
from vs_vfi_kernels.dsl import Array
from vs_vfi_models.devices import working_on


@contextmanager
def inferring_on(name: str, memory_setting: str = "") -> Iterator[Device]:
    """Enter `working_on` and inference mode, with torch on the kernels' stream. `device.name` is a torch device."""
    with working_on(name, memory_setting, requires_torch=True) as device, torch.inference_mode():
        on_gpu = device.name != "cpu"
        with torch.cuda.stream(torch.cuda.ExternalStream(_get_cupy_stream(), device.name)) if on_gpu else nullcontext():
            yield device


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 natively. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def get_inference_dtype(device: str) -> torch.dtype:
    """Return the fastest dtype on `device`, for a network that computes in its weights' dtype."""
    if device != "cpu":
        return torch.float16
    return torch.bfloat16 if has_bfloat16(torch.device(device)) else torch.float32


def create_autocast(device: torch.device) -> torch.autocast:
    """Return a bfloat16 autocast context, which is disabled unless `device` supports that dtype natively."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def allocate_large_tensor(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Return `torch.empty`. On the CPU, NumPy allocates it: its huge pages make the first writes much faster."""
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    return torch.from_numpy(np.empty(prod(shape) * dtype.itemsize, np.uint8)).view(dtype).view(shape)


def as_tensor(array: Array) -> torch.Tensor:
    """Return a view of a NumPy or CuPy array."""
    return from_dlpack(array)


def as_array(tensor: torch.Tensor) -> Array:
    """Return `tensor` as a NumPy or CuPy array for a kernel. It is copied only if it is not contiguous."""
    tensor = tensor.detach().contiguous()
    if not tensor.is_cuda:
        return tensor.numpy()
    import cupy

    return cupy.from_dlpack(tensor)


def _get_cupy_stream() -> int:
    import cupy

    return int(cupy.cuda.get_current_stream().ptr)
