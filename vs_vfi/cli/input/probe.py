"""Properties of a video file that BestSource does not report."""

import struct
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import av.logging
from av.container import InputContainer
from av.stream import Disposition

from vs_vfi.cli.ffmpeg import capture_ffmpeg_log, open_container, to_fraction
from vs_vfi.cli.input.packet_scan import supports_segments
from vs_vfi.cli.side_data import SideData, read_side_data
from vs_vfi.clip.source import MAX_DIMENSION

# By the name of the side data, on the stream or on a frame. It cannot be generated for interpolated frames.
_DROPPED_SIDE_DATA = {
    "dovi_conf": "Dolby Vision metadata is dropped; the base layer is kept.",
    "DOVI_RPU_BUFFER": "Dolby Vision metadata is dropped; the base layer is kept.",
    "DYNAMIC_HDR_PLUS": "HDR10+ metadata is dropped; the HDR10 video is kept.",
    "DYNAMIC_HDR_VIVID": "HDR Vivid metadata is dropped.",
    "frame_cropping": "the container's cropping is dropped: the whole frame is written.",
}
_PROBE_FRAME_COUNT = 4


@dataclass(frozen=True)
class VideoInfo:
    """Properties of a file's main video stream."""

    stream_index: int
    codec: str
    size: tuple[int, int]
    origin: Fraction  # the timestamp, in seconds, that a player shows as 0:00
    start: Fraction  # the timestamp, in seconds, of the first frame
    time_base: Fraction  # seconds per unit of its timestamps
    rate: Fraction  # the declared frame rate; 0 if unknown
    sample_aspect_ratio: Fraction  # 0 if unknown
    display_matrix: tuple[int, ...] | None
    supports_segments: bool
    interlaced: bool
    notes: list[str]
    side_data: SideData
    has_alpha_bitstream: bool  # Matroska's AlphaMode
    format_name: str  # FFmpeg's name of the demuxer
    declared_frame_count: int  # 0 if unknown
    declared_duration: Fraction  # seconds, of the longest stream; 0 if unknown
    index_entry_count: int
    indexed_size: int  # the byte offset at which the last indexed video or audio packet ends


def find_main_video_stream(container: InputContainer) -> av.VideoStream | None:
    """Return the first default video stream, or else the first one. Cover art does not count."""
    streams = [video for video in container.streams.video if not video.disposition & Disposition.attached_pic]
    return min(streams, key=lambda video: not video.disposition & Disposition.default, default=None)


def probe_file(path: Path) -> VideoInfo:
    with capture_ffmpeg_log(av.logging.WARNING) as log:
        container = open_container(path)
    is_duration_estimated = any("Estimating duration" in message for _, _, message in log)
    with container:
        stream = find_main_video_stream(container)
        if stream is None or stream.cctx is None:
            raise ValueError(f"{path} has no video stream that can be decoded.")
        side_data = stream.cctx.coded_side_data
        if "dovi_conf" in side_data and side_data["dovi_conf"][2] == 5:
            raise ValueError(
                f"{path} is Dolby Vision profile 5, whose colors are wrong without the metadata that new frames "
                "would lack. Convert it to HDR10 first."
            )
        matrix = side_data.get("display_matrix")
        origin = Fraction(max(container.start_time or 0, 0), av.time_base)  # audio priming samples precede 0
        start = origin if stream.start_time is None else stream.start_time * to_fraction(stream.time_base)
        if start - origin < Fraction(1, av.time_base):
            origin = start
        if max(stream.cctx.width, stream.cctx.height) > MAX_DIMENSION:
            raise ValueError(f"{path} has a side of over {MAX_DIMENSION} pixels. Crop or scale it in a .vpy script.")
        indexes = [
            candidate.index_entries for candidate in (stream, *container.streams.audio) if len(candidate.index_entries)
        ]
        frames = _decode_first_frames(container, stream)
        return VideoInfo(
            stream_index=stream.index,
            codec=stream.cctx.codec.canonical_name,
            size=(frames[0].width, frames[0].height) if frames else (stream.cctx.width, stream.cctx.height),
            origin=origin,
            start=start,
            time_base=to_fraction(stream.time_base),
            rate=to_fraction(stream.guessed_rate),
            sample_aspect_ratio=to_fraction(stream.sample_aspect_ratio),
            display_matrix=struct.unpack("=9i", matrix) if matrix else None,
            supports_segments=supports_segments(container),
            interlaced=bool(frames and frames[0].interlaced_frame),
            notes=_describe_dropped_side_data(stream, frames),
            side_data=read_side_data(stream, frames),
            has_alpha_bitstream=any(
                key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items()
            ),
            format_name=container.format.name,
            declared_frame_count=(stream.duration or 0) if container.format.name == "mxf" else stream.frames,
            declared_duration=Fraction(0 if is_duration_estimated else container.duration or 0, av.time_base),
            index_entry_count=len(stream.index_entries),
            indexed_size=max((index[-1].pos + index[-1].size for index in indexes), default=0),
        )


def _decode_first_frames(container: InputContainer, stream: av.VideoStream) -> list[av.VideoFrame]:
    frames: list[av.VideoFrame] = []
    with suppress(av.FFmpegError):  # damage is reported by the packet scan
        frames += islice(container.decode(stream), _PROBE_FRAME_COUNT)
    return frames


def _describe_dropped_side_data(stream: av.VideoStream, frames: list[av.VideoFrame]) -> list[str]:
    names = {
        *stream.cctx.coded_side_data,
        *(side_data_type.name for frame in frames for side_data_type in frame.side_data),
    }
    return list(dict.fromkeys(text for name, text in _DROPPED_SIDE_DATA.items() if name in names))
