"""Detection and masking of static overlays (subtitles, logos and HUDs) over a pan."""

from dataclasses import dataclass

from vs_vfi_kernels.dsl import Array
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_kernels.motion import overlays as kernels
from vs_vfi_models.model import Span
from vs_vfi_models.motion.prepared_frame import PreparedFrame
from vs_vfi_models.motion.pyramid import Pyramid
from vs_vfi_models.motion.search import MotionField

_DETECT_OVERLAYS = Kernel.specialize(kernels.detect_overlays)
_ZERO_OVERLAY_MOTION = Kernel.specialize(kernels.zero_overlay_motion)


@dataclass(frozen=True, eq=False)
class MotionWithOverlays(MotionField):
    overlays: Array  # (rows, columns) uint8: 1 for each cell that touches an overlay
    has_overlays: Array  # (1,) uint8 on the device: whether any cell does


def detect_overlays(first: Pyramid, second: Pyramid, motion: MotionField) -> MotionWithOverlays:
    overlays, has_overlays = first.device.call(_DETECT_OVERLAYS, first.finest, second.finest, motion.forward)
    return MotionWithOverlays(motion.forward, motion.backward, motion.cell, overlays, has_overlays)


def zero_overlay_motion(span: Span[PreparedFrame, MotionWithOverlays], t: float, field: Array) -> None:
    """Apply the overlay masks of `span` and its neighbors to the warp `field`, in place."""
    before, after = (neighbor.pair if neighbor else span.pair for neighbor in (span.before, span.after))
    span.first.pyramid.device.run(
        _ZERO_OVERLAY_MOTION,
        field.shape,
        before=before.overlays,
        before_has_overlays=before.has_overlays,
        current=span.pair.overlays,
        current_has_overlays=span.pair.has_overlays,
        after=after.overlays,
        after_has_overlays=after.has_overlays,
        t=t,
        scale=1 / span.pair.cell,
        field=field,
    )
