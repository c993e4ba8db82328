"""The `model` and `scenes` arguments: the model for each range of source frames."""

from collections.abc import Mapping
from threading import Lock
from typing import Any

from vs_vfi.arguments.frame_ranges import FrameRange, FrameRangeMap
from vs_vfi_models.model import Model
from vs_vfi_models.registry import ModelSpec, create_model, get_model_entry

type SceneModels = Mapping[tuple[int, int], ModelSpec]


class SceneModelMap:
    """A scene's model that is given by name is instantiated on first use, because a network imports torch."""

    def __init__(self, model: ModelSpec, scenes: SceneModels | None, length: int) -> None:
        default = create_model(model)
        self._instances = {model: default} if isinstance(model, str) else {}
        self._lock = Lock()
        self._specs = FrameRangeMap[ModelSpec].from_mapping(
            "scenes", {} if scenes is None else scenes, length, validate_model_spec, default
        )
        self._is_held = FrameRangeMap(
            [
                FrameRange(first, last, not get_model_entry(spec).interpolates)
                for first, last, spec in self._specs.ranges
            ],
            not get_model_entry(default).interpolates,
        )

    def get_model(self, frame: int) -> Model[Any, Any]:
        spec = self._specs.get_value(frame)
        if not isinstance(spec, str):
            return spec
        with self._lock:
            if spec not in self._instances:
                self._instances[spec] = create_model(spec)
            return self._instances[spec]

    def is_held(self, frame: int) -> bool:
        """Whether the model of source frame `frame` repeats frames instead of interpolating."""
        return self._is_held.get_value(frame)


def validate_model_spec(spec: ModelSpec) -> ModelSpec:
    """Return `spec`, instantiated if it requires a download: missing weights must not fail hours into a render."""
    return create_model(spec) if get_model_entry(spec).requires_download else spec
