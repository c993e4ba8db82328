"""Converts flow on the source frames to quadratic trajectories through the output frame.

`times` is (frames, 1, 1, 1): the temporal distance from each source frame to the output frame.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vs_vfi_models.ctxsyn.modules.flow import FlowField
from vs_vfi_models.ctxsyn.modules.layers import Head, Hourglass, Stem, asinh
from vs_vfi_models.ctxsyn.ops.reference import ReferenceOps
from vs_vfi_models.ctxsyn.ops.sampling import box_filter, compute_flow_magnitude, swap_pair
from vs_vfi_models.resampling import TileOrigin, upsample, warp_backward

TRAJECTORY_COUNT = 3  # for each output pixel: from the first frame's flow, from the second's and from block matching
_PRIOR_STRIDE = 8  # of the accelerations and of the block matching trajectories, in pixels
_ESTIMATE_COUNT = 6  # fine, coarse and smoothed acceleration: on the frame itself, then on the other frame
_EPSILON = 1e-4  # below the splat weight of any pixel

# The channel counts of AccelerationNet's input features: for each estimate, and for each cell.
_ESTIMATE_FEATURES = {"magnitude": 1, "disagreement": 2, "tangential_component": 1}
_CELL_FEATURES = {"speed": 2, "has_neighbor": 2, "has_both_neighbors": 1, "is_plausible": 1, "log_weight": 1, "time": 1}


class AccelerationNet(nn.Module):
    """Predicts a weight for each of the block matching estimates of the acceleration."""

    def __init__(self, channels: int = 32) -> None:
        super().__init__()
        self.stem = Stem(_ESTIMATE_COUNT * sum(_ESTIMATE_FEATURES.values()) + sum(_CELL_FEATURES.values()), channels)
        self.body = Hourglass(channels, channels, (2, 4))
        self.head = Head(channels, _ESTIMATE_COUNT)

    def forward(self, flow: FlowField, accelerations: Tensor, times: Tensor) -> Tensor:
        """Return the acceleration, (frames, 2, height / 8, width / 8).

        `accelerations` is (frames, 3, 2, height / 8, width / 8), from `compute_motion_priors`.
        """
        with torch.no_grad():
            velocity = F.avg_pool2d(flow.vectors, _PRIOR_STRIDE)
            log_weight = F.avg_pool2d(flow.splat_log_weight, _PRIOR_STRIDE)
            speed = compute_flow_magnitude(velocity)[:, None]
            estimates, has_neighbor = _gather_estimates(accelerations, velocity, speed)
            magnitudes, has_both_neighbors = compute_flow_magnitude(estimates), has_neighbor.prod(1, keepdim=True)
            # The prior is the cubic through four frames, from the two coarse estimates (indices 1 and 4).
            is_plausible = torch.maximum(magnitudes[:, 1:2], magnitudes[:, 4:5]) < 2 * speed + 1
            prior = torch.zeros_like(magnitudes)
            prior[:, 1::3] = torch.cat([2 - times, 1 + times], 1) / 3 * has_both_neighbors * is_plausible
            tangential = (estimates * velocity[:, :, None]).sum(1) / (speed + 0.1)
            disagreements = (compute_flow_magnitude(estimates - estimates.roll(shift, 2)) for shift in (1, 3))
            inputs = (
                asinh(2 * torch.cat([magnitudes, *disagreements, tangential, speed], 1)) / 2,
                has_neighbor,
                has_both_neighbors,
                is_plausible.float(),
                log_weight / 2,
                (2 * times - 1).expand_as(speed),
                speed / (speed + 8),
            )
        (weights,) = self.head(self.body(self.stem(*inputs)))
        return (estimates * torch.add(prior, weights, alpha=0.2)[:, None]).sum(2)


def _gather_estimates(accelerations: Tensor, velocity: Tensor, speed: Tensor) -> tuple[Tensor, Tensor]:
    """Return the estimates, (frames, 2, 6, rows, columns), and whether each end has a neighboring pair (2 channels)."""
    estimates, has_neighbor = accelerations[:, :2], accelerations[:, 2, :1]
    clamped = estimates * ((2 * speed + 8) / (compute_flow_magnitude(estimates) + 1e-3)).clamp(max=1)[:, None]
    at_start = torch.cat([clamped, box_filter(clamped[:, :, 1], 7)[:, :, None]], 2)
    at_end = warp_backward(swap_pair(at_start).flatten(1, 2), velocity[:, :, None] / _PRIOR_STRIDE).view_as(at_start)
    return torch.cat([at_start, at_end], 2), torch.cat([has_neighbor, swap_pair(has_neighbor)], 1)


class DenseTrajectories(NamedTuple):
    vectors: Tensor  # (frames, 2, TRAJECTORY_COUNT, height, width): from each output pixel to each source frame
    density: Tensor  # (frames, 2, height, width): the count and the total weight of the frame's splatted pixels
    hidden_state: Tensor | None = None  # (pairs, channels, height / 4, width / 4), from `IntermediateFlowNet`


def splat_flow(
    ops: ReferenceOps, flow: FlowField, acceleration: Tensor, times: Tensor, block_vectors: Tensor
) -> DenseTrajectories:
    """Forward-warp the flow to the output frame. Vectors are splatted, because splatting the images would blur them.

    A hole in one frame's splat is filled from the other's, and a hole in both from `block_vectors`.
    `acceleration` and `block_vectors` are (frames, 2, height / 8, width / 8).
    """

    def compute_splat_inputs(
        _: TileOrigin, vectors: Tensor, log_weight: Tensor, acceleration: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        displacement = times * vectors - (times * (1 - times) / 2) * upsample(acceleration, _PRIOR_STRIDE)
        to_both_frames = torch.cat([-displacement, vectors - displacement], 1)
        return to_both_frames, log_weight.exp(), displacement

    values, weights, displacement = ops.run_tiled(
        compute_splat_inputs, 1, _PRIOR_STRIDE, flow.vectors, flow.splat_log_weight, acceleration
    )
    vector_sum, weight_sum, count = ops.splat(values, weights, displacement)
    del values, weights, displacement  # lowers the peak memory of the next step
    return DenseTrajectories(
        *ops.run_tiled(_fill_holes, 1, _PRIOR_STRIDE, vector_sum, weight_sum, count, block_vectors)
    )


def _fill_holes(
    _: TileOrigin, vector_sum: Tensor, weight_sum: Tensor, count: Tensor, block_vectors: Tensor
) -> tuple[Tensor, Tensor]:
    """Normalize the sums of `ops.splat`. Return the first two fields of `DenseTrajectories`."""
    block_vectors = upsample(block_vectors, _PRIOR_STRIDE)
    # The vectors into a frame come from two splats: that of its own flow, and that of the reverse flow.
    direct_sum, to_reference_sum = vector_sum.chunk(2, 1)
    reverse_sum, reverse_weight_sum = swap_pair(to_reference_sum), swap_pair(weight_sum)
    fallback = (direct_sum + reverse_sum + _EPSILON * block_vectors) / (weight_sum + reverse_weight_sum + _EPSILON)
    direct = (direct_sum + _EPSILON * fallback) / (weight_sum + _EPSILON)
    reverse = (reverse_sum + _EPSILON * fallback) / (reverse_weight_sum + _EPSILON)
    is_first = (torch.arange(len(vector_sum), device=vector_sum.device) % 2 == 0).view(-1, 1, 1, 1)
    vectors = torch.stack([direct.where(is_first, reverse), reverse.where(is_first, direct), block_vectors], 2)
    return vectors, torch.cat([count, weight_sum], 1).detach()
