"""Reading a directory of videos into shots, within a memory budget."""

import math
import random
import warnings
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation
from numpy.typing import NDArray

from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.training.footage import MIN_DIMENSION, MIN_FRAME_COUNT, Shot, split_shots

VIDEO_SUFFIXES = (
    *(".3gp", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg"),
    *(".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
)
_SCALER = Interpolation.BICUBIC | Interpolation.FULL_CHR_H_INT | Interpolation.ACCURATE_RND
_RUN_LENGTH = 32  # consecutive frames per seek
_MAX_PIXELS = 1920 * 1088  # larger frames are downscaled by an integer factor


def read_shots(folder: Path, memory: int = 4 << 30) -> list[Shot]:
    """Decode the videos in `folder` and its subdirectories into shots of about `memory` bytes at most.

    Runs of frames are read from the videos in round-robin order, at pseudorandom positions with a fixed seed.
    """
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a directory. Pass a directory of videos.")
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file())
    random.Random(0).shuffle(paths)
    shots: list[Shot] = []
    for path, frames in _round_robin([_read_runs(path) for path in paths]):
        run_shots = split_shots(path.relative_to(folder).as_posix(), frames)
        shots += run_shots
        memory -= sum(shot.frames.nbytes for shot in run_shots)
        if memory <= 0:
            break
    if not shots:
        raise InvalidArgumentError(
            f"{folder} has no video with {MIN_FRAME_COUNT} consecutive distinct frames of at least "
            f"{MIN_DIMENSION}x{MIN_DIMENSION} pixels. The recognized extensions are {' '.join(VIDEO_SUFFIXES)}."
        )
    return sorted(shots, key=lambda shot: shot.name)


def _round_robin[Item](sources: list[Iterator[Item]]) -> Iterator[Item]:
    queue = deque(sources)
    while queue:
        source = queue.popleft()
        for item in islice(source, 1):
            yield item
            queue.append(source)


def _read_runs(path: Path) -> Iterator[tuple[Path, NDArray[np.uint8]]]:
    """Yield every run of frames in shuffled order. The file is closed in between, to bound the open files."""
    try:
        with av.open(path) as container:
            if not container.streams.video:
                return
            rate = float(container.streams.video[0].guessed_rate or 25)
            duration = (container.duration or 0) / av.time_base
        run_count = max(round(duration * rate / _RUN_LENGTH), 1)
        for index in random.Random(0).sample(range(run_count), run_count):
            end = duration * (index + 1) / run_count if duration else math.inf
            yield path, _decode_range(path, duration * index / run_count, end)
    except av.FFmpegError as error:
        warnings.warn(f"Skipping {path}, which cannot be read: {error.strerror}", stacklevel=1)


def _decode_range(path: Path, start: float, end: float, preroll: float = 0) -> NDArray[np.uint8]:
    """Return the frames from `start` to `end`, in seconds from the first frame. Seek `preroll` seconds earlier."""
    with av.open(path) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        codec.thread_type = "AUTO"
        origin = (container.start_time or 0) / av.time_base
        if start > preroll:
            container.seek(int((origin + start - preroll) * av.time_base))
        downscale_factor = max(math.ceil(math.sqrt(codec.width * codec.height / _MAX_PIXELS)), 1)
        width, height = codec.width // downscale_factor, codec.height // downscale_factor
        frames: list[NDArray[Any]] = []
        first_time = math.inf
        for frame in container.decode(stream):
            time = start if frame.time is None else frame.time - origin
            first_time = min(first_time, time)
            if time >= end or len(frames) == 2 * _RUN_LENGTH:
                break
            if time >= start:
                frames.append(frame.to_ndarray(width=width, height=height, format="rgb24", interpolation=_SCALER))
    if first_time > start > preroll:  # without an index, as in MPEG-TS, a seek can land after its target
        return _decode_range(path, start, end, 4 * preroll + 1)
    return np.array(frames, np.uint8)
