"""Sample aspect ratios that change within a stream. BestSource tags every frame with the first one."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import groupby, pairwise
from pathlib import Path

import av
import av.format
import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray

from vs_vfi.cli.ffmpeg import get_video_stream, open_container, to_fraction
from vs_vfi.clip.core import core

_CODECS_WITH_IN_BAND_RATIO = ("h264", "hevc", "vvc", "mpeg1video", "mpeg2video", "mpeg4", "vc1", "dvvideo")
_SEEK_THRESHOLD = 10  # seconds from the first packet to the first frame of the clip


def set_aspect_ratio(clip: vs.VideoNode, ratio: Fraction, *, transposed: bool) -> vs.VideoNode:
    """Tag `clip` with the sample aspect ratio `ratio`, or with its inverse if `clip` has been rotated by 90 degrees."""
    ratio = 1 / ratio if transposed else ratio
    tagged: vs.VideoNode = core.std.SetFrameProps(clip, _SARNum=ratio.numerator, _SARDen=ratio.denominator)
    return tagged


def tag_aspect_ratio_changes(
    clip: vs.VideoNode, path: Path, stream_index: int, times: NDArray[np.floating] | None, *, transposed: bool
) -> vs.VideoNode:
    """Set `_SARNum` and `_SARDen` from the bitstream of `stream_index`, if its ratio changes before `clip` ends.

    `times` holds each frame's timestamp in `path`, in seconds; None if the file has no timestamps.
    `transposed` is true if `clip` has been rotated by 90 degrees.
    """
    changes = [next(run) for _, run in groupby(_scan_keyframes(path, stream_index, times), key=lambda entry: entry[1])]
    if len(changes) < 2:
        return clip  # the container's ratio, which takes precedence, stays
    ratios = {0: changes[0][1]} | {index: ratio for index, ratio in changes[1:] if index < clip.num_frames}
    starts = sorted(ratios)
    segments = [
        set_aspect_ratio(clip[start:end], ratios[start], transposed=transposed)
        for start, end in pairwise([*starts, clip.num_frames])
    ]
    tagged: vs.VideoNode = core.std.Splice(segments)
    return tagged


def _scan_keyframes(
    path: Path, stream_index: int, times: NDArray[np.floating] | None
) -> Iterator[tuple[int, Fraction]]:
    """Yield the frame index and sample aspect ratio of the file's first keyframe and of those within `times`."""
    with open_container(path) as container, suppress(av.FFmpegError):  # damage is reported by the packet scan
        stream = get_video_stream(container, stream_index)
        if stream.cctx.codec.canonical_name not in _CODECS_WITH_IN_BAND_RATIO:
            return
        stream.cctx.thread_type = "SLICE"  # with frame threads, the context lags behind the packets
        # An elementary stream's timestamps are generated, and differ between FFmpeg builds.
        has_timestamps = not container.format.flags & av.format.Flags.no_timestamps.value
        sorted_times, is_first = np.sort(times) if times is not None and has_timestamps else None, True
        for index, packet in enumerate(container.demux(stream)):
            if not packet.is_keyframe:
                continue
            try:
                stream.decode(packet)
            except av.FFmpegError:
                continue
            ratio = to_fraction(stream.cctx.sample_aspect_ratio) or Fraction(1)
            if sorted_times is None or packet.pts is None:
                yield index, ratio
                continue
            time = float(packet.pts * to_fraction(stream.time_base))
            if time > sorted_times[-1] + 1e-6:
                return
            yield int(np.searchsorted(sorted_times, time - 1e-6)), ratio
            if is_first and sorted_times[0] > time + _SEEK_THRESHOLD:
                container.seek(int(sorted_times[0] * av.time_base))
            is_first = False
