"""Each benchmark script runs on a tiny input."""

import re
import runpy

import numpy as np
import pytest
from PIL import Image

from benchmarks import gpu, interfaces
from support.markdown_tables import parse_tables
from support.media_files import run_cli, run_ffmpeg
from support.synthetic_images import make_texture_image
from support.vspipe import get_vspipe_environment


def write_y4m(path, luma_planes):
    height, width = luma_planes[0].shape
    chroma = bytes([128]) * (width * height // 2)
    frames = (b"FRAME\n" + np.rint(luma).astype(np.uint8).tobytes() + chroma for luma in luma_planes)
    path.write_bytes(f"YUV4MPEG2 W{width} H{height} F25:1 Ip C420\n".encode() + b"".join(frames))


def write_triplet(directory, images):
    directory.mkdir()
    for stem, image in zip(("frame10", "frame10i11", "frame11"), images, strict=True):
        Image.fromarray(np.rint(image).astype(np.uint8)).save(directory / f"{stem}.png")


def make_pan_images():
    return [make_texture_image((64, 64), x=1.3 * n) for n in range(3)]


def test_main_scores_triplet_as_the_psnr_and_ssim_formulas_do(tmp_path, run_benchmark):
    write_triplet(tmp_path / "flat", [np.full((32, 32), level) for level in (100, 120, 120)])
    output = run_benchmark("benchmarks", tmp_path, "merge", "hold:device=cpu", "--rounds=1", "--no-cuts")
    psnr, ssim, speed = (list(table["mean"].values()) for table in parse_tables(output))
    assert psnr == pytest.approx([20 * np.log10(255 / 10), 20 * np.log10(255 / 20)], abs=0.006)
    assert ssim == pytest.approx([(2 * a * 120 + 6.5) / (a * a + 120 * 120 + 6.5) for a in (110, 100)], abs=1e-4)
    assert [fps > 0 for fps in speed] == [True, True]


def test_main_scores_each_time_separately_at_factor_4(tmp_path, run_benchmark):
    write_y4m(tmp_path / "fade.y4m", [np.full((32, 32), 20 + 5 * n) for n in range(11)])
    (psnr,) = parse_tables(run_benchmark("benchmarks", tmp_path, "hold", "--factor=4", "--no-speed"))
    for phase in (1, 2, 3):
        expected = 20 * np.log10(255 / (5 * phase))
        assert psnr[f"mean at t = {phase / 4:.2f}"]["hold"] == pytest.approx(expected, abs=0.006)


def test_sweep_reports_ratio_to_baseline_for_selected_case(tmp_path, run_benchmark):
    write_y4m(tmp_path / "pan.y4m", make_pan_images())
    options = "--cases=854x480 YUV420P8 x2 *", "--rounds=1", "--frames=2"
    (table,) = parse_tables(run_benchmark("benchmarks.sweep", tmp_path, "hold", "merge", *options))
    (row,) = table.values()
    assert list(table) == ["854x480 YUV420P8 x2 threads=2"]
    assert row["ratio"] == pytest.approx(row["hold"] / row["merge"], rel=0.01, abs=0.006)


def test_interfaces_times_each_function_through_each_interface(tmp_path, monkeypatch, capfd):
    time_process = interfaces.time_command

    def run_command(command, repeat_count):
        """Start a process for vspipe only, since the imports of 13 processes would take most of the time."""
        program, *arguments = command
        if program == "vspipe":
            return time_process(command, repeat_count)
        if program == "vs-vfi":
            assert run_cli(*arguments) == 0
        else:
            runpy.run_path(arguments[0], run_name="__main__")
        return 1

    monkeypatch.setattr(interfaces, "time_command", run_command)
    for name, value in get_vspipe_environment().items():
        monkeypatch.setenv(name, value)
    write_y4m(tmp_path / "pan.y4m", make_pan_images())
    interfaces.main(tmp_path / "pan.y4m", ["hold"], repeat_count=1)
    output = capfd.readouterr().out  # raw video from `vs-vfi VIDEO -`, then the tables
    interface_table, encoding_table = parse_tables(output[output.index("| Seconds") :])
    assert list(interface_table) == ["interpolate, hold", "retime, hold", "repair, hold"]
    assert all(row["vspipe"] > 0 for row in interface_table.values())
    assert list(encoding_table) == ["to H.264, hold"]


def test_cuts_finds_every_splice_of_two_unrelated_shots(tmp_path, run_benchmark):
    for source in ("testsrc2", "mandelbrot"):
        run_ffmpeg(f"-f lavfi -i {source}=size=160x90 -frames:v 9 -pix_fmt yuv420p {{}}", tmp_path / f"{source}.mp4")
    output = run_benchmark("benchmarks.cuts", tmp_path, "--cuts=3")
    assert re.search(r"cuts found, all +3 of 3 ", output)
    assert re.search(r"false cuts, all +\d+ of \d+", output)


def test_gpu_script_compares_and_times_on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "SIZES", {"720p": (48, 64)})
    gpu.main(["blend", "--device=cpu", "--threads=2", "--seconds=0.01", f"--out={tmp_path / 'gpu.md'}"])
    differences, speed = parse_tables((tmp_path / "gpu.md").read_text("utf-8"))
    assert differences == {name: {"blend": 0} for name in ("8-bit", "10-bit", "half", "mean")}
    assert list(speed) == ["720p, arrays, 2 threads", "720p, filter, 2 threads"]
    assert all(row["blend"] > 0 for row in speed.values())


def test_plot_draws_models_and_baselines_from_the_benchmarks_page(tmp_path, run_benchmark):
    run_benchmark("benchmarks.plot", "--output-path", tmp_path / "plot.png")
    colors = {color for _, color in Image.open(tmp_path / "plot.png").convert("RGB").getcolors(1 << 24)}
    firebrick, dimgray = (178, 34, 34), (105, 105, 105)
    assert {firebrick, dimgray} <= colors


def test_imnet_ablation_changes_the_score(tmp_path, run_benchmark):
    write_y4m(tmp_path / "pan.y4m", make_pan_images())
    (psnr,) = parse_tables(run_benchmark("benchmarks.ablations.imnet", tmp_path))
    assert min(psnr["pan"].values()) > 30
    assert psnr["pan"]["no filter_blur"] != psnr["pan"]["complete"]


def test_ctxsyn_ablation_scores_synthesis_and_both_blends(tmp_path, run_benchmark):
    write_triplet(tmp_path / "pan", make_pan_images())
    psnr, _ = parse_tables(run_benchmark("benchmarks.ablations.ctxsyn", tmp_path))
    assert list(psnr["pan"]) == ["with context", "bidirectional blending", "forward blending"]
    assert min(psnr["pan"].values()) > 30
    assert len(set(psnr["pan"].values())) > 1
