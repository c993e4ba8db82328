"""Duplicate frame detection. Compression noise averages out over a 4x4 block, while even small motion does not."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from vs_vfi_kernels.backends.cpu import CPU
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_kernels.motion.similarity import DIFFERENCE_BLOCK_SIZE, compute_block_differences
from vs_vfi_models.detection.scene_change import PairStatistics
from vs_vfi_models.picture import Picture

TILE_GRID_SIZE = 8  # tiles per axis
LOCAL_TILE_COUNT = 7  # the tiles that local motion, such as two mouths, may cover; noise covers all tiles
# The displacement after a frame shown 3 times, relative to that after one shown 2 times: 1.5 if the repeats are real
# time, and about 1 under 3:2 pulldown.
MAX_PULLDOWN_RATIO = 1.35
_DIFFERENCES = Kernel.specialize(compute_block_differences)


class FrameDifference(NamedTuple):
    """Statistics of the absolute difference between two frames' 4x4 block means, in 8-bit levels."""

    peak: float  # the maximum
    noise_floor: float  # the maximum outside the `LOCAL_TILE_COUNT` tiles that differ most

    @property
    def may_be_noise(self) -> bool:
        """The peak of x264's noise is about 17 at CRF 23 and 44 at CRF 30. That of a new frame is rarely below 50."""
        return self.peak <= min(14 + 1.2 * self.noise_floor, 45)

    def exceeds(self, peak: float) -> bool:
        return self.peak > 2 * peak + 1


def compute_frame_difference(first: Picture, second: Picture) -> FrameDifference:
    tile_peaks = np.zeros((TILE_GRID_SIZE, TILE_GRID_SIZE), np.float32)
    for plane0, plane1 in zip(first.get_contiguous_planes(), second.get_contiguous_planes(), strict=False):
        blocks = np.empty([size // DIFFERENCE_BLOCK_SIZE for size in plane0.shape], np.float32)
        if blocks.size:
            CPU.run(_DIFFERENCES, blocks.shape, plane0, plane1, blocks)
            tiles = np.abs(blocks, out=blocks)
            for axis in (1, 0):
                starts = np.arange(TILE_GRID_SIZE) * tiles.shape[axis] // TILE_GRID_SIZE
                tiles = np.maximum.reduceat(tiles, starts, axis)
            np.maximum(tile_peaks, tiles, out=tile_peaks)
    sorted_peaks = np.sort(tile_peaks, None) * (255 / first.format.peak)
    return FrameDifference(float(sorted_peaks[-1]), float(sorted_peaks[-1 - LOCAL_TILE_COUNT]))


def find_duplicate_run(
    before: Sequence[FrameDifference | None], after: Sequence[FrameDifference], max_length: int
) -> tuple[int, int]:
    """Return the number of duplicates before a frame and after it: (0, 0) in a static scene or in steady motion.

    `before` and `after` are ordered away from the frame, up to the first difference that cannot be noise; None marks
    the start of the clip. A run has at most `max_length` frames, and the differences at both of its ends exceed those
    within it. Two such runs never overlap partially, so every frame of the longest run returns that run.
    """
    best_run = 0, 0
    for before_count, after_count in product(range(len(before)), range(len(after))):
        if sum(best_run) < before_count + after_count < max_length:
            interior = (*before[:before_count], *after[:after_count])
            interior_peak = max(difference.peak for difference in interior if difference)
            low, high = sorted((before[before_count] or after[after_count], after[after_count]))
            if low.exceeds(interior_peak) and (not low.may_be_noise or 3 * low.peak > high.peak):
                best_run = before_count, after_count
    return best_run


def is_pulldown(after_triple: PairStatistics, after_double: PairStatistics) -> bool:
    """Return whether the motion after a frame shown 3 times is about the same as after one shown 2 times."""
    return (
        after_triple.mean_displacement < MAX_PULLDOWN_RATIO * after_double.mean_displacement
        and after_triple.mean_abs_diff < MAX_PULLDOWN_RATIO * after_double.mean_abs_diff
    )
