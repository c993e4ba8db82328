"""Augmentations that change each frame of an example differently: flashes and grain."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from vs_vfi_models.training.example import Example, RgbFrame


def add_flash(example: Example, random: Generator) -> Example:
    """Change the gain and the offset linearly from time 0 to time 1, and hold them outside that interval."""
    gain_change, offset_change = random.uniform(-0.6, 0.5), random.uniform(0, 70) * random.integers(2)
    is_reversed = random.random() < 0.5

    def change_exposure(frame: RgbFrame, time: float) -> NDArray[Any]:
        fraction = min(max(1 - time if is_reversed else time, 0), 1)
        return frame * np.float32(1 + gain_change * fraction) + np.float32(offset_change * fraction)

    return _map_frames(example, change_exposure)


def add_grain(example: Example, random: Generator) -> Example:
    """Add independent monochrome Gaussian noise to each frame, with a standard deviation of 1 to 5 levels."""
    deviation = np.float32(random.uniform(1, 5))
    return _map_frames(
        example, lambda frame, _: frame + deviation * random.standard_normal(frame.shape[1:], np.float32)
    )


def _map_frames(example: Example, transform: Callable[[RgbFrame, float], NDArray[Any]]) -> Example:
    """Replace each frame with `transform(frame, time)`, rounded to 8 bits."""
    times = {"before": -1, "first": 0, "truth": example.t, "second": 1, "after": 2}
    frames: dict[str, Any] = {
        name: np.clip(transform(frame, time) + 0.5, 0, 255).astype(np.uint8)
        for name, time in times.items()
        if (frame := getattr(example, name)) is not None
    }
    return replace(example, **frames)
