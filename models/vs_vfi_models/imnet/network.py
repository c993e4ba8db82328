"""IM-Net (Peleg et al., 2019), adapted to score block matching candidates. Untrained, it selects the merged vector.

Attribute names are keys in weights files: renaming one requires an entry in `weights_migration`.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vs_vfi_kernels.motion.block_matching import CELL_SIZE
from vs_vfi_kernels.motion.candidate_features import ACCELERATION_COUNT, CANDIDATE_COUNT, FEATURE_COUNT, MERGED
from vs_vfi_models.resampling import upsample

LEVEL_COUNT = 3
OFFSET_CLASS_COUNT = 25
MERGED_LOGIT_BIAS = 3.0
_LEAKY_RELU_SLOPE = 0.1
_LUMA_FILTER_COUNT = 2  # the Siamese filters that keep their DC response


class Logits(NamedTuple):
    """Each field is float32 (batch, rows, columns, ...)."""

    candidates: Tensor  # (CANDIDATE_COUNT,)
    occlusion: Tensor  # (CANDIDATE_COUNT,): for each candidate, the second frame's weight against the first's
    offsets: Tensor  # (2, OFFSET_CLASS_COUNT): dx, then dy
    accelerations: Tensor  # (ACCELERATION_COUNT,): the coefficient of each acceleration estimate
    filter_blur: Tensor  # (1,)


_HEAD_CHANNELS = (CANDIDATE_COUNT, CANDIDATE_COUNT, 2 * OFFSET_CLASS_COUNT, ACCELERATION_COUNT, 1)  # as in Logits


class ResidualConv(nn.Conv2d):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, padding=1)
        self.weight.data *= 0.5

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu_(super().forward(x).add_(x), _LEAKY_RELU_SLOPE)


def _upsample_like(x: Tensor, target: Tensor, factor: int) -> Tensor:
    """Upsample by `factor` and crop to the size of `target`. Resizing to an odd size directly would shift the cells."""
    with torch.autocast(x.device.type, enabled=False):  # autocast would promote `x` to float32
        return upsample(x, factor)[..., : target.shape[2], : target.shape[3]]


def _downsample_2x(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 2, ceil_mode=True)


class Encoder(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.stages = nn.ModuleList([ResidualConv(widths[0])])
        for in_channels, out_channels in pairwise(widths):
            downsampling = nn.Conv2d(in_channels, out_channels, 3, 2, 1)
            activation = nn.LeakyReLU(_LEAKY_RELU_SLOPE, inplace=True)
            self.stages.append(nn.Sequential(downsampling, activation, ResidualConv(out_channels)))

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return each stage's output: stage i has `widths[i]` channels at stride 2 ** i."""
        return [x := stage(x) for stage in self.stages]


