"""CtxSyn's recipe: its losses, its optimizers and its pretrained context layer."""

import inspect
from functools import cache

import huggingface_hub.constants
import numpy as np
import pytest
import safetensors.torch
import torch

from support.stub_recipe import make_pan_shots
from vs_vfi_models.training.ctxsyn import RECIPE, losses, recipe
from vs_vfi_models.training.scenes import Scene
from vs_vfi_models.training.trainer import Trainer


@cache
def make_batch(half_share=0):
    examples = [Scene.draw(make_pan_shots(), seed, (32, 32), speed=5).create_example(0.5) for seed in range(2)]
    features = [RECIPE(half_share=half_share).features(example) for example in examples]
    return {
        name: torch.from_numpy(np.stack([example_features[name] for example_features in features]))
        for name in features[0]
    }


def create_trainer(**settings):
    torch.manual_seed(0)
    recipe = RECIPE(**{"half_share": 0} | settings)
    network = recipe.network(recipe.settings())
    return network, Trainer(recipe, network, torch.device("cpu"))


def mock_download(monkeypatch, path, tensors):
    safetensors.torch.save_file(tensors, path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: path)


@pytest.mark.parametrize(
    "settings",
    [
        {"widths": (8, 8, 8)},
        {"widths": (8, 8, 8), "method": "adamw", "loss": "l1", "context": False},
        {"widths": (32, 64, 96), "method": "adamax", "loss": "laplacian"},
        {"widths": (8, 8, 8), "half_share": 1},
    ],
    ids=["default", "no context", "the paper's", "at half size"],
)
def test_ctxsyn_recipe_updates_every_trainable_layer_and_raises_psnr(settings):
    batch = make_batch(settings.get("half_share", 0))
    network, trainer = create_trainer(**settings)
    initial_weights = {name: weight.clone() for name, weight in network.named_parameters()}
    first, *_, last = (trainer.step(batch, 0.005) for _ in range(6))
    assert last["_generated_db"] > first["_generated_db"] + 0.1
    assert last["flow"] < first["flow"]
    unchanged = {name for name, weight in network.named_parameters() if torch.equal(weight, initial_weights[name])}
    assert unchanged == {name for name in initial_weights if name.startswith("context.resnet")}


def test_synthesis_only_updates_only_the_synthesis():
    network, trainer = create_trainer(widths=(8, 8, 8), synthesis_only=True)
    initial_weights = {name: weight.clone() for name, weight in network.named_parameters()}
    for _ in range(2):  # the heads start at zero, so the first step reaches no other layer
        trainer.step(make_batch(), 0.005)
    changed = {name for name, weight in network.named_parameters() if not torch.equal(weight, initial_weights[name])}
    assert changed == {name for name in initial_weights if name.startswith("synthesis.")}


def test_get_variants_gives_each_scale_its_size_batch_and_probability():
    variants = RECIPE(size=64, batch=4, half_size=96, half_batch=2, half_share=0.25).get_variants()
    actual = [(variant.size, variant.batch, variant.half_share, probability) for variant, probability in variants]
    assert actual == [(64, 4, 0, 0.75), (96, 2, 1, 0.25)]


def test_half_scale_step_accepts_a_size_that_needs_padding():
    recipe = RECIPE(widths=(8, 8, 8), half_share=1)
    features = recipe.features(Scene.draw(make_pan_shots(), 0, (40, 40), speed=5).create_example(0.5))
    batch = {name: torch.from_numpy(values[None]) for name, values in features.items()}
    assert recipe.losses(recipe.network(recipe.settings()), batch, 0)["_generated_db"] > 25


def test_laplacian_loss_weights_each_level_by_its_depth():
    target = torch.zeros(1, 3, 64, 64)
    assert losses.laplacian_loss(target + 1, target).item() == pytest.approx(
        2**4 / 4**4
    )  # entirely in the coarsest level
    checkerboard = torch.from_numpy(np.indices((64, 64)).sum(0) % 2 * 2.0 - 1).float()
    assert losses.laplacian_loss(target + checkerboard, target).item() == pytest.approx(
        1, abs=0.02
    )  # entirely in the finest


def test_vgg_loss_loads_torchvision_keys_and_grows_with_the_error(monkeypatch, tmp_path):
    torch.manual_seed(0)
    layer_indices, widths = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21), (3, 64, 64, 128, 128, *[256] * 3, *[512] * 3)
    stored = {"features.28.weight": torch.zeros(1)}
    for layer_index, inputs, outputs in zip(layer_indices, widths, widths[1:], strict=False):
        stored[f"features.{layer_index}.weight"] = torch.randn(outputs, inputs, 3, 3) * (2 / 9 / inputs) ** 0.5
        stored[f"features.{layer_index}.bias"] = torch.zeros(outputs)
    mock_download(monkeypatch, tmp_path / "vgg", stored)
    monkeypatch.setattr(losses, "load_vgg", inspect.unwrap(losses.load_vgg))
    target = torch.rand(1, 3, 16, 16).expand(3, -1, -1, -1)
    image = (target + torch.tensor([0, 0.01, 0.1]).view(3, 1, 1, 1) * torch.randn(3, 16, 16)).requires_grad_()
    same, near, far = losses.vgg_loss(image, target)
    assert same < near / 10
    assert near < far / 3
    assert torch.autograd.grad(far, image)[0][2].any()


def test_vgg_loss_names_the_download_command_when_offline(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(OSError, match="hf download timm/vgg16"):
        losses.vgg_loss(*torch.zeros(2, 1, 3, 16, 16))


def test_context_layer_equals_resnet_convolution_with_batch_norm(monkeypatch, tmp_path):
    resnet = torch.nn.Sequential()
    resnet.conv1, resnet.bn1 = torch.nn.Conv2d(3, 64, 7, padding=3, bias=False), torch.nn.BatchNorm2d(64)
    for values in (resnet.bn1.weight, resnet.bn1.bias, resnet.bn1.running_mean, resnet.bn1.running_var):
        torch.nn.init.uniform_(values, 0.5, 2)
    mock_download(monkeypatch, tmp_path / "resnet", resnet.state_dict())
    monkeypatch.setattr(recipe, "shipped_weights", lambda _: tmp_path / "none")
    image = torch.randn(1, 3, 9, 9)
    torch.testing.assert_close(RECIPE().network(RECIPE().settings()).context.resnet(image), resnet.eval()(image))


@pytest.mark.parametrize(
    "setting",
    [
        {"loss": "l3"},
        {"method": "sgd"},
        {"size": 100},
        {"widths": (8, 8)},
        {"half_share": 2},
        {"half_size": 20},
        {"lpips_weight": -1},
        {"lpips_crop": 8},
        {"lpips_crop": 64},
    ],
)
def test_ctxsyn_recipe_rejects_an_invalid_field(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))}="):
        RECIPE(**setting)
