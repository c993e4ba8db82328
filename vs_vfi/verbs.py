"""The filter functions. They differ only in their timeline and in which source frames may serve as references."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import vapoursynth as vs

from vs_vfi.arguments.errors import prefix_errors
from vs_vfi.arguments.numeric import (
    MAX_RATE_RATIO,
    Number,
    parse_factor,
    parse_frame_numbers,
    parse_frame_rate,
    parse_shutter,
)
from vs_vfi.clip.source import SourceClip
from vs_vfi.pipeline.frame_pair import CutPolicy
from vs_vfi.pipeline.graph import Graph
from vs_vfi.pipeline.reference_frames import UndamagedFrameSelector, create_selector
from vs_vfi.pipeline.sampler import Sampler
from vs_vfi.pipeline.scene_models import SceneModelMap, SceneModels
from vs_vfi.timing.clock import ConstantRateClock
from vs_vfi.timing.speed_ramp import SpeedRamp, SpeedSpec
from vs_vfi.timing.timecodes import Timecodes
from vs_vfi.timing.timeline import ConstantRateTimeline, FactorTimeline, Timeline
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.registry import DEFAULT_MODEL_NAME, ModelSpec


def interpolate(
    clip: vs.VideoNode,
    *,
    fps: Number | None = None,
    factor: Number | None = None,
    model: ModelSpec = DEFAULT_MODEL_NAME,
    scenes: SceneModels | None = None,
    cuts: Iterable[int] | None = None,
    sensitivity: Number = 1.0,
    timecodes: Timecodes | None = None,
    duplicates: bool | int = False,
    shutter: Number = 0,
) -> vs.VideoNode:
    """Change the frame rate of `clip` and keep its duration. Source frames on an output timestamp pass through.

    Args:
        fps: The output frame rate: 60, 59.94 or "60000/1001".
        factor: The output frame rate divided by the source's. 2 if `fps` is not given either.
        model: A model's name, such as "blocks" or "imnet", or an instance, such as `Blocks(cell=16)`.
        scenes: {(first, last): model} for inclusive ranges of source frames.
        cuts: The first frame of each scene. By default, cuts are read from the frame props, or else detected.
        sensitivity: Scales the scene change score: above 1, more cuts are detected; below 1, fewer.
        timecodes: Each source frame's timestamp: the path of a v2 timestamp file, or a list of seconds.
        duplicates: Replace duplicate frames by interpolation. An integer is the maximum run length to replace.
        shutter: The shutter angle for motion blur, in degrees: 360 is the duration of one output frame.
    """
    return create_interpolation_graph(
        clip,
        fps=fps,
        factor=factor,
        timecodes=timecodes,
        model=model,
        scenes=scenes,
        cuts=cuts,
        sensitivity=sensitivity,
        duplicates=duplicates,
        shutter=shutter,
    ).create_clip()


def retime(
    clip: vs.VideoNode,
    speed: SpeedSpec,
    *,
    fps: Number | None = None,
    model: ModelSpec = DEFAULT_MODEL_NAME,
    scenes: SceneModels | None = None,
    cuts: Iterable[int] | None = None,
    sensitivity: Number = 1.0,
    timecodes: Timecodes | None = None,
    duplicates: bool | int = False,
    shutter: Number = 0,
) -> vs.VideoNode:
    """Change the playback speed of `clip`. The other arguments are those of `interpolate`.

    Args:
        speed: A constant (0.25 gives four times the duration); {source frame: speed} for a ramp between keyframes;
            or {(first, last): speed} for inclusive ranges, with speed 1 elsewhere.
        fps: The output frame rate; by default the source's.
    """
    return create_retime_graph(
        clip,
        speed,
        fps=fps,
        timecodes=timecodes,
        model=model,
        scenes=scenes,
        cuts=cuts,
        sensitivity=sensitivity,
        duplicates=duplicates,
        shutter=shutter,
    ).create_clip()


def repair(
    clip: vs.VideoNode,
    frames: Iterable[int],
    *,
    model: ModelSpec = DEFAULT_MODEL_NAME,
    scenes: SceneModels | None = None,
    cuts: Iterable[int] | None = None,
    sensitivity: Number = 1.0,
    timecodes: Timecodes | None = None,
) -> vs.VideoNode:
    """Interpolate `frames` from the nearest undamaged frames of their scene. See `interpolate` for the rest."""
    with prefix_errors("repair"):
        source = SourceClip.from_clip(clip, timecodes)
        cut_policy = CutPolicy.from_arguments(cuts, sensitivity, source.length)
        damaged_frames = parse_frame_numbers("frames", frames, source.length)
        selector = UndamagedFrameSelector(damaged_frames, source.length, cut_policy)
        sampler = Sampler(SceneModelMap(model, scenes, source.length), cut_policy, selector)
        return Graph(source, FactorTimeline(source.length, Fraction(1), source.clock), sampler).create_clip()


def speed_ramp(
    clip: vs.VideoNode, speed: SpeedSpec, fps: Number | None = None, timecodes: Timecodes | None = None
) -> SpeedRamp:
    """Return the map between source and output seconds that `retime` uses, to synchronize audio and subtitles."""
    with prefix_errors("retime"):
        ramp = _create_speed_timeline(SourceClip.from_clip(clip, timecodes), speed, fps).ramp
    assert ramp
    return ramp


def create_interpolation_graph(
    clip: vs.VideoNode,
    *,
    fps: Number | None = None,
    factor: Number | None = None,
    timecodes: Timecodes | None = None,
    **options: Any,
) -> Graph:
    """Validate the arguments of `interpolate`. The result has the `timeline`, and `create_clip` gives the clip."""
    with prefix_errors("interpolate"):
        source = SourceClip.from_clip(clip, timecodes)
        return _create_graph(source, create_rate_timeline(source, fps, factor), **options)


def create_retime_graph(
    clip: vs.VideoNode,
    speed: SpeedSpec,
    *,
    fps: Number | None = None,
    timecodes: Timecodes | None = None,
    **options: Any,
) -> Graph:
    """Validate the arguments of `retime`. The result has the `timeline`, and `create_clip` gives the clip."""
    with prefix_errors("retime"):
        source = SourceClip.from_clip(clip, timecodes)
        return _create_graph(source, _create_speed_timeline(source, speed, fps), **options)


def _create_graph(
    source: SourceClip,
    timeline: Timeline,
    *,
    model: ModelSpec = DEFAULT_MODEL_NAME,
    scenes: SceneModels | None = None,
    cuts: Iterable[int] | None = None,
    sensitivity: Number = 1.0,
    duplicates: bool | int = False,
    shutter: Number = 0,
) -> Graph:
    sampler = Sampler(
        SceneModelMap(model, scenes, source.length),
        CutPolicy.from_arguments(cuts, sensitivity, source.length),
        create_selector(duplicates),
    )
    return Graph(source, timeline, sampler, parse_shutter(shutter))


def create_rate_timeline(source: SourceClip, fps: Number | None = None, factor: Number | None = None) -> Timeline:
    """Return the timeline for the `fps` or `factor` argument of `interpolate`."""
    if fps is None:
        ratio = parse_factor(2 if factor is None else factor)
        clock = source.clock if ratio.denominator == 1 else source.require_clock(f"factor={factor}")
        return FactorTimeline(source.length, ratio, clock)
    if factor is not None:
        raise InvalidArgumentError(f"fps={fps!r} and factor={factor!r} both set the frame rate. Drop one.")
    rate = parse_frame_rate(fps)
    timeline = ConstantRateTimeline(source.length, rate, source.require_clock(f"fps={fps}"))
    rate_ratio = timeline.clock.get_time(source.length) * rate / source.length
    if not Fraction(1, MAX_RATE_RATIO) <= rate_ratio <= MAX_RATE_RATIO:
        raise InvalidArgumentError(
            f"fps={fps} is {float(rate_ratio):g} times the clip's frame rate. Use a ratio from 1/{MAX_RATE_RATIO} to "
            f"{MAX_RATE_RATIO}, or correct the clip's frame rate with std.AssumeFPS."
        )
    return timeline


def _create_speed_timeline(source: SourceClip, speed: SpeedSpec, fps: Number | None) -> ConstantRateTimeline:
    clock = source.require_clock("a speed change")
    if fps is not None:
        rate = create_rate_timeline(source, fps).fps
    elif not (rate := clock.rate if isinstance(clock, ConstantRateClock) else source.clip.fps):
        raise InvalidArgumentError(
            "fps is required because the clip's frame rate is variable. Pass the output rate, for example fps=60."
        )
    return ConstantRateTimeline(source.length, rate, clock, SpeedRamp.from_arguments(speed, clock, source.length, rate))
