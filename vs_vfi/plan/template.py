"""The text of a new plan file, generated from detected scenes."""

from collections.abc import Sequence
from textwrap import fill

from vs_vfi.pipeline.scene_detection import DetectedScene
from vs_vfi.plan import FORMAT_VERSION
from vs_vfi_models.registry import DEFAULT_MODEL_NAME, MODELS


def format_plan(scenes: Sequence[DetectedScene]) -> str:
    """Return a commented TOML plan for `scenes`. Unedited, it is equivalent to `interpolate` with its defaults."""
    cut_list = fill(
        " ".join(f"{scene.first}," for scene in scenes[1:]), 100, initial_indent="  ", subsequent_indent="  "
    )
    model_names = ", ".join(name for name, entry in MODELS.items() if not entry.requires_download)
    sections = [
        f"""\
# A vs-vfi plan. Edit it, then run: vs-vfi INPUT OUTPUT --plan THIS_FILE
version = {FORMAT_VERSION}
frames = {scenes[-1].last + 1}  # the source's length

factor = 2  # times the source's frame rate; or use fps = 60 instead
model = "{DEFAULT_MODEL_NAME}"  # the default: one of {model_names}

# The first frame after each cut. Nothing is interpolated across one.
cuts = [{f"\n{cut_list}\n" if cut_list else ""}]

# Frames count from 0, and a scene includes its last. Split or delete scenes freely: that changes no cut.
# model = "hold" disables interpolation in a scene. speed = 0.5 doubles its duration.
"""
    ]
    for number, scene in enumerate(scenes, 1):
        time_range = ", {} to {}".format(*map(_format_time, scene.time_range)) if scene.time_range else ""
        sections.append(
            f"# Scene {number}{time_range}. Motion: {scene.difficulty} "
            f"({scene.mean_displacement:.1f} px a frame, {scene.residual_ratio:.0%} unexplained).\n"
            f'[[scene]]\nfirst = {scene.first}\nlast = {scene.last}\nmodel = "default"\nspeed = 1\n'
        )
    return "\n".join(sections)


def _format_time(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
