"""The 8-bit luma pyramid on which motion is estimated."""

from dataclasses import dataclass, replace

import numpy as np

from vs_vfi_kernels.backends.cpu import CPU
from vs_vfi_kernels.backends.device import Device
from vs_vfi_kernels.dsl import ActiveArea, Array, ceil_div
from vs_vfi_kernels.image.planes import PAD
from vs_vfi_kernels.image.pyramid import MIN_LEVEL_SIZE, build_levels, count_levels, get_level
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_kernels.motion.block_matching import CELL_SIZE
from vs_vfi_models.motion.letterbox import detect_active_area
from vs_vfi_models.picture import Picture


@dataclass(frozen=True, eq=False)
class Pyramid:
    device: Device
    samples: Array  # all levels, in the layout of `vs_vfi_kernels.image.pyramid`
    finest: Array  # a 2D view of the finest level, which has `cell / 4` luma pixels per sample
    cell: int  # luma pixels per side
    grid_shape: tuple[int, int]  # the rows and columns of cells that cover the frame
    active_area: ActiveArea  # in luma pixels

    def drop_finest_level(self) -> "Pyramid":
        """Return the pyramid without its finest level, or `self` if that is its only level."""
        if count_levels(self.finest.shape) == 1:
            return self
        grid_shape = ceil_div(self.grid_shape[0], 2), ceil_div(self.grid_shape[1], 2)
        finest = get_level(self.samples, self.finest.shape, 1)
        samples = self.samples[self.finest.size :]
        return Pyramid(self.device, samples, finest, 2 * self.cell, grid_shape, self.active_area)


def build_pyramid(picture: Picture, cell: int, device: Device = CPU, stack: Array | None = None) -> Pyramid:
    """Build the levels for one vector per `cell` luma pixels. `cell` is a power of two, at least 4.

    For a frame that is too small, `cell` is reduced. `stack` holds the padded luma or RGB planes on `device`; it may be
    omitted on the CPU.
    """
    height, width, pixel_format = picture.height, picture.width, picture.format
    while cell > CELL_SIZE and min(height, width) * CELL_SIZE // cell < MIN_LEVEL_SIZE:
        cell //= 2
    margin = PAD
    if stack is None:
        stack, margin = _stack_unpadded(picture), 0
    step = 1 if cell == CELL_SIZE else 2
    size = max(height // step, MIN_LEVEL_SIZE), max(width // step, MIN_LEVEL_SIZE)
    skip_count = (cell // CELL_SIZE // step).bit_length() - 1
    kernel = Kernel.specialize(build_levels, PLANES=len(stack), STEP=step, FOLD=pixel_format.is_float)
    samples = device.call(kernel, stack, margin, 1 / pixel_format.peak, size, skip_count)
    finest = get_level(samples, (size[0] >> skip_count, size[1] >> skip_count), 0)
    grid_shape = ceil_div(height, cell), ceil_div(width, cell)
    return Pyramid(device, samples, finest, cell, grid_shape, detect_active_area(picture))


def _stack_unpadded(picture: Picture) -> Array:
    is_rgb = picture.format.family == "rgb"
    planes = replace(picture, planes=picture.planes[: 3 if is_rgb else 1]).get_contiguous_planes()
    stack = np.stack(planes) if is_rgb else planes[0][None]
    if min(stack.shape[1:]) < MIN_LEVEL_SIZE:
        return np.pad(stack, ((0, 0), (0, MIN_LEVEL_SIZE), (0, MIN_LEVEL_SIZE)), "edge")
    return stack
