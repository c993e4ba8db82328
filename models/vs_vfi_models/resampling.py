"""Upsampling and backward warping of tensors, for the networks and their losses.

Vectors are (batch, 2, count, height, width), in pixels: dx, then dy. Each pixel has `count` of them. They are always
float32, because float16 cannot represent x coordinates above 2048.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

type TileOrigin = tuple[int, int]
"""The (row, column) of a tile's top left pixel in the whole image."""


def upsample(tensor: Tensor, factor: int, mode: str = "bilinear") -> Tensor:
    """Scale the last two axes of (batch, ..., height, width) by `factor`."""
    if factor == 1:
        return tensor
    if tensor.ndim == 4:
        return F.interpolate(tensor, scale_factor=factor, mode=mode)
    return torch.unflatten(upsample(tensor.flatten(1, -3), factor, mode), 1, tensor.shape[1:-2])


def warp_backward(image: Tensor, vectors: Tensor, mode: str = "bilinear", origin: TileOrigin = (0, 0)) -> Tensor:
    """Sample `image` at each vector's endpoint, replicating the border. Return (batch, channels, count, height, width).

    `vectors` may cover only the tile of `image` that starts at `origin`.
    """
    grid = torch.stack(_build_sampling_grid(image, vectors, origin), -1).flatten(1, 2)
    return torch.unflatten(F.grid_sample(image, grid, mode, "border", align_corners=False), 2, vectors.shape[2:4])


def compute_valid_mask(image: Tensor, vectors: Tensor, origin: TileOrigin = (0, 0)) -> Tensor:
    """Return (batch, count, height, width): 1 where a vector ends in `image`, falling to 0 one pixel outside it."""
    height, width = image.shape[2:]
    x, y = _build_sampling_grid(image, vectors, origin)
    return torch.minimum((1 - x.abs()) * (width / 2), (1 - y.abs()) * (height / 2)).add(0.5).clamp(0, 1)


def _build_sampling_grid(image: Tensor, vectors: Tensor, origin: TileOrigin) -> tuple[Tensor, Tensor]:
    """Return the endpoints' x and y, each (batch, count, height, width), from -1 to 1 between the image's edges."""

    def get_pixel_centers(start: int, count: int, size: int) -> Tensor:
        first, last = (2 * start + 1) / size - 1, (2 * (start + count) - 1) / size - 1
        return torch.linspace(first, last, count, device=vectors.device)

    (top, left), (height, width), (dx, dy) = origin, image.shape[2:], vectors.unbind(1)
    x = torch.add(get_pixel_centers(left, vectors.shape[4], width), dx, alpha=2 / width)
    y = torch.add(get_pixel_centers(top, vectors.shape[3], height)[:, None], dy, alpha=2 / height)
    return x, y
