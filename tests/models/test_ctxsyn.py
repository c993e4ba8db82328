"""The properties of CtxSyn that hold for any weights."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from support.synthetic_images import compute_psnr, interpolate_scene, make_gray_picture, make_texture_image
from vs_vfi_models.ctxsyn import CtxSyn
from vs_vfi_models.ctxsyn.modules.intermediate_flow import compute_bilateral_correlation
from vs_vfi_models.ctxsyn.modules.layers import Head, asinh
from vs_vfi_models.ctxsyn.network import CtxSynNetwork
from vs_vfi_models.ctxsyn.ops.sampling import box_filter, downsample
from vs_vfi_models.ctxsyn.priors.motion_priors import Region
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.motion.letterbox import ActiveArea
from vs_vfi_models.picture import Format, Picture
from vs_vfi_models.training.ctxsyn import RECIPE
from vs_vfi_models.training.example import Example
from vs_vfi_models.weights import Record, read_network, save_weights

NETWORK_SETTINGS = {"widths": [8, 8, 16], "context": True}
INTERIOR = np.s_[12:-12, 24:-24]


def create_model(directory, head_std, network_settings=NETWORK_SETTINGS):
    torch.manual_seed(0)
    network = CtxSynNetwork.from_config(network_settings)
    for layer in network.modules():
        if isinstance(layer, Head):
            torch.nn.init.normal_(layer.weight, std=head_std)
    save_weights(directory / "weights.safetensors", network.state_dict(), Record("ctxsyn", network_settings))
    return CtxSyn(weights=directory / "weights.safetensors", device="cpu")


@pytest.fixture(scope="module")
def untrained_model(tmp_path_factory):
    return create_model(tmp_path_factory.mktemp("untrained"), head_std=0)


@pytest.fixture(scope="module")
def random_weight_model(tmp_path_factory):
    """Its heads are not zero, so every layer affects the output."""
    return create_model(tmp_path_factory.mktemp("random"), head_std=0.02)


@pytest.fixture(scope="module")
def intermediate_flow_model(tmp_path_factory):
    return create_model(tmp_path_factory.mktemp("intermediate"), 0.02, NETWORK_SETTINGS | {"intermediate_flow": True})


def make_occlusion_image(time, size=(96, 160)):
    """A textured disk that moves against an accelerating background."""
    rows, columns = np.indices(size)
    is_disk = np.hypot(rows - size[0] / 2, columns - size[1] / 2 - 14 * time) < 22
    background = make_texture_image(size, -5 * time - time**2, 2 * time)
    return np.where(is_disk, make_texture_image(size, 14 * time, seed=1), background)


def make_float_picture(*planes):
    return Picture(tuple(np.float32(plane) for plane in planes), Format("rgb", 32, is_float=True, matrix=0))


def interpolate_planes(model, *arguments):
    return np.array(model.interpolate_frame(*arguments).planes)


@pytest.mark.parametrize("t", [0.25, 0.5, 0.9])
def test_untrained_network_follows_an_accelerating_pan(untrained_model, t):
    def make_image(time):
        return make_texture_image((96, 160), 9 * time + 3 * time**2, -3 * time)

    assert compute_psnr(interpolate_scene(untrained_model, make_image, t)[INTERIOR], make_image(t)[INTERIOR]) > 42


@pytest.mark.parametrize(
    ("fixture_name", "downscale_factor"),
    [("random_weight_model", 1), ("random_weight_model", 2), ("intermediate_flow_model", 2)],
)
def test_inference_matches_the_training_forward_pass(request, fixture_name, downscale_factor):
    random_weight_model = request.getfixturevalue(fixture_name)
    before, first, second, after = (np.uint8([np.rint(make_occlusion_image(time))] * 3) for time in (-1, 0, 1, 2))
    example = Example(before, first, second, after, 0.3, first)
    recipe = RECIPE(half_share=downscale_factor - 1)
    features = {name: torch.from_numpy(value) for name, value in recipe.features(example).items()}
    priors = (features[name] for name in ("proposals", "accelerations", "block_vectors"))
    region = Region(ActiveArea(0, 0, *first.shape[1:]), downscale_factor)
    network = read_network(random_weight_model.weights, "ctxsyn", CtxSynNetwork.from_config)
    with torch.no_grad():
        expected = network(features["frames"] / 255, *priors, features["t"], region).synthesis.picture[0].numpy() * 255
    first, second, before, after = example.to_pictures()
    model = replace(random_weight_model, scale=1 / downscale_factor)
    assert compute_psnr(interpolate_planes(model, first, second, 0.3, before, after), expected) > 52
    assert compute_psnr(expected, make_occlusion_image(0.3)) < 42  # so they do not agree merely by being correct


@pytest.mark.parametrize("scale", [1, 0.5, 0.25])
def test_tiled_output_matches_untiled_output(random_weight_model, scale):
    pictures = [make_float_picture(*[make_occlusion_image(time, (139, 429)) / 255] * 3) for time in (0, 1)]
    untiled, tiled = (
        interpolate_planes(replace(random_weight_model, tile=tile, scale=scale), *pictures) for tile in (512, 64)
    )
    assert compute_psnr(tiled, untiled, 1) > 62
    assert np.abs(tiled - untiled).mean((0, 1)).max() < 0.2 / 255  # no column is a seam


@pytest.mark.parametrize("scale", [0.5, 0.25])
def test_reduced_scale_keeps_the_detail_of_a_pan(untrained_model, scale):
    def make_image(time):
        return make_texture_image((150, 250), 21 * time + 3 * time**2, 5 * time)

    actual = interpolate_scene(replace(untrained_model, scale=scale), make_image)
    assert compute_psnr(actual[INTERIOR], make_image(0.5)[INTERIOR]) > 41


@pytest.mark.parametrize(
    ("width", "height", "factor"), [(1280, 720, 1), (1920, 1080, 2), (4096, 2160, 2), (7680, 4320, 4)]
)
def test_default_downscale_factor_depends_on_the_frame_size(untrained_model, width, height, factor):
    assert untrained_model._get_downscale_factor(width * height) == factor


@pytest.mark.parametrize("scale", [1, 0.5])
@pytest.mark.parametrize(("bits", "matrix", "dtype"), [(8, 1, np.uint8), (10, 9, np.uint16)])
def test_static_input_is_reproduced_bit_exactly(random_weight_model, bits, matrix, dtype, scale):
    generator = np.random.default_rng(0)
    planes = tuple(generator.integers(0, 1 << bits, size, dtype) for size in ((48, 64), (24, 32), (24, 32)))
    picture = Picture(planes, Format("yuv", bits, subsampling=(1, 1), full_range=False, matrix=matrix))
    actual = replace(random_weight_model, scale=scale).interpolate_frame(picture, picture, 0.3)
    assert all(map(np.array_equal, actual.planes, planes))


def test_moving_flat_patch_keeps_its_exact_color(random_weight_model):
    def make_picture(time):
        image = make_texture_image((96, 160), 6 * time) / 255
        image[24:72, 40 + 6 * time : 120 + 6 * time] = 0.3
        return make_float_picture(image, image / 2, 1 - image)

    patch = interpolate_planes(random_weight_model, make_picture(0), make_picture(1))[:, 40:56, 64:100]
    assert np.abs(patch - np.reshape([0.3, 0.15, 0.7], (3, 1, 1))).max() < 1e-5


def test_alpha_follows_the_motion_and_float_samples_are_not_clipped(untrained_model):
    def make_picture(time):
        color = make_texture_image((64, 96), 8 * time) / 50 - 1.5
        return make_float_picture(color, color, color, make_texture_image((64, 96), 8 * time, seed=1) / 255)

    actual = interpolate_planes(untrained_model, make_picture(0), make_picture(1))
    expected = np.array(make_picture(0.5).planes)
    assert expected[:3].min() < -0.3
    assert expected[:3].max() > 2
    assert compute_psnr(actual[:3, :, 8:-8], expected[:3, :, 8:-8], 5) > 40
    assert compute_psnr(actual[3, :, 8:-8], expected[3, :, 8:-8], 1) > 40


def test_non_finite_sample_does_not_propagate(untrained_model):
    first, second, expected = (make_texture_image((64, 96), 4 * time) / 255 for time in (0, 1, 0.5))
    first[5, 5], second[9, 5] = np.nan, np.inf
    actual = interpolate_planes(untrained_model, make_float_picture(*[first] * 3), make_float_picture(*[second] * 3))
    assert np.isfinite(actual).all()
    assert compute_psnr(actual[0, 32:, 8:-8], expected[32:, 8:-8], 1) > 40


@settings(max_examples=24)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 0.5, 0.25]))
def test_flat_frames_of_any_size_are_cross_faded(untrained_model, height, width, scale):
    first, second = (make_gray_picture(np.full((height, width), level)) for level in (100, 140))
    actual = interpolate_planes(replace(untrained_model, scale=scale), first, second, 0.25)
    assert np.abs(actual - 110.0).max() <= 1


@pytest.mark.parametrize("size", [(1, 1), (23, 40), (56, 9)])
def test_intermediate_flow_model_accepts_sizes_that_need_padding(intermediate_flow_model, size):
    first, second = (make_gray_picture(np.full(size, level)) for level in (100, 140))
    actual = interpolate_planes(intermediate_flow_model, first, second, 0.25)
    assert 100 <= actual.min() <= actual.max() <= 140


@pytest.mark.parametrize("radius", [2, 3])
def test_bilateral_correlation_matches_its_definition(radius):
    keys = torch.randn(4, 3, 4, 5, generator=torch.Generator().manual_seed(0))
    expected = torch.zeros(2, (2 * radius + 1) ** 2, 4, 5)
    for index, (dy, dx) in enumerate(product(range(-radius, radius + 1), repeat=2)):
        for y, x in product(range(4), range(5)):
            y0, x0 = y - dy // 2, x - dx // 2
            if {y0, y0 + dy} <= set(range(4)) and {x0, x0 + dx} <= set(range(5)):
                expected[:, index, y, x] = (keys[::2, :, y0, x0] * keys[1::2, :, y0 + dy, x0 + dx]).sum(1)
    torch.testing.assert_close(compute_bilateral_correlation(keys, radius), expected)


def test_cpu_implementations_match_the_torch_operators_that_cuda_runs():
    tensor = torch.linspace(-30, 30, 2 * 3 * 2 * 9).view(2, 3, 2, 9) ** 3 / 20
    torch.testing.assert_close(asinh(tensor), tensor.asinh())
    for size in (3, 7):
        expected = F.avg_pool2d(tensor, size, 1, size // 2, count_include_pad=False)
        torch.testing.assert_close(box_filter(tensor, size), expected)
    torch.testing.assert_close(downsample(tensor[..., :8], 2), F.avg_pool2d(tensor[..., :8], 2))


@pytest.mark.parametrize(("name", "value"), [("tile", 8), ("tile", 256.0), ("scale", 2), ("weights", 3)])
def test_constructor_rejects_an_invalid_setting(name, value):
    with pytest.raises(InvalidArgumentError, match=f"{name}={value} "):
        CtxSyn(**{name: value})


def test_constructor_reports_a_missing_weights_file():
    with pytest.raises(FileNotFoundError, match="no weights file"):
        CtxSyn(weights="missing.safetensors")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA build of torch")
def test_cuda_output_matches_cpu_output(random_weight_model):
    actual = interpolate_scene(replace(random_weight_model, device="cuda"), make_occlusion_image)
    assert compute_psnr(actual, interpolate_scene(random_weight_model, make_occlusion_image)) > 48
