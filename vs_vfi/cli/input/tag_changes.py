"""Conversion of frames whose color tags or sample aspect ratio differ from the output's.

It precedes interpolation, so that a new frame is always made from two frames with equal tags.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from functools import cache
from math import ceil
from typing import Any, Self

import vapoursynth as vs

from vs_vfi.cli.console import print_note
from vs_vfi.cli.input.video import InputVideo
from vs_vfi.clip.core import core
from vs_vfi.clip.frames import get_int_prop
from vs_vfi_models.color.matrices import guess_matrix
from vs_vfi_models.picture import H273_UNSPECIFIED

_TAG_PROPS = ["_Range", "_Matrix", "_Transfer", "_Primaries", "_ChromaLocation", "_SARNum", "_SARDen"]
# The writer reports these props, so that a frame outside --start and --end causes neither a note nor an error.
_NOTE_PROP, _ERROR_PROP = "VFITagNote", "VFITagError"

# H.273 codes.
_BT709, _PQ, _HLG = 1, 16, 18
_MATRIX_ALIASES = {5: 6}
_TRANSFER_ALIASES = {6: _BT709, 14: _BT709, 15: _BT709}
_PRIMARIES_ALIASES = {7: 6}
_SDR_TRANSFERS = (_BT709, 4, 5, 7, 13)
_STANDARD_PRIMARIES = (_BT709, 4, 5, 6)
_CONVERTIBLE_CODES = {  # by zimg, which the resize filters use
    "matrix": {1, 4, 6, 7, 8, 9, 10, 12, 13, 14},
    "transfer": {1, 4, 5, 7, 8, 9, 10, 11, 13, _PQ, 17, _HLG},
    "primaries": {1, 4, 5, 6, 8, 9, 10, 11, 12, 22},
}

_POSITION_TOLERANCE = Fraction(1, 8)  # frames by which a rounded timestamp may precede --start
_SDR_WHITE_NITS = 203  # ITU-R BT.2408


@dataclass(frozen=True)
class _Tags:
    """A frame's tags as a player resolves them. Codes with equal meaning compare equal."""

    range: int
    matrix: int
    transfer: int
    primaries: int
    chroma_location: int
    aspect_ratio: Fraction

    @classmethod
    def from_frame(cls, frame: vs.VideoFrame) -> Self:
        pixel_format = frame.format
        is_rgb, is_float = pixel_format.color_family == vs.RGB, pixel_format.sample_type == vs.FLOAT
        matrix, transfer, primaries = (get_int_prop(frame, name, H273_UNSPECIFIED) for name in _TAG_PROPS[1:4])
        if matrix == H273_UNSPECIFIED or pixel_format.color_family != vs.YUV:
            matrix = vs.MATRIX_RGB if is_rgb else guess_matrix(frame.width, frame.height)
        is_subsampled = pixel_format.subsampling_w or pixel_format.subsampling_h
        numerator, denominator = get_int_prop(frame, "_SARNum", 0), get_int_prop(frame, "_SARDen", 0)
        return cls(
            range=1 if is_float else get_int_prop(frame, "_Range", is_rgb),
            matrix=_MATRIX_ALIASES.get(matrix, matrix),
            transfer=_TRANSFER_ALIASES.get(transfer, transfer),
            primaries=_PRIMARIES_ALIASES.get(primaries, primaries),
            chroma_location=get_int_prop(frame, "_ChromaLocation", 0) if is_subsampled else 0,
            aspect_ratio=Fraction(numerator, denominator) if numerator > 0 and denominator > 0 else Fraction(1),
        )

    def fill_unspecified(self, reference: Self) -> Self:
        """Replace an unspecified transfer or primaries with that of `reference`, unless that is HDR or wide gamut."""
        transfer, primaries = self.transfer, self.primaries
        if transfer == H273_UNSPECIFIED:
            transfer = reference.transfer if reference.transfer in _SDR_TRANSFERS else _BT709
        if primaries == H273_UNSPECIFIED:
            primaries = reference.primaries if reference.primaries in _STANDARD_PRIMARIES else _BT709
        return replace(self, transfer=transfer, primaries=primaries)

    def get_color_arguments(self) -> dict[str, Any]:
        """The color tags as arguments of the resize filters."""
        return {
            "range_s": "full" if self.range else "limited",
            "matrix": self.matrix,
            "transfer": self.transfer,
            "primaries": self.primaries,
            "chromaloc": self.chroma_location,
        }


