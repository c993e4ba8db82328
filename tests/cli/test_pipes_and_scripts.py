"""y4m on a pipe, scripts as input, and the shipped vspipe example."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.media_files import (
    BEEP_TIMES,
    BLEND_OPTIONS,
    H264,
    decode_video,
    get_frame_times,
    get_source_times_at_beeps,
    get_streams,
    run_cli,
    run_convert,
    run_ffprobe,
    write_timed_file,
)
from support.vspipe import get_vspipe_environment

EXAMPLES = Path(__file__).parents[2] / "examples"
SCRIPT_HEADER = "import vapoursynth as vs\nfrom vapoursynth import core\n"


def write_script(directory, body):
    (directory / "in.vpy").write_text(SCRIPT_HEADER + body, encoding="utf-8")
    return directory / "in.vpy"


def test_pipe_receives_only_y4m(tmp_path, capfdbinary):
    source = write_timed_file(tmp_path / "in.mkv", f"-vf setsar=4/3 -pix_fmt yuv422p10le {H264}")
    script = write_script(tmp_path, "print('hello')\ncore.bs.VideoSource('in.mkv', cachemode=0).set_output()")
    assert run_cli(script, "-", *BLEND_OPTIONS) == 0
    piped = capfdbinary.readouterr().out
    assert piped.startswith(b"YUV4MPEG2 W64 H48 F48:1 Ip A4:3 C422p10 ")
    (tmp_path / "piped.y4m").write_bytes(piped)
    frames = decode_video(tmp_path / "piped.y4m", "yuv422p10le").reshape(96, -1)
    assert np.array_equal(frames[::2].ravel(), decode_video(source, "yuv422p10le"))


def test_convert_exits_on_broken_pipe(tmp_path):
    script = write_script(tmp_path, "core.std.BlankClip(format=vs.YUV420P8, length=10**8).set_output()")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["vs-vfi", script, "-", "--model", "hold"], env=get_vspipe_environment(), **pipes) as process:
        assert process.stdout.read(9) == b"YUV4MPEG2"
        process.stdout.close()
        assert process.stderr.read().splitlines()[-1] == b"vs-vfi: cannot write the pipe: Broken pipe."
    assert process.returncode == 1


def test_script_with_bom_and_crlf_uses_tracks_from(tmp_path):
    source, script = write_timed_file(tmp_path / "in.mp4"), tmp_path / "in.vpy"
    script.write_text(
        SCRIPT_HEADER + "core.bs.VideoSource('in.mp4', cachemode=0).set_output()", "utf-8-sig", newline="\r\n"
    )
    output = run_convert(script, "out.mp4", "--fps", 60, "--tracks-from", source)
    assert get_source_times_at_beeps(output) == pytest.approx(BEEP_TIMES, abs=1 / 60)


def test_variable_rate_script_keeps_frame_durations(tmp_path):
    clips = "+".join(f"core.std.BlankClip(None, 64, 48, vs.YUV420P8, 2, {rate})" for rate in (25, 10))
    output = run_convert(write_script(tmp_path, f"({clips}).set_output()"), "out.mp4")
    assert get_frame_times(output) == pytest.approx([0, 0.02, 0.04, 0.06, 0.08, 0.13, 0.18, 0.23])
    assert float(run_ffprobe(output)["format"]["duration"]) == 0.28


def test_script_float_rgb_and_alpha_are_written_to_prores(tmp_path):
    body = (
        "clip = core.std.BlankClip(None, 64, 48, vs.RGBS, 2, color=[1, 1, 1])\n"
        "clip.set_output(alpha=core.std.BlankClip(clip, format=vs.GRAYS, color=0.25))"
    )
    planes = decode_video(run_convert(write_script(tmp_path, body), "out.mov"), "yuva444p").reshape(4, 4, -1)
    assert planes.mean(axis=(0, 2)) == pytest.approx([235, 128, 128, 64], abs=1)


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ("clip = undefined", "line 3: NameError"),
        ("clip = (", "line 3"),
        ("core.std.BlankClip()", "set_output"),
        ("raise SystemExit", "SystemExit"),
        (
            "def fail(n): return clip if n < 9 else 1 / 0\n"
            "clip = core.std.BlankClip(width=64, height=48)\nclip.std.FrameEval(fail).set_output()",
            "division by zero",
        ),
    ],
)
def test_script_error_is_reported_in_one_line(tmp_path, capsys, body, expected_message):
    assert run_cli(write_script(tmp_path, body), tmp_path / "out.mp4", *BLEND_OPTIONS) == 1
    (line,) = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("note: ")]
    assert expected_message in line
    assert "Traceback" not in line
    assert [path.name for path in tmp_path.iterdir()] == ["in.vpy"]


def test_sixty_vpy_command_writes_tagged_video_with_audio(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    command = "\n".join(re.findall(r"^#   (.*)", (EXAMPLES / "sixty.vpy").read_text(), re.MULTILINE))
    fast_command = command.replace("-crf 16", "-preset ultrafast")
    subprocess.run(
        ["bash", "-o", "pipefail", "-c", fast_command], cwd=tmp_path, env=get_vspipe_environment(), check=True
    )
    output = tmp_path / "sixty.mkv"
    keys = ("color_range", "color_space", "color_transfer", "color_primaries", "r_frame_rate")
    assert [get_streams(output, "video")[0][key] for key in keys] == ["tv", "bt709", "bt709", "bt709", "60/1"]
    assert len(get_frame_times(output)) == 180
    assert len(get_streams(output, "audio")) == 1
