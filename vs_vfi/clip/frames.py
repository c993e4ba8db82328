"""Conversion between VapourSynth frames and pictures, without copying pixels, and access to frame props."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache
from typing import Any, Literal

import numpy as np
import vapoursynth as vs

from vs_vfi.clip.core import core
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.picture import H273_UNSPECIFIED, Format, Picture

type Props = Mapping[str, Any]
"""A frame's `props`, or a dict copy, which is several times faster to read."""

COLOR_FAMILIES: dict[int, Literal["yuv", "rgb", "gray"]] = {vs.YUV: "yuv", vs.RGB: "rgb", vs.GRAY: "gray"}

_get_format = cache(Format)


def wrap_frame(frame: vs.VideoFrame, props: Props | None = None) -> Picture:
    """Return a view of the planes of `frame` and of its `_Alpha`, writable if `frame` is. `props` may be a copy."""
    pixel_format, props = frame.format, frame.props if props is None else props
    is_float = pixel_format.sample_type == vs.FLOAT
    planes = [np.asarray(frame[index]) for index in range(pixel_format.num_planes)]
    if isinstance(alpha := props.get("_Alpha"), vs.VideoFrame):
        planes.append(np.asarray(alpha[0]))
        if (planes[-1].shape, alpha.format.bits_per_sample) != (planes[0].shape, pixel_format.bits_per_sample):
            raise InvalidArgumentError(
                f"_Alpha is {alpha.width}x{alpha.height} {alpha.format.name} on a {frame.width}x{frame.height} "
                f"{pixel_format.name} frame. Attach an alpha clip of the same size and depth."
            )
    matrix = read_int(props, "_Matrix", H273_UNSPECIFIED)
    if matrix == H273_UNSPECIFIED:
        matrix = read_int(props, "_ColorSpace", H273_UNSPECIFIED)  # the only matrix prop that mpv sets
    return Picture(
        tuple(planes),
        _get_format(
            family=COLOR_FAMILIES[pixel_format.color_family],
            bits=pixel_format.bits_per_sample,
            is_float=is_float,
            subsampling=(pixel_format.subsampling_w, pixel_format.subsampling_h),
            full_range=is_float or read_int(props, "_Range", pixel_format.color_family == vs.RGB) == 1,
            matrix=matrix,
            chroma_location=read_int(props, "_ChromaLocation", 0),
        ),
    )


def allocate_frame(template: vs.VideoFrame, props: Props, picture_format: Format) -> tuple[vs.VideoFrame, Picture]:
    """Return an uninitialized frame with the size and format of `template`, and a writable view of it.

    The frame gets `props`, except those that are None. An `_Alpha` among them is replaced by a new frame too.
    """
    frame = _allocate_like(template, props)
    planes = [np.asarray(frame[index]) for index in range(picture_format.color_plane_count)]
    if isinstance(source_alpha := props.get("_Alpha"), vs.VideoFrame):
        frame.props["_Alpha"] = alpha = _allocate_like(source_alpha, source_alpha.props)
        planes.append(np.asarray(alpha[0]))
    return frame, Picture(tuple(planes), picture_format)


def _allocate_like(template: vs.VideoFrame, props: Props) -> vs.VideoFrame:
    # Not template.copy(), which copies each plane on its first write.
    frame = vs.core.create_video_frame(template.format.id, template.width, template.height)
    frame_props = frame.props
    for name, value in props.items():
        if value is not None:
            frame_props[name] = _box_number(value)
    return frame


def copy_frame(frame: vs.VideoFrame, props: Props, updates: Props) -> vs.VideoFrame:
    """Return a frame that shares the planes of `frame`, with `updates` applied to its `props`. None removes a prop."""
    copy = frame.copy()
    copy_props = copy.props
    for name, value in updates.items():
        if value == props.get(name):
            continue
        if value is None:
            del copy_props[name]
        else:
            copy_props[name] = _box_number(value)
    return copy


def _box_number(value: Any) -> Any:
    """VapourSynth's prop setter raises and catches an exception for each number that is not in a list."""
    return [value] if isinstance(value, (int, float)) else value


def read_int(props: Props, name: str, default: int) -> int:
    """Return the prop `name`, or `default` unless it is a single integer."""
    value = props.get(name)
    return int(value if isinstance(value, int) else default)


def get_int_prop(frame: vs.VideoFrame, name: str, default: int) -> int:
    return read_int(frame.props, name, default)


def get_frame_duration(frame: vs.VideoFrame, props: Props | None = None) -> Fraction | None:
    """Return `_DurationNum / _DurationDen` in seconds; None unless both are positive. `props` may be a copy."""
    props = frame.props if props is None else props
    numerator, denominator = read_int(props, "_DurationNum", 0), read_int(props, "_DurationDen", 0)
    return Fraction(numerator, denominator) if numerator > 0 and denominator > 0 else None


def create_dummy_clip() -> vs.VideoNode:
    """Return one 1x1 frame, for a node input whose content is not read."""
    clip: vs.VideoNode = core.std.BlankClip(width=1, height=1, format=vs.GRAY8, length=1, keep=True)
    return clip


def frames_to_clip(frames: Sequence[vs.VideoFrame], fps: Fraction | int = 0) -> vs.VideoNode:
    """Return a clip of `frames`, with their props unchanged, whose stated rate is `fps` (0 is variable)."""
    first = frames[0]
    template = core.std.BlankClip(
        None, first.width, first.height, first.format.id, len(frames), fps.numerator, fps.denominator, keep=True
    )
    clip: vs.VideoNode = core.std.ModifyFrame(template, template, lambda n, f: frames[n])
    return clip
