"""A bias towards the global motion vector, for periodic patterns.

Stripes match equally well one period away, and their aliasing on the coarse levels leads the search there.
"""

from vs_vfi_kernels.dsl import ActiveArea, Array, column_step, compute_sad, f32, first_column, first_row, i32, row_step
from vs_vfi_kernels.motion.block_matching import CELL_SIZE, clamp_patch, l1_distance
from vs_vfi_kernels.motion.similarity import PATCH_AREA, compute_block_mse

MIN_DISTANCE = 2.0  # samples: a vector within this L1 distance of the global motion is left unchanged
MIN_GRADIENT = 2.0  # 8-bit levels per sample: a patch with a lower mean gradient has no stripes
TOLERANCE = 1.3  # the allowed ratio of the global vector's MSE to the cell's
INTERPOLATION_ERROR_SCALE = 0.08  # times the squared gradient: the MSE that interpolation adds on fine stripes


def snap_to_global_motion(
    first: Array, second: Array, area: ActiveArea, global_motion: Array, level_shift: int, field: Array
) -> None:
    """Replace each vector of `field` with `global_motion` where that has a comparable subpixel MSE.

    `level_shift` is 1 if `global_motion` belongs to the next coarser level.
    """
    global_u, global_v = global_motion[0] * f32(1 << level_shift), global_motion[1] * f32(1 << level_shift)
    for j in range(first_row(), i32(field.shape[1]), row_step()):
        for i in range(first_column(), i32(field.shape[2]), column_step()):
            u, v = field[0, j, i], field[1, j, i]
            if l1_distance(u, v, global_u, global_v) > MIN_DISTANCE:
                y, _ = clamp_patch(CELL_SIZE * j - 2, 0, area.top, area.bottom)
                x, _ = clamp_patch(CELL_SIZE * i - 2, 0, area.left, area.right)
                gradient_sum = compute_sad(first, y, x, first, y, x + 1) + compute_sad(first, y, x, first, y + 1, x)
                gradient = f32(gradient_sum) / f32(PATCH_AREA)
                if gradient > MIN_GRADIENT:
                    mse = compute_block_mse(first, second, area, j, i, u, v)
                    max_mse = mse * TOLERANCE + INTERPOLATION_ERROR_SCALE * gradient * gradient
                    if compute_block_mse(first, second, area, j, i, global_u, global_v) < max_mse:
                        field[0, j, i], field[1, j, i] = global_u, global_v
