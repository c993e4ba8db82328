"""Specs such as "blocks:cell=16" or "imnet:weights=mine.safetensors,device=cpu". This needs no VapourSynth."""

from typing import Any

from vs_vfi.cli.options.parsers import parse_key_values, parse_option_value


def parse_model_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Return the name and the settings. Values are parsed as those of `vs-vfi --model-option` are."""
    name, _, settings = spec.partition(":")
    values = parse_key_values(settings.split(",") if settings else None, spec)
    return name, {key: parse_option_value(value) for key, value in values.items()}
