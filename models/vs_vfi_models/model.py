"""The model interface. It has three steps, so that a caller can cache the first two across output frames."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from vs_vfi_models.picture import Picture


@dataclass(frozen=True, eq=False)
class Neighbor[Pair]:
    """The analysis of an adjacent pair, which ends on a span's first frame or starts on its second."""

    pair: Pair
    duration: float = 1.0  # relative to the span's duration


@dataclass(frozen=True, eq=False)
class Span[Prepared, Pair]:
    """Two prepared frames and their analysis. `before` and `after` are None across a cut and at a clip's ends."""

    first: Prepared
    second: Prepared
    pair: Pair
    before: Neighbor[Pair] | None = None
    after: Neighbor[Pair] | None = None


class Model[Prepared, Pair](ABC):
    """A model is a frozen dataclass of settings. Construction validates them, and compiles nothing.

    Each step depends only on its arguments, modifies none but `out`, and may run in many threads at once.
    """

    name: ClassVar[str]
    curves_paths: ClassVar[bool] = False  # whether `render` reads `Span.before` and `Span.after`
    requires_torch: ClassVar[bool] = False  # whether torch, as well as the kernels, must work on the model's device

    @abstractmethod
    def prepare(self, picture: Picture) -> Prepared:
        """Run once for each source frame. The result may hold references to the planes of `picture`."""

    @abstractmethod
    def analyse(self, first: Prepared, second: Prepared) -> Pair:
        """Run once for each pair of source frames."""

    @abstractmethod
    def render(self, span: Span[Prepared, Pair], t: float, out: Picture) -> None:
        """Write the frame at 0 < `t` < 1 to `out`, which has the shape and format of the source frames."""

    def create_span(
        self, first: Picture, second: Picture, before: Picture | None = None, after: Picture | None = None
    ) -> Span[Prepared, Pair]:
        """Run `prepare` and `analyse` on evenly spaced pictures, for a caller without a cache."""
        prepared_first, prepared_second = self.prepare(first), self.prepare(second)
        earlier = later = None
        if self.curves_paths and before is not None:
            earlier = Neighbor(self.analyse(self.prepare(before), prepared_first))
        if self.curves_paths and after is not None:
            later = Neighbor(self.analyse(prepared_second, self.prepare(after)))
        return Span(prepared_first, prepared_second, self.analyse(prepared_first, prepared_second), earlier, later)

    def interpolate_frame(
        self,
        first: Picture,
        second: Picture,
        t: float = 0.5,
        before: Picture | None = None,
        after: Picture | None = None,
    ) -> Picture:
        """Run all three steps, and return the frame at `t`."""
        out = first.blank()
        self.render(self.create_span(first, second, before, after), t, out)
        return out
