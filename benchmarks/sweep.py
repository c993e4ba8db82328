"""Speed by size, format, factor and thread count: python -m benchmarks.sweep DIRECTORY [METHODS]."""

import sys
from fnmatch import fnmatch
from fractions import Fraction
from statistics import harmonic_mean
from typing import Annotated, NamedTuple

import typer
from typer import Option

from benchmarks.harness import options
from benchmarks.harness.datasets import load_videos
from benchmarks.harness.methods import create_interpolators, is_baseline
from benchmarks.harness.runner import BenchmarkRunner
from benchmarks.harness.tables import ResultTable
from vs_vfi.clip.core import core

SIZES = "854x480", "1920x1080", "3840x2160"


class SweepCase(NamedTuple):
    size: str = "1920x1080"
    format_name: str = "YUV420P8"
    factor: Fraction = Fraction(2)
    thread_count: int = 2

    def __str__(self) -> str:
        return f"{self.size} {self.format_name} x{float(self.factor):g} threads={self.thread_count}"


CASES = [
    *(SweepCase(size, format_name) for size in SIZES for format_name in ("YUV420P8", "YUV420P10", "YUV420PS")),
    *(SweepCase(size, factor=factor) for size in SIZES for factor in (Fraction(5, 2), Fraction(8))),
    *(SweepCase(thread_count=thread_count) for thread_count in (1, 16)),
]


def main(
    directory: options.FootageDirectory,
    methods: options.MethodSpecs = None,
    case_patterns: Annotated[
        list[str] | None, Option("--cases", help="A glob pattern for the row names, such as '854x480 *'.")
    ] = None,
    shot_pattern: options.ShotPattern = "*",
    repeat_count: options.RepeatCount = 2,
    max_frame_count: options.MaxFrameCount = 96,
    max_seconds: options.MaxSeconds = 1,
) -> None:
    """Print new frames per second in each case, and the ratio of the first method to the fastest baseline."""
    interpolators, shots = create_interpolators(methods), list(load_videos(directory, shot_pattern, 2))
    if not shots:
        raise typer.BadParameter(f"{directory} has no shot that matches --shots {shot_pattern}.")
    cases = [case for case in CASES if any(fnmatch(str(case), pattern) for pattern in case_patterns or ["*"])]
    if not cases:
        raise typer.BadParameter(f"--cases matches no row name. A name looks like '{CASES[0]}'.")
    table = ResultTable("New frames per second", [*interpolators, "ratio"], 2, harmonic_mean)
    for case in cases:
        print(f"Timing {case}", file=sys.stderr)
        core.num_threads = case.thread_count
        runner = BenchmarkRunner(interpolators, case.factor)
        format_id, size = options.parse_format(case.format_name), options.parse_size(case.size)
        converted = (shot.convert(format_id, size) for shot in shots)
        rows = [runner.measure_speed(shot, repeat_count, max_frame_count, max_seconds) for shot in converted]
        rates = table.average_rows(rows)
        baseline_rates = [rate for spec, rate in zip(interpolators, rates, strict=True) if rate and is_baseline(spec)]
        ratio = rates[0] / max(baseline_rates) if rates[0] and baseline_rates else None
        table.add_row(str(case), [*rates, ratio], None)
    print(table.to_markdown(), end="")


if __name__ == "__main__":
    typer.run(main)
