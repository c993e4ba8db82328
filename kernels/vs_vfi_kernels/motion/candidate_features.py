"""Kernels that compute IM-Net's inputs from the block matching results. Vectors are in samples of the finest level.

- `candidates` is (rows, columns, 2, CANDIDATE_COUNT): the motion vectors that the network mixes.
- `accelerations` is (rows, columns, 2, ACCELERATION_COUNT): the accelerations that it mixes.
- `features` is (rows, columns, FEATURE_COUNT).

Every feature is non-negative, so that mirroring or time reversal only permutes the channels. Trained weights depend on
their order and their scale factors.
"""

from typing import Any

from vs_vfi_kernels.dsl import (
    ActiveArea,
    Array,
    clamp,
    clip,
    column_step,
    f32,
    first_column,
    first_row,
    floor_to_int,
    i32,
    index,
    maximum,
    minimum,
    row_step,
)
from vs_vfi_kernels.motion.block_matching import CELL_SIZE, l1_distance
from vs_vfi_kernels.motion.trajectories import (
    OCCLUSION,
    SAME_MOTION_THRESHOLD,
    compute_trajectory_acceleration,
    compute_trajectory_cost,
    sample_acceleration,
    sample_pooled,
    sample_vector,
)

# The candidates. FROM_FIRST and FROM_SECOND are the two projected fields; FROM_BEFORE and FROM_AFTER extrapolate the
# adjacent pairs' motion. SPATIAL_NEIGHBORS starts eight merged vectors: those NEAR cells to the left, right, top and
# bottom, then those FAR cells to the top left, top right, bottom left and bottom right.
MERGED, FROM_FIRST, FROM_SECOND, FROM_BEFORE, FROM_AFTER, POOLED, GLOBAL, ZERO, SPATIAL_NEIGHBORS = range(9)
CANDIDATE_COUNT = SPATIAL_NEIGHBORS + 8
NEAR, FAR = 2, 4

# The features start with four groups of CANDIDATE_COUNT channels, one channel per candidate.
COST, FIRST_INCONSISTENCY, SECOND_INCONSISTENCY, DISTANCE_TO_MERGED = range(0, 4 * CANDIDATE_COUNT, CANDIDATE_COUNT)
# The features of `compute_block_features`. RIGHT to UP are the rectified components of MERGED minus POOLED.
SPEED, ACCELERATION_SUM, ACCELERATION_DIFFERENCE, FINE, RIGHT, LEFT, DOWN, UP = range(
    4 * CANDIDATE_COUNT, 4 * CANDIDATE_COUNT + 8
)
# The features of `compute_endpoint_features`, in pairs that swap under time reversal. START is the length of the
# smoothed acceleration, _NOISE its distance to the cell's unsmoothed one, and _LOCAL its distance to the global one.
START, END, START_NOISE, END_NOISE, START_LOCAL, END_LOCAL, START_GLOBAL, END_GLOBAL = range(UP + 1, UP + 9)
HAS_BEFORE, HAS_AFTER, FIRST_OUTSIDE, SECOND_OUTSIDE, FIRST_WEIGHT, SECOND_WEIGHT, EARLY, LATE = range(UP + 9, UP + 17)
FEATURE_COUNT = LATE + 1

# The accelerations: the one that `blocks` uses, then three pairs, each for the first frame and for the second.
CUBIC_ACCELERATION, SMOOTHED_ACCELERATION, CELL_ACCELERATION, GLOBAL_ACCELERATION = 0, 1, 3, 5
ACCELERATION_COUNT = GLOBAL_ACCELERATION + 2


def _compute_border_feature(area: ActiveArea, j: int, i: int, u: float, v: float) -> Any:
    """For the point (u, v) from the center of cell (j, i): 0 at 4 samples inside `area`, rising to 8 at 4 outside."""
    y, x = f32(CELL_SIZE * j + 2) + v, f32(CELL_SIZE * i + 2) + u
    inset_y = minimum(y - f32(area.top), f32(area.bottom) - y)
    inset_x = minimum(x - f32(area.left), f32(area.right) - x)
    return clip(4.0 - minimum(inset_y, inset_x), 0.0, 8.0)


