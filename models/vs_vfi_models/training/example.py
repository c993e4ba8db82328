"""A training example: four consecutive frames, and the ground truth between the middle two."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vs_vfi_models.picture import Format, Picture

NEIGHBOR_DROPOUT = 0.12  # the probability that `before`, or `after`, is None

type RgbFrame = NDArray[np.uint8]
"""(3, height, width), RGB, contiguous."""

type FlowArray = NDArray[np.float32]
"""(2, height, width): optical flow in pixels; dx, then dy."""


@dataclass(frozen=True, eq=False)
class GroundTruthMotion:
    """The exact optical flow of a generated scene. An edge pixel belongs to the layer that covers its center."""

    forward: FlowArray  # from the first frame's pixels to the second
    backward: FlowArray  # from the second frame's pixels to the first
    to_first: FlowArray  # from the pixels at time t
    to_second: FlowArray


@dataclass(frozen=True, eq=False)
class Example:
    """The input frames are at times -1, 0, 1 and 2. `before` or `after` may be None, as at a scene change."""

    before: RgbFrame | None
    first: RgbFrame
    second: RgbFrame
    after: RgbFrame | None
    t: float
    truth: RgbFrame  # the ground truth at time `t`
    motion: GroundTruthMotion | None = None  # None for real footage

    def to_pictures(self) -> tuple[Picture, Picture, Picture | None, Picture | None]:
        """Return `first`, `second`, `before` and `after`: the arguments of `Model.create_span`."""
        before, after = (None if frame is None else as_picture(frame) for frame in (self.before, self.after))
        return as_picture(self.first), as_picture(self.second), before, after


def as_picture(frame: RgbFrame) -> Picture:
    return Picture(tuple(frame), Format("rgb", matrix=0))
