"""The DSL's structs on CUDA: a `NamedTuple` of 2 to 4 integers becomes the built-in `int2`, `int3` or `int4`.

`cupyx.jit` cannot pass its own tuples to a function.
"""

from functools import cache
from types import MethodType
from typing import Any

import numpy as np
from cupyx.jit import _cuda_types
from cupyx.jit._internal_types import Data
from numpy.typing import NDArray

_MEMBERS = "xyzw"
_DTYPES = {count: np.dtype([(member, np.int32) for member in _MEMBERS[:count]]) for count in (2, 3, 4)}


class _StructType(_cuda_types.TypeBase):  # type: ignore[misc]
    def __init__(self, struct: Any) -> None:
        self._struct = struct
        # The transpiler evaluates `value.field` by calling the method `field` of the value's type.
        for field, member in zip(struct._fields, _DTYPES[len(struct._fields)].names or (), strict=True):
            setattr(self, field, MethodType(_read_member, member))

    def __str__(self) -> str:
        return f"int{len(self._struct._fields)}"

    def _instantiate(self, environment: Any, *args: Any, **kwargs: Any) -> Any:
        """Transpile a call of the struct's constructor."""
        values = ", ".join(Data.init(value, environment).code for value in self._struct(*args, **kwargs))
        return Data(f"make_{self}({values})", self)


def _read_member(member: str, instance: Any) -> Any:
    return Data(f"{instance.code}.{member}", _cuda_types.Scalar(np.int32))


@cache
def get_struct_type(struct: type) -> Any:
    """Return the `cupyx.jit` type of a struct class. The transpiler compares these by identity."""
    return _StructType(struct)


def pack_struct(value: tuple[int, ...]) -> NDArray[np.void]:
    """Return a structured array of size 1, which CuPy passes to a kernel by value."""
    return np.array(value, np.int32).view(_DTYPES[len(value)])