def gather_candidates(
    trajectories: Array, from_first: Array, from_second: Array, before: Array, after: Array, before_gain: float,
    after_gain: float, pooled: Array, global_motion: Array, t: float, out: Array,
) -> None:  # fmt: skip
    """Write the candidates to `out`.

    `before` points from the first frame to the previous one, and `after` from the second frame to the next one. Each
    gain is 1 / that pair's relative duration, or 0 if the pair is missing; the merged vector then replaces it.
    """
    last_j, last_i = i32(out.shape[0]) - 1, i32(out.shape[1]) - 1
    for j in range(first_row(), last_j + 1, row_step()):
        for i in range(first_column(), last_i + 1, column_step()):
            u, v = trajectories[0, j, i], trajectories[1, j, i]
            before_u, before_v = sample_vector(before, j, i, -t * u, -t * v)
            after_u, after_v = sample_vector(after, j, i, (1.0 - t) * u, (1.0 - t) * v)
            for axis in range(2):
                merged = v if axis else u
                out[j, i, axis, MERGED], out[j, i, axis, ZERO] = merged, 0.0
                out[j, i, axis, FROM_FIRST] = from_first[axis, j, i]
                out[j, i, axis, FROM_SECOND] = from_second[axis, j, i]
                before_value, after_value = before_v if axis else before_u, after_v if axis else after_u
                out[j, i, axis, FROM_BEFORE] = -before_value * before_gain if before_gain else merged
                out[j, i, axis, FROM_AFTER] = after_value * after_gain if after_gain else merged
                out[j, i, axis, POOLED] = sample_pooled(pooled, axis, j, i)
                out[j, i, axis, GLOBAL] = global_motion[axis]
                for k in range(4):
                    sign = 2 * (k & 1) - 1
                    near_j, near_i = j + NEAR * sign * (k >> 1), i + NEAR * sign * (1 - (k >> 1))
                    far_j, far_i = j + FAR * ((k & 2) - 1), i + FAR * sign
                    near = trajectories[axis, index(clamp(near_j, 0, last_j)), index(clamp(near_i, 0, last_i))]
                    far = trajectories[axis, index(clamp(far_j, 0, last_j)), index(clamp(far_i, 0, last_i))]
                    out[j, i, axis, SPATIAL_NEIGHBORS + k], out[j, i, axis, SPATIAL_NEIGHBORS + 4 + k] = near, far


def compute_candidate_features(
    first: Array, second: Array, area: ActiveArea,
    forward: Array, backward: Array, candidates: Array, t: float, features: Array,
) -> None:  # fmt: skip
    """Write each candidate's match cost, and its distances to the two searched fields and to the merged vector.

    A candidate close to the merged vector reuses that vector's cost and field samples.
    """
    for j in range(first_row(), i32(features.shape[0]), row_step()):
        for i in range(first_column(), i32(features.shape[1]), column_step()):
            merged_u, merged_v = candidates[j, i, 0, MERGED], candidates[j, i, 1, MERGED]
            cost, u0, v0, u1, v1 = 0.0, 0.0, 0.0, 0.0, 0.0
            merged_cost, merged_u0, merged_v0, merged_u1, merged_v1 = 0.0, 0.0, 0.0, 0.0, 0.0
            for k in range(CANDIDATE_COUNT):
                u, v = candidates[j, i, 0, k], candidates[j, i, 1, k]
                merged_distance = l1_distance(u, v, merged_u, merged_v)
                if k == MERGED or merged_distance > 1.5 * SAME_MOTION_THRESHOLD:
                    cost = f32(compute_trajectory_cost(first, second, area, j, i, u, v, t))
                    u0, v0 = sample_vector(forward, j, i, -t * u, -t * v)
                    u1, v1 = sample_vector(backward, j, i, (1.0 - t) * u, (1.0 - t) * v)
                else:
                    cost, u0, v0 = merged_cost, merged_u0, merged_v0
                    u1, v1 = merged_u1, merged_v1
                if k == MERGED:
                    merged_cost, merged_u0, merged_v0 = cost, u0, v0
                    merged_u1, merged_v1 = u1, v1
                features[j, i, COST + k] = cost * (1 / 32)
                features[j, i, DISTANCE_TO_MERGED + k] = 4.0 * merged_distance
                features[j, i, FIRST_INCONSISTENCY + k] = 4.0 * l1_distance(u, v, u0, v0)
                features[j, i, SECOND_INCONSISTENCY + k] = 4.0 * l1_distance(-u, -v, u1, v1)


