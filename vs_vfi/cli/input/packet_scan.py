"""One demuxing pass over a file, which collects evidence of damage and can copy a segment of the video."""

from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import av.logging
from av.container import InputContainer

from vs_vfi.cli.ffmpeg import MATROSKA_DEMUXER, MOV_DEMUXER, capture_ffmpeg_log, get_video_stream, open_container

_SEGMENT_MUXERS = {MOV_DEMUXER: "mp4", MATROSKA_DEMUXER: "matroska"}
_SEGMENT_MARGIN = 1  # seconds around the range, so that its first and last frames keep their neighbors


@dataclass
class PacketScan:
    """The result of a pass. Timestamps are in the video stream's time base."""

    timestamps: list[int] = field(default_factory=list)  # of the video packets that should yield a frame
    end_timestamp: int = 0  # when the last of those frames ends
    errors: list[str] = field(default_factory=list)
    decode_timestamps: array[int] = field(default_factory=lambda: array("q"))  # of every video packet
    video_positions: array[int] = field(default_factory=lambda: array("q"))  # their byte offsets; -1 if unknown
    packet_positions: array[int] = field(default_factory=lambda: array("q"))  # of the packets of all streams
    packet_sizes: array[int] = field(default_factory=lambda: array("q"))
    end_time: float | None = 0  # seconds at which the longest stream ends; None if a seek may have skipped that
    reached_end: bool = False

    def record_packet(self, packet: av.Packet[Any], is_video: bool) -> None:
        position = -1 if packet.pos is None else packet.pos
        self.packet_positions.append(position)
        self.packet_sizes.append(packet.size)
        timestamp = packet.dts if packet.pts is None else packet.pts
        if timestamp is not None and self.end_time is not None:
            self.end_time = max(self.end_time, (timestamp + (packet.duration or 0)) * float(packet.time_base))
        if is_video:
            previous = self.decode_timestamps[-1] if self.decode_timestamps else timestamp or 0
            self.decode_timestamps.append(previous if packet.dts is None else packet.dts)
            self.video_positions.append(position)

    def record_frame(self, timestamp: int, duration: int | None) -> None:
        self.timestamps.append(timestamp)
        self.end_timestamp = max(self.end_timestamp, timestamp + (duration or 0))


def supports_segments(container: InputContainer) -> bool:
    return container.format.name in _SEGMENT_MUXERS


def scan_packets(path: Path, stream_index: int) -> PacketScan:
    scan = PacketScan()
    with open_container(path) as container:
        for packet in _read_video_packets(container, stream_index, scan):
            if packet.pts is not None and not packet.is_discard:
                scan.record_frame(packet.pts, packet.duration)
    return scan


def write_segment(
    path: Path, stream_index: int, start: Fraction, end: Fraction | None, segment_path: Path
) -> PacketScan:
    """Copy the video to `segment_path`, from a keyframe before `start` to after `end`, which are in seconds.

    The first of the returned timestamps is that of the keyframe.
    """
    scan = PacketScan()
    with open_container(path) as container, ExitStack() as stack:
        stream = get_video_stream(container, stream_index)
        muxer = _SEGMENT_MUXERS[container.format.name]
        if muxer == "mp4" and stream.cctx.codec.canonical_name not in ("av1", "vp9"):
            muxer = "mov"  # which supports every other QuickTime codec
        output = stack.enter_context(av.open(segment_path, "w", muxer))
        output_stream = output.add_stream_from_template(stream, opaque=True)
        if start > _SEGMENT_MARGIN:
            container.seek(int((start - _SEGMENT_MARGIN) * av.time_base))
            if container.streams.subtitles:
                scan.end_time = None  # a subtitle that starts before the segment may end last
        timestamp_offset = max_timestamp = 0
        for packet in _read_video_packets(container, stream_index, scan):
            if packet.pts is None or (packet.pts < scan.timestamps[0] if scan.timestamps else not packet.is_keyframe):
                continue  # frames that precede the first keyframe cannot be decoded
            if not scan.timestamps:
                timestamp_offset, max_timestamp = min(packet.pts, 0), packet.pts
            # Stop only at a new maximum timestamp: missing B-frames would look like a variable frame rate.
            if (
                end is not None
                and packet.pts > max_timestamp
                and max_timestamp * stream.time_base > end + _SEGMENT_MARGIN
            ):
                break
            max_timestamp = max(max_timestamp, packet.pts)
            scan.record_frame(packet.pts, packet.duration)
            packet.pts -= timestamp_offset
            packet.dts = None if packet.dts is None else packet.dts - timestamp_offset
            packet.stream = output_stream
            output.mux(packet)
    return scan


def _read_video_packets(container: InputContainer, stream_index: int, scan: PacketScan) -> Iterator[av.Packet[Any]]:
    """Yield the packets of stream `stream_index`, and record those of all streams in `scan`."""
    packets, errors = container.demux(), scan.errors
    while True:
        with capture_ffmpeg_log(av.logging.ERROR) as log:
            try:
                packet = next(packets, None)
            except av.FFmpegError as error:
                errors.append(str(error.strerror))
                return
        errors += [message.strip() for _, component, message in log if component == container.format.name]
        if packet is None:
            scan.reached_end = True
            return
        if packet.is_corrupt:
            errors.append(f"a packet of stream {packet.stream_index} is incomplete")
        if packet.size:
            scan.record_packet(packet, packet.stream_index == stream_index)
            if packet.stream_index == stream_index:
                yield packet
