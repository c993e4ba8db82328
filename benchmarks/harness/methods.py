"""A method is a vs-vfi model or a baseline. This module creates its interpolator from a command-line spec."""

import inspect
from functools import partial
from typing import Any

import typer

from benchmarks.harness.baselines import BASELINES, Interpolator
from benchmarks.harness.model_spec import parse_model_spec
from vs_vfi import interpolate
from vs_vfi_models.model import Model
from vs_vfi_models.registry import MODEL_NAMES, create_model

DEFAULT_SPECS = "blocks", "mv-block", "mv-flow", "mvu-flow", "svp"


def create_interpolators(specs: list[str] | None, detect_cuts: bool = True) -> dict[str, Interpolator]:
    """Return the interpolator of each spec, keyed by the spec."""
    try:
        return {spec: _create_interpolator(spec, detect_cuts) for spec in specs or DEFAULT_SPECS}
    except (OSError, TypeError, ValueError) as error:
        raise typer.BadParameter(str(error)) from error


def is_baseline(spec: str) -> bool:
    return parse_model_spec(spec)[0] in BASELINES


def wrap_model(model: Model[Any, Any], detect_cuts: bool = False) -> Interpolator:
    return lambda clip, factor: interpolate(clip, factor=factor, model=model, cuts=None if detect_cuts else [])


def _create_interpolator(spec: str, detect_cuts: bool) -> Interpolator:
    name, settings = parse_model_spec(spec)
    if name in BASELINES:
        inspect.signature(BASELINES[name]).bind("clip", "factor", **settings)  # TypeError for a wrong setting
        return partial(BASELINES[name], **settings)
    if name not in MODEL_NAMES:
        raise ValueError(f"{name!r} is not a model or a baseline. Use one of {', '.join([*MODEL_NAMES, *BASELINES])}.")
    return wrap_model(create_model(name, **settings), detect_cuts)
