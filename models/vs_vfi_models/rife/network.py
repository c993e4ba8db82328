"""RIFE's IFNet (Huang et al., 2022), version 4.x, for inference. The architecture is inferred from the checkpoint.

A stage at stride s reads its inputs bilinearly downsampled by s. That reads only the central 2x2 pixels of each s x s
block, called the taps here, so only those pixels are warped.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vs_vfi_models.resampling import upsample
from vs_vfi_models.weights import StateDict

_LEAKY_RELU_SLOPE = 0.2
_LITE_CHANNELS = 24  # of the last stage of 4.25 lite, the only version whose strides are not consecutive powers of 2
_FLOW_CHANNELS = 4  # (dx, dy) to the first frame, then to the second
_FEATURELESS_OUTPUT_CHANNELS = _FLOW_CHANNELS + 2  # older stages output the flow, the mask and one unused channel


class _Layer(nn.Module):
    """A 3x3 convolution with its activation, or a 4x4 transposed convolution that upsamples by 2."""

    weight: Tensor
    bias: Tensor

    def __init__(self, state_dict: StateDict, name: str, stride: int = 1) -> None:
        super().__init__()
        self.stride, self.is_residual = stride, f"{name}.beta" in state_dict
        if self.is_residual:  # fold the residual branch's gain into the convolution
            gain = state_dict[f"{name}.beta"].flatten()
            weight = state_dict[f"{name}.conv.weight"] * gain[:, None, None, None]
            bias = state_dict[f"{name}.conv.bias"] * gain
        else:
            weight, bias = state_dict[f"{name}.weight"], state_dict[f"{name}.bias"]
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        if self.weight.shape[-1] == 4:
            return F.conv_transpose2d(x, self.weight, self.bias, stride=2, padding=1)
        groups = x.shape[1] // self.weight.shape[1] if self.is_residual else 1
        y = F.conv2d(x, self.weight, self.bias, self.stride, padding=1, groups=groups)
        return F.leaky_relu_(y.add_(x) if self.is_residual else y, _LEAKY_RELU_SLOPE)


def _create_stage(state_dict: StateDict, name: str) -> nn.Sequential:
    depth = sum(key.startswith(f"{name}.convblock.") and key.endswith(".beta") for key in state_dict)
    return nn.Sequential(
        *(_Layer(state_dict, f"{name}.conv0.{index}.0", stride=2) for index in range(2)),
        *(_Layer(state_dict, f"{name}.convblock.{index}") for index in range(depth)),
        _Layer(state_dict, f"{name}.lastconv.0"),
        nn.PixelShuffle(2),
    )


class IFNet(nn.Module):
    """The layers run in their weights' dtype. Flow is float32: float16 cannot represent x coordinates above 2048."""

    def __init__(self, state_dict: StateDict) -> None:
        super().__init__()
        stage_count = sum(key.startswith("block") and key.endswith(".lastconv.0.weight") for key in state_dict)
        self.encoder = nn.Sequential(
            *(_Layer(state_dict, f"encode.cnn{index}", stride) for index, stride in enumerate((2, 1, 1, 1)))
        )
        self.stages = nn.ModuleList(_create_stage(state_dict, f"block{index}") for index in range(stage_count))
        is_lite = stage_count == 5 and len(state_dict["block4.lastconv.0.weight"]) == _LITE_CHANNELS
        self._strides = [32, 16, 8, 4, 1] if is_lite else [2**level for level in reversed(range(stage_count))]

    def encode(self, rgb: Tensor, downscale_factor: int = 1) -> Tensor:
        """Return (batch, 3 + features, padded height, padded width): the clipped RGB, then features.

        `rgb` is (batch, 3, height, width), or (3, height, width) for a batch of 1.
        """
        multiple = 4 * self._strides[0] * downscale_factor
        rgb = rgb[None] if rgb.ndim == 3 else rgb
        padded = F.pad(rgb.clamp(0, 1), (0, -rgb.shape[3] % multiple, 0, -rgb.shape[2] % multiple))
        return torch.cat([padded, self._run_layers(self.encoder, padded)], 1)

    def forward(
        self, first: Tensor, second: Tensor, t: float | Tensor, downscale_factor: int = 1
    ) -> tuple[Tensor, Tensor]:
        """Return the flow from time `t` to both encoded frames, and the first frame's blend weight.

        They have 4 channels and 1, at the padded size. `downscale_factor` multiplies the stride of every stage.
        `t` is one time for the whole batch, or a tensor of shape (batch,).
        """
        strides = [stride * downscale_factor for stride in self._strides]
        frames = [_downsample_taps(_select_taps(frame, strides[0]), strides[0]) for frame in (first, second)]
        flow, hidden_state = self._run_stage(0, strides[0], frames, t)
        for index in range(1, len(strides)):
            stride = strides[index]
            flow_taps = _select_taps(flow, stride)
            frames = [
                _downsample_taps(warp_at_taps(frame, frame_flow, stride), stride)
                for frame, frame_flow in zip((first, second), flow_taps.chunk(2, 1), strict=True)
            ]
            # The original upsamples the hidden state to full size and downsamples it again, with the same result.
            hidden_state = upsample(hidden_state, strides[index - 1] // stride)
            stage_flow = _downsample_taps(flow_taps, stride) / stride
            update, hidden_state = self._run_stage(index, stride, frames, t, hidden_state, stage_flow)
            flow.add_(update)
        return flow, upsample(hidden_state[:, :1], strides[-1]).sigmoid()

    def _run_stage(
        self, index: int, stride: int, frames: list[Tensor], t: float | Tensor, *previous_outputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the full-size flow update, and at `stride` the hidden state: the mask logit, then any features."""
        first, second = frames
        time = (
            t.view(-1, 1, 1, 1).expand_as(first[:, :1]) if isinstance(t, Tensor) else torch.full_like(first[:, :1], t)
        )
        inputs = torch.cat([first[:, :3], second[:, :3], first[:, 3:], second[:, 3:], time, *previous_outputs], 1)
        output = self._run_layers(self.stages[index], inputs)
        update, hidden_state = output[:, :_FLOW_CHANNELS], output[:, _FLOW_CHANNELS:]
        has_features = output.shape[1] > _FEATURELESS_OUTPUT_CHANNELS
        return upsample(update * stride, stride), hidden_state if has_features else hidden_state[:, :1]

    def _run_layers(self, layers: nn.Module, x: Tensor) -> Tensor:
        y: Tensor = layers(x.to(next(self.buffers()).dtype, memory_format=torch.channels_last))
        return y.to(torch.float32, memory_format=torch.contiguous_format)


def warp_at_taps(image: Tensor, flow: Tensor, stride: int = 1) -> Tensor:
    """Warp `image` backward and bilinearly, replicating the border.

    `flow` is (batch, 2, ...), at the taps of `stride`.
    Unlike `resampling.warp_backward`, it normalizes coordinates as the original does, with `align_corners=True`.
    """
    grid = flow.new_empty((len(flow), *flow.shape[2:], 2))
    for axis, size in enumerate((image.shape[3], image.shape[2])):
        coordinates = torch.arange(size, dtype=torch.float32, device=flow.device)
        if stride > 2:
            coordinates = _select_center_pairs(coordinates, 0, stride)
        scale = 2 / max(size - 1, 1)
        torch.add(coordinates.mul(scale).sub_(1).unsqueeze(axis), flow[:, axis], alpha=scale, out=grid[..., axis])
    return F.grid_sample(image, grid, "bilinear", "border", align_corners=True)


def _select_taps(x: Tensor, stride: int) -> Tensor:
    return _select_center_pairs(_select_center_pairs(x, 2, stride), 3, stride) if stride > 2 else x


def _select_center_pairs(x: Tensor, axis: int, stride: int) -> Tensor:
    return torch.unflatten(x, axis, (-1, stride)).narrow(axis + 1, stride // 2 - 1, 2).flatten(axis, axis + 1)


def _downsample_taps(taps: Tensor, stride: int) -> Tensor:
    return F.avg_pool2d(taps, 2) if stride > 1 else taps
