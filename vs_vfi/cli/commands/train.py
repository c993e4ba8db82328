"""`vs-vfi train`: trains or fine-tunes a network on the user's footage."""

import json
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from vs_vfi.cli.console import console
from vs_vfi.cli.options.parsers import parse_option_value
from vs_vfi_models.devices import resolve_device_name_in_subprocess
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.registry import MODELS
from vs_vfi_models.training.loop import train
from vs_vfi_models.training.recipe import Recipe
from vs_vfi_models.training.run import Run
from vs_vfi_models.training.videos import read_shots
from vs_vfi_models.training.widening import resolve_settings
from vs_vfi_models.weights import Settings, read_record, shipped_weights


def train_model(
    model_name: str,
    video_directory: Path,
    validation_directory: Path | None,
    run: Run,
    from_scratch: bool,
    recipe_options: dict[str, str],
) -> None:
    """Check all arguments, then read the videos and train. The values of `recipe_options` are unparsed."""
    trainable_names = [name for name, entry in MODELS.items() if entry.is_trainable]
    if model_name not in trainable_names:
        raise InvalidArgumentError(f"MODEL={model_name} cannot be trained. Use {' or '.join(trainable_names)}.")
    if from_scratch and run.start_from:
        raise InvalidArgumentError(f"--from-scratch conflicts with --start-from {run.start_from}. Remove one of them.")
    if not from_scratch and not run.start_from:
        run = replace(run, start_from=shipped_weights(model_name))
    # CUDA must not be initialized in this process until the workers have been forked.
    run = replace(run, device=resolve_device_name_in_subprocess(run.device, requires_torch=True))
    recipe = _create_recipe(model_name, recipe_options)
    if run.start_from:
        run = replace(run, widen_to=_get_requested_settings(recipe, run.start_from, recipe_options))
    recipe.load_pretrained_networks()
    with console.status("Reading the footage"):
        shots = read_shots(video_directory)
        validation_shots = read_shots(validation_directory) if validation_directory else None
    weights_path = train(recipe, shots, run, validation_shots)
    console.print(f"Use the result with: --model {model_name} --weights {weights_path}")


def _get_requested_settings(recipe: Recipe[Any], weights_path: Path, recipe_options: dict[str, str]) -> Settings:
    """Return the network settings among `recipe_options`. The initial weights determine the others."""
    setting_names = recipe.settings() | read_record(weights_path, recipe.name).settings  # a default may be omitted
    requested = {
        name: value
        for name, value in (asdict(recipe) | recipe.settings()).items()
        if name in recipe_options and name in setting_names
    }
    resolve_settings(recipe, weights_path, requested)  # reports a conflict before the footage is read
    return requested


def _create_recipe(model_name: str, recipe_options: dict[str, str]) -> Recipe[Any]:
    default_recipe: Recipe[Any] = import_module(f"vs_vfi_models.training.{model_name}").RECIPE()
    defaults = asdict(default_recipe)
    values: dict[str, Any] = {name: parse_option_value(text) for name, text in recipe_options.items()}
    for name, value in values.items():
        if name not in defaults:
            raise InvalidArgumentError(
                f"--recipe-option {name} is not a field of the {model_name} recipe. Use one of {', '.join(defaults)}."
            )
        default = list(defaults[name]) if isinstance(defaults[name], tuple) else defaults[name]  # JSON has no tuple
        if type(value) is not type(default) and (type(value), type(default)) != (int, float):
            raise InvalidArgumentError(
                f"--recipe-option {name}={recipe_options[name]} has the wrong type. "
                f"Pass a value such as {json.dumps(default)}."
            )
    return replace(default_recipe, **values)
