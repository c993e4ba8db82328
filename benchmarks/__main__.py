"""PSNR, SSIM and speed on whole frames: python -m benchmarks DIRECTORY [METHODS]."""

import sys
from fractions import Fraction
from pathlib import Path
from statistics import harmonic_mean
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks.harness import datasets, options
from benchmarks.harness.methods import create_interpolators
from benchmarks.harness.runner import BenchmarkRunner
from benchmarks.harness.tables import ResultTable
from vs_vfi.clip.core import core

FULL_HD_PIXEL_COUNT = 1920 * 1080


def main(
    directory: Annotated[
        Path, Argument(exists=True, file_okay=False, help="Videos of one shot each, or Middlebury triplets.")
    ],
    methods: options.MethodSpecs = None,
    quality: Annotated[bool, Option(help="Measure PSNR.")] = True,
    speed: Annotated[bool, Option(help="Measure speed, on the shots of at least full HD if there are any.")] = True,
    factor: Annotated[int, Option(min=2, help="For quality, every factor-th frame is the input.")] = 2,
    shot_pattern: options.ShotPattern = "*",
    scene_count: Annotated[
        int, Option("--generated", min=0, help="Use this many synthetic scenes, textured with the videos.")
    ] = 0,
    size: Annotated[str | None, Option(help="Resize the shots, for example to 1280x720.")] = None,
    format_name: Annotated[str | None, Option("--format", help="Convert the shots, for example to YUV420P10.")] = None,
    ssim: Annotated[bool, Option(help="Also measure SSIM. It is always measured on Middlebury.")] = False,
    detect_cuts: options.DetectCuts = True,
    thread_count: Annotated[int | None, Option("--threads", min=1, help="Sets core.num_threads.")] = None,
    repeat_count: options.RepeatCount = 3,
    max_frame_count: options.MaxFrameCount = 48,
    max_seconds: options.MaxSeconds = 10,
) -> None:
    """Print PSNR (of luma, or of RGB) and new frames per second, by shot and overall."""
    core.num_threads = thread_count or core.num_threads
    runner = BenchmarkRunner(create_interpolators(methods, detect_cuts), Fraction(factor))
    format_id = options.parse_format(format_name) if format_name else None
    dimensions = options.parse_size(size) if size else None
    if datasets.is_middlebury(directory):
        if factor != 2:
            raise typer.BadParameter(f"--factor {factor} has no ground truth in Middlebury. Use --factor 2.")
        dataset, ssim = datasets.load_middlebury(directory, shot_pattern), True
    elif scene_count:
        dataset = datasets.generate_scenes(directory, scene_count, factor)
    else:
        dataset = datasets.load_videos(directory, shot_pattern, factor)
    shots = [shot.convert(format_id, dimensions) for shot in dataset]
    if not shots:
        raise typer.BadParameter(f"{directory} has no shot of over {factor} frames that matches {shot_pattern}.")

    if quality:
        print(runner.measure_quality(shots, ssim), end="", flush=True)
    if speed:
        title = f"New frames per second, {core.num_threads} threads"
        table = ResultTable(title, list(runner.interpolators), 2, harmonic_mean)
        large = [shot for shot in shots if shot.ground_truth.width * shot.ground_truth.height >= FULL_HD_PIXEL_COUNT]
        for shot in large or shots:
            print(f"Timing {shot.name}", file=sys.stderr)
            table.add_row(shot.name, runner.measure_speed(shot, repeat_count, max_frame_count, max_seconds), shot.group)
        print(table.to_markdown(), end="")


if __name__ == "__main__":
    typer.run(main)