class Decoder(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.reduce = nn.ModuleList(
            nn.Sequential(ResidualConv(in_channels), nn.Conv2d(in_channels, out_channels, 1))
            for out_channels, in_channels in pairwise(widths)
        )
        self.last = ResidualConv(widths[0])

    def forward(self, skips: list[Tensor]) -> Tensor:
        """Map the outputs of `Encoder` to the shape of the first one."""
        x = skips[-1]
        for reduce, skip in zip(reversed(self.reduce), reversed(skips[:-1]), strict=True):
            x = skip + _upsample_like(reduce(x), skip, 2)
        decoded: Tensor = self.last(x)
        return decoded


class IMNetNetwork(nn.Module):
    """The arguments are stored as `Record.settings`.

    Args:
        widths: The channel counts of the encoder's stages.
        features: The channel count of the Siamese layer.
        use_search: False zeroes the block matching features, for ablation.
        classify: False regresses the subpixel offsets, for ablation.
    """

    def __init__(
        self, widths: Sequence[int] = (32, 48, 64), features: int = 16, use_search: bool = True, classify: bool = True
    ) -> None:
        super().__init__()
        self.use_search, self.classify = use_search, classify
        channels = widths[0]
        self.siamese = nn.Conv2d(1, features, CELL_SIZE, CELL_SIZE, bias=False)
        self.image_projection = nn.Conv2d(2 * features, channels, 1)
        self.cost_projection = nn.Conv2d(FEATURE_COUNT, channels, 1)
        self.encoder = Encoder(widths)
        self.decoders = nn.ModuleList(Decoder(widths) for _ in range(LEVEL_COUNT))
        self.merge = nn.ModuleList(nn.Conv2d(channels, 1, 1) for _ in range(LEVEL_COUNT))
        self.head_block = ResidualConv(channels)
        self.heads = nn.Conv2d(channels, sum(_HEAD_CHANNELS), 1)
        # A skip connection, because the trunk has too few channels to carry every candidate's cost.
        self.shortcut = nn.Conv2d(FEATURE_COUNT, 2 * CANDIDATE_COUNT, 1, bias=False)
        with torch.no_grad():
            self.heads.weight.zero_()
            self.shortcut.weight.zero_()
            assert self.heads.bias is not None
            bias = Logits(*self.heads.bias.zero_().split(_HEAD_CHANNELS))
            bias.candidates[MERGED] = MERGED_LOGIT_BIAS
            if classify:
                bias.offsets.sub_((torch.arange(OFFSET_CLASS_COUNT) - OFFSET_CLASS_COUNT // 2).abs().repeat(2))

    @torch.no_grad()
    def reset_offset_head(self) -> None:
        """Give the offsets a broad zero-mean distribution. One that has collapsed to a class gets no gradient."""
        assert self.heads.bias is not None
        weight, bias = (
            Logits(*tensor.split(_HEAD_CHANNELS)).offsets for tensor in (self.heads.weight, self.heads.bias)
        )
        weight.zero_()
        class_distances = (torch.arange(OFFSET_CLASS_COUNT) - OFFSET_CLASS_COUNT // 2).abs().repeat(2)
        bias.copy_(class_distances * (-0.4 if self.classify else 0))

    def extract_features(self, pictures: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return both frames' Siamese features for each level, each (batch, features, level rows, level columns).

        `pictures` is (batch, 2, CELL_SIZE * rows, CELL_SIZE * columns): motion-compensated luma from 0 to 255.
        """
        # The other filters are made zero-mean, so that they respond to texture and not to the luma level.
        luma_filters, texture_filters = (
            self.siamese.weight[:_LUMA_FILTER_COUNT],
            self.siamese.weight[_LUMA_FILTER_COUNT:],
        )
        weight = torch.cat([luma_filters, texture_filters - texture_filters.mean((2, 3), keepdim=True)])
        x, levels = pictures.flatten(0, 1)[:, None] / 8, []
        for level in range(LEVEL_COUNT):
            if level:
                padding = 0, -(x.shape[3] // 2) % CELL_SIZE, 0, -(x.shape[2] // 2) % CELL_SIZE
                x = F.pad(_downsample_2x(x), padding, "replicate")
            with torch.autocast(x.device.type, enabled=False):  # bfloat16 cannot represent low-contrast texture
                features = F.conv2d(x, weight, stride=CELL_SIZE).relu_().add(1).log_()
            features = features.contiguous(memory_format=torch.channels_last).unflatten(0, (-1, 2))
            levels.append((features[:, 0], features[:, 1]))
        return levels

    def forward(self, cost_features: Tensor, image_features: list[tuple[Tensor, Tensor]]) -> Logits:
        """`cost_features` is (batch, rows, columns, FEATURE_COUNT). `image_features` is from `extract_features`."""
        cost_features = cost_features.add(1).log_().sub_(1).permute(0, 3, 1, 2)
        if not self.use_search:
            cost_features = torch.zeros_like(cost_features)
        projected_costs = self.cost_projection(cost_features)
        decoded, level_logits = [], []
        for level, (first, second) in enumerate(image_features):
            if level:
                projected_costs = _downsample_2x(projected_costs)
            x = self.image_projection(torch.cat([first + second, (first - second).abs()], 1)) + projected_costs
            x = self.decoders[level](self.encoder(F.leaky_relu_(x, _LEAKY_RELU_SLOPE)))
            level_logit = self.merge[level](x)
            decoded.append(_upsample_like(x, cost_features, 1 << level) if level else x)
            level_logits.append(_upsample_like(level_logit, cost_features, 1 << level) if level else level_logit)
        level_weights = torch.cat(level_logits, 1).softmax(1).to(decoded[0].dtype)
        merged = decoded[0] * level_weights[:, :1]
        for level in range(1, LEVEL_COUNT):
            merged = merged.addcmul_(decoded[level], level_weights[:, level : level + 1])
        logits = Logits(*self.heads(self.head_block(merged)).permute(0, 2, 3, 1).float().split(_HEAD_CHANNELS, -1))
        candidate_shortcut, occlusion_shortcut = self.shortcut(cost_features).permute(0, 2, 3, 1).chunk(2, -1)
        return logits._replace(
            candidates=logits.candidates + candidate_shortcut,
            occlusion=logits.occlusion + occlusion_shortcut,
            offsets=torch.unflatten(logits.offsets, -1, (2, OFFSET_CLASS_COUNT)),
        )
