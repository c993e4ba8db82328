"""Selection of the video encoder and its pixel format, and opening it."""

import io
import os
import warnings
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import av
import av.logging
import vapoursynth as vs
from av.container import OutputContainer

from vs_vfi.cli.console import print_note
from vs_vfi.cli.containers import MOV, WEBM, Y4M, Container
from vs_vfi.cli.ffmpeg import capture_ffmpeg_log
from vs_vfi.cli.output import hdr
from vs_vfi.cli.output.encoder_presets import get_quality_options
from vs_vfi.cli.output.pixel_format import PixelFormat, convert_levels, convert_pixel_format, set_color_tags
from vs_vfi.cli.side_data import SideData, attach_side_data
from vs_vfi.clip.frames import get_frame_duration

VFR_TIME_BASE = Fraction(1, 90000)  # seconds per unit of timestamps at a variable frame rate

_ENCODER_BY_CODEC = {
    "h264": "libx264",
    "hevc": "libx265",
    "av1": "libsvtav1",
    "vp9": "libvpx-vp9",
    "prores": "prores_ks",
}
_DELIVERY_CODECS = ("h264", "hevc", "av1", "vp9")  # hardware decodes these in 4:2:0 only
_LIMITED_RANGE_ONLY = ("prores", "dnxhd", "cfhd", "mpeg1video", "mpeg2video", "mpeg4")  # as mp4 and mov store them


@dataclass(frozen=True)
class EncoderOptions:
    """--codec, --crf, --pixel-format and --encoder-option. None selects the default."""

    codec: str | None = None
    crf: float | None = None
    pixel_format: str | None = None
    options: dict[str, str] = field(default_factory=dict)

    def validate(self, container: Container) -> None:
        """Raise ValueError for the errors that can be detected before the input is read."""
        if container is Y4M and (self.codec or self.crf is not None or self.options):
            raise ValueError("y4m is uncompressed: --codec, --crf and --encoder-option do not apply.")
        if self.codec:
            get_quality_options(_find_encoder(self.codec, container), self.crf, self.options)
        if self.pixel_format and not PixelFormat.from_name(self.pixel_format):
            raise ValueError(f"--pixel-format {self.pixel_format} is not a format such as yuv422p10le, gbrp or nv12.")


def add_video_stream(
    output: OutputContainer,
    container: Container,
    encoder_options: EncoderOptions,
    clip: vs.VideoNode,
    source_codec: str,
    side_data: SideData | None = None,
) -> tuple[av.VideoStream, vs.VideoNode]:
    """Add an open video stream to `output`. Return it, and `clip` converted to the encoder's pixel format."""
    first_frame = clip.get_frame(0)
    codec = _find_encoder(
        encoder_options.codec or _get_default_codec(container, PixelFormat.from_frame(first_frame), source_codec),
        container,
    )
    name, pixel_format = _select_pixel_format(codec, container, first_frame, encoder_options.pixel_format)
    _report_losses(PixelFormat.from_frame(first_frame), pixel_format, name)
    clip = _convert_for_codec(convert_pixel_format(clip, first_frame, pixel_format), codec)
    first_frame = clip.get_frame(0)

    stream = output.add_stream(codec.name, clip.fps or _get_nominal_rate(first_frame))
    assert isinstance(stream, av.VideoStream)
    attach_side_data(stream, {**_get_frame_side_data(first_frame, codec), **(side_data or {})}, container)
    context = stream.cctx
    context.width, context.height, context.pix_fmt = clip.width, clip.height, name
    context.time_base = 1 / clip.fps if clip.fps else VFR_TIME_BASE
    context.thread_type = "AUTO"
    context.options = {**_build_options(codec, encoder_options, first_frame, pixel_format)}
    set_color_tags(context, first_frame)
    props: Any = first_frame.props
    if props.get("_SARNum") and props.get("_SARDen"):
        context.sample_aspect_ratio = Fraction(props["_SARNum"], props["_SARDen"])
    if codec.canonical_name == "hevc" and container.is_quicktime:
        context.codec_tag = "hvc1"  # Apple's players refuse the default, hev1
    _open_encoder(context)
    return stream, clip


