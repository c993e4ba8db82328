"""Letterbox and pillarbox detection. The bars are static, so motion estimation must exclude them."""

from collections.abc import Sequence

import numpy as np

from vs_vfi_kernels.dsl import ActiveArea
from vs_vfi_models.picture import Picture, Plane

__all__ = ["ActiveArea", "detect_active_area"]

TOLERANCE = 2.5 / 255  # of the peak: compression noise in a bar
MAX_BLACK_LEVEL = 20 / 255  # of the peak; limited-range black is 16


def detect_active_area(picture: Picture) -> ActiveArea:
    """Return the area inside the black bars, in luma pixels. Each bar covers at most 7/16 of the frame."""
    planes = picture.planes[: 3 if picture.format.family == "rgb" else 1]
    transposed = [plane.T for plane in planes]

    def measure_bar(views: Sequence[Plane], direction: int) -> int:
        return min(_measure_top_bar(view[::direction], picture.format.peak) for view in views)

    return ActiveArea(
        top=measure_bar(planes, 1),
        left=measure_bar(transposed, 1),
        bottom=picture.height - measure_bar(planes, -1),
        right=picture.width - measure_bar(transposed, -1),
    )


def _measure_top_bar(plane: Plane, peak: float) -> int:
    """Return the number of leading rows of `plane` that are uniformly black."""
    level = float(plane[0, plane.shape[1] // 2])
    if not level <= MAX_BLACK_LEVEL * peak:
        return 0
    low, high = level - TOLERANCE * peak, level + TOLERANCE * peak
    row_count = len(plane) * 7 // 16
    for step in (plane.shape[1] // 8 + 1, 1):  # check 8 columns first, which rejects most rows cheaply
        rows = plane[:row_count, ::step]
        is_bar = (rows.min(1) >= low) & (rows.max(1) <= high)
        row_count = row_count if is_bar.all() else int(np.argmin(is_bar))
    return row_count
