"""The same jobs through the Python function, vspipe and vs-vfi: python -m benchmarks.interfaces VIDEO [MODELS].

Each job is a process that decodes the video. vspipe requires one earlier run of `vapoursynth config`.
"""

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks.harness import options
from benchmarks.harness.tables import ResultTable
from vs_vfi.clip.core import core

_SCRIPT_TEMPLATE = """
from vapoursynth import core
from vs_vfi import interpolate, repair, retime

clip = core.bs.VideoSource({video!r}, cachemode=0)
output = {function}(clip, **{arguments!r})
output.set_output()
if __name__ == "__main__":
    for _ in output.frames(close=True):
        pass
"""


def time_command(command: Sequence[object], repeat_count: int) -> float:
    """Return the shortest duration of `repeat_count` runs of `command`, in seconds."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        process = subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if process.returncode:
            sys.exit(f"{command[0]} exited with status {process.returncode}:\n{process.stderr}")
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def main(
    video: Annotated[Path, Argument(exists=True, dir_okay=False, resolve_path=True)],
    models: Annotated[list[str] | None, Argument(help="Model names. The default is blocks.")] = None,
    encode: Annotated[bool, Option(help="Also time a conversion to H.264, its filter and its encoder.")] = True,
    repeat_count: options.RepeatCount = 2,
) -> None:
    """Print the duration of each job in seconds, including startup."""
    damaged_frames = list(range(1, len(core.bs.VideoSource(str(video), cachemode=0)) - 1, 2))
    jobs = {
        "interpolate": ({"factor": 2}, ["--factor", 2]),
        "retime": ({"speed": 0.25}, ["--speed", 0.25]),
        "repair": ({"frames": damaged_frames}, ["--repair", ",".join(map(str, damaged_frames))]),
    }
    interface_table = ResultTable("Seconds", ["function", "vspipe", "vs-vfi to a pipe"], 1, fmean)
    encoding_table = ResultTable("Seconds", ["filter", "encoder", "both at once"], 1, fmean)
    with TemporaryDirectory() as directory:
        script_path, raw_path, encoded_path = (Path(directory, name) for name in ("job.vpy", "raw.y4m", "encoded.mkv"))
        for model in models or ["blocks"]:
            for function, (arguments, flags) in jobs.items():
                script = _SCRIPT_TEMPLATE.format(
                    video=str(video), function=function, arguments=arguments | {"model": model}
                )
                script_path.write_text(script, encoding="utf-8")
                commands = (
                    (sys.executable, script_path),
                    ("vspipe", script_path, "-"),
                    ("vs-vfi", video, "-", "--model", model, *flags),
                )
                durations = [time_command(command, repeat_count) for command in commands]
                interface_table.add_row(f"{function}, {model}", durations, None)
            if encode:
                time_command(("vs-vfi", video, raw_path, "--model", model, "--overwrite"), 1)
                commands = (
                    ("vs-vfi", video, "-", "--model", model),
                    ("vs-vfi", raw_path, encoded_path, "--factor", 1, "--overwrite"),
                    ("vs-vfi", video, encoded_path, "--model", model, "--overwrite"),
                )
                durations = [time_command(command, repeat_count) for command in commands]
                encoding_table.add_row(f"to H.264, {model}", durations, None)
    print(interface_table.to_markdown() + encoding_table.to_markdown(), end="")


if __name__ == "__main__":
    typer.run(main)
