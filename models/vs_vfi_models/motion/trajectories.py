"""Motion trajectories through an output frame, and the warp field that `blocks` derives from them."""

from dataclasses import dataclass

from vs_vfi_kernels.dsl import Array
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_kernels.motion import trajectories as kernels
from vs_vfi_kernels.motion.block_matching import CELL_SIZE
from vs_vfi_kernels.motion.compensation import WARP_CHANNEL_COUNT
from vs_vfi_models.model import Span
from vs_vfi_models.motion.pyramid import Pyramid
from vs_vfi_models.motion.search import MotionField, get_common_area

_COMPUTE_TRAJECTORIES = Kernel.specialize(kernels.compute_trajectories)
_BUILD_WARP_FIELD = Kernel.specialize(kernels.build_warp_field)
_ACCELERATION = Kernel.specialize(kernels.estimate_smoothed_acceleration)
ONE_SIDED_ACCELERATION_WEIGHT = 0.6  # beside a scene change or an end of the clip


def estimate_accelerations(span: Span[Pyramid, MotionField]) -> tuple[Array | None, Array | None]:
    """Return the accelerations on the first and on the second frame, or None for one without a neighboring pair.

    Each has one vector per 2x2 cells, in the units of `MotionField` per span duration squared. A trajectory is offset
    from the linear one by `-acceleration * t * (1 - t) / 2`.
    """
    device, before, after = span.first.device, span.before, span.after
    return (
        before and device.call(_ACCELERATION, span.pair.forward, before.pair.backward, float(before.duration)),
        after and device.call(_ACCELERATION, span.pair.backward, after.pair.forward, float(after.duration)),
    )


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Motion from the first frame to the second, on the cells of the output frame."""

    from_first: Array  # (2, rows, columns): the forward field, projected to time t
    from_second: Array  # the backward field, projected and negated
    linear_motion: Array  # their merge: see `kernels.merge_bidirectional`
    pooled: Array  # see `kernels.average_pool`
    start_accelerations: Array  # see `estimate_accelerations`; a missing one is replaced by the other, or by zero
    end_accelerations: Array
    acceleration_weight: float


def compute_trajectories(span: Span[Pyramid, MotionField], t: float) -> Trajectories:
    first, second, motion, device = span.first, span.second, span.pair, span.first.device
    area = get_common_area(first, second)
    from_first, from_second, linear_motion, pooled = device.call(
        _COMPUTE_TRAJECTORIES, first.finest, second.finest, area, motion.forward, motion.backward, t
    )
    accelerations = [field for field in estimate_accelerations(span) if field is not None] or [device.zeros((2, 1, 1))]
    return Trajectories(
        from_first,
        from_second,
        linear_motion,
        pooled,
        start_accelerations=accelerations[0],
        end_accelerations=accelerations[-1],
        acceleration_weight=1.0 if len(accelerations) == 2 else ONE_SIDED_ACCELERATION_WEIGHT,
    )


def compute_warp_field(span: Span[Pyramid, MotionField], t: float, fallback: float = 0.5) -> Array:
    """Return the warp field at time `t`. `fallback` is that of `Blocks`, from 0 to 1."""
    pyramid, trajectories = span.first, compute_trajectories(span, t)
    field = pyramid.device.empty((WARP_CHANNEL_COUNT, *pyramid.grid_shape))
    pyramid.device.run(
        _BUILD_WARP_FIELD,
        pyramid.grid_shape,
        trajectories=trajectories.linear_motion,
        pooled=trajectories.pooled,
        start_accelerations=trajectories.start_accelerations,
        end_accelerations=trajectories.end_accelerations,
        acceleration_weight=trajectories.acceleration_weight,
        uncertainty_threshold=(1.0 - fallback) ** 0.6,
        t=t,
        scale=pyramid.cell / CELL_SIZE,
        out=field,
    )
    return field