def _store_acceleration(accelerations: Array, j: int, i: int, k: int, u: float, v: float, speed: float) -> None:
    """Store (u, v), attenuated where it is large for `speed`, so that a small weight on an outlier is harmless."""
    confidence = 1.0 / (1.0 + (u * u + v * v) / (16.0 * speed * speed + 16.0))
    accelerations[j, i, 0, k], accelerations[j, i, 1, k] = u * confidence, v * confidence


def compute_endpoint_features(
    candidates: Array, trajectories: Array, area: ActiveArea, smoothed_accelerations: Array,
    global_acceleration: Array, gain: float, endpoint: int, t: float, accelerations: Array, features: Array,
) -> None:  # fmt: skip
    """Write the accelerations and the features for the first frame if `endpoint` is 0, or the second if it is 1.

    `gain` is that of `gather_candidates` for the pair adjacent to that frame.
    """
    time_offset, sign, has_neighbor = f32(endpoint) - t, f32(2 * endpoint - 1), 1.0 if gain else 0.0
    for j in range(first_row(), i32(features.shape[0]), row_step()):
        for i in range(first_column(), i32(features.shape[1]), column_step()):
            u, v = trajectories[0, j, i], trajectories[1, j, i]
            smooth_u, smooth_v = sample_acceleration(smoothed_accelerations, j, i, time_offset * u, time_offset * v)
            smooth_u, smooth_v = smooth_u * has_neighbor, smooth_v * has_neighbor
            scale = sign * 2.0 * gain / (1.0 + gain)
            cell_u = (candidates[j, i, 0, FROM_BEFORE + endpoint] - u) * scale
            cell_v = (candidates[j, i, 1, FROM_BEFORE + endpoint] - v) * scale
            global_u, global_v = global_acceleration[0] * has_neighbor, global_acceleration[1] * has_neighbor
            speed = l1_distance(u, v, 0.0, 0.0)
            _store_acceleration(accelerations, j, i, SMOOTHED_ACCELERATION + endpoint, smooth_u, smooth_v, speed)
            _store_acceleration(accelerations, j, i, CELL_ACCELERATION + endpoint, cell_u, cell_v, speed)
            _store_acceleration(accelerations, j, i, GLOBAL_ACCELERATION + endpoint, global_u, global_v, speed)
            features[j, i, START + endpoint] = 4.0 * l1_distance(smooth_u, smooth_v, 0.0, 0.0)
            features[j, i, START_NOISE + endpoint] = 4.0 * l1_distance(smooth_u, smooth_v, cell_u, cell_v)
            features[j, i, START_LOCAL + endpoint] = 4.0 * l1_distance(smooth_u, smooth_v, global_u, global_v)
            features[j, i, START_GLOBAL + endpoint] = 4.0 * l1_distance(global_u, global_v, 0.0, 0.0)
            features[j, i, HAS_BEFORE + endpoint] = 2.0 * has_neighbor
            border = _compute_border_feature(area, j, i, time_offset * u, time_offset * v)
            features[j, i, FIRST_OUTSIDE + endpoint] = border
            features[j, i, FIRST_WEIGHT + endpoint] = 16.0 * maximum(sign * (trajectories[OCCLUSION, j, i] - t), 0.0)
            features[j, i, EARLY + endpoint] = 4.0 * maximum(sign * (t - 0.5), 0.0)


