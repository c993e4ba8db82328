"""--start and --end. They apply after the filter, so that the frames equal those of an untrimmed run."""

from fractions import Fraction
from math import ceil, floor

import vapoursynth as vs

from vs_vfi.cli.input.video import InputVideo, TimeRange
from vs_vfi.cli.streams.timestamp_map import TimestampMap
from vs_vfi.timing.speed_ramp import SpeedRamp

# Seconds by which the first frame, and the audio with it, may follow --start. Otherwise the previous frame is included.
_MAX_START_DELAY = Fraction(1, 100)


def trim_clip(
    clip: vs.VideoNode, video: InputVideo, ramp: SpeedRamp | None, time_range: TimeRange | None
) -> tuple[vs.VideoNode, TimestampMap]:
    """Return the frames of `clip`, the filtered `video`, that lie in `time_range`, and the map of their times."""
    to_clip_time = TimestampMap(video.start, Fraction(0), ramp).to_output_time  # seconds from the first frame of `clip`
    if time_range is None:
        offset = -to_clip_time(video.origin)
        return clip, TimestampMap(video.start, offset, ramp, video_start=offset)
    clock, factor = video.clock, Fraction(clip.num_frames, video.clip.num_frames)
    if clock is None:
        raise ValueError(
            "--start and --end require timestamps, because the script has a variable frame rate. Pass --timecodes."
        )

    def get_position(time: Fraction) -> Fraction:
        return time * clip.fps if clip.fps else clock.get_position(time) * factor

    def get_time(index: int) -> Fraction:
        return index / clip.fps if clip.fps else clock.get_time(index / factor)

    start = to_clip_time(video.origin + time_range.start)
    end = None if time_range.end is None else to_clip_time(video.origin + time_range.end)
    tolerance = Fraction(1, 2 if clip.fps else 8)  # frames; at a variable rate, half a frame may be long
    start_index = max(floor(get_position(start) + tolerance), 0)
    if start_index > 0 and get_time(start_index) - start > _MAX_START_DELAY:
        start_index -= 1
    end_index = clip.num_frames if end is None else min(ceil(get_position(end) - tolerance), clip.num_frames)
    if start_index >= end_index:
        if end is not None and end <= 0:
            cause = f"The video starts at {float(video.get_time(0)):.3f} s: pass a later --end."
        elif start_index >= clip.num_frames:
            cause = f"The video ends at {float(video.get_time(video.clip.num_frames)):.3f} s: pass an earlier --start."
        else:
            cause = "The range is shorter than one frame."
        raise ValueError(f"no frames lie between --start and --end. {cause}")
    offset = -get_time(start_index) if start >= 0 else -start
    return clip[start_index:end_index], TimestampMap(
        video.start,
        offset,
        ramp,
        video_start=offset + get_time(start_index),
        trims_start=time_range.start > 0,
        end=None if end is None else offset + max(get_time(end_index), end),
    )
