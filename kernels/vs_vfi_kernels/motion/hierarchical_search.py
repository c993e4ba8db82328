"""Hierarchical block matching, from the coarsest pyramid level to the finest."""

from vs_vfi_kernels.dsl import ActiveArea, Array, ceil_div, empty, f32, host_function, int32, zeros
from vs_vfi_kernels.image.pyramid import LevelSize, count_levels, get_level, get_level_area
from vs_vfi_kernels.motion.block_matching import (
    CELL_SIZE,
    estimate_global_motion,
    find_candidates,
    median_filter,
    refine_subpixel,
    select_best_candidate,
)
from vs_vfi_kernels.motion.global_motion_bias import snap_to_global_motion


@host_function
def _get_level_params(
    level_index: int, level_count: int, scale: int, finest_pass_count: int
) -> tuple[int, int, int, int]:
    """Return a level's pass count, whether zero is a candidate, its search radius and its wide search radius."""
    if level_index >= level_count - 2:
        return 2, 1, 3, 0
    if level_index == 1 and scale > 1:  # the full search would take 10% more time for 0.04 dB
        return 1, 0, 0, 6
    if level_index:
        return 2, 1, 1, 6
    return finest_pass_count, 0, 0, 0  # zero would be a candidate in every moving cell, and would rarely win


@host_function
def search_hierarchical(
    first: Array, second: Array, size: LevelSize, scale: int, luma_area: ActiveArea, grid_shape: tuple[int, int],
    finest_pass_count: int,
) -> Array:  # fmt: skip
    """Return the motion field, (2, *grid_shape), from the pyramid `first` to the pyramid `second`.

    Their finest levels have shape `size`, and `scale` luma pixels per sample.
    """
    level_count, field, global_motion = count_levels(size), zeros((2, 1, 1), f32), zeros((2,), f32)
    for level_index in range(level_count - 1, -1, -1):
        level0, level1 = get_level(first, size, level_index), get_level(second, size, level_index)
        area = get_level_area(size, level_index, scale, luma_area)
        rows, columns = grid_shape
        if level_index:
            rows, columns = ceil_div(level0.shape[0], CELL_SIZE), ceil_div(level0.shape[1], CELL_SIZE)
        pass_count, use_zero, radius, wide_radius = _get_level_params(
            level_index, level_count, scale, finest_pass_count
        )
        for pass_index in range(pass_count):  # later passes only propagate vectors between neighbors
            level_shift = 0 if pass_index else 1
            candidate_masks, matched = empty((field.shape[1], field.shape[2]), int32), empty((2, rows, columns), f32)
            estimate_global_motion(field, global_motion)
            find_candidates(field, global_motion, level_shift, use_zero, candidate_masks)
            select_best_candidate(
                level0,
                level1,
                area,
                prior=field,
                global_motion=global_motion,
                candidate_masks=candidate_masks,
                level_shift=level_shift,
                radius=0 if pass_index else radius,
                wide_radius=0 if pass_index else wide_radius,
                out=matched,
            )
            refine_subpixel(level0, level1, area, matched)
            if level_index == 0:
                snap_to_global_motion(level0, level1, area, global_motion, level_shift, matched)
            field = empty((2, rows, columns), f32)
            median_filter(matched, field)
    return field
