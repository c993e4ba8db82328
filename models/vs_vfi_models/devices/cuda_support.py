"""Checks whether a GPU can run the kernels (CuPy) and the networks (torch). The checks initialize CUDA."""

import ctypes
import sys
from functools import cache
from importlib.util import find_spec

_MIN_COMPUTE_CAPABILITY = 75  # CUDA 13 compiles for nothing older


@cache
def find_installation_error() -> str | None:
    """Return the missing component and the remedy, or None. Much faster than importing CuPy."""
    if find_spec("cupy") is None:
        return "CuPy is missing. Install vs-vfi with its `cuda` extra"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver. Install one for CUDA 13"
    return None


@cache
def find_cuda_error(index: int, requires_torch: bool) -> str | None:
    """Return why GPU `index` is unusable and the remedy, or None if it is usable."""
    if requires_torch:
        return find_cuda_error(index, False) or _find_torch_error(index)
    return find_installation_error() or _find_cupy_error(index)


def _find_cupy_error(index: int) -> str | None:
    from vs_vfi_kernels.backends.disk_cache import configure_cupy_cache

    configure_cupy_cache()
    minimum = f"sm_{_MIN_COMPUTE_CAPABILITY} (GeForce GTX 16 or RTX 20 series)"
    try:
        import cupy

        count = cupy.cuda.runtime.getDeviceCount()
        if index >= count:
            return f"this machine has {count} GPU(s), numbered from 0. Name one of them"
        with cupy.cuda.Device(index) as device:
            if int(device.compute_capability) < _MIN_COMPUTE_CAPABILITY:
                return f"GPU {index} is sm_{device.compute_capability}, and CUDA 13 requires {minimum}. Use a newer GPU"
            (cupy.zeros(1) + 1).get()  # requires NVRTC, as every kernel does
    except Exception as error:  # CuPy's exceptions have no common base class
        return (
            f"CuPy cannot run on GPU {index} ({error}). It must be {minimum} or newer. "
            "Install a driver for CUDA 13 and the `cuda` extra"
        )
    return None


def _find_torch_error(index: int) -> str | None:
    import torch

    remedy = "Install a CUDA 13 build of torch"
    if torch.version.cuda is None:
        return f"this model requires torch, and torch {torch.__version__} was built without CUDA. {remedy}"
    try:
        ones = torch.ones(1, 1, 1, 1, device=f"cuda:{index}")
        torch.nn.functional.conv2d(ones, ones).item()  # requires cuDNN and kernels for this architecture
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]  # the other lines are debugging advice
        return f"torch {torch.__version__} cannot run on GPU {index} ({reason}). {remedy}"
    return None
