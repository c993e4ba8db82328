"""Chroma resampling by lifting steps, so that downsampling inverts upsampling with no blur.

Tensors are (planes, height, width).
"""

from collections.abc import Sequence
from typing import Literal

import torch

from vs_vfi_models.picture import Format

type Siting = Literal["first", "center", "last"]
"""The position of a chroma sample relative to the two luma samples that it covers along one axis."""

_SITING_X: tuple[Siting, ...] = ("first", "center") * 3  # by H.273 chroma sample location
_SITING_Y: tuple[Siting, ...] = ("center", "center", "first", "first", "last", "last")
_HALF_PIXEL_TAPS = tuple(tap / 256 for tap in (3, -25, 150, 150, -25, 3))  # quintic Lagrange interpolation
_SLOPE_TAPS = tuple(tap / 128 for tap in (3, -22, 0, 22, -3))  # predicts the second of two samples minus their mean


def upsample_chroma(chroma: torch.Tensor, pixel_format: Format) -> torch.Tensor:
    """Upsample `chroma` to the luma resolution."""
    for axis, siting in _get_upsampling_steps(pixel_format):
        if siting == "center":
            slope = _apply_filter(chroma, axis, _SLOPE_TAPS, -2)
            even, odd = chroma - slope, chroma + slope
        elif siting == "first":
            even, odd = chroma, _apply_filter(chroma, axis, _HALF_PIXEL_TAPS, -2)
        else:
            even, odd = _apply_filter(chroma, axis, _HALF_PIXEL_TAPS, -3), chroma
        chroma = torch.stack([even, odd], axis + 1).flatten(axis, axis + 1)
    return chroma


def downsample_chroma(chroma: torch.Tensor, pixel_format: Format) -> torch.Tensor:
    """Invert `upsample_chroma`, and low-pass any detail that the subsampled planes cannot represent."""
    for axis, siting in reversed(_get_upsampling_steps(pixel_format)):
        even, odd = chroma.unflatten(axis, (-1, 2)).unbind(axis + 1)
        if siting == "center":
            chroma = even.lerp(odd, 0.5)
        else:
            cosited, interstitial, shift = (even, odd, 0) if siting == "first" else (odd, even, 1)
            detail = interstitial - _apply_filter(cosited, axis, _HALF_PIXEL_TAPS, -2 - shift)
            chroma = cosited + _apply_filter(detail, axis, (0.25, 0.25), shift - 1)
    return chroma


def _get_upsampling_steps(pixel_format: Format) -> list[tuple[int, Siting]]:
    """Return the axis and the siting of each upsampling by 2."""
    location = pixel_format.chroma_location if 0 <= pixel_format.chroma_location < len(_SITING_X) else 0
    step_count_x, step_count_y = pixel_format.subsampling
    return [(2, _SITING_X[location])] * step_count_x + [(1, _SITING_Y[location])] * step_count_y


def _apply_filter(planes: torch.Tensor, axis: int, taps: Sequence[float], start: int) -> torch.Tensor:
    """Correlate `planes` with `taps` along `axis`, replicating the border. The first tap is at offset `start`."""
    padding = -start, start + len(taps) - 1
    padded = torch.nn.functional.pad(planes, (*padding, 0, 0) if axis == 2 else (0, 0, *padding), "replicate")
    total = padded.narrow(axis, 0, planes.shape[axis]) * taps[0]
    for offset, tap in enumerate(taps):
        if offset and tap:
            total.add_(padded.narrow(axis, offset, planes.shape[axis]), alpha=tap)
    return total
