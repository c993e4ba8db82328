"""The shared steps of the models that render one motion vector per cell: `blocks` and IM-Net."""

from dataclasses import dataclass
from typing import ClassVar

from vs_vfi_kernels.dsl import Array
from vs_vfi_models.devices import check_device, working_on
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.model import Model, Span
from vs_vfi_models.motion.compensation import compensate_motion
from vs_vfi_models.motion.overlays import MotionWithOverlays, detect_overlays, zero_overlay_motion
from vs_vfi_models.motion.prepared_frame import PreparedFrame, prepare_frame
from vs_vfi_models.motion.search import estimate_motion
from vs_vfi_models.picture import LARGE_FRAME_PIXELS, Picture

CELL_SIZES = (4, 8, 16, 32)


@dataclass(frozen=True, kw_only=True)
class BlockModel(Model[PreparedFrame, MotionWithOverlays]):
    """`cell` is the side, in luma pixels, of the square that shares a motion vector. Larger cells are faster.

    By default it is selected from the frame size.
    """

    curves_paths: ClassVar[bool] = True
    small_frame_pixels: ClassVar[int] = 1024 * 576  # the largest frame whose default cell is 4

    cell: int | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.cell is not None and (type(self.cell) is not int or self.cell not in CELL_SIZES):
            raise InvalidArgumentError(
                f"{type(self).__name__}: cell={self.cell!r} is not allowed. Use one of {CELL_SIZES}, or None."
            )
        check_device(self.device, self.requires_torch)

    def prepare(self, picture: Picture) -> PreparedFrame:
        with working_on(self.device, requires_torch=self.requires_torch) as device:
            return prepare_frame(device, picture, self.cell or self._select_cell_size(picture))

    def analyse(self, first: PreparedFrame, second: PreparedFrame) -> MotionWithOverlays:
        with working_on(self.device, requires_torch=self.requires_torch):
            return detect_overlays(first.pyramid, second.pyramid, estimate_motion(first.pyramid, second.pyramid))

    def render_warp_field(
        self, span: Span[PreparedFrame, MotionWithOverlays], field: Array, t: float, out: Picture
    ) -> None:
        """Apply the overlay masks to the warp `field`, in place, and render it into `out`."""
        zero_overlay_motion(span, t, field)
        compensate_motion(span.first, span.second, field, t, out)

    def _select_cell_size(self, picture: Picture) -> int:
        """Scale the cell with the frame, so that an object spans a similar number of cells at any resolution."""
        pixel_count = picture.height * picture.width
        return 4 if pixel_count <= self.small_frame_pixels else 8 if pixel_count <= LARGE_FRAME_PIXELS else 16
