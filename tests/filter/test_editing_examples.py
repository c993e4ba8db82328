import runpy
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import vapoursynth as vs

from support.synthetic_clips import compute_interior_psnr, get_plane, get_props
from support.vspipe import get_vspipe_environment

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name):
    """Return the output clip and the source clip of examples/`name`.vpy."""
    with chdir(EXAMPLES):  # as vspipe does
        source = runpy.run_path(f"{name}.vpy")["clip"]
    output = vs.get_output().clip
    vs.clear_outputs()
    return output, source


@pytest.mark.parametrize(
    ("name", "length", "methods"),
    [
        ("scenes", 180, {1: "blocks", 119: "cut", 121: "hold"}),
        ("ramp", 96, {12: "source", 30: "blocks", 60: "source"}),
        ("shutter", 18, {3: "shutter"}),
        ("plan", 270, {45: "blocks", 50: "source", 211: "hold"}),
    ],
)
def test_example_has_expected_length_and_methods(name, length, methods):
    output, _ = run_example(name)
    assert len(output) == length
    assert {n: get_props(output[n], "VFIMethod")[0] for n in methods} == methods


@pytest.mark.parametrize(("name", "frames"), [("repair", [17, 30, 31]), ("duplicates", [17, 61])])
def test_example_restores_replaced_frames(name, frames):
    output, source = run_example(name)
    for n in frames:
        assert (
            compute_interior_psnr(get_plane(output, n), get_plane(source, n))
            > compute_interior_psnr(get_plane(source, n - 1), get_plane(source, n)) + 3
        )


def test_debug_example_marks_cut():
    assert get_props(run_example("debug")[0][46:49], "VFICut") == [0, 1, 0]


def test_split_render_matches_single_pass(tmp_path):
    script, options = EXAMPLES / "ramp.vpy", {"env": get_vspipe_environment(), "check": True, "capture_output": True}
    subprocess.run([sys.executable, EXAMPLES / "split_render.py", script, tmp_path / "joined.y4m", "2"], **options)
    single_pass = subprocess.run(["vspipe", "-c", "y4m", script, "-"], **options)
    assert (tmp_path / "joined.y4m").read_bytes() == single_pass.stdout
    assert b"still allocated" not in single_pass.stderr
