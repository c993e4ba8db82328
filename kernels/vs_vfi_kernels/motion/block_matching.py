"""Block matching on one pyramid level.

A field is (2, rows, columns) float32: the motion vector (u, v) of each 4x4 cell, in samples of that level. Cell (j, i)
is in row j and column i, and is matched by the 8x8 patch centered on it. `first` and `second` are uint8 levels, and
`area` is their active area, at least `MIN_LEVEL_SIZE` samples per side.

No cell reads the output of another in the same pass, so the result does not depend on the order of the threads.
"""

from typing import Any, NamedTuple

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
    compute_sad,
    count_trailing_zeros,
    dot,
    f32,
    first_column,
    first_row,
    floor_to_int,
    i32,
    index,
    load_patch,
    maximum,
    minimum,
    row_step,
)

CELL_SIZE = 4

# Costs, in the units of `compute_sad`.
CANDIDATE_PENALTY = 24  # the margin by which a candidate must beat the prior vector
CLAMP_PENALTY = 16  # per sample that `clamp_patch` moves a patch or shortens a vector
EARLY_EXIT_SAD = 48  # at or below this, no candidate is evaluated
BAD_SAD = 480  # above this, the wide search runs, which finds small, fast objects

# Multipliers of a candidate's cost, in sixteenths. Periodic patterns match at many displacements, so these bias the
# choice towards the surrounding motion.
NEIGHBOR_COST_SCALE, ZERO_COST_SCALE, GLOBAL_COST_SCALE, WIDE_COST_SCALE = 18, 32, 15, 32

# The candidates are the zero vector, the global motion vector, and the vectors of the eight neighboring cells.
ZERO, GLOBAL = 0, 1
CANDIDATE_OFFSETS = (  # (row, column)
    (0, 0), (0, 0),
    (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1),  # clockwise from the left
)  # fmt: skip
CANDIDATE_COUNT = len(CANDIDATE_OFFSETS)
# A kernel cannot index a tuple by a variable, so each axis is packed into an integer: bits 2k and 2k + 1 hold the
# offset of candidate k, plus 1.
_PACKED_ROW_OFFSETS = sum((row + 1) << 2 * k for k, (row, _) in enumerate(CANDIDATE_OFFSETS))
_PACKED_COLUMN_OFFSETS = sum((column + 1) << 2 * k for k, (_, column) in enumerate(CANDIDATE_OFFSETS))
MIN_CANDIDATE_DISTANCE = 1.0  # samples: a vector within this L1 distance of the prior is not a candidate

PROBE_BITS = 3
PROBE_GRID_SIZE = (1 << PROBE_BITS) - 1  # per axis, for `estimate_global_motion`
DAMPING = 1024  # of the Lucas-Kanade step, in squared central differences


class SearchGrid(NamedTuple):
    """A square grid of integer displacements, in samples."""

    radius: int
    step: int
    penalty: int  # added to a displacement's cost once, and once more per sample of its L1 length


def l1_distance(u0: float, v0: float, u1: float, v1: float) -> Any:
    return absolute(u0 - u1) + absolute(v0 - v1)


def clamp_patch(start: int, shift: int, low: int, high: int) -> tuple[int, int]:
    """Clamp a patch's `start` and `shift` on one axis, so that both ends lie within `low + 1` and `high - 1`.

    Content that leaves the frame thereby takes the motion of the nearest content that stays.
    """
    max_shift = high - low - PATCH_SIZE - 2
    shift = clamp(shift, -max_shift, max_shift)
    return clamp(start, low + 1 - min(shift, 0), low + 1 + max_shift - max(shift, 0)), shift


def _is_in_bounds(start: int, shift: int, low: int, high: int) -> Any:
    """Return whether `clamp_patch` would change nothing. This test is much faster than the clamp."""
    return start > low and start + shift > low and start < high - PATCH_SIZE and start + shift < high - PATCH_SIZE


def compute_match_cost(first: Array, second: Array, area: ActiveArea, y: int, x: int, u: int, v: int) -> Any:
    """Return the SAD between the patches of `first` at (y, x) and `second` at (y + v, x + u), plus clamp penalties."""
    clamp_distance = 0
    if not (_is_in_bounds(y, v, area.top, area.bottom) and _is_in_bounds(x, u, area.left, area.right)):
        new_y, new_v = clamp_patch(y, v, area.top, area.bottom)
        new_x, new_u = clamp_patch(x, u, area.left, area.right)
        clamp_distance = absolute(new_y - y) + absolute(new_x - x) + absolute(new_v - v) + absolute(new_u - u)
        y, x, v, u = new_y, new_x, new_v, new_u
    return compute_sad(first, y, x, second, y + v, x + u) + CLAMP_PENALTY * clamp_distance


