"""PSNR and SSIM of the frames that an interpolator rebuilds from every `factor`-th frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray

from benchmarks.harness.baselines import Interpolator
from vs_vfi.clip.core import core
from vs_vfi.clip.frames import wrap_frame
from vs_vfi_models.metrics import compute_psnr

_GAUSSIAN = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
_SSIM_WINDOW = _GAUSSIAN / _GAUSSIAN.sum()
_SSIM_C1, _SSIM_C2 = 0.01**2, 0.03**2


@dataclass(frozen=True)
class FrameScore:
    """Measured on luma, or on all three planes of RGB."""

    frame_index: int
    psnr: float
    ssim: float | None


def compute_scores(
    interpolator: Interpolator, ground_truth: Any, frame_indices: Sequence[int], factor: int, with_ssim: bool
) -> list[FrameScore]:
    output = interpolator(ground_truth[::factor], Fraction(factor))
    scores = []
    for n, frame in zip(frame_indices, core.std.Splice([output[n] for n in frame_indices]).frames(), strict=True):
        image, target = _normalize_planes(frame), _normalize_planes(ground_truth.get_frame(n))
        scores.append(FrameScore(n, compute_psnr(image, target, 1), compute_ssim(image, target) if with_ssim else None))
    return scores


def compute_ssim(image: NDArray[np.float64], target: NDArray[np.float64]) -> float:
    """Return SSIM (Wang et al., 2004; 11x11 Gaussian window) of two (planes, height, width) arrays in [0, 1]."""
    image_mean, target_mean = _compute_local_mean(image), _compute_local_mean(target)
    mean_product, mean_squares = image_mean * target_mean, image_mean**2 + target_mean**2
    covariance = _compute_local_mean(image * target) - mean_product
    variance_sum = _compute_local_mean(image**2 + target**2) - mean_squares
    luminance = (2 * mean_product + _SSIM_C1) / (mean_squares + _SSIM_C1)
    contrast_structure = (2 * covariance + _SSIM_C2) / (variance_sum + _SSIM_C2)
    return float((luminance * contrast_structure).mean())


def _normalize_planes(frame: vs.VideoFrame) -> NDArray[np.float64]:
    """Return the scored planes of `frame` as (planes, height, width) in [0, 1]."""
    picture = wrap_frame(frame)
    return np.array(picture.planes[: 3 if picture.format.family == "rgb" else 1], np.float64) / picture.format.peak


def _compute_local_mean(planes: NDArray[np.float64]) -> NDArray[np.float64]:
    for axis in (1, 2):
        planes = np.lib.stride_tricks.sliding_window_view(planes, len(_SSIM_WINDOW), axis) @ _SSIM_WINDOW
    return planes