def _convert_for_codec(clip: vs.VideoNode, codec: av.Codec) -> vs.VideoNode:
    """Convert `clip` to the range and matrix that decoders of `codec` assume regardless of tags."""
    if clip.format.color_family != vs.YUV:
        return clip
    if codec.canonical_name == "mjpeg":
        return convert_levels(clip, full_range=True, matrix=vs.MATRIX_BT470_BG)
    if codec.canonical_name in _LIMITED_RANGE_ONLY and clip.get_frame(0).props.get("_Range") == 1:
        return convert_levels(clip, full_range=False)
    return clip


def _get_frame_side_data(frame: vs.VideoFrame, codec: av.Codec) -> SideData:
    side_data = {} if codec.name in hdr.ENCODER_PARAMETER_NAMES else hdr.get_hdr10_side_data(frame)
    if isinstance(profile := frame.props.get("ICCProfile"), bytes):
        side_data["icc_profile"] = profile
    return side_data


def _get_default_codec(container: Container, pixel_format: PixelFormat, source_codec: str) -> str:
    if container is Y4M:
        return "wrapped_avframe"
    if container is WEBM:
        return "vp9" if pixel_format.bit_depth == 8 or pixel_format.has_alpha else "av1"
    if container is MOV and (pixel_format.has_alpha or source_codec == "prores"):
        return "prores"
    return "h264" if pixel_format.bit_depth == 8 else "hevc"


def _find_encoder(name: str, container: Container) -> av.Codec:
    try:
        codec = av.Codec(_ENCODER_BY_CODEC.get(name, name), "w")
    except ValueError:
        codec = None
    if codec is None or codec.type != "video":
        raise ValueError(
            f"--codec {name} is unknown. Use {', '.join(_ENCODER_BY_CODEC)}, ffv1 or an FFmpeg encoder's name."
        )
    with av.open(io.BytesIO(), "w", container.muxer) as output:
        is_muxable = codec.name in output.supported_codecs
    if not is_muxable or not container.supports_codec("video", codec.canonical_name):
        raise ValueError(f"{container.name} cannot hold --codec {name}. Use another codec or container.")
    return codec


def _select_pixel_format(
    codec: av.Codec, container: Container, first_frame: vs.VideoFrame, requested_name: str | None
) -> tuple[str, PixelFormat]:
    """Return the format `requested_name`, or else the one closest to that of `first_frame`, with FFmpeg's name."""
    formats = _list_pixel_formats(codec, container, first_frame)
    target = PixelFormat.from_frame(first_frame)
    keeps_color = target.family == vs.GRAY or any(candidate.family != vs.GRAY for candidate in formats.values())
    if not formats or not (keeps_color or requested_name):
        raise ValueError(
            f"{codec.name} has no planar or semi-planar format for {first_frame.width}x{first_frame.height} "
            f"{first_frame.format.name} frames. Use another --codec."
        )
    if requested_name and requested_name not in formats:
        raise ValueError(
            f"{codec.name} cannot write this clip as --pixel-format {requested_name}. Use one of {', '.join(formats)}."
        )
    if codec.canonical_name in _DELIVERY_CODECS:
        depths = [candidate.bit_depth for candidate in formats.values() if candidate.subsampling == (1, 1)]
        bit_depth = min(target.bit_depth if target.bit_depth <= 12 else 10, max(depths, default=12))
        target = PixelFormat(vs.YUV, bit_depth, (1, 1), target.has_alpha)
    elif target.bit_depth > 16:
        target = replace(target, bit_depth=16)
    name = requested_name or min(formats, key=lambda name: formats[name].compute_distance(target))
    return name, formats[name]