def compute_nearest_cost(first: Array, second: Array, area: ActiveArea, y: int, x: int, u: float, v: float) -> Any:
    """Return `compute_match_cost` for the integer vector nearest to (u, v)."""
    return compute_match_cost(first, second, area, y, x, floor_to_int(u + 0.5), floor_to_int(v + 0.5))


def search_grid(
    first: Array, second: Array, area: ActiveArea, y: int, x: int, u: float, v: float, best_cost: int, grid: SearchGrid
) -> tuple[float, float, int]:
    """Search `grid` around (u, v), whose cost is `best_cost`. Return the best vector and its cost."""
    center_u, center_v, best_du, best_dv = floor_to_int(u + 0.5), floor_to_int(v + 0.5), 0, 0
    for dv in range(-grid.radius, grid.radius + 1, grid.step):
        for du in range(-grid.radius, grid.radius + 1, grid.step):
            cost = compute_match_cost(first, second, area, y, x, center_u + du, center_v + dv)
            cost += grid.penalty * (1 + absolute(du) + absolute(dv))
            if cost < best_cost:
                best_du, best_dv, best_cost = du, dv, cost
    return u + f32(best_du), v + f32(best_dv), best_cost


def _get_neighbor_offset(k: int, level_shift: int) -> tuple[int, int]:
    """Return `CANDIDATE_OFFSETS[k]` in cells of the prior, scaled to two cells of the current level."""
    row, column = ((_PACKED_ROW_OFFSETS >> 2 * k) & 3) - 1, ((_PACKED_COLUMN_OFFSETS >> 2 * k) & 3) - 1
    return row * (2 - level_shift), column * (2 - level_shift)


def _get_candidate(prior: Array, global_motion: Array, j: int, i: int, k: int, level_shift: int) -> tuple[float, float]:
    if k == ZERO:
        return 0.0, 0.0
    if k == GLOBAL:
        return global_motion[0], global_motion[1]
    dj, di = _get_neighbor_offset(k, level_shift)
    neighbor_j = index(clamp(j + dj, 0, i32(prior.shape[1]) - 1))
    neighbor_i = index(clamp(i + di, 0, i32(prior.shape[2]) - 1))
    return prior[0, neighbor_j, neighbor_i], prior[1, neighbor_j, neighbor_i]


def find_candidates(prior: Array, global_motion: Array, level_shift: int, use_zero: int, out: Array) -> None:
    """Write a mask for each cell of `prior`: bit k is set if candidate k differs from the cell's vector.

    A neighbor must also differ from the previous neighbor. `use_zero` is 1 to allow the zero vector, else 0.
    """
    min_distance = MIN_CANDIDATE_DISTANCE / f32(1 << level_shift)
    last_j, columns = i32(out.shape[0]) - 1, i32(out.shape[1])
    global_u, global_v = global_motion[0], global_motion[1]
    all_candidates = (1 << CANDIDATE_COUNT) - 2 + use_zero
    for j in range(first_row(), last_j + 1, row_step()):
        # The two columns at each edge try every candidate, so that the other columns need no clamp and vectorize.
        for edge in range(first_column(), 4, column_step()):
            out[j, clamp(edge if edge < 2 else columns - 4 + edge, 0, columns - 1)] = all_candidates
        for i in range(2 + first_column(), columns - 2, column_step()):
            u, v = prior[0, j, index(i)], prior[1, j, index(i)]
            mask = i32(l1_distance(u, v, 0.0, 0.0) > min_distance) & use_zero
            out[j, index(i)] = mask | i32(l1_distance(u, v, global_u, global_v) > min_distance) << GLOBAL
        for k in range(GLOBAL + 1, CANDIDATE_COUNT):
            dj, di = _get_neighbor_offset(k, level_shift)
            previous_dj, previous_di = _get_neighbor_offset(k - 1, level_shift)
            row, previous_row = index(clamp(j + dj, 0, last_j)), index(clamp(j + previous_dj, 0, last_j))
            for i in range(2 + first_column(), columns - 2, column_step()):
                column, previous_column = index(i + di), index(i + previous_di)
                u, v = prior[0, row, column], prior[1, row, column]
                previous_u = prior[0, previous_row, previous_column]
                previous_v = prior[1, previous_row, previous_column]
                to_prior = l1_distance(u, v, prior[0, j, index(i)], prior[1, j, index(i)])
                to_previous = l1_distance(u, v, previous_u, previous_v)
                out[j, index(i)] |= i32(minimum(to_prior, 2.0 * to_previous) > min_distance) << k


