"""Resolves the `device=` setting, which every model has, to a kernel back end."""

import logging
import multiprocessing
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache

from vs_vfi_kernels.backends.device import Device
from vs_vfi_models.devices.cuda_support import find_cuda_error, find_installation_error
from vs_vfi_models.errors import DeviceError, DeviceMemoryError, InvalidArgumentError


def resolve_device_name(name: str, requires_torch: bool = False) -> str:
    """Return "cpu" or "cuda:N" for a `device=` value. Raise DeviceError if it names an unusable device.

    "auto" selects GPU 0 if CuPy works on it and, with `requires_torch`, torch does too.
    """
    if not isinstance(name, str) or not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InvalidArgumentError(f'device={name!r} is not a device. Use "auto", "cpu", "cuda" or "cuda:N".')
    if name == "cpu" or (name == "auto" and find_installation_error()):
        return "cpu"
    index = int(name.partition(":")[2] or 0)
    if (error := find_cuda_error(index, requires_torch)) is None:
        return f"cuda:{index}"
    if name != "auto":
        raise DeviceError(f'device="{name}" cannot be used: {error}, or use device="cpu".')
    _log_cpu_fallback(error)
    return "cpu"


def resolve_device_name_in_subprocess(name: str, requires_torch: bool = False) -> str:
    """`resolve_device_name` for a process that will fork, and so must not initialize CUDA yet."""
    if name == "cpu" or find_installation_error():  # decided without CUDA
        return resolve_device_name(name, requires_torch)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(resolve_device_name, name, requires_torch).result()


@cache  # once for each error
def _log_cpu_fallback(error: str) -> None:
    logging.getLogger(__name__).warning('device="auto" selects the CPU: %s, or use device="cpu".', error)


def check_device(name: str, requires_torch: bool = False) -> None:
    """Raise as `resolve_device_name` does, but do not initialize CUDA for "auto"."""
    if name != "auto":
        resolve_device_name(name, requires_torch)


def resolve_device(name: str, requires_torch: bool = False) -> Device:
    """Return the back end of the device that `resolve_device_name` selects."""
    name = resolve_device_name(name, requires_torch)
    if name == "cpu":
        from vs_vfi_kernels.backends.cpu import CPU

        return CPU
    return _get_cuda_device(int(name.removeprefix("cuda:")))


@cache
def _get_cuda_device(index: int) -> Device:
    from vs_vfi_kernels.backends.cuda import CudaDevice

    return CudaDevice(index)


@contextmanager
def working_on(name: str, memory_setting: str = "", requires_torch: bool = False) -> Iterator[Device]:
    """Run one step of a model on its own stream of the device `name`.

    An out-of-memory error on a GPU becomes a DeviceMemoryError, which advises lowering the model's `memory_setting`.
    """
    device = resolve_device(name, requires_torch)
    try:
        with device.stream_scope():
            yield device
    except (MemoryError, RuntimeError) as error:
        if device.name == "cpu" or type(error).__name__ != "OutOfMemoryError":  # CuPy's and torch's name for it
            raise
        settings = f"{memory_setting} or core.num_threads" if memory_setting else "core.num_threads"
        raise DeviceMemoryError(
            f'{device.name} ran out of memory. Lower {settings} (the number of frames in flight), or use device="cpu".'
        ) from error
