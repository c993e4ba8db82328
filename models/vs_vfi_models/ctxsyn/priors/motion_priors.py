"""Block matching results, resampled to the grids of CtxSyn's networks, for both training and inference."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from vs_vfi_kernels.dsl import ActiveArea, Array, ceil_div
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_kernels.motion.block_matching import CELL_SIZE, refine_subpixel
from vs_vfi_kernels.motion.compensation import FIRST_X, SECOND_Y
from vs_vfi_kernels.motion.exhaustive_search import search_exhaustive
from vs_vfi_kernels.motion.global_motion_bias import snap_to_global_motion
from vs_vfi_models.ctxsyn.ops.sampling import SIZE_MULTIPLE, downsample
from vs_vfi_models.ctxsyn.priors.regularization import regularize_field
from vs_vfi_models.model import Neighbor, Span
from vs_vfi_models.motion.pyramid import Pyramid
from vs_vfi_models.motion.search import MotionField, estimate_global_motion, estimate_motion, get_common_area
from vs_vfi_models.motion.trajectories import compute_warp_field, estimate_accelerations
from vs_vfi_models.tensors import as_tensor

_FAR_SEARCH = Kernel.specialize(search_exhaustive)
_NEAR_SEARCH = Kernel.specialize(search_exhaustive, SEARCH_RADIUS=2, STRIDE=1, SKIP_SAD=128)
_REFINE = Kernel.specialize(refine_subpixel)
_SNAP_TO_GLOBAL_MOTION = Kernel.specialize(snap_to_global_motion)
_FINE_TOLERANCE, _COARSE_TOLERANCE = 1.3, 2.0  # for `regularize_field`: unequal, so that the proposals are diverse

type TwoScaleMotion = tuple[MotionField, MotionField]
"""Motion at the pyramids' cell size, then at twice that size, which is more robust to noise."""


