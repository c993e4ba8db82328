"""IM-Net's inputs: candidate vectors from block matching, their features, and the motion-compensated frames."""

from typing import NamedTuple

from vs_vfi_kernels.dsl import Array
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_kernels.motion import candidate_features as kernels
from vs_vfi_kernels.motion.block_matching import CELL_SIZE
from vs_vfi_models.model import Span
from vs_vfi_models.motion.prepared_frame import PreparedFrame, to_pyramid_span
from vs_vfi_models.motion.search import MotionField, estimate_global_motion, get_common_area
from vs_vfi_models.motion.trajectories import compute_trajectories

_GATHER_CANDIDATES = Kernel.specialize(kernels.gather_candidates)
_CANDIDATE_FEATURES = Kernel.specialize(kernels.compute_candidate_features)
_ENDPOINT_FEATURES = Kernel.specialize(kernels.compute_endpoint_features)
_BLOCK_FEATURES = Kernel.specialize(kernels.compute_block_features)
_ALIGN_BLOCKS = Kernel.specialize(kernels.align_blocks)


class NetworkInputs[Values](NamedTuple):
    """Arrays for one output frame, or tensors with a leading batch axis.

    `vs_vfi_kernels.motion.candidate_features` defines the channels and their units.
    """

    candidates: Values  # (rows, columns, 2, CANDIDATE_COUNT)
    accelerations: Values  # (rows, columns, 2, ACCELERATION_COUNT)
    features: Values  # (rows, columns, FEATURE_COUNT)
    pictures: Values  # (2, 4 rows, 4 columns), 0 to 255: each frame's luma, warped to time t by the merged vectors


def compute_network_inputs(span: Span[PreparedFrame, MotionField], t: float) -> NetworkInputs[Array]:
    first, second, motion = span.first.pyramid, span.second.pyramid, span.pair
    device, grid_shape, area = first.device, first.grid_shape, get_common_area(first, second)
    trajectories = compute_trajectories(to_pyramid_span(span), t)
    inputs = NetworkInputs(
        candidates=device.empty((*grid_shape, 2, kernels.CANDIDATE_COUNT)),
        accelerations=device.empty((*grid_shape, 2, kernels.ACCELERATION_COUNT)),
        features=device.empty((*grid_shape, kernels.FEATURE_COUNT)),
        pictures=device.empty((2, CELL_SIZE * grid_shape[0], CELL_SIZE * grid_shape[1])),
    )
    before_gain, after_gain = (
        1 / float(neighbor.duration) if neighbor else 0.0 for neighbor in (span.before, span.after)
    )
    device.run(
        _GATHER_CANDIDATES,
        grid_shape,
        trajectories=trajectories.linear_motion,
        from_first=trajectories.from_first,
        from_second=trajectories.from_second,
        # With a gain of 0 the field's values are unused, so any field can replace a missing one.
        before=(span.before.pair if span.before else motion).backward,
        after=(span.after.pair if span.after else motion).forward,
        before_gain=before_gain,
        after_gain=after_gain,
        pooled=trajectories.pooled,
        global_motion=estimate_global_motion(device, trajectories.linear_motion),
        t=t,
        out=inputs.candidates,
    )
    device.run(
        _CANDIDATE_FEATURES,
        grid_shape,
        first=first.finest,
        second=second.finest,
        area=area,
        forward=motion.forward,
        backward=motion.backward,
        candidates=inputs.candidates,
        t=t,
        features=inputs.features,
    )
    for endpoint, pyramid, accelerations, gain in (
        (0, first, trajectories.start_accelerations, before_gain),
        (1, second, trajectories.end_accelerations, after_gain),
    ):
        device.run(
            _ENDPOINT_FEATURES,
            grid_shape,
            candidates=inputs.candidates,
            trajectories=trajectories.linear_motion,
            area=area,
            smoothed_accelerations=accelerations,
            global_acceleration=estimate_global_motion(device, accelerations),
            gain=gain,
            endpoint=endpoint,
            t=t,
            accelerations=inputs.accelerations,
            features=inputs.features,
        )
        aligned = inputs.pictures[endpoint]
        device.run(_ALIGN_BLOCKS, grid_shape, pyramid.finest, trajectories.linear_motion, endpoint - t, aligned)
    device.run(
        _BLOCK_FEATURES,
        grid_shape,
        candidates=inputs.candidates,
        start_accelerations=trajectories.start_accelerations,
        end_accelerations=trajectories.end_accelerations,
        acceleration_weight=trajectories.acceleration_weight,
        fine_feature=2.0 if first.cell == CELL_SIZE else 0.0,
        t=t,
        accelerations=inputs.accelerations,
        features=inputs.features,
    )
    return inputs
