"""Detection of missing frames: what was demuxed and decoded, against what the container declares."""

import mmap
import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from vs_vfi.cli.ffmpeg import MATROSKA_DEMUXER, MOV_DEMUXER, get_video_stream, open_container
from vs_vfi.cli.input.frame_times import UNKNOWN_TIMESTAMP
from vs_vfi.cli.input.packet_scan import PacketScan
from vs_vfi.cli.input.probe import VideoInfo

_MAX_TRAILING_PACKETS = 4  # at the end of a file, that may decode to no frame
_FRAME_PER_PACKET = ("h264", "hevc", "av1", "vp9", "prores", "ffv1")  # other codecs have packets that yield no frame
_MAX_PLACEHOLDER_SIZE = 64  # bytes of a packet that only repeats the previous frame or ends a sequence
_AVI_UNKNOWN_FRAME_COUNT = 1 << 30  # written by FFmpeg when the output is not seekable
_MIN_DURATION_TOLERANCE = Fraction(1, 4)  # seconds; the last packet's duration is often not stored
_MIN_SKIPPED_BYTES = 2048

_DURATION_FORMATS = (MATROSKA_DEMUXER, "flv", "ivf", "rm")  # other formats declare more exact values, or nothing
_RESYNCING_FORMATS = (MATROSKA_DEMUXER, "asf", "flv", "mpeg", "nut", "ogg", "rm")
# These demuxers report the end of the file at the first invalid header.
_FRAME_SIGNATURES = {MOV_DEMUXER: b"moof", "gif": b"\x00\x21\xf9\x04", "webp_anim": b"ANMF", "yuv4mpegpipe": b"FRAME"}


def find_container_damage(path: Path, info: VideoInfo, scan: PacketScan) -> str | None:
    """Describe the first evidence that packets are missing, or return None."""
    if scan.errors:
        return scan.errors[0]
    if info.format_name in _RESYNCING_FORMATS and (damage := _find_skipped_bytes(scan, info)):
        return damage
    if not scan.reached_end or not scan.decode_timestamps:
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return (
            _compare_frame_count(data, info, scan)
            or _compare_file_size(data, info)
            or _compare_duration(info, scan)
            or _find_unread_frames(data, info, scan)
        )


def _compare_frame_count(data: mmap.mmap, info: VideoInfo, scan: PacketScan) -> str | None:
    packet_count = len(scan.decode_timestamps)
    missing_count = 0
    if info.format_name == "mxf":
        missing_count = info.declared_frame_count - packet_count
    elif info.format_name == "avi" and info.declared_frame_count < _AVI_UNKNOWN_FRAME_COUNT:
        # The count includes empty chunks, which mark dropped frames. They yield no packet, but advance the DTS.
        chunk_count = scan.decode_timestamps[-1] + 1 + _count_trailing_empty_chunks(data, info.stream_index, scan)
        missing_count = info.declared_frame_count - chunk_count
        if missing_count == 1 and info.index_entry_count <= packet_count:
            return None  # some muxers are off by one, which the index does not confirm
    if missing_count > 0:
        return f"{missing_count} of the {info.declared_frame_count} frames that its header declares are missing"
    return None


def _count_trailing_empty_chunks(data: mmap.mmap, stream_index: int, scan: PacketScan) -> int:
    start = max(scan.video_positions[-1], 0)
    index_position = data.rfind(b"idx1", start)
    end = len(data) if index_position < 0 else index_position
    count = 0
    for chunk_type in (b"dc", b"db"):
        header, position = b"%02d%b\0\0\0\0" % (stream_index, chunk_type), start
        while (position := data.find(header, position + 1, end)) >= 0:
            count += 1
    return count


def _compare_file_size(data: mmap.mmap, info: VideoInfo) -> str | None:
    declared_size = 0
    if info.format_name == MOV_DEMUXER:
        declared_size = info.indexed_size
    elif info.format_name == "webp_anim":
        declared_size = 8 + struct.unpack_from("<I", data, 4)[0]
    elif info.format_name == "asf":
        # FFmpeg discards the duration of a truncated file. The Data Object follows the Header Object, and each
        # starts with a 16-byte GUID and a 64-bit size.
        header_size = int.from_bytes(data[16:24], "little")
        declared_size = header_size + int.from_bytes(data[header_size + 16 : header_size + 24], "little")
    if declared_size > len(data):
        return f"it has {len(data)} of the {declared_size} bytes that its header declares"
    return None


def _compare_duration(info: VideoInfo, scan: PacketScan) -> str | None:
    """Compare the end of the longest stream, so that audio or subtitles may outlast the video."""
    if info.format_name not in _DURATION_FORMATS or scan.end_time is None:
        return None
    longest_interval = int(np.diff(scan.decode_timestamps).max(initial=0)) * info.time_base
    if info.declared_duration - scan.end_time > max(_MIN_DURATION_TOLERANCE, 2 * longest_interval):
        return f"it ends at {scan.end_time:.3f} s, and its header declares {float(info.declared_duration):.3f} s"
    return None


