"""Median regularization of a motion field. Block matching drifts along edges, and jumps by a period in stripes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vs_vfi_kernels.dsl import Array, ceil_div
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_kernels.motion.block_matching import refine_subpixel
from vs_vfi_kernels.motion.similarity import compute_block_rmse
from vs_vfi_models.ctxsyn.ops.sampling import box_filter
from vs_vfi_models.motion.pyramid import Pyramid
from vs_vfi_models.motion.search import MotionField, get_common_area
from vs_vfi_models.tensors import as_array, as_tensor

_BLOCK_RMSE, _REFINE = Kernel.specialize(compute_block_rmse), Kernel.specialize(refine_subpixel)
_PROBE_SPACING = 8  # cells between the samples of the local median
_PROBE_RADIUS = 4  # samples on each side of a cell


def regularize_field(first: Pyramid, second: Pyramid, motion: MotionField, tolerance: float) -> MotionField:
    """Replace each vector with the local median where the median's RMSE is below `tolerance` times the vector's."""
    forward = _regularize_direction(first, second, motion.forward, tolerance)
    backward = _regularize_direction(second, first, motion.backward, tolerance)
    return MotionField(forward, backward, motion.cell)


def _regularize_direction(first: Pyramid, second: Pyramid, field: Array, tolerance: float) -> Array:
    device, grid_shape, area = first.device, first.grid_shape, get_common_area(first, second)
    original = as_tensor(field)
    median = _compute_local_median(original).contiguous()
    device.run(_REFINE, grid_shape, first.finest, second.finest, area, as_array(median))
    median = box_filter(median[None], 5)[0]
    costs = original.new_empty(original.shape)
    for vectors, cost in zip((original, median), costs, strict=True):
        device.run(_BLOCK_RMSE, grid_shape, first.finest, second.finest, area, as_array(vectors), as_array(cost))
    original_cost, median_cost = box_filter(costs[None], 3)[0]
    return as_array(torch.where(median_cost < original_cost * tolerance, median, original))


def _compute_local_median(field: Tensor) -> Tensor:
    """Return the median of the probes around each cell, ignoring those outside `field`: (2, rows, columns)."""
    probe_shape = [ceil_div(size, _PROBE_SPACING) for size in field.shape[1:]]
    probes = F.interpolate(field[None], probe_shape, mode="nearest-exact")[0]
    padded, window_size = F.pad(probes, (_PROBE_RADIUS,) * 4, value=torch.nan), 2 * _PROBE_RADIUS + 1
    windows = padded.unfold(1, window_size, 1).unfold(2, window_size, 1).flatten(3)
    return F.interpolate(windows.nanmedian(3).values[None], field.shape[1:], mode="bilinear")[0]
