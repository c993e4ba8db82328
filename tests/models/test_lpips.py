"""LPIPS with random VGG weights, and with the published linear heads."""

import sys

import pytest
import torch
from torch.nn import functional as F

from vs_vfi_models import lpips

# The indices of the convolutions in torchvision's `vgg16().features`, by block.
CONVOLUTION_INDICES = (0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)
BLOCK_WIDTHS = 64, 128, 256, 512, 512


@pytest.fixture(scope="module")
def vgg16_state_dict():
    generator = torch.Generator().manual_seed(0)
    state_dict, input_width = {"head.fc.bias": torch.zeros(1000)}, 3
    for indices, width in zip(CONVOLUTION_INDICES, BLOCK_WIDTHS, strict=True):
        for index in indices:
            weight = torch.randn(width, input_width, 3, 3, generator=generator) * (2 / (9 * input_width)) ** 0.5
            state_dict[f"features.{index}.weight"] = weight
            state_dict[f"features.{index}.bias"] = torch.randn(width, generator=generator) / 10
            input_width = width
    return state_dict


@pytest.fixture(scope="module", autouse=True)
def load_random_backbone(vgg16_state_dict):
    """Fill the cache of `load_lpips` in inference mode, as a validation pass before training would."""
    with pytest.MonkeyPatch.context() as monkeypatch, torch.inference_mode():
        monkeypatch.setattr(lpips, "download_state_dict", {"timm/vgg16.tv_in1k": vgg16_state_dict}.get)
        lpips.load_lpips(torch.device("cpu"))
    yield
    lpips.load_lpips.cache_clear()


def make_images(seed):
    return torch.rand(2, 3, 16, 21, generator=torch.Generator().manual_seed(seed))


def compute_reference_lpips(state_dict, image, target):
    """Equation 1 of Zhang et al., with the input scaling of LPIPS 0.1."""
    shift, scale = (torch.tensor(values).view(3, 1, 1) for values in ([-0.030, -0.088, -0.188], [0.458, 0.448, 0.450]))
    features, distance = (torch.cat([image, target]) * 2 - 1 - shift) / scale, 0
    for block_index, (indices, head) in enumerate(zip(CONVOLUTION_INDICES, lpips.read_heads(), strict=True)):
        features = F.max_pool2d(features, 2) if block_index else features
        for index in indices:
            weight, bias = state_dict[f"features.{index}.weight"], state_dict[f"features.{index}.bias"]
            features = F.conv2d(features, weight, bias, padding=1).relu()
        image_features, target_features = F.normalize(features).chunk(2)
        distance += F.conv2d((image_features - target_features) ** 2, head).mean((1, 2, 3))
    return distance


def test_compute_lpips_matches_reference_for_each_example(vgg16_state_dict):
    image, target = make_images(0), make_images(1)
    expected = compute_reference_lpips(vgg16_state_dict, image, target)
    assert expected.min() > 0.01
    assert lpips.compute_lpips(image, target).tolist() == pytest.approx(expected.tolist(), rel=1e-4)


def test_compute_lpips_is_zero_for_equal_images():
    assert lpips.compute_lpips(make_images(0), make_images(0)).tolist() == [0, 0]


def test_compute_lpips_gradient_reduces_the_distance_and_skips_the_weights():
    image, target = make_images(0).requires_grad_(), make_images(1)
    distance = lpips.compute_lpips(image, target)
    distance.sum().backward()
    assert (lpips.compute_lpips(image.detach() - 0.005 * image.grad.sign(), target) < distance).all()
    assert all(parameter.grad is None for parameter in lpips.load_lpips(image.device).parameters())


def test_lpips_gradient_is_finite_where_all_features_are_zero():
    backbone = lpips.VggFeatures([[2]])
    backbone.load_state_dict({"features.0.weight": torch.ones(2, 3, 3, 3), "features.0.bias": torch.zeros(2)})
    black = torch.zeros(1, 3, 4, 4, requires_grad=True)
    distance = lpips.Lpips(backbone, [torch.ones(1, 2, 1, 1)])(black, torch.ones(1, 3, 4, 4))
    distance.backward()
    assert distance.item() == pytest.approx(1)
    assert black.grad.isfinite().all()


@pytest.mark.parametrize("shape", [(1, 3, 15, 32), (1, 1, 32, 32), (3, 32, 32)])
def test_compute_lpips_rejects_invalid_shape(shape):
    with pytest.raises(ValueError, match=r"has shape .* at least 16"):
        lpips.compute_lpips(torch.zeros(shape), torch.zeros(shape))


def test_read_heads_does_not_import_the_package():
    heads = lpips.read_heads()
    assert [head.shape for head in heads] == [(1, width, 1, 1) for width in BLOCK_WIDTHS]
    assert not {"lpips", "torchvision"} & sys.modules.keys()


def test_read_heads_rejects_file_with_another_digest(tmp_path, monkeypatch):
    weights_directory = tmp_path / "lpips" / "weights" / "v0.1"
    weights_directory.mkdir(parents=True)
    (tmp_path / "lpips" / "__init__.py").touch()
    torch.save({f"lin{index}.model.1.weight": torch.ones(1) for index in range(5)}, weights_directory / "vgg.pth")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match="wrong SHA-256"):
        lpips.read_heads()


def test_read_heads_names_the_install_command_when_the_package_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "lpips", None)
    with pytest.raises(FileNotFoundError, match=r"pip install --no-deps lpips==0\.1\.4"):
        lpips.read_heads()
