"""Common interpolation artifacts, for each model that estimates motion and needs no download."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from support.synthetic_images import compute_psnr, interpolate_scene, make_gray_picture, make_texture_image
from vs_vfi_models.blocks import Blocks
from vs_vfi_models.motion.letterbox import ActiveArea, detect_active_area
from vs_vfi_models.registry import get_model_class

SIZE = 192, 320
MODEL_SPECS = [("blocks", {}), ("blocks", {"cell": 8}), ("imnet", {}), ("imnet", {"cell": 8}), ("ctxsyn", {})]


@pytest.fixture(params=MODEL_SPECS, ids=lambda spec: spec[0] + str(spec[1].get("cell", "")))
def model(request):
    name, settings = request.param
    return get_model_class(name)(device="cpu", **settings)


@pytest.mark.parametrize("t", [0.2, 0.5])
@pytest.mark.parametrize(("x", "y"), [(0.7, 0), (-12, 5.5), (44, 0)])
def test_model_interpolates_pan_up_to_frame_edges(model, x, y, t):
    def scene(time):
        return make_texture_image(SIZE, x * time, y * time)

    actual = interpolate_scene(model, scene, t)
    assert compute_psnr(actual[8:-8], scene(t)[8:-8]) > 42  # two corners are in neither frame


def test_model_follows_accelerating_pan(model):
    def scene(time):
        return make_texture_image(SIZE, 12 * time + 4 * time**2)

    assert compute_psnr(interpolate_scene(model, scene), scene(0.5)) > 40
    linear = interpolate_scene(model, scene, use_neighbors=False)
    assert compute_psnr(linear, scene(0.5)) < 36  # the linear trajectory is off by one pixel


def test_model_moves_object_over_static_background(model):
    def scene(time):
        rows, columns = np.indices(SIZE)
        is_object = np.hypot(rows - 96, columns - 140 - 20 * time) < 40
        return np.where(is_object, make_texture_image(SIZE, 20 * time, seed=1), make_texture_image(SIZE))

    actual, expected = interpolate_scene(model, scene), scene(0.5)
    assert compute_psnr(actual[76:116, 130:170], expected[76:116, 130:170]) > 40
    assert compute_psnr(actual, expected) > compute_psnr((scene(0) + scene(1)) / 2, expected) + 6
    assert np.abs(actual[:, :48] - np.rint(expected[:, :48])).max() <= 1


def test_model_moves_periodic_pattern_with_global_motion(model):
    def scene(time):
        image, columns = make_texture_image(SIZE, 14 * time), np.arange(SIZE[1]) - 14 * time
        image[72:120] = 128 + 80 * np.sin(columns * 2 * np.pi / 12)
        return image

    fence = np.s_[72:120, 16:-16]
    assert compute_psnr(interpolate_scene(model, scene)[fence], scene(0.5)[fence]) > 30  # a period error gives 7 dB


@pytest.mark.parametrize(("period", "speed"), [(8.6, -0.6), (13.1, 2.9), (9.7, -13.4)])
def test_model_avoids_period_error_in_fine_stripes(model, period, speed):
    def scene(time):
        image, columns = make_texture_image((256, 480), speed * time), np.arange(480) - speed * time
        stripes = 128 + 60 * np.sin(columns * 2 * np.pi / period)
        image[64:192] = np.where(abs(columns - 240) < 110, stripes, image[64:192])
        return image

    assert compute_psnr(interpolate_scene(model, scene)[72:184, 150:330], scene(0.5)[72:184, 150:330]) > 30


@pytest.mark.parametrize("is_transposed", [False, True])
def test_model_preserves_letterbox_and_its_edge(model, is_transposed):
    def scene(time):
        image = make_texture_image(SIZE, 0, 10 * time)
        image[:26] = image[-26:] = 16
        return image.T.copy() if is_transposed else image

    actual, expected = (image.T if is_transposed else image for image in (interpolate_scene(model, scene), scene(0.5)))
    assert (actual[:26] == 16).all()
    assert (actual[-26:] == 16).all()
    assert compute_psnr(actual[26:34], expected[26:34]) > 38


def test_detect_active_area_tolerates_noise_and_ignores_bright_rows():
    image = make_texture_image(SIZE)
    image[:20], image[-22:], image[:, :8] = 16, 16, 16
    noisy = image + np.random.default_rng(0).integers(-1, 2, SIZE)
    assert detect_active_area(make_gray_picture(noisy)) == ActiveArea(20, 8, 170, 320)
    image[:40] = 200
    assert detect_active_area(make_gray_picture(image)).top == 0


def render_subtitled(time, is_shown=lambda time: True):
    layer = Image.new("LA", SIZE[::-1])
    style = {"font": ImageFont.load_default(34), "fill": (235, 255), "stroke_width": 2, "stroke_fill": (16, 255)}
    ImageDraw.Draw(layer).text((30, 130), "Keep this still", **style)
    text_luma, text_alpha = np.moveaxis(np.asarray(layer), -1, 0)
    opaque = (text_alpha == 255) & is_shown(time)
    return np.where(opaque, text_luma, make_texture_image(SIZE, 16 * time, 4 * time)), opaque


def test_model_keeps_subtitle_static_over_pan(model):
    actual, (expected, opaque) = interpolate_scene(model, lambda time: render_subtitled(time)[0]), render_subtitled(0.5)
    assert compute_psnr(actual[opaque], expected[opaque]) > 40
    assert compute_psnr(actual[8:110], expected[8:110]) > 42


def test_model_cross_fades_disappearing_subtitle_without_motion(model):
    def scene(time):
        return render_subtitled(time, is_shown=lambda time: time < 0.5)[0]

    opaque = render_subtitled(0)[1]
    actual, expected = interpolate_scene(model, scene), (scene(0) + scene(1)) / 2
    assert compute_psnr(actual[opaque], expected[opaque]) > 24  # text that moves with the pan gives 13 dB


@pytest.mark.parametrize("level", [0, 16, 255])
def test_model_preserves_flat_frames(model, level):
    assert (interpolate_scene(model, lambda time: np.full(SIZE, level)) == level).all()


def test_blocks_fallback_controls_cross_fade_of_unrelated_frames():
    def scene(time):
        return make_texture_image(SIZE, seed=time + 1)

    cross_fade = (scene(0) + scene(1)) / 2
    disabled_psnr, default_psnr, high_psnr = (
        compute_psnr(interpolate_scene(Blocks(fallback=fallback), scene), cross_fade) for fallback in (0, 0.5, 0.9)
    )
    assert disabled_psnr < default_psnr < high_psnr
    assert disabled_psnr < 25
    assert high_psnr > 35


@pytest.mark.parametrize("name", ["blocks", "imnet"])
def test_model_interpolates_fast_pan_at_1080p_and_4k_in_both_halves(name):
    def compute_half_psnrs(scale):
        small = make_texture_image((135, 600))
        wide = np.asarray(Image.fromarray(small.astype(np.float32)).resize((4800 * scale, 1080 * scale), Image.BICUBIC))

        def scene(time):
            return wide[:, round((500 - 100 * time) * scale) :][:, : 1920 * scale]

        actual, expected = (
            interpolate_scene(get_model_class(name)(device="cpu"), scene, use_neighbors=False),
            scene(0.5),
        )
        return [compute_psnr(*halves) for halves in zip(np.hsplit(actual, 2), np.hsplit(expected, 2), strict=True)]

    assert min(*compute_half_psnrs(1), *compute_half_psnrs(2)) > 50  # rounding to 8 bits alone gives 56 to 59 dB
