"""The layers that CtxSyn's networks share. They compute in their weights' dtype, between float32 inputs and outputs."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vs_vfi_models.resampling import upsample

LEAKY_RELU_SLOPE = 0.2


def create_conv3x3(
    in_channels: int, out_channels: int, *, stride: int = 1, dilation: int = 1, gain: float = 1.0
) -> nn.Conv2d:
    """Return a padded 3x3 convolution, initialized at `gain` times the variance-preserving standard deviation."""
    layer = nn.Conv2d(in_channels, out_channels, 3, stride, dilation, dilation)
    nn.init.normal_(layer.weight, std=gain / (9 * in_channels) ** 0.5)
    return layer


class Stem(nn.Conv2d):
    """An input layer: a 1x1 convolution at stride 1, or a 4x4 convolution at stride 2."""

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__(in_channels, out_channels, stride * stride, stride, stride - 1)

    def forward(self, *inputs: Tensor) -> Tensor:
        """Concatenate `inputs`, each float32 (batch, ..., height, width), as channels and convolve them."""
        groups = [tensor.flatten(1, -3) for tensor in inputs]
        if self.training:
            concatenated = torch.cat([group.to(self.weight.dtype) for group in groups], 1)
        else:  # converts and concatenates in one pass, but has a slow backward pass
            channel_counts = [group.shape[1] for group in groups]
            concatenated = self.weight.new_empty(len(groups[0]), sum(channel_counts), *groups[0].shape[2:])
            for destination, group in zip(concatenated.split(channel_counts, 1), groups, strict=True):
                destination.copy_(group)
        return super().forward(concatenated.contiguous(memory_format=torch.channels_last))


class Head(nn.Conv2d):
    """A zero-initialized output layer. It returns one float32 tensor for each of `channel_counts`."""

    def __init__(self, in_channels: int, *channel_counts: int, kernel_size: int = 3) -> None:
        self.channel_counts = [*channel_counts, -sum(channel_counts) % 8]  # tensor cores require a multiple of 8
        super().__init__(in_channels, sum(self.channel_counts), kernel_size, 1, kernel_size // 2)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        output = super().forward(features).to(torch.float32, memory_format=torch.contiguous_format)
        return tuple(output.split(self.channel_counts, 1)[:-1])


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.layer = create_conv3x3(channels, channels, dilation=dilation, gain=0.5)

    def forward(self, features: Tensor) -> Tensor:
        return F.leaky_relu(self.layer(features).add_(features), LEAKY_RELU_SLOPE, inplace=True)


class Hourglass(nn.Module):
    """Residual blocks around a dilated branch at half resolution, which widens the receptive field."""

    def __init__(self, channels: int, inner_channels: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.first = ResidualBlock(channels)
        self.inner = nn.Sequential(
            create_conv3x3(channels, inner_channels, stride=2),
            nn.LeakyReLU(LEAKY_RELU_SLOPE, inplace=True),
            *(ResidualBlock(inner_channels, dilation) for dilation in dilations),
            nn.Conv2d(inner_channels, channels, 1),
        )
        self.last = nn.Sequential(ResidualBlock(channels), ResidualBlock(channels))

    def forward(self, features: Tensor) -> Tensor:
        """Map (batch, channels, height, width) to the same shape."""
        features = self.first(F.leaky_relu(features, LEAKY_RELU_SLOPE))
        branch = upsample(self.inner(features), 2)[:, :, : features.shape[2], : features.shape[3]]
        output: Tensor = self.last(features + branch)
        return output


def asinh(values: Tensor) -> Tensor:
    """Compress vectors for use as input features: linear near zero, and logarithmic for large values."""
    if values.is_cuda:
        return values.asinh()
    # Tensor.asinh is not vectorized on the CPU.
    return (values.square().add_(1).sqrt_() + values.abs()).log_().copysign_(values)


def compute_log_cost(difference: Tensor) -> Tensor:
    """Convert a mean absolute difference of images in [0, 1] to an input feature, which is 0 for a typical match."""
    return torch.log(difference * 100 + 0.4)
