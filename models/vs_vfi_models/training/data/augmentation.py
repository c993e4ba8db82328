"""Examples from real footage: augmented crops, biased toward regions where a plain blend has a high error."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray

from vs_vfi_models.training.data.photometric import add_grain
from vs_vfi_models.training.example import NEIGHBOR_DROPOUT, Example
from vs_vfi_models.training.footage import Shot
from vs_vfi_models.training.scenes.layers import sample_log_uniform

_CROP_CANDIDATE_COUNT = 4
_GRAIN_PROBABILITY = 0.08
_MAX_CAMERA_SPEED = 24  # source pixels per source frame


def sample_real_example(shots: Sequence[Shot], random: Generator, size: int) -> Example:
    """Return an example of `size` x `size` pixels whose inputs are 2 to 6 source frames apart."""
    frames = shots[int(random.integers(len(shots)))].frames[:: random.choice([1, -1])]
    stride = min(int(random.choice([2, 3, 4, 6], p=[0.66, 0.13, 0.16, 0.05])), len(frames) - 1)
    target_offset = int(random.integers(1, stride))
    frame_offsets = np.array([0, stride, target_offset, -stride, 2 * stride])  # first, second, target, before, after
    scale = 1.0 if random.random() < 0.45 else sample_log_uniform(random, 0.45, 2.0)
    crop_size = min(round(size * scale), *frames.shape[1:3])
    max_origin = np.array(frames.shape[1:3]) - crop_size
    shifts = _sample_camera_shifts(random, frame_offsets, max_origin)

    candidates = []
    for _ in range(_CROP_CANDIDATE_COUNT if random.random() < 0.85 else 1):
        margin = stride if len(frames) > 3 * stride else 0
        indices = random.integers(margin, len(frames) - stride - margin) + frame_offsets
        origins = random.integers(max_origin - shifts.max(axis=0) + 1) + shifts
        candidates.append(
            [
                frames[index, top : top + crop_size, left : left + crop_size] if 0 <= index < len(frames) else None
                for index, (top, left) in zip(indices, origins, strict=True)
            ]
        )
    t = target_offset / stride
    crops = max(candidates, key=lambda crops: _compute_blend_error(crops[:3], t))
    crops[3:] = [crop if random.random() > NEIGHBOR_DROPOUT else None for crop in crops[3:]]

    first, second, target, *neighbors = _augment(random, np.stack([crop for crop in crops if crop is not None]), size)
    before = None if crops[3] is None else neighbors[0]
    after = None if crops[4] is None else neighbors[-1]
    example = Example(before, first, second, after, t, target)
    return add_grain(example, random) if random.random() < _GRAIN_PROBABILITY else example


def _sample_camera_shifts(
    random: Generator, frame_offsets: NDArray[np.int64], max_shift: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Return synthetic camera motion: one (y, x) crop shift in 0..`max_shift` for each of `frame_offsets`.

    Shifts are integers, so that no frame is blurred by resampling.
    """
    if random.random() < 0.7:
        return np.zeros((len(frame_offsets), 2), np.int64)
    velocity = np.rint(random.uniform(-1, 1, 2) * sample_log_uniform(random, 1, _MAX_CAMERA_SPEED)).astype(np.int64)
    acceleration = random.integers(-1, 2, 2)
    is_accelerated = random.random() < 0.4
    acceleration = np.where(is_accelerated & (np.abs(velocity) >= 4), acceleration, 0)
    shifts = np.outer(frame_offsets, velocity) + np.outer(frame_offsets * (frame_offsets - 1) // 2, acceleration)
    shifts -= shifts.min(axis=0)
    return np.where(shifts.max(axis=0) <= max_shift, shifts, 0)


def _compute_blend_error(crops: Sequence[NDArray[np.uint8] | None], t: float) -> float:
    """Return the mean absolute error of a linear blend, on a subsampled green channel."""
    first, second, target = (crop[::8, ::8, 1].astype(np.float32) for crop in crops if crop is not None)
    return float(np.abs(first + t * (second - first) - target).mean())


def _augment(random: Generator, crops: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    """Resize, flip, transpose and recolor (count, crop_size, crop_size, 3) to (count, 3, size, size)."""
    planar = torch.from_numpy(crops).permute(0, 3, 1, 2)
    if crops.shape[1] != size:
        planar = torch.nn.functional.interpolate(planar, (size, size), mode="bicubic", antialias=True)
    flipped = planar.numpy()[:, :, :: random.choice([1, -1]), :: random.choice([1, -1])]
    frames = np.ascontiguousarray(flipped.swapaxes(2, 3) if random.random() < 0.3 else flipped)
    if random.random() < 0.25:
        frames = np.ascontiguousarray(frames[:, random.permutation(3)])
    if random.random() < 0.5:
        gain, offset = random.uniform(0.75, 1.2) + random.normal(0, 0.04, (3, 1, 1)), random.normal(0, 8)
        frames = np.clip(frames * gain.astype(np.float32) + np.float32(offset + 0.5), 0, 255).astype(np.uint8)
    return frames
