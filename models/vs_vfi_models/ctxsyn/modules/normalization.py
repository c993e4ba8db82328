"""Instance normalization, with statistics shared by the two frames of a pair."""

import torch
from torch import Tensor

_STD_OFFSET = 0.05  # limits the amplification of noise in a flat image


def compute_joint_moments(frames: Tensor) -> Tensor:
    """Return (pairs, 2): the RGB mean and standard deviation of (frames, channels, height, width)."""
    std, mean = torch.std_mean(frames[:, :3, ::4, ::4].reshape(len(frames) // 2, -1), 1)
    return torch.stack([mean, std + _STD_OFFSET], 1)


def normalize(images: Tensor, moments: Tensor) -> Tensor:
    """Return the normalized RGB channels of `images`, which holds one or two images for each row of `moments`."""
    mean, std = moments[..., None, None, None, None].unbind(1)
    return ((torch.unflatten(images[:, :3], 0, (len(moments), -1)) - mean) / std).flatten(0, 1)
