"""The filter's CPU time per 64x64 source frame, in microseconds and in identity `ModifyFrame` callbacks.

At this size, most of the time goes to Python and to the scheduling of nodes. The "graph only" row has a model that
does nothing, and no scene change detection.
"""

import gc
import time
from collections.abc import Callable
from fractions import Fraction
from statistics import fmean
from typing import Annotated, Any

import numpy as np
import typer
import vapoursynth as vs

from benchmarks.harness.tables import ResultTable
from vs_vfi import Blocks, interpolate, repair, retime
from vs_vfi.clip.core import core
from vs_vfi_models.model import Model, Span
from vs_vfi_models.picture import Picture


class NullModel(Model[None, None]):
    name = "null"
    curves_paths = True

    def prepare(self, picture: Picture) -> None:
        pass

    def analyse(self, first: None, second: None) -> None:
        pass

    def render(self, span: Span[None, None], t: float, out: Picture) -> None:
        pass


SIZE = 64
UNIQUE_FRAME_COUNT = 32
MODEL = Blocks(cell=16, device="cpu")
BASELINE = "identity callback"
FILTERS: dict[str, Callable[[Any], vs.VideoNode]] = {
    BASELINE: lambda clip: clip.std.ModifyFrame(clip, lambda n, f: f),
    "factor=1, pass-through": lambda clip: interpolate(clip, factor=1, model=MODEL),
    "factor=2, graph only": lambda clip: interpolate(clip, model=NullModel(), cuts=[]),
    "factor=2": lambda clip: interpolate(clip, model=MODEL),
    "fps=60": lambda clip: interpolate(clip, fps=60, model=MODEL),
    "speed ramp": lambda clip: retime(clip, {0: 0.6, len(clip): 0.4}, model=MODEL),
    "duplicates=True": lambda clip: interpolate(clip, duplicates=True, model=MODEL),
    "repair": lambda clip: repair(clip, range(5, len(clip), 10), model=MODEL),
}


def create_source(frame_count: int) -> vs.VideoNode:
    """Return a looping pan at 24000/1001 fps, which the core serves from its cache."""
    texture = np.random.default_rng(0).integers(16, 235, (SIZE // 4, SIZE // 4), np.uint8).repeat(4, 0).repeat(4, 1)
    rate = Fraction(24000, 1001)
    blank = core.std.BlankClip(None, SIZE, SIZE, vs.YUV420P8, UNIQUE_FRAME_COUNT, rate.numerator, rate.denominator)

    def draw_frame(n: int, f: vs.VideoFrame) -> vs.VideoFrame:
        frame = f.copy()
        np.asarray(frame[0])[:] = np.roll(texture, n * SIZE // UNIQUE_FRAME_COUNT, 1)
        return frame

    clip = blank.std.ModifyFrame(blank, draw_frame)
    clip.std.SetVideoCache(mode=1, fixedsize=1, maxsize=UNIQUE_FRAME_COUNT + 1)
    looped: vs.VideoNode = (clip * (frame_count // UNIQUE_FRAME_COUNT + 1))[:frame_count]
    return looped


def measure_microseconds(apply_filter: Callable[[Any], vs.VideoNode], frame_count: int) -> float:
    """Return the process's CPU time per source frame, including the consumer's cost for each output frame."""
    clip = apply_filter(create_source(frame_count))
    start = time.process_time()
    for _ in clip.frames(close=True):
        pass
    return (time.process_time() - start) / frame_count * 1e6


def main(
    frames: Annotated[int, typer.Option(min=16, help="Source frames per run.")] = 2000,
    threads: Annotated[list[int], typer.Option(min=1, help="A value of core.num_threads; repeatable.")] = [1, 16],  # noqa: B006
    rounds: Annotated[int, typer.Option(min=1, help="The fastest round is reported.")] = 3,
) -> None:
    for apply_filter in FILTERS.values():
        measure_microseconds(apply_filter, 16)  # compiles or loads the kernels
    gc.freeze()  # `frames` ends with gc.collect(), which would otherwise scan every imported module
    for thread_count in threads:
        vs.core.num_threads = thread_count
        # Runs of different filters alternate, so that a change of the machine's load affects all of them.
        results = [{name: measure_microseconds(FILTERS[name], frames) for name in FILTERS} for _ in range(rounds)]
        best = {name: min(result[name] for result in results) for name in FILTERS}
        table = ResultTable(f"threads={thread_count}", ["microseconds", "callbacks"], 1, fmean)
        for name, microseconds in best.items():
            table.add_row(name, [microseconds, microseconds / best[BASELINE]], group=None)
        print(table.to_markdown(), end="")


if __name__ == "__main__":
    typer.run(main)
