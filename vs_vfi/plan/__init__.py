"""Plan files: a model and a speed for each scene, in TOML."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

import vapoursynth as vs

from vs_vfi.arguments.errors import prefix_errors
from vs_vfi.arguments.frame_ranges import FrameRangeMap
from vs_vfi.arguments.numeric import (
    Number,
    parse_factor,
    parse_frame_number,
    parse_frame_rate,
    parse_shutter,
    parse_speed,
)
from vs_vfi.clip.source import SourceClip
from vs_vfi.pipeline.frame_pair import CutPolicy
from vs_vfi.pipeline.graph import Graph
from vs_vfi.pipeline.reference_frames import create_selector
from vs_vfi.pipeline.scene_models import validate_model_spec
from vs_vfi.timing.timecodes import Timecodes
from vs_vfi.timing.timeline import MAX_FRAME_COUNT
from vs_vfi.verbs import create_interpolation_graph, create_rate_timeline, create_retime_graph
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.registry import DEFAULT_MODEL_NAME, ModelSpec, create_model, get_model_class

FORMAT_VERSION = 1
FILTER_OPTION_KEYS = ("cuts", "sensitivity", "duplicates", "shutter")  # passed to the filter function unchanged
KEYS = ("version", "frames", "fps", "factor", "model", *FILTER_OPTION_KEYS, "scene")
SCENE_KEYS = ("first", "last", "model", "speed")


@dataclass(frozen=True)
class Plan:
    """A parsed plan file. A model without settings stays a name, so that it is instantiated on first use."""

    name: str
    frames: int | None  # the expected length of the source clip
    fps: Number | None
    factor: Number | None
    model: ModelSpec
    scenes: dict[tuple[int, int], ModelSpec]
    speed: dict[tuple[int, int], Number] | None  # None if every scene runs at speed 1
    options: dict[str, Any]

    def apply(
        self,
        clip: vs.VideoNode,
        *,
        fps: Number | None = None,
        factor: Number | None = None,
        timecodes: Timecodes | None = None,
        **options: Any,
    ) -> vs.VideoNode:
        """Return `clip` filtered by the plan. The arguments are those of `interpolate`, and override the file's."""
        return self.create_graph(clip, fps=fps, factor=factor, timecodes=timecodes, **options).create_clip()

    def create_graph(
        self,
        clip: vs.VideoNode,
        *,
        fps: Number | None = None,
        factor: Number | None = None,
        timecodes: Timecodes | None = None,
        **options: Any,
    ) -> Graph:
        """Validate the arguments of `apply`. The result has the `timeline`, and `create_clip` gives the clip."""
        if self.frames not in (None, length := SourceClip.from_clip(clip).length):
            raise InvalidArgumentError(
                f"{self.name} is a plan for {self.frames} frames, and this clip has {length}. "
                "Create a plan for this clip, or remove `frames` from the file if its scenes still apply."
            )
        options = {"model": self.model, "scenes": self.scenes, **self.options, **options, "timecodes": timecodes}
        rate_arguments = self._get_rate_arguments(fps, factor)
        with prefix_errors(self.name):
            if not self.speed:
                return create_interpolation_graph(clip, **rate_arguments, **options)
            rate = None
            if rate_arguments:
                timeline = create_rate_timeline(SourceClip.from_clip(clip, timecodes), **rate_arguments)
                # With variable timestamps, a factor multiplies the clip's nominal rate.
                rate = timeline.fps or clip.fps * parse_factor(rate_arguments["factor"]) or None
            return create_retime_graph(clip, self.speed, fps=rate, **options)

    def _get_rate_arguments(self, fps: Number | None, factor: Number | None) -> dict[str, Any]:
        if fps is None and factor is None:
            fps, factor = self.fps, self.factor
        return {name: value for name, value in (("fps", fps), ("factor", factor)) if value is not None}


