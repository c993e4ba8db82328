"""Overlapped block motion compensation (OBMC) in torch, for its gradient. It is also the kernel's reference."""

import torch
from torch import Tensor
from torch.nn import functional

from vs_vfi_kernels.motion.compensation import BICUBIC_A, OUT_OF_BOUNDS_WEIGHT


def render_obmc(first: Tensor, second: Tensor, field: Tensor, cell: int) -> Tensor:
    """Return the interpolated frame. Frames are (batch, height, width), with sizes that are multiples of `cell`.

    `field` is (batch, 6, rows, columns): the offsets into each frame in pixels, the blend weight and the filter blur.
    """
    # Edge cells are replicated outward. Each cell renders a window of 2 x 2 cells.
    u0, v0, u1, v1, blend_weight, blur = functional.pad(field, (1, 1, 1, 1), "replicate")[..., None].unbind(1)
    windows0, valid0 = _sample_windows(first, u0, v0, blur, cell)
    windows1, valid1 = _sample_windows(second, u1, v1, blur, cell)
    weight0 = (valid0 + OUT_OF_BOUNDS_WEIGHT) * (1 - blend_weight[..., None])
    weight1 = (valid1 + OUT_OF_BOUNDS_WEIGHT) * blend_weight[..., None]
    ramp = (torch.arange(cell, device=field.device) + 0.5) / cell
    tent = torch.cat([ramp, 1 - ramp])
    windows = torch.lerp(windows0, windows1, weight1 / (weight0 + weight1)) * (tent[:, None] * tent)
    rows = windows[:, :-1, :, cell:] + windows[:, 1:, :, :cell]
    tiles = rows[:, :, :-1, :, cell:] + rows[:, :, 1:, :, :cell]
    half = cell // 2
    return tiles.transpose(2, 3).flatten(3).flatten(1, 2)[:, half:-half, half:-half]


def _sample_windows(frame: Tensor, u: Tensor, v: Tensor, blur: Tensor, cell: int) -> tuple[Tensor, Tensor]:
    """Return each cell's window at offset (`u`, `v`), and the fraction of each pixel that is in bounds."""
    batch, height, width = frame.shape
    starts = [cell * torch.arange(-1, length - 1, device=u.device) - cell // 2 for length in u.shape[1:3]]
    y, filter_y, valid_y = _build_filters(starts[0][:, None, None] + v, blur, cell, height)
    x, filter_x, valid_x = _build_filters(starts[1][:, None] + u, blur, cell, width)
    batch_indices = torch.arange(batch, device=u.device).view(-1, 1, 1, 1, 1)
    samples = frame[batch_indices, y[..., :, None], x[..., None, :]]
    return filter_y @ samples @ filter_x.mT, torch.minimum(valid_y[..., :, None], valid_x[..., None, :])


def _build_filters(start: Tensor, blur: Tensor, cell: int, length: int) -> tuple[Tensor, Tensor, Tensor]:
    """For one axis, return a window's source indices, its banded filter matrix and its in-bounds fractions."""
    offsets = torch.arange(2 * cell + 3, device=start.device)
    integer_start = start.detach().floor()
    tap_distance = (start - integer_start - (offsets[:4] - 1)).abs()
    bicubic = torch.where(
        tap_distance < 1,
        ((BICUBIC_A + 2) * tap_distance - BICUBIC_A - 3) * tap_distance**2 + 1,
        BICUBIC_A * (tap_distance - 1) * (tap_distance - 2) ** 2,
    )
    spline = torch.where(
        tap_distance < 1, (tap_distance / 2 - 1) * tap_distance**2 + 2 / 3, (2 - tap_distance) ** 3 / 6
    )
    bands = (offsets - offsets[: 2 * cell, None] == offsets[:4, None, None]).to(start.dtype)
    matrix = (torch.lerp(bicubic, spline, blur) @ bands.flatten(1)).unflatten(-1, bands.shape[1:])
    positions = start.detach() + offsets[: 2 * cell]
    return (
        (integer_start.long() + offsets - 1).clamp(0, length - 1),
        matrix,
        torch.minimum(positions + 1, length - positions).clamp(0, 1),
    )
