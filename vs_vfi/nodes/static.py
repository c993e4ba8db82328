"""Nodes that are built once, for output frames whose source frames follow a periodic pattern.

Native filters select the source frames, so an output frame costs one Python callback and no node creation.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from math import ceil

import vapoursynth as vs

from vs_vfi.clip.core import core
from vs_vfi.clip.frames import create_dummy_clip
from vs_vfi.timing.timeline import MAX_FRAME_COUNT

MAX_PERIOD = 4096  # output frames; SelectEvery takes one offset for each. 24000/1001 to 144 fps has a period of 3003.

type RenderCallback = Callable[[int, Mapping[int, vs.VideoFrame]], vs.VideoFrame]
"""Takes an output frame number, and source frames by their numbers."""


def supports_static_clip(source: vs.VideoNode, step: Fraction, max_offset: int) -> bool:
    """Whether `create_static_clip` can represent `step`, and its intermediate clips fit in 32-bit frame numbers."""
    padded_length = source.num_frames + max_offset + 2
    return (
        step.denominator <= MAX_PERIOD
        and max(step.numerator, padded_length, ceil(padded_length / step)) <= MAX_FRAME_COUNT
    )


def create_static_clip(
    source: vs.VideoNode,
    template: vs.VideoNode,
    step: Fraction,
    offsets_by_phase: Sequence[Sequence[int]],
    render: RenderCallback,
    *,
    cache_size: int,
) -> vs.VideoNode:
    """Return a clip with the format, length and rate of `template`, whose frame n is `render(n, frames)`.

    `frames` holds source frame `floor(n * step) + offset`, if it exists, for each offset in
    `offsets_by_phase[n % len(offsets_by_phase)]`. The minimum offset is -1.

    The core caches `cache_size` source frames or more, while memory allows. For each to be fetched only once, that
    must span all requests in flight.
    """
    all_offsets = set().union(*offsets_by_phase)
    dummy = create_dummy_clip()
    padded = core.std.Splice([dummy, source, dummy * (max(all_offsets) + 1)], mismatch=True)
    core.std.SetVideoCache(padded, mode=1, maxsize=cache_size)
    inputs = {offset: _resample(core.std.Trim(padded, offset + 1), step) for offset in all_offsets}
    length, (numerator, denominator) = source.num_frames, step.as_integer_ratio()

    def call_render(offsets: Sequence[int], n: int, f: vs.VideoFrame | list[vs.VideoFrame]) -> vs.VideoFrame:
        base = n * numerator // denominator
        frames = zip(offsets, f if isinstance(f, list) else [f], strict=True)
        return render(n, {base + offset: frame for offset, frame in frames if 0 <= base + offset < length})

    phases = [([inputs[offset] for offset in offsets], partial(call_render, offsets)) for offsets in offsets_by_phase]
    return _create_node_pool(template, phases)


def _resample(clip: vs.VideoNode, step: Fraction) -> vs.VideoNode:
    """Return a clip whose frame n is frame `floor(n * step)` of `clip`."""
    if step == 1:
        return clip
    numerator, denominator = step.as_integer_ratio()
    period_count = 2 if numerator == 1 else 1  # SelectEvery rejects cycle=1
    offsets = [n * numerator // denominator for n in range(period_count * denominator)]
    resampled: vs.VideoNode = core.std.SelectEvery(clip, period_count * numerator, offsets, modify_duration=False)
    core.std.SetVideoCache(resampled, mode=0)  # each frame is requested once
    return resampled


def _create_node_pool(
    template: vs.VideoNode, phases: Sequence[tuple[list[vs.VideoNode], Callable[..., vs.VideoFrame]]]
) -> vs.VideoNode:
    """Return `ModifyFrame(template, *phases[n % len(phases)])` for each frame n, with concurrent callbacks.

    One ModifyFrame node runs one callback at a time, so consecutive frames are routed to different nodes.
    """
    thread_count = max(vs.core.num_threads, os.cpu_count() or 1)  # a script may set num_threads later
    # Odd, so that a consumer with a stride of 2, 4 or 8 frames still reaches many nodes.
    nodes_per_phase = ceil(2 * thread_count / len(phases)) | 1
    pool_size = nodes_per_phase * len(phases)
    select_every, modify_frame = core.std.SelectEvery, core.std.ModifyFrame  # a lookup costs more than a call
    nodes = [
        select_every(modify_frame(template, *phases[index % len(phases)]), pool_size, index, modify_duration=False)
        for index in range(min(pool_size, template.num_frames))
    ]
    pool: vs.VideoNode = core.std.Interleave(nodes, modify_duration=False)
    return pool
