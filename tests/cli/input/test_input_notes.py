"""Notes and errors describe the input correctly."""

import pytest

from support.media_files import (
    BLEND_OPTIONS,
    H264,
    make_timed_audio_input,
    make_timed_video_input,
    run_cli,
    run_ffmpeg,
    run_transcode,
)


@pytest.mark.parametrize(("name", "options"), [("in.webp", "-c:v libwebp_anim"), ("in.gif", ""), ("in.apng", "")])
def test_opaque_animation_has_no_note_of_cropping_or_alpha(tmp_path, capsys, name, options):
    run_ffmpeg(f"-f lavfi -i testsrc2=s=64x48:r=10:d=0.6,format=rgba {options} {{}}", tmp_path / name)
    run_transcode(tmp_path / name, "out.mp4")
    message = capsys.readouterr().err.replace(str(tmp_path), "")
    assert "cropped" not in message
    assert "alpha" not in message


def test_transparency_in_only_the_last_frame_is_noted(tmp_path, capsys):
    graph = "color=s=64x48:r=10:d=0.6,format=rgba,geq=r=9*N:g=0:b=0:a='255*lt(N*X,300)'"
    run_ffmpeg(f"-f lavfi -i {graph} {{}}", tmp_path / "in.apng")
    run_transcode(tmp_path / "in.apng", "out.mp4")
    assert "alpha is dropped" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["in.mkv", "in.mp4", "in.ts"])
def test_end_before_first_video_frame_names_the_video_start(tmp_path, capsys, name):
    options = f"-itsoffset 3 {make_timed_video_input()} {make_timed_audio_input(5)} {H264} -vsync passthrough -c:a aac"
    run_ffmpeg(f"{options} {{}}", tmp_path / name)
    assert run_cli(tmp_path / name, tmp_path / "out.mkv", *BLEND_OPTIONS, "--end", 0.5) == 1
    assert "starts at 3.0" in capsys.readouterr().err
