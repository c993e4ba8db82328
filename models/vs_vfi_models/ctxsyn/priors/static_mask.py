"""Masks of static pixels, which take the plain blend of the two frames in place of the network's output."""

import torch
from torch import Tensor

from vs_vfi_models.ctxsyn.ops.sampling import box_filter, compute_flow_magnitude
from vs_vfi_models.model import Span
from vs_vfi_models.motion.overlays import detect_overlays
from vs_vfi_models.motion.pyramid import Pyramid
from vs_vfi_models.motion.search import MotionField
from vs_vfi_models.resampling import upsample
from vs_vfi_models.tensors import as_tensor

_MAX_STATIC_DIFFERENCE = 2.5 / 255

type OverlayMasks = tuple[Tensor, Tensor]
"""Two (height, width) boolean masks: the cells that touch an overlay, and the static pixels within those cells."""


def detect_overlay_masks(frames: Tensor, first: Pyramid, second: Pyramid, motion: MotionField) -> OverlayMasks:
    cell_mask = as_tensor(detect_overlays(first, second, motion).overlays).bool()
    region_mask = cell_mask[:, None, :, None].expand(-1, motion.cell, -1, motion.cell).flatten(2).flatten(0, 1)
    region_mask = region_mask[: frames.shape[2], : frames.shape[3]]
    return region_mask, region_mask & (_compute_max_abs_diff(frames)[0, 0] < _MAX_STATIC_DIFFERENCE)


def compute_overlay_mask(span: Span[None, OverlayMasks]) -> Tensor:
    """Return the overlay pixels. The neighboring pairs add text that appears or disappears in this pair."""
    region_mask, pixel_mask = span.pair
    for neighbor in filter(None, (span.before, span.after)):
        pixel_mask = pixel_mask | (neighbor.pair[1] & ~region_mask)
    return pixel_mask


def compute_motion_mask(frames: Tensor, vectors: Tensor, downscale_factor: int) -> Tensor:
    """Return (height, width) weights: 0 where both `frames` are equal and the flow is slow, rising steeply to 1.

    `vectors` holds the offsets to both frames, at 1 / `downscale_factor` scale.
    """
    difference = box_filter(_compute_max_abs_diff(frames), 5)
    speed = upsample(compute_flow_magnitude(vectors[1:] - vectors[:1]).amax(1, keepdim=True), downscale_factor)
    speed = speed[:, :, : difference.shape[2], : difference.shape[3]]
    return (difference * 1000 + (speed - 1).relu()).clamp(max=1)[0, 0]


def _compute_max_abs_diff(frames: Tensor) -> Tensor:
    return torch.sub(frames[:1], frames[1:]).abs_().amax(1, keepdim=True)
