"""`vs-vfi scenes`: detect scenes and write a plan template."""

from pathlib import Path

from vs_vfi.cli.console import console, show_progress
from vs_vfi.cli.input.source import InputSource
from vs_vfi.cli.options.model_options import register_compile_notice
from vs_vfi.cli.output.atomic_file import atomic_output
from vs_vfi.pipeline.scene_detection import detect_scenes
from vs_vfi.plan.template import format_plan


def write_plan(source: InputSource, plan_path: Path, sensitivity: float, overwrite: bool) -> None:
    if plan_path.suffix.lower() != ".toml":
        raise ValueError(f"PLAN {plan_path} must have the extension .toml.")
    register_compile_notice()
    with (
        atomic_output(plan_path, source.list_files(), overwrite, source.indirect_path) as temporary_path,
        source.open() as video,
    ):
        with show_progress("Detecting scenes", video.clip.num_frames, "frames") as report_progress:
            scenes = detect_scenes(
                video.clip, sensitivity=sensitivity, timecodes=video.timecodes, progress=report_progress
            )
        temporary_path.write_text(format_plan(scenes), encoding="utf-8")
    noun = "scene" if len(scenes) == 1 else "scenes"
    console.print(f"Wrote {len(scenes)} {noun} to {plan_path}. Edit it, then pass --plan {plan_path}.")
