"""Image losses. Each takes two (batch, 3, height, width) RGB tensors with values from 0 to 1, and returns (batch,)."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from vs_vfi_models.lpips import VGG16_BLOCK_WIDTHS, VGG16_REPOSITORY, VggFeatures, load_vgg_features
from vs_vfi_models.resampling import upsample
from vs_vfi_models.training.recipe import ImageMetric


def l1_loss(image: Tensor, target: Tensor) -> Tensor:
    return (image - target).abs().mean((1, 2, 3))


def rmse_loss(image: Tensor, target: Tensor) -> Tensor:
    return ((image - target).square().mean((1, 2, 3)) + 1e-9).sqrt()


def laplacian_loss(image: Tensor, target: Tensor) -> Tensor:
    """Return the L1 norms of a five-level Laplacian pyramid, with level i weighted by 2^i, per sample of `image`."""
    level, bands = image - target, []
    for _ in range(4):
        downsampled = F.avg_pool2d(F.avg_pool2d(F.pad(level, (1,) * 4, "replicate"), 3, 1), 2, ceil_mode=True)
        bands.append(level - upsample(downsampled, 2)[:, :, : level.shape[2], : level.shape[3]])
        level = downsampled
    norms = [band.abs().sum((1, 2, 3)) * 2**depth for depth, band in enumerate([*bands, level])]
    return torch.stack(norms).sum(0) / image[0].numel()


def vgg_loss(image: Tensor, target: Tensor) -> Tensor:
    """Return the RMSE between the features at VGG-16's relu4_3."""
    network = load_vgg(image.device)
    return rmse_loss(network(image)[-1], network(target)[-1])


@torch.compiler.disable  # type: ignore[untyped-decorator]
@cache
def load_vgg(device: torch.device) -> VggFeatures:
    return load_vgg_features(VGG16_REPOSITORY, VGG16_BLOCK_WIDTHS[:4]).to(device)


LOSSES: dict[str, ImageMetric] = {"l2": rmse_loss, "l1": l1_loss, "laplacian": laplacian_loss, "vgg": vgg_loss}