def compute_block_features(
    candidates: Array, start_accelerations: Array, end_accelerations: Array, acceleration_weight: float,
    fine_feature: float, t: float, accelerations: Array, features: Array,
) -> None:  # fmt: skip
    """Write the remaining channels of `accelerations` and `features`. Run `compute_endpoint_features` first."""
    for j in range(first_row(), i32(features.shape[0]), row_step()):
        for i in range(first_column(), i32(features.shape[1]), column_step()):
            u, v = candidates[j, i, 0, MERGED], candidates[j, i, 1, MERGED]
            cubic_u, cubic_v = compute_trajectory_acceleration(start_accelerations, end_accelerations, j, i, u, v, t)
            accelerations[j, i, 0, CUBIC_ACCELERATION] = cubic_u * acceleration_weight
            accelerations[j, i, 1, CUBIC_ACCELERATION] = cubic_v * acceleration_weight
            u0, u1 = accelerations[j, i, 0, SMOOTHED_ACCELERATION], accelerations[j, i, 0, SMOOTHED_ACCELERATION + 1]
            v0, v1 = accelerations[j, i, 1, SMOOTHED_ACCELERATION], accelerations[j, i, 1, SMOOTHED_ACCELERATION + 1]
            features[j, i, SPEED], features[j, i, FINE] = 4.0 * l1_distance(u, v, 0.0, 0.0), fine_feature
            features[j, i, ACCELERATION_SUM] = 4.0 * l1_distance(u0, v0, -u1, -v1)
            features[j, i, ACCELERATION_DIFFERENCE] = 4.0 * l1_distance(u0, v0, u1, v1)
            du, dv = 8.0 * (u - candidates[j, i, 0, POOLED]), 8.0 * (v - candidates[j, i, 1, POOLED])
            features[j, i, RIGHT], features[j, i, LEFT] = maximum(du, 0.0), maximum(-du, 0.0)
            features[j, i, DOWN], features[j, i, UP] = maximum(dv, 0.0), maximum(-dv, 0.0)


def align_blocks(level: Array, trajectories: Array, time_offset: float, out: Array) -> None:
    """Motion-compensate `level` into `out`, which is (CELL_SIZE * rows, CELL_SIZE * columns), bilinearly.

    Each cell is read at `time_offset` times its trajectory's vector.
    """
    last_y, last_x = i32(level.shape[0]) - CELL_SIZE - 1, i32(level.shape[1]) - CELL_SIZE - 1
    for j in range(first_row(), i32(trajectories.shape[1]), row_step()):
        for i in range(first_column(), i32(trajectories.shape[2]), column_step()):
            source_y = f32(CELL_SIZE * j) + time_offset * trajectories[1, j, i]
            source_x = f32(CELL_SIZE * i) + time_offset * trajectories[0, j, i]
            top, left = clamp(floor_to_int(source_y), 0, last_y), clamp(floor_to_int(source_x), 0, last_x)
            frac_y, frac_x = clip(source_y - f32(top), 0.0, 1.0), clip(source_x - f32(left), 0.0, 1.0)
            w0, w1 = (1.0 - frac_x) * (1.0 - frac_y), frac_x * (1.0 - frac_y)
            w2, w3 = (1.0 - frac_x) * frac_y, frac_x * frac_y
            for r in range(CELL_SIZE):
                y, next_y = index(top + r), index(top + r + 1)
                for c in range(CELL_SIZE):
                    x, next_x = index(left + c), index(left + c + 1)
                    upper = f32(level[y, x]) * w0 + f32(level[y, next_x]) * w1
                    lower = f32(level[next_y, x]) * w2 + f32(level[next_y, next_x]) * w3
                    out[index(CELL_SIZE * j + r), index(CELL_SIZE * i + c)] = upper + lower