def load_plan(path: str | PathLike[str]) -> Plan:
    """Read and validate the plan file at `path`. `load_plan(path).apply(clip)` runs it."""
    path = Path(path)
    with prefix_errors(str(path)):
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InvalidArgumentError(f"cannot read the plan: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InvalidArgumentError("the file is not UTF-8 text. Save the plan as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise InvalidArgumentError(
                f'not TOML: {error}. Write settings like model = "hold" and speed = 0.5.'
            ) from None
        return _parse_plan(document, path)


def _parse_plan(document: dict[str, Any], path: Path) -> Plan:
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InvalidArgumentError(f"the plan has no valid version. Start it with the line: version = {FORMAT_VERSION}")
    if version > FORMAT_VERSION:
        raise InvalidArgumentError(
            f"the plan has version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade vs-vfi."
        )
    _check_keys(document, KEYS)
    frames = document.get("frames")
    if frames is not None and (type(frames) is not int or frames < 1):
        raise InvalidArgumentError(f"frames = {frames!r} is not a clip's length. Use a positive integer, or omit it.")
    if "fps" in document and "factor" in document:
        raise InvalidArgumentError("fps and factor both set the frame rate. Drop one.")
    parsers = {"fps": parse_frame_rate, "factor": parse_factor, "shutter": parse_shutter, "duplicates": create_selector}
    for key in parsers.keys() & document.keys():
        parsers[key](document[key])
    CutPolicy.from_arguments(document.get("cuts"), document.get("sensitivity", 1), frames or MAX_FRAME_COUNT)
    models, speeds = _parse_scenes(document.get("scene", []), frames or MAX_FRAME_COUNT, path.parent)
    return Plan(
        str(path),
        frames,
        document.get("fps"),
        document.get("factor"),
        _parse_model(document.get("model", DEFAULT_MODEL_NAME), path.parent),
        models,
        speeds or None,
        {key: document[key] for key in FILTER_OPTION_KEYS if key in document},
    )


def _parse_scenes(
    tables: object, length: int, plan_directory: Path
) -> tuple[dict[tuple[int, int], ModelSpec], dict[tuple[int, int], Number]]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InvalidArgumentError("`scene` is not a list of tables. Start each scene with the line [[scene]].")
    models: dict[tuple[int, int], ModelSpec] = {}
    speeds: dict[tuple[int, int], Number] = {}
    scene_numbers: dict[tuple[int, int], int] = {}
    for number, table in enumerate(tables, 1):
        with prefix_errors(f"scene {number} (frames {table.get('first', '?')} to {table.get('last', '?')})"):
            _check_keys(table, SCENE_KEYS)
            if missing := {"first", "last"} - table.keys():
                raise InvalidArgumentError(f"it lacks {min(missing)}. Give its first and last source frames.")
            frame_range = (
                parse_frame_number("first", table["first"], length),
                parse_frame_number("last", table["last"], length),
            )
            if scene_numbers.setdefault(frame_range, number) != number:
                raise InvalidArgumentError(f"scene {scene_numbers[frame_range]} has the same frames. Keep one of them.")
            if table.get("model", "default") != "default":
                models[frame_range] = _parse_model(table["model"], plan_directory)
            if (speed := parse_speed(table.get("speed", 1))) != 1:
                speeds[frame_range] = speed
    FrameRangeMap.from_mapping("scene", scene_numbers, length, int, 0)
    return models, speeds


def _parse_model(value: Any, plan_directory: Path) -> ModelSpec:
    """Parse a `model` value: a name, or a table of `name` and that model's settings."""
    if not isinstance(value, dict):
        return validate_model_spec(value)
    settings = dict(value)
    name = settings.pop("name", None)
    model_class: Any = get_model_class(name)
    _check_keys(value, ["name", *(field.name for field in fields(model_class))])
    if isinstance(settings.get("weights"), str):
        settings["weights"] = plan_directory / settings["weights"]
    try:
        return create_model(name, **settings)
    except (TypeError, OSError) as error:
        raise InvalidArgumentError(str(error)) from None


def _check_keys(table: Mapping[str, Any], allowed: Sequence[str]) -> None:
    for key in table:
        if key not in allowed:
            hint = " Settings for the whole clip go above the first [[scene]]." if key in KEYS else ""
            raise InvalidArgumentError(f"unknown key {key!r}. Use {', '.join(allowed)}.{hint}")
