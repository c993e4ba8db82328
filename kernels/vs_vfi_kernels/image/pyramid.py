"""The layout of a pyramid: one flat uint8 array of consecutive levels, each half the size of the previous one."""

from vs_vfi_kernels.dsl import ActiveArea, Array, ceil_div, empty, host_function, uint8
from vs_vfi_kernels.image.planes import downsample_2x, extract_luma

MIN_LEVEL_SIZE = 12  # samples per side: one patch, plus a margin for its displacement

type LevelSize = tuple[int, int]
"""The height and the width of the finest level."""


@host_function
def count_levels(size: LevelSize) -> int:
    count = 1
    while min(size[0], size[1]) >> count >= MIN_LEVEL_SIZE:
        count += 1
    return count


@host_function
def get_level_offset(size: LevelSize, level_index: int) -> int:
    offset = 0
    for finer_index in range(level_index):
        offset += (size[0] >> finer_index) * (size[1] >> finer_index)
    return offset


@host_function
def get_level(samples: Array, size: LevelSize, level_index: int) -> Array:
    offset, height, width = get_level_offset(size, level_index), size[0] >> level_index, size[1] >> level_index
    return samples[offset : offset + height * width].reshape((height, width))


@host_function
def get_level_area(size: LevelSize, level_index: int, scale: int, luma_area: ActiveArea) -> ActiveArea:
    """Return the samples of a level that lie entirely within `luma_area`, or a whole axis if too few do.

    `scale` is the number of luma pixels per sample of the finest level.
    """
    step = scale << level_index
    top, bottom = ceil_div(luma_area.top, step), luma_area.bottom // step
    left, right = ceil_div(luma_area.left, step), luma_area.right // step
    if bottom - top < MIN_LEVEL_SIZE:
        top, bottom = 0, size[0] >> level_index
    if right - left < MIN_LEVEL_SIZE:
        left, right = 0, size[1] >> level_index
    return ActiveArea(top, left, bottom, right)


@host_function
def build_levels(stack: Array, margin: int, gain: float, size: LevelSize, skip_count: int) -> Array:
    """Return the pyramid whose base is `extract_luma` at `size`, without its `skip_count` finest levels."""
    stored_size = size[0] >> skip_count, size[1] >> skip_count
    samples = empty((get_level_offset(stored_size, count_levels(stored_size)),), uint8)
    finer = empty(size, uint8) if skip_count else get_level(samples, stored_size, 0)
    extract_luma(stack, margin, gain, finer)
    for level_index in range(1, count_levels(size)):
        if level_index < skip_count:
            coarser = empty((size[0] >> level_index, size[1] >> level_index), uint8)
        else:
            coarser = get_level(samples, stored_size, level_index - skip_count)
        downsample_2x(finer, coarser)
        finer = coarser
    return samples
