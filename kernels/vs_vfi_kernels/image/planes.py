"""Kernels that pad a frame's planes and build the levels of its pyramid. A stack is (planes, height, width)."""

from vs_vfi_kernels.dsl import (
    Array,
    absolute,
    clamp,
    clip,
    column_step,
    f32,
    first_column,
    first_row,
    floor,
    floor_to_int,
    i32,
    index,
    row_step,
    to_pixel,
)

PAD = 16  # samples on each side of a stack: at least MAX_ROW_READ, so that a clamped tile stays within the padding
PLANES = 1  # the planes that `extract_luma` averages: 1, or 3 for RGB
STEP = 1  # the downscale factor of `extract_luma`: 1 or 2
FOLD = False  # whether `extract_luma` reflects values outside 0..1 into that range, which preserves their texture


def pad_edges(stack: Array) -> None:
    """Fill the padding of `stack` by replicating its edge samples."""
    height, width = i32(stack.shape[1]), i32(stack.shape[2])
    for y in range(first_row(), height, row_step()):
        source_y = clamp(y, PAD, height - PAD - 1)
        for plane in range(i32(stack.shape[0])):
            left, right = stack[plane, source_y, PAD], stack[plane, source_y, width - PAD - 1]
            for x in range(first_column(), PAD, column_step()):
                stack[plane, y, index(x)] = left
                stack[plane, y, index(width - PAD + x)] = right
            if source_y != y:
                for x in range(PAD + first_column(), width - PAD, column_step()):
                    stack[plane, y, index(x)] = stack[plane, source_y, index(x)]


def extract_luma(stack: Array, margin: int, gain: float, out: Array) -> None:
    """Write the 8-bit luma plane for motion estimation to `out`.

    `margin` is the padding of `stack`, and `gain` scales its samples to 0..1.
    """
    scale = gain / f32(STEP * STEP * (PLANES + PLANES // 3))  # green has twice the weight
    for y in range(first_row(), i32(out.shape[0]), row_step()):
        for x in range(first_column(), i32(out.shape[1]), column_step()):
            value = 0.0
            for plane in range(PLANES):
                for k in range(STEP * STEP):
                    source_y, source_x = index(margin + STEP * y + (k >> 1)), index(margin + STEP * x + (k & 1))
                    value += f32(stack[plane, source_y, source_x]) * (2.0 if plane == 1 else 1.0)
            value *= scale
            if FOLD:
                value = absolute(value - 2.0 * floor(value * 0.5 + 0.5))
            out[y, index(x)] = to_pixel(floor_to_int(clip(value * 255.0 + 0.5, 0.0, 255.0)))


def _filter_column(plane: Array, y0: int, y1: int, y2: int, y3: int, x: int) -> Array:
    column = index(x)
    return i32(plane[y0, column]) + 3 * (i32(plane[y1, column]) + i32(plane[y2, column])) + i32(plane[y3, column])


def _downsample_pixel(plane: Array, y: int, x0: int, x1: int, x3: int) -> Array:
    y0, y1, y2, y3 = max(2 * y - 1, 0), 2 * y, 2 * y + 1, min(2 * y + 2, i32(plane.shape[0]) - 1)
    outer = _filter_column(plane, y0, y1, y2, y3, x0) + _filter_column(plane, y0, y1, y2, y3, x3)
    inner = _filter_column(plane, y0, y1, y2, y3, x1) + _filter_column(plane, y0, y1, y2, y3, x1 + 1)
    return to_pixel((outer + 3 * inner + 32) >> 6)


def downsample_2x(plane: Array, out: Array) -> None:
    """Downsample with the filter (1, 3, 3, 1) / 8. A box filter would alias fine patterns into false motion."""
    last_x = i32(out.shape[1]) - 1
    for y in range(first_row(), i32(out.shape[0]), row_step()):
        for x in range(1 + first_column(), last_x, column_step()):
            out[y, index(x)] = _downsample_pixel(plane, y, 2 * x - 1, 2 * x, 2 * x + 2)
        for end in range(first_column(), 2, column_step()):
            x = end * last_x
            out[y, x] = _downsample_pixel(plane, y, max(2 * x - 1, 0), 2 * x, min(2 * x + 2, i32(plane.shape[1]) - 1))
