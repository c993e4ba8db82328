"""Evaluation clips from video files, Middlebury triplets and synthetic scenes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray
from PIL import Image

from benchmarks.harness.clips import arrays_to_clip, convert_clip
from vs_vfi.clip.core import core
from vs_vfi_models.training.scenes import Scene
from vs_vfi_models.training.videos import VIDEO_SUFFIXES, read_shots

MAX_FRAME_COUNT = 25  # of each video
SCENE_SIZE = 768, 1344  # height, width: multiples of 6, so that a third of each is even
SCENE_SPEED = 192  # pixels per frame
MIDDLEBURY_STEMS = "frame10", "frame10i11", "frame11"


@dataclass(frozen=True)
class EvaluationClip:
    name: str
    ground_truth: Any  # a clip, of which every `factor`-th frame is the input
    scored_frames: Sequence[int]  # indices in `ground_truth`
    group: str = ""  # each group has its own mean

    def convert(self, format_id: int | None, size: tuple[int, int] | None) -> Self:
        """Return a copy in the format `format_id` at `size`, (width, height). None keeps the current value."""
        if format_id is None and size is None:
            return self
        return replace(self, ground_truth=convert_clip(self.ground_truth, format_id, *size or ()))


def open_videos(directory: Path, pattern: str) -> Iterator[tuple[str, Any]]:
    """Yield the stem and the clip of each video in `directory` whose name matches the glob `pattern`."""
    for path in sorted(directory.glob(pattern)):
        if path.suffix.lower() in VIDEO_SUFFIXES:
            yield path.stem, core.bs.VideoSource(str(path), cachemode=0)


def load_videos(directory: Path, pattern: str, factor: int) -> Iterator[EvaluationClip]:
    """Yield the start of each video that has more than `factor` frames."""
    for name, clip in open_videos(directory, pattern):
        if last_index := (min(len(clip), MAX_FRAME_COUNT) - 1) // factor * factor:
            yield EvaluationClip(name, clip[: last_index + 1], [n for n in range(last_index) if n % factor])


def is_middlebury(directory: Path) -> bool:
    return any(directory.glob("*/frame10i11.png"))


def load_middlebury(directory: Path, pattern: str) -> Iterator[EvaluationClip]:
    """Yield the triplet in each subdirectory whose name matches the glob `pattern`."""
    for path in sorted(directory.glob(f"{pattern}/frame10i11.png")):
        images = [np.asarray(Image.open(path.with_stem(stem)).convert("RGB")) for stem in MIDDLEBURY_STEMS]
        yield EvaluationClip(path.parent.name, _create_rgb_clip(np.array(images).transpose(0, 3, 1, 2)), [1])


def generate_scenes(directory: Path, scene_count: int, factor: int) -> Iterator[EvaluationClip]:
    """Yield scenes textured with the videos in `directory`, each at full size and at a third of it.

    A scene has three frame pairs, of which the middle one is scored.
    """
    footage = read_shots(directory, memory=1 << 30)
    for seed in range(scene_count):
        scene = Scene.draw(footage, seed, SCENE_SIZE, max_displacement=SCENE_SPEED, speed=SCENE_SPEED)
        images = np.array([scene.frame(n / factor - 1) for n in range(3 * factor + 1)])
        downsampled = images.reshape(len(images), 3, SCENE_SIZE[0] // 3, 3, -1, 3).mean(axis=(3, 5))
        for frames in (images, downsampled.round().astype(np.uint8)):
            clip = _create_rgb_clip(frames).resize.Bicubic(format=vs.YUV420P8, matrix_s="709")
            size = f"{clip.width}x{clip.height}"
            yield EvaluationClip(f"scene {seed} {size}", clip, range(factor + 1, 2 * factor), size)


def _create_rgb_clip(images: NDArray[np.uint8]) -> Any:
    """`images` is (frame_count, 3, height, width)."""
    return arrays_to_clip(list(images), images.shape[3], images.shape[2], vs.RGB24)
