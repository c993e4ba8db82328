"""Bidirectional motion estimation by hierarchical block matching."""

from dataclasses import dataclass

from vs_vfi_kernels.backends.device import Device
from vs_vfi_kernels.dsl import ActiveArea, Array
from vs_vfi_kernels.image.pyramid import get_level_area
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_kernels.motion import block_matching as kernels
from vs_vfi_kernels.motion import hierarchical_search
from vs_vfi_kernels.motion.block_matching import CELL_SIZE
from vs_vfi_models.motion.pyramid import Pyramid

_SEARCH = Kernel.specialize(hierarchical_search.search_hierarchical)
_GLOBAL_MOTION = Kernel.specialize(kernels.estimate_global_motion)


@dataclass(frozen=True, eq=False)
class MotionField:
    """Each field is (2, rows, columns) float32: dx, then dy, in units of `cell / 4` luma pixels."""

    forward: Array  # on the first frame's cells, pointing to the second
    backward: Array  # on the second frame's cells, pointing to the first
    cell: int


def estimate_motion(first: Pyramid, second: Pyramid) -> MotionField:
    pass_count = 2 if first.cell == CELL_SIZE else 1  # a second pass is affordable on a small frame
    forward = estimate_forward_motion(first, second, pass_count)
    backward = estimate_forward_motion(second, first, pass_count)
    return MotionField(forward, backward, first.cell)


def estimate_forward_motion(first: Pyramid, second: Pyramid, finest_pass_count: int = 1) -> Array:
    """Return the field from `first` to `second`, in the layout and the units of `MotionField`."""
    return first.device.call(
        _SEARCH,
        first.samples,
        second.samples,
        size=first.finest.shape,
        scale=first.cell // CELL_SIZE,
        luma_area=first.active_area.union(second.active_area),
        grid_shape=first.grid_shape,
        finest_pass_count=finest_pass_count,
    )


def estimate_global_motion(device: Device, field: Array) -> Array:
    """Return the median vector of `field`, shape (2,), over a 7x7 grid of cells."""
    out = device.zeros((2,))
    device.run(_GLOBAL_MOTION, (2, kernels.PROBE_GRID_SIZE**2), field, out)
    return out


def get_common_area(first: Pyramid, second: Pyramid) -> ActiveArea:
    """Return the union of both frames' active areas, in samples of the finest level."""
    return get_level_area(first.finest.shape, 0, first.cell // CELL_SIZE, first.active_area.union(second.active_area))
