"""Selection of the reference frames to interpolate between: all frames, the undamaged ones, or the unique ones."""

from bisect import bisect_left
from collections.abc import Iterable
from fractions import Fraction
from itertools import groupby
from math import floor
from typing import NamedTuple, Self

from vs_vfi.pipeline.frame_pair import CutPolicy, FramePair
from vs_vfi.pipeline.request_context import RequestContext
from vs_vfi_models.detection.duplicates import FrameDifference, find_duplicate_run, is_pulldown
from vs_vfi_models.errors import InvalidArgumentError

MAX_DAMAGED_RUN_LENGTH = 120  # consecutive frames
DEFAULT_DUPLICATE_RUN_LENGTH, MAX_DUPLICATE_RUN_LENGTH = 4, 12  # frames; a longer run is a hold
MIN_PULLDOWN_RATE = 45  # fps: below this rate, alternating runs of 3 and 2 frames are animation timing


class ReferenceFrame(NamedTuple):
    frame: int
    position: Fraction | int  # the source position at which the picture was captured


class ReferenceWindow(NamedTuple):
    """The references around a position: first.position <= position < second.position. None past the clip's ends."""

    before: ReferenceFrame | None
    first: ReferenceFrame | None
    second: ReferenceFrame | None
    after: ReferenceFrame | None

    @classmethod
    def from_numbers(cls, numbers: Iterable[int], length: int) -> Self:
        return cls(*[ReferenceFrame(number, number) if 0 <= number < length else None for number in numbers])


class AllFramesSelector:
    window_size = 4  # the maximum count of source frames that one position needs
    reads_pixels = False  # whether the selection depends on the frames' content and on `FramePair.statistics`
    replaces_frames = False  # whether some frames must not be shown, even in a held scene

    def passes_through(self, position: Fraction) -> bool:
        """Whether `position` is known to be that of a reference frame, without reading any frame."""
        return position.denominator == 1

    def get_frame_range(self, position: Fraction) -> range:
        """Return the source frames that `position` needs: all, unless `reads_pixels`. It may exceed the clip."""
        frame = floor(position)
        return range(frame, frame + 1) if self.passes_through(position) else range(frame - 1, frame + 3)

    def select_references(self, context: RequestContext, position: Fraction) -> ReferenceWindow:
        frame = floor(position)
        return ReferenceWindow.from_numbers(range(frame - 1, frame + 3), context.length)

    def get_fallback_frame(self, position: Fraction, pair: FramePair, cut_policy: CutPolicy) -> int:
        """Return the frame to copy at `position`, within a `pair` that crosses a cut."""
        return floor(position)


class UndamagedFrameSelector(AllFramesSelector):
    window_size = 6
    replaces_frames = True

    def __init__(self, damaged_frames: list[int], length: int, cut_policy: CutPolicy) -> None:
        runs = [[frame for _, frame in run] for _, run in groupby(enumerate(damaged_frames), key=lambda e: e[1] - e[0])]
        self._runs = {frame: (run[0], run[-1]) for run in runs for frame in run}
        scene_starts = [0, *(cut_policy.listed_cuts or ()), length]
        for run in runs:
            first, last = run[0], run[-1]
            if len(run) > MAX_DAMAGED_RUN_LENGTH:
                raise InvalidArgumentError(
                    f"frames {first} to {last} are {len(run)} in a row, and at most {MAX_DAMAGED_RUN_LENGTH} "
                    "can be repaired. Omit one of them from `frames`, or trim them from the clip."
                )
            adjacent_starts = set(scene_starts[bisect_left(scene_starts, first) : bisect_left(scene_starts, last + 2)])
            if len(adjacent_starts) > 1:
                raise InvalidArgumentError(
                    f"frames {first} to {last} cover a whole scene, so it has no reference frame. "
                    "Omit one of its frames from `frames`."
                )

    def passes_through(self, position: Fraction) -> bool:
        return position.denominator == 1 and position.numerator not in self._runs

    def get_frame_range(self, position: Fraction) -> range:
        if self.passes_through(position):
            return super().get_frame_range(position)
        numbers = self._find_undamaged_window(floor(position))
        return range(numbers[0], numbers[-1] + 1)

    def select_references(self, context: RequestContext, position: Fraction) -> ReferenceWindow:
        return ReferenceWindow.from_numbers(self._find_undamaged_window(floor(position)), context.length)

    def _find_undamaged_window(self, frame: int) -> tuple[int, int, int, int]:
        """Return two undamaged frames at or before `frame`, and two after it. They may lie outside the clip."""
        first, second = self._skip_damaged(frame, -1), self._skip_damaged(frame + 1, 1)
        return self._skip_damaged(first - 1, -1), first, second, self._skip_damaged(second + 1, 1)

    def _skip_damaged(self, frame: int, direction: int) -> int:
        if frame not in self._runs:
            return frame
        first, last = self._runs[frame]
        return last + 1 if direction > 0 else first - 1

    def get_fallback_frame(self, position: Fraction, pair: FramePair, cut_policy: CutPolicy) -> int:
        # A detected cut cannot be located within a damaged run, so assume that it is in the middle.
        explicit_cuts = cut_policy.get_explicit_cuts(pair)
        cut_position = explicit_cuts[0] if explicit_cuts else (pair.first + pair.second + 1) / 2
        return pair.first if position < cut_position else pair.second