@dataclass(frozen=True)
class Region:
    """The area that the networks process. All but the final refinement run at 1 / `downscale_factor` scale."""

    active_area: ActiveArea
    downscale_factor: int = 1

    @classmethod
    def from_pyramids(cls, first: Pyramid, second: Pyramid) -> Self:
        return cls(first.active_area.union(second.active_area), first.cell // CELL_SIZE)

    @property
    def size(self) -> tuple[int, int]:
        """The height and the width of the flow: the active area, downscaled and padded to `SIZE_MULTIPLE`."""
        top, left, bottom, right = self.active_area
        step = SIZE_MULTIPLE * self.downscale_factor
        return ceil_div(bottom - top, step) * SIZE_MULTIPLE, ceil_div(right - left, step) * SIZE_MULTIPLE

    def crop(self, planes: Tensor) -> Tensor:
        top, left, bottom, right = self.active_area
        return planes[..., top:bottom, left:right]

    def downsample(self, frames: Tensor) -> Tensor:
        """Downscale and pad the result of `crop`, (frames, channels, height, width), to `size`."""
        frames, (height, width) = downsample(frames, self.downscale_factor), self.size
        margins = 0, width - frames.shape[3], 0, height - frames.shape[2]
        return F.pad(frames, margins, "replicate") if any(margins) else frames

    def resample_field(self, field: Array, cell: int, unit: float, stride: int) -> Tensor:
        """Resample `field`, (channels, rows, columns), to one vector per `stride` pixels of the flow, in those pixels.

        `field` has one vector per `cell` luma pixels, in units of `unit` luma pixels.
        """
        vectors, step = as_tensor(field), stride * self.downscale_factor
        for axis, start, size in zip((1, 2), self.active_area[:2], self.size, strict=True):
            centers = torch.arange(start + step // 2, start + size * self.downscale_factor, step, device=vectors.device)
            vectors = vectors.index_select(axis, (centers // cell).clamp(max=vectors.shape[axis] - 1))
        return vectors * (unit / self.downscale_factor)


def search_two_scales(first: Pyramid, second: Pyramid) -> TwoScaleMotion:
    coarse_first, coarse_second = first.drop_finest_level(), second.drop_finest_level()
    return (
        regularize_field(first, second, estimate_motion(first, second), _FINE_TOLERANCE),
        regularize_field(coarse_first, coarse_second, estimate_motion(coarse_first, coarse_second), _COARSE_TOLERANCE),
    )


def compute_flow_proposals(first: Pyramid, second: Pyramid, motion: TwoScaleMotion, region: Region) -> Tensor:
    """Return the fine, the coarse and the exhaustive search's flow: (2 directions, 2, 3, height / 4, width / 4)."""
    fine, coarse = motion

    def stack_proposals(current: Pyramid, reference: Pyramid, fine_field: Array, coarse_field: Array) -> Tensor:
        wide_field = _search_large_displacements(current, reference, fine_field, coarse_field)
        fields = (fine_field, fine.cell), (coarse_field, coarse.cell), (wide_field, fine.cell)
        return torch.stack([region.resample_field(field, cell, cell / CELL_SIZE, 4) for field, cell in fields], 1)

    forward = stack_proposals(first, second, fine.forward, coarse.forward)
    backward = stack_proposals(second, first, fine.backward, coarse.backward)
    return torch.stack([forward, backward])


def compute_motion_priors(span: Span[Pyramid, TwoScaleMotion], t: float, region: Region) -> tuple[Tensor, Tensor]:
    """Return the accelerations and the warp offsets of `blocks`, each at 1/8 of the flow's resolution.

    The accelerations are (2 frames, 3, 2 scales, rows, columns): x, y, and 1 if the frame has a neighboring pair.
    The offsets are (2 frames, 2, rows, columns): from a pixel at time `t` to its position in each frame.
    """
    fine_span = map_span(span, lambda pyramid: pyramid, lambda motion: motion[0])
    coarse_span = map_span(span, Pyramid.drop_finest_level, lambda motion: motion[1])
    warp_field = compute_warp_field(coarse_span, t)
    offsets = region.resample_field(warp_field[FIRST_X : SECOND_Y + 1], coarse_span.pair.cell, 1, 8)
    accelerations = offsets.new_zeros(2, 3, 2, *offsets.shape[1:])
    for scale_index, scale_span in enumerate((fine_span, coarse_span)):
        cell = scale_span.pair.cell
        for frame, field in enumerate(estimate_accelerations(scale_span)):
            if field is not None:
                accelerations[frame, :2, scale_index] = region.resample_field(field, 2 * cell, cell / CELL_SIZE, 8)
                accelerations[frame, 2, scale_index] = 1
    return accelerations, offsets.unflatten(0, (2, 2))


def map_span[Frame, Pair, NewFrame, NewPair](
    span: Span[Frame, Pair], map_frame: Callable[[Frame], NewFrame], map_pair: Callable[[Pair], NewPair]
) -> Span[NewFrame, NewPair]:
    """Apply `map_frame` to both frames of `span`, and `map_pair` to its pair and to the neighboring pairs."""
    before, after = (
        Neighbor(map_pair(neighbor.pair), neighbor.duration) if neighbor else None
        for neighbor in (span.before, span.after)
    )
    return Span(map_frame(span.first), map_frame(span.second), map_pair(span.pair), before, after)


def _search_large_displacements(first: Pyramid, second: Pyramid, fine: Array, coarse: Array) -> Array:
    """Search exhaustively where the `coarse` field matches badly, and refine the result on the cells of `fine`."""
    device, grid_shape, area = first.device, first.grid_shape, get_common_area(first, second)
    coarse_first, coarse_second = first.drop_finest_level(), second.drop_finest_level()
    coarse_area, level_shift = get_common_area(coarse_first, coarse_second), int(coarse_first is not first)
    wide, refined = device.empty(coarse.shape), device.empty((2, *grid_shape))
    device.run(_FAR_SEARCH, coarse.shape, coarse_first.finest, coarse_second.finest, coarse_area, coarse, 0, wide)
    device.run(_NEAR_SEARCH, grid_shape, first.finest, second.finest, area, wide, level_shift, refined)
    device.run(_REFINE, grid_shape, first.finest, second.finest, area, refined)
    global_motion = estimate_global_motion(device, fine)
    device.run(_SNAP_TO_GLOBAL_MOTION, grid_shape, first.finest, second.finest, area, global_motion, 0, refined)
    return refined
