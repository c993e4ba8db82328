"""Coarse-to-fine estimation of a smooth flow from time t to both frames.

The splatted trajectories are accurate where the frames match, and fragment where they do not, as on a blurred limb.
This network starts from their local mean, so that such a region moves coherently. Its result replaces the block
matching trajectory.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vs_vfi_models.ctxsyn.modules.layers import (
    LEAKY_RELU_SLOPE,
    Head,
    Hourglass,
    ResidualBlock,
    Stem,
    asinh,
    compute_log_cost,
    create_conv3x3,
)
from vs_vfi_models.ctxsyn.modules.normalization import normalize
from vs_vfi_models.ctxsyn.modules.trajectories import TRAJECTORY_COUNT
from vs_vfi_models.ctxsyn.ops.sampling import box_filter, concatenate_pairs, downsample, group_pairs
from vs_vfi_models.resampling import compute_valid_mask, upsample, warp_backward

_KEY_CHANNELS = 24
_SOFTMAX_SCALE = 10.0  # of cosine similarities


@dataclass(frozen=True)
class LevelConfig:
    stride: int  # pixels per cell
    feature_channels: int
    hidden_channels: int
    bottleneck_channels: int
    search_radius: int  # of the correlation volume, in cells of displacement between the frames


LEVELS = LevelConfig(16, 64, 128, 128, 5), LevelConfig(8, 48, 96, 128, 3), LevelConfig(4, 32, 64, 96, 2)
HIDDEN_CHANNELS = LEVELS[-1].hidden_channels


class LevelOutput(NamedTuple):
    vectors: Tensor  # (frames, 2, rows, columns): from time t to each frame, in pixels
    blend_logit: Tensor  # (pairs, 1, rows, columns): the second frame's weight; only the training loss reads it


def compute_bilateral_correlation(keys: Tensor, radius: int) -> Tensor:
    """Correlate the two frames of each pair at every integer displacement, split evenly between the frames.

    `keys` is (frames, channels, rows, columns). Returns (pairs, (2 * radius + 1) ** 2, rows, columns), row by row.
    """
    rows, columns = keys.shape[2:]
    margin = (radius + 1) // 2
    keys0, keys1 = group_pairs(F.pad(keys, (margin,) * 4)).unbind(1)
    dx = torch.arange(-radius, radius + 1, device=keys.device)
    shifted0 = keys0.unfold(3, columns, 1).index_select(3, margin - dx // 2)
    shifted1 = keys1.unfold(3, columns, 1).index_select(3, margin + (dx + 1) // 2)
    correlations = [
        (shifted0.narrow(2, margin - dy // 2, rows) * shifted1.narrow(2, margin + (dy + 1) // 2, rows)).sum(1)
        for dy in range(-radius, radius + 1)
    ]
    return torch.stack(correlations, 1).transpose(2, 3).flatten(1, 2)


def compute_matching_costs(images: Tensor, vectors: Tensor) -> Tensor:
    """Return the mean absolute difference along each trajectory, (pairs, count, rows, columns).

    `images` and `vectors`, (frames, 2, count, rows, columns), are at half size; `vectors` are in full-size pixels.
    """
    warped0, warped1 = group_pairs(warp_backward(images, vectors / 2)).unbind(1)
    return (warped0 - warped1).abs().mean(1)


def _downsample_trajectories(trajectories: Tensor, factor: int) -> Tensor:
    return torch.unflatten(downsample(trajectories.flatten(1, 2), factor), 1, trajectories.shape[1:3])


class IntermediateFlowLevel(nn.Module):
    def __init__(self, config: LevelConfig, previous_channels: int | None) -> None:
        super().__init__()
        self.config, width = config, config.hidden_channels
        input_channels = {
            "correlation": (2 * config.search_radius + 1) ** 2,
            "expected displacement": 2,
            "trajectory offsets": 4 * TRAJECTORY_COUNT,
            "matching costs": TRAJECTORY_COUNT + 1,
            "velocity and its detail": 4,
            "splat counts": 2,
            "valid masks": 2,
            "time": 1,
        }
        self.key_projection = nn.Conv2d(config.feature_channels, _KEY_CHANNELS, 1)
        self.hidden_projection = nn.Conv2d(previous_channels, width, 1) if previous_channels else None
        self.stem = Stem(sum(input_channels.values()), width)
        self.feature_stem = Stem(2 * config.feature_channels, width)
        self.body = Hourglass(width, config.bottleneck_channels, (1, 2))
        self.head = Head(width, TRAJECTORY_COUNT + 1, 2, 2, 1, 1)

    def forward(
        self,
        images: Tensor,
        features: Tensor,
        vectors: Tensor,
        trajectories: Tensor,
        costs: Tensor,
        counts: Tensor,
        times: Tensor,
        hidden: Tensor | None,
    ) -> tuple[LevelOutput, Tensor]:
        """Return the updated `vectors`, and the hidden state for the next level.

        `images`, `trajectories`, `costs` and `counts` are at half size, `features` and `vectors` at this level's
        stride, and `hidden` at the previous level's.
        """
        stride, radius = self.config.stride, self.config.search_radius
        factor = stride // 2
        with torch.no_grad():
            cell_vectors = vectors[:, :, None] / stride
            trajectories = _downsample_trajectories(trajectories, factor)
            current_costs = compute_matching_costs(images, upsample(vectors, factor)[:, :, None])
            velocity = vectors[1::2] - vectors[::2]
            motion_features = (
                concatenate_pairs(asinh((trajectories - vectors[:, :, None]) * (4 / stride)) / 2),
                compute_log_cost(downsample(torch.cat([current_costs, costs], 1), factor)),
                asinh(velocity / stride) / 2,
                asinh((velocity - box_filter(velocity, 5)) * (4 / stride)) / 2,
                concatenate_pairs(downsample(counts, factor)) - 1,
                concatenate_pairs(compute_valid_mask(features, cell_vectors)) - 1,
                (2 * times[::2] - 1).expand(-1, 1, *vectors.shape[2:]),
            )
        features_and_keys = torch.cat([features, self.key_projection(features)], 1)
        warped = warp_backward(
            features_and_keys.to(torch.float32, memory_format=torch.contiguous_format), cell_vectors
        ).squeeze(2)
        warped_features, keys = warped.split([features.shape[1], _KEY_CHANNELS], 1)
        keys = keys * (keys.square().sum(1, keepdim=True) + 1e-4).rsqrt()
        correlation = compute_bilateral_correlation(keys, radius)
        probabilities = torch.unflatten((correlation * _SOFTMAX_SCALE).softmax(1), 1, (2 * radius + 1, -1))
        steps = torch.arange(-radius, radius + 1, device=keys.device).view(-1, 1, 1)
        displacement = torch.stack([(probabilities.sum(axis) * steps).sum(1) for axis in (1, 2)], 1)

        centered = (correlation - correlation.mean(1, keepdim=True)) * 4
        state = self.stem(centered, displacement, *motion_features) + self.feature_stem(
            concatenate_pairs(warped_features)
        )
        if hidden is not None and self.hidden_projection is not None:
            state = state + upsample(self.hidden_projection(hidden), 2)
        state = self.body(state)
        logits, velocity_update, offset_update, gate, blend_logit = self.head(state)

        candidates = group_pairs(torch.cat([vectors[:, :, None], trajectories], 2))
        prior = F.pad(torch.full_like(logits[:, :1], 2.0), (0, 0, 0, 0, 0, TRAJECTORY_COUNT))
        selected = (candidates * (logits + prior).softmax(1)[:, None, None]).sum(3)
        # Both updates vanish for the frame that t coincides with.
        t = times[::2]
        velocity_update = (velocity_update + gate * displacement) * (stride / 2)
        offset_update = offset_update * (t * (1 - t) * (stride / 4))
        update = torch.stack([offset_update - t * velocity_update, offset_update + (1 - t) * velocity_update], 1)
        return LevelOutput((selected + update).flatten(0, 1), blend_logit), state


class IntermediateFlowNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        coarse, middle, fine = (config.feature_channels for config in LEVELS)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                layer,
                nn.LeakyReLU(LEAKY_RELU_SLOPE),
                ResidualBlock(layer.out_channels),
                ResidualBlock(layer.out_channels),
            )
            for layer in (
                Stem(3, fine, 2),
                create_conv3x3(fine, middle, stride=2),
                create_conv3x3(middle, coarse, stride=2),
            )
        )
        previous_channels = None, *(config.hidden_channels for config in LEVELS[:-1])
        self.levels = nn.ModuleList(map(IntermediateFlowLevel, LEVELS, previous_channels))

    def forward(
        self, frames: Tensor, moments: Tensor, trajectories: Tensor, counts: Tensor, times: Tensor
    ) -> tuple[list[LevelOutput], Tensor]:
        """Return each level's flow, coarsest first, and the finest level's hidden state.

        `frames` is (frames, 3, height, width), `trajectories` (frames, 2, 3, height, width), and `counts`, the number
        of pixels splatted on each, (frames, 1, height, width). `height` and `width` are multiples of 8.
        """
        height, width = frames.shape[2:]
        with torch.no_grad():
            margins = 0, -width % LEVELS[0].stride // 2, 0, -height % LEVELS[0].stride // 2
            images, trajectories, counts = (
                F.pad(downsample(planes, 2), margins, "replicate") if any(margins) else downsample(planes, 2)
                for planes in (frames, trajectories.flatten(1, 2), counts.clamp(max=2))
            )
            trajectories = torch.unflatten(trajectories, 1, (2, TRAJECTORY_COUNT))
            costs = compute_matching_costs(images, trajectories)
            vectors = box_filter(downsample(trajectories.mean(2), LEVELS[0].stride // 2), 3)
        pyramid = [normalize(images, moments)]
        for block in self.encoder:
            pyramid.append(block(pyramid[-1]))

        outputs, hidden = [], None
        for level in self.levels:
            output, hidden = level(images, pyramid.pop(), vectors, trajectories, costs, counts, times, hidden)
            outputs.append(output)
            vectors = upsample(output.vectors, 2)
        assert hidden is not None
        return outputs, hidden[:, :, : height // LEVELS[-1].stride, : width // LEVELS[-1].stride]
