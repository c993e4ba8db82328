"""Synthesizes the output frame from both source frames and their context maps, warped along each trajectory.

The GridNet runs at half the flow's resolution. It corrects the trajectories and weights the warps. A small network at
the frames' resolution then refines the weights for each pixel, and adds a residual.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vs_vfi_models.ctxsyn.modules.gridnet import GridNet
from vs_vfi_models.ctxsyn.modules.intermediate_flow import HIDDEN_CHANNELS
from vs_vfi_models.ctxsyn.modules.layers import LEAKY_RELU_SLOPE, Head, ResidualBlock, Stem, asinh, compute_log_cost
from vs_vfi_models.ctxsyn.modules.normalization import normalize
from vs_vfi_models.ctxsyn.modules.trajectories import TRAJECTORY_COUNT, DenseTrajectories
from vs_vfi_models.ctxsyn.ops.reference import ReferenceOps
from vs_vfi_models.ctxsyn.ops.sampling import (
    box_filter,
    compute_flow_magnitude,
    concatenate_pairs,
    downsample,
    group_pairs,
)
from vs_vfi_models.resampling import TileOrigin, compute_valid_mask, upsample

CONTEXT_CHANNELS = 8  # of one frame's context map, after projection
_RESNET_CHANNELS = 64
_WARP_COUNT = 2 * TRAJECTORY_COUNT  # each trajectory, in both frames
_REFINEMENT_CHANNELS = 24
_GRID_RECEPTIVE_FIELD = 64  # the effective radius, in pixels
_RESIDUAL_GAIN = 30
_DETAIL_FILTER_SIZES = 3, 5

# The channel counts of the input features of each stem, in order.
_IMAGE_FEATURES = {
    "blend": 3,
    "blend_detail": 3,
    "warp_residuals": 3 * _WARP_COUNT,
    "matching_costs": TRAJECTORY_COUNT,
    "splat_counts": 2,
    "splat_weights": 2,
    "validity_difference": 1,
}
_MOTION_FEATURES = {
    "velocity_disagreement": 2 * TRAJECTORY_COUNT,
    "mean_velocity": 2,
    "velocity_detail": 2,
    "quadratic_offset": 2,
    "quadratic_offset_disagreement": 2,
    "speed": 1,
    "validity": _WARP_COUNT,
    "time": 2,
}
_REFINEMENT_FEATURES = {
    "warp_residuals": 3 * _WARP_COUNT,
    "blend_details": 3 * len(_DETAIL_FILTER_SIZES),
    "weights": _WARP_COUNT,
    "contrast": 1,
    "deviation": 1,
}


class ContextExtractor(nn.Module):
    """ResNet-18's first layer at stride 1, followed by a learned projection.

    Warping is linear, so projecting first only factorizes the GridNet's input layer, and warps 8 channels, not 64.
    """

    def __init__(self) -> None:
        super().__init__()
        self.resnet = nn.Conv2d(3, _RESNET_CHANNELS, 7, padding=3).requires_grad_(False)
        self.projection = nn.Conv2d(_RESNET_CHANNELS, CONTEXT_CHANNELS, 1)

    def forward(self, normalized: Tensor) -> Tensor:
        """Map (frames, 3, height, width) to float32 (frames, CONTEXT_CHANNELS, height, width)."""
        # 16-bit convolutions process channels in pairs: padding to four channels saves a third of the time.
        dtype = self.resnet.weight.dtype
        channel_padding = 0 if dtype == torch.float32 else 1
        images, weight = (
            F.pad(tensor.to(dtype), (0, 0, 0, 0, 0, channel_padding)).contiguous(memory_format=torch.channels_last)
            for tensor in (normalized, self.resnet.weight)
        )
        maps: Tensor = self.projection(F.conv2d(images, weight, self.resnet.bias, padding=3).relu_())
        return maps.to(torch.float32, memory_format=torch.contiguous_format)


class SynthesisInput(NamedTuple):
    frames: Tensor  # (frames, channels, height, width): RGB, then channels that follow the same warps, such as alpha
    moments: Tensor  # (pairs, 2), from `compute_joint_moments`
    downscale_factor: int = 1  # the resolution of `frames`, divided by that of the trajectories


class SynthesisOutput(NamedTuple):
    picture: Tensor  # (pairs, channels, height, width)
    vectors: Tensor  # (frames, 2, TRAJECTORY_COUNT, height, width): the corrected trajectories
    weights: Tensor  # (pairs, 2 * TRAJECTORY_COUNT, height, width): of the first frame's warps, then the second's


class _GridInputs(NamedTuple):
    prior_logits: Tensor  # (pairs, _WARP_COUNT, height, width): the blend weights of an untrained network
    image_features: list[Tensor]  # `_IMAGE_FEATURES`, each (pairs, ..., height, width)
    motion_features: list[Tensor]  # `_MOTION_FEATURES`, each (pairs, ..., height / 2, width / 2)
    speed: Tensor  # (pairs, 1, height / 2, width / 2)


class SynthesisNet(nn.Module):
    """`widths` holds the channel counts of the GridNet's rows.

    `context` adds the context maps to its input, and `intermediate_flow` the hidden state of `IntermediateFlowNet`.
    """

    def __init__(self, widths: Sequence[int], context: bool, intermediate_flow: bool = False) -> None:
        super().__init__()
        context_channels = 2 * CONTEXT_CHANNELS if context else 0
        self.stem = Stem(sum(_IMAGE_FEATURES.values()) + context_channels, widths[0], 2)
        self.motion_stem = Stem(sum(_MOTION_FEATURES.values()), widths[0])
        self.flow_projection = nn.Conv2d(HIDDEN_CHANNELS, widths[0], 1) if intermediate_flow else None
        if self.flow_projection is not None:  # small, so that adding it barely disturbs a trained GridNet
            for parameter in self.flow_projection.parameters():
                parameter.detach().mul_(0.05)
        self.grid = GridNet(widths)
        self.head = Head(widths[0], 2 * _WARP_COUNT, _WARP_COUNT)  # vector corrections, logits
        self.hidden_projection = nn.ConvTranspose2d(widths[0], _REFINEMENT_CHANNELS, 2, 2)
        self.refinement_stem = Stem(sum(_REFINEMENT_FEATURES.values()), _REFINEMENT_CHANNELS)
        self.refinement = nn.Sequential(
            nn.LeakyReLU(LEAKY_RELU_SLOPE, inplace=True),
            ResidualBlock(_REFINEMENT_CHANNELS),
            ResidualBlock(_REFINEMENT_CHANNELS),
        )
        # Logit corrections, sharpening gains, RGB residual.
        self.refinement_head = Head(_REFINEMENT_CHANNELS, _WARP_COUNT, len(_DETAIL_FILTER_SIZES), 3, kernel_size=1)

    def forward(
        self,
        ops: ReferenceOps,
        context: ContextExtractor | None,
        pair: SynthesisInput,
        trajectories: DenseTrajectories,
        times: Tensor,
    ) -> Sequence[Tensor]:
        """Return the fields of `SynthesisOutput` in training mode, and otherwise only the first, to save memory."""
        moments, factor = pair.moments, pair.downscale_factor
        frames = downsample(pair.frames[:, :3], factor)

        def encode_tile(origin: TileOrigin, vectors: Tensor, density: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            tile = DenseTrajectories(vectors.detach(), density)
            with torch.no_grad():
                inputs = _compute_grid_inputs(ops, frames, moments, tile, times, origin)
            if context is not None:
                source_vectors = select_source_vectors(tile.vectors)
                maps = ops.warp_context_maps(
                    lambda rgb: context(normalize(rgb, moments)), frames, source_vectors, origin
                )
                inputs.image_features.append(concatenate_pairs(maps))
            features = self.stem(*inputs.image_features) + self.motion_stem(*inputs.motion_features)
            return features, inputs.prior_logits, inputs.speed

        features, prior_logits, speed = ops.run_tiled(encode_tile, 1, 8, trajectories.vectors, trajectories.density)
        if self.flow_projection is not None:
            features.add_(upsample(self.flow_projection(trajectories.hidden_state), 2))
        hidden_state, correction, logits = ops.run_tiled(self._run_gridnet, 2, _GRID_RECEPTIVE_FIELD, features, speed)
        refine_tile, margin = partial(self._refine_tile, ops, pair), max(8, 4 * factor)
        return ops.run_tiled(
            refine_tile, factor, margin, trajectories.vectors, prior_logits, hidden_state, correction, logits
        )

    def _run_gridnet(self, _: TileOrigin, features: Tensor, speed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the hidden state, the vector corrections in pixels and the blend logits."""
        hidden_state = self.grid(features)
        correction, logits = self.head(hidden_state)
        return hidden_state, correction * (0.25 + speed / 32), logits

    def _refine_tile(
        self,
        ops: ReferenceOps,
        pair: SynthesisInput,
        origin: TileOrigin,
        vectors: Tensor,
        prior_logits: Tensor,
        hidden_state: Tensor,
        correction: Tensor,
        logits: Tensor,
    ) -> Sequence[Tensor]:
        """`vectors` and `prior_logits` are at the flow's resolution, and the GridNet's outputs at half of it."""
        frames, factor = pair.frames, pair.downscale_factor
        vectors = upsample_flow(vectors + upsample(correction, 2).reshape_as(vectors), factor)
        logits = upsample(prior_logits + upsample(logits, 2), factor)

        warps = ops.warp_bicubic(frames, vectors, origin)
        with torch.no_grad():
            weights = logits.softmax(1)
            blended = ops.blend_warps(warps, weights)[:, :3]
            details = torch.stack([blended - box_filter(blended, size) for size in _DETAIL_FILTER_SIZES], 2)
            deviation = ops.compute_weighted_deviation(warps, weights, blended)
            contrast = box_filter(details[:, :, 1].abs().mean(1, True) + deviation, 3)
            inputs = (
                ops.compute_warp_residuals(warps, blended, _RESIDUAL_GAIN),
                _compress_range(details),
                weights * 3,
                compute_log_cost(contrast),
                compute_log_cost(deviation),
            )
        features = self.refinement_stem(*inputs).add_(upsample(self.hidden_projection(hidden_state), factor))
        logit_correction, sharpening, residual = self.refinement_head(self.refinement(features))
        weights = (logits + logit_correction).softmax(1)
        # Scaling by the contrast keeps the exact color of a flat area. Clamping prevents isolated overshoots.
        residual = ((details * sharpening.clamp(-2, 2)[:, None]).sum(2) + residual.clamp(-2, 2) * contrast) * 0.25
        picture = ops.blend_warps(warps, weights) + F.pad(residual, (0, 0, 0, 0, 0, frames.shape[1] - 3))
        return SynthesisOutput(picture, vectors, weights) if self.training else (picture,)


