"""`vs-vfi compare`: each model's PSNR and speed on frames that are dropped from the input."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray
from rich.console import Console
from rich.table import Column, Table

from vs_vfi import interpolate
from vs_vfi.cli.commands.comparison_image import ErrorRegion, find_max_error_region, render_comparison_image
from vs_vfi.cli.console import console, show_progress
from vs_vfi.cli.frame_samples import select_sample_ranges
from vs_vfi.cli.input.source import InputSource
from vs_vfi.cli.options.model_options import ModelOptions, register_compile_notice
from vs_vfi.cli.output.atomic_file import atomic_output
from vs_vfi.cli.prefetch import prefetch_frames
from vs_vfi.clip.frames import frames_to_clip, wrap_frame
from vs_vfi_models.metrics import mse_to_psnr
from vs_vfi_models.model import Model
from vs_vfi_models.registry import get_model_entry

_SEGMENT_LENGTH = 13  # consecutive frames, of which every second one is dropped
_MAX_PSNR = 100


@dataclass
class _ModelResult:
    model: Model[Any, Any]
    psnr_values: list[float] = field(default_factory=list)
    frame_count: int = 0
    seconds: float = 0

    def interpolate_frames(self, clip: vs.VideoNode) -> list[vs.VideoFrame]:
        """Return the midpoint frames of `clip`, and add their render time to `seconds`."""
        if not self.frame_count:  # compiling and loading weights are not timed
            interpolate(clip[:4], model=self.model)[3 if clip.num_frames > 2 else 1].get_frame(0)
        interpolated_clip = interpolate(clip, model=self.model)[1:-1:2]
        start_time = perf_counter()
        interpolated = list(prefetch_frames(interpolated_clip))
        if frame_count := sum(frame.props["VFIMethod"] == self.model.name for frame in interpolated):
            self.frame_count, self.seconds = self.frame_count + frame_count, self.seconds + perf_counter() - start_time
        return interpolated


def compare_models(
    source: InputSource, model_options: dict[str, ModelOptions], sample_count: int, image_path: Path, overwrite: bool
) -> None:
    if image_path.suffix.lower() != ".png":
        raise ValueError(f"IMAGE {image_path} must have the extension .png.")
    results = {label: _ModelResult(options.create_model()) for label, options in model_options.items()}
    register_compile_notice()
    with (
        atomic_output(image_path, source.list_files(), overwrite, source.indirect_path) as temporary_path,
        source.open() as video,
    ):
        if video.clip.num_frames < 3:
            raise ValueError(f"{source.path} has {video.clip.num_frames} frames, and compare requires at least 3.")
        frame_ranges = select_sample_ranges(range(video.clip.num_frames), _SEGMENT_LENGTH, sample_count)
        regions: list[ErrorRegion] = []
        with show_progress("Comparing", len(frame_ranges)) as report_progress:
            for completed_count, frame_range in enumerate(frame_ranges, 1):
                regions += _evaluate_segment(video.clip, frame_range, results)
                regions = sorted(regions, key=lambda region: region.error)[-1:]
                report_progress(completed_count)
        if not regions:
            raise ValueError("every sampled frame is a duplicate or is at a cut. Increase --places.")
        temporary_path.write_bytes(render_comparison_image(regions[0]))
    _print_table(results)
    console.print(f"The region of maximum error, in frame {regions[0].frame_number}, is in {image_path}.")


def _evaluate_segment(clip: vs.VideoNode, frame_range: range, results: dict[str, _ModelResult]) -> list[ErrorRegion]:
    """Score every model on `frame_range`. Return the region of maximum error in each scored frame."""
    source_frames = list(prefetch_frames(clip[frame_range.start : frame_range.stop]))  # decoding is not timed
    interpolated = {
        label: result.interpolate_frames(frames_to_clip(source_frames[::2])) for label, result in results.items()
    }
    regions = []
    for index in range(1, len(source_frames) - 1, 2):
        frames = {label: midpoints[index // 2] for label, midpoints in interpolated.items()}
        is_duplicate = not all(
            _compute_squared_error(source_frames[index], source_frames[index + step]).any() for step in (-1, 1)
        )
        if is_duplicate or any(frame.props["VFIMethod"] == "cut" for frame in frames.values()):
            continue
        errors = {label: _compute_squared_error(frame, source_frames[index]) for label, frame in frames.items()}
        for label, error in errors.items():
            results[label].psnr_values.append(min(mse_to_psnr(float(error.mean()), peak=1), _MAX_PSNR))
        motion_model_errors = [
            errors[label] for label in errors if get_model_entry(results[label].model).estimates_motion
        ]
        regions.append(
            find_max_error_region(
                frame_range[index],
                {"original": source_frames[index], **frames},
                motion_model_errors or [*errors.values()],
            )
        )
    return regions


def _compute_squared_error(frame: vs.VideoFrame, target: vs.VideoFrame) -> NDArray[np.float32]:
    """Return the squared error, shape (height, width), of luma or averaged over RGB, for a peak of 1."""
    picture0, picture1 = wrap_frame(frame), wrap_frame(target)
    planes = range(3 if picture0.format.family == "rgb" else 1)
    errors = [np.subtract(picture0.planes[plane], picture1.planes[plane], dtype=np.float32) for plane in planes]
    return np.asarray(np.square(errors).mean(axis=0) / picture0.format.peak**2, np.float32)


def _print_table(results: dict[str, _ModelResult]) -> None:
    metric_columns = [Column(title, justify="right") for title in ("PSNR, dB", "Worst frame, dB", "New frames/s")]
    table = Table("Model", *metric_columns, box=None)
    for label, result in results.items():
        speed = f"{result.frame_count / result.seconds:.2f}" if result.frame_count else "-"
        table.add_row(label, f"{fmean(result.psnr_values):.2f}", f"{min(result.psnr_values):.2f}", speed)
    Console(markup=False, emoji=False).print(table)
