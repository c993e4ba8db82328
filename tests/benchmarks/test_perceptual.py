"""The perceptual benchmark, with a small VGG of random weights."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from benchmarks.harness.crops import find_hardest_crop
from support.markdown_tables import parse_tables
from support.media_files import run_ffmpeg
from vs_vfi_models import lpips

IMNET_WEIGHTS = Path(__file__).parents[1] / "fixtures" / "version_1" / "imnet.safetensors"
BACKGROUND, FOREGROUND = 50, 200


@pytest.fixture(autouse=True)
def metric(monkeypatch):
    torch.manual_seed(0)
    small_metric = lpips.Lpips(lpips.VggFeatures([[4], [4]]), [torch.ones(1, 4, 1, 1)] * 2)
    monkeypatch.setattr(lpips, "load_lpips", lambda device: small_metric)
    return small_metric


@pytest.fixture(scope="module")
def footage_directory(tmp_path_factory):
    """A 640x400 RGB video whose frames 5 and 13 alone show a rectangle, which fills the center of one crop.

    In frame 13 the rectangle has half the contrast.
    """
    directory = tmp_path_factory.mktemp("footage")
    frames = np.full((17, 400, 640), BACKGROUND, np.uint8)
    frames[5, 58:314, 196:516] = FOREGROUND
    frames[13, 88:344, 100:420] = (BACKGROUND + FOREGROUND) // 2
    frames.tofile(directory / "frames.raw")
    options = "-f rawvideo -pix_fmt gray -s 640x400 -i {} -pix_fmt bgr0 -c:v ffv1 {}"
    run_ffmpeg(options, directory / "frames.raw", directory / "flash.mkv")
    return directory


@settings(max_examples=10)
@given(x=st.integers(0, 30), y=st.integers(0, 20))
def test_find_hardest_crop_centers_the_region_that_a_blend_misses(x, y):
    previous, target, following = (np.full((3, 372, 542), level, np.uint8) for level in (240, 245, 250))
    target[:, y + 48 : y + 304, x + 96 : x + 416] = 0
    assert find_hardest_crop(previous, target, following) == (x, y)


@pytest.mark.parametrize("options", [[], ["--full-frame"]])
def test_perceptual_scores_center_by_lpips_and_whole_crop_by_psnr(footage_directory, run_benchmark, metric, options):
    lpips_table, psnr_table = parse_tables(run_benchmark("benchmarks.perceptual", footage_directory, "hold", *options))
    contrasts = np.array([150, 75])
    expected_psnr = np.mean(10 * np.log10(255**2 / (contrasts**2 * (320 * 256) / (512 * 352))))
    background = torch.full((1, 3, 256, 320), BACKGROUND / 255)
    expected_lpips = np.mean([metric(background, background + int(contrast) / 255).item() for contrast in contrasts])
    assert expected_lpips > 0.01
    for row in ("flash", "mean"):
        assert psnr_table[row]["hold"] == pytest.approx(expected_psnr, abs=0.006)
        assert lpips_table[row]["hold"] == pytest.approx(expected_lpips, abs=1e-4)


def test_perceptual_saves_ground_truth_beside_each_result(footage_directory, run_benchmark, tmp_path):
    options = "--frame=5", f"--save-crops={tmp_path / 'crops'}"
    run_benchmark("benchmarks.perceptual", footage_directory, "hold", "merge", *options)
    (path,) = (tmp_path / "crops").iterdir()
    expected = np.full((352, 3 * 512, 3), BACKGROUND)
    expected[48:304, 96:416] = FOREGROUND
    assert path.name == "flash-5.png"
    np.testing.assert_array_equal(np.asarray(Image.open(path))[-352:], expected)


def test_perceptual_omits_method_that_rejects_the_format(footage_directory, run_benchmark):
    output = run_benchmark("benchmarks.perceptual", footage_directory, "minterpolate", "merge", "--frame=5")
    for table in parse_tables(output):
        assert table["mean"]["minterpolate"] is None
        assert table["mean"]["merge"] > 0


def test_perceptual_uses_the_weights_file_of_a_method(tmp_path, run_benchmark):
    run_ffmpeg("-f lavfi -i testsrc2=size=512x352 -frames:v 7 -pix_fmt yuv420p {}", tmp_path / "pattern.y4m")
    methods = "imnet", f"imnet:weights={IMNET_WEIGHTS}", "merge"
    output = run_benchmark("benchmarks.perceptual", tmp_path, *methods, "--frame=3", "--format=YUV420P8")
    _, psnr_table = parse_tables(output)
    assert len(set(psnr_table["pattern"].values())) == 3


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["hold", "--frame=14"], "flash: it has 17 frames, and frames 11 to 17 are required"),
        (["hold", "--shots=other*"], "has no video that matches"),
        (["hold", "--format=YUV"], "--format YUV is not a VapourSynth format"),
        (["unknown"], "'unknown' is not a model or a baseline"),
        (["imnet:weights=missing.safetensors"], "missing.safetensors"),
    ],
)
def test_perceptual_rejects_invalid_arguments(footage_directory, run_benchmark, capsys, arguments, expected_message):
    with pytest.raises(SystemExit, match="2"):
        run_benchmark("benchmarks.perceptual", footage_directory, *arguments)
    # Typer wraps the message in a box, at any character.
    message = "".join(capsys.readouterr().err.replace("│", "").split())
    assert expected_message.replace(" ", "") in message
