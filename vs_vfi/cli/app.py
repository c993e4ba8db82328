"""The Typer declarations. Each command imports its implementation when it runs, so that --help is fast."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import typer

from vs_vfi.cli.options import parsers
from vs_vfi_models.registry import DEFAULT_MODEL_NAME, MODELS

_TIMING, _MODEL, _INPUT, _OUTPUT, _RUN = "Timing", "Model", "Input", "Output", "Run"
_TRAINABLE_MODELS = [name for name, entry in MODELS.items() if entry.is_trainable]
_COMPARED_MODELS = [name for name, entry in MODELS.items() if entry.interpolates and not entry.requires_download]


def _create_option(panel: str, metavar: str, help_text: str, *names: str, **keywords: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text, rich_help_panel=panel, show_default=False, **keywords)


def _create_flag(panel: str, name: str, help_text: str) -> Any:
    return _create_option(panel, " ", help_text, name)


InputPath = Annotated[Path, typer.Argument(metavar="INPUT", help="A video file or a .vpy script.")]
DeviceOption = Annotated[str, _create_option(_MODEL, "DEVICE", "auto (default), cpu, cuda or cuda:1.", "--device")]
SensitivityOption = Annotated[
    float | None, _create_option(_MODEL, "NUMBER", "Above 1 detects more cuts; below 1, fewer.")
]
ProgressiveFlag = Annotated[
    bool, _create_flag(_INPUT, "--progressive", "Override an interlacing flag or detected combing.")
]
SalvageFlag = Annotated[bool, _create_flag(_INPUT, "--salvage", "Use the decodable part of a damaged file.")]
OverwriteFlag = Annotated[bool, _create_flag(_OUTPUT, "--overwrite", "Replace the output, unless INPUT is a script.")]


def convert(
    source: InputPath,
    output: Annotated[Path, typer.Argument(metavar="OUTPUT", help="An mp4, mkv, mov, webm or y4m file; - for y4m.")],
    fps: Annotated[str | None, _create_option(_TIMING, "RATE", "Output frame rate: 60, 59.94 or 60000/1001.")] = None,
    factor: Annotated[
        str | None, _create_option(_TIMING, "NUMBER", "Multiply the frame rate. The default is 2.")
    ] = None,
    speed: Annotated[str | None, _create_option(_TIMING, "NUMBER|RAMP", "0.25, or by frame: 0:1,48:0.1,72:1.")] = None,
    plan: Annotated[
        Path | None, _create_option(_TIMING, "FILE", "Models and speeds by scene, from vs-vfi scenes.")
    ] = None,
    duplicates: Annotated[bool, _create_flag(_TIMING, "--duplicates", "Interpolate over duplicate frames.")] = False,
    shutter: Annotated[float | None, _create_option(_TIMING, "DEGREES", "Add motion blur; 180 is filmic.")] = None,
    repair: Annotated[str | None, _create_option(_TIMING, "FRAMES", "Replace these source frames: 17,90-92.")] = None,
    model: Annotated[
        str | None, _create_option(_MODEL, "NAME", f"{', '.join(MODELS)}; {DEFAULT_MODEL_NAME} by default.")
    ] = None,
    weights: Annotated[Path | None, _create_option(_MODEL, "FILE", "A network's weights file.")] = None,
    model_option: Annotated[
        list[str] | None, _create_option(_MODEL, "NAME=VALUE", "A model's setting: cell=16.")
    ] = None,
    device: DeviceOption = "auto",
    cuts: Annotated[str | None, _create_option(_MODEL, "FRAMES", "Scenes' first frames: 120,344 or none.")] = None,
    sensitivity: SensitivityOption = None,
    start: Annotated[
        Fraction | None, _create_option(_INPUT, "TIME", "Source time: 90 or 1:30.", parser=parsers.parse_time)
    ] = None,
    end: Annotated[
        Fraction | None, _create_option(_INPUT, "TIME", "Stop at this source time.", parser=parsers.parse_time)
    ] = None,
    progressive: ProgressiveFlag = False,
    salvage: SalvageFlag = False,
    tracks_from: Annotated[
        Path | None, _create_option(_INPUT, "FILE", "Audio, subtitles and tags for a script.")
    ] = None,
    timecodes: Annotated[Path | None, _create_option(_INPUT, "FILE", "A v2 timestamp file for a script.")] = None,
    codec: Annotated[
        str | None, _create_option(_OUTPUT, "NAME", "h264, hevc, av1, vp9, prores, ffv1 or an encoder.")
    ] = None,
    crf: Annotated[
        float | None, _create_option(_OUTPUT, "NUMBER", "Quality: lower is better and larger.", min=0)
    ] = None,
    pixel_format: Annotated[str | None, _create_option(_OUTPUT, "NAME", "FFmpeg's name, such as yuv422p10le.")] = None,
    encoder_option: Annotated[list[str] | None, _create_option(_OUTPUT, "NAME=VALUE", "Such as preset=slow.")] = None,
    no_audio: Annotated[bool, _create_flag(_OUTPUT, "--no-audio", "Drop all audio streams.")] = False,
    overwrite: OverwriteFlag = False,
) -> None:
    """Interpolate, retime or repair a video. Audio, subtitles, chapters and tags are kept.

    Other commands: vs-vfi scenes, vs-vfi compare and vs-vfi train, each with its own --help.
    """
    from vs_vfi.cli.commands.convert import OutputOptions, convert_video
    from vs_vfi.cli.input.source import InputSource
    from vs_vfi.cli.input.video import TimeRange
    from vs_vfi.cli.options.filter_options import FilterOptions
    from vs_vfi.cli.options.model_options import ModelOptions
    from vs_vfi.cli.output.encoder import EncoderOptions

    settings = parsers.parse_key_values(model_option, "--model-option") | ({"weights": str(weights)} if weights else {})
    filter_options = FilterOptions(
        ModelOptions(model, device, settings),
        fps=fps,
        factor=factor,
        speed=None if speed is None else parsers.parse_speed_option(speed),
        plan_file=plan,
        repair=None if repair is None else parsers.parse_frame_list(repair, "--repair"),
        cuts=None if cuts is None else parsers.parse_frame_list(cuts, "--cuts"),
        sensitivity=sensitivity,
        duplicates=duplicates or None,
        shutter=shutter,
    )
    encoder_options = EncoderOptions(
        codec, crf, pixel_format, parsers.parse_key_values(encoder_option, "--encoder-option")
    )
    convert_video(
        InputSource(source, progressive, salvage, timecodes, tracks_from),
        filter_options,
        TimeRange(start or Fraction(0), end) if start or end is not None else None,
        OutputOptions(output, encoder_options, not no_audio, overwrite),
    )


def scenes(
    source: InputPath,
    plan: Annotated[Path, typer.Argument(metavar="PLAN", help="The TOML file to write.")] = Path("plan.toml"),
    sensitivity: SensitivityOption = None,
    progressive: ProgressiveFlag = False,
    salvage: SalvageFlag = False,
    overwrite: OverwriteFlag = False,
) -> None:
    """Detect a video's scenes and write a plan, in which each scene can have its own model and speed."""
    from vs_vfi.cli.commands.scenes import write_plan
    from vs_vfi.cli.input.source import InputSource

    write_plan(InputSource(source, progressive, salvage), plan, 1 if sensitivity is None else sensitivity, overwrite)


