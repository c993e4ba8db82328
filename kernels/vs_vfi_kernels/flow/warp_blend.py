"""The weighted blend of a pair's warped frames, and their deviations from it.

`warps` is (frames, planes, count, rows, columns), with the two frames of a pair adjacent. `weights` is (pairs, 2 *
count, rows, columns), and `blended` is (pairs, planes, rows, columns). Sums accumulate in `out` one row at a time,
because LLVM vectorizes only loops that access few arrays.
"""

from math import pi

from vs_vfi_kernels.dsl import (
    Array,
    Vector,
    absolute,
    column_step,
    f32,
    first_column,
    first_row,
    i32,
    index,
    minimum,
    row_step,
)

HALF_PI = pi / 2


def blend_warps(warps: Array, weights: Array, out: Array) -> None:
    """Add the weighted sum of `warps` to `out`, which is (pairs, planes, rows, columns)."""
    count = i32(warps.shape[2])
    for y in range(first_row(), i32(out.shape[2]), row_step()):
        for frame in range(i32(warps.shape[0])):
            for plane in range(i32(out.shape[1])):
                for k in range(count):
                    pair, warp_index = frame // 2, frame % 2 * count + k
                    for x in range(first_column(), i32(out.shape[3]), column_step()):
                        weighted = warps[frame, plane, k, y, index(x)] * weights[pair, warp_index, y, index(x)]
                        out[pair, plane, y, index(x)] += weighted


def compute_weighted_deviation(warps: Array, weights: Array, blended: Array, out: Array) -> None:
    """Add the weighted sum of |warp - blended|, averaged over planes, to `out`: (pairs, 1, rows, columns)."""
    count, planes = i32(warps.shape[2]), i32(blended.shape[1])
    for y in range(first_row(), i32(out.shape[2]), row_step()):
        for frame in range(i32(warps.shape[0])):
            for plane in range(planes):
                for k in range(count):
                    pair, warp_index, plane_weight = frame // 2, frame % 2 * count + k, 1.0 / f32(planes)
                    for x in range(first_column(), i32(out.shape[3]), column_step()):
                        deviation = absolute(warps[frame, plane, k, y, index(x)] - blended[pair, plane, y, index(x)])
                        out[pair, 0, y, index(x)] += deviation * weights[pair, warp_index, y, index(x)] * plane_weight


def _approximate_arctan(value: Vector) -> Vector:
    """Hastings's polynomial, accurate to about 1e-5. The math library's `atan` does not vectorize."""
    abs_value = absolute(value)
    reduced = minimum(abs_value, 1.0 / abs_value)
    square = reduced * reduced
    angle = reduced * (
        0.9998660 + square * (-0.3302995 + square * (0.1801410 + square * (-0.0851330 + square * 0.0208351)))
    )
    angle = HALF_PI - angle if abs_value > 1.0 else angle
    return -angle if value < 0.0 else angle


def compute_warp_residuals(warps: Array, blended: Array, gain: float, out: Array) -> None:
    """Write arctan(gain * (warp - blended)) to `out`, which is (pairs, planes, 2 * count, rows, columns)."""
    count = i32(warps.shape[2])
    for y in range(first_row(), i32(out.shape[3]), row_step()):
        for frame in range(i32(warps.shape[0])):
            for plane in range(i32(out.shape[1])):
                for k in range(count):
                    pair, warp_index = frame // 2, frame % 2 * count + k
                    for x in range(first_column(), i32(out.shape[4]), column_step()):
                        residual = warps[frame, plane, k, y, index(x)] - blended[pair, plane, y, index(x)]
                        out[pair, plane, warp_index, y, index(x)] = _approximate_arctan(residual * gain)
