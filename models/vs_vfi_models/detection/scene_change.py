"""Scene change detection from the residual of coarse motion compensation. It runs on the CPU for every model.

Motion is estimated on contrast-normalized thumbnails, so the score does not depend on exposure, and a flash or a fade
scores low. The score is relative to the adjacent pairs: in a whip pan their residuals are equally high.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import sqrt
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vs_vfi_kernels.backends.cpu import CPU
from vs_vfi_kernels.image.pyramid import get_level
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_kernels.motion import similarity
from vs_vfi_kernels.motion.block_matching import CELL_SIZE
from vs_vfi_models.motion.pyramid import Pyramid, build_pyramid
from vs_vfi_models.motion.search import estimate_forward_motion, get_common_area
from vs_vfi_models.picture import Picture

MIN_SENSITIVITY, MAX_SENSITIVITY = Fraction(1, 10), 10
MAX_THUMBNAIL_PIXELS = 160 * 160  # 1080p becomes 120x67
CONTRAST_FLOOR = 2.0  # in 8-bit levels: lower contrast is mostly noise
FLAT_VARIANCE = 100.0  # a normalized thumbnail with less variance is flat; a fully textured one has 1600
SCENE_CHANGE_THRESHOLD = 0.7  # for `SceneChange.score`; chosen with benchmarks/cuts.py
_NORMALIZE_CONTRAST = Kernel.specialize(similarity.normalize_pyramid_contrast)
_MEAN_COVARIANCE = Kernel.specialize(similarity.compute_mean_covariance)
_ABS_DIFF_STATISTICS = Kernel.specialize(similarity.compute_abs_diff_statistics)


@dataclass(frozen=True, eq=False)
class Thumbnail:
    normalized: Pyramid  # contrast-normalized luma
    luma: NDArray[np.uint8]  # the finest level before normalization
    chroma: NDArray[np.float32]  # (1, count): up to 16x16 samples of each of the second and third planes
    chroma_gain: float  # converts `chroma` to 8-bit levels


@dataclass(frozen=True)
class PairStatistics:
    """The difference and the motion between two thumbnails."""

    residual_ratio: float  # 1 minus the motion-compensated correlation: 0 for a perfect match, about 1 for none
    mean_abs_diff: float  # without motion compensation, in 8-bit levels
    has_changed: bool  # False for a duplicate frame
    is_flat: bool  # whether either thumbnail's variance is below `FLAT_VARIANCE`
    mean_displacement: float  # the mean motion vector length, in luma pixels
    max_displacement: float

    def scale_to_duration(self, duration_ratio: float) -> Self:
        """Estimate the differences that the same motion would cause over `duration_ratio` times the duration."""
        if duration_ratio == 1:
            return self
        gain = duration_ratio**0.4  # differences saturate once objects have moved by their own size
        return replace(self, residual_ratio=self.residual_ratio * gain, mean_abs_diff=self.mean_abs_diff * gain)


class SceneChange(NamedTuple):
    """The detector's result for one pair of frames."""

    score: float  # includes the sensitivity

    @property
    def is_cut(self) -> bool:
        return self.score > SCENE_CHANGE_THRESHOLD


def create_thumbnail(picture: Picture) -> Thumbnail:
    cell = CELL_SIZE
    while picture.height * picture.width > MAX_THUMBNAIL_PIXELS * (cell // CELL_SIZE) ** 2:
        cell *= 2
    pyramid = build_pyramid(picture, cell)
    size = pyramid.finest.shape
    samples = CPU.call(_NORMALIZE_CONTRAST, pyramid.samples, size, CONTRAST_FLOOR)
    normalized = Pyramid(
        CPU, samples, get_level(samples, size, 0), pyramid.cell, pyramid.grid_shape, pyramid.active_area
    )
    chroma_planes = picture.planes[1 : picture.format.color_plane_count]
    subsampled = [plane[:: len(plane) // 16 + 1, :: plane.shape[1] // 16 + 1] for plane in chroma_planes]
    chroma = np.array(subsampled, np.float32)
    chroma = np.nan_to_num(chroma, posinf=0, neginf=0) if picture.format.is_float else chroma
    return Thumbnail(normalized, pyramid.finest, chroma.reshape(1, -1), 255 / picture.format.peak)


def compare_thumbnails(first: Thumbnail, second: Thumbnail) -> PairStatistics:
    pyramid0, pyramid1 = first.normalized, second.normalized
    field = estimate_forward_motion(pyramid0, pyramid1)
    variance0, variance1, covariance, mean_length, max_length = CPU.call(
        _MEAN_COVARIANCE, pyramid0.finest, pyramid1.finest, get_common_area(pyramid0, pyramid1), field
    )
    mean_luma_diff, max_luma_diff = CPU.call(_ABS_DIFF_STATISTICS, first.luma, second.luma)
    mean_chroma_diff, _ = CPU.call(_ABS_DIFF_STATISTICS, first.chroma, second.chroma)
    return PairStatistics(
        residual_ratio=1 - (covariance + FLAT_VARIANCE) / (sqrt(variance0 * variance1) + FLAT_VARIANCE),
        mean_abs_diff=mean_luma_diff + mean_chroma_diff * first.chroma_gain,
        has_changed=max_luma_diff > CONTRAST_FLOOR,
        is_flat=min(variance0, variance1) < FLAT_VARIANCE,
        mean_displacement=mean_length * pyramid0.cell / CELL_SIZE,
        max_displacement=max_length * pyramid0.cell / CELL_SIZE,
    )


def detect_scene_change(
    pair: PairStatistics, neighbors: Sequence[PairStatistics], sensitivity: float = 1.0
) -> SceneChange:
    """Score `pair` against `neighbors`: the pairs immediately before and after it, where they exist."""
    return SceneChange(_compute_score(pair, neighbors) * sensitivity)


def _compute_score(pair: PairStatistics, neighbors: Sequence[PairStatistics]) -> float:
    """The additive constants keep noise in a static scene from producing large ratios."""
    baseline_diff = max((neighbor.mean_abs_diff for neighbor in neighbors), default=0.0)
    diff_ratio = (pair.mean_abs_diff + 0.5) / (baseline_diff + 0.5)
    residuals = [neighbor.residual_ratio for neighbor in neighbors]
    if any(neighbor.has_changed for neighbor in neighbors):
        baseline_residual = max(residuals)
    else:  # animation on twos, or slides: duplicate pairs give no baseline
        baseline_residual, diff_ratio = 0.35, 1.0
    score = (pair.residual_ratio + 0.03) ** 2 / (baseline_residual + 0.03) * sqrt(diff_ratio)
    if len(neighbors) == 2 and all(neighbor.has_changed for neighbor in neighbors) and not pair.is_flat:
        # At a one-frame shot, one adjacent pair has a high residual and the other a low one. In a whip pan both are
        # high.
        score = max(score, 1.15 * pair.residual_ratio - 4 * min(residuals))
    # A flat frame has no residual, so use the level difference. In a fade the adjacent pairs differ as much.
    return max(score, pair.mean_abs_diff / (4 * baseline_diff + 30) if pair.is_flat else 0.0)
