"""The mapping between input and output time, which keeps every stream in sync with the video."""

from dataclasses import dataclass
from fractions import Fraction

from vs_vfi.timing.speed_ramp import SpeedRamp


@dataclass(frozen=True)
class TimestampMap:
    """Source times are the input file's timestamps, in seconds; output times are the output file's."""

    source_start: Fraction  # the source time of the filter's first frame
    output_offset: Fraction  # its output time: negative if --start lies after it
    ramp: SpeedRamp | None = None
    video_start: Fraction = Fraction(0)  # the output time of the first frame that is written
    trims_start: bool = False  # whether packets before output time 0 are trimmed, not kept as audio priming
    end: Fraction | None = None  # the output time of --end

    def to_output_time(self, source_time: Fraction) -> Fraction:
        elapsed = source_time - self.source_start
        return self.output_offset + (self.ramp.output_time(elapsed) if self.ramp else elapsed)

    def to_source_time(self, output_time: Fraction) -> Fraction:
        elapsed = output_time - self.output_offset
        return self.source_start + (self.ramp.source_time(elapsed) if self.ramp else elapsed)

    def to_output_range(self, start: Fraction, end: Fraction) -> tuple[Fraction, Fraction] | None:
        """Return the output interval of source times `start` to `end`, clipped to the output; None if it is outside."""
        start, end = self.to_output_time(start), self.to_output_time(end)
        if (end <= 0 and start < 0) or self.is_past_end(start):
            return None
        return max(start, Fraction(0)), end if self.end is None else min(end, self.end)

    def is_past_end(self, output_time: Fraction) -> bool:
        return self.end is not None and output_time >= self.end
