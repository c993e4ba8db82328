"""Metadata that the container stores for the video stream: ICC profile, projection, stereo layout and HDR.

PyAV cannot set a stream's side data, but it can copy it from an input stream. The values are therefore serialized as
ISO BMFF boxes in the header of an empty mp4, whose one track serves as that input.
"""

import io
import struct
from collections.abc import Iterable, Mapping

import av
from av.bitstream import BitStreamFilterContext

from vs_vfi.cli.console import print_note
from vs_vfi.cli.containers import WEBM, Y4M, Container

type SideData = Mapping[str, bytes]
"""FFmpeg's structs, by PyAV's name of the packet side data type."""

# Each type's name in a note, and how many leading bytes of its struct must survive; None is all of them.
_TYPES = {
    "icc_profile": ("the ICC profile", None),
    "spherical": ("the 360-degree projection tag", None),
    "stereo_3d": ("the stereo 3D tag", 8),
    "ambient_viewing_environment": ("the ambient viewing environment tag", None),
    "mastering_display_metadata": ("the HDR10 mastering display", 0),
    "content_light_level": ("the HDR10 light level", None),
}
_FRAME_TYPES = {
    "ICC_PROFILE": "icc_profile",
    "STEREO3D": "stereo_3d",
    "AMBIENT_VIEWING_ENVIRONMENT": "ambient_viewing_environment",
}

# AVSphericalProjection: Spherical Video V2 has boxes for 0 to 2, and Apple's vexu box has codes for the others.
_CUBEMAP, _RECTILINEAR = 1, 4
_VEXU_PROJECTIONS = {3: b"hequ", 5: b"fish", 6: b"prim"}
# AVStereo3DType.
_MONOSCOPIC = 0
_ST3D_MODES = {1: 2, 2: 1}  # side by side, top and bottom
_INTERLEAVED_STEREO_TYPES = {4: "a checkerboard", 6: "alternate rows", 7: "alternate columns"}
_STEREO_INVERT_FLAG = 1


def read_side_data(stream: av.VideoStream, frames: Iterable[av.VideoFrame]) -> SideData:
    """Collect what the output should carry from `stream` and from its first decoded `frames`."""
    side_data = {
        _FRAME_TYPES[side_data_type.name]: bytes(value)
        for frame in frames
        for side_data_type, value in frame.side_data.items()
        if side_data_type.name in _FRAME_TYPES
    }
    stream_types = ("spherical", *_FRAME_TYPES.values())  # HDR10 arrives in frame props
    side_data |= {name: value for name, value in stream.cctx.coded_side_data.items() if name in stream_types}
    for name, default in (("stereo_3d", _MONOSCOPIC), ("spherical", _RECTILINEAR)):
        if name in side_data and _get_leading_enum(side_data[name]) == default:
            del side_data[name]
    return side_data


def attach_side_data(stream: av.VideoStream, side_data: SideData, container: Container) -> None:
    """Attach `side_data` to `stream`, with a note for each entry that `container` cannot store.

    This resets the stream's codec parameters, so it must precede their assignment.
    """
    if not side_data:
        return
    _check_stereo_layout(side_data)
    stored = {} if container is Y4M else _find_stored_side_data(side_data, container)
    supported = {}
    for name, value in side_data.items():
        label, byte_count = _TYPES[name]
        if name in stored and stored[name][:byte_count] == value[:byte_count]:
            supported[name] = value
        elif name == "spherical" and name in stored:
            supported[name] = value
            print_note(f"{label} is kept, but players may not read its orientation and bounds from {container.name}.")
        else:
            print_note(f"{label} is dropped: it cannot be written to {container.name}.")
    _copy_from_template(stream, supported)


def _check_stereo_layout(side_data: SideData) -> None:
    stereo_type = _get_leading_enum(side_data["stereo_3d"]) if "stereo_3d" in side_data else _MONOSCOPIC
    if stereo_type in _INTERLEAVED_STEREO_TYPES:
        raise ValueError(
            f"the input is stereo 3D in {_INTERLEAVED_STEREO_TYPES[stereo_type]}, and interpolation would mix its "
            "views. Convert it to side by side first, with FFmpeg's stereo3d filter."
        )