def _list_pixel_formats(codec: av.Codec, container: Container, frame: vs.VideoFrame) -> dict[str, PixelFormat]:
    """Return the formats in which `codec` can encode a frame of this size, by FFmpeg's name."""
    if container is Y4M:
        depths = ("", "10le", "12le", "16le")
        names = [family + depth for family in ("yuv420p", "yuv422p", "yuv444p", "gray") for depth in depths]
    else:
        names = [video_format.name for video_format in codec.video_formats or ()]
    formats = {}
    for name in names:
        candidate = PixelFormat.from_name(name)
        if candidate is None or not candidate.fits_frame(frame):
            continue
        if codec.canonical_name == "hevc" and candidate.has_alpha:
            continue  # few builds of x265 encode the alpha formats that it lists, and few players show them
        if codec.canonical_name == "vp9" and container.is_quicktime and candidate.has_alpha:
            continue  # the alpha is a second bitstream, which only Matroska stores
        if codec.name == "h264_amf" and candidate.bit_depth > 8:
            continue  # it shares its format list with hevc_amf, and rejects 10 bits
        formats[name] = candidate
    return formats


def _report_losses(source: PixelFormat, pixel_format: PixelFormat, name: str) -> None:
    if source.has_alpha and not pixel_format.has_alpha:
        print_note("alpha is dropped. To keep it, write mov (ProRes), webm (VP9) or --codec ffv1.")
    if pixel_format.bit_depth < source.bit_depth:
        print_note(f"the {source.bit_depth}-bit video is written with {pixel_format.bit_depth} bits ({name}).")
    if source.family != vs.GRAY and sum(pixel_format.subsampling) > sum(source.subsampling):
        print_note(f"chroma is subsampled to {name}, which players support. --pixel-format overrides this.")


def _get_nominal_rate(first_frame: vs.VideoFrame) -> Fraction:
    """Return a frame rate for the headers of a variable-rate stream, in the range that encoders accept."""
    duration = get_frame_duration(first_frame) or Fraction(1, 60)
    return Fraction(min(max(round(1 / duration), 24), 240))


def _build_options(
    codec: av.Codec, encoder_options: EncoderOptions, first_frame: vs.VideoFrame, pixel_format: PixelFormat
) -> dict[str, str]:
    options = get_quality_options(codec, encoder_options.crf, encoder_options.options)
    options |= _get_profile_options(codec, pixel_format) | encoder_options.options
    if codec.name in hdr.ENCODER_PARAMETER_NAMES:
        key = hdr.ENCODER_PARAMETER_NAMES[codec.name][0]
        parameters = ["log-level=error"] if codec.name == "libx265" else []
        parameters += hdr.format_hdr10_parameters(first_frame, codec.name)
        if options.get(key):
            parameters.append(options[key])
        if parameters:
            options[key] = ":".join(parameters)
    return options


def _get_profile_options(codec: av.Codec, pixel_format: PixelFormat) -> dict[str, str]:
    """Return the mastering profile for `layout`, for the codecs in which the profile sets the bit rate."""
    is_444 = pixel_format.subsampling == (0, 0)
    if codec.canonical_name == "prores":
        return {"profile": "4" if is_444 else "3"}  # 4444 or 422 HQ; not every ProRes encoder has names for them
    if codec.canonical_name == "dnxhd":
        return {"profile": "dnxhr_444" if is_444 else "dnxhr_hq" if pixel_format.bit_depth == 8 else "dnxhr_hqx"}
    return {}


def _open_encoder(context: av.VideoCodecContext) -> None:
    os.environ.setdefault("SVT_LOG", "1")  # errors only: SVT-AV1 writes to standard error by itself
    with capture_ffmpeg_log(av.logging.WARNING) as log, warnings.catch_warnings(action="ignore"):  # of unused options
        try:
            context.open()
        except av.FFmpegError as error:
            cause = log[0][2].strip() if log else error.strerror
            settings = f"{context.width}x{context.height}, --pixel-format {context.pix_fmt}"
            raise ValueError(f"the encoder {context.name} rejects its settings ({settings}): {cause}") from error
    if context.options:  # FFmpeg removes the options that it recognizes
        raise ValueError(
            f"the encoder {context.name} has no option {', '.join(context.options)}. Check --crf and --encoder-option."
        )
    for _, _, message in log:
        print_note(f"{context.name}: {message.strip()}")