def _find_unread_frames(data: mmap.mmap, info: VideoInfo, scan: PacketScan) -> str | None:
    signature = _FRAME_SIGNATURES.get(info.format_name)
    if signature is None or (info.format_name == MOV_DEMUXER and info.declared_frame_count):  # not fragmented
        return None
    end = int(np.add(scan.packet_positions, scan.packet_sizes).max())
    if info.format_name == "gif" and len(scan.video_positions) > 1:
        end = scan.video_positions[-1]  # the parser appends all that it cannot split to the last packet
    if min(scan.packet_positions) >= 0 and data.find(signature, end) >= 0:
        return f"the frames after byte {end} cannot be read"
    return None


def _find_skipped_bytes(scan: PacketScan, info: VideoInfo) -> str | None:
    """Find a gap in the video's timestamps at which the demuxer also skipped data. A variable rate skips none."""
    has_position = np.asarray(scan.video_positions) >= 0
    positions = np.asarray(scan.video_positions)[has_position]
    if len(positions) < 3:
        return None
    timestamps = np.asarray(scan.decode_timestamps)
    intervals = np.diff(timestamps)
    gap_indices = np.flatnonzero(intervals > 1.5 * np.median(intervals))

    # A packet with no position starts in the same container page as the one before it.
    starts = np.asarray(scan.packet_positions)
    starts = starts[np.maximum.accumulate(np.where(starts >= 0, np.arange(len(starts)), 0))]
    order = np.argsort(starts, kind="stable")
    starts, sizes = starts[order], np.asarray(scan.packet_sizes)[order]
    overhead = np.maximum.accumulate(starts - (np.cumsum(sizes) - sizes))  # bytes before each packet, in no packet
    video_overhead = overhead[np.searchsorted(starts, np.maximum.accumulate(scan.video_positions))]
    skipped_sizes = np.diff(video_overhead)

    # The decoding timestamps of reordered frames lag their positions.
    is_near_gap = np.zeros(len(intervals), bool)
    is_near_gap[np.clip(gap_indices[:, None] + np.arange(-3, 4), 0, len(intervals) - 1)] = True
    page_size = np.gcd.reduce(np.diff(positions))  # ASF and MPEG-PS pad fixed-size pages
    threshold = _MIN_SKIPPED_BYTES + page_size + 2 * skipped_sizes[~is_near_gap].max(initial=0)
    for index in np.flatnonzero(is_near_gap & (skipped_sizes > threshold))[:1]:
        time = float(int(timestamps[index]) * info.time_base - info.origin)
        return f"{skipped_sizes[index]} bytes at {time:.3f} s cannot be read"
    return None


def find_decoding_damage(
    path: Path, stream_index: int, info: VideoInfo, scan: PacketScan, timestamps: NDArray[np.int64]
) -> str | None:
    """Describe the packets that yielded none of the frames with `timestamps`, or return None."""
    packet_timestamps = np.array(scan.timestamps)
    if (
        timestamps[-1] != UNKNOWN_TIMESTAMP
        and np.count_nonzero(packet_timestamps > timestamps.max()) > _MAX_TRAILING_PACKETS
    ):
        return f"decoding stops at frame {len(timestamps)}"
    expected_count = np.count_nonzero(packet_timestamps >= timestamps[0])
    if info.codec in _FRAME_PER_PACKET and not info.interlaced and len(timestamps) < expected_count:
        return f"{expected_count - len(timestamps)} of its {expected_count} frames cannot be decoded"
    packet_count = len(scan.timestamps) or len(scan.decode_timestamps)
    if len(timestamps) < packet_count and _has_invalid_packet(path, stream_index):
        return f"{packet_count - len(timestamps)} of its {packet_count} frames cannot be decoded"
    return None


def _has_invalid_packet(path: Path, stream_index: int) -> bool:
    """Decode again, to distinguish invalid packets from valid ones that yield no frame."""
    with open_container(path) as container:
        stream = get_video_stream(container, stream_index)
        is_mpeg = stream.cctx.codec.canonical_name in ("mpeg1video", "mpeg2video")
        keyframe: av.Packet[av.VideoStream] | None = None
        for packet in container.demux(stream):
            if keyframe is None and packet.is_keyframe:
                keyframe = packet
            # A recording may start in the middle of a GOP, and an open GOP refers to the one before it.
            if keyframe is None or (packet.pts or 0) < (keyframe.pts or 0):
                continue
            try:
                frames = packet.decode()
            except av.FFmpegError:
                return True
            if not frames and packet.size > _MAX_PLACEHOLDER_SIZE:
                payload = bytes(packet)  # some decoders skip a packet with no picture start code, with no error
                if not any(payload) or (is_mpeg and b"\0\0\1\0" not in payload):
                    return True
    return False
