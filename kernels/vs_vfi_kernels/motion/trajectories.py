"""Kernels that convert motion fields, which are anchored on the source frames, to trajectories anchored at time t.

A trajectory's vector (u, v) is the motion from `first` to `second`. `block_matching` defines the other terms.
"""

from typing import Any

from vs_vfi_kernels.dsl import (
    ActiveArea,
    Array,
    clamp,
    clip,
    column_step,
    empty,
    f32,
    first_column,
    first_row,
    floor_to_int,
    host_function,
    i32,
    index,
    maximum,
    minimum,
    row_step,
)
from vs_vfi_kernels.motion.block_matching import CELL_SIZE, compute_nearest_cost, l1_distance, median_filter
from vs_vfi_kernels.motion.compensation import BLEND_WEIGHT, FILTER_BLUR, FIRST_X, FIRST_Y, SECOND_X, SECOND_Y

SAME_MOTION_THRESHOLD = 0.5  # samples: vectors within this L1 distance count as the same motion
INCONSISTENCY_SCALE = 3.0  # samples: the L1 distance between two vectors that scores 0.5 as an inconsistency
MISMATCH_SAD = 256.0  # the match cost that scores 0.5 as a mismatch
POOL_STRIDE = 4  # cells
FADE_WIDTH = 0.12  # the range of uncertainty that each stage of the fallback spans

# The channels that `merge_bidirectional` writes after u and v.
UNCERTAINTY = 2  # 0 to 1
OCCLUSION = 3  # the blend weight of the second frame: t, unless the cell is occluded in one frame
INCONSISTENCY = 4  # the L1 distance between the forward and the backward estimate
TRAJECTORY_CHANNEL_COUNT = 5


def sample_vector(field: Array, j: int, i: int, u: float, v: float) -> tuple[float, float]:
    """Return the vector of the cell nearest to the point (u, v) samples from cell (j, i)."""
    target_j = index(clamp(j + floor_to_int(v * (1.0 / f32(CELL_SIZE)) + 0.5), 0, i32(field.shape[1]) - 1))
    target_i = index(clamp(i + floor_to_int(u * (1.0 / f32(CELL_SIZE)) + 0.5), 0, i32(field.shape[2]) - 1))
    return field[0, target_j, target_i], field[1, target_j, target_i]


def compute_trajectory_cost(
    first: Array, second: Array, area: ActiveArea, j: int, i: int, u: float, v: float, t: float
) -> Any:
    """Return the match cost between the endpoints of the linear trajectory (u, v) through cell (j, i) at time `t`."""
    y, x = CELL_SIZE * j - 2 + floor_to_int(0.5 - t * v), CELL_SIZE * i - 2 + floor_to_int(0.5 - t * u)
    return compute_nearest_cost(first, second, area, y, x, u, v)


def project_field(
    first: Array, second: Array, area: ActiveArea, field: Array, t: float, sign: float, out: Array
) -> None:
    """Project `field`, the motion from `first` to `second`, to time `t`, and multiply it by `sign`.

    Each cell runs up to three fixed-point iterations, each of which reads the vector at the start of the current
    trajectory, and keeps the vector with the lowest cost. This is a gather, so it needs no atomics and leaves no holes.
    """
    for j in range(first_row(), i32(out.shape[1]), row_step()):
        for i in range(first_column(), i32(out.shape[2]), column_step()):
            u, v = field[0, j, i], field[1, j, i]
            best_u, best_v, best_cost = u, v, -1
            for _ in range(3):
                next_u, next_v = sample_vector(field, j, i, -t * u, -t * v)
                has_converged = l1_distance(u, v, next_u, next_v) < SAME_MOTION_THRESHOLD
                if has_converged and best_cost < 0:
                    best_u, best_v = next_u, next_v
                    break
                cost = compute_trajectory_cost(first, second, area, j, i, u, v, t)
                if best_cost < 0 or cost < best_cost:
                    best_u, best_v, best_cost = u, v, cost
                if has_converged:
                    break
                u, v = next_u, next_v
            out[0, j, i], out[1, j, i] = sign * best_u, sign * best_v


def estimate_acceleration(inward: Array, outward: Array, duration: float, out: Array) -> None:
    """Estimate the acceleration on a frame from two fields that start on it, averaged over 2x2 cells.

    `inward` points to the other frame of the pair, at time distance 1. `outward` points the opposite way, to a frame at
    time distance `duration`. `out` has half their rows and columns, rounded up.
    """
    for j in range(first_row(), i32(out.shape[1]), row_step()):
        j0, j1 = index(2 * j), index(min(2 * j + 1, i32(inward.shape[1]) - 1))
        for axis in range(2):
            for i in range(first_column(), i32(out.shape[2]), column_step()):
                i0, i1 = index(2 * i), index(min(2 * i + 1, i32(inward.shape[2]) - 1))
                inward_sum = inward[axis, j0, i0] + inward[axis, j0, i1] + inward[axis, j1, i0] + inward[axis, j1, i1]
                outward_sum = outward[axis, j0, i0] + outward[axis, j0, i1]
                outward_sum = outward_sum + outward[axis, j1, i0] + outward[axis, j1, i1]
                out[axis, j, i] = (inward_sum + outward_sum / duration) * (0.5 / (1.0 + duration))


