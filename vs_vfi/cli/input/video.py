"""The opened input, from a video file or a script."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import vapoursynth as vs

from vs_vfi.timing.clock import Clock, create_clock


class TimeRange(NamedTuple):
    """--start and --end, in seconds from the input's origin."""

    start: Fraction = Fraction(0)
    end: Fraction | None = None


@dataclass(frozen=True)
class InputVideo:
    """`origin` and `start` are timestamps, in seconds, of the file that holds the other streams."""

    clip: vs.VideoNode
    origin: Fraction = Fraction(0)  # the timestamp that a player shows as 0:00
    start: Fraction = Fraction(0)  # the timestamp of the clip's first frame
    timecodes: list[float] | None = None  # each frame's time after `start`, if the frame rate is variable
    display_matrix: tuple[int, ...] | None = None  # a rotation or flip that has not been applied
    codec: str = ""
    notes: list[str] = field(default_factory=list)  # what the input has and the clip lacks
    side_data: Mapping[str, bytes] = field(default_factory=dict)  # ICC profile, projection and stereo layout

    @cached_property
    def clock(self) -> Clock | None:
        """None if the frame rate is variable and there are no timecodes."""
        return create_clock(self.clip.num_frames, self.clip.fps, self.timecodes)

    def get_position(self, time: Fraction) -> Fraction:
        """Return the frame position, at least 0, at `time` seconds from `origin`. It requires `clock`."""
        assert self.clock
        return self.clock.get_position(max(self.origin + time - self.start, Fraction(0)))

    def get_time(self, position: int) -> Fraction:
        """Return the seconds from `origin` to frame `position`. It requires `clock`."""
        assert self.clock
        return self.start - self.origin + self.clock.get_time(position)
