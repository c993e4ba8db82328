"""Horizontal flips and time reversal of IM-Net's inputs and warp fields, without repeating the motion search."""

from functools import cache

import torch
from torch import Tensor

from vs_vfi_kernels.motion import candidate_features
from vs_vfi_models.imnet.inputs import NetworkInputs


def _build_permutation(count: int, *pairs: tuple[int, int]) -> list[int]:
    """Return the indices 0..`count` - 1 with each of `pairs` swapped."""
    order = list(range(count))
    for left, right in pairs:
        order[left], order[right] = order[right], order[left]
    return order


_GROUP_STARTS = (
    candidate_features.COST,
    candidate_features.FIRST_INCONSISTENCY,
    candidate_features.SECOND_INCONSISTENCY,
    candidate_features.DISTANCE_TO_MERGED,
)
_MIRRORED_PAIRS = [
    (candidate_features.SPATIAL_NEIGHBORS + k, candidate_features.SPATIAL_NEIGHBORS + k + 1) for k in (0, 4, 6)
]
_REVERSED_PAIRS = [
    (candidate_features.FROM_FIRST, candidate_features.FROM_SECOND),
    (candidate_features.FROM_BEFORE, candidate_features.FROM_AFTER),
]


def _build_feature_permutation(
    pairs: list[tuple[int, int]], group_starts: tuple[int, ...], *cell_pairs: tuple[int, int]
) -> list[int]:
    """Permute the feature channels.

    `group_starts` reorders the per-candidate channel groups, `pairs` swaps candidates within each group, and
    `cell_pairs` swaps the per-cell channels that follow.
    """
    by_candidate = [
        start + k for start in group_starts for k in _build_permutation(candidate_features.CANDIDATE_COUNT, *pairs)
    ]
    return by_candidate + _build_permutation(candidate_features.FEATURE_COUNT, *cell_pairs)[len(by_candidate) :]


def mirror_inputs(inputs: NetworkInputs[Tensor]) -> NetworkInputs[Tensor]:
    """Return the inputs for the same frames flipped horizontally."""
    candidates = _permute_channels(
        inputs.candidates, _build_permutation(candidate_features.CANDIDATE_COUNT, *_MIRRORED_PAIRS)
    ).flip(2)
    accelerations = inputs.accelerations.flip(2)
    candidates[..., 0, :] *= -1
    accelerations[..., 0, :] *= -1
    order = _build_feature_permutation(
        _MIRRORED_PAIRS, _GROUP_STARTS, (candidate_features.RIGHT, candidate_features.LEFT)
    )
    return NetworkInputs(
        candidates, accelerations, _permute_channels(inputs.features, order).flip(2), inputs.pictures.flip(-1)
    )


def reverse_inputs(inputs: NetworkInputs[Tensor]) -> NetworkInputs[Tensor]:
    """Return the inputs for the same frames in reverse order, at time 1 - t."""
    group_starts = (
        candidate_features.COST,
        candidate_features.SECOND_INCONSISTENCY,
        candidate_features.FIRST_INCONSISTENCY,
        candidate_features.DISTANCE_TO_MERGED,
    )
    order = _build_feature_permutation(
        _REVERSED_PAIRS,
        group_starts,
        *((k, k + 1) for k in range(candidate_features.RIGHT, candidate_features.FEATURE_COUNT, 2)),
    )
    return NetworkInputs(
        -_permute_channels(inputs.candidates, _build_permutation(candidate_features.CANDIDATE_COUNT, *_REVERSED_PAIRS)),
        _permute_channels(
            inputs.accelerations, _build_permutation(candidate_features.ACCELERATION_COUNT, (1, 2), (3, 4), (5, 6))
        ),
        _permute_channels(inputs.features, order),
        inputs.pictures.flip(1),
    )


def mirror_field(field: Tensor) -> Tensor:
    u0, v0, u1, v1, blend_weight, blur = field.flip(-1).unbind(1)
    return torch.stack([-u0, v0, -u1, v1, blend_weight, blur], 1)


def reverse_field(field: Tensor) -> Tensor:
    u0, v0, u1, v1, blend_weight, blur = field.unbind(1)
    return torch.stack([u1, v1, u0, v0, 1 - blend_weight, blur], 1)


def _permute_channels(values: Tensor, order: list[int]) -> Tensor:
    return values[..., _get_index_tensor(tuple(order), values.device)]


@cache
def _get_index_tensor(order: tuple[int, ...], device: torch.device) -> Tensor:
    """Cached, because the upload synchronizes with the device."""
    return torch.tensor(order, device=device)
