"""The terms of IM-Net's loss (equation 10 of the paper), and candidate selection losses.

Frames are (batch, 4 * rows, 4 * columns) at the motion search's resolution, with values from 0 to 1. Vectors are
(batch, rows, columns, 2).
"""

import torch
from torch import Tensor
from torch.nn import functional

from vs_vfi_kernels.motion.block_matching import CELL_SIZE
from vs_vfi_models.imnet.decoding import Prediction, compute_endpoints, get_class_offsets
from vs_vfi_models.resampling import warp_backward

ERROR_FLOOR = 1e-5  # added to each mean squared error; equals 50 dB
HUBER_DELTA = 0.125  # smooth L1 is quadratic below this and linear above
MIN_FEATURE_VALUE = 1e-2  # a feature below this is negligible
FILTER_RADIUS = 2  # the radius of the separable filters, in samples


def smooth_l1(difference: Tensor) -> Tensor:
    """The paper's phi, scaled to equal the squared error below `HUBER_DELTA`."""
    return 2 * functional.huber_loss(difference, torch.zeros_like(difference), "none", HUBER_DELTA)


def compute_log_mean(errors: Tensor) -> Tensor:
    """Average the logarithm of each example's mean error. As in PSNR, easy and hard examples weigh the same."""
    return (errors.flatten(1).mean(1) + ERROR_FLOOR).log().mean()


def reconstruction_loss(frame: Tensor, target: Tensor) -> Tensor:
    return compute_log_mean(smooth_l1(frame - target))


def sample_cell_windows(frame: Tensor, shifts: Tensor) -> Tensor:
    """Return each cell, displaced by `shifts` and padded by `FILTER_RADIUS`: (batch, rows, columns, size, size)."""
    _, height, width = frame.shape
    offsets = torch.arange(-FILTER_RADIUS, CELL_SIZE + FILTER_RADIUS, device=frame.device) + 0.5
    u, v = shifts[..., None, None].unbind(3)
    y = (CELL_SIZE * torch.arange(shifts.shape[1], device=frame.device)).view(-1, 1, 1, 1) + v
    x = (CELL_SIZE * torch.arange(shifts.shape[2], device=frame.device)).view(-1, 1, 1) + u
    coordinates = torch.broadcast_tensors((x + offsets) * (2 / width) - 1, (y + offsets[:, None]) * (2 / height) - 1)
    grid = torch.stack(coordinates, -1).flatten(1, 2).flatten(2, 3)
    windows = functional.grid_sample(frame[:, None], grid, "bicubic", "border", align_corners=False)
    return windows.view(*shifts.shape[:-1], len(offsets), len(offsets))


def render_separable(first: Tensor, second: Tensor, prediction: Prediction, t: Tensor) -> Tensor:
    """Equations 1, 2 and 7, after compensating the selected candidate. Returns (batch, rows, columns, 4, 4)."""
    taps = torch.arange(-FILTER_RADIUS, FILTER_RADIUS + 1, device=t.device)
    filtered = []
    shifts = compute_endpoints(prediction.vector.detach(), prediction.acceleration.detach(), t)
    for frame, shift, time_offset in zip((first, second), shifts, (-t, 1 - t), strict=True):
        # Offset classes are subpixel, so each is distributed linearly over its two nearest taps.
        class_to_tap = (1 - (time_offset * get_class_offsets(t)[:, None] - taps).abs()).clamp(min=0)
        filter_x, filter_y = (
            (prediction.offset_probabilities.flatten(1, 3) @ class_to_tap[:, 0])
            .unflatten(1, (*shift.shape[1:3], 2))
            .unbind(-2)
        )
        windows = sample_cell_windows(frame, shift)
        rows = (windows.unfold(-1, len(taps), 1) * filter_x[..., None, None, :]).sum(-1)
        filtered.append((rows.unfold(-2, len(taps), 1) * filter_y[..., None, None, :]).sum(-1))
    return torch.lerp(filtered[0], filtered[1], prediction.blend_weight[..., None])


def unfold_cells(frame: Tensor) -> Tensor:
    """Return a view of shape (batch, rows, columns, 4, 4)."""
    return frame.unfold(1, CELL_SIZE, CELL_SIZE).unfold(2, CELL_SIZE, CELL_SIZE)


def candidate_selection_loss(errors: Tensor, prediction: Prediction) -> Tensor:
    """Expected cell error under the candidate probabilities, from `compute_candidate_errors`."""
    constant, linear, square = errors.unbind(-2)
    candidate_errors = constant + prediction.candidate_blend_weights * (
        linear + prediction.candidate_blend_weights * square
    )
    return compute_log_mean((prediction.candidate_probabilities * candidate_errors.clamp(min=0)).sum(-1))


def compute_candidate_distance(candidates: Tensor, prediction: Prediction, velocity: Tensor) -> Tensor:
    """Return (batch, rows, columns): the selected candidate's expected Charbonnier distance from `velocity`."""
    distances = ((candidates - velocity[..., None]).square().sum(-2) + 1).sqrt()
    return (distances * prediction.candidate_probabilities).sum(-1)


def warp_loss(features: list[tuple[Tensor, Tensor]], residual: Tensor, blend_weight: Tensor, t: Tensor) -> Tensor:
    """Equations 11 to 14. `features` are motion-compensated, and `residual` is the remaining motion."""
    cells = torch.cat([residual / CELL_SIZE, blend_weight], -1).permute(0, 3, 1, 2)
    terms = []
    for level, pair in enumerate(features):
        motion, level_blend_weight = functional.avg_pool2d(cells, 1 << level, ceil_mode=True).split([2, 1], 1)
        # Detached, because constant features would minimize this loss.
        warped = [
            warp_backward(feature_map.detach(), (motion * time_offset / (1 << level))[:, :, None])[:, :, 0]
            for feature_map, time_offset in zip(pair, (-t, 1 - t), strict=True)
        ]
        mask = (
            (warped[0] > MIN_FEATURE_VALUE) & (warped[1] > MIN_FEATURE_VALUE) & ((level_blend_weight - t).abs() <= 0.25)
        )
        terms.append((smooth_l1(warped[0] - warped[1]) * mask).sum() / mask.sum().clamp(min=1))
    return torch.stack(terms).sum()


def variation_loss(prediction: Prediction) -> Tensor:
    """Equations 15 and 16: the total variation of the offsets' means and standard deviations."""
    variance = (
        prediction.offset_probabilities * (get_class_offsets(prediction.offset) - prediction.offset[..., None]) ** 2
    ).sum(-1)
    moments = torch.cat([prediction.offset, (variance + 1e-8).sqrt()], -1)
    return (moments.diff(dim=1).abs().mean((0, 1, 2)) + moments.diff(dim=2).abs().mean((0, 1, 2))).sum()


def symmetry_loss(field: Tensor, reference: Tensor) -> Tensor:
    """Return the distance between two warp fields. It saturates, because a tie may select either of two motions."""
    errors = smooth_l1(field - reference)
    return (errors / (1 + errors)).mean()