def select_best_candidate(
    first: Array, second: Array, area: ActiveArea, prior: Array, global_motion: Array, candidate_masks: Array,
    level_shift: int, radius: int, wide_radius: int, out: Array,
) -> None:  # fmt: skip
    """Select the best of each cell's prior vector and candidates, then search `radius` samples around it.

    Where the cost still exceeds `BAD_SAD`, search `wide_radius` samples around it. `level_shift` is 1 if `prior` and
    `global_motion` belong to the next coarser level, and 0 if they belong to this one.
    """
    gain = f32(1 << level_shift)
    near_grid = SearchGrid(radius=radius, step=1, penalty=CANDIDATE_PENALTY)
    wide_grid, fill_grid = SearchGrid(radius=wide_radius, step=2, penalty=0), SearchGrid(radius=1, step=1, penalty=0)
    for j in range(first_row(), i32(out.shape[1]), row_step()):
        for i in range(first_column(), i32(out.shape[2]), column_step()):
            y, x = CELL_SIZE * j - 2, CELL_SIZE * i - 2
            prior_j = min(j >> level_shift, i32(prior.shape[1]) - 1)
            prior_i = min(i >> level_shift, i32(prior.shape[2]) - 1)
            u, v = prior[0, index(prior_j), index(prior_i)] * gain, prior[1, index(prior_j), index(prior_i)] * gain
            mask, best_cost = i32(candidate_masks[index(prior_j), index(prior_i)]), 0
            if mask or radius or wide_radius:
                best_cost = compute_nearest_cost(first, second, area, y, x, u, v) - CANDIDATE_PENALTY
            if best_cost > EARLY_EXIT_SAD:
                while mask:
                    k = count_trailing_zeros(mask)
                    mask &= mask - 1
                    new_u, new_v = _get_candidate(prior, global_motion, prior_j, prior_i, k, level_shift)
                    new_u, new_v = new_u * gain, new_v * gain
                    scale = ZERO_COST_SCALE if k == ZERO else GLOBAL_COST_SCALE if k == GLOBAL else NEIGHBOR_COST_SCALE
                    cost = (compute_nearest_cost(first, second, area, y, x, new_u, new_v) * scale) >> 4
                    u, v = new_u if cost < best_cost else u, new_v if cost < best_cost else v
                    best_cost = min(cost, best_cost)
                if radius > 0 and best_cost > EARLY_EXIT_SAD:
                    u, v, best_cost = search_grid(first, second, area, y, x, u, v, best_cost, near_grid)
                if wide_radius > 0 and best_cost > BAD_SAD:
                    new_u, new_v, cost = search_grid(first, second, area, y, x, u, v, best_cost, wide_grid)
                    new_u, new_v, cost = search_grid(first, second, area, y, x, new_u, new_v, cost, fill_grid)
                    if (cost * WIDE_COST_SCALE) >> 4 < best_cost:
                        u, v = new_u, new_v
            out[0, j, i], out[1, j, i] = u, v


def _sample_field(field: Array, axis: int, j: int, i: int) -> Any:
    rows, columns = i32(field.shape[1]), i32(field.shape[2])
    return field[axis, index((j + 1) * rows >> PROBE_BITS), index((i + 1) * columns >> PROBE_BITS)]


