"""The model that the options select."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from vs_vfi.cli.console import print_note
from vs_vfi.cli.options.parsers import parse_option_value
from vs_vfi_kernels.backends import cpu
from vs_vfi_models.model import Model
from vs_vfi_models.registry import DEFAULT_MODEL_NAME, MODEL_NAMES, ModelSpec, create_model


@dataclass(frozen=True)
class ModelOptions:
    """--model, --device, and the settings from --model-option and --weights."""

    name: str | None = None
    device: str = "auto"
    settings: dict[str, str] = field(default_factory=dict)

    def create_model(self, default: ModelSpec = DEFAULT_MODEL_NAME) -> Model[Any, Any]:
        """Return the model `name`, or else `default`, with `settings` and `device`."""
        if self.name is not None and self.name not in MODEL_NAMES:
            raise ValueError(f"--model {self.name} is not a model. Use one of {', '.join(MODEL_NAMES)}.")
        settings = {
            key: Path(text) if key == "weights" else parse_option_value(text) for key, text in self.settings.items()
        }
        if self.device != "auto":
            settings["device"] = self.device
        return create_model(self.name or default, **settings)

    def apply_device(self, spec: ModelSpec) -> ModelSpec:
        """Return a scene's model on `device`, with its other settings unchanged."""
        return spec if self.device == "auto" else _create_model_on_device(spec, self.device)


@cache  # a plan may name one model for thousands of scenes
def _create_model_on_device(spec: ModelSpec, device: str) -> Model[Any, Any]:
    return create_model(spec, device=device)


def register_compile_notice() -> None:
    """Print one note when the first kernel is compiled, to explain the delay."""
    has_printed = False

    def print_notice() -> None:
        nonlocal has_printed
        if not has_printed:
            has_printed = True
            print_note("compiling kernels for this processor. This happens once for each model and sample type.")

    cpu.compile_callbacks[:] = [print_notice]
