"""From a source position to a sample: a copy of a source frame, or an interpolation between two."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from math import floor
from typing import Any, NamedTuple

from vs_vfi.pipeline.frame_pair import CutPolicy, FramePair
from vs_vfi.pipeline.reference_frames import AllFramesSelector, ReferenceFrame, ReferenceWindow
from vs_vfi.pipeline.request_context import RequestContext
from vs_vfi.pipeline.scene_models import SceneModelMap
from vs_vfi.timing.clock import TIMESTAMP_TOLERANCE
from vs_vfi_models.model import Model, Neighbor, Span
from vs_vfi_models.picture import Picture


class CopiedSample(NamedTuple):
    """An unchanged source frame."""

    frame: int
    method: str  # the VFIMethod prop
    end_position: Fraction | int  # the position up to which this frame is shown


class Interval:
    """The interval between two consecutive reference frames."""

    def __init__(self, start: ReferenceFrame, end: ReferenceFrame, pair: FramePair) -> None:
        self.start, self.end, self.pair = start, end, pair
        self.frame_count = float(end.position - start.position)

    def get_relative_time(self, position: Fraction) -> float:
        """Return the model's `t` at `position`: 0 at `start`, 1 at `end`, and linear in seconds."""
        durations = self.pair.durations
        if (
            not durations
            or max(durations) - min(durations) <= TIMESTAMP_TOLERANCE
            or self.frame_count != len(durations)
        ):
            return float(position - self.start.position) / self.frame_count
        index, fraction = divmod(position - self.start.frame, 1)
        return (sum(durations[:index]) + float(fraction) * sum(durations[index : index + 1])) / sum(durations)

    def get_relative_duration(self, unit: "Interval") -> float:
        """Return this interval's duration divided by that of `unit`."""
        frame_ratio = self.frame_count / unit.frame_count
        if not self.pair.durations or not unit.pair.durations:
            return frame_ratio
        frame_duration = sum(self.pair.durations) / self.pair.frame_count
        unit_frame_duration = sum(unit.pair.durations) / unit.pair.frame_count
        if abs(frame_duration - unit_frame_duration) <= TIMESTAMP_TOLERANCE:
            return frame_ratio
        return frame_ratio * frame_duration / unit_frame_duration


class InterpolatedSample:
    """An interval that `model` has analyzed, and can render at any position."""

    def __init__(
        self,
        context: RequestContext,
        model: Model[Any, Any],
        interval: Interval,
        before: Interval | None,
        after: Interval | None,
    ) -> None:
        self.frame, self.method, self.end_position = interval.start.frame, model.name, interval.end.position
        self.interval = interval
        pairs = [(item.start.frame, item.end.frame) for item in (before, interval, after) if item]
        prepared, analyses = context.analyze_pairs(model, pairs)
        self._model = model
        self._span = Span(
            prepared[interval.start.frame],
            prepared[interval.end.frame],
            analyses[1 if before else 0],
            Neighbor(analyses[0], before.get_relative_duration(interval)) if before else None,
            Neighbor(analyses[-1], after.get_relative_duration(interval)) if after else None,
        )

    def render(self, position: Fraction, out: Picture) -> None:
        self._model.render(self._span, self.interval.get_relative_time(position), out)


@dataclass(frozen=True, eq=False)
class Sampler:
    scene_models: SceneModelMap
    cut_policy: CutPolicy
    selector: AllFramesSelector

    def sample(self, context: RequestContext, position: Fraction) -> CopiedSample | InterpolatedSample:
        frame = floor(position)
        if self.selector.passes_through(position):
            return CopiedSample(frame, "source", position)
        is_held = self.scene_models.is_held(frame)
        if is_held and not self.selector.replaces_frames:
            return CopiedSample(frame, "source" if position == frame else "hold", frame + 1)
        references = self.selector.select_references(context, position)
        first, second = references.first, references.second
        if first and position == first.position:
            return CopiedSample(first.frame, "source", position)
        if not first or not second:
            nearest = first or second
            assert nearest
            return CopiedSample(nearest.frame, "hold", frame + 1)

        # All positions in an interval share its sample. Threads that race here build equal ones from shared stages.
        model = self.scene_models.get_model(frame)
        results, key = context.get_results(first.frame), (references, id(model))
        if key not in results:
            results[key] = self._sample_interval(context, references, model, is_held)
        sample: CopiedSample | InterpolatedSample | FramePair = results[key]
        if isinstance(sample, FramePair):
            fallback_frame = self.selector.get_fallback_frame(position, sample, self.cut_policy)
            return CopiedSample(fallback_frame, "cut", second.position)
        return sample

    def _sample_interval(
        self, context: RequestContext, references: ReferenceWindow, model: Model[Any, Any], is_held: bool
    ) -> CopiedSample | InterpolatedSample | FramePair:
        """Return the sample between `references.first` and `references.second`, or their pair if it crosses a cut."""
        previous, first, second, following = references
        if not model.curves_paths and self.cut_policy.listed_cuts is not None:
            previous = following = None  # neither the model nor cut detection reads the adjacent intervals
        bounds = list(pairwise(filter(None, (previous, first, second, following))))
        pairs = context.get_pairs([(start.frame, end.frame) for start, end in bounds])
        neighbors = [Interval(start, end, pair) for (start, end), pair in zip(bounds, pairs, strict=True)]
        interval = neighbors.pop(1 if previous else 0)
        if self.cut_policy.crosses_cut(interval.pair, *[neighbor.pair for neighbor in neighbors]):
            return interval.pair
        if interval.pair.is_identical or is_held:
            method = "still" if interval.pair.is_identical else "hold"
            return CopiedSample(interval.start.frame, method, interval.end.position)

        before = after = None
        if model.curves_paths:
            before = neighbors[0] if previous and self._continues_motion(neighbors[0], interval) else None
            after = neighbors[-1] if following and self._continues_motion(neighbors[-1], interval) else None
        return InterpolatedSample(context, model, interval, before, after)

    def _continues_motion(self, neighbor: Interval, interval: Interval) -> bool:
        """Whether `neighbor` may give the acceleration in `interval`. A duplicate frame is not a deceleration."""
        # Comparing `neighbor` with `interval` alone keeps the window at four reference frames.
        return not neighbor.pair.is_identical and not self.cut_policy.crosses_cut(neighbor.pair, interval.pair)
