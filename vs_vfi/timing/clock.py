"""Source frame timestamps. A position is in source frames, and a time in seconds, both from the first frame."""

from bisect import bisect_right
from dataclasses import dataclass
from fractions import Fraction
from math import floor

import numpy as np
from numpy.typing import NDArray

from vs_vfi.arguments.numeric import MAX_DENOMINATOR
from vs_vfi.timing.timecodes import Timecodes, read_timecodes
from vs_vfi_models.errors import InvalidArgumentError

TIMESTAMP_TOLERANCE = 0.001001  # seconds: Matroska rounds timestamps to milliseconds


@dataclass(frozen=True)
class ConstantRateClock:
    rate: Fraction

    def get_time(self, position: Fraction | int) -> Fraction:
        return position / self.rate

    def get_position(self, time: Fraction, tolerance: float = 0) -> Fraction:
        return time * self.rate

    def get_frame_duration(self, frame: int) -> Fraction:
        return 1 / self.rate


@dataclass(frozen=True, eq=False)
class VariableRateClock:
    """Interpolates linearly between timestamps, and extrapolates with the first or last frame's duration."""

    times: NDArray[np.float64]  # (frame_count + 1,) seconds: each frame's start, then the last frame's end

    def get_time(self, position: Fraction | int) -> Fraction:
        frame = min(max(floor(position), 0), len(self.times) - 2)
        start = self._get_start_time(frame)
        return start if position == frame else start + (position - frame) * (self._get_start_time(frame + 1) - start)

    def get_position(self, time: Fraction, tolerance: float = 0) -> Fraction:
        """Return the position at `time`, snapped to a frame that starts within `tolerance` seconds of it."""
        seconds = float(time)
        frame = min(max(bisect_right(self.times, seconds + tolerance) - 1, 0), len(self.times) - 2)
        start, end = self.times[frame : frame + 2].tolist()
        return Fraction(frame if abs(seconds - start) <= tolerance else frame + (seconds - start) / (end - start))

    def get_frame_duration(self, frame: int) -> Fraction:
        return self.get_time(frame + 1) - self.get_time(frame)

    def _get_start_time(self, frame: int) -> Fraction:
        return Fraction(float(self.times[frame])).limit_denominator(MAX_DENOMINATOR)


type Clock = ConstantRateClock | VariableRateClock


def create_clock(length: int, rate: Fraction, timecodes: Timecodes | None) -> Clock | None:
    """Return the clock of a clip of `length` frames and stated `rate`; None if `rate` is 0 without `timecodes`."""
    if timecodes is None:
        return ConstantRateClock(rate) if rate else None
    times = np.array(read_timecodes(timecodes))
    if len(times) not in (length, length + 1):
        raise InvalidArgumentError(
            f"timecodes has {len(times)} times, and the clip has {length} frames. "
            "Pass one timestamp per frame, and trim the clip and the timestamps to the same range."
        )
    if len(times) == 1:
        return ConstantRateClock(rate) if rate else None
    times -= times[0]
    if constant_rate := _detect_constant_rate(times[: max(length, 2)], rate):
        has_regular_end = len(times) == length or abs(times[-1] - length / constant_rate) <= TIMESTAMP_TOLERANCE
        if has_regular_end:
            return ConstantRateClock(constant_rate)
    return VariableRateClock(times if len(times) > length else np.append(times, 2 * times[-1] - times[-2]))


def _detect_constant_rate(times: NDArray[np.float64], stated_rate: Fraction) -> Fraction | None:
    """Return the constant rate that explains `times` within TIMESTAMP_TOLERANCE, or None."""
    mean_rate = (len(times) - 1) / float(times[-1])
    standard_rates = {Fraction(round(mean_rate)), Fraction(round(mean_rate * 1.001) * 1000, 1001)}
    frames = np.arange(len(times))

    def compute_timing_error(rate: Fraction) -> float:
        return float(np.ptp(times - frames / float(rate)))

    candidates = sorted(filter(None, standard_rates), key=compute_timing_error)
    # A nonstandard stated rate is often just the mean of rounded timestamps, so it is tried last.
    candidates.insert(0 if stated_rate in standard_rates else len(candidates), stated_rate)
    for rate in candidates:
        if rate and compute_timing_error(rate) <= min(TIMESTAMP_TOLERANCE, float(1 / rate) / 4):
            return rate
    return None
