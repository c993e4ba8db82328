"""The kernel DSL: each intrinsic is defined here by its result for one pixel in one thread.

The CUDA back end compiles these definitions unchanged. The CPU back end replaces those that access pixels with SIMD
versions that cover a whole patch or tile, so a kernel function must treat their results as opaque numbers.

A kernel function writes to its last argument, and uses the subset of Python that Numba and `cupyx.jit` share:

- Its outer loops run from `first_row()` by `row_step()` and from `first_column()` by `column_step()`.
- A float literal is float32. Integers do not mix with floats: convert with `f32`, `i32` and `floor_to_int`.
- `.shape` is unsigned on CUDA: wrap it in `i32`.
- A plain tuple can be returned and unpacked, but not passed, indexed by a variable or selected by a condition.
- A struct is a `NamedTuple` of 2 to 4 integers. It can be constructed, passed and read by field name, but not unpacked.
- A conditional expression cannot test a constant; an `if` statement can.
- No `np.*`, `abs`, chained comparison, annotated assignment or default argument, and no C++ keyword as a name.
  Calls to other functions are positional.
- Every upper-case global is a constant, which `Kernel.specialize` can override.

A `host_function` allocates arrays and calls kernel functions in sequence, with positional or keyword arguments. On the
CPU it is compiled together with them, because each call from Python contends for the GIL. On CUDA it runs as plain
Python and launches each kernel on a grid of the shape of its last argument. It may use anything that Numba supports,
but may read array elements only if it never runs on CUDA.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

type Array = Any
"""A C-contiguous NumPy or CuPy array."""

type Vector = Any
"""One number for each pixel of a patch (integers) or tile (float32) on the CPU; a scalar on CUDA."""

f32: Any = np.float32
i32: Any = np.int32  # pointer-sized on the CPU
index: Any = np.int32  # unsigned on the CPU, where the check for a negative index prevents vectorization
to_pixel: Any = np.float32  # the cast to the sample type of the kernel's last argument
floor: Any = np.floor
sqrt: Any = np.sqrt
log: Any = np.log
absolute: Any = np.abs
minimum: Any = np.fmin  # for floats and vectors; use the built-in `min` for integers
maximum: Any = np.fmax
empty: Any = np.empty  # in host functions; takes a shape, and f32, int32 or uint8
zeros: Any = np.zeros
int32: Any = np.int32
uint8: Any = np.uint8

PATCH_SIZE = 8  # the side of a matching patch, in samples
PATCH_STEP = 1  # the side of the square that one `load_patch` call returns: `PATCH_SIZE` on the CPU
TILE_PLANES, TILE_HEIGHT, TILE_WIDTH = 1, 1, 1  # the extent of one tile intrinsic; always 1 on CUDA
MAX_ROW_READ = 16  # a tile intrinsic may read this many samples of a row, whatever `TILE_WIDTH` is


class ActiveArea(NamedTuple):
    """The rectangle of a plane inside its letterbox, in that plane's samples. `bottom` and `right` are exclusive."""

    top: int
    left: int
    bottom: int
    right: int

    def union(self, area: "ActiveArea") -> "ActiveArea":
        """Return the bounding rectangle of both areas. Not available in compiled code."""
        if self == area:
            return self
        return ActiveArea(*map(min, self[:2], area[:2]), *map(max, self[2:], area[2:]))


def host_function[Function: Callable[..., Any]](function: Function) -> Function:
    function.is_host_function = True  # type: ignore[attr-defined]
    return function


@host_function
def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def first_row() -> int:
    return 0


def row_step() -> int:
    return 1


def first_column() -> int:
    return 0


def column_step() -> int:
    return 1


def floor_to_int(value: float) -> Any:
    """Round down. For NaN and out-of-range values the result is arbitrary, so the caller must clamp it."""
    return i32(floor(value))


def clamp(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)


def clip(value: Vector, low: float, high: float) -> Vector:
    return minimum(maximum(value, low), high)


def count_trailing_zeros(bits: int) -> int:
    """Return the index of the lowest set bit. `bits` must not be 0."""
    bit_index = 0
    while not (bits >> bit_index) & 1:
        bit_index += 1
    return bit_index


def atomic_add(array: Array, offset: int, value: int) -> None:
    """Atomically add `value` to `array[offset]`, in a 1D integer array."""
    array[offset] += value


def atomic_max(array: Array, offset: int, value: int) -> None:
    """Atomically raise `array[offset]` to at least `value`, in a 1D integer array."""
    array[offset] = max(array[offset], value)


def load_patch(plane: Array, y: int, x: int) -> Vector:
    """Load the patch at (y, x) of a 2D uint8 plane. Arithmetic on the result must fit in int16."""
    return i32(plane[y, x])


def dot(first: Vector, second: Vector) -> Any:
    """Return the sum of products over the lanes of a patch or a tile, in 32 bits."""
    return first * second


def compute_sad(first: Array, first_y: int, first_x: int, second: Array, second_y: int, second_x: int) -> Any:
    """Return the sum of absolute differences (SAD) between two `PATCH_SIZE` patches of uint8 planes."""
    result = 0
    for y in range(PATCH_SIZE):
        for x in range(PATCH_SIZE):
            result += absolute(i32(first[first_y + y, first_x + x]) - i32(second[second_y + y, second_x + x]))
    return result


def get_tile_columns(x: int) -> Vector:
    """Return the x coordinate of each lane of the tile that starts at column `x`."""
    return f32(x)


def get_tile_rows(y: int) -> Vector:
    return f32(y)


def load_tile(stack: Array, plane: int, y: int, x: int) -> Vector:
    return f32(stack[plane, y, x])


def load_filtered_tile(
    stack: Array, plane: int, y: int, x: int, taps: Array, blur: int, phase_x: int, phase_y: int
) -> Vector:
    """Load a tile through a separable 4x4 filter whose first tap is at (y, x).

    The horizontal weights are `taps[blur, phase_x]`, and the vertical weights are `taps[blur, phase_y]`.
    """
    y0, y1, y2, y3 = taps[blur, phase_y, 0], taps[blur, phase_y, 1], taps[blur, phase_y, 2], taps[blur, phase_y, 3]
    result = 0.0
    for k in range(4):
        column = load_tile(stack, plane, y, x + k) * y0 + load_tile(stack, plane, y + 1, x + k) * y1
        column += load_tile(stack, plane, y + 2, x + k) * y2 + load_tile(stack, plane, y + 3, x + k) * y3
        result += column * taps[blur, phase_x, k]
    return result


def store_tile(stack: Array, plane: int, y: int, x: int, value: Vector) -> None:
    """Store a tile. For an integer `stack`, `value` is truncated and must be within the type's range."""
    stack[plane, y, x] = to_pixel(value)
