"""The bicubic backward warp, with the same weights as torch's `grid_sample`."""

from vs_vfi_kernels.dsl import (
    TILE_HEIGHT,
    TILE_WIDTH,
    Array,
    clamp,
    column_step,
    dot,
    f32,
    first_column,
    first_row,
    floor_to_int,
    get_tile_columns,
    get_tile_rows,
    i32,
    index,
    load_tile,
    row_step,
)
from vs_vfi_kernels.motion.compensation import compute_cubic_weight

PLANES = 3
TAP_COUNT = 4  # per axis; the tile must not be larger


def _sample_interior(stack: Array, plane: int, y: int, x: int, offset_y: float, offset_x: float) -> float:
    """Interpolate at (y + offset_y, x + offset_x) from the 4x4 samples at (y, x), which must lie within `stack`."""
    value = 0.0
    for r in range(0, TAP_COUNT, TILE_HEIGHT):
        for c in range(0, TAP_COUNT, TILE_WIDTH):
            weights_y = compute_cubic_weight(get_tile_rows(r) - offset_y)
            weights = weights_y * compute_cubic_weight(get_tile_columns(c) - offset_x)
            value += dot(load_tile(stack, index(plane), index(y + r), index(x + c)), weights)
    return value


def _sample_clamped(stack: Array, plane: int, y: int, x: int, offset_y: float, offset_x: float) -> float:
    value = 0.0
    for r in range(TAP_COUNT):
        for c in range(TAP_COUNT):
            sample = stack[plane, clamp(y + r, 0, i32(stack.shape[1]) - 1), clamp(x + c, 0, i32(stack.shape[2]) - 1)]
            value += sample * compute_cubic_weight(f32(r) - offset_y) * compute_cubic_weight(f32(c) - offset_x)
    return value


def warp_bicubic(stack: Array, vectors: Array, top: int, left: int, out: Array) -> None:
    """Sample `stack`, which is (frames * PLANES, height, width), along `vectors`, replicating its edges.

    `vectors` is (frames, 2, count, rows, columns), and its origin is pixel (top, left) of `stack`. `out` is (frames,
    PLANES, count, rows, columns).
    """
    last_y, last_x = i32(stack.shape[1]) - TAP_COUNT, i32(stack.shape[2]) - TAP_COUNT
    for j in range(first_row(), i32(out.shape[3]), row_step()):
        for frame in range(i32(out.shape[0])):
            for k in range(i32(out.shape[2])):
                for i in range(first_column(), i32(out.shape[4]), column_step()):
                    u = vectors[index(frame), 0, index(k), index(j), index(i)]
                    v = vectors[index(frame), 1, index(k), index(j), index(i)]
                    y, x = top + j + floor_to_int(v) - 1, left + i + floor_to_int(u) - 1
                    offset_y, offset_x = v - f32(floor_to_int(v)) + 1.0, u - f32(floor_to_int(u)) + 1.0
                    if y >= 0 and y <= last_y and x >= 0 and x <= last_x:
                        for plane in range(PLANES):
                            value = _sample_interior(stack, frame * PLANES + plane, y, x, offset_y, offset_x)
                            out[index(frame), plane, index(k), index(j), index(i)] = value
                    else:
                        for plane in range(PLANES):
                            out[frame, plane, k, j, i] = _sample_clamped(
                                stack, frame * PLANES + plane, y, x, offset_y, offset_x
                            )
