"""Each encoder's default options, which are visually transparent, and its equivalent of --crf."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial

import av

type Options = dict[str, str]

_QP_TO_LAMBDA = 118  # FF_QP2LAMBDA, the unit of global_quality under the qscale flag
# With one of these, the user has chosen the rate control, and the default quality options would override it.
_RATE_CONTROL_OPTIONS = {"b", "qp", "cq", "global_quality"}


@dataclass(frozen=True)
class _Preset:
    options: Options = field(default_factory=dict)
    map_crf: Callable[[float], Options] | None = None  # None if the quality is not adjustable
    default_crf: float = 0


def _map_native(crf: float) -> Options:
    return {"crf": f"{crf:g}"}


def _map_vp8(crf: float) -> Options:
    return {"crf": f"{crf:g}", "qmin": "0", "b": "1000M"}  # VP8 has only constrained quality; b is its ceiling


def _map_nvenc(crf: float) -> Options:
    return {"rc": "vbr", "cq": f"{max(crf, 1):g}"}  # cq=0 means automatic


def _map_qsv(crf: float) -> Options:
    return {"global_quality": str(max(round(crf), 1))}  # selects ICQ; 0 means unset


def _map_amf(crf: float, frame_types: str, scale: int = 1) -> Options:
    return {"rc": "cqp"} | {f"qp_{frame_type}": str(round(crf * scale)) for frame_type in frame_types}


def _map_qscale(qscale: float) -> Options:
    return {"flags": "+qscale", "global_quality": str(round(max(qscale, 1) * _QP_TO_LAMBDA))}


def _map_videotoolbox(crf: float) -> Options:
    return _map_qscale(100 - crf * 100 / 51)  # its quality runs from 1 to 100, and higher is better


def _map_quantizer(crf: float) -> Options:
    # These encoders read the quantizer from AVFrame.quality, which PyAV leaves at 0, and clamp it to qmin.
    return {"flags": "+qscale", "qmin": str(max(round(crf), 1))}


# By patterns of encoder names, separated by spaces. The first match applies.
_PRESETS = {
    "libx264": _Preset({"preset": "fast"}, _map_native, 16),
    "libx265": _Preset({"preset": "fast"}, _map_native, 17),
    "libsvtav1": _Preset({"preset": "8"}, _map_native, 20),
    "libvpx-vp9": _Preset({"cpu-used": "4", "row-mt": "1"}, _map_native, 18),
    "libvpx": _Preset({"cpu-used": "4", "auto-alt-ref": "0"}, _map_vp8, 6),  # alpha excludes auto-alt-ref
    "ffv1": _Preset({"level": "3"}),
    "prores* dnxhd cfhd": _Preset(),  # the profile sets the quality
    "jpeg2000": _Preset(),  # near-lossless unless it is given a rate
    "mpeg[12]video mpeg4 msmpeg4 mjpeg": _Preset({}, _map_quantizer, 1),
    "av1_nvenc": _Preset({}, _map_nvenc, 22),
    "*_nvenc": _Preset({}, _map_nvenc, 18),
    "mjpeg_qsv": _Preset({"global_quality": "95"}),
    "mpeg2_qsv": _Preset({}, _map_qscale, 2),  # it has no ICQ
    "*_qsv": _Preset({}, _map_qsv, 18),
    "h264_amf": _Preset({}, partial(_map_amf, frame_types="ipb"), 18),
    "hevc_amf": _Preset({}, partial(_map_amf, frame_types="ip"), 18),
    "av1_amf": _Preset({}, partial(_map_amf, frame_types="ipb", scale=4), 15),  # its quantizer runs to 255
    "*_videotoolbox": _Preset({}, _map_videotoolbox, 12),
}


def get_quality_options(codec: av.Codec, crf: float | None, user_options: Options) -> Options:
    """Return the options that precede `user_options`. Raise ValueError if no transparent default is known."""
    preset = _find_preset(codec)
    has_rate_control = bool(_RATE_CONTROL_OPTIONS & user_options.keys())
    if preset is None:
        if crf is None and not has_rate_control and "crf" not in user_options:
            raise ValueError(
                f"--codec {codec.name} has no visually transparent default. Use h264, hevc, av1, vp9, prores or ffv1, "
                "or set its rate control yourself, as in --encoder-option b=50M."
            )
        return {} if crf is None else _map_native(crf)  # opening the encoder fails if it has no such option
    if preset.map_crf is None:
        if crf is not None:
            raise ValueError(f"the encoder {codec.name} has no option crf. Omit --crf, or use --encoder-option.")
        return dict(preset.options)
    if crf is None and has_rate_control:
        return dict(preset.options)
    return preset.options | preset.map_crf(preset.default_crf if crf is None else crf)


def _find_preset(codec: av.Codec) -> _Preset | None:
    for patterns, preset in _PRESETS.items():
        if any(fnmatchcase(codec.name, pattern) for pattern in patterns.split()):
            return preset
    return _Preset() if codec.lossless and not codec.lossy else None
