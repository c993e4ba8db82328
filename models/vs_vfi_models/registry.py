"""The built-in models and their capabilities.

Importing this module loads neither NumPy, Numba nor torch. A model's module is imported on first use.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from vs_vfi_models.errors import InvalidArgumentError

if TYPE_CHECKING:
    from vs_vfi_models.model import Model

type ModelSpec = str | Model[Any, Any]
"""The name of a built-in model, or an instance of any model."""


@dataclass(frozen=True)
class ModelEntry:
    """What is known of a model without importing it. The defaults describe a user's own model."""

    name: str
    class_name: str
    interpolates: bool = True  # False: the output is a copy of the first frame, so the caller need not run the model
    estimates_motion: bool = True
    requires_download: bool = False  # no weights are shipped, so construction with default settings can fail
    is_trainable: bool = False  # `vs_vfi_models.training.<name>` defines RECIPE

    def load_class(self) -> type[Model[Any, Any]]:
        return cast("type[Model[Any, Any]]", getattr(import_module(f"vs_vfi_models.{self.name}"), self.class_name))


MODELS = {
    entry.name: entry
    for entry in (
        ModelEntry("blocks", "Blocks"),
        ModelEntry("imnet", "IMNet", is_trainable=True),
        ModelEntry("ctxsyn", "CtxSyn", is_trainable=True),
        ModelEntry("rife", "Rife", requires_download=True),
        ModelEntry("blend", "Blend", estimates_motion=False),
        ModelEntry("hold", "Hold", interpolates=False, estimates_motion=False),
    )
}
MODEL_NAMES = tuple(MODELS)
DEFAULT_MODEL_NAME = "blocks"


def get_model_entry(spec: ModelSpec) -> ModelEntry:
    """Return the entry of a name or an instance. Raise InvalidArgumentError for anything else."""
    if isinstance(spec, str) and spec in MODELS:
        return MODELS[spec]
    from vs_vfi_models.model import Model

    if isinstance(spec, Model):
        return MODELS.get(spec.name) or ModelEntry(spec.name, type(spec).__name__)
    raise InvalidArgumentError(
        f"model={spec!r} is not a model. Use one of {', '.join(MODEL_NAMES)}, or an instance: Blocks()."
    )


def get_model_class(spec: ModelSpec) -> type[Model[Any, Any]]:
    entry = get_model_entry(spec)
    return entry.load_class() if isinstance(spec, str) else type(spec)


def create_model(spec: ModelSpec, /, **settings: Any) -> Model[Any, Any]:
    """Return the model that `spec` names, with `settings`.

    An instance is copied with `settings` replaced, or returned itself if there are none.
    Raise InvalidArgumentError for an unknown name or setting.
    """
    model_class = get_model_class(spec)
    if settings:
        _check_setting_names(model_class, settings)
    if isinstance(spec, str):
        return model_class(**settings)
    return replace(cast("Any", spec), **settings) if settings else spec


def _check_setting_names(model_class: Any, names: Iterable[str]) -> None:
    allowed = [field.name for field in fields(model_class)]
    for name in names:
        if name not in allowed:
            raise InvalidArgumentError(f"{model_class.name} has no setting {name}. It has {', '.join(allowed)}.")
