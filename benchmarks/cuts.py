"""Scene detection rates on a test sequence spliced from single shots: python -m benchmarks.cuts DIRECTORY..."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from string import digits
from typing import NamedTuple

import av
import numpy as np

from vs_vfi_models.detection.scene_change import compare_thumbnails, create_thumbnail, detect_scene_change
from vs_vfi_models.picture import Format, Picture

WIDTH, HEIGHT = 480, 270  # this size and full HD have the same thumbnail size
MAX_FRAME_COUNT = 25  # of each shot
FORMAT = Format("yuv", subsampling=(1, 1), full_range=False)
BLACK = np.array([16, 128, 128], np.float32)[:, None, None]
WHITE = np.array([235, 128, 128], np.float32)[:, None, None]
SPLICE_TYPES = ("random", "dark", "look-alike", "same film")
EFFECTS = ("plain", "plain", "plain", "fast", "on twos", "whip pan", "flash", "fade")


class PairLabel(NamedTuple):
    """The ground truth for a pair of consecutive frames."""

    is_cut: bool
    category: str  # one of SPLICE_TYPES for a cut, and otherwise one of EFFECTS


def read_shot(path: Path) -> np.ndarray:
    """Return (frame_count, 3, HEIGHT, WIDTH) uint8 YUV."""
    with av.open(str(path)) as container:
        frames = islice(container.decode(video=0), MAX_FRAME_COUNT)
        return np.stack(
            [frame.reformat(WIDTH, HEIGHT, "yuv444p", interpolation="AREA").to_ndarray() for frame in frames]
        )


def apply_whip_pan(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pan by up to a quarter of the width per frame, with the motion blur of a 180-degree shutter."""
    speeds = rng.uniform(0.08, 0.25) * WIDTH * np.sin(np.linspace(0, np.pi, len(frames))) ** 2
    for frame, speed, offset in zip(frames, speeds, np.cumsum(speeds).astype(int), strict=True):
        blur_width = int(speed / 2) + 1
        row_sums = np.pad(frame, ((0, 0), (0, 0), (0, offset + blur_width)), "symmetric")[..., offset:].cumsum(2)
        frame[:] = (row_sums[..., blur_width:] - row_sums[..., :-blur_width]) / blur_width
    return frames


def apply_flash(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a flash that is strongest at the right edge and decays over up to three frames."""
    falloff = np.linspace(rng.uniform(0.2, 1), 1, WIDTH, dtype=np.float32)
    strength, decay = rng.uniform(0.5, 3), rng.choice([0, 0.3, 0.5])
    for age, frame in enumerate(frames[len(frames) // 2 :][:3]):
        frame[0] += strength * decay**age * falloff * (frame[0] + 10)
    return frames


def apply_fade(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fade to black or white, and back."""
    color = WHITE if rng.random() < 0.25 else BLACK
    gains = np.abs(np.arange(len(frames), dtype=np.float32) - len(frames) // 2) / (len(frames) // 2)
    return color + (frames - color) * gains[:, None, None, None]


def sample_segment(shot: np.ndarray, effect: str, is_dark: bool, rng: np.random.Generator) -> np.ndarray:
    """Return 9 to 20 consecutive frames of `shot`, with `effect` applied."""
    if effect == "fast":
        shot = shot[::2]
    elif effect == "on twos":
        shot = shot[::2].repeat(2, 0)
    length = min(len(shot), int(rng.integers(9, 21)))
    start = rng.integers(len(shot) - length + 1)
    frames = shot[start : start + length].astype(np.float32)
    if apply_effect := {"whip pan": apply_whip_pan, "flash": apply_flash, "fade": apply_fade}.get(effect):
        frames = apply_effect(frames, rng)
    if is_dark:
        frames = BLACK + (frames - BLACK) * 0.12
    if is_dark or effect == "on twos":
        frames[:, 0] += rng.standard_normal(frames[:, 0].shape, np.float32)
    return (frames + 0.5).clip(0, 255).astype(np.uint8)


def generate_sequence(shots: dict[str, np.ndarray], cut_count: int, seed: int) -> Iterator[tuple[Picture, PairLabel]]:
    """Yield each frame with the label of the pair that it ends.

    Shots whose names differ only in trailing digits are from the same film.
    """
    rng = np.random.default_rng(seed)
    previews = {name: shot[0, :, ::15, ::15].astype(np.float32) for name, shot in shots.items()}
    name = next(iter(shots))
    for splice_type, next_splice_type in pairwise([*rng.choice(SPLICE_TYPES, cut_count + 1), "random"]):
        candidates = [candidate for candidate in shots if candidate != name]
        same_film = [candidate for candidate in candidates if candidate.rstrip(digits) == name.rstrip(digits)]
        other_films = [candidate for candidate in candidates if candidate not in same_film]
        if splice_type == "look-alike" and other_films:
            differences = [np.abs(previews[candidate] - previews[name]).mean() for candidate in other_films]
            name = other_films[np.argmin(differences)]
        elif splice_type == "same film" and same_film:
            name = rng.choice(same_film)
        else:
            name, splice_type = rng.choice(candidates), "dark" if splice_type == "dark" else "random"
        effect, is_dark = rng.choice(EFFECTS), "dark" in (splice_type, next_splice_type)
        for n, frame in enumerate(sample_segment(shots[name], effect, is_dark, rng)):
            picture = Picture((frame[0], frame[1, ::2, ::2].copy(), frame[2, ::2, ::2].copy()), FORMAT)
            yield picture, PairLabel(n == 0, str(splice_type if n == 0 else effect))


def print_detection_rates(labels: Sequence[PairLabel], detections: Sequence[bool]) -> None:
    pair_counts: Counter[PairLabel] = Counter()
    detection_counts: Counter[PairLabel] = Counter()
    for label, is_detected in zip(labels, detections, strict=True):
        for key in (label, label._replace(category="all")):
            pair_counts[key] += 1
            detection_counts[key] += is_detected
    for key, pair_count in sorted(pair_counts.items(), reverse=True):
        title, count = "cuts found" if key.is_cut else "false cuts", detection_counts[key]
        print(f"  {title}, {key.category:<11}{count:>5} of {pair_count:<6}{count / pair_count:>8.2%}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, help="directories of mp4 files, of one shot each")
    parser.add_argument("--cuts", type=int, default=1000, help="the number of cuts in the test sequence")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sensitivity", type=float, nargs="+", default=[1.0])
    arguments = parser.parse_args(argv)
    paths = [path for directory in arguments.directories for path in sorted(directory.glob("*.mp4"))]
    shots = {path.stem: read_shot(path) for path in paths}
    if len(shots) < 2:
        parser.error(f"the directories hold {len(shots)} mp4 files, and a cut requires 2.")
    sequence = generate_sequence(shots, arguments.cuts, arguments.seed)
    thumbnails = ((create_thumbnail(picture), label) for picture, label in sequence)
    statistics, labels = [], []
    for (thumbnail0, _), (thumbnail1, label) in pairwise(thumbnails):
        statistics.append(compare_thumbnails(thumbnail0, thumbnail1))
        labels.append(label)
    neighbors = [[statistics[k] for k in (n - 1, n + 1) if 0 <= k < len(statistics)] for n in range(len(statistics))]
    for sensitivity in arguments.sensitivity:
        print(f"sensitivity {sensitivity:g}")
        detections = [
            detect_scene_change(pair, adjacent, sensitivity).is_cut
            for pair, adjacent in zip(statistics, neighbors, strict=True)
        ]
        print_detection_rates(labels, detections)


if __name__ == "__main__":
    main()