def upsample_flow(vectors: Tensor, factor: int) -> Tensor:
    """Scale both the resolution and the length of `vectors` by `factor`."""
    return vectors if factor == 1 else upsample(vectors * factor, factor)


def select_source_vectors(vectors: Tensor) -> Tensor:
    """Return (frames, 2, 1, height, width): for each frame, the trajectory that comes from its own flow."""
    first, second = group_pairs(vectors).unbind(1)
    return torch.stack([first[:, :, :1], second[:, :, 1:2]], 1).flatten(0, 1)


def _compute_grid_inputs(
    ops: ReferenceOps,
    frames: Tensor,
    moments: Tensor,
    trajectories: DenseTrajectories,
    times: Tensor,
    origin: TileOrigin,
) -> _GridInputs:
    """`frames` are whole and at the flow's resolution. `trajectories` covers the tile at `origin`."""
    warps = ops.warp_bicubic(frames, trajectories.vectors, origin)
    costs = (warps[::2] - warps[1::2]).abs_().mean(1)
    validity = compute_valid_mask(frames, trajectories.vectors, origin)
    splat_count, splat_weight = trajectories.density.split(1, 1)
    pooled_costs = compute_log_cost(box_filter(downsample(costs, 2), 3) + 0.004)
    visibility = (validity + 1e-3) * (splat_count.clamp(max=1) + 0.1) * (1 - times).clamp(min=1e-6)
    prior_logits = concatenate_pairs(visibility.log()) - 2 * upsample(pooled_costs, 2).repeat(1, 2, 1, 1)
    blended = ops.blend_warps(warps, prior_logits.softmax(1))
    image_features = [
        normalize(blended, moments),
        _compress_range(blended - box_filter(blended, 3)),
        ops.compute_warp_residuals(warps, blended, _RESIDUAL_GAIN),
        compute_log_cost(costs),
        concatenate_pairs(splat_count.clamp(max=3) - 1),
        concatenate_pairs((splat_weight + 1e-3).log() / 3),
        validity[::2, :1] - validity[1::2, 1:2],
    ]
    return _GridInputs(prior_logits, image_features, *_compute_motion_features(trajectories.vectors, validity, times))