def _saturate(value: float, midpoint: float) -> float:
    """Map `value` from 0..inf to 0..1, with 0.5 at `midpoint`."""
    return value * value / (value * value + midpoint * midpoint)


def _compute_occlusion_score(field: Array, reverse_field: Array, j: int, i: int, u: float, v: float) -> float:
    """Return the forward-backward inconsistency, 0 to 1, at the point (u, v) samples from cell (j, i)."""
    field_u, field_v = sample_vector(field, j, i, u, v)
    reverse_u, reverse_v = sample_vector(reverse_field, j, i, u + field_u, v + field_v)
    return _saturate(l1_distance(field_u, field_v, -reverse_u, -reverse_v), INCONSISTENCY_SCALE)


def merge_bidirectional(
    first: Array, second: Array, area: ActiveArea, forward: Array, backward: Array,
    from_first: Array, from_second: Array, t: float, out: Array,
) -> None:  # fmt: skip
    """Merge both search directions into one linear trajectory per cell: (TRAJECTORY_CHANNEL_COUNT, rows, columns).

    `from_first` and `from_second` are `forward` and `backward` after `project_field`. Where they agree they are
    averaged. Elsewhere the one with the lower cost is selected.
    """
    for j in range(first_row(), i32(out.shape[1]), row_step()):
        for i in range(first_column(), i32(out.shape[2]), column_step()):
            u, v = from_first[0, j, i], from_first[1, j, i]
            second_u, second_v = from_second[0, j, i], from_second[1, j, i]
            inconsistency, blend_weight, uncertainty = l1_distance(u, v, second_u, second_v), t, 0.0
            if inconsistency < 2.0 * SAME_MOTION_THRESHOLD:
                u, v = (u + second_u) * 0.5, (v + second_v) * 0.5
            else:
                cost = compute_trajectory_cost(first, second, area, j, i, u, v, t)
                second_cost = compute_trajectory_cost(first, second, area, j, i, second_u, second_v, t)
                if second_cost < cost:
                    u, v, cost = second_u, second_v, second_cost
                # Weight an occluded cell towards the frame in which it is visible.
                uncovered = _compute_occlusion_score(backward, forward, j, i, (1.0 - t) * u, (1.0 - t) * v)
                covered = _compute_occlusion_score(forward, backward, j, i, -t * u, -t * v)
                blend_weight += (uncovered - covered) * t * (1.0 - t)
                uncertainty = _saturate(inconsistency, INCONSISTENCY_SCALE) * _saturate(f32(cost), MISMATCH_SAD)
            out[0, j, i], out[1, j, i], out[UNCERTAINTY, j, i] = u, v, uncertainty
            out[OCCLUSION, j, i], out[INCONSISTENCY, j, i] = blend_weight, inconsistency


def average_pool(trajectories: Array, out: Array) -> None:
    """Average u, v and the uncertainty over windows of 2 * POOL_STRIDE cells per side, POOL_STRIDE cells apart.

    The first window is centered on the top left corner. Windows are cropped to the field.
    """
    for j in range(first_row(), i32(out.shape[1]), row_step()):
        top = max(POOL_STRIDE * j - POOL_STRIDE, 0)
        bottom = min(POOL_STRIDE * j + POOL_STRIDE, i32(trajectories.shape[1]))
        for i in range(first_column(), i32(out.shape[2]), column_step()):
            left = max(POOL_STRIDE * i - POOL_STRIDE, 0)
            right = min(POOL_STRIDE * i + POOL_STRIDE, i32(trajectories.shape[2]))
            u, v, uncertainty = 0.0, 0.0, 0.0
            for y in range(top, bottom):
                for x in range(left, right):
                    u, v = u + trajectories[0, index(y), index(x)], v + trajectories[1, index(y), index(x)]
                    uncertainty += trajectories[UNCERTAINTY, index(y), index(x)]
            scale = 1.0 / f32((bottom - top) * (right - left))
            out[0, j, i], out[1, j, i], out[UNCERTAINTY, j, i] = u * scale, v * scale, uncertainty * scale


