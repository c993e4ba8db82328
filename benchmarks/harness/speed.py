"""New frames per second through a VapourSynth graph whose source frames are in memory."""

import gc
import time
from fractions import Fraction
from math import ceil
from typing import Any

from benchmarks.harness.baselines import Interpolator
from vs_vfi.clip.core import core


def calibrate_frame_count(
    interpolator: Interpolator, input_clip: Any, factor: Fraction, max_frame_count: int, max_seconds: float
) -> int:
    """Warm `interpolator` up, and return how many new frames it renders in `max_seconds`, up to `max_frame_count`."""
    min_frame_count = min(max(core.num_threads, ceil(factor) - 1), max_frame_count)
    fps = measure_fps(interpolator, input_clip, factor, min_frame_count)
    if fps * max_seconds < max_frame_count:  # the first timing may include compilation
        fps = measure_fps(interpolator, input_clip, factor, min_frame_count)
    return max(min(int(fps * max_seconds), max_frame_count), min_frame_count)


def measure_fps(interpolator: Interpolator, input_clip: Any, factor: Fraction, frame_count: int) -> float:
    """Return new frames per second over at least `frame_count` new frames. Every output frame is read, in order.

    The graph is new, so nothing is cached. `input_clip` plays forward and backward in turn, so it has no cut.
    """
    gc.collect()
    # Keeps the next collection short: after a long one, a virtual machine may run all workers on one core for a while.
    gc.freeze()
    new_frames_per_cycle, last_index = factor.numerator - 1, len(input_clip) - 1
    cycle_count = ceil(frame_count / new_frames_per_cycle)
    indices = (last_index - abs(n % (2 * last_index) - last_index) for n in range(cycle_count * factor.denominator + 1))
    output: Any = interpolator(core.std.Splice([input_clip[index] for index in indices]), factor)
    start_time = time.perf_counter()
    for _ in output[: cycle_count * factor.numerator].frames(close=True):
        pass
    return cycle_count * new_frames_per_cycle / (time.perf_counter() - start_time)
