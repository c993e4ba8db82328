import numpy as np
import pytest
import vapoursynth as vs

from support.synthetic_clips import (
    MOTION_MODELS,
    SIZE,
    compute_interior_psnr,
    get_clip_bytes,
    get_first_samples,
    get_plane,
    get_props,
    make_clip,
    make_index_clip,
    make_pan_clip,
    make_texture,
)
from vs_vfi import interpolate, retime


def average_in_linear_light(images):
    return np.mean(np.power(images, 2.4), 0) ** (1 / 2.4)


@pytest.mark.parametrize("model", MOTION_MODELS)
def test_shutter_matches_mean_of_ground_truth_subframes(model):
    def make_high_contrast_texture(shift):
        return np.clip(2.5 * make_texture(shift) - 0.75, 0, 1)

    clip = make_clip(lambda n, *_: make_high_contrast_texture(6 * n), 12).std.SetFrameProps(_Range=1)
    ground_truth = average_in_linear_light(
        [make_high_contrast_texture(6 * (4 + t)) for t in (np.arange(32) + 0.5) / 16 - 1]
    )
    assert compute_interior_psnr(get_plane(retime(clip, 4, shutter=180, model=model), 1), ground_truth) > 40
    assert compute_interior_psnr(get_plane(clip, 4), ground_truth) < 25


def test_shutter_blurs_thin_fast_line_uniformly():
    def get_samples(n, *_):
        image = make_texture(20 * n) / 3
        image[:, 20 * n + 20 : 20 * n + 22] = 1
        return image

    output = interpolate(make_clip(get_samples, 5).std.SetFrameProps(_Range=1), factor=1, shutter=360)
    streak = (get_plane(output, 2) ** 2.4).mean(0)[54:68]
    assert streak.max() - streak.min() < 0.2 * streak.mean()


@pytest.mark.parametrize(("transfer", "name"), [(1, "709"), (13, "srgb"), (16, "st2084"), (8, "linear")])
def test_shutter_averages_in_linear_light_of_transfer(transfer, name):
    # While the shutter is open, a blend sweeps evenly from one level to the other.
    sweep = make_clip(lambda *_: np.linspace(0.1, 0.9, 257)[1::2], 1, vs.RGBS).std.SetFrameProps(_Primaries=1)
    mean_linear = get_plane(sweep.resize.Point(transfer_in_s=name, transfer_s="linear", approximate_gamma=False)).mean()
    expected = sweep.std.Expr(f"{mean_linear:.9f}").resize.Point(transfer_in_s="linear", transfer_s=name)
    clip = make_clip(lambda n, *_: (0.9, 0.1)[n % 2], 3, vs.GRAYS).std.SetFrameProps(_Transfer=transfer)
    output = retime(clip, 1, fps=12, shutter=360, model="blend", cuts=[])
    assert get_first_samples(output[0]) == pytest.approx(get_first_samples(expected), abs=0.003)


def test_shutter_averages_hlg_in_scene_light():
    # Up to 0.5, scene light goes with the square of the signal, and the mean of x * x from 0 to 1 is 1/3.
    clip = make_clip(lambda n, *_: n % 2 / 2, 3, vs.GRAYS).std.SetFrameProps(_Transfer=18)
    output = interpolate(clip, fps=12, shutter=360, model="blend", cuts=[])
    assert get_first_samples(output[0]) == pytest.approx([0.5 / 3**0.5], abs=0.001)


@pytest.mark.parametrize("transfer", [1, 16, 18])
@pytest.mark.parametrize("format", [vs.YUV420P8, vs.YUV422P10, vs.RGB24], ids=lambda format: format.name)
def test_shutter_preserves_static_out_of_gamut_colors(format, transfer):
    def get_samples(n, plane, step):
        image = np.random.default_rng(plane).uniform(0.1, 0.9, (SIZE[1] // step[1], SIZE[0] // step[0]))
        image[:4] = n / 4
        return image

    clip = make_clip(get_samples, 3, format).std.SetFrameProps(_Transfer=transfer)
    output = interpolate(clip, factor=1, shutter=180, model="blend", cuts=[])
    assert get_props(output, "VFIMethod")[1] == "shutter"
    for plane in range(3):
        assert np.array_equal(get_plane(output, 1, plane)[8:], get_plane(clip, 1, plane)[8:])


def test_shutter_does_not_clip_float_samples():
    clip = make_clip(lambda n, *_: np.linspace(-5, 50, SIZE[0]) + n / 1000, 3, vs.GRAYS)
    assert get_plane(interpolate(clip, shutter=90, model="blend"), 2) == pytest.approx(get_plane(clip, 1), abs=0.002)


def test_shutter_does_not_cross_cut():
    first, second, other = make_pan_clip(8), make_pan_clip(8, seed=5), make_pan_clip(8, seed=9)

    def render_with_shutter(clip):
        return get_clip_bytes(retime(clip, 3.5, shutter=360))

    # At position 7 the shutter closes after the cut at 8; at position 9 it opens before it.
    assert render_with_shutter(first + second)[2] == render_with_shutter(first + other)[2]
    assert (
        get_clip_bytes(retime(first + second, 3, shutter=360))[3]
        == get_clip_bytes(retime(other + second, 3, shutter=360))[3]
    )


def test_shutter_is_centered_on_frame_time():
    linear = make_index_clip(20).std.SetFrameProps(_Transfer=8)
    assert get_first_samples(retime(linear, 4, shutter=270, model="blend", cuts=[]))[1:] == pytest.approx(
        [4, 8, 12, 16], abs=0.01
    )
