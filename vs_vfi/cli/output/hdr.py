"""HDR10's static metadata, from frame properties to an encoder's private parameters or to the container."""

import struct
from itertools import chain
from typing import Any, NamedTuple

import vapoursynth as vs

# Each encoder's option for parameters, then its names for the mastering display and the light levels.
ENCODER_PARAMETER_NAMES = {
    "libx264": ("x264-params", "mastering-display", "cll"),
    "libx265": ("x265-params", "master-display", "max-cll"),
    "libsvtav1": ("svtav1-params", "mastering-display", "content-light"),
}
_CHROMATICITY_SCALE, _LUMINANCE_SCALE = 50000, 10000  # units per 1 and per cd/m2, in SMPTE ST 2086


class _MasteringDisplay(NamedTuple):
    """CIE 1931 (x, y) pairs and luminances in cd/m2, in the order of AVMasteringDisplayMetadata."""

    red: tuple[float, float]
    green: tuple[float, float]
    blue: tuple[float, float]
    white: tuple[float, float]
    luminance_range: tuple[float, float]


def format_hdr10_parameters(frame: vs.VideoFrame, encoder: str) -> list[str]:
    """Return the frame's HDR10 props as NAME=VALUE parameters of `encoder`."""
    _, display_name, light_name = ENCODER_PARAMETER_NAMES[encoder]

    def format_pair(values: tuple[float, ...], scale: int = _CHROMATICITY_SCALE) -> str:
        texts = [f"{value:.5f}" if encoder == "libsvtav1" else str(round(value * scale)) for value in values]
        return f"({','.join(texts)})"

    parameters = []
    if display := _read_mastering_display(frame):
        primaries = f"G{format_pair(display.green)}B{format_pair(display.blue)}R{format_pair(display.red)}"
        luminance = format_pair(display.luminance_range[::-1], _LUMINANCE_SCALE)
        parameters.append(f"{display_name}={primaries}WP{format_pair(display.white)}L{luminance}")
    if levels := _read_light_levels(frame):
        parameters.append(f"{light_name}={levels[0]},{levels[1]}")
    return parameters


def get_hdr10_side_data(frame: vs.VideoFrame) -> dict[str, bytes]:
    """Return the frame's HDR10 props as AVMasteringDisplayMetadata and AVContentLightMetadata, for the container."""
    side_data = {}
    if display := _read_mastering_display(frame):
        scale = _CHROMATICITY_SCALE
        rationals = b"".join(struct.pack("=2i", round(value * scale), scale) for value in chain.from_iterable(display))
        flags = struct.pack("=2i", True, True)  # has_primaries, has_luminance
        side_data["mastering_display_metadata"] = rationals + flags
    if levels := _read_light_levels(frame):
        side_data["content_light_level"] = struct.pack("=2I", *levels)
    return side_data


def _read_mastering_display(frame: vs.VideoFrame) -> _MasteringDisplay | None:
    props: Any = frame.props
    if "MasteringDisplayPrimariesX" not in props or "MasteringDisplayMaxLuminance" not in props:
        return None
    red, green, blue = zip(props["MasteringDisplayPrimariesX"], props["MasteringDisplayPrimariesY"], strict=True)
    white = props["MasteringDisplayWhitePointX"], props["MasteringDisplayWhitePointY"]
    luminance_range = props.get("MasteringDisplayMinLuminance", 0), props["MasteringDisplayMaxLuminance"]
    return _MasteringDisplay(red, green, blue, white, luminance_range)


def _read_light_levels(frame: vs.VideoFrame) -> tuple[int, int] | None:
    """Return MaxCLL and MaxFALL, in cd/m2."""
    props: Any = frame.props
    if "ContentLightLevelMax" not in props:
        return None
    return props["ContentLightLevelMax"], props.get("ContentLightLevelAverage", 0)
