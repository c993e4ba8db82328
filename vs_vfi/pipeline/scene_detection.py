"""The cut decision for every frame of a clip, and the list of its scenes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import vapoursynth as vs

from vs_vfi.arguments.numeric import Number
from vs_vfi.clip.source import SourceClip
from vs_vfi.nodes.static import create_static_clip
from vs_vfi.pipeline.frame_pair import CutPolicy, FramePair
from vs_vfi.pipeline.request_context import GraphContext, RequestContext
from vs_vfi.pipeline.result_cache import ResultCache
from vs_vfi.timing.timecodes import Timecodes

DIFFICULTY_LEVELS = (("easy", 0.06), ("moderate", 0.13), ("hard", np.inf))  # upper bounds on `residual_ratio`


@dataclass(frozen=True)
class DetectedScene:
    first: int
    last: int
    time_range: tuple[float, float] | None  # start and end, in seconds; None if the clip has no clock
    mean_displacement: float  # pixels per frame
    residual_ratio: float  # the fraction of the texture that coarse motion compensation does not explain

    @property
    def difficulty(self) -> str:
        return next(name for name, limit in DIFFICULTY_LEVELS if self.residual_ratio < limit)


class CutDecision(NamedTuple):
    pair: FramePair
    neighbors: list[FramePair]
    is_cut: bool


def map_cut_decisions(
    source: SourceClip,
    cut_policy: CutPolicy,
    template: vs.VideoNode,
    callback: Callable[[int, RequestContext, CutDecision | None], vs.VideoFrame],
) -> vs.VideoNode:
    """Return a clip like `template` whose frame n comes from `callback`, given the decision for frames n and n + 1.

    The decision is that of the filter functions, and None for the last frame.
    """
    offsets = range(-1, 3)
    cache = ResultCache(len(offsets) + 2 * vs.core.num_threads)
    graph_context = GraphContext(source, cache, relies_on_rate=False, needs_statistics=True)

    def render(n: int, frames: Mapping[int, vs.VideoFrame]) -> vs.VideoFrame:
        context = RequestContext(graph_context)
        context.add_frames(frames)
        if n + 1 == source.length:
            return callback(n, context, None)
        neighbors = context.get_pairs(list(pairwise(frames)))
        pair = neighbors.pop(1 if n else 0)
        return callback(n, context, CutDecision(pair, neighbors, cut_policy.crosses_cut(pair, *neighbors)))

    return create_static_clip(source.clip, template, Fraction(1), [offsets], render, cache_size=cache.capacity)


def detect_scenes(
    clip: vs.VideoNode,
    *,
    sensitivity: Number = 1.0,
    timecodes: Timecodes | None = None,
    progress: Callable[[int], object] | None = None,
) -> list[DetectedScene]:
    """Fetch every frame and return the scenes. `progress` receives the frame count so far. Not for callbacks."""
    source = SourceClip.from_clip(clip, timecodes)
    cut_policy = CutPolicy.from_arguments(None, sensitivity, source.length)
    ends_scene, statistics = np.ones(source.length, bool), np.zeros((source.length, 2))

    def record_decision(n: int, context: RequestContext, decision: CutDecision | None) -> vs.VideoFrame:
        if decision:
            assert decision.pair.statistics
            ends_scene[n] = decision.is_cut
            statistics[n] = decision.pair.statistics.mean_displacement, decision.pair.statistics.residual_ratio
        return context.get_frame(n).frame

    analyzed_clip = map_cut_decisions(source, cut_policy, source.clip, record_decision)
    for frame_count, _ in enumerate(analyzed_clip.frames(close=True), 1):
        if progress:
            progress(frame_count)

    clock, scenes = source.clock, []
    for first, end in pairwise([0, *(np.flatnonzero(ends_scene) + 1).tolist()]):
        displacement, residual_ratio = (statistics[first : end - 1].sum(0) / max(end - 1 - first, 1)).tolist()
        time_range = (float(clock.get_time(first)), float(clock.get_time(end))) if clock else None
        scenes.append(DetectedScene(first, end - 1, time_range, displacement, residual_ratio))
    return scenes
