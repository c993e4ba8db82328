"""Clips that are held in memory, and conversion between formats."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray

from vs_vfi.clip.core import core
from vs_vfi.clip.frames import frames_to_clip

type Planes = Iterable[NDArray[Any]]


def copy_with_planes(frame: vs.VideoFrame, planes: Planes) -> vs.VideoFrame:
    """Return a copy of `frame` with the samples of `planes`, each of which has the sample count of its plane."""
    copy = frame.copy()
    for index, samples in enumerate(planes):
        np.asarray(copy[index])[:] = samples.reshape(copy[index].shape)
    return copy


def arrays_to_clip(images: Sequence[Planes], width: int, height: int, format_id: int) -> Any:
    """Return a 24 fps clip with one frame for each item of `images`."""
    blank = core.std.BlankClip(width=width, height=height, format=format_id).get_frame(0)
    return frames_to_clip([copy_with_planes(blank, planes) for planes in images], 24)


def cache_clip(clip: Any) -> Any:
    """Render `clip` and return its frames from VapourSynth's cache, so that a request runs no Python."""
    cached: Any = frames_to_clip(list(clip.frames()), clip.fps)
    cached.std.SetVideoCache(mode=1, fixedsize=1, maxsize=len(clip))
    for _ in cached.frames():
        pass
    return cached


def convert_clip(clip: Any, format_id: int | None = None, width: int | None = None, height: int | None = None) -> Any:
    """Return `clip` in another format or size. BT.709 applies to YUV without a matrix tag, and to YUV from RGB."""
    from_rgb = clip.format.color_family == vs.RGB
    to_rgb = core.get_video_format(format_id or clip.format.id).color_family == vs.RGB
    matrices = {"matrix_in_s": None if from_rgb else "709", "matrix_s": "709" if from_rgb and not to_rgb else None}
    return clip.resize.Spline36(width, height, format_id, **matrices)
