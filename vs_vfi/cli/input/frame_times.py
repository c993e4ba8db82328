"""The frame rate, or the frame times, that a file's timestamps represent."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vs_vfi.cli.input.probe import VideoInfo
from vs_vfi.cli.input.video import InputVideo
from vs_vfi.clip.core import core
from vs_vfi.timing.clock import ConstantRateClock, create_clock

UNKNOWN_TIMESTAMP = -(2**63)  # AV_NOPTS_VALUE

_FILM_RATE = Fraction(24000, 1001)
_MAX_PULLDOWN_JITTER = 0.02  # seconds
_MAX_REORDER_DELAY = 1  # seconds by which a timestamp may precede the previous one


def rescale_timestamps(timestamps: list[int], scale: Fraction) -> NDArray[np.int64]:
    """Multiply the known `timestamps` by `scale`, the ratio of two time bases."""
    values = np.array(timestamps, np.float64)
    return np.where(values == UNKNOWN_TIMESTAMP, values, np.rint(values * float(scale))).astype(np.int64)


def fill_unknown_timestamps(timestamps: NDArray[np.int64], start_timestamp: int) -> NDArray[np.int64] | None:
    """Estimate each unknown timestamp from its neighbors. Return None if fewer than 3 frames have one.

    If the first is unknown, as for MPEG-4 with B-frames in AVI, the others include the decoder's delay, so all are
    shifted to begin at `start_timestamp`.
    """
    known_indices = np.flatnonzero(timestamps != UNKNOWN_TIMESTAMP)
    if len(known_indices) == len(timestamps):
        return timestamps
    if len(known_indices) < 3:
        return None
    known = timestamps[known_indices]
    # Over two intervals, because 3:2 pulldown alternates between two durations.
    interval = np.median((known[2:] - known[:-2]) / (known_indices[2:] - known_indices[:-2]))
    indices = np.arange(len(timestamps))
    extrapolation = interval * (indices - indices.clip(known_indices[0], known_indices[-1]))
    filled: NDArray[np.int64] = np.rint(np.interp(indices, known_indices, known) + extrapolation).astype(np.int64)
    return filled + (start_timestamp - filled[0]) if known_indices[0] else filled


def apply_timestamps(
    video: InputVideo, path: Path, info: VideoInfo, timestamps: NDArray[np.int64], end_timestamp: int
) -> InputVideo:
    """Return `video` with a constant frame rate or with timecodes.

    `timestamps` has one entry per frame, and the last frame ends at `end_timestamp`; both are in `info.time_base`.
    """
    time_base = info.time_base
    if (np.diff(timestamps) * float(time_base) < -_MAX_REORDER_DELAY).any():
        raise ValueError(f"the timestamps of {path} jump back. Remux it first: ffmpeg -i INPUT -c copy fixed.mkv")
    timestamps = np.sort(timestamps)  # some muxers assign timestamps in decoding order
    indices = np.arange(len(timestamps))
    elapsed = np.maximum.accumulate(timestamps - timestamps[0] - indices) + indices  # strictly increasing
    start, times = int(timestamps[0]) * time_base, (elapsed * float(time_base)).tolist()
    if rate := _detect_constant_rate(times, info.rate or video.clip.fps, info.codec):
        clip = core.std.AssumeFPS(video.clip, fpsnum=rate.numerator, fpsden=rate.denominator)
        return replace(video, clip=clip, start=start)
    if (end := float(end_timestamp * time_base - start)) > times[-1]:
        times.append(end)
    return replace(video, start=start, timecodes=times)


def _detect_constant_rate(times: list[float], declared_rate: Fraction, codec: str) -> Fraction | None:
    clock = create_clock(len(times), declared_rate, times)
    if isinstance(clock, ConstantRateClock):
        return clock.rate
    # Soft 3:2 pulldown displays evenly spaced film frames for two and three fields in turn.
    jitter = np.ptp(times - np.arange(len(times)) / float(_FILM_RATE))
    return _FILM_RATE if codec == "mpeg2video" and jitter < _MAX_PULLDOWN_JITTER else None
