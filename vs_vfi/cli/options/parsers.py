"""Parsers of option values. Each raises BadParameter, to which Typer adds the option's name."""

import json
import re
from fractions import Fraction

from typer import BadParameter

_TIME_PATTERN = re.compile(r"(?:(?:(\d{1,9}):)?(\d{1,9}):)?(\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})")
_FRAME_RANGE_PATTERN = re.compile(r"(\d{1,10})(?:-(\d{1,10}))?")
_MAX_LISTED_FRAMES = 1_000_000


def parse_time(text: str) -> Fraction:
    match = _TIME_PATTERN.fullmatch(text)
    if not match:
        raise BadParameter(f"{text!r} is not a time. Write 90, 1:30 or 0:01:30.5.")
    return 3600 * int(match[1] or 0) + 60 * int(match[2] or 0) + Fraction(match[3])


def parse_frame_list(text: str, option: str) -> list[int]:
    frame_numbers: list[int] = []
    for item in [] if text == "none" else text.split(","):
        match = _FRAME_RANGE_PATTERN.fullmatch(item.strip())
        frame_range = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not frame_range:
            raise BadParameter(f"{item!r} is not a frame or a range. Write 17,90-92.", param_hint=option)
        if len(frame_numbers) + len(frame_range) > _MAX_LISTED_FRAMES:
            raise BadParameter(f"at most {_MAX_LISTED_FRAMES:,} frames can be listed.", param_hint=option)
        frame_numbers += frame_range
    return frame_numbers


def parse_speed_option(text: str) -> str | dict[int, str]:
    """Return a speed, or a ramp as {frame number: speed}. The speeds stay text, which the filter parses."""
    if ":" not in text:
        return text
    keys = [item.strip().partition(":") for item in text.split(",")]
    ramp = {int(frame): value for frame, _, value in keys if frame.isdecimal()}
    if len(ramp) < len(keys):
        raise BadParameter(f"{text!r} is not a ramp. Name each frame once: 0:1,48:0.1,72:1.", param_hint="--speed")
    return ramp


def parse_key_values(items: list[str] | None, option: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in items or ()]
    for key, equals, _ in pairs:
        if not key or not equals:
            raise BadParameter(f"{key!r} has no value. Write NAME=VALUE.", param_hint=option)
    return {key: value for key, _, value in pairs}


def parse_option_value(text: str) -> object:
    """Return `text` parsed as JSON (a number, `true`, `false` or a list), or else unchanged."""
    try:
        return json.loads(text)
    except ValueError:
        return text
