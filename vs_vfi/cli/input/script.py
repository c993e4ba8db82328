"""A VapourSynth script as input."""

import runpy
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from traceback import extract_tb

import vapoursynth as vs

from vs_vfi.cli.console import format_error
from vs_vfi.cli.input.video import InputVideo
from vs_vfi.clip.core import core


def is_script(path: Path) -> bool:
    return path.suffix.lower() == ".vpy"


def run_script(path: Path) -> InputVideo:
    """Return output 0 of the script. As under vspipe, its directory is the working directory and is importable."""
    script = path.resolve()
    vs.clear_outputs()
    sys.path.insert(0, str(script.parent))
    try:
        with chdir(script.parent), redirect_stdout(sys.stderr):
            runpy.run_path(str(script), run_name="__vapoursynth__")
    except (Exception, SystemExit) as error:
        locations = [
            f", line {entry.lineno}" for entry in extract_tb(error.__traceback__) if entry.filename == str(script)
        ]
        raise ValueError(f"{path}{''.join(locations[-1:])}: {type(error).__name__}: {format_error(error)}") from error
    outputs = dict(vs.get_outputs())
    output = outputs.pop(0, None)
    if not isinstance(output, vs.VideoOutputTuple):
        raise ValueError(f"{path} sets no video as output 0. End it with clip.set_output().")
    clip = output.clip if output.alpha is None else core.std.ClipToProp(output.clip, output.alpha)
    return InputVideo(
        clip, notes=[f"the script's output {index} is dropped: only output 0 is read." for index in outputs]
    )
