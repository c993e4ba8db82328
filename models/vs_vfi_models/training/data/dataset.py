"""The training dataset: an unlimited number of examples, each determined by its seed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset

from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.training.data.augmentation import sample_real_example
from vs_vfi_models.training.data.photometric import add_flash
from vs_vfi_models.training.example import Example
from vs_vfi_models.training.footage import Shot
from vs_vfi_models.training.recipe import Mix, Recipe
from vs_vfi_models.training.scenes import Seed, sample_generated_example

_FLASH_PROBABILITY = 0.05

type FeatureTensors = dict[str, torch.Tensor]
"""The features of one example, without a batch dimension."""


class ExampleKey(NamedTuple):
    seed: Seed
    mix: Mix


class FeatureDataset(Dataset[FeatureTensors]):
    """Maps an `ExampleKey` to `recipe.features` of the example that it selects."""

    def __init__(self, recipe: Recipe[Any], shots: Sequence[Shot]) -> None:
        self._recipe, self._shots = recipe, shots
        # One example of each kind checks the recipe and compiles the kernels once, before any worker is forked.
        reference = self._compute_features(ExampleKey(0, Mix(real=1, layered=0)))
        self._schema = _get_schema(reference)
        self.example_bytes = sum(tensor.nbytes for tensor in reference.values())
        self._check_schema(self._compute_features(ExampleKey(0, Mix(real=0, layered=1))))

    def __getitem__(self, key: ExampleKey) -> FeatureTensors:
        features = self._compute_features(key)
        self._check_schema(features)
        return features

    def _compute_features(self, key: ExampleKey) -> FeatureTensors:
        features = self._recipe.features(sample_example(self._shots, key.mix, self._recipe.size, key.seed))
        # Copied, because torch accepts neither negative strides nor read-only arrays.
        return {name: torch.from_numpy(np.array(value, order="C")) for name, value in features.items()}

    def _check_schema(self, features: FeatureTensors) -> None:
        """Collation would silently promote differing dtypes."""
        if differences := sorted(_get_schema(features) ^ self._schema):
            raise InvalidArgumentError(
                f"{type(self._recipe).__name__}.features must return the same names, shapes and dtypes for every "
                f"example. These differ between two examples: {differences}."
            )


def _get_schema(features: FeatureTensors) -> set[tuple[str, tuple[int, ...], str]]:
    return {(name, tuple(tensor.shape), str(tensor.dtype)) for name, tensor in features.items()}


def sample_example(shots: Sequence[Shot], mix: Mix, size: int, seed: Seed) -> Example:
    """Return a real, layered or shifted example of `size` x `size` pixels, with the probabilities of `mix`."""
    random = np.random.default_rng(seed)
    selector = random.random() * (mix.real + mix.layered + mix.shifted)
    if selector < mix.real:
        example = sample_real_example(shots, random, size)
    else:
        example = sample_generated_example(
            shots,
            random,
            (size, size),
            max_displacement=min(mix.reach, 0.75 * size),
            layered=selector < mix.real + mix.layered,
        )
    return add_flash(example, random) if random.random() < _FLASH_PROBABILITY else example
