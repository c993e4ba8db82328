"""Access to FFmpeg through PyAV: input containers, planes, rationals and the log."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.stream import Stream
from av.video.plane import VideoPlane
from numpy.typing import DTypeLike, NDArray

MOV_DEMUXER, MATROSKA_DEMUXER = "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm"

# A DVD has no stream table, and its subtitles may first appear minutes in. The limits are bytes and microseconds.
_INPUT_OPTIONS = {"protocol_whitelist": "file", "probesize": "200M", "analyzeduration": "300M"}


@contextmanager
def capture_ffmpeg_log(level: int) -> Iterator[list[tuple[int, str, str]]]:
    """Collect (level, component, message). Keep the block short: a codec's threads can deadlock on the log."""
    av.logging.set_skip_repeated(False)
    av.logging.set_level(level)
    try:
        with av.logging.Capture(local=False) as entries:
            yield entries
    finally:
        av.logging.set_level(None)


def open_container(path: Path) -> InputContainer:
    try:
        return av.open(path, "r", container_options=_INPUT_OPTIONS)
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else "it is damaged, or is not a video file"
        raise ValueError(f"cannot read {path}: {cause}.") from error


def get_video_stream(container: InputContainer, stream_index: int) -> av.VideoStream:
    stream = container.streams[stream_index]
    assert isinstance(stream, av.VideoStream)
    return stream


def get_codec_name(stream: Stream) -> str:
    """Return FFmpeg's name of the codec, or an empty string if there is no decoder."""
    return stream.cctx.codec.canonical_name if stream.cctx else ""


def get_plane_array(plane: VideoPlane, dtype: DTypeLike) -> NDArray[Any]:
    """Return a view of `plane`, shape (height, stride). Each row includes its padding."""
    return np.frombuffer(memoryview(plane)[: plane.height * plane.line_size], dtype).reshape(plane.height, -1)


def to_fraction(rational: av.AVRational | Fraction) -> Fraction:
    """Return `rational` as a Fraction, or 0 if FFmpeg has no value."""
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction(0)