def _find_stored_side_data(side_data: SideData, container: Container) -> SideData:
    """Write one frame with `side_data` and read it back: FFmpeg's muxers drop unsupported values silently."""
    file = io.BytesIO()
    options = container.muxer_options
    if "movflags" in options:
        options["movflags"] = options["movflags"].replace("+faststart", "")  # it reopens the file by name
    with av.open(file, "w", container.muxer, container_options=options) as output:
        stream = output.add_stream("libvpx" if container is WEBM else "mpeg4")
        assert isinstance(stream, av.VideoStream)
        _copy_from_template(stream, side_data)
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = 16, 16, "yuv420p"
        output.mux([*stream.encode(av.VideoFrame(16, 16)), *stream.drain()])
    with av.open(io.BytesIO(file.getvalue()), "r") as written:
        return {str(name): value for name, value in written.streams.video[0].cctx.coded_side_data.items()}


def _copy_from_template(stream: av.VideoStream, side_data: SideData) -> None:
    # An unknown sample entry type leaves the codec ID unset, which every encoder accepts.
    boxes = b"".join(_serialize_entry(name, value) for name, value in side_data.items())
    sample_entry = _build_box(b"none", bytes(78), boxes)
    sample_table = _build_box(b"stbl", _build_box(b"stsd", struct.pack(">II", 0, 1), sample_entry))
    handler = _build_box(b"hdlr", bytes(8), b"vide", bytes(13))
    header = _build_box(b"moov", _build_box(b"trak", _build_box(b"mdia", handler, _build_box(b"minf", sample_table))))
    frame_rate = stream.cctx.framerate
    with av.open(io.BytesIO(header), "r", "mp4") as template:
        BitStreamFilterContext("null", template.streams[0], stream)
    stream.cctx.framerate, stream.cctx.codec_tag = frame_rate, bytes(4)


def _serialize_entry(name: str, value: bytes) -> bytes:
    """Return the boxes from which FFmpeg's mp4 demuxer produces the struct `value`."""
    match name:
        case "icc_profile":
            return _build_box(b"colr", b"prof", value)
        case "spherical":
            return _serialize_projection(value)
        case "stereo_3d":
            return _serialize_stereo_layout(value)
        case "ambient_viewing_environment":
            return _build_box(b"amve", struct.pack(">I2H", *_scale_rationals(value, [10000, 50000, 50000])))
        case "mastering_display_metadata":
            *red, green_x, green_y, blue_x, blue_y, white_x, white_y, minimum, maximum = _scale_rationals(
                value, [50000] * 8 + [10000] * 2
            )
            chromaticities = (green_x, green_y, blue_x, blue_y, *red, white_x, white_y)
            return _build_box(b"mdcv", struct.pack(">8H2I", *chromaticities, maximum, minimum))
        case _:
            return _build_box(b"clli", struct.pack(">2H", *struct.unpack_from("=2I", value)))


def _serialize_projection(value: bytes) -> bytes:
    projection, yaw, pitch, roll, left, top, right, bottom, padding = struct.unpack_from("=4i5I", value)
    if projection in _VEXU_PROJECTIONS:
        return _build_box(b"vexu", _build_box(b"proj", _build_box(b"prji", bytes(4), _VEXU_PROJECTIONS[projection])))
    pose = _build_box(b"prhd", struct.pack(">4x3i", yaw, pitch, roll))
    if projection == _CUBEMAP:
        mapping = _build_box(b"cbmp", struct.pack(">8xI", padding))
    else:
        mapping = _build_box(b"equi", struct.pack(">4x4I", top, bottom, left, right))
    return _build_box(b"sv3d", _build_box(b"svhd", bytes(5)), _build_box(b"proj", pose, mapping))


def _serialize_stereo_layout(value: bytes) -> bytes:
    stereo_type, flags = struct.unpack_from("=2i", value)
    if stereo_type not in _ST3D_MODES:
        return b""  # the second view is in a layer or in frames that the output does not have
    boxes = _build_box(b"st3d", struct.pack(">4xB", _ST3D_MODES[stereo_type]))
    if flags & _STEREO_INVERT_FLAG:
        both_eyes_reversed = 0b1011
        boxes += _build_box(b"vexu", _build_box(b"eyes", _build_box(b"stri", struct.pack(">4xB", both_eyes_reversed))))
    return boxes


def _build_box(box_type: bytes, *parts: bytes) -> bytes:
    payload = b"".join(parts)
    return struct.pack(">I", 8 + len(payload)) + box_type + payload


def _get_leading_enum(value: bytes) -> int:
    return int(struct.unpack_from("=i", value)[0])


def _scale_rationals(value: bytes, denominators: list[int]) -> list[int]:
    """Return the numerators of the leading AVRational fields of `value` over `denominators`."""
    pairs = struct.iter_unpack("=2i", value[: 8 * len(denominators)])
    return [
        round(numerator * scale / (denominator or 1))
        for (numerator, denominator), scale in zip(pairs, denominators, strict=True)
    ]
