"""The map from output frame numbers to source positions and durations."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import floor

from vs_vfi.timing.clock import TIMESTAMP_TOLERANCE, Clock, ConstantRateClock
from vs_vfi.timing.speed_ramp import SpeedRamp
from vs_vfi_models.errors import InvalidArgumentError

MAX_FRAME_COUNT = 2**31 - 1  # VapourSynth counts frames in 32 bits
MPV_LENGTH = MAX_FRAME_COUNT // 16  # the placeholder length of mpv's clip


def is_mpv_length(source_length: int) -> bool:
    return source_length == MPV_LENGTH


@dataclass(frozen=True)
class Timeline(ABC):
    source_length: int

    def __post_init__(self) -> None:
        if self._get_unclamped_length() >= MAX_FRAME_COUNT + 1 and not is_mpv_length(self.source_length):
            raise InvalidArgumentError(
                f"the result would have {floor(self._get_unclamped_length()):,} frames, and a clip can have "
                f"{MAX_FRAME_COUNT:,}. Trim the clip, or lower the output frame rate."
            )

    @cached_property
    def length(self) -> int:
        return min(max(floor(self._get_unclamped_length() + Fraction(1, 2)), 1), MAX_FRAME_COUNT)

    @abstractmethod
    def _get_unclamped_length(self) -> Fraction: ...

    @property
    @abstractmethod
    def fps(self) -> Fraction:
        """The output frame rate; 0 if it is variable."""

    @property
    @abstractmethod
    def step(self) -> Fraction | None:
        """Source frames per output frame, if every position is exactly `n * step`."""

    @abstractmethod
    def get_position(self, n: Fraction | int) -> Fraction:
        """Return the source position of output frame `n`, which may be fractional or outside the clip."""

    @abstractmethod
    def get_duration(self, n: int, source_duration: Fraction | None) -> Fraction | None:
        """Return the seconds of output frame `n`, which starts in a source frame of `source_duration` seconds."""

    @property
    def ramp(self) -> SpeedRamp | None:
        """The map between source and output time; None if they are equal."""
        return None

    @property
    def relies_on_rate(self) -> bool:
        """Whether positions are wrong if the source's frame durations contradict the clock."""
        return True


@dataclass(frozen=True)
class FactorTimeline(Timeline):
    """Each source frame becomes `factor` frames of equal duration. An integer factor needs no clock."""

    factor: Fraction
    clock: Clock | None

    def _get_unclamped_length(self) -> Fraction:
        return self.source_length * self.factor

    @property
    def fps(self) -> Fraction:
        return self.clock.rate * self.factor if isinstance(self.clock, ConstantRateClock) else Fraction(0)

    @cached_property
    def step(self) -> Fraction:
        return 1 / self.factor

    def get_position(self, n: Fraction | int) -> Fraction:
        return self.step * n

    def get_duration(self, n: int, source_duration: Fraction | None) -> Fraction | None:
        if self.clock and self.relies_on_rate:
            return self.clock.get_time(self.get_position(n + 1)) - self.clock.get_time(self.get_position(n))
        return source_duration and source_duration * self.step

    @property
    def relies_on_rate(self) -> bool:
        return self.factor.denominator > 1


@dataclass(frozen=True)
class ConstantRateTimeline(Timeline):
    """Output frames at a constant `rate`, mapped through an optional speed ramp and the source's clock."""

    rate: Fraction
    clock: Clock
    speed_ramp: SpeedRamp | None = None

    @property
    def ramp(self) -> SpeedRamp | None:
        return self.speed_ramp

    def _get_unclamped_length(self) -> Fraction:
        end = self.clock.get_time(self.source_length)
        return (self.ramp.output_time(end) if self.ramp else end) * self.rate

    @property
    def fps(self) -> Fraction:
        return self.rate

    @cached_property
    def step(self) -> Fraction | None:
        speed = self.ramp.constant_speed if self.ramp else 1
        return speed * self.clock.rate / self.rate if speed and isinstance(self.clock, ConstantRateClock) else None

    def get_position(self, n: Fraction | int) -> Fraction:
        if self.step:
            return self.step * n
        time = self._get_source_time(n)
        if isinstance(self.clock, ConstantRateClock):
            return self.clock.get_position(time)
        # Snap to rounded timestamps so that frames pass through, but by at most 1/12 of an output frame.
        return self.clock.get_position(
            time, tolerance=min(TIMESTAMP_TOLERANCE, float(self._get_source_time(n + 1) - time) / 12)
        )

    def _get_source_time(self, n: Fraction | int) -> Fraction:
        return self.ramp.source_time(n / self.rate) if self.ramp else n / self.rate

    def get_duration(self, n: int, source_duration: Fraction | None) -> Fraction:
        return 1 / self.rate
