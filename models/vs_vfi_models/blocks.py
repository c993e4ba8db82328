"""The `blocks` model: block matching and overlapped block motion compensation, with no learned weights."""

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

from vs_vfi_models.devices import working_on
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.model import Span
from vs_vfi_models.motion.block_model import BlockModel
from vs_vfi_models.motion.overlays import MotionWithOverlays
from vs_vfi_models.motion.prepared_frame import PreparedFrame, to_pyramid_span
from vs_vfi_models.motion.trajectories import compute_warp_field
from vs_vfi_models.picture import Picture


@dataclass(frozen=True, kw_only=True)
class Blocks(BlockModel):
    """`fallback`, 0 (never) to 1, is how readily a region of uncertain motion is smoothed, then cross-faded."""

    name: ClassVar[str] = "blocks"
    small_frame_pixels: ClassVar[int] = 640 * 480  # with cell=4, standard definition would be as slow as 1080p

    fallback: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.fallback, Real) or not 0 <= self.fallback <= 1:
            raise InvalidArgumentError(f"Blocks: fallback={self.fallback!r} is not allowed. Use a number from 0 to 1.")

    def render(self, span: Span[PreparedFrame, MotionWithOverlays], t: float, out: Picture) -> None:
        with working_on(self.device):
            field = compute_warp_field(to_pyramid_span(span), float(t), self.fallback)
            self.render_warp_field(span, field, float(t), out)
