"""A video frame as NumPy arrays, with its pixel format."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

H273_UNSPECIFIED = 2  # the ITU-T H.273 code for an unspecified matrix, transfer function or primaries
LARGE_FRAME_PIXELS = 2560 * 1600  # above this pixel count, the models' defaults trade detail for time and memory

type Plane = NDArray[Any]
"""(height, width) of uint8, uint16, float16 or float32. Rows may be strided."""


@dataclass(frozen=True)
class Format:
    """A planar pixel format, with the color metadata that conversion to RGB requires."""

    family: Literal["yuv", "rgb", "gray"]
    bits: int = 8  # 8 to 16 for integer samples; 16 or 32 for float samples
    is_float: bool = False
    subsampling: tuple[int, int] = (0, 0)  # log2 of the chroma subsampling factor: x, then y
    full_range: bool = True
    matrix: int = H273_UNSPECIFIED  # the H.273 matrix coefficients code
    chroma_location: int = 0  # the H.273 chroma sample location code; 0 is left

    @property
    def peak(self) -> float:
        """The largest integer sample, or 1 for float samples, which may exceed it."""
        return 1.0 if self.is_float else float((1 << self.bits) - 1)

    @property
    def color_plane_count(self) -> int:
        return 1 if self.family == "gray" else 3


@dataclass(frozen=True, eq=False)
class Picture:
    """`planes` holds the color planes, then an optional alpha plane of full size and the same dtype."""

    planes: tuple[Plane, ...]
    format: Format

    @property
    def height(self) -> int:
        return int(self.planes[0].shape[0])

    @property
    def width(self) -> int:
        return int(self.planes[0].shape[1])

    def blank(self) -> Self:
        """Allocate a picture of the same shape and format, with uninitialized samples."""
        return replace(self, planes=tuple(np.empty(plane.shape, plane.dtype) for plane in self.planes))

    def get_contiguous_planes(self) -> list[Plane]:
        """Return the planes as the kernels take them: C-contiguous, and float32 for float16, which Numba lacks.

        A plane that needs no conversion is not copied.
        """
        return [np.ascontiguousarray(plane, np.float32 if self.format.is_float else None) for plane in self.planes]
