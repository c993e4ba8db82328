"""Conversion of a clip to an encoder's pixel format, and of its frames and color tags to FFmpeg's."""

import re
from dataclasses import dataclass
from typing import Any, Self

import av
import numpy as np
import vapoursynth as vs

from vs_vfi.cli.ffmpeg import get_plane_array
from vs_vfi.clip.core import core
from vs_vfi_models.color.matrices import guess_matrix
from vs_vfi_models.picture import H273_UNSPECIFIED

_PLANAR = re.compile(r"(?:yuv(a?)(4[0-4][0-4])p|gbr(a?)p|gray)(?:(9|1[0246])le)?")
# Hardware encoders' formats: U and V share a plane, and 10-bit samples occupy the high bits of 16.
_SEMI_PLANAR = {"nv12": "yuv420p", "nv16": "yuv422p", "p010le": "yuv420p10le", "p210le": "yuv422p10le"}
_SUBSAMPLING = {"444": (0, 0), "440": (0, 1), "422": (1, 0), "420": (1, 1), "411": (2, 0), "410": (2, 2)}


@dataclass(frozen=True)
class PixelFormat:
    """A planar integer format that both VapourSynth and FFmpeg support. `subsampling` is log2, as (x, y)."""

    family: vs.ColorFamily
    bit_depth: int
    subsampling: tuple[int, int]
    has_alpha: bool

    @classmethod
    def from_name(cls, name: str) -> Self | None:
        name = _SEMI_PLANAR.get(name, name)
        match = _PLANAR.fullmatch(name)
        if not match or (match[2] and match[2] not in _SUBSAMPLING):
            return None
        family = {"yuv": vs.YUV, "gbr": vs.RGB, "gra": vs.GRAY}[name[:3]]
        return cls(family, int(match[4] or 8), _SUBSAMPLING[match[2] or "444"], bool(match[1] or match[3]))

    @classmethod
    def from_frame(cls, frame: vs.VideoFrame) -> Self:
        video_format = frame.format
        subsampling = (video_format.subsampling_w, video_format.subsampling_h)
        return cls(video_format.color_family, video_format.bits_per_sample, subsampling, "_Alpha" in frame.props)

    def fits_frame(self, frame: vs.VideoFrame) -> bool:
        return frame.width % (1 << self.subsampling[0]) == 0 and frame.height % (1 << self.subsampling[1]) == 0

    def compute_distance(self, target: Self) -> tuple[int, ...]:
        """Return a sort key that ranks formats by what they lose of `target`, then by their excess precision."""
        chroma = [self.subsampling[axis] - target.subsampling[axis] for axis in (0, 1)]
        return (
            self.family == vs.GRAY and target.family != vs.GRAY,
            self.has_alpha != target.has_alpha,
            max(target.bit_depth - self.bit_depth, 0),
            self.family != target.family,
            max(*chroma, 0),
            abs(self.bit_depth - target.bit_depth),
            sum(map(abs, chroma)),
        )


def convert_pixel_format(clip: vs.VideoNode, first_frame: vs.VideoFrame, pixel_format: PixelFormat) -> vs.VideoNode:
    """Convert `clip`, whose format and tags are those of `first_frame`, to `pixel_format`."""
    target = vs.core.query_video_format(
        pixel_format.family, vs.INTEGER, pixel_format.bit_depth, *pixel_format.subsampling
    )
    if target.id == first_frame.format.id:
        return clip
    options: dict[str, Any] = {}
    is_rgb = first_frame.format.color_family == vs.RGB
    if is_rgb and pixel_format.family != vs.RGB:
        is_wide_gamut = first_frame.props.get("_Primaries") == vs.PRIMARIES_BT2020
        options = {"matrix": vs.MATRIX_BT2020_NCL if is_wide_gamut else vs.MATRIX_BT709, "range_s": "limited"}
    elif not is_rgb and first_frame.format.color_family != pixel_format.family:
        options = {"matrix_in": guess_matrix(first_frame.width, first_frame.height)}  # a _Matrix prop overrides it
    converted: vs.VideoNode = core.resize.Spline36(clip, format=target.id, dither_type="ordered", **options)
    if pixel_format.has_alpha and "_Alpha" in first_frame.props:
        alpha = core.std.SetFrameProps(core.std.PropToClip(clip), _Range=1)
        gray = vs.core.query_video_format(vs.GRAY, vs.INTEGER, pixel_format.bit_depth)
        converted = core.std.ClipToProp(converted, core.resize.Point(alpha, format=gray.id))
    return converted


def convert_levels(clip: vs.VideoNode, *, full_range: bool, matrix: int | None = None) -> vs.VideoNode:
    """Convert a YUV or gray `clip` to the range, and optionally the matrix, that a codec prescribes."""
    options: dict[str, Any] = {"range_s": "full" if full_range else "limited"}
    if matrix is not None:
        options |= {"matrix": matrix, "matrix_in": guess_matrix(clip.width, clip.height)}
    converted: vs.VideoNode = core.resize.Spline36(clip, dither_type="ordered", **options)
    return converted


def set_color_tags(context: av.VideoCodecContext, frame: vs.VideoFrame) -> None:
    props: Any = frame.props
    is_rgb = frame.format.color_family == vs.RGB
    context.colorspace = 0 if is_rgb else int(props.get("_Matrix") or H273_UNSPECIFIED)
    context.color_primaries = int(props.get("_Primaries", H273_UNSPECIFIED))
    context.color_trc = int(props.get("_Transfer", H273_UNSPECIFIED))
    # FFmpeg counts these two from 1, and keeps 0 for unspecified.
    context.color_range = int(props.get("_Range", 1 if is_rgb else -1)) + 1
    context.chroma_sample_location = int(props.get("_ChromaLocation", -1)) + 1


def to_av_frame(frame: vs.VideoFrame, context: av.VideoCodecContext) -> av.VideoFrame:
    """Return a copy of `frame` for the encoder.

    With shared planes, the encoder's threads would take the GIL to free them, which deadlocks if the encoder is closed
    early.
    """
    result = av.VideoFrame(frame.width, frame.height, str(context.pix_fmt))
    order = (1, 2, 0) if frame.format.color_family == vs.RGB else range(frame.format.num_planes)
    planes = [np.asarray(frame[index]) for index in order]
    if context.pix_fmt in _SEMI_PLANAR:
        luma, u, v = planes
        planes = [luma, np.stack([u, v], axis=-1).reshape(len(u), -1)]
        if shift := 8 * luma.itemsize - frame.format.bits_per_sample:
            planes = [plane << shift for plane in planes]
    elif len(result.planes) > len(planes):
        alpha: Any = frame.props.get("_Alpha")
        opaque = np.broadcast_to(planes[0].dtype.type((1 << frame.format.bits_per_sample) - 1), planes[0].shape)
        planes.append(opaque if alpha is None else np.asarray(alpha[0]))
    for target, plane in zip(result.planes, planes, strict=True):
        get_plane_array(target, plane.dtype)[:, : plane.shape[1]] = plane
    result.colorspace, result.color_range = context.colorspace, context.color_range
    result.color_primaries, result.color_trc = context.color_primaries, context.color_trc
    result.chroma_location = context.chroma_sample_location
    return result
