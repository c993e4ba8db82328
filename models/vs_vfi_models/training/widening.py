"""Fine-tuning a network that is larger than the one in its initial weights file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.training.recipe import Recipe
from vs_vfi_models.weights import Settings, StateDict, read_record


def resolve_settings(recipe: Recipe[Any], weights_path: Path, requested: Settings) -> Settings:
    """Return the network settings of `weights_path`, updated with `requested`, which may only widen the network."""
    stored = read_record(weights_path, recipe.name).settings
    changes: Settings = json.loads(json.dumps(requested))  # as a file stores them: a tuple becomes a list
    for name, value in changes.items():
        if value != stored.get(name) and not recipe.can_widen(name, stored.get(name), value):
            raise InvalidArgumentError(
                f"train: {name}={json.dumps(value)} conflicts with {name}={json.dumps(stored.get(name))} in "
                f"{weights_path}, and fine-tuning can only widen a network. Pass --from-scratch, or remove the option."
            )
    return stored | changes


def is_wider(widths: Sequence[int], initial_widths: Sequence[int]) -> bool:
    """Return whether `widths` has as many entries as `initial_widths`, and none is smaller."""
    return len(widths) == len(initial_widths) and all(
        new >= old for new, old in zip(widths, initial_widths, strict=True)
    )


@torch.no_grad()
def load_widened(network: nn.Module, state_dict: StateDict) -> None:
    """Copy `state_dict` into the leading channels of `network`, whose convolutions may be wider.

    The new channels keep their random initialization, and no old channel reads them, so the function is unchanged.
    That requires that no widened tensor is concatenated with another. A layer that `state_dict` lacks is left as it is.
    """
    targets = network.state_dict()
    for name, source in state_dict.items():
        target = targets[name]
        if target.ndim == 4:
            output_axis = int(isinstance(network.get_submodule(name.rpartition(".")[0]), nn.ConvTranspose2d))
            target.narrow(output_axis, 0, source.shape[output_axis]).zero_()
        target[tuple(map(slice, source.shape))] = source
