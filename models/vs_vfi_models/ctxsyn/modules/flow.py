"""Bidirectional optical flow in the style of PWC-Net, initialized from block matching.

Each stage selects among candidate vectors by their matching costs, which trains much faster than regression, and then
corrects the selection from a cost volume. The batch axis holds frame pairs. Flow is in pixels at every stride.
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
from vs_vfi_models.ctxsyn.ops.reference import ReferenceOps
from vs_vfi_models.ctxsyn.ops.sampling import box_filter, compute_flow_magnitude, downsample, swap_pair
from vs_vfi_models.resampling import TileOrigin, compute_valid_mask, upsample, warp_backward

MAX_DISPLACEMENT = 1000.0  # in pixels: the range of the forward warp's fixed-point sums

# The channel counts of a stage's input features: for each candidate, and for each cell.
_CANDIDATE_FEATURES = {"cost": 1, "relative_pooled_cost": 1, "validity": 1, "offset": 2}
_CELL_FEATURES = {"lucas_kanade_update": 2, "gradient_energy": 2, "pixel_errors": 4, "flow": 2}
_MAX_INNER_CHANNELS = 64
_CONVEX_NEIGHBOR_COUNT, _CONVEX_PIXEL_COUNT = 3 * 3, 2 * 2  # convex upsampling maps 3x3 cells to 2x2 pixels

type CellOffsets = tuple[tuple[int, int], ...]
"""(dy, dx) in cells."""


@dataclass(frozen=True, kw_only=True)
class StageConfig:
    stride: int  # the cell size in pixels
    external_count: int  # the number of candidates that the caller passes
    neighbor_offsets: CellOffsets  # the cells whose vectors are also candidates
    search_radius: int  # of the cost volume, in cells
    feature_channels: int
    hidden_channels: int
    dilations: tuple[int, ...]
    receptive_field: int  # its radius in pixels

    @property
    def candidate_count(self) -> int:
        """The cell's own vector and the inverted reverse flow, plus the external and neighbor candidates."""
        return 2 + self.external_count + len(self.neighbor_offsets)

    @property
    def input_channels(self) -> int:
        candidate_channels = sum(_CANDIDATE_FEATURES.values()) * self.candidate_count
        return candidate_channels + sum(_CELL_FEATURES.values()) + (2 * self.search_radius + 1) ** 2


def _get_axial_offsets(distance: int) -> CellOffsets:
    return (0, distance), (0, -distance), (distance, 0), (-distance, 0)


def _get_diagonal_offsets(distance: int) -> CellOffsets:
    return (distance, distance), (-distance, -distance), (distance, -distance), (-distance, distance)


STAGE_CONFIGS = (
    StageConfig(
        stride=4,
        external_count=3,
        neighbor_offsets=_get_axial_offsets(2) + _get_diagonal_offsets(4),
        search_radius=2,
        feature_channels=32,
        hidden_channels=64,
        dilations=(1, 2, 4),
        receptive_field=88,
    ),
    StageConfig(
        stride=4,
        external_count=1,
        neighbor_offsets=_get_diagonal_offsets(1) + _get_axial_offsets(3),
        search_radius=2,
        feature_channels=32,
        hidden_channels=64,
        dilations=(1, 2),
        receptive_field=56,
    ),
    StageConfig(
        stride=2,
        external_count=0,
        neighbor_offsets=_get_axial_offsets(2),
        search_radius=1,
        feature_channels=16,
        hidden_channels=32,
        dilations=(1,),
        receptive_field=24,
    ),
)


class StageOutput(NamedTuple):
    """The result of one stage. The training losses read all fields."""

    candidates: Tensor  # (frames, 2, candidate_count, rows, columns)
    probabilities: Tensor  # (frames, candidate_count, rows, columns)
    flow: Tensor  # (frames, 2, rows, columns)


