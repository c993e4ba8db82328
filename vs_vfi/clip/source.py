"""The source clip, validated when the script is evaluated, and its frames, validated when they are fetched."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import vapoursynth as vs

from vs_vfi.clip.core import core
from vs_vfi.clip.frames import get_frame_duration, read_int, wrap_frame
from vs_vfi.timing.clock import TIMESTAMP_TOLERANCE, Clock, create_clock
from vs_vfi.timing.timecodes import Timecodes
from vs_vfi.timing.timeline import is_mpv_length
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.picture import Picture

MAX_DIMENSION = 16384


@dataclass(eq=False)
class SourceFrame:
    number: int
    frame: vs.VideoFrame
    props: dict[str, Any]  # a copy of `frame.props`
    duration: Fraction | None  # seconds

    @cached_property
    def picture(self) -> Picture:
        return wrap_frame(self.frame, self.props)

    def get_int_prop(self, name: str, default: int) -> int:
        return read_int(self.props, name, default)


@dataclass(frozen=True, eq=False)
class SourceClip:
    clip: vs.VideoNode
    clock: Clock | None
    has_timecodes: bool

    @classmethod
    def from_clip(cls, clip: vs.VideoNode, timecodes: Timecodes | None = None) -> Self:
        if not isinstance(clip, vs.VideoNode):
            raise InvalidArgumentError(f"clip is a {type(clip).__name__}. Pass a video clip.")
        if clip.format.color_family == vs.UNDEFINED or not clip.width:
            raise InvalidArgumentError(
                f"the clip's {'format' if clip.width else 'size'} varies. Make it constant first: "
                "clip.resize.Bicubic(width=..., height=..., format=...)."
            )
        if clip.format.sample_type == vs.INTEGER and clip.format.bits_per_sample > 16:
            raise InvalidArgumentError(
                f"the clip is {clip.format.name}. Convert it to integers of 8 to 16 bits, or to float."
            )
        if max(clip.width, clip.height) > MAX_DIMENSION:
            raise InvalidArgumentError(
                f"the clip is {clip.width}x{clip.height}, and the limit is {MAX_DIMENSION} a side. Crop or scale it."
            )
        if clip.gpu_resident:
            clip = core.std.GPUDownload(clip)
        return cls(clip, create_clock(clip.num_frames, clip.fps, timecodes), timecodes is not None)

    @cached_property
    def length(self) -> int:
        return self.clip.num_frames

    @property
    def is_mpv(self) -> bool:
        return is_mpv_length(self.length)

    def require_clock(self, setting: str) -> Clock:
        if self.clock is None:
            raise InvalidArgumentError(
                f"{setting} requires frame timestamps, because the clip's frame rate is variable. Pass timecodes=..., "
                "give the clip a rate with std.AssumeFPS, or use interpolate with an integer factor such as 2."
            )
        return self.clock

    def read_frame(self, number: int, frame: vs.VideoFrame, *, relies_on_rate: bool) -> SourceFrame:
        """Validate source frame `number`. With `relies_on_rate`, its duration must agree with the clock."""
        props = dict(frame.props)
        if field_order := read_int(props, "_FieldBased", 0):
            raise InvalidArgumentError(
                f"frame {number} is interlaced (_FieldBased={field_order}). Deinterlace it first; "
                "if the flag is wrong, override it with clip.std.SetFieldBased(0)."
            )
        stated_duration = get_frame_duration(frame, props)
        if self.clock is None or (stated_duration and not self.has_timecodes and not relies_on_rate):
            return SourceFrame(number, frame, props, stated_duration)
        duration = self.clock.get_frame_duration(number)
        # The last frame's duration affects no timestamp, and is often wrong in files.
        if (
            stated_duration
            and not self.has_timecodes
            and stated_duration != duration
            and abs(stated_duration - duration) > TIMESTAMP_TOLERANCE
            and number < self.length - 1
        ):
            raise InvalidArgumentError(
                f"frame {number} lasts {float(stated_duration) * 1000:.3f} ms, but the clip's rate of "
                f"{self.clip.fps} implies {float(duration) * 1000:.3f} ms, so the video would drift from its audio. "
                "Pass the timestamps as timecodes=..., or call std.AssumeFPS first if the frames are evenly spaced."
            )
        return SourceFrame(number, frame, props, duration)
