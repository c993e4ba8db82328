"""The map between source time and output time for the `speed` argument."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby, pairwise
from math import expm1, log1p
from typing import NamedTuple, Self

from vs_vfi.arguments.frame_ranges import FrameRangeMap
from vs_vfi.arguments.numeric import Number, parse_frame_number, parse_speed
from vs_vfi.timing.clock import Clock
from vs_vfi_models.errors import InvalidArgumentError

type SpeedSpec = Number | Mapping[int, Number] | Mapping[tuple[int, int], Number]

MIN_FRAMES_TO_ALIGN = 8  # output frames: adding or removing half a frame changes their speed by at most 6%
MAX_TIME_DENOMINATOR = 1 << 40  # without rounding, the denominators of summed times grow with the segment count


class _Keyframe(NamedTuple):
    time: Fraction  # source seconds
    speed: Fraction


@dataclass(frozen=True)
class RampSegment:
    """From `source_start` and `output_start` seconds on, the speed is `speed` plus `slope` per source second."""

    source_start: Fraction
    output_start: Fraction
    speed: Fraction
    slope: Fraction = Fraction(0)

    def get_output_time(self, source_time: Fraction) -> Fraction:
        elapsed = (source_time - self.source_start) / self.speed
        return self.output_start + (Fraction(log1p(self.slope * elapsed) / self.slope) if self.slope else elapsed)

    def get_source_time(self, output_time: Fraction) -> Fraction:
        elapsed = output_time - self.output_start
        return self.source_start + self.speed * (
            Fraction(expm1(self.slope * elapsed) / self.slope) if self.slope else elapsed
        )


@dataclass(frozen=True)
class SpeedRamp:
    """Times are seconds from the first frame. The first and last speeds extend beyond the clip's ends."""

    segments: list[RampSegment]

    @classmethod
    def from_arguments(cls, speed: SpeedSpec, clock: Clock, length: int, fps: Fraction) -> Self:
        """Parse the `speed` argument, for a source of `length` frames and an output rate of `fps`."""
        keyframes = [_Keyframe(clock.get_time(frame), value) for frame, value in _parse_keyframes(speed, length)]
        first, last = _Keyframe(Fraction(0), keyframes[0].speed), keyframes[-1]
        intervals = [(start, end) for start, end in pairwise([first, *keyframes]) if end.time > start.time]
        intervals.append((last, _Keyframe(last.time + 1, last.speed)))
        segments = [RampSegment(Fraction(0), Fraction(0), first.speed)]  # for negative times
        output_start = Fraction(0)
        for is_unit_speed, group in groupby(
            intervals, key=lambda interval: interval[0].speed == interval[1].speed == 1
        ):
            run = list(group)
            run_segments, output_end = _build_segments(run, output_start, Fraction(1))
            duration = output_end - output_start
            if not is_unit_speed and run[-1] is not intervals[-1] and duration * fps >= MIN_FRAMES_TO_ALIGN:
                # Make the delay at which speed 1 resumes an integer frame count, so that source frames pass through.
                source_end = run[-1][1].time
                output_end = source_end + round((output_end - source_end) * fps) / fps
                run_segments, _ = _build_segments(run, output_start, duration / (output_end - output_start))
            segments += run_segments
            output_start = output_end
        return cls(segments)

    @property
    def constant_speed(self) -> Fraction | None:
        """The speed, if one segment covers all times from 0 on."""
        return self.segments[-1].speed if self.segments[-1].source_start == 0 else None

    def output_time(self, source: Fraction | float) -> Fraction:
        """Return the output time, in seconds, of the source time `source`."""
        index = bisect_right(self.segments, source, lo=1, key=lambda segment: segment.source_start) - 1
        return self.segments[index].get_output_time(Fraction(source))

    def source_time(self, output: Fraction | float) -> Fraction:
        """Return the source time, in seconds, of the output time `output`."""
        index = bisect_right(self.segments, output, lo=1, key=lambda segment: segment.output_start) - 1
        return self.segments[index].get_source_time(Fraction(output))


def _build_segments(
    intervals: list[tuple[_Keyframe, _Keyframe]], output_time: Fraction, speed_scale: Fraction
) -> tuple[list[RampSegment], Fraction]:
    """Return consecutive segments from `output_time`, with speeds times `speed_scale`, and their output end time."""
    segments = []
    for start, end in intervals:
        slope = (end.speed - start.speed) * speed_scale / (end.time - start.time)
        segments.append(RampSegment(start.time, output_time, start.speed * speed_scale, slope))
        output_time = segments[-1].get_output_time(end.time)
        if output_time.denominator > MAX_TIME_DENOMINATOR:
            output_time = Fraction(round(output_time * MAX_TIME_DENOMINATOR), MAX_TIME_DENOMINATOR)
    return segments, output_time


def _parse_keyframes(speed: SpeedSpec, length: int) -> list[tuple[int, Fraction]]:
    """Return (source frame, speed) in frame order. Two entries for one frame are a step change."""
    if not isinstance(speed, Mapping):
        return [(0, parse_speed(speed))]
    if not speed:
        raise InvalidArgumentError(
            "speed={} has no keys. Use a number, {frame: speed} for a ramp, or {(first, last): speed}."
        )
    if not any(isinstance(key, tuple) for key in speed):
        return sorted(
            (parse_frame_number("speed", key, length + 1), parse_speed(value)) for key, value in speed.items()
        )
    unit_speed = Fraction(1)
    keyframes: list[tuple[int, Fraction]] = []
    for first, last, value in FrameRangeMap.from_mapping("speed", speed, length, parse_speed, unit_speed).ranges:
        if first > 0:
            keyframes.append((first, unit_speed))
        keyframes += [(first, value), (last + 1, value)]
        if last + 1 < length:
            keyframes.append((last + 1, unit_speed))
    return keyframes