class UniqueFrameSelector(AllFramesSelector):
    """The first frame of each run of duplicates is a reference. In a hold, every frame is."""

    reads_pixels = True

    def __init__(self, max_run_length: int) -> None:
        self._max_run_length = max_run_length
        self.window_size = 7 * max_run_length + 2

    def passes_through(self, position: Fraction) -> bool:
        return False

    def _get_differences(self, context: RequestContext, frames: range) -> list[FrameDifference]:
        """Return the differences of `frames` from their predecessors, up to the first that cannot be noise."""
        differences: list[FrameDifference] = []
        for frame in frames[: self._max_run_length]:
            differences.append(context.get_difference(frame))
            if not differences[-1].may_be_noise:
                break
        return differences

    def _find_run(self, context: RequestContext, frame: int) -> tuple[int, int]:
        """Return the reference frame at or before `frame`, and the next one."""
        differences_before = self._get_differences(context, range(frame, 0, -1))
        differences_after = self._get_differences(context, range(frame + 1, context.length))
        starts_clip = len(differences_before) == frame and all(
            difference.may_be_noise for difference in differences_before
        )
        count_before, count_after = find_duplicate_run(
            [*differences_before, None] if starts_clip else differences_before, differences_after, self._max_run_length
        )
        return frame - count_before, frame + count_after + 1

    def _get_reference(self, context: RequestContext, frame: int) -> ReferenceFrame:
        """Return `frame` with its position. In 3:2 pulldown, the run of two frames starts half a frame late."""
        start, end = frame - 3, frame + 2
        if (
            start >= 0
            and self._find_run(context, frame) == (frame, end)
            and self._find_run(context, frame - 1) == (start, frame)
        ):
            long_pair, short_pair = context.get_pairs([(start, frame), (frame, end)])
            is_high_rate = long_pair.durations and max(long_pair.durations) < 1 / MIN_PULLDOWN_RATE
            if (
                is_high_rate
                and long_pair.statistics
                and short_pair.statistics
                and is_pulldown(long_pair.statistics, short_pair.statistics)
            ):
                return ReferenceFrame(frame, frame - Fraction(1, 2))
        return ReferenceFrame(frame, frame)

    def select_references(self, context: RequestContext, position: Fraction) -> ReferenceWindow:
        start, end = self._find_run(context, floor(position))
        if end == context.length:
            return ReferenceWindow(None, ReferenceFrame(start, start), None, None)
        second = self._get_reference(context, end)
        if second.position <= position:
            start, end = self._find_run(context, end)
            second = self._get_reference(context, end)
        first = self._get_reference(context, start)
        current_difference = context.get_difference(end)
        before = self._get_outer_reference(context, start - 1, current_difference, side=0)
        after = self._get_outer_reference(context, end, current_difference, side=1)
        return ReferenceWindow(before, first, second, after)

    def _get_outer_reference(
        self, context: RequestContext, frame: int, current_difference: FrameDifference, side: int
    ) -> ReferenceFrame | None:
        """Return the reference at the start (`side` 0) or end (1) of the run of `frame`; None in a hold."""
        if not 0 <= frame < context.length - 1:
            return None
        run = self._find_run(context, frame)
        difference = context.get_difference(run[1])
        if difference.may_be_noise and current_difference.exceeds(difference.peak):
            return None
        return self._get_reference(context, run[side])


def create_selector(duplicates: object) -> AllFramesSelector:
    """Return the selector for the `duplicates` argument."""
    if isinstance(duplicates, bool):
        return UniqueFrameSelector(DEFAULT_DUPLICATE_RUN_LENGTH) if duplicates else AllFramesSelector()
    if not isinstance(duplicates, int) or not 2 <= duplicates <= MAX_DUPLICATE_RUN_LENGTH:
        raise InvalidArgumentError(
            f"duplicates={duplicates!r} is not allowed. Use True, False, "
            f"or the maximum run length of duplicate frames to replace, from 2 to {MAX_DUPLICATE_RUN_LENGTH}."
        )
    return UniqueFrameSelector(duplicates)
