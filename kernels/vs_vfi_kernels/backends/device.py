"""The interface of a back end, against which the host code of every model is written."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vs_vfi_kernels.dsl import Array
from vs_vfi_kernels.kernel import AnyKernel, Kernel, is_host_function


class Device(ABC):
    """The default methods keep arrays in host memory."""

    name: str  # the torch device string

    def run[**P](self, kernel: Kernel[P, None], grid: tuple[int, ...], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Run a kernel function. `grid` ends with the row count and the column count of its outer loops.

        Each argument is an array on this device, an int, a float or a struct.
        """
        self.launch(kernel, grid, kernel.order_arguments(args, kwargs))

    def call[**P, R](self, kernel: Kernel[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call a host function and return its result."""
        return _create_launcher(self, kernel)(*args, **kwargs)  # type: ignore[no-any-return]

    @abstractmethod
    def launch(self, kernel: AnyKernel, grid: tuple[int, ...], args: tuple[Any, ...]) -> None:
        """The back end's implementation of `run`."""

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
        return np.empty(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
        return np.zeros(shape, dtype)

    def upload(self, source: NDArray[Any], target: Array) -> None:
        """Copy a host plane to `target`, which may be a slice of a device array. float16 becomes float32."""
        target[...] = source

    def download(self, source: Array, target: NDArray[Any]) -> None:
        """Copy a device plane to the host. `target` is complete when the enclosing `stream_scope()` exits."""
        target[...] = source

    @contextmanager
    def stream_scope(self) -> Iterator[None]:
        """Enclose one step of a model. After the scope exits, any thread may use the step's results."""
        yield


@cache
def _create_launcher(device: Device, kernel: AnyKernel) -> Callable[..., Any]:
    """Return a Python function that launches a kernel function, or a copy of a host function that calls launchers."""

    def launch(*args: Any, **kwargs: Any) -> None:
        args = kernel.order_arguments(args, kwargs)
        device.launch(kernel, (1, *args[-1].shape), args)

    if not is_host_function(kernel.function):
        return launch
    function: Any = kernel.function
    namespace = function.__globals__ | dict(kernel.constants) | {"empty": device.empty, "zeros": device.zeros}
    for name in function.__code__.co_names:
        if isinstance(callee := namespace.get(name), FunctionType):
            namespace[name] = _create_launcher(device, kernel.specialize_callee(callee))
    return FunctionType(function.__code__, namespace)
