"""An image of one region of a frame, with the ground truth beside each model's result."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import av
import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray

from vs_vfi.cli.output.pixel_format import PixelFormat, convert_pixel_format
from vs_vfi.clip.core import core
from vs_vfi.clip.frames import frames_to_clip

_REGION_SIZE = 160  # pixels per side
_TILE_SIZE = 16  # pixels between candidate regions
_MIN_PANEL_SIZE = 320  # pixels per side


@dataclass(frozen=True)
class ErrorRegion:
    error: float
    frame_number: int  # in the source
    left: int
    top: int
    frames: dict[str, vs.VideoFrame]  # by label


def find_max_error_region(
    frame_number: int, frames: dict[str, vs.VideoFrame], errors: list[NDArray[np.float32]]
) -> ErrorRegion:
    """Return the square around the maximum of the summed `errors`: one (height, width) array per model."""
    height, width = errors[0].shape
    tile_errors = np.sum(errors, axis=0)
    for axis, size in enumerate((height, width)):
        tile_errors = np.add.reduceat(tile_errors, range(0, size, _TILE_SIZE), axis=axis)
    window_errors = np.lib.stride_tricks.sliding_window_view(np.pad(tile_errors, 1), (3, 3)).sum(axis=(2, 3))
    row, column = divmod(int(window_errors.argmax()), window_errors.shape[1])
    left, top = (
        max(min(tile * _TILE_SIZE + (_TILE_SIZE - _REGION_SIZE) // 2, size - _REGION_SIZE), 0)
        for tile, size in ((column, width), (row, height))
    )
    return ErrorRegion(float(window_errors.max()), frame_number, left, top, frames)


def render_comparison_image(region: ErrorRegion) -> bytes:
    """Return a PNG with one upscaled and labeled panel for each frame of `region`."""
    panels = []
    for label, frame in region.frames.items():
        rgb = convert_pixel_format(frames_to_clip([frame]), frame, PixelFormat(vs.RGB, 8, (0, 0), has_alpha=False))
        width, height = min(_REGION_SIZE, frame.width), min(_REGION_SIZE, frame.height)
        zoom = ceil(_MIN_PANEL_SIZE / min(width, height))
        panel: Any = core.std.CropAbs(rgb, width, height, region.left, region.top)
        panel = panel.resize.Point(width * zoom, height * zoom).text.Text(label).std.AddBorders(2, 2)
        panels.append(np.dstack(list(panel.get_frame(0))))
    image = av.VideoFrame.from_ndarray(np.hstack(panels), "rgb24")
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = image.width, image.height, "rgb24"
    return b"".join(bytes(packet) for packet in [*encoder.encode(image), *encoder.encode(None)])
