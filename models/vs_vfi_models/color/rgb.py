"""Converts any picture to float32 RGB on a device, and back. Call both functions inside `tensors.inferring_on`.

The round trip is bit-exact, except for float YUV, where it has rounding errors. The transfer function is not applied,
and values are clipped only to the range of an integer sample.
"""

from collections.abc import Sequence

import torch

from vs_vfi_kernels.backends.device import Device
from vs_vfi_models.color.chroma import downsample_chroma, upsample_chroma
from vs_vfi_models.color.matrices import Matrix, SampleRange, get_color_matrices, get_sample_ranges
from vs_vfi_models.picture import Format, Picture, Plane
from vs_vfi_models.tensors import as_array, as_tensor


def to_rgb(picture: Picture, device: Device) -> torch.Tensor:
    """Return (3, height, width), or 4 channels with alpha last. Black is 0 and white is 1. Gray is replicated."""
    pixel_format, planes = picture.format, picture.planes
    luma_range, chroma_range, alpha_range = get_sample_ranges(pixel_format)
    if pixel_format.family == "yuv":
        luma = _upload(planes[:1], luma_range, device)
        chroma = upsample_chroma(_upload(planes[1:3], chroma_range, device), pixel_format)
        rgb = _apply_matrix(get_color_matrices(picture)[1], [*luma, *chroma])
    else:
        rgb = _upload(planes[: pixel_format.color_plane_count], luma_range, device).expand(3, -1, -1).contiguous()
    if alpha := planes[pixel_format.color_plane_count :]:
        return torch.cat([rgb, _upload(alpha, alpha_range, device)])
    return rgb


def from_rgb(rgb: torch.Tensor, out: Picture, device: Device) -> None:
    """Invert `to_rgb` into `out`. `rgb` may have any float dtype. The download completes when `inferring_on` exits."""
    pixel_format, rgb = out.format, rgb.float()
    luma_range, chroma_range, alpha_range = get_sample_ranges(pixel_format)
    if pixel_format.family == "yuv":
        yuv = _apply_matrix(get_color_matrices(out)[0], list(rgb[:3]))
        _download(yuv[:1], luma_range, out.planes[:1], pixel_format, device)
        _download(downsample_chroma(yuv[1:], pixel_format), chroma_range, out.planes[1:3], pixel_format, device)
    elif pixel_format.family == "gray":
        gray = rgb[1:2] + ((rgb[:1] - rgb[1:2]) + (rgb[2:3] - rgb[1:2])) / 3  # the mean, exact for equal channels
        _download(gray, luma_range, out.planes[:1], pixel_format, device)
    else:
        _download(rgb[:3], luma_range, out.planes[:3], pixel_format, device)
    if alpha := out.planes[pixel_format.color_plane_count :]:
        _download(rgb[3:], alpha_range, alpha, pixel_format, device)


def _upload(planes: Sequence[Plane], sample_range: SampleRange, device: Device) -> torch.Tensor:
    """Return `planes` as normalized float32 values: (len(planes), height, width)."""
    samples = device.empty((len(planes), *planes[0].shape), planes[0].dtype)
    for index, plane in enumerate(planes):
        device.upload(plane, samples[index])
    values = as_tensor(samples).to(torch.float32, copy=True)
    return values if sample_range == (0, 1) else values.sub_(sample_range.offset).div_(sample_range.scale)


def _download(
    values: torch.Tensor, sample_range: SampleRange, planes: Sequence[Plane], pixel_format: Format, device: Device
) -> None:
    """Quantize the normalized `values` into `planes`."""
    if not pixel_format.is_float:
        values = (values * sample_range.scale).add_(sample_range.offset).round_().clamp_(0, pixel_format.peak)
    samples = as_array(values.to(getattr(torch, planes[0].dtype.name)))
    for index, plane in enumerate(planes):
        device.download(samples[index], plane)


def _apply_matrix(matrix: Matrix, planes: Sequence[torch.Tensor]) -> torch.Tensor:
    """Multiply three planes by `matrix`. Not matmul, whose precision depends on torch's global settings."""
    product = planes[0].new_empty((3, *planes[0].shape))
    for row, total in zip(matrix, product, strict=True):
        torch.mul(planes[0], row[0], out=total)
        for coefficient, plane in zip(row[1:], planes[1:], strict=True):
            if coefficient:
                total.add_(plane, alpha=coefficient)
    return product
