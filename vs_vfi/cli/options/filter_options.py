"""The filter that the options select."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import vapoursynth as vs

from vs_vfi.arguments.numeric import parse_factor, parse_frame_rate, parse_shutter, parse_speed
from vs_vfi.cli.input.video import InputVideo
from vs_vfi.cli.options.model_options import ModelOptions
from vs_vfi.plan import Plan, load_plan
from vs_vfi.timing.speed_ramp import SpeedRamp
from vs_vfi.verbs import create_interpolation_graph, create_retime_graph, repair


@dataclass(frozen=True)
class FilterOptions:
    """None represents an option that was not passed."""

    model: ModelOptions = field(default_factory=ModelOptions)
    fps: str | None = None
    factor: str | None = None
    speed: str | dict[int, str] | None = None
    plan_file: Path | None = None
    repair: list[int] | None = None
    cuts: list[int] | None = None
    sensitivity: float | None = None
    duplicates: bool | None = None
    shutter: float | None = None

    @property
    def uses_frame_numbers(self) -> bool:
        """Whether an option holds frame numbers, which require indexing the file from its start."""
        return bool(self.plan_file or self.repair or self.cuts or isinstance(self.speed, dict))

    def validate(self) -> None:
        """Raise ValueError for the errors that can be detected before the input is indexed."""
        if self.speed is not None and (self.factor is not None or self.plan_file):
            raise ValueError("--speed conflicts with --factor and --plan. Use --fps, or set the speeds in the plan.")
        speeds = self.speed.values() if isinstance(self.speed, dict) else [self.speed]
        parsers = [(parse_frame_rate, self.fps), (parse_factor, self.factor), (parse_shutter, self.shutter)]
        for parse, value in [*parsers, *((parse_speed, speed) for speed in speeds)]:
            if value is not None:
                parse(value)
        self._get_scene_options()

    def apply(self, video: InputVideo) -> tuple[vs.VideoNode, SpeedRamp | None]:
        """Return the filtered clip, and its speed ramp if the speed changes."""
        clip, timecodes, plan = video.clip, video.timecodes, self._plan
        options = self._get_scene_options() | _omit_none(timecodes=timecodes)
        if self.repair:
            clip = repair(clip, self.repair, **options)
        options |= _omit_none(fps=self.fps, duplicates=self.duplicates, shutter=self.shutter)
        if self.speed is not None:
            graph = create_retime_graph(clip, self.speed, **options)
        elif plan:
            graph = plan.create_graph(clip, factor=self.factor, **options)
        else:
            repairs_only = self.repair and self.fps is None and self.factor is None
            graph = create_interpolation_graph(clip, factor=1 if repairs_only else self.factor, **options)
        return graph.create_clip(), graph.timeline.ramp

    @cached_property
    def _plan(self) -> Plan | None:
        return load_plan(self.plan_file) if self.plan_file else None

    def _get_scene_options(self) -> dict[str, Any]:
        """Return the model and cut arguments of the filter functions. An option overrides the plan."""
        overrides = _omit_none(cuts=self.cuts, sensitivity=self.sensitivity)
        if not self._plan:
            return {"model": self.model.create_model(), **overrides}
        plan_options = _omit_none(**{name: self._plan.options.get(name) for name in ("cuts", "sensitivity")})
        scenes = {frame_range: self.model.apply_device(spec) for frame_range, spec in self._plan.scenes.items()}
        return {"model": self.model.create_model(self._plan.model), "scenes": scenes, **plan_options, **overrides}


def _omit_none(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
