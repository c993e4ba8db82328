"""Overlapped block motion compensation (OBMC) with bicubic taps, for any sample type: IM-Net's deblocking renderer.

A warp field is (WARP_CHANNEL_COUNT, rows, columns), with one entry per cell of the output frame. The pixels between the
centers of four cells are a bilinear blend of those cells' predictions.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vs_vfi_kernels.dsl import (
    TILE_HEIGHT,
    TILE_PLANES,
    TILE_WIDTH,
    ActiveArea,
    Array,
    Vector,
    absolute,
    clamp,
    clip,
    column_step,
    empty,
    f32,
    first_column,
    first_row,
    floor_to_int,
    get_tile_columns,
    get_tile_rows,
    host_function,
    i32,
    index,
    int32,
    load_filtered_tile,
    load_tile,
    maximum,
    minimum,
    row_step,
    store_tile,
)
from vs_vfi_kernels.image.planes import PAD

# The channels of a warp field: the cell's offset in each source frame, in luma pixels; the blend weight of the second
# frame, strictly between 0 and 1; and the filter blur, from 0 for a sharp cubic to 1 for a B-spline.
FIRST_X, FIRST_Y, SECOND_X, SECOND_Y, BLEND_WEIGHT, FILTER_BLUR = range(6)
WARP_CHANNEL_COUNT = 6

CELL_HEIGHT, CELL_WIDTH = 8, 8  # in samples of the rendered plane
SUBSAMPLING_X, SUBSAMPLING_Y = 0, 0  # log2 of the luma pixels per sample of that plane
IS_INTEGER = True  # whether samples are rounded and clipped
OUT_OF_BOUNDS_WEIGHT = 1e-4  # the weight of a source frame where the trajectory lies outside its active area

# Four cells within these tolerances share one prediction, which takes a third of the time.
MERGE_OFFSET_TOLERANCE = 1 / 8  # cells
MERGE_WEIGHT_TOLERANCE = 0.2
MERGE_THRESHOLD = 16  # the integer that represents a spread equal to its tolerance

FIXED_BITS, WEIGHT_BITS = 10, 16  # fractional bits of the offsets and the blur, and of the blend weight
MAX_DISPLACEMENT = 32768.0  # pixels: larger than any frame, while the sum of four offsets still fits in int32

BICUBIC_A = -0.75  # sharper than the usual -0.5, which offsets some of the blur from averaging two frames
PHASE_BITS = 6
PHASE_COUNT = 1 << PHASE_BITS  # subpixel positions per sample
FILTER_BLUR_STEPS = 16


class TilePosition(NamedTuple):
    """The first plane and the top left sample of a tile, in unpadded coordinates."""

    plane: int
    y: int
    x: int


def compute_cubic_weight(offset: Vector) -> Vector:
    """Return the Keys cubic weight of a sample at `offset`, from -2 to 2."""
    near, far = minimum(absolute(offset), 1.0), maximum(absolute(offset), 1.0)  # each piece of the cubic is 0 at 1
    return (
        (near * (BICUBIC_A + 2.0) - (BICUBIC_A + 3.0)) * near * near
        + 1.0
        + (far - 1.0) * (far - 2.0) * (far - 2.0) * BICUBIC_A
    )


def build_tap_table() -> NDArray[np.float32]:
    """Return the four filter taps for each blur step and phase: (FILTER_BLUR_STEPS + 1, PHASE_COUNT, 4)."""
    offsets = np.abs(np.arange(PHASE_COUNT)[:, None] / PHASE_COUNT - np.arange(-1, 3))
    spline = np.where(offsets < 1, (offsets / 2 - 1) * offsets**2 + 2 / 3, (2 - offsets) ** 3 / 6)
    return np.linspace(compute_cubic_weight(offsets), spline, FILTER_BLUR_STEPS + 1).astype(np.float32)


def to_fixed_point(field: Array, out: Array) -> None:
    """Convert a warp field to fixed point, so that tile addresses need no float arithmetic: 20% faster."""
    for j in range(first_row(), i32(out.shape[1]), row_step()):
        for channel in range(WARP_CHANNEL_COUNT):
            gain = f32(1 << WEIGHT_BITS) if channel == BLEND_WEIGHT else f32(1 << FIXED_BITS)
            low = -MAX_DISPLACEMENT if channel < BLEND_WEIGHT else 0.0
            high = MAX_DISPLACEMENT if channel < BLEND_WEIGHT else 1.0
            for i in range(first_column(), i32(out.shape[2]), column_step()):
                out[channel, j, index(i)] = floor_to_int(clip(field[channel, j, index(i)], low, high) * gain + 0.5)


def _summarize_corners(field: Array, channel: int, j: int, i0: int, i1: int) -> tuple[int, int]:
    """Return the mean and the spread (maximum minus minimum) of the cells in rows j - 1, j and columns i0, i1."""
    j0, j1 = index(max(j - 1, 0)), index(min(j, i32(field.shape[1]) - 1))
    p, q = field[channel, j0, index(i0)], field[channel, j0, index(i1)]
    r, s = field[channel, j1, index(i0)], field[channel, j1, index(i1)]
    return (p + q + r + s + 2) >> 2, max(max(p, q), max(r, s)) - min(min(p, q), min(r, s))


def merge_uniform_blocks(field: Array, cell: int, out: Array) -> None:
    """Write the mean of the four cells around each cell corner to `out`.

    `out` has one more row, column and channel than the fixed-point `field`. The extra channel is the largest spread of
    the four cells, scaled so that `MERGE_THRESHOLD` is the tolerance. `cell` is the cell size in luma pixels.
    """
    column_count = i32(field.shape[2])
    offset_scale = f32(MERGE_THRESHOLD) / (MERGE_OFFSET_TOLERANCE * f32(cell << FIXED_BITS))
    weight_scale = f32(MERGE_THRESHOLD) / (MERGE_WEIGHT_TOLERANCE * f32(1 << WEIGHT_BITS))
    for j in range(first_row(), i32(out.shape[1]), row_step()):
        for channel in range(WARP_CHANNEL_COUNT):
            scale = offset_scale if channel < BLEND_WEIGHT else weight_scale if channel == BLEND_WEIGHT else 0.0
            for i in range(1 + first_column(), column_count, column_step()):
                mean, spread = _summarize_corners(field, channel, j, i - 1, i)
                out[channel, j, index(i)] = mean
                max_spread = i32(out[WARP_CHANNEL_COUNT, j, index(i)]) if channel else 0
                out[WARP_CHANNEL_COUNT, j, index(i)] = max(floor_to_int(f32(spread) * scale), max_spread)
            for end in range(first_column(), 2, column_step()):
                i = end * column_count
                mean, spread = _summarize_corners(field, channel, j, i - end, i - end)
                out[channel, j, i] = mean
                max_spread = i32(out[WARP_CHANNEL_COUNT, j, i]) if channel else 0
                out[WARP_CHANNEL_COUNT, j, i] = max(floor_to_int(f32(spread) * scale), max_spread)


@host_function
def quantize_field(field: Array, cell: int) -> tuple[Array, Array]:
    """Return the `field` and `merged` arguments of `render_obmc` for a float warp field."""
    _, rows, columns = field.shape
    fixed, merged = empty(field.shape, int32), empty((WARP_CHANNEL_COUNT + 1, rows + 1, columns + 1), int32)
    to_fixed_point(field, fixed)
    merge_uniform_blocks(fixed, cell, merged)
    return fixed, merged


def load_shifted_tile(stack: Array, tile: TilePosition, u: int, v: int, taps: Array, blur: int) -> Vector:
    """Load `tile` displaced by (u, v) phases from a padded stack, replicating the frame's edges."""
    y = clamp(tile.y + (v >> PHASE_BITS) + PAD - 1, 0, i32(stack.shape[1]) - PAD)
    x = clamp(tile.x + (u >> PHASE_BITS) + PAD - 1, 0, i32(stack.shape[2]) - PAD)
    return load_filtered_tile(stack, tile.plane, y, x, taps, blur, u & (PHASE_COUNT - 1), v & (PHASE_COUNT - 1))


