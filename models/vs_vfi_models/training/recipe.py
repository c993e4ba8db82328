"""The interface between the training loop and a network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from numpy.typing import NDArray

from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.model import Model
from vs_vfi_models.training.example import Example
from vs_vfi_models.weights import Settings

type Features = dict[str, NDArray[Any]]
type Batch = dict[str, torch.Tensor]
type Progress = float | torch.Tensor
"""A scalar tensor in a captured or compiled step, where a float would become a constant."""

type ImageMetric = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""Maps an image and its target, (batch, 3, height, width) RGB from 0 to 1, to a distance of shape (batch,)."""


@dataclass(frozen=True)
class Mix:
    """The relative sampling weights of the kinds of example."""

    real: float = 0.25
    layered: float = 0.75
    shifted: float = 0.0  # a pure translation of one image
    reach: float = 192.0  # the maximum generated displacement in pixels per frame; capped at 3/4 of `Recipe.size`


@dataclass(frozen=True)
class Recipe[Network: torch.nn.Module](ABC):
    """How a network is trained. The fields are stored in the weights file. `progress` runs from 0 to 1."""

    name: ClassVar[str]  # of the model

    size: int = 128  # the width and height of an example, in pixels
    batch: int = 8  # examples per step
    gradient_limit: float = 1.0  # gradients are clipped to this norm
    average_decay: float = 0.999  # of the weights' exponential moving average (EMA), which is validated and saved
    _: KW_ONLY
    cuda_graph: bool = False  # on a GPU, captures `losses` and its backward pass; they must not synchronize
    compile: bool = False  # runs `losses` through `torch.compile`

    def __post_init__(self) -> None:
        for name in ("size", "batch", "gradient_limit"):
            if not (value := getattr(self, name)) > 0:
                raise InvalidArgumentError(f"train: {name}={value} is out of range. Use a number above 0.")
        if not 0 <= self.average_decay <= 1:
            raise InvalidArgumentError(
                f"train: average_decay={self.average_decay} is out of range. Use a number from 0 to 1."
            )

    @abstractmethod
    def settings(self) -> Settings:
        """Return the argument of `network`. Fine-tuning uses the settings of the initial weights instead."""

    @abstractmethod
    def network(self, settings: Settings) -> Network:
        """Return an untrained network on the CPU."""

    @abstractmethod
    def features(self, example: Example) -> Features:
        """Compute an example's arrays on the CPU, possibly in a worker. Names, shapes and dtypes must not vary."""

    @abstractmethod
    def losses(self, network: Network, batch: Batch, progress: Progress) -> dict[str, torch.Tensor]:
        """Return the weighted scalar terms whose sum is minimized. A term named "_..." is only logged.

        `batch` holds the stacked features on the device, with unchanged dtypes. 4D tensors are channels-last.
        """

    @abstractmethod
    def optimiser(self, network: Network) -> torch.optim.Optimizer | Sequence[torch.optim.Optimizer]:
        """Return an optimizer, or several for disjoint parameters, with the peak learning rates."""

    @abstractmethod
    def model(self, weights: Path, device: str) -> Model[Any, Any]:
        """Return the inference model for the file `weights`, for validation."""

    def for_fine_tuning(self) -> Self:
        """Return the recipe to use when `Run.start_from` is set."""
        return self

    def can_widen(self, name: str, initial_value: Any, value: Any) -> bool:
        """Return whether `load_widened` can fine-tune with the setting `name` changed from `initial_value`."""
        return False

    def prepare_fine_tuning(self, network: Network) -> None:  # noqa: B027
        """Modify or check `network` after the weights of `Run.start_from` are loaded."""

    def load_pretrained_networks(self) -> None:  # noqa: B027
        """Load on the CPU what `losses` needs, so that a missing file is reported before the run starts."""

    def get_lpips_metric(self) -> ImageMetric | None:
        """Return the metric that validation selects weights by, or None to select them by PSNR."""
        return None

    def get_variants(self) -> list[tuple[Self, float]]:
        """Return a recipe for each kind of step, with its probability. Each gets its own batches and `losses`."""
        return [(self, 1.0)]

    def mix(self, progress: float) -> Mix:
        """Return the sampling weights at `progress`."""
        return Mix()

    def rate(self, progress: float) -> float:
        """Return the learning rate multiplier: a linear warm-up over 2% of the run, and cosine decay to 0.01."""
        return min(1.0, 0.02 + progress / 0.02) * (0.01 + 0.99 * (1 + math.cos(math.pi * progress)) / 2)