@host_function
def compute_trajectories(
    first: Array, second: Array, area: ActiveArea, forward: Array, backward: Array, t: float
) -> tuple[Array, Array, Array, Array]:
    """Return both fields projected to time `t`, their merged trajectories, and the pooled trajectories."""
    _, rows, columns = forward.shape
    from_first, from_second = empty(forward.shape, f32), empty(forward.shape, f32)
    trajectories = empty((TRAJECTORY_CHANNEL_COUNT, rows, columns), f32)
    pooled = empty((3, (rows - 1) // POOL_STRIDE + 2, (columns - 1) // POOL_STRIDE + 2), f32)
    project_field(first, second, area, forward, t, 1.0, from_first)
    project_field(second, first, area, backward, 1.0 - t, -1.0, from_second)
    merge_bidirectional(first, second, area, forward, backward, from_first, from_second, t, trajectories)
    average_pool(trajectories, pooled)
    return from_first, from_second, trajectories, pooled


@host_function
def estimate_smoothed_acceleration(inward: Array, outward: Array, duration: float) -> Array:
    """Return `estimate_acceleration` after two passes of `median_filter`."""
    shape = 2, (inward.shape[1] + 1) // 2, (inward.shape[2] + 1) // 2
    scratch, out = empty(shape, f32), empty(shape, f32)
    estimate_acceleration(inward, outward, duration, out)
    median_filter(out, scratch)
    median_filter(scratch, out)
    return out


def sample_pooled(pooled: Array, channel: int, j: int, i: int) -> Any:
    """Interpolate a channel of the result of `average_pool` bilinearly at cell (j, i)."""
    y, x = index(j // POOL_STRIDE), index(i // POOL_STRIDE)
    next_y, next_x = index(j // POOL_STRIDE + 1), index(i // POOL_STRIDE + 1)
    frac_x = (f32(i % POOL_STRIDE) + 0.5) * (1.0 / f32(POOL_STRIDE))
    frac_y = (f32(j % POOL_STRIDE) + 0.5) * (1.0 / f32(POOL_STRIDE))
    upper = pooled[channel, y, x] + (pooled[channel, y, next_x] - pooled[channel, y, x]) * frac_x
    lower = pooled[channel, next_y, x] + (pooled[channel, next_y, next_x] - pooled[channel, next_y, x]) * frac_x
    return upper + (lower - upper) * frac_y


def sample_acceleration(field: Array, j: int, i: int, u: float, v: float) -> tuple[float, float]:
    """Like `sample_vector`, for the half-resolution field of `estimate_acceleration`."""
    return sample_vector(field, j >> 1, i >> 1, 0.5 * u, 0.5 * v)


def compute_trajectory_acceleration(
    start_accelerations: Array, end_accelerations: Array, j: int, i: int, u: float, v: float, t: float
) -> tuple[float, float]:
    """Return the acceleration of the cubic through four frames, attenuated above about 3 times the speed."""
    u0, v0 = sample_acceleration(start_accelerations, j, i, -t * u, -t * v)
    u1, v1 = sample_acceleration(end_accelerations, j, i, (1.0 - t) * u, (1.0 - t) * v)
    excess = maximum(u0 * u0 + v0 * v0, u1 * u1 + v1 * v1) / (9.0 * (u * u + v * v) + 2.0)
    confidence, start_weight = 1.0 / (1.0 + excess * excess), (2.0 - t) * (1 / 3)
    return (u1 + (u0 - u1) * start_weight) * confidence, (v1 + (v0 - v1) * start_weight) * confidence


def build_warp_field(
    trajectories: Array, pooled: Array, start_accelerations: Array, end_accelerations: Array,
    acceleration_weight: float, uncertainty_threshold: float, t: float, scale: float, out: Array,
) -> None:  # fmt: skip
    """Write the warp field that `compensation` defines to `out`. `scale` is the number of luma pixels per sample.

    Where the pooled uncertainty exceeds `uncertainty_threshold`, blend the vector towards the local mean over
    `FADE_WIDTH`, then towards zero over a further `FADE_WIDTH`. `acceleration_weight` scales the quadratic term.
    """
    for j in range(first_row(), i32(out.shape[1]), row_step()):
        for i in range(first_column(), i32(out.shape[2]), column_step()):
            u, v = trajectories[0, j, i], trajectories[1, j, i]
            excess = (sample_pooled(pooled, UNCERTAINTY, j, i) - uncertainty_threshold) * (1.0 / FADE_WIDTH)
            if excess > 0.0:
                smoothing, motion_weight = minimum(excess, 1.0), clip(2.0 - excess, 0.0, 1.0)
                u = (u + (sample_pooled(pooled, 0, j, i) - u) * smoothing) * motion_weight
                v = (v + (sample_pooled(pooled, 1, j, i) - v) * smoothing) * motion_weight
            acceleration_u, acceleration_v = compute_trajectory_acceleration(
                start_accelerations, end_accelerations, j, i, u, v, t
            )
            quadratic_gain = 0.5 * t * (1.0 - t) * acceleration_weight
            out[FIRST_X, j, i] = (acceleration_u * quadratic_gain - t * u) * scale
            out[FIRST_Y, j, i] = (acceleration_v * quadratic_gain - t * v) * scale
            out[SECOND_X, j, i] = (acceleration_u * quadratic_gain + (1.0 - t) * u) * scale
            out[SECOND_Y, j, i] = (acceleration_v * quadratic_gain + (1.0 - t) * v) * scale
            out[BLEND_WEIGHT, j, i] = trajectories[OCCLUSION, j, i]
            out[FILTER_BLUR, j, i] = minimum(trajectories[INCONSISTENCY, j, i] * (4 / 3) * t * (1.0 - t), 1.0)