def _round_shift(value: int, bits: int) -> Any:
    """Return `value / 2**bits`, rounded to the nearest integer."""
    return (i32(value) + (1 << bits >> 1)) >> bits


def _compute_valid_mask(area: ActiveArea, tile: TilePosition, u: int, v: int) -> Vector:
    """For `tile` displaced by (u, v) phases: 1 within `area`, falling to 0 at one sample outside it."""
    rows = get_tile_rows(tile.y) + f32(v) * (1.0 / f32(PHASE_COUNT))
    columns = get_tile_columns(tile.x) + f32(u) * (1.0 / f32(PHASE_COUNT))
    inset_y = minimum(rows - f32(area.top - 1), f32(area.bottom) - rows)
    inset_x = minimum(columns - f32(area.left - 1), f32(area.right) - columns)
    return clip(minimum(inset_y, inset_x), 0.0, 1.0)


def _compute_edge_distance(area: ActiveArea, tile: TilePosition) -> int:
    """Return the samples between `tile` and the nearest edge of `area`: negative if the tile crosses that edge."""
    distance_y = min(tile.y - area.top, area.bottom - tile.y - TILE_HEIGHT)
    return min(distance_y, min(tile.x - area.left, area.right - tile.x - TILE_WIDTH))


def _predict_tile(
    first: Array, second: Array, area: ActiveArea, tile: TilePosition, field: Array, j: int, i: int, taps: Array
) -> Vector:
    """Return the bidirectional prediction of `tile` from cell (j, i) of the fixed-point `field`."""
    shift_x, shift_y = FIXED_BITS - PHASE_BITS + SUBSAMPLING_X, FIXED_BITS - PHASE_BITS + SUBSAMPLING_Y
    u0, v0 = _round_shift(field[FIRST_X, j, i], shift_x), _round_shift(field[FIRST_Y, j, i], shift_y)
    u1, v1 = _round_shift(field[SECOND_X, j, i], shift_x), _round_shift(field[SECOND_Y, j, i], shift_y)
    blend_weight = f32(field[BLEND_WEIGHT, j, i]) * (1.0 / f32(1 << WEIGHT_BITS))
    blur = index(_round_shift(field[FILTER_BLUR, j, i] * FILTER_BLUR_STEPS, FIXED_BITS))
    # Branch before the loads. Otherwise LLVM spills all the loaded samples to the stack across the branch.
    blend_weights = get_tile_rows(0) * 0.0 + blend_weight
    max_offset = max(max(absolute(u0), absolute(v0)), max(absolute(u1), absolute(v1)))
    if max_offset > _compute_edge_distance(area, tile) * PHASE_COUNT:
        weights0 = (_compute_valid_mask(area, tile, u0, v0) + OUT_OF_BOUNDS_WEIGHT) * (1.0 - blend_weight)
        weights1 = (_compute_valid_mask(area, tile, u1, v1) + OUT_OF_BOUNDS_WEIGHT) * blend_weight
        blend_weights = weights1 / (weights0 + weights1)
    start = load_shifted_tile(first, tile, u0, v0, taps, blur)
    return start + (load_shifted_tile(second, tile, u1, v1, taps, blur) - start) * blend_weights


