"""GridNet: each row has half the resolution of the previous one. Three columns downsample, and three upsample."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from vs_vfi_models.ctxsyn.modules.layers import create_conv3x3

COLUMN_COUNT = 6


class _PReLU(nn.PReLU):
    def forward(self, features: Tensor) -> Tensor:
        if self.training:  # the same function, with a backward pass three times as fast on a CPU
            return features.relu().lerp(features, self.weight)
        return super().forward(features)


def _create_block(
    in_channels: int, out_channels: int, *middle_layers: nn.Module, stride: int = 1, gain: float = 0.3
) -> nn.Sequential:
    """Return two pre-activated convolutions, with `middle_layers` between them."""
    first = create_conv3x3(in_channels, out_channels, stride=stride, gain=1.3)
    second = create_conv3x3(out_channels, out_channels, gain=gain)
    return nn.Sequential(_PReLU(), first, *middle_layers, _PReLU(), second)


class GridNet(nn.Module):
    """`widths` holds the channel count of each row."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        width_pairs = list(pairwise(widths))
        self.lateral = nn.ModuleList(_create_block(width, width) for _ in range(COLUMN_COUNT - 1) for width in widths)
        self.down = nn.ModuleList(
            _create_block(upper, lower, stride=2, gain=0.3 if column else 1)
            for column in range(COLUMN_COUNT // 2)
            for upper, lower in width_pairs
        )
        # The paper upsamples before both convolutions. Upsampling between them quarters the cost of the first.
        self.up = nn.ModuleList(
            _create_block(lower, upper, nn.Upsample(scale_factor=2, mode="bilinear"))
            for _ in range(COLUMN_COUNT // 2)
            for upper, lower in reversed(width_pairs)
        )
        self.row_count = len(widths)

    def forward(self, features: Tensor) -> Tensor:
        """Map (batch, widths[0], height, width) to the same shape."""
        lateral, down, up = iter(self.lateral), iter(self.down), iter(self.up)
        rows = [features]
        for _ in range(1, self.row_count):
            rows.append(next(down)(rows[-1]))
        for column in range(1, COLUMN_COUNT):
            rows = [row + next(lateral)(row) for row in rows]
            if column < COLUMN_COUNT // 2:
                for index in range(1, self.row_count):
                    rows[index] = rows[index] + next(down)(rows[index - 1])
            else:
                for index in reversed(range(self.row_count - 1)):
                    rows[index] = rows[index] + next(up)(rows[index + 1])
        return rows[0]
