"""Compare each model's GPU result with its CPU result, and time it with transfers: python -m benchmarks.gpu.

It requires torch, CuPy, Numba, NumPy, safetensors and Typer, and no footage. If VapourSynth is installed, it also
times the filter.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from benchmarks.harness.model_spec import parse_model_spec
from benchmarks.harness.tables import ResultTable
from vs_vfi_models.metrics import compute_psnr
from vs_vfi_models.model import Model, Neighbor, Span
from vs_vfi_models.picture import Format, Picture
from vs_vfi_models.registry import create_model
from vs_vfi_models.training.footage import Shot
from vs_vfi_models.training.scenes import Scene

SIZES = {"720p": (720, 1280), "1080p": (1080, 1920), "4K": (2160, 3840)}
FORMATS = {
    "8-bit": (Format("yuv", 8, False, (1, 1), matrix=1), np.uint8),
    "10-bit": (Format("yuv", 10, False, (1, 1), matrix=1), np.uint16),
    "half": (Format("yuv", 16, True, (1, 1), matrix=1), np.float16),
}
PSNR_TOLERANCE = 0.05  # dB


def render_scene(size: tuple[int, int], times: Sequence[float], format_name: str = "8-bit") -> list[Picture]:
    """Return a synthetic scene with fractal noise textures at each of `times`. `size` is (height, width)."""
    generator = torch.Generator().manual_seed(0)
    octaves = [torch.randn(4, 3, side, side, generator=generator) / side**0.3 for side in (4, 8, 16, 32, 64, 128, 256)]
    noise = sum(torch.nn.functional.interpolate(octave, (768, 768), mode="bicubic") for octave in octaves)
    textures = (torch.as_tensor(noise).sigmoid() * 255).byte().permute(0, 2, 3, 1).contiguous().numpy()
    scene = Scene.draw([Shot("noise", textures)], 1, size, speed=size[1] / 100)
    pixel_format, dtype = FORMATS[format_name]
    chroma_offset = 0.0 if pixel_format.is_float else 0.5
    pictures = []
    for t in times:
        luma, *chroma = scene.frame(t) / np.float32(255)
        planes = luma, *((plane[::2, ::2] - 0.5) / 4 + chroma_offset for plane in chroma)
        pictures.append(Picture(tuple((plane * pixel_format.peak).astype(dtype) for plane in planes), pixel_format))
    return pictures


def measure_psnr(model: Model[Any, Any], pictures: list[Picture]) -> float:
    """Return the PSNR of the third of five `pictures`, rebuilt from the other four."""
    before, frame0, ground_truth, frame1, after = pictures
    output = model.interpolate_frame(frame0, frame1, 0.5, before, after)
    samples = (np.concatenate([plane.ravel() for plane in picture.planes]) for picture in (output, ground_truth))
    return compute_psnr(*samples, ground_truth.format.peak)


def measure_array_fps(model: Model[Any, Any], pictures: list[Picture], thread_count: int, seconds: float) -> float:
    """Return new frames per second at factor 2, where each costs one `prepare`, one `analyse` and one `render`."""

    def render_until(deadline: float) -> int:
        output, last_index = pictures[0].blank(), len(pictures) - 1
        frame0, frame1 = model.prepare(pictures[0]), model.prepare(pictures[1])
        before, pair = None, model.analyse(frame0, frame1)
        for frame_count in count(1):
            frame2 = model.prepare(pictures[last_index - abs((frame_count + 1) % (2 * last_index) - last_index)])
            next_pair = model.analyse(frame1, frame2)
            model.render(Span(frame0, frame1, pair, before, Neighbor(next_pair)), 0.5, output)
            frame0, frame1, before, pair = frame1, frame2, Neighbor(pair), next_pair
            if time.perf_counter() > deadline:
                break
        return frame_count

    with ThreadPoolExecutor(thread_count) as executor:
        for duration in (seconds / 2, seconds):  # the first run is a warm-up
            start_time = time.perf_counter()
            total_frame_count = sum(executor.map(render_until, [start_time + duration] * thread_count))
        return total_frame_count / (time.perf_counter() - start_time)


def measure_filter_fps(model: Model[Any, Any], pictures: list[Picture], thread_count: int, frame_count: int) -> float:
    """Return new frames per second at factor 2 through `interpolate`, with scene detection."""
    import vapoursynth as vs

    from benchmarks.harness.clips import arrays_to_clip
    from benchmarks.harness.methods import wrap_model
    from benchmarks.harness.speed import measure_fps

    vs.core.num_threads = thread_count
    clip = arrays_to_clip([picture.planes for picture in pictures], pictures[0].width, pictures[0].height, vs.YUV420P8)
    interpolator = wrap_model(model, detect_cuts=True)
    measure_fps(interpolator, clip, Fraction(2), 2 * thread_count)  # a warm-up
    return measure_fps(interpolator, clip, Fraction(2), frame_count)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["blocks", "imnet", "ctxsyn"], help="such as rife:weights=PATH")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--check", action=argparse.BooleanOptionalAction, default=True, help="compare with the CPU")
    parser.add_argument("--sizes", nargs="*", default=list(SIZES), choices=SIZES)
    parser.add_argument("--threads", type=int, nargs="+", default=[4])
    parser.add_argument("--seconds", type=float, default=2, help="the duration of each timing")
    parser.add_argument("--out", type=Path, help="also write the tables to this file")
    arguments = parser.parse_args(argv)
    specs = [parse_model_spec(spec) for spec in arguments.models]
    cpu_models, gpu_models = (
        [create_model(name, **settings | {"device": device}) for name, settings in specs]
        for device in ("cpu", arguments.device)
    )

    quality_table, differences = ResultTable("GPU PSNR minus CPU PSNR, dB", arguments.models, 3, fmean), [0.0]
    for format_name in FORMATS if arguments.check else ():
        pictures = render_scene(SIZES["720p"], (-1, 0, 0.5, 1, 2), format_name)
        row = [
            measure_psnr(gpu_model, pictures) - measure_psnr(cpu_model, pictures)
            for cpu_model, gpu_model in zip(cpu_models, gpu_models, strict=True)
        ]
        quality_table.add_row(format_name, row)
        differences += row
    print(quality_table.to_markdown(), flush=True)

    device_name = "CPU" if arguments.device == "cpu" else torch.cuda.get_device_name(arguments.device)
    speed_table = ResultTable(f"New frames per second, {device_name}", arguments.models, 1, fmean)
    for size in arguments.sizes:
        pictures = render_scene(SIZES[size], (-1, 0, 1, 2))
        for thread_count in arguments.threads:
            rates = [measure_array_fps(model, pictures, thread_count, arguments.seconds) for model in gpu_models]
            speed_table.add_row(f"{size}, arrays, {thread_count} threads", rates, None)
            if find_spec("vapoursynth"):
                rates = [
                    measure_filter_fps(model, pictures, thread_count, int(rate * arguments.seconds) + thread_count)
                    for model, rate in zip(gpu_models, rates, strict=True)
                ]
                speed_table.add_row(f"{size}, filter, {thread_count} threads", rates, None)
    print(speed_table.to_markdown())
    if arguments.out:
        arguments.out.write_text(quality_table.to_markdown() + speed_table.to_markdown(), encoding="utf-8")
    if not (max_difference := np.abs(differences).max()) <= PSNR_TOLERANCE:  # also fails for NaN
        sys.exit(f"A model's GPU and CPU results differ by {max_difference:.3f} dB; the limit is {PSNR_TOLERANCE} dB.")


if __name__ == "__main__":
    main()
