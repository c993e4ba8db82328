"""The operators in plain torch. Training runs them, and `OptimizedOps` is tested against them.

`vectors` are (frames, 2, count, height, width), and `warps` are (frames, channels, count, height, width).
`weights` of warps are (pairs, 2 * count, height, width): the first frame's, then the second's.
"""

from collections.abc import Callable, Sequence
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F

from vs_vfi_models.ctxsyn.ops.sampling import group_pairs, swap_pair
from vs_vfi_models.ctxsyn.ops.tiling import TileFunction
from vs_vfi_models.resampling import TileOrigin, upsample, warp_backward


class ReferenceOps:
    def run_tiled(self, compute: TileFunction, scale: int, margin: int, *tensors: Tensor) -> Sequence[Tensor]:
        """Return `compute(origin, *tensors)`. A subclass may evaluate it tile by tile.

        Args:
            scale: The stride of the first tensor, in pixels.
            margin: The radius of the receptive field of `compute`, in pixels.
        """
        return compute((0, 0), *tensors)

    def warp_bicubic(self, images: Tensor, vectors: Tensor, origin: TileOrigin) -> Tensor:
        """Return the warps of whole `images`, for the tile at `origin`."""
        return warp_backward(images, vectors, "bicubic", origin)

    def warp_context_maps(
        self, compute_maps: Callable[[Tensor], Tensor], frames: Tensor, vectors: Tensor, origin: TileOrigin
    ) -> Tensor:
        """Return the bilinear warps of `compute_maps(frames)`, whose receptive field is at most 7x7."""
        return warp_backward(compute_maps(frames), vectors, origin=origin)

    def blend_warps(self, warps: Tensor, weights: Tensor) -> Tensor:
        """Return the weighted sum of each pair's warps: (pairs, channels, height, width)."""
        return (group_pairs(warps) * torch.unflatten(weights, 1, (2, 1, -1))).sum((1, 3))

    def compute_weighted_deviation(self, warps: Tensor, weights: Tensor, blended: Tensor) -> Tensor:
        """Return (pairs, 1, height, width): the weighted sum of |warp - blended|, averaged over the channels."""
        return (_subtract_blend(warps, blended).abs() * weights[:, None]).sum(2).mean(1, True)

    def compute_warp_residuals(self, warps: Tensor, blended: Tensor, gain: float) -> Tensor:
        """Return (pairs, channels, 2 * count, height, width): atan(gain * (warp - blended))."""
        return (_subtract_blend(warps, blended) * gain).atan_()

    def compute_candidate_costs(self, images: Tensor, vectors: Tensor) -> Tensor:
        """Return (frames, count, rows, columns): each 2x2 block's mean absolute difference from the other frame.

        `vectors` holds `count` candidates for each block.
        """
        differences = warp_backward(swap_pair(images), upsample(vectors, 2, "nearest")) - images[:, :, None]
        return F.avg_pool2d(differences.abs_().mean(1), 2)

    def compute_cost_volume(self, source: Tensor, target: Tensor, search_radius: int) -> Tensor:
        """Return (batch, (2 * search_radius + 1) ** 2, height, width): the mean absolute difference at each shift.

        Shifts are in row-major order, and `target` is padded with zeros.
        """
        height, width = source.shape[2:]
        padded, shifts = F.pad(target, (search_radius,) * 4), product(range(2 * search_radius + 1), repeat=2)
        # One shift at a time: with all at once, the backward pass takes 15 times as long on a CPU.
        return torch.stack([(padded[..., y : y + height, x : x + width] - source).abs().mean(1) for y, x in shifts], 1)

    def splat(self, values: Tensor, weights: Tensor, displacement: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Forward-warp `values` by `displacement`, (frames, 2, height, width), with a bilinear kernel.

        Return the sums of `values * weights`, of `weights` (one channel) and of ones. All are 0 in a hole.
        """
        height, width = displacement.shape[2:]
        (dx, dy), device = displacement.detach().unbind(1), displacement.device
        columns, weights_x = _get_splat_targets(dx, torch.arange(width, device=device), width)
        rows, weights_y = _get_splat_targets(dy, torch.arange(height, device=device)[:, None], height)
        indices = (rows[:, :, None] * width + columns[:, None]).flatten(1)
        bilinear_weights = (weights_y[:, :, None] * weights_x[:, None]).flatten(1, 2)
        sources = torch.cat([values * weights, weights, torch.ones_like(weights)], 1)
        terms = (sources[:, :, None] * bilinear_weights[:, None]).flatten(2)
        sums = torch.zeros_like(sources).flatten(2).scatter_add(2, indices[:, None].expand_as(terms), terms)
        value_sum, weight_sum, count = sums.unflatten(2, (height, width)).split([values.shape[1], 1, 1], 1)
        return value_sum, weight_sum, count


def _subtract_blend(warps: Tensor, blended: Tensor) -> Tensor:
    """Return (pairs, channels, 2 * count, height, width), for the channels that `blended` has."""
    return group_pairs(warps[:, : blended.shape[1]]).transpose(1, 2).flatten(2, 3) - blended[:, :, None]


def _get_splat_targets(displacement: Tensor, coordinates: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return, for one axis, the two indices around each target and their weights, which are 0 outside the image."""
    integer_part = displacement.floor()
    lower, fraction = integer_part.long() + coordinates, displacement - integer_part
    indices = torch.stack([lower, lower + 1], 1)
    clamped = indices.clamp(0, size - 1)
    return clamped, torch.stack([1 - fraction, fraction], 1) * (clamped == indices)