def render_obmc(
    first: Array, second: Array, area: ActiveArea, field: Array, merged: Array, taps: Array, t: float, peak: float,
    out: Array,
) -> None:  # fmt: skip
    """Render the frame at time `t` from two padded stacks. The letterbox outside `area` is cross-faded.

    The origin of `out` is half a cell above and left of the frame's. `peak` is the largest integer sample.
    """
    last_j, last_i = i32(field.shape[1]) - 1, i32(field.shape[2]) - 1
    # Subsampled chroma is smooth and has larger samples, so it tolerates a larger spread.
    merge_threshold = MERGE_THRESHOLD << (SUBSAMPLING_X + SUBSAMPLING_Y)
    for plane in range(0, i32(out.shape[0]), TILE_PLANES):
        for out_y in range(first_row() * TILE_HEIGHT, i32(out.shape[1]), row_step() * TILE_HEIGHT):
            j = out_y // CELL_HEIGHT
            frac_y = (get_tile_rows(out_y % CELL_HEIGHT) + 0.5) * (1.0 / f32(CELL_HEIGHT))
            for out_x in range(first_column() * TILE_WIDTH, i32(out.shape[2]), column_step() * TILE_WIDTH):
                i = out_x // CELL_WIDTH
                tile = TilePosition(plane, out_y - CELL_HEIGHT // 2, out_x - CELL_WIDTH // 2)
                if merged[WARP_CHANNEL_COUNT, index(j), index(i)] < merge_threshold:
                    value = _predict_tile(first, second, area, tile, merged, index(j), index(i), taps)
                else:
                    frac_x = (get_tile_columns(out_x % CELL_WIDTH) + 0.5) * (1.0 / f32(CELL_WIDTH))
                    value = frac_x * 0.0
                    for corner in range(4):
                        corner_j = index(clamp(j - 1 + (corner >> 1), 0, last_j))
                        corner_i = index(clamp(i - 1 + (corner & 1), 0, last_i))
                        weight = (frac_y if corner > 1 else 1.0 - frac_y) * (frac_x if corner & 1 else 1.0 - frac_x)
                        value += weight * _predict_tile(first, second, area, tile, field, corner_j, corner_i, taps)
                if _compute_edge_distance(area, tile) < 0:
                    mask = _compute_valid_mask(area, tile, 0, 0)
                    y = min(tile.y + PAD, i32(first.shape[1]) - TILE_HEIGHT)
                    x = min(tile.x + PAD, i32(first.shape[2]) - TILE_WIDTH)
                    start = load_tile(first, plane, y, x)
                    value = value * mask + (start + (load_tile(second, plane, y, x) - start) * t) * (1.0 - mask)
                if IS_INTEGER:
                    value = clip(value + 0.5, 0.0, peak)
                store_tile(out, plane, out_y, out_x, value)
