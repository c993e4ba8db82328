"""Kernels that keep overlays (subtitles, logos and HUDs) static while the frame pans behind them.

An overlay is detected as edges that are unchanged although the global motion should have changed them. Without global
motion nothing is marked, because static edges are then background, which objects may occlude.
"""

from typing import Any

from vs_vfi_kernels.dsl import (
    PATCH_SIZE,
    PATCH_STEP,
    Array,
    absolute,
    clamp,
    column_step,
    dot,
    empty,
    f32,
    first_column,
    first_row,
    floor_to_int,
    host_function,
    i32,
    index,
    load_patch,
    row_step,
    to_pixel,
    uint8,
    zeros,
)
from vs_vfi_kernels.motion.block_matching import CELL_SIZE, estimate_global_motion
from vs_vfi_kernels.motion.compensation import BLEND_WEIGHT, FILTER_BLUR, FIRST_X, FIRST_Y, SECOND_X, SECOND_Y

MAX_STATIC_DIFFERENCE = 3  # 8-bit levels: a sample that changes no more than this is static
MIN_EDGE_CONTRAST = 28  # 8-bit levels
MIN_MARK_COUNT = 10  # among the 16x16 samples around a cell; fewer marks occur by coincidence
MARGIN = 8  # samples on each side of the plane of marks
OCCLUDED_WEIGHT = 0.02  # the blend weight of a source frame in which an overlay occludes the cell


def _compute_abs_diff(first: Array, y: int, x: int, second: Array, second_y: int, second_x: int) -> Any:
    return absolute(i32(first[index(y), index(x)]) - i32(second[index(second_y), index(second_x)]))


def mark_static_edges(first: Array, second: Array, global_motion: Array, marks: Array) -> None:
    """Set the zeroed `marks` to 1 at static edges that differ from the sample one `global_motion` away."""
    height, width = i32(first.shape[0]), i32(first.shape[1])
    u = clamp(floor_to_int(global_motion[0] + 0.5), -width, width)
    v = clamp(floor_to_int(global_motion[1] + 0.5), -height, height)
    for y in range(first_row(), height - 1 if u or v else 0, row_step()):
        for side in range(2):  # each half of a row takes the sign of the vector that points inward
            sign = 1 if (u >= 0) == (side == 0) else -1
            start, stop = side * (width >> 1), min((side + 1) * (width >> 1), width - 1)
            dx, shifted_y = clamp(sign * u, -start, width - stop), clamp(y + sign * v, 0, height - 1)
            for x in range(start + first_column(), stop, column_step()):
                temporal_difference = max(
                    _compute_abs_diff(first, y, x, second, y, x),
                    _compute_abs_diff(first, y, x + 1, second, y, x + 1),
                    _compute_abs_diff(first, y + 1, x, second, y + 1, x),
                )
                gradient = max(
                    _compute_abs_diff(first, y, x, first, y, x + 1), _compute_abs_diff(first, y, x, first, y + 1, x)
                )
                contrast = min(gradient, _compute_abs_diff(first, y, x, first, shifted_y, x + dx))
                is_marked = i32(temporal_difference <= MAX_STATIC_DIFFERENCE) & i32(contrast > MIN_EDGE_CONTRAST)
                marks[index(y + MARGIN), index(x + MARGIN)] = to_pixel(is_marked)


def _count_marks(marks: Array, y: int, x: int) -> Any:
    count = 0
    for r in range(0, PATCH_SIZE, PATCH_STEP):
        for c in range(0, PATCH_SIZE, PATCH_STEP):
            values = load_patch(marks, y + r, x + c)
            count += dot(values, values)
    return count


def _mark_overlay_cells(marks: Array, has_overlays: Array, out: Array) -> None:
    for j in range(first_row(), i32(out.shape[0]), row_step()):
        for i in range(first_column(), i32(out.shape[1]), column_step()):
            y, x, mark_count = MARGIN + CELL_SIZE * j - 2, MARGIN + CELL_SIZE * i - 2, 0
            # A mark also represents the samples to its right and below it.
            if _count_marks(marks, y, x) + _count_marks(marks, y - 1, x - 1):
                for k in range(4):
                    mark_count += _count_marks(marks, y - 4 + PATCH_SIZE * (k >> 1), x - 4 + PATCH_SIZE * (k & 1))
                if mark_count >= MIN_MARK_COUNT:
                    has_overlays[0] = to_pixel(1)
            out[j, i] = to_pixel(mark_count >= MIN_MARK_COUNT)


@host_function
def detect_overlays(first: Array, second: Array, field: Array) -> tuple[Array, Array]:
    """Return a (rows, columns) uint8 mask of the cells that touch an overlay, and a (1,) flag of whether any does.

    The flag is an array so that it can stay on the device.
    """
    _, rows, columns = field.shape
    height, width = max(CELL_SIZE * rows, first.shape[0]), max(CELL_SIZE * columns, first.shape[1])
    global_motion, marks = zeros((2,), f32), zeros((height + 2 * MARGIN, width + 2 * MARGIN), uint8)
    overlays, has_overlays = empty((rows, columns), uint8), zeros((1,), uint8)
    estimate_global_motion(field, global_motion)
    mark_static_edges(first, second, global_motion, marks)
    _mark_overlay_cells(marks, has_overlays, overlays)
    return overlays, has_overlays


def _is_covered(current: Array, neighbor: Array, j: int, i: int, u: float, v: float, scale: float) -> Any:
    target_j = index(clamp(j + floor_to_int(v * scale + 0.5), 0, i32(current.shape[0]) - 1))
    target_i = index(clamp(i + floor_to_int(u * scale + 0.5), 0, i32(current.shape[1]) - 1))
    return i32(current[target_j, target_i]) | i32(neighbor[target_j, target_i])


def zero_overlay_motion(
    before: Array, before_has_overlays: Array, current: Array, current_has_overlays: Array, after: Array,
    after_has_overlays: Array, t: float, scale: float, field: Array,
) -> None:  # fmt: skip
    """In the warp `field`, zero the motion of overlay cells, and down-weight a frame where an overlay occludes a cell.

    `before`, `current` and `after` are the masks of three consecutive pairs; the outer two cover text that appears or
    disappears in the current pair. `scale` is the number of cells per luma pixel.
    """
    has_overlays = i32(before_has_overlays[0]) | i32(current_has_overlays[0]) | i32(after_has_overlays[0])
    for j in range(first_row(), i32(field.shape[1]) * has_overlays, row_step()):
        for i in range(first_column(), i32(field.shape[2]), column_step()):
            if i32(before[j, i]) | i32(current[j, i]) | i32(after[j, i]):
                for channel in range(FILTER_BLUR + 1):
                    field[channel, j, i] = t if channel == BLEND_WEIGHT else 0.0
            else:
                is_covered0 = _is_covered(current, before, j, i, field[FIRST_X, j, i], field[FIRST_Y, j, i], scale)
                is_covered1 = _is_covered(current, after, j, i, field[SECOND_X, j, i], field[SECOND_Y, j, i], scale)
                if is_covered0 != is_covered1:
                    field[BLEND_WEIGHT, j, i] = 1.0 - OCCLUDED_WEIGHT if is_covered0 else OCCLUDED_WEIGHT