def compare(
    source: InputPath,
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="The PNG to write.")] = Path("compare.png"),
    model: Annotated[
        list[str] | None,
        _create_option(_MODEL, "NAME[=WEIGHTS]", f"Repeatable. By default {', '.join(_COMPARED_MODELS)}."),
    ] = None,
    device: DeviceOption = "auto",
    places: Annotated[int, _create_option(_INPUT, "COUNT", "Segments to sample; 4 by default.", min=1, max=1000)] = 4,
    progressive: ProgressiveFlag = False,
    salvage: SalvageFlag = False,
    overwrite: OverwriteFlag = False,
) -> None:
    """Drop frames of a video and interpolate them with each model, to measure PSNR and speed."""
    from vs_vfi.cli.commands.compare import compare_models
    from vs_vfi.cli.input.source import InputSource
    from vs_vfi.cli.options.model_options import ModelOptions

    model_options = {}
    for label in model or _COMPARED_MODELS:
        name, _, weights = label.partition("=")
        model_options[label] = ModelOptions(name, device, {"weights": weights} if weights else {})
    compare_models(InputSource(source, progressive, salvage), model_options, places, image, overwrite)


def train(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=f"{' or '.join(_TRAINABLE_MODELS)}.")],
    footage: Annotated[Path, typer.Argument(metavar="VIDEO_DIRECTORY", help="Searched recursively.")],
    output: Annotated[
        Path | None, _create_option(_RUN, "DIRECTORY", "For weights and checkpoint; MODEL-run by default.")
    ] = None,
    minutes: Annotated[float | None, _create_option(_RUN, "NUMBER", "Total training time; 60 by default.")] = None,
    steps: Annotated[int | None, _create_option(_RUN, "COUNT", "Total steps, instead of --minutes.")] = None,
    start_from: Annotated[Path | None, _create_option(_RUN, "FILE", "Initial weights; shipped by default.")] = None,
    from_scratch: Annotated[bool, _create_flag(_RUN, "--from-scratch", "Start from an untrained net")] = False,
    validation: Annotated[
        Path | None, _create_option(_RUN, "DIRECTORY", "Validation videos; held-out shots by default.")
    ] = None,
    size: Annotated[int | None, _create_option(_RUN, "PIXELS", "Crop size.", min=32)] = None,
    batch: Annotated[int | None, _create_option(_RUN, "COUNT", "Batch size.", min=1)] = None,
    recipe_option: Annotated[list[str] | None, _create_option(_RUN, "NAME=VALUE", "Such as loss=laplacian.")] = None,
    seed: Annotated[int, _create_option(_RUN, "NUMBER", "Random seed.")] = 0,
    device: DeviceOption = "auto",
) -> None:
    """Train a network on your own videos. Run the same command again to resume."""
    from vs_vfi.cli.commands.train import train_model
    from vs_vfi_models.training.run import Run

    minutes = 60 if minutes is None and steps is None else minutes
    run = Run(output or Path(f"{model}-run"), steps, minutes, seed=seed, device=device, start_from=start_from)
    settings = {name: str(value) for name, value in (("size", size), ("batch", batch)) if value}
    settings |= parsers.parse_key_values(recipe_option, "--recipe-option")
    train_model(model, footage, validation, run, from_scratch, settings)


SUBCOMMANDS: dict[str, Callable[..., None]] = {"scenes": scenes, "compare": compare, "train": train}
