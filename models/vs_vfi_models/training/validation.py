"""Scoring a model on fixed, held-out examples."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch

from vs_vfi_kernels.dsl import ceil_div
from vs_vfi_models.metrics import compute_psnr
from vs_vfi_models.model import Model
from vs_vfi_models.training.example import Example, RgbFrame
from vs_vfi_models.training.footage import Shot
from vs_vfi_models.training.recipe import ImageMetric
from vs_vfi_models.training.scenes import Scene

_MAX_SHOT_COUNT = 16
_SPEEDS = (2, 4, 8, 12, 16, 24, 40, 64)  # pixels per frame; one generated scene each
_MAX_PSNR = 60.0  # dB: keeps one exact frame from dominating the mean
_LPIPS_SUFFIX = "_lpips"


class ValidationSet:
    """Real examples are center crops of up to `4 * size` pixels per side. Generated ones have `2 * size`."""

    def __init__(
        self, shots: Sequence[Shot], size: int, lpips_metric: ImageMetric | None = None, device: str = "cpu"
    ) -> None:
        self._lpips_metric, self._device = lpips_metric, device
        shots = shots[:: ceil_div(len(shots), _MAX_SHOT_COUNT)]
        scenes = [Scene.draw(shots, speed, (2 * size, 2 * size), speed=min(speed, size / 2)) for speed in _SPEEDS]
        self._examples = {
            "real": [example for shot in shots for example in _extract_examples(shot, 4 * size)],
            "generated": [scene.create_example(0.5) for scene in scenes],
        }

    def compute_scores(self, model: Model[Any, Any]) -> dict[str, float]:
        """Return the mean RGB PSNR in dB as "real" and "generated", and any LPIPS with the suffix "_lpips"."""
        scores = {}
        for subset, examples in self._examples.items():
            pairs = [(_interpolate_example(model, example), example.truth) for example in examples]
            scores[subset] = fmean(min(compute_psnr(*pair), _MAX_PSNR) for pair in pairs)
            if self._lpips_metric:
                tensors = ([torch.tensor(frame[None], device=self._device) / 255 for frame in pair] for pair in pairs)
                scores[subset + _LPIPS_SUFFIX] = fmean(self._lpips_metric(*pair).item() for pair in tensors)
        return scores


def compute_overall_score(scores: dict[str, float]) -> float:
    """Return a value to maximize: the negated mean LPIPS if `scores` has any, and otherwise the mean PSNR."""
    distances = [value for name, value in scores.items() if name.endswith(_LPIPS_SUFFIX)]
    return -fmean(distances) if distances else fmean(scores.values())


def format_scores(scores: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {value:.4f}" if name.endswith(_LPIPS_SUFFIX) else f"{name} {value:.3f} dB"
        for name, value in scores.items()
    )


def _interpolate_example(model: Model[Any, Any], example: Example) -> RgbFrame:
    first, second, before, after = example.to_pictures()
    return np.stack(model.interpolate_frame(first, second, example.t, before, after).planes)


def _extract_examples(shot: Shot, crop_size: int) -> Iterator[Example]:
    frame_count, height, width, _ = shot.frames.shape
    top, left = max(height - crop_size, 0) // 2, max(width - crop_size, 0) // 2
    frames = shot.frames[:, top : top + crop_size, left : left + crop_size].transpose(0, 3, 1, 2)
    for middle in (max(frame_count // 3, 1), min(2 * frame_count // 3, frame_count - 2)):
        before, after = (
            frames[index].copy() if 0 <= index < frame_count else None for index in (middle - 3, middle + 3)
        )
        yield Example(before, frames[middle - 1].copy(), frames[middle + 1].copy(), after, 0.5, frames[middle].copy())
