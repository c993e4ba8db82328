"""Motion blur: the mean of the subframes during the exposure, within one scene."""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor

from vs_vfi.clip.source import SourceFrame
from vs_vfi.pipeline.request_context import RequestContext
from vs_vfi.pipeline.sampler import CopiedSample, InterpolatedSample, Sampler
from vs_vfi_models.color.accumulator import LinearLightAccumulator
from vs_vfi_models.picture import H273_UNSPECIFIED, Picture

POSITION_EPSILON = Fraction(1, 1 << 30)
MAX_SUBFRAME_COUNT = 128  # per output frame; below this count, subframes are about a pixel of motion apart
MIN_SUBFRAME_COUNT = 4  # per interval, where MAX_SUBFRAME_COUNT applies
MIN_DISPLACEMENT = 24  # pixels per interval: the thumbnail search misses small, fast objects


@dataclass(frozen=True, eq=False)
class BlurredSample:
    frame: int  # the source of the props
    accumulator: LinearLightAccumulator
    method = "shutter"

    def render(self, position: Fraction, out: Picture) -> None:
        self.accumulator.write_mean(out)


class MotionBlur:
    """The exposure of one output frame at the source position `center`, from position `start` to `end`."""

    def __init__(self, sampler: Sampler, start: Fraction, center: Fraction, end: Fraction) -> None:
        self._sampler, self._center, self._end = sampler, center, end
        self._duration = end - start
        self._position = max(start, Fraction(0))  # up to which the exposure has been accumulated
        self._accumulator = LinearLightAccumulator()
        self._has_motion = False

    def accumulate(self, context: RequestContext) -> BlurredSample | None:
        """Return the blurred sample, or None if nothing moves. After a `MissingFramesError`, call it again to resume.

        It processes one interval at a time, so memory does not depend on the exposure's duration.
        """
        if self._sampler.scene_models.is_held(floor(self._center)):
            return None
        exposure_end = min(self._end, Fraction(context.length))
        while self._position < exposure_end:
            sample = self._sampler.sample(context, self._position + POSITION_EPSILON)
            interval_end = min(Fraction(sample.end_position), exposure_end)
            ends_scene = isinstance(sample, CopiedSample) and sample.method != "still"
            if ends_scene and interval_end <= self._center:
                self._accumulator, self._has_motion = LinearLightAccumulator(), False
                self._position = interval_end
            else:
                self._add_interval(sample, context.get_frame(sample.frame), self._position, interval_end)
                self._position = exposure_end if ends_scene else interval_end
            context.release_frames_before(floor(self._position) - self._sampler.selector.window_size // 2)
        return BlurredSample(floor(self._center), self._accumulator) if self._has_motion else None

    def _add_interval(
        self, sample: CopiedSample | InterpolatedSample, frame: SourceFrame, start: Fraction, end: Fraction
    ) -> None:
        transfer = frame.get_int_prop("_Transfer", H273_UNSPECIFIED)
        weight = float((end - start) / self._duration)
        if isinstance(sample, CopiedSample):
            self._accumulator.add(frame.picture, transfer, weight)
            return
        self._has_motion = True
        statistics = sample.interval.pair.statistics
        assert statistics
        max_displacement = max(statistics.max_displacement, MIN_DISPLACEMENT)
        displacement = max_displacement * float(end - start) / sample.interval.frame_count
        subframe_count = min(ceil(displacement), max(ceil(MAX_SUBFRAME_COUNT * weight), MIN_SUBFRAME_COUNT))
        subframe = frame.picture.blank()
        for index in range(subframe_count):
            sample.render(start + (end - start) * Fraction(2 * index + 1, 2 * subframe_count), subframe)
            self._accumulator.add(subframe, transfer, weight / subframe_count)
