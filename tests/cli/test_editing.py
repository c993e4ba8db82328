"""The editing options (plans, repair, duplicates, shutter and cuts), `scenes` and `compare`."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.media_files import (
    BEEP_TIMES,
    H264,
    decode_video,
    get_frame_times,
    get_source_times,
    get_source_times_at_beeps,
    get_streams,
    run_cli,
    write_media_file,
    write_timed_file,
)
from support.synthetic_images import compute_psnr
from vs_vfi.cli.options.model_options import register_compile_notice
from vs_vfi_kernels.backends import cpu
from vs_vfi_kernels.kernel import Kernel

SAMPLE = Path(__file__).parents[2] / "examples" / "sample.mp4"
CONSTANT = 0
PAN = "-f lavfi -i nullsrc=s=400x96:r=24:d=1,format=yuv420p,geq=128+50*sin(X/7+sin(Y/5))+50*sin(X/23)*cos(Y/3):128:128"


def write_constant(output):
    output[0] = CONSTANT


def write_pan_file(path, x="4*n", extra_filters=""):
    return write_media_file(path, f"{PAN} -vf crop=160:96:{x}:0{extra_filters} -c:v ffv1")


def decode_luma(path):
    return decode_video(path, "yuv420p").reshape(-1, 144, 160)[:, :96, 16:-16].astype(float)


def run_filter(source, *options):
    output = source.with_name("out.y4m")
    assert run_cli(source, output, "--overwrite", *options) == 0
    return decode_luma(output)


def test_readme_command_interpolates_sample(tmp_path):
    assert SAMPLE.stat().st_size < 400_000
    assert run_cli(SAMPLE, tmp_path / "smooth.mp4", "--fps", 60, "--encoder-option", "preset=ultrafast") == 0
    assert len(get_frame_times(tmp_path / "smooth.mp4")) == 180
    assert len(get_streams(tmp_path / "smooth.mp4", "audio")) == 1


def test_convert_interpolates_midpoint_except_at_explicit_cut(tmp_path):
    source, expected = write_pan_file(tmp_path / "in.mkv"), decode_luma(write_pan_file(tmp_path / "half.mkv", "4*n+2"))
    frames = run_filter(source, "--cuts", 5, "--model-option", "cell=16", "--device", "cpu")
    assert compute_psnr(frames[21], expected[10]) > 40
    assert np.array_equal(frames[9], frames[8])


def test_repair_replaces_listed_frames_and_keeps_frame_rate(tmp_path):
    expected = decode_luma(write_pan_file(tmp_path / "expected.mkv"))
    source = write_pan_file(tmp_path / "in.mkv", extra_filters=",drawbox=t=fill:enable=eq(n\\,5)+between(n\\,9\\,10)")
    frames = run_filter(source, "--repair", "5,9-10")
    assert frames.shape == expected.shape
    assert min(compute_psnr(*pair) for pair in zip(frames, expected, strict=True)) > 38


def test_duplicates_option_interpolates_duplicate_frames(tmp_path):
    expected = decode_luma(write_pan_file(tmp_path / "expected.mkv"))
    frames = run_filter(write_pan_file(tmp_path / "in.mkv", "8*floor(n/2)"), "--factor", 1, "--duplicates")
    assert compute_psnr(frames[11], expected[11]) > 38


def test_shutter_adds_motion_blur(tmp_path):
    source = write_pan_file(tmp_path / "in.mkv", "8*n")
    sharp, blurred = decode_luma(source)[8], run_filter(source, "--fps", 12, "--shutter", 360)[4]
    assert np.diff(blurred, axis=1).std() < 0.9 * np.diff(sharp, axis=1).std()


def test_scenes_writes_plan_with_sample_cut(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_cli("scenes", SAMPLE) == 0
    plan = tomllib.loads(Path("plan.toml").read_text())
    assert [(scene["first"], scene["last"]) for scene in plan["scene"]] == [(0, 47), (48, 71)]
    assert run_cli("scenes", SAMPLE) == 1
    assert run_cli(SAMPLE, "out.y4m", "--plan", "plan.toml", "--start", 2.5) == 0
    assert len(get_frame_times("out.y4m")) == 24


def test_plan_applies_models_and_speeds_with_audio_in_sync(tmp_path):
    source, plan, output = write_timed_file(tmp_path / "in.mp4"), tmp_path / "plan.toml", tmp_path / "out.mp4"
    scenes = '[[scene]]\nfirst = 0\nlast = 3\nmodel = "hold"\n[[scene]]\nfirst = 12\nlast = 35\nspeed = 0.5\n'
    plan.write_text(f'version = 1\nfps = 30\nmodel = "blend"\ncuts = []\n{scenes}', "utf-8-sig", newline="\r\n")
    assert run_cli(source, output, "--plan", plan, "--fps", 48, "--device", "cpu", "--crf", 0) == 0
    source_times = get_source_times(output)
    assert len(source_times) == 3 * 48
    assert source_times[0] == source_times[1] < source_times[8] < source_times[9]
    assert get_source_times_at_beeps(output) == pytest.approx(BEEP_TIMES, abs=0.012)


def test_compare_ranks_models_and_shows_max_error_region(tmp_path, capsys):
    artifact = (
        ",drawbox=100:40:16:16:white:fill:enable=eq(n\\,11)"  # in a dropped frame, so that no model can predict it
    )
    source, image = write_pan_file(tmp_path / "in.mkv", extra_filters=artifact), tmp_path / "region.png"
    assert run_cli("compare", source, image, "--model", "hold", "--model", "blocks") == 0
    captured = capsys.readouterr()
    scores = {name: float(score) for name, score in re.findall(r"(hold|blocks) +([\d.]+)", captured.out)}
    source_frames = decode_video(source, "yuv420p").reshape(-1, 144, 160)[:, :96].astype(float)
    assert scores["hold"] == pytest.approx(
        np.mean([compute_psnr(source_frames[n], source_frames[n - 1]) for n in range(7, 18, 2)]), abs=0.01
    )
    assert scores["blocks"] > scores["hold"] + 10
    assert "frame 11," in captured.err
    original, _, interpolated = np.hsplit(np.asarray(Image.open(image).convert("L"))[60:], 3)
    assert (original > 253).mean() > (interpolated > 253).mean() + 0.01


def test_compare_rejects_static_video(tmp_path, capsys):
    write_media_file(tmp_path / "in.mp4", f"-f lavfi -i color=s=64x48:d=1 {H264}")
    assert run_cli("compare", tmp_path / "in.mp4", tmp_path / "region.png", "--model", "blend") == 1
    assert "duplicate" in capsys.readouterr().err


def test_compile_notice_is_printed_once_for_several_kernels(monkeypatch, capsys):
    monkeypatch.setattr(cpu, "enable_disk_cache", lambda dispatcher: None)
    register_compile_notice()
    output = np.zeros(1)
    for value in (1, 2):
        cpu.CPU.call(Kernel.specialize(write_constant, CONSTANT=value), output)
        assert output[0] == value
    assert capsys.readouterr().err.count("compiling kernels") == 1
