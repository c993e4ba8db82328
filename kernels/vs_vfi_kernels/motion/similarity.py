"""Similarity measures between two planes, and contrast normalization. `block_matching` defines the terms."""

from typing import Any

from vs_vfi_kernels.dsl import (
    PATCH_SIZE,
    PATCH_STEP,
    ActiveArea,
    Array,
    Vector,
    absolute,
    clamp,
    clip,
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
    sqrt,
    to_pixel,
    uint8,
)
from vs_vfi_kernels.image.pyramid import LevelSize, count_levels, get_level
from vs_vfi_kernels.motion.block_matching import CELL_SIZE, clamp_patch

PATCH_AREA = PATCH_SIZE * PATCH_SIZE
DIFFERENCE_BLOCK_SIZE = 4
NORMALIZED_MEAN = 128  # of the output of `normalize_contrast`
NORMALIZED_STD = 40.0  # its standard deviation, where the input's is well above `contrast_floor`


def normalize_contrast(plane: Array, contrast_floor: float, out: Array) -> None:
    """Normalize each sample by the mean and the standard deviation of the patch around it, to remove lighting.

    The divisor is hypot(standard deviation, `contrast_floor`), so noise in flat regions is not amplified.
    """
    height, width = i32(plane.shape[0]), i32(plane.shape[1])
    for y in range(first_row(), height, row_step()):
        top = clamp(y - PATCH_SIZE // 2, 0, height - PATCH_SIZE)
        for x in range(first_column(), width, column_step()):
            left = clamp(x - PATCH_SIZE // 2, 0, width - PATCH_SIZE)
            total, squares = 0, 0
            for r in range(top, top + PATCH_SIZE, PATCH_STEP):
                for c in range(left, left + PATCH_SIZE, PATCH_STEP):
                    samples = load_patch(plane, r, c)
                    total, squares = total + dot(samples, samples * 0 + 1), squares + dot(samples, samples)
            scaled_variance = f32(squares * PATCH_AREA - total * total)
            contrast = sqrt(scaled_variance + contrast_floor * contrast_floor * f32(PATCH_AREA * PATCH_AREA))
            value = NORMALIZED_STD * f32(i32(plane[y, index(x)]) * PATCH_AREA - total) / contrast
            out[y, index(x)] = to_pixel(i32(clip(value + f32(NORMALIZED_MEAN) + 0.5, 0.0, 255.0)))


@host_function
def normalize_pyramid_contrast(samples: Array, size: LevelSize, contrast_floor: float) -> Array:
    """Return a pyramid with `normalize_contrast` applied to each level of `samples`."""
    out = empty(samples.shape, uint8)
    for level_index in range(count_levels(size)):
        normalize_contrast(get_level(samples, size, level_index), contrast_floor, get_level(out, size, level_index))
    return out


def _locate_patch(area: ActiveArea, j: int, i: int, u: float, v: float) -> tuple[int, int, int, int]:
    """Clamp the patch of cell (j, i) to `area`. Return its y and x, and its vector (u, v) in quarter samples."""
    quarters_u, quarters_v = floor_to_int(u * 4.0 + 0.5), floor_to_int(v * 4.0 + 0.5)
    y, dy = clamp_patch(CELL_SIZE * j - 2, quarters_v >> 2, area.top, area.bottom)
    x, dx = clamp_patch(CELL_SIZE * i - 2, quarters_u >> 2, area.left, area.right)
    return y, x, 4 * dx + (quarters_u & 3), 4 * dy + (quarters_v & 3)


def _load_subpixel_patch(plane: Array, row: int, column: int, quarters_u: int, quarters_v: int) -> Vector:
    """Return 16 times the patch at (row + quarters_v / 4, column + quarters_u / 4), interpolated bilinearly."""
    y, x, frac_y, frac_x = row + (quarters_v >> 2), column + (quarters_u >> 2), quarters_v & 3, quarters_u & 3
    upper = load_patch(plane, y, x) * (4 - frac_x) + load_patch(plane, y, x + 1) * frac_x
    lower = load_patch(plane, y + 1, x) * (4 - frac_x) + load_patch(plane, y + 1, x + 1) * frac_x
    return upper * (4 - frac_y) + lower * frac_y


def compute_block_mse(first: Array, second: Array, area: ActiveArea, j: int, i: int, u: float, v: float) -> Any:
    """Return the MSE between the patch of cell (j, i) in `first` and that patch displaced by (u, v) in `second`."""
    y, x, quarters_u, quarters_v = _locate_patch(area, j, i, u, v)
    squares = 0
    for r in range(y, y + PATCH_SIZE, PATCH_STEP):
        for c in range(x, x + PATCH_SIZE, PATCH_STEP):
            error = _load_subpixel_patch(second, r, c, quarters_u, quarters_v) - load_patch(first, r, c) * 16
            squares += dot(error, error)
    return f32(squares) / f32(256 * PATCH_AREA)


def compute_block_rmse(first: Array, second: Array, area: ActiveArea, field: Array, out: Array) -> None:
    """Write the square root of each cell's `compute_block_mse` to `out`, which is (rows, columns)."""
    for j in range(first_row(), i32(out.shape[0]), row_step()):
        for i in range(first_column(), i32(out.shape[1]), column_step()):
            out[j, i] = sqrt(compute_block_mse(first, second, area, j, i, field[0, j, i], field[1, j, i]))


def compute_block_covariance(first: Array, second: Array, area: ActiveArea, field: Array, out: Array) -> None:
    """Write the second moments about `NORMALIZED_MEAN` of each cell's two patches to `out`: (3, rows, columns).

    The channels are the variance in `first`, the variance in `second` along the cell's vector, and their covariance.
    """
    for j in range(first_row(), i32(out.shape[1]), row_step()):
        for i in range(first_column(), i32(out.shape[2]), column_step()):
            y, x, quarters_u, quarters_v = _locate_patch(area, j, i, field[0, j, i], field[1, j, i])
            sum00, sum11, sum01 = 0, 0, 0
            for r in range(y, y + PATCH_SIZE, PATCH_STEP):
                for c in range(x, x + PATCH_SIZE, PATCH_STEP):
                    patch0 = load_patch(first, r, c) - NORMALIZED_MEAN
                    patch1 = _load_subpixel_patch(second, r, c, quarters_u, quarters_v) - 16 * NORMALIZED_MEAN
                    sum00, sum11 = sum00 + dot(patch0, patch0), sum11 + dot(patch1, patch1)
                    sum01 += dot(patch0, patch1)
            out[0, j, i], out[1, j, i] = f32(sum00) / f32(PATCH_AREA), f32(sum11) / f32(256 * PATCH_AREA)
            out[2, j, i] = f32(sum01) / f32(16 * PATCH_AREA)


@host_function
def compute_mean_covariance(
    first: Array, second: Array, area: ActiveArea, field: Array
) -> tuple[float, float, float, float, float]:
    """Return the means of `compute_block_covariance`, then the mean and the maximum vector length. CPU only."""
    _, rows, columns = field.shape
    moments = empty((3, rows, columns), f32)
    compute_block_covariance(first, second, area, field, moments)
    variance0, variance1, covariance, length_sum, max_length = 0.0, 0.0, 0.0, 0.0, 0.0
    for j in range(rows):
        for i in range(columns):
            variance0, variance1 = variance0 + moments[0, j, i], variance1 + moments[1, j, i]
            covariance += moments[2, j, i]
            length = sqrt(field[0, j, i] * field[0, j, i] + field[1, j, i] * field[1, j, i])
            length_sum, max_length = length_sum + length, max(max_length, length)
    count = rows * columns
    return variance0 / count, variance1 / count, covariance / count, length_sum / count, max_length


def compute_abs_diff_statistics(first: Array, second: Array) -> tuple[float, float]:
    """Return the mean and the maximum absolute difference of two planes. CPU only."""
    total, max_difference = 0.0, 0.0
    for y in range(first.shape[0]):
        for x in range(first.shape[1]):
            difference = absolute(f32(first[y, x]) - f32(second[y, x]))
            total, max_difference = total + difference, max(max_difference, difference)
    return total / max(first.size, 1), max_difference


def compute_block_differences(first: Array, second: Array, out: Array) -> None:
    """Write the mean of `first - second` over each block of `DIFFERENCE_BLOCK_SIZE` samples per side to `out`."""
    for j in range(first_row(), i32(out.shape[0]), row_step()):
        for i in range(first_column(), i32(out.shape[1]), column_step()):
            total = 0.0
            for k in range(DIFFERENCE_BLOCK_SIZE * DIFFERENCE_BLOCK_SIZE):
                y = index(DIFFERENCE_BLOCK_SIZE * j + k // DIFFERENCE_BLOCK_SIZE)
                x = index(DIFFERENCE_BLOCK_SIZE * i + k % DIFFERENCE_BLOCK_SIZE)
                total += f32(first[y, x]) - f32(second[y, x])
            out[j, index(i)] = total * (1.0 / f32(DIFFERENCE_BLOCK_SIZE * DIFFERENCE_BLOCK_SIZE))
