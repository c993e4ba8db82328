"""Model-independent facts about two source frames, and the decision whether a cut lies between them."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from vs_vfi.arguments.numeric import parse_fraction, parse_frame_numbers
from vs_vfi.clip.source import SourceFrame
from vs_vfi_models.detection.scene_change import (
    MAX_SENSITIVITY,
    MIN_SENSITIVITY,
    PairStatistics,
    SceneChange,
    detect_scene_change,
)
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.picture import Picture


@dataclass(frozen=True, eq=False)
class FramePair:
    """Source frame `first` and a later one, `second`."""

    first: int
    second: int
    is_identical: bool
    is_compatible: bool  # False if only one has alpha, or they differ in range: they cannot be blended
    flagged_cuts: list[int] | None  # scene starts in first+1..second, by the props; None without such props
    durations: list[float] | None  # seconds, of first..second-1
    statistics: PairStatistics | None  # None unless `GraphContext.needs_statistics`

    @property
    def frame_count(self) -> int:
        return self.second - self.first

    @classmethod
    def from_frames(cls, frames: Sequence[SourceFrame], statistics: PairStatistics | None) -> Self:
        """`frames` are consecutive. Only the pixels of the first and the last are read."""
        first, second = frames[0].picture, frames[-1].picture
        is_compatible = (len(first.planes), first.format.full_range) == (len(second.planes), second.format.full_range)
        flags = {
            later.number: max(earlier.get_int_prop("_SceneChangeNext", -1), later.get_int_prop("_SceneChangePrev", -1))
            for earlier, later in pairwise(frames)
        }
        durations = [float(frame.duration or 0) for frame in frames[:-1]]
        return cls(
            frames[0].number,
            frames[-1].number,
            is_compatible and not (statistics and statistics.mean_abs_diff) and _are_identical(first, second),
            is_compatible,
            [number for number, flag in flags.items() if flag > 0] if max(flags.values()) >= 0 else None,
            durations if all(durations) else None,
            statistics,
        )


def _are_identical(first: Picture, second: Picture) -> bool:
    # Compare every 64th row first: nearly all pairs differ there.
    return all(
        np.array_equal(a[::row_step], b[::row_step])
        for row_step in (64, 1)
        for a, b in zip(first.planes, second.planes, strict=True)
    )


@dataclass(frozen=True)
class CutPolicy:
    """The `cuts` and `sensitivity` arguments. A list overrides the frame props, which override detection."""

    listed_cuts: list[int] | None
    sensitivity: float

    @classmethod
    def from_arguments(cls, cuts: object, sensitivity: object, length: int) -> Self:
        parsed_sensitivity = float(parse_fraction("sensitivity", sensitivity, MIN_SENSITIVITY, MAX_SENSITIVITY))
        if cuts is not None and parsed_sensitivity != 1:
            raise InvalidArgumentError(
                f"sensitivity={sensitivity!r} applies to detection, which cuts=[...] disables. Drop one."
            )
        return cls(None if cuts is None else parse_frame_numbers("cuts", cuts, length), parsed_sensitivity)

    def get_explicit_cuts(self, pair: FramePair) -> list[int] | None:
        """Return the listed or flagged scene starts within `pair`; None if detection must decide."""
        if self.listed_cuts is None:
            return pair.flagged_cuts
        return self.listed_cuts[
            bisect_right(self.listed_cuts, pair.first) : bisect_right(self.listed_cuts, pair.second)
        ]

    def crosses_cut(self, pair: FramePair, *neighbors: FramePair) -> bool:
        """Whether `pair` crosses a cut. The adjacent pairs, `neighbors`, are the detector's baseline."""
        if not pair.is_compatible:
            return True
        if (explicit_cuts := self.get_explicit_cuts(pair)) is not None:
            return bool(explicit_cuts)
        return not pair.is_identical and self.detect_scene_change(pair, neighbors).is_cut

    def detect_scene_change(self, pair: FramePair, neighbors: Sequence[FramePair]) -> SceneChange:
        assert pair.statistics
        baseline = [
            neighbor.statistics.scale_to_duration(pair.frame_count / neighbor.frame_count)
            for neighbor in neighbors
            if neighbor.statistics
        ]
        return detect_scene_change(pair.statistics, baseline, self.sensitivity)
