"""Box filters, and operations on frame pairs. The two frames of a pair are adjacent on the batch axis."""

import torch
from torch import Tensor
from torch.nn import functional as F

SIZE_MULTIPLE = 8  # the networks' input height and width must be divisible by this


def group_pairs(frames: Tensor) -> Tensor:
    """View (frames, ...) as (pairs, 2, ...)."""
    return torch.unflatten(frames, 0, (-1, 2))


def concatenate_pairs(tensor: Tensor) -> Tensor:
    """Reshape (frames, channels, ...) to (pairs, 2 * channels, ...)."""
    return group_pairs(tensor).flatten(1, 2)


def swap_pair(frames: Tensor) -> Tensor:
    """Exchange the two frames of each pair in (frames, ...)."""
    return group_pairs(frames).flip(1).flatten(0, 1)


def downsample(tensor: Tensor, factor: int) -> Tensor:
    """Average-pool (batch, channels, height, width) by `factor`. A partial block at the edge is kept."""
    if factor == 1:
        return tensor.contiguous()
    if factor > 2 or tensor.is_cuda or tensor.shape[2] % 2 or tensor.shape[3] % 2:
        return F.avg_pool2d(tensor, factor, ceil_mode=True)
    row_sums = tensor[:, :, ::2] + tensor[:, :, 1::2]  # avg_pool2d is not vectorized on the CPU
    return (row_sums[..., ::2] + row_sums[..., 1::2]).mul_(0.25)


def box_filter(tensor: Tensor, size: int) -> Tensor:
    """Return the mean of each `size` x `size` window, over the part of it that lies in the image."""
    if tensor.is_cuda:
        return F.avg_pool2d(tensor, size, 1, size // 2, count_include_pad=False)
    # avg_pool2d is not vectorized on the CPU.
    return _compute_box_sum(tensor, size) / _compute_box_sum(tensor.new_ones(tensor.shape[2:]), size)


def _compute_box_sum(tensor: Tensor, size: int) -> Tensor:
    for axis in (-2, -1):
        total, length = tensor.clone(), tensor.shape[axis]
        for shift in range(1, min(size // 2 + 1, length)):
            total.narrow(axis, shift, length - shift).add_(tensor.narrow(axis, 0, length - shift))
            total.narrow(axis, 0, length - shift).add_(tensor.narrow(axis, shift, length - shift))
        tensor = total
    return tensor


def compute_flow_magnitude(vectors: Tensor) -> Tensor:
    """Return the Euclidean norm of (batch, 2, ...) vectors as (batch, ...)."""
    dx, dy = vectors.unbind(1)
    return torch.hypot(dx, dy)
