"""Converts the network's logits to one prediction for each cell, and that to a warp field for OBMC.

Vectors are in samples of the finest pyramid level, where a cell is `CELL_SIZE` samples wide. `t` is (batch, 1, 1, 1).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from vs_vfi_kernels.motion.block_matching import CELL_SIZE
from vs_vfi_models.imnet.inputs import NetworkInputs
from vs_vfi_models.imnet.network import OFFSET_CLASS_COUNT, Logits

OFFSET_CLASS_SPACING = 1 / 6
CLUSTER_RADIUS = 1.0  # candidates within this L1 distance of the argmax have full weight; at twice it, none


class Prediction(NamedTuple):
    """Each field is (batch, rows, columns, ...)."""

    candidate_probabilities: Tensor  # (CANDIDATE_COUNT,)
    candidate_blend_weights: Tensor  # (CANDIDATE_COUNT,): the second frame's weight, given each candidate
    vector: Tensor  # (2,): from the first frame to the second
    offset_probabilities: Tensor  # (2, OFFSET_CLASS_COUNT)
    offset: Tensor  # (2,): the expected subpixel correction of `vector`
    acceleration: Tensor  # (2,)
    blend_weight: Tensor  # (1,): of the second frame
    filter_blur: Tensor  # (1,): from 0 to 1


def get_class_offsets(like: Tensor) -> Tensor:
    """Return (OFFSET_CLASS_COUNT,): the offset of each class, on the device of `like`."""
    return (torch.arange(OFFSET_CLASS_COUNT, device=like.device) - OFFSET_CLASS_COUNT // 2) * OFFSET_CLASS_SPACING


def decode_logits(logits: Logits, inputs: NetworkInputs[Tensor], t: Tensor, classify: bool = True) -> Prediction:
    """With `classify=False`, the first logit of each offset is read as a regressed value."""
    candidates, probabilities = inputs.candidates, logits.candidates.softmax(-1)
    # The mean of two distinct motions matches neither, so only the cluster around the argmax is averaged.
    best = candidates.gather(-1, probabilities.argmax(-1)[..., None, None].expand(-1, -1, -1, 2, 1))
    distance_x, distance_y = (candidates - best).abs_().unbind(-2)
    weights = probabilities * (2 - (distance_x + distance_y) / CLUSTER_RADIUS).clamp_(0, 1)
    weights = weights / weights.sum(-1, keepdim=True)
    blend_weights = (logits.occlusion + t.logit()).sigmoid()
    offset_probabilities = logits.offsets.softmax(-1)
    offset = offset_probabilities @ get_class_offsets(t) if classify else logits.offsets[..., 0] * OFFSET_CLASS_SPACING
    acceleration_correction = (inputs.accelerations * logits.accelerations[..., None, :]).sum(-1) / 4
    return Prediction(
        candidate_probabilities=probabilities,
        candidate_blend_weights=blend_weights,
        vector=(candidates * weights[..., None, :]).sum(-1),
        offset_probabilities=offset_probabilities,
        offset=offset,
        acceleration=inputs.accelerations[..., 0] + acceleration_correction,
        blend_weight=(blend_weights * weights).sum(-1, keepdim=True).clamp(1e-3, 1 - 1e-3),
        filter_blur=(logits.filter_blur - 3).sigmoid(),
    )


def compute_endpoints(vector: Tensor, acceleration: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """Return the displacements along a quadratic trajectory, from time `t` to the first frame and to the second."""
    quadratic_offset = acceleration * (t * (1 - t) / 2)
    return quadratic_offset - t * vector, quadratic_offset + (1 - t) * vector


def to_warp_field(prediction: Prediction, t: Tensor, cell: int) -> Tensor:
    """Return (batch, WARP_CHANNEL_COUNT, rows, columns), in luma pixels, for cells of `cell` pixels."""
    start, end = compute_endpoints(prediction.vector + prediction.offset, prediction.acceleration, t)
    scale = cell / CELL_SIZE
    channels = start * scale, end * scale, prediction.blend_weight, prediction.filter_blur
    return torch.cat(channels, -1).permute(0, 3, 1, 2)
