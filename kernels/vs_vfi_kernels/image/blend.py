"""The kernel that cross-fades two planes."""

from vs_vfi_kernels.dsl import Array, column_step, f32, first_column, first_row, floor_to_int, i32, row_step, to_pixel

IS_INTEGER = True  # whether samples are integers, so that the result is rounded to the nearest


def blend_planes(first: Array, second: Array, t: float, out: Array) -> None:
    """Write `first + (second - first) * t` to `out`. All three are (height, width)."""
    for y in range(first_row(), i32(out.shape[0]), row_step()):
        for x in range(first_column(), i32(out.shape[1]), column_step()):
            value = f32(first[y, x]) + (f32(second[y, x]) - f32(first[y, x])) * t
            if IS_INTEGER:
                out[y, x] = to_pixel(floor_to_int(value + 0.5))
            else:
                out[y, x] = value