def estimate_global_motion(field: Array, out: Array) -> None:
    """Write the median of each component over a 7x7 grid of cells to `out`, which is (2,)."""
    for axis in range(first_row(), 2, row_step()):
        for k in range(first_column(), PROBE_GRID_SIZE * PROBE_GRID_SIZE, column_step()):
            value, rank = _sample_field(field, axis, k // PROBE_GRID_SIZE, k % PROBE_GRID_SIZE), 0
            for j in range(PROBE_GRID_SIZE):
                for i in range(PROBE_GRID_SIZE):
                    probe = _sample_field(field, axis, j, i)
                    rank += i32(probe < value) + (i32(probe == value) & i32(j * PROBE_GRID_SIZE + i < k))
            if rank == PROBE_GRID_SIZE * PROBE_GRID_SIZE // 2:
                out[axis] = value


def _interpolate_patch_x(plane: Array, y: int, x: int, eighths: int) -> Vector:
    """Return 8 times the patch at (y, x + eighths / 8)."""
    return load_patch(plane, y, x) * (8 - eighths) + load_patch(plane, y, x + 1) * eighths


def refine_subpixel(first: Array, second: Array, area: ActiveArea, field: Array) -> None:
    """Apply one damped Lucas-Kanade step of at most one sample per axis to each vector, in place."""
    for j in range(first_row(), i32(field.shape[1]), row_step()):
        for i in range(first_column(), i32(field.shape[2]), column_step()):
            # Quantize u to 1/8 and v to 1/16 of a sample, so that the bilinear interpolation fits in int16.
            eighths, sixteenths = floor_to_int(field[0, j, i] * 8.0 + 0.5), floor_to_int(field[1, j, i] * 16.0 + 0.5)
            frac_x, frac_y = eighths & 7, sixteenths & 15
            y, x, v, u = CELL_SIZE * j - 2, CELL_SIZE * i - 2, sixteenths >> 4, eighths >> 3
            if not (_is_in_bounds(y, v, area.top, area.bottom) and _is_in_bounds(x, u, area.left, area.right)):
                y, v = clamp_patch(y, v, area.top, area.bottom)
                x, u = clamp_patch(x, u, area.left, area.right)
            # The normal equations: sums of products of the gradients (gx, gy) and the error.
            xx, yy, xy, ex, ey = DAMPING, DAMPING, 0, 0, 0
            for r in range(0, PATCH_SIZE, PATCH_STEP):
                for c in range(0, PATCH_SIZE, PATCH_STEP):
                    gx = load_patch(first, y + r, x + c + 1) - load_patch(first, y + r, x + c - 1)
                    gy = load_patch(first, y + r + 1, x + c) - load_patch(first, y + r - 1, x + c)
                    upper = _interpolate_patch_x(second, y + r + v, x + c + u, frac_x)
                    lower = _interpolate_patch_x(second, y + r + v + 1, x + c + u, frac_x)
                    error = upper * (16 - frac_y) + lower * frac_y - load_patch(first, y + r, x + c) * 128
                    xx, yy, xy = xx + dot(gx, gx), yy + dot(gy, gy), xy + dot(gx, gy)
                    ex, ey = ex + dot(gx, error), ey + dot(gy, error)
            scale = (2 / 128) / (f32(xx) * f32(yy) - f32(xy) * f32(xy))
            step_u = clip((f32(yy) * f32(ex) - f32(xy) * f32(ey)) * scale, -1.0, 1.0)
            step_v = clip((f32(xx) * f32(ey) - f32(xy) * f32(ex)) * scale, -1.0, 1.0)
            field[0, j, i], field[1, j, i] = f32(eighths) * (1 / 8) - step_u, f32(sixteenths) * (1 / 16) - step_v


def _median_of_three(p: float, q: float, r: float) -> Any:
    return maximum(minimum(p, q), minimum(maximum(p, q), r))


def _sort_column(field: Array, axis: int, j: int, i: int) -> tuple[float, float, float]:
    above, below = index(max(j - 1, 0)), index(min(j + 1, i32(field.shape[1]) - 1))
    p, q, r = field[axis, above, index(i)], field[axis, index(j), index(i)], field[axis, below, index(i)]
    return minimum(minimum(p, q), r), _median_of_three(p, q, r), maximum(maximum(p, q), r)


def _compute_window_median(field: Array, axis: int, j: int, left: int, i: int, right: int) -> Any:
    low0, mid0, high0 = _sort_column(field, axis, j, left)
    low1, mid1, high1 = _sort_column(field, axis, j, i)
    low2, mid2, high2 = _sort_column(field, axis, j, right)
    return _median_of_three(
        maximum(maximum(low0, low1), low2), _median_of_three(mid0, mid1, mid2), minimum(minimum(high0, high1), high2)
    )


def median_filter(field: Array, out: Array) -> None:
    """Write the 3x3 median of each component of `field` to `out`, replicating the edges."""
    last_i = i32(out.shape[2]) - 1
    for j in range(first_row(), i32(out.shape[1]), row_step()):
        for axis in range(i32(out.shape[0])):
            for i in range(1 + first_column(), last_i, column_step()):
                out[axis, j, index(i)] = _compute_window_median(field, axis, j, i - 1, i, i + 1)
            for end in range(first_column(), 2, column_step()):
                i = end * last_i
                out[axis, j, i] = _compute_window_median(field, axis, j, max(i - 1, 0), i, min(i + 1, last_i))