class RefinementStage(nn.Module):
    def __init__(self, config: StageConfig) -> None:
        super().__init__()
        self.config, channels = config, config.hidden_channels
        self.key_projection = nn.Conv2d(config.feature_channels, config.feature_channels // 2, 1)
        self.stem = Stem(config.input_channels, channels)
        self.feature_projection = nn.Conv2d(config.feature_channels, channels, 1)
        self.body = Hourglass(channels, min(channels * 3 // 2, _MAX_INNER_CHANNELS), config.dilations)
        self.head = Head(channels, config.candidate_count, 2, 1)  # logits, correction, Lucas-Kanade gain

    def forward(
        self,
        ops: ReferenceOps,
        images: Tensor,
        features: Tensor,
        flow: Tensor,
        external_candidates: Tensor | None = None,
        previous_hidden_state: Tensor | None = None,
    ) -> tuple[StageOutput, Tensor]:
        """Refine `flow`. Return the output and the hidden state, (frames, hidden_channels, rows, columns).

        Args:
            images: (frames, 3, 2 * rows, 2 * columns).
            features: (frames, feature_channels, rows, columns).
            flow: (frames, 2, rows, columns).
            external_candidates: (frames, 2, external_count, rows, columns).
            previous_hidden_state: `hidden_channels` channels, at this stage's stride or a multiple of it.
        """
        # Detached: this stage may select another candidate, and then `flow` has no effect on the output.
        stride, flow = self.config.stride, flow.detach()
        with torch.no_grad():
            candidates = self._gather_candidates(flow, external_candidates)
            costs = ops.compute_candidate_costs(images, candidates if stride == 2 else candidates * (2 / stride))
            gray = images.mean(1, keepdim=True)
            reference_gray = swap_pair(gray)
        keys, reference_keys = ops.run_tiled(self._compute_keys, stride, 0, features)

        def update_flow(
            origin: TileOrigin,
            tile_flow: Tensor,
            candidates: Tensor,
            costs: Tensor,
            gray: Tensor,
            keys: Tensor,
            features: Tensor,
            previous_hidden_state: Tensor | None = None,
        ) -> tuple[Tensor, Tensor, Tensor]:
            """Return one tile's probabilities, flow and hidden state. The warps read whole reference frames."""
            row, column = origin[0] // stride, origin[1] // stride
            warped_keys = warp_backward(reference_keys, tile_flow[:, :, None] / stride, origin=(row, column))
            with torch.no_grad():
                pixel_flow = upsample(tile_flow * (2 / stride), 2)[:, :, None]
                warped_gray = ops.warp_bicubic(reference_gray, pixel_flow, (2 * row, 2 * column)).squeeze(2)
                offsets = candidates - tile_flow[:, :, None]
                pooled_costs = compute_log_cost(box_filter(costs, 3) + 0.004)
                validity = compute_valid_mask(flow, candidates / stride, (row, column))
                prior = _compute_candidate_prior(pooled_costs, offsets, validity)
                lucas_kanade_update, lucas_kanade_features = _solve_lucas_kanade(gray, warped_gray)
                inputs = (
                    compute_log_cost(costs),
                    pooled_costs - pooled_costs[:, :1],
                    validity - 1,
                    asinh(offsets),
                    lucas_kanade_update * 2,
                    lucas_kanade_features,
                    asinh(tile_flow / 4) / 2,
                )
            cost_volume = ops.compute_cost_volume(keys, warped_keys.squeeze(2), self.config.search_radius)
            hidden_state = self.stem(*inputs, (cost_volume * 10 + 0.1).log()) + self.feature_projection(features)
            if previous_hidden_state is not None:
                factor = tile_flow.shape[3] // previous_hidden_state.shape[3]
                hidden_state = hidden_state + upsample(previous_hidden_state, factor)
            hidden_state = self.body(hidden_state)
            logits, correction, gain = self.head(hidden_state)
            probabilities = (prior + 2 * logits).softmax(1)
            expected_offset = (offsets * probabilities[:, None]).sum(2)
            update = expected_offset + (correction * 0.25 + gain * lucas_kanade_update) * (stride / 2)
            return probabilities, tile_flow + update, hidden_state

        optional_inputs = () if previous_hidden_state is None else (previous_hidden_state,)
        margin = self.config.receptive_field
        probabilities, refined_flow, hidden_state = ops.run_tiled(
            update_flow, stride, margin, flow, candidates, costs, gray, keys, features, *optional_inputs
        )
        return StageOutput(candidates, probabilities, refined_flow), hidden_state

    def _compute_keys(self, _: TileOrigin, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features that the cost volume compares: each frame's, and its reference frame's."""
        keys = self.key_projection(features).to(torch.float32, memory_format=torch.contiguous_format)
        return keys, swap_pair(keys)

    def _gather_candidates(self, flow: Tensor, external_candidates: Tensor | None) -> Tensor:
        """Return (frames, 2, candidate_count, rows, columns). Candidate 0 is `flow`."""
        rows, columns = flow.shape[2:]
        negated_reverse = -swap_pair(flow)
        inverted = warp_backward(negated_reverse, negated_reverse[:, :, None] / self.config.stride, "nearest")
        external = () if external_candidates is None else external_candidates.unbind(2)
        margin = max(max(offset) for offset in self.config.neighbor_offsets)
        shifted = F.pad(flow, (margin,) * 4, "replicate").unfold(2, rows, 1).unfold(3, columns, 1)
        neighbors = [shifted[:, :, margin + dy, margin + dx] for dy, dx in self.config.neighbor_offsets]
        return torch.stack([flow, inverted.squeeze(2), *external, *neighbors], 2)


def _compute_candidate_prior(pooled_costs: Tensor, offsets: Tensor, validity: Tensor) -> Tensor:
    """Return logits that favor a low cost, a small offset from the current vector and an endpoint in the frame."""
    prior = -4 * pooled_costs * validity[:, :1] - (compute_flow_magnitude(offsets) + 1).log() + (validity - 1)
    prior[:, 0] += 1
    return prior


def _solve_lucas_kanade(source: Tensor, warped_target: Tensor) -> tuple[Tensor, Tensor]:
    """Run one Lucas-Kanade iteration for each 2x2 block of two (frames, 1, 2 * rows, 2 * columns) images.

    Return the flow update (2 channels), and as features the structure tensor's diagonal and the pixel errors (6).
    """
    error, padded = warped_target - source, F.pad(warped_target + source, (1,) * 4, "replicate") / 4
    dx = padded[:, :, 1:-1, 2:] - padded[:, :, 1:-1, :-2]
    dy = padded[:, :, 2:, 1:-1] - padded[:, :, :-2, 1:-1]
    sums = box_filter(downsample(torch.cat([dx * dx, dy * dy, dx * dy, dx * error, dy * error], 1), 2), 3) * 255**2
    sums[:, :2] += 1  # Tikhonov regularization
    xx, yy, xy, ex, ey = sums.unbind(1)
    update = torch.stack([xy * ey - yy * ex, xy * ex - xx * ey], 1) / (xx * yy - xy * xy).clamp(min=1)[:, None]
    features = torch.cat([sums[:, :2].log() / 3, compute_log_cost(F.pixel_unshuffle(error.abs(), 2))], 1)
    return update.clamp(-1.5, 1.5), features


class FlowField(NamedTuple):
    vectors: Tensor  # (frames, 2, height, width): from each frame to the other frame of its pair
    splat_log_weight: Tensor  # (frames, 1, height, width): resolves collisions in the forward warp


class FlowNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        coarse, fine = STAGE_CONFIGS[0], STAGE_CONFIGS[-1]
        self.fine_features = nn.Sequential(
            Stem(3, fine.feature_channels, 2), nn.LeakyReLU(LEAKY_RELU_SLOPE), ResidualBlock(fine.feature_channels)
        )
        self.coarse_features = nn.Sequential(
            create_conv3x3(fine.feature_channels, coarse.feature_channels, stride=2),
            nn.LeakyReLU(LEAKY_RELU_SLOPE),
            ResidualBlock(coarse.feature_channels),
        )
        self.stages = nn.ModuleList(RefinementStage(config) for config in STAGE_CONFIGS)
        self.hidden_projection = nn.Conv2d(coarse.hidden_channels, fine.hidden_channels, 1)
        mask_channels = _CONVEX_NEIGHBOR_COUNT * _CONVEX_PIXEL_COUNT
        self.head = Head(fine.hidden_channels, mask_channels, _CONVEX_PIXEL_COUNT, kernel_size=1)

    def forward(
        self, ops: ReferenceOps, images: Tensor, moments: Tensor, proposals: Tensor
    ) -> tuple[FlowField, list[StageOutput]]:
        """Return the full-resolution flow, and each stage's output.

        Args:
            images: (frames, 3, height, width) RGB.
            moments: (pairs, 2), from `compute_joint_moments`.
            proposals: (frames, 2, 3, height / 4, width / 4), from block matching. The first is the initial flow.
        """

        def extract_features(_: TileOrigin, tile: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            fine = self.fine_features(normalize(tile, moments))
            return fine, self.coarse_features(fine), downsample(tile, 2)

        fine, coarse, half_images = ops.run_tiled(extract_features, 1, 16, images)
        external = F.pad(proposals[:, :, 1:], (0, 0, 0, 0, 0, 1))  # appends the zero vector
        first, hidden_state = self.stages[0](ops, half_images, coarse, proposals[:, :, 0], external)
        second, hidden_state = self.stages[1](ops, half_images, coarse, first.flow, external[:, :, 2:], hidden_state)
        third, hidden_state = self.stages[2](
            ops, images, fine, upsample(second.flow, 2), previous_hidden_state=self.hidden_projection(hidden_state)
        )
        references = swap_pair(images)

        def upsample_tile(
            origin: TileOrigin, tile: Tensor, half_flow: Tensor, hidden_state: Tensor
        ) -> tuple[Tensor, Tensor]:
            mask_logits, weight_correction = self.head(hidden_state)
            vectors = _convex_upsample(half_flow, mask_logits).clamp(-MAX_DISPLACEMENT, MAX_DISPLACEMENT)
            with torch.no_grad():  # the brightness constancy check
                warped = warp_backward(references, vectors[:, :, None], origin=origin).squeeze(2)
                photometric_error = (warped - tile).abs().mean(1, True)
            log_weight = 4 * F.pixel_shuffle(weight_correction, 2) - 1.5 * compute_log_cost(photometric_error + 0.006)
            return vectors, 6 * torch.tanh(log_weight / 6)

        flow = FlowField(*ops.run_tiled(upsample_tile, 1, 8, images, third.flow, hidden_state))
        return flow, [first, second, third]


def _convex_upsample(flow: Tensor, mask_logits: Tensor) -> Tensor:
    """Upsample `flow` by 2 as a convex combination of 3x3 cells, as RAFT does. Zero logits give bilinear weights."""
    frame_count, _, rows, columns = flow.shape
    cell_centers = torch.linspace(-1, 1, 3, device=flow.device)
    pixel_centers = torch.linspace(-0.25, 0.25, 2, device=flow.device)
    log_tent = (1 - (cell_centers[:, None] - pixel_centers).abs()).clamp(min=0.005).log()
    mask_shape = _CONVEX_NEIGHBOR_COUNT, _CONVEX_PIXEL_COUNT
    prior = (log_tent[:, None, :, None] + log_tent[None, :, None, :]).reshape(*mask_shape, 1, 1)
    weights = torch.add(prior, mask_logits.unflatten(1, mask_shape), alpha=2).softmax(1)
    neighbors = F.pad(flow, (1,) * 4, "replicate").unfold(2, rows, 1).unfold(3, columns, 1)
    combined = (neighbors.reshape(frame_count, 2, _CONVEX_NEIGHBOR_COUNT, 1, rows, columns) * weights[:, None]).sum(2)
    return F.pixel_shuffle(combined.flatten(1, 2), 2)
