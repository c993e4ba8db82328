"""Decoded footage as shots: frame sequences with no scene change and no duplicate frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from vs_vfi_models.detection.duplicates import FrameDifference, compute_frame_difference, find_duplicate_run
from vs_vfi_models.detection.scene_change import compare_thumbnails, create_thumbnail, detect_scene_change
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.picture import Picture
from vs_vfi_models.training.example import as_picture

MIN_DIMENSION = 32
MIN_FRAME_COUNT = 3
_MAX_DUPLICATE_RUN_LENGTH = 4  # frames
_MAX_VALIDATION_SHOT_COUNT = 8


@dataclass(frozen=True, eq=False)
class Shot:
    name: str  # of the video
    frames: NDArray[np.uint8]  # (frame_count, height, width, 3), RGB

    def __post_init__(self) -> None:
        shape, dtype = self.frames.shape, self.frames.dtype
        is_rgb24 = dtype == np.uint8 and len(shape) == 4 and shape[3] == 3
        if not is_rgb24 or shape[0] < MIN_FRAME_COUNT or min(shape[1:3]) < MIN_DIMENSION:
            raise InvalidArgumentError(
                f"{self.name}: frames is {dtype} of shape {shape}. Pass uint8 of shape (count, height, width, 3), with "
                f"count >= {MIN_FRAME_COUNT}, and height and width >= {MIN_DIMENSION}."
            )
        # The rasterizer addresses textures without bounds or stride checks.
        object.__setattr__(self, "frames", np.ascontiguousarray(self.frames))


def split_shots(name: str, frames: NDArray[np.uint8]) -> list[Shot]:
    """Drop duplicates from `frames`, which is (count, height, width, 3) RGB, and split the rest at scene changes.

    Shots of fewer than `MIN_FRAME_COUNT` frames are omitted.
    """
    if len(frames) < MIN_FRAME_COUNT or min(frames.shape[1:3]) < MIN_DIMENSION:
        return []
    frames = Shot(name, frames).frames  # validates the array before a kernel reads it
    unique_indices = _find_unique_frames(frames)
    thumbnails = map(create_thumbnail, _iterate_pictures(frames, unique_indices))
    pairs = [compare_thumbnails(*pair) for pair in pairwise(thumbnails)]
    cuts = []
    for index, pair in enumerate(pairs):
        neighbors = [pairs[adjacent] for adjacent in (index - 1, index + 1) if 0 <= adjacent < len(pairs)]
        if detect_scene_change(pair, neighbors).is_cut:
            cuts.append(index + 1)
    return [Shot(name, frames[run]) for run in np.split(unique_indices, cuts) if len(run) >= MIN_FRAME_COUNT]


def _iterate_pictures(frames: NDArray[np.uint8], indices: Sequence[int]) -> Iterator[Picture]:
    return (as_picture(np.ascontiguousarray(frames[index].transpose(2, 0, 1))) for index in indices)


def _find_unique_frames(frames: NDArray[np.uint8]) -> list[int]:
    """Return the indices of the frames that do not duplicate their predecessor."""
    pictures = _iterate_pictures(frames, range(len(frames)))
    # `differences[n]` is between frames n - 1 and n. None marks both ends of the sequence.
    differences = [None, *(compute_frame_difference(*pair) for pair in pairwise(pictures)), None]
    return [index for index in range(len(frames)) if not _is_duplicate(differences, index)]


def _is_duplicate(differences: Sequence[FrameDifference | None], index: int) -> bool:
    if (difference := differences[index]) is None:
        return False
    if difference.peak == 0:  # `find_duplicate_run` keeps long holds, which have no motion to train on
        return True
    behind = _take_run_differences(differences, range(index, -1, -1))
    ahead = _take_run_differences(differences, range(index + 1, len(differences)))
    # `find_duplicate_run` accepts None only in its first argument, so time is reversed at the end of the sequence.
    is_reversed = ahead[-1] is None
    open_side, closed_side = (ahead, behind) if is_reversed else (behind, ahead)
    counts = find_duplicate_run(open_side, list(filter(None, closed_side)), _MAX_DUPLICATE_RUN_LENGTH)
    return (counts[1] if is_reversed else counts[0]) > 0


def _take_run_differences(
    differences: Sequence[FrameDifference | None], indices: range
) -> list[FrameDifference | None]:
    """Return the differences at `indices`, up to and including the first that cannot be compression noise."""
    result = []
    for index in indices[:_MAX_DUPLICATE_RUN_LENGTH]:
        result.append(difference := differences[index])
        if difference is None or not difference.may_be_noise:
            break
    return result


def split_validation(shots: Sequence[Shot]) -> tuple[list[Shot], list[Shot]]:
    """Return the training shots and the validation shots.

    With ten or more videos, a tenth of the videos is held out. Otherwise shots are, or the last fifth of the only one.
    """
    if len(shots) == 1:
        name, frames = shots[0].name, shots[0].frames
        if len(frames) < 2 * MIN_FRAME_COUNT:
            raise InvalidArgumentError(
                f"{name} has {len(frames)} distinct frames, and training with validation needs {2 * MIN_FRAME_COUNT}. "
                "Add more footage."
            )
        split_index = len(frames) - max(len(frames) // 5, MIN_FRAME_COUNT)
        return [Shot(name, frames[:split_index])], [Shot(name, frames[split_index:])]
    groups_by_video = len({shot.name for shot in shots}) >= 10
    keys = [shot.name if groups_by_video else str(index) for index, shot in enumerate(shots)]
    groups = list(dict.fromkeys(keys))
    count = min(max(len(groups) // 10, 1), _MAX_VALIDATION_SHOT_COUNT)
    held_out = [groups[(2 * index + 1) * len(groups) // (2 * count)] for index in range(count)]  # evenly spaced
    training = [shot for shot, key in zip(shots, keys, strict=True) if key not in held_out]
    return training, [shots[keys.index(key)] for key in held_out]
