"""Bicubic sampling of interleaved RGB as SIMD operations, because Numba does not vectorize the 16 taps."""

from collections.abc import Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from vs_vfi_kernels.backends.simd import F32, I32, broadcast, shuffle

# The Catmull-Rom weight of each tap, as a cubic in the fractional position. The highest power comes first.
_TAP_COEFFICIENTS = ((-0.5, 1.0, -0.5, 0.0), (1.5, -2.5, 0.0, 1.0), (-1.5, 2.0, 0.5, 0.0), (0.5, -0.5, 0.0, 0.0))
_LANE_COUNT = 16  # one row of taps is 4 pixels of 3 bytes; the last 4 lanes are unused
_FAST_MATH = ("fast",)


def _compute_weights(builder: Any, fraction: Any, taps: Sequence[int]) -> Any:
    """Return a vector with the weight of each of `taps`, by Horner's method."""
    vector_type = ir.VectorType(F32, len(taps))
    fractions = broadcast(builder, fraction, len(taps))
    weights = vector_type([_TAP_COEFFICIENTS[tap][0] for tap in taps])
    for index in (1, 2, 3):
        coefficients = vector_type([_TAP_COEFFICIENTS[tap][index] for tap in taps])
        weights = builder.fadd(builder.fmul(weights, fractions, flags=_FAST_MATH), coefficients, flags=_FAST_MATH)
    return weights


def _add_lanes(builder: Any, vector: Any, left_lanes: Iterable[int], right_lanes: Iterable[int]) -> Any:
    return builder.fadd(shuffle(builder, vector, vector, left_lanes), shuffle(builder, vector, vector, right_lanes))


def _generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    texture = context.make_array(signature.args[0])(context, builder, arguments[0])
    x, y = arguments[1:]
    int64, row_stride = ir.IntType(64), builder.extract_value(texture.strides, 0)
    column, row = builder.fptosi(x, int64), builder.fptosi(y, int64)
    frac_x, frac_y = builder.fsub(x, builder.sitofp(column, F32)), builder.fsub(y, builder.sitofp(row, F32))
    weights_x = _compute_weights(builder, frac_x, [lane // 3 % 4 for lane in range(_LANE_COUNT)])
    weights_y = _compute_weights(builder, frac_y, range(4))
    pointer_type = ir.VectorType(ir.IntType(8), _LANE_COUNT).as_pointer()
    column_offset, total = builder.mul(builder.sub(column, int64(1)), int64(3)), None
    for tap in range(4):
        offset = builder.add(builder.mul(builder.add(row, int64(tap - 1)), row_stride), column_offset)
        pointer = cgutils.pointer_add(builder, texture.data, offset, pointer_type)
        samples = builder.uitofp(builder.load(pointer, align=1), ir.VectorType(F32, _LANE_COUNT))
        term = builder.fmul(samples, shuffle(builder, weights_y, weights_y, [tap] * _LANE_COUNT), flags=_FAST_MATH)
        total = term if total is None else builder.fadd(total, term, flags=_FAST_MATH)
    two_pixels = _add_lanes(builder, builder.fmul(total, weights_x), range(8), range(6, 14))
    color = _add_lanes(builder, two_pixels, range(4), range(3, 7))
    channels = [builder.extract_element(color, I32(channel)) for channel in range(3)]
    return context.make_tuple(builder, signature.return_type, channels)


def _sample_texture(typing_context: Any, texture: Any, x: Any, y: Any) -> Any:
    return types.UniTuple(types.float32, 3)(texture, types.float32, types.float32), _generate_code


sample_texture = intrinsic(_sample_texture)
"""sample_texture(texture, x, y) -> (r, g, b), for a contiguous (height, width, 3) uint8 `texture`.

There is no bounds check. The caller ensures 1 <= x < width - 4 and 1 <= y < height - 2.
"""
