"""Kernel specialization, and the binding of a kernel function's globals to a back end."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from types import FunctionType
from typing import Any, cast

import numpy as np

from vs_vfi_kernels import dsl

TILE_CONSTANTS = ("TILE_PLANES", "TILE_HEIGHT", "TILE_WIDTH")
"""Valid for every kernel: the CPU back end reads them to size its vectors, even if the function does not."""


@dataclass(frozen=True, eq=False)
class Kernel[**Params, Result]:
    """A kernel function or a host function, with values for some of its constants.

    The type parameters let a type checker verify the arguments of `Device.run` and `Device.call`.
    """

    function: Callable[Params, Result]
    constants: tuple[tuple[str, float], ...] = ()

    @staticmethod
    def specialize[**P, R](function: Callable[P, R], **constants: float) -> "Kernel[P, R]":
        """Return the same object for equal arguments, because the back ends look kernels up by identity."""
        return cast("Kernel[P, R]", _specialize(function, **constants))

    def specialize_callee[**P, R](self, callee: Callable[P, R]) -> "Kernel[P, R]":
        """Return the kernel of `callee`, which this host function calls, with the constants that `callee` reads."""
        known = find_constant_names(callee)
        return Kernel.specialize(callee, **{name: value for name, value in self.constants if name in known})

    def order_arguments(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        """Return `args` and `kwargs` as positional arguments of the function."""
        if not kwargs:
            return args
        # `Signature.bind` would add 1 to 2% to the time that `blocks` takes to render a small frame.
        names = self._parameter_names[len(args) :]
        if kwargs.keys() != set(names):
            raise TypeError(f"{self.function.__name__} expects the keyword arguments {names}, but got {tuple(kwargs)}.")
        return (*args, *[kwargs[name] for name in names])

    @cached_property
    def _parameter_names(self) -> tuple[str, ...]:
        return tuple(inspect.signature(self.function).parameters)


type AnyKernel = Kernel[..., Any]


@cache
def _specialize(function: Callable[..., Any], **constants: float) -> AnyKernel:
    known = find_constant_names(function)
    if unknown := constants.keys() - known:
        raise ValueError(
            f"Kernel.specialize: {function.__name__} has no constant {', '.join(sorted(unknown))}. "
            f"Use {', '.join(sorted(known))}."
        )
    return Kernel(function, tuple(constants.items()))


@cache
def find_constant_names(function: Callable[..., Any]) -> frozenset[str]:
    """Return `TILE_CONSTANTS` and the upper-case globals that `function` reads, directly or through its callees."""
    names = set(TILE_CONSTANTS)
    for name in function.__globals__.keys() & function.__code__.co_names:
        if isinstance(value := function.__globals__[name], FunctionType):
            names |= find_constant_names(value)
        elif name.isupper():
            names.add(name)
    return frozenset(names)


def is_host_function(function: object) -> bool:
    return hasattr(function, "is_host_function")


class Binder:
    """Copies a function and its callees, replacing the DSL's definitions with a back end's `intrinsics`.

    `constants` are the kernel's; a name in both mappings takes its value from `intrinsics`. `compile_callee` is applied
    to each copied callee, and `convert_struct` to each `NamedTuple` class that a function constructs.
    """

    def __init__(
        self,
        intrinsics: Mapping[str, Any],
        constants: Mapping[str, float],
        compile_callee: Callable[[FunctionType], Any],
        convert_struct: Callable[[type], Any] = lambda struct: struct,
    ) -> None:
        if unknown := intrinsics.keys() - vars(dsl).keys():
            raise ValueError(f"Binder: the DSL does not define {', '.join(sorted(unknown))}.")
        self._intrinsics = {**constants, **intrinsics}
        self._compile_callee = compile_callee
        self._convert_struct = convert_struct
        self._callees: dict[FunctionType, Any] = {}
        self.files = {dsl.__file__}

    def bind(self, function: Any) -> FunctionType:
        code = function.__code__
        self.files.add(code.co_filename)
        used = [name for name in code.co_names if name in function.__globals__]
        names = {name: self._resolve_global(name, function.__globals__[name]) for name in used}
        code = code.replace(co_consts=_to_float32(code.co_consts))
        bound = FunctionType(code, {"__name__": function.__module__, **names}, function.__name__)
        vars(bound).update(vars(function))
        return bound

    def _resolve_global(self, name: str, value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, tuple):
            return self._convert_struct(value)
        if name in self._intrinsics or not isinstance(value, FunctionType):
            return _to_float32(self._intrinsics.get(name, value))
        if value not in self._callees:
            self._callees[value] = self._compile_callee(self.bind(value))
        return self._callees[value]


def _to_float32(constant: Any) -> Any:
    """Convert floats to float32. With Python floats, Numba would compute in double precision."""
    if type(constant) is tuple:
        return tuple(_to_float32(item) for item in constant)
    return np.float32(constant) if type(constant) is float else constant
