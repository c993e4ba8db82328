"""Runs several interpolators on the same clips."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from statistics import fmean
from typing import Any

import vapoursynth as vs

from benchmarks.harness.baselines import Interpolator
from benchmarks.harness.clips import cache_clip
from benchmarks.harness.datasets import EvaluationClip
from benchmarks.harness.quality import FrameScore, compute_scores
from benchmarks.harness.speed import calibrate_frame_count, measure_fps
from benchmarks.harness.tables import ResultRow, ResultTable


@dataclass(frozen=True)
class BenchmarkRunner:
    interpolators: dict[str, Interpolator]
    factor: Fraction  # an integer for `measure_quality`

    def measure_each[Result](
        self, clip_name: str, clip: Any, measure: Callable[[Interpolator], Result]
    ) -> list[Result | None]:
        """Return `measure` of each interpolator, or None for one that rejects `clip`, as SVP rejects RGB."""
        results: list[Result | None] = []
        for name, interpolator in self.interpolators.items():
            try:
                interpolator(clip[:2], self.factor)
            except vs.Error as error:
                print(f"{name} rejects {clip_name}: {error}", file=sys.stderr)
                results.append(None)
            else:
                results.append(measure(interpolator))
        return results

    def measure_quality(self, shots: Iterable[EvaluationClip], with_ssim: bool) -> str:
        """Return the PSNR table and, if `with_ssim`, the SSIM table, as Markdown."""
        psnr_table = ResultTable("PSNR, dB", list(self.interpolators), 2, fmean)
        ssim_table = ResultTable("SSIM", list(self.interpolators), 4, fmean)
        factor = int(self.factor)
        for shot in shots:
            print(f"Scoring {shot.name}", file=sys.stderr)
            ground_truth = cache_clip(shot.ground_truth)
            measure = partial(
                compute_scores,
                ground_truth=ground_truth,
                frame_indices=shot.scored_frames,
                factor=factor,
                with_ssim=with_ssim,
            )
            results = self.measure_each(shot.name, ground_truth, measure)
            psnr_table.add_row(shot.name, _average_scores(results, "psnr"), shot.group)
            if with_ssim:
                ssim_table.add_row(shot.name, _average_scores(results, "ssim"), shot.group)
            for phase in range(1, factor) if factor > 2 else ():
                in_phase = [
                    [score for score in scores or () if score.frame_index % factor == phase] for scores in results
                ]
                group = f"{shot.group} at t = {phase / factor:.2f}".strip()
                psnr_table.add_row(None, _average_scores(in_phase, "psnr"), group)
        return psnr_table.to_markdown() + ssim_table.to_markdown()

    def measure_speed(
        self, shot: EvaluationClip, repeat_count: int, max_frame_count: int, max_seconds: float
    ) -> ResultRow:
        """Return each interpolator's best rate of `repeat_count` timings, in new frames per second.

        The timings are interleaved, so that a change in machine load affects all interpolators.
        """
        input_clip = cache_clip(shot.ground_truth[::2])
        frame_counts = self.measure_each(
            shot.name,
            input_clip,
            lambda method: calibrate_frame_count(method, input_clip, self.factor, max_frame_count, max_seconds),
        )
        jobs = list(zip(self.interpolators.values(), frame_counts, strict=True))
        rates = [
            [measure_fps(interpolator, input_clip, self.factor, count) if count else 0 for interpolator, count in jobs]
            for _ in range(repeat_count)
        ]
        return [max(column) or None for column in zip(*rates, strict=True)]


def _average_scores(results: Iterable[list[FrameScore] | None], metric: str) -> ResultRow:
    """Return the mean of the field `metric` for each interpolator."""
    return [fmean(getattr(score, metric) for score in scores) if scores else None for scores in results]
