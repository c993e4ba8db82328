"""The filter graph behind every filter function: from an output frame number to its frame."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial
from math import ceil, floor

import vapoursynth as vs

from vs_vfi.clip.core import core
from vs_vfi.clip.frames import allocate_frame, copy_frame
from vs_vfi.clip.source import SourceClip
from vs_vfi.nodes.dynamic import create_dynamic_clip
from vs_vfi.nodes.static import create_static_clip, supports_static_clip
from vs_vfi.pipeline.motion_blur import MotionBlur
from vs_vfi.pipeline.output_props import get_prop_updates
from vs_vfi.pipeline.request_context import GraphContext, RequestContext
from vs_vfi.pipeline.result_cache import ResultCache
from vs_vfi.pipeline.sampler import CopiedSample, Sampler
from vs_vfi.timing.timeline import Timeline

MPV_LOOKAHEAD = 4  # output frames: mpv fails a request that is behind its buffer
MAX_PHASE_COUNT = 16  # with a longer period, all output frames fetch the same offsets
HALF_FRAME = Fraction(1, 2)


class Graph:
    """An output frame depends on the source frames around its position, never on earlier requests."""

    def __init__(
        self, source: SourceClip, timeline: Timeline, sampler: Sampler, shutter: Fraction = Fraction(0)
    ) -> None:
        """`shutter` is the exposure time, as a fraction of an output frame's duration."""
        self.timeline, self.sampler, self.shutter = timeline, sampler, shutter
        thread_count = vs.core.num_threads
        self._lookahead = min(thread_count, MPV_LOOKAHEAD) if source.is_mpv else thread_count  # output frames
        self._constant_distance = self._get_prefetch_distance(timeline.step) if timeline.step else None
        # The requests in flight finish in any order, so the cache spans them twice, and the prefetched frames.
        mean_step = min(timeline.step or Fraction(source.length, timeline.length), Fraction(1))
        capacity = sampler.selector.window_size + ceil(2 * thread_count * mean_step) + 2
        self.context = GraphContext(
            source,
            ResultCache(capacity + self._get_prefetch_distance(mean_step)),
            relies_on_rate=timeline.relies_on_rate,
            needs_statistics=sampler.cut_policy.listed_cuts is None or sampler.selector.reads_pixels or shutter > 0,
        )

    def create_clip(self) -> vs.VideoNode:
        source, fps, step = self.context.source.clip, self.timeline.fps, self.timeline.step
        template = core.std.BlankClip(source, length=self.timeline.length, fpsnum=fps.numerator, fpsden=fps.denominator)
        may_retry = self.sampler.selector.reads_pixels or self.shutter > 0
        if step and not may_retry and not self.sampler.selector.replaces_frames:
            offsets_by_phase = self._get_offsets_by_phase(step)
            if supports_static_clip(source, step, max(map(max, offsets_by_phase))):
                cache_size = self.context.cache.capacity
                return create_static_clip(source, template, step, offsets_by_phase, self._render, cache_size=cache_size)
        return create_dynamic_clip(source, template, partial(FrameRequest, self), may_retry=may_retry)

    def _render(self, n: int, frames: Mapping[int, vs.VideoFrame]) -> vs.VideoFrame:
        return FrameRequest(self, n).render(frames)

    def _get_offsets_by_phase(self, step: Fraction) -> list[list[int]]:
        """Return the source frames of each output frame in a period, relative to the floor of its position."""

        def get_offsets(n: int) -> set[int]:
            position = n * step
            return {number - floor(position) for number in self.get_frame_numbers(n, position)}

        if step.denominator <= MAX_PHASE_COUNT:
            return [sorted(get_offsets(n)) for n in range(step.denominator)]
        return [sorted(get_offsets(0) | get_offsets(1))]  # frame 0 prefetches, and frame 1 is interpolated

    def get_frame_numbers(self, n: int, position: Fraction) -> list[int]:
        """Return the source frames that output frame `n` is known to need. Some may lie outside the clip."""
        numbers = list(self.sampler.selector.get_frame_range(position))
        if (prefetch_frame := self.get_prefetch_frame(n, position)) is not None:
            numbers.append(prefetch_frame + 2)  # in a sequential pass, earlier requests fetched the rest of its window
        return numbers

    def get_prefetch_frame(self, n: int, position: Fraction) -> int | None:
        """Return the first frame of the pair that output frame `n` analyzes ahead of its use, if there is one.

        At over twice the rate, most requests in flight would otherwise wait for the same analysis.
        """
        distance = self._constant_distance
        if distance is None:
            distance = self._get_prefetch_distance(self.timeline.get_position(n + 1) - position)
        if distance and floor(self.timeline.get_position(n - 1)) < floor(position):
            return floor(position) + distance
        return None

    def _get_prefetch_distance(self, step: Fraction) -> int:
        """Return how many source frames ahead to analyze at `step` source frames per output frame; 0 for none."""
        return ceil(self._lookahead * step) if self._lookahead > 1 and step < HALF_FRAME else 0


class FrameRequest:
    """The work for output frame `n`. `render` may be repeated after a `MissingFramesError`."""

    def __init__(self, graph: Graph, n: int) -> None:
        self._graph, self._n = graph, n
        self._context = RequestContext(graph.context)
        position = graph.timeline.get_position(n)
        # A timestamp within the clock's tolerance of the clip's end can map to a position past it.
        length = self._context.length
        self._position = position if floor(position) < length else length - Fraction(1, 1 << 20)
        self._prefetch_frame = graph.get_prefetch_frame(n, self._position)
        self._motion_blur = None
        if graph.shutter:
            start, end = (graph.timeline.get_position(n + side * graph.shutter / 2) for side in (-1, 1))
            self._motion_blur = MotionBlur(graph.sampler, start, self._position, end)

    def find_missing_frames(self) -> Sequence[int]:
        numbers = self._graph.get_frame_numbers(self._n, self._position)
        return self._context.find_missing_frames([number for number in numbers if 0 <= number < self._context.length])

    def render(self, frames: Mapping[int, vs.VideoFrame]) -> vs.VideoFrame:
        graph, context, position = self._graph, self._context, self._position
        context.add_frames(frames)
        if self._prefetch_frame is not None:
            self._prefetch_analysis(self._prefetch_frame)
            self._prefetch_frame = None
        blurred_sample = self._motion_blur.accumulate(context) if self._motion_blur else None
        sample = blurred_sample or graph.sampler.sample(context, position)
        source_frame = context.get_frame(sample.frame)
        updates = get_prop_updates(context.get_frame(floor(position)), graph.timeline, self._n, position, sample.method)
        if isinstance(sample, CopiedSample):
            return copy_frame(source_frame.frame, source_frame.props, updates)
        frame, picture = allocate_frame(source_frame.frame, source_frame.props | updates, source_frame.picture.format)
        sample.render(position, picture)
        return frame

    def _prefetch_analysis(self, frame: int) -> None:
        # After a seek, the frames before `frame + 2` are not cached, and the analysis would probably go unused.
        window = range(frame - 1, min(frame + 3, self._context.length))
        if frame + 1 in window and not self._context.find_missing_frames(window):
            self._graph.sampler.sample(self._context, frame + HALF_FRAME)
