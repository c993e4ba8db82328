"""An exhaustive search for cells that the hierarchical search matched badly: mostly small, fast objects."""

from vs_vfi_kernels.dsl import (
    ActiveArea,
    Array,
    clamp,
    column_step,
    f32,
    first_column,
    first_row,
    floor_to_int,
    i32,
    index,
    row_step,
)
from vs_vfi_kernels.motion.block_matching import CELL_SIZE, SearchGrid, compute_nearest_cost, search_grid

SEARCH_RADIUS, STRIDE = 28, 2  # samples
DISTANCE_PENALTY = 2  # added to the SAD per sample of distance from the prior vector
SKIP_SAD = 320  # a cell whose prior vector has at most this SAD is not searched


def search_exhaustive(
    first: Array, second: Array, area: ActiveArea, prior: Array, level_shift: int, out: Array
) -> None:
    """Search `SEARCH_RADIUS` samples around each cell's prior vector.

    `level_shift` is 1 if `prior` belongs to the next coarser level. The prior vector is then the best of the four
    nearest cells.
    """
    gain, last_j, last_i = f32(1 << level_shift), i32(prior.shape[1]) - 1, i32(prior.shape[2]) - 1
    grid = SearchGrid(radius=SEARCH_RADIUS, step=STRIDE, penalty=DISTANCE_PENALTY)
    for j in range(first_row(), i32(out.shape[1]), row_step()):
        for i in range(first_column(), i32(out.shape[2]), column_step()):
            y, x = CELL_SIZE * j - 2, CELL_SIZE * i - 2
            u, v, best_cost = 0.0, 0.0, 1 << 30
            for k in range(1 + 3 * level_shift):
                prior_j = index(clamp((j >> level_shift) + (k >> 1) * (2 * (j & 1) - 1), 0, last_j))
                prior_i = index(clamp((i >> level_shift) + (k & 1) * (2 * (i & 1) - 1), 0, last_i))
                new_u, new_v = prior[0, prior_j, prior_i] * gain, prior[1, prior_j, prior_i] * gain
                cost = compute_nearest_cost(first, second, area, y, x, new_u, new_v)
                if cost < best_cost:
                    u, v, best_cost = new_u, new_v, cost
            if best_cost > SKIP_SAD:
                new_u, new_v = f32(floor_to_int(u + 0.5)), f32(floor_to_int(v + 0.5))
                best_cost += DISTANCE_PENALTY
                new_u, new_v, cost = search_grid(first, second, area, y, x, new_u, new_v, best_cost, grid)
                if cost < best_cost:
                    u, v = new_u, new_v
            out[0, j, i], out[1, j, i] = u, v