def conform_tags(video: InputVideo, start: Fraction | None = None) -> InputVideo:
    """Convert every frame to the tags of the frame at `start`, in seconds as --start counts them."""
    clip, reference_index = video.clip, 0
    if not clip.format or not clip.width:
        return video  # the filter refuses it
    if start and video.clock:
        reference_index = min(ceil(video.get_position(start) - _POSITION_TOLERANCE), clip.num_frames - 1)
    reference = clip.get_frame(reference_index)
    output_tags = _Tags.from_frame(reference)
    output_props = {name: reference.props[name] for name in _TAG_PROPS if name in reference.props}
    alpha = core.std.PropToClip(clip) if "_Alpha" in reference.props else None

    @cache
    def build_conversion(tags: _Tags) -> vs.VideoNode:
        source, target = tags.fill_unspecified(output_tags), output_tags.fill_unspecified(tags)
        changed_names = [tag.name for tag in fields(_Tags) if getattr(source, tag.name) != getattr(target, tag.name)]
        if not changed_names:
            return clip
        summary = f"the input changes its {', '.join(changed_names).replace('_', ' ')}"
        if cause := _find_conversion_error(source, target):
            return _set_props(clip, {_ERROR_PROP: f"{summary} ({cause})"})
        converted = _convert_color(clip, source, target)
        if source.aspect_ratio != target.aspect_ratio:
            stretch = source.aspect_ratio / target.aspect_ratio
            converted = _fit_aspect_ratio(converted, stretch, bool(target.range))
            if alpha is not None:
                converted = core.std.ClipToProp(converted, _fit_aspect_ratio(alpha, stretch, full_range=True))
        untagged = core.std.RemoveFrameProps(converted, _TAG_PROPS)
        return _set_props(untagged, {**output_props, _NOTE_PROP: summary})

    def select_conversion(n: int, f: vs.VideoFrame) -> vs.VideoNode:
        tags = _Tags.from_frame(f)
        return clip if tags == output_tags else build_conversion(tags)

    return replace(video, clip=core.std.FrameEval(clip, select_conversion, clip, clip))


def report_tag_changes(frames: Iterable[vs.VideoFrame]) -> Iterator[vs.VideoFrame]:
    """Pass `frames` on, with a note for each kind of conversion. Raise ValueError at an unconvertible frame."""
    reported = set()
    for index, frame in enumerate(frames):
        props: Any = frame.props
        if _ERROR_PROP in props:
            raise ValueError(
                f"at output frame {index}, {props[_ERROR_PROP]}. Convert the parts separately with --start and --end, "
                "or give them equal tags in a .vpy script."
            )
        if (summary := props.get(_NOTE_PROP)) and summary not in reported:
            reported.add(summary)
            print_note(f"at output frame {index}, {summary}; such frames are converted to match the first frame.")
        yield frame


def _set_props(clip: vs.VideoNode, props: dict[str, Any]) -> vs.VideoNode:
    tagged: vs.VideoNode = core.std.SetFrameProps(clip, **props)
    return tagged


def _find_conversion_error(source: _Tags, target: _Tags) -> str | None:
    """Return the reason why `source` cannot be converted to `target`, if there is one."""
    if source.transfer in (_PQ, _HLG) and target.transfer not in (source.transfer, _PQ):
        return f"{'PQ' if source.transfer == _PQ else 'HLG'} highlights would be clipped without tone mapping"
    for name, supported in _CONVERTIBLE_CODES.items():
        codes = {getattr(source, name), getattr(target, name)}
        if len(codes) > 1 and (unsupported := codes - supported):
            return f"there is no conversion for {name} code {min(unsupported)}"
    return None


def _convert_color(clip: vs.VideoNode, source: _Tags, target: _Tags) -> vs.VideoNode:
    # Frame props take precedence over the `_in` arguments, so the resolved tags are passed as props.
    values = (source.range, source.matrix, source.transfer, source.primaries, source.chroma_location)
    tagged = _set_props(clip, dict(zip(_TAG_PROPS, values, strict=False)))
    converted: vs.VideoNode = core.resize.Spline36(
        tagged, nominal_luminance=_SDR_WHITE_NITS, dither_type="ordered", **target.get_color_arguments()
    )
    return converted


def _fit_aspect_ratio(clip: vs.VideoNode, stretch: Fraction, full_range: bool) -> vs.VideoNode:
    """Scale `clip`, whose samples are `stretch` times as wide as the output's, to fit the frame, and pad it."""
    x_step, y_step = 2 << clip.format.subsampling_w, 2 << clip.format.subsampling_h
    x_border = int(clip.width * (1 - min(stretch, Fraction(1))) / x_step + Fraction(1, 2)) * x_step // 2
    y_border = int(clip.height * (1 - min(1 / stretch, Fraction(1))) / y_step + Fraction(1, 2)) * y_step // 2
    scaled = core.resize.Spline36(clip, clip.width - 2 * x_border, clip.height - 2 * y_border)
    scale = 0 if clip.format.sample_type == vs.FLOAT else 1 << (clip.format.bits_per_sample - 8)
    black = [0 if full_range else 16 * scale] * clip.format.num_planes
    if clip.format.color_family == vs.YUV:
        black[1:] = [128 * scale] * 2
    padded: vs.VideoNode = core.std.AddBorders(scaled, x_border, x_border, y_border, y_border, black)
    return padded
