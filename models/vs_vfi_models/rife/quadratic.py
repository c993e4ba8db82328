"""Moves RIFE's straight trajectories onto the quadratic ones that block matching finds in four frames."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vs_vfi_kernels.motion.compensation import FIRST_X, SECOND_Y
from vs_vfi_models.model import Span
from vs_vfi_models.motion.pyramid import Pyramid
from vs_vfi_models.motion.search import MotionField
from vs_vfi_models.motion.trajectories import compute_warp_field
from vs_vfi_models.resampling import upsample
from vs_vfi_models.rife.network import warp_at_taps
from vs_vfi_models.tensors import as_tensor

_BLUR_SIGMA = 3  # cells; a less smooth offset distorts the outlines of moving objects
_MAX_OFFSET_RATIO = 0.75  # of the pixel's displacement between the two frames, at t = 0.5


def compute_quadratic_offset(span: Span[Pyramid, MotionField], t: float) -> Tensor:
    """Return (1, 2, height, width), rounded up to whole cells: from each pixel at `t` to its straight trajectory."""
    endpoints = as_tensor(compute_warp_field(span, t, fallback=0))[None, FIRST_X : SECOND_Y + 1]
    offset = torch.lerp(endpoints[:, :2], endpoints[:, 2:], t)
    radius = 3 * _BLUR_SIGMA
    taps = (torch.arange(-radius, radius + 1, device=offset.device) / _BLUR_SIGMA).square().div(-2).softmax(0)
    offset = F.pad(offset, (radius,) * 4, "replicate")
    for axis in (2, 3):
        offset = offset.unfold(axis, len(taps), 1) @ taps
    return upsample(offset, span.pair.cell)


def apply_offset(flow: Tensor, blend_weight: Tensor, offset: Tensor, t: float) -> tuple[Tensor, Tensor]:
    """Move `flow`, (1, 4, height, width), and `blend_weight`, (1, 1, height, width), by `offset`.

    The offset is limited in proportion to each pixel's speed, so that a static overlay does not follow camera shake.
    """
    offset = offset[:, :, : flow.shape[2], : flow.shape[3]]
    speed = torch.hypot(*(flow[:, 2:] - flow[:, :2]).split(1, 1))
    limit = speed * (_MAX_OFFSET_RATIO * 4 * t * (1 - t))
    offset = offset * (limit / (torch.hypot(*offset.split(1, 1)) + 1e-6)).clamp(max=1)
    return warp_at_taps(flow, offset) + offset.repeat(1, 2, 1, 1), warp_at_taps(blend_weight, offset)
