"""The forward warp: each pixel is displaced by `flow` and splatted bilinearly onto four target pixels.

Sums are in fixed point, so they do not depend on the order of the threads. The weights span too wide a range for 32
bits, so a first pass finds the maximum weight at each target, and the second accumulates weights relative to it. Float
arrays are (frames, planes, height, width); integer arrays have the same layout, flattened.
"""

from vs_vfi_kernels.dsl import (
    Array,
    atomic_add,
    atomic_max,
    clip,
    column_step,
    f32,
    first_column,
    first_row,
    floor_to_int,
    i32,
    index,
    minimum,
    row_step,
)

PLANES = 4
WEIGHT_UNIT = 2.0**-21  # so weights must stay below 1024
# A sum wraps at 2^19: for example, 512 pixels of value 1024 with the same target.
SUM_UNIT = 2.0**-12


def _get_splat_target(flow: Array, frame: int, y: int, x: int, corner: int) -> tuple[int, float]:
    """Return the flat index of one of a pixel's four targets, and its bilinear weight: 0 outside the frame."""
    height, width = i32(flow.shape[2]), i32(flow.shape[3])
    u, v = flow[frame, 0, index(y), index(x)], flow[frame, 1, index(y), index(x)]
    frac_x, frac_y = u - f32(floor_to_int(u)), v - f32(floor_to_int(v))
    target_y, target_x = y + floor_to_int(v) + (corner >> 1), x + floor_to_int(u) + (corner & 1)
    coverage = (frac_y if corner > 1 else 1.0 - frac_y) * (frac_x if corner & 1 else 1.0 - frac_x)
    if target_y < 0 or target_y >= height or target_x < 0 or target_x >= width:
        coverage = 0.0
    return target_y * width + target_x, coverage


def compute_max_weights(weights: Array, flow: Array, max_weights: Array) -> None:
    """Raise the zeroed `max_weights` to the largest weight splatted onto each pixel, in `WEIGHT_UNIT`."""
    plane_size = i32(flow.shape[2]) * i32(flow.shape[3])
    for frame in range(i32(flow.shape[0])):
        for y in range(first_row(), i32(flow.shape[2]), row_step()):
            for x in range(first_column(), i32(flow.shape[3]), column_step()):
                weight = weights[frame, 0, y, x] * (1.0 / WEIGHT_UNIT)
                for corner in range(4):
                    target, coverage = _get_splat_target(flow, frame, y, x, corner)
                    if coverage > 0.0:
                        atomic_max(max_weights, index(frame * plane_size + target), floor_to_int(weight * coverage) + 1)


def splat_bilinear(values: Array, weights: Array, flow: Array, max_weights: Array, sums: Array) -> None:
    """Accumulate `PLANES + 2` planes per frame in the zeroed `sums`, in `SUM_UNIT`.

    They are the weighted `values` and the `weights`, both relative to `max_weights`, and then the coverage.
    """
    plane_size = i32(flow.shape[2]) * i32(flow.shape[3])
    for frame in range(i32(flow.shape[0])):
        for y in range(first_row(), i32(flow.shape[2]), row_step()):
            for x in range(first_column(), i32(flow.shape[3]), column_step()):
                weight = weights[frame, 0, y, x] * (1.0 / WEIGHT_UNIT)
                for corner in range(4):
                    target, coverage = _get_splat_target(flow, frame, y, x, corner)
                    if coverage > 0.0:
                        relative_weight = weight * coverage / f32(max_weights[index(frame * plane_size + target)])
                        # Round before multiplying the values, so that their weighted mean is unbiased.
                        fixed_weight = floor_to_int(minimum(relative_weight, 1.0) / SUM_UNIT + 0.5)
                        offset = frame * (PLANES + 2) * plane_size + target
                        for plane in range(PLANES):
                            value = clip(values[frame, plane, y, x], -2048.0, 2048.0)
                            atomic_add(
                                sums, index(offset + plane * plane_size), floor_to_int(value * f32(fixed_weight) + 0.5)
                            )
                        atomic_add(sums, index(offset + PLANES * plane_size), fixed_weight)
                        fixed_coverage = floor_to_int(coverage / SUM_UNIT + 0.5)
                        atomic_add(sums, index(offset + (PLANES + 1) * plane_size), fixed_coverage)