def _compute_motion_features(vectors: Tensor, validity: Tensor, times: Tensor) -> tuple[list[Tensor], Tensor]:
    """Return `_GridInputs.motion_features` and `_GridInputs.speed`."""
    endpoints = downsample(concatenate_pairs(vectors).flatten(1, 2), 2).unflatten(1, (2, 2, TRAJECTORY_COUNT))
    to_first, to_second = endpoints.unbind(1)
    velocity, quadratic_offset = to_second - to_first, torch.lerp(to_first, to_second, times[::2, None])
    mean_velocity = velocity[:, :, :2].mean(2)  # of the two flow trajectories
    speed = compute_flow_magnitude(mean_velocity)[:, None]
    displacements = [
        (velocity - velocity.roll(1, 2)).flatten(1, 2),
        mean_velocity / 4,
        (mean_velocity - box_filter(mean_velocity, 5)) * 2,
        quadratic_offset[:, :, 0],
        quadratic_offset[:, :, 0] - quadratic_offset[:, :, 2],
        speed,
    ]
    time = (2 * times[::2] - 1).expand_as(speed)
    features = [asinh(torch.cat(displacements, 1)), downsample(concatenate_pairs(validity), 2) - 1, time, time.abs()]
    return features, speed


def _compress_range(details: Tensor) -> Tensor:
    return (details * 60).atan_()
