"""The sample ranges and the matrices that convert between YUV and R'G'B'. This module does not import torch."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from vs_vfi_models.picture import Format, Picture

type Matrix = Sequence[Sequence[float]]

_GBR, _BT709, _FCC, _BT470BG, _BT601, _ST240, _YCGCO, _BT2020 = 0, 1, 4, 5, 6, 7, 8, 9  # H.273 matrix codes
_BT2020_CL, _CHROMATICITY_CL, _ICTCP = 10, 13, 14
_LUMA_COEFFICIENTS = {  # (Kr, Kb)
    _BT709: (0.2126, 0.0722),
    _FCC: (0.30, 0.11),
    **dict.fromkeys((_BT470BG, _BT601), (0.299, 0.114)),
    _ST240: (0.212, 0.087),
    # Constant luminance and ICtCp are not linear in R'G'B'. The BT.2020 matrix gives a network a plausible image,
    # and the inverse conversion cancels the error.
    **dict.fromkeys((_BT2020, _BT2020_CL, _CHROMATICITY_CL, _ICTCP), (0.2627, 0.0593)),
}


class SampleRange(NamedTuple):
    """A sample is `offset + scale * value`."""

    offset: float
    scale: float


def get_sample_ranges(pixel_format: Format) -> tuple[SampleRange, SampleRange, SampleRange]:
    """Return the ranges of luma (or RGB), chroma and alpha."""
    full, step = SampleRange(0.0, pixel_format.peak), 2.0 ** (pixel_format.bits - 8)
    if pixel_format.is_float:
        return full, full, full
    luma = full if pixel_format.full_range else SampleRange(16 * step, 219 * step)
    if pixel_format.matrix == _GBR:
        return luma, luma, full
    chroma_scale = luma.scale if pixel_format.full_range or pixel_format.matrix == _YCGCO else 224 * step
    return luma, SampleRange(128 * step, chroma_scale), full


def get_color_matrices(picture: Picture) -> tuple[Matrix, Matrix]:
    """Return the 3x3 matrix from RGB to the YUV of `picture`, and its inverse."""
    return _build_matrices(_get_matrix_code(picture))


def guess_matrix(width: int, height: int) -> int:
    """Return the H.273 matrix code that players assume for untagged YUV: BT.709 above standard definition."""
    return _BT709 if width > 1024 or height > 576 else _BT601


def _get_matrix_code(picture: Picture) -> int:
    if picture.format.matrix in (_GBR, _YCGCO, *_LUMA_COEFFICIENTS):
        return picture.format.matrix
    return guess_matrix(picture.width, picture.height)


@cache
def _build_matrices(code: int) -> tuple[Matrix, Matrix]:
    if code == _GBR:
        matrix = np.eye(3)[[1, 2, 0]]
    elif code == _YCGCO:
        matrix = np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) / 4
    else:
        red, blue = _LUMA_COEFFICIENTS[code]
        luma = np.array([red, 1 - red - blue, blue])
        matrix = np.array([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])
    return matrix.tolist(), np.linalg.inv(matrix).round(12).tolist()
