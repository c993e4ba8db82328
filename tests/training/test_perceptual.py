"""LPIPS as a loss term and as the validation metric."""

from dataclasses import dataclass

import pytest
import torch

from support.random_lpips import install_random_lpips
from support.stub_recipe import MixerRecipe, make_pan_shots
from vs_vfi_models.training import ctxsyn, imnet
from vs_vfi_models.training.data.loader import BatchLoader
from vs_vfi_models.training.loop import Run, train
from vs_vfi_models.training.supervision import perceptual
from vs_vfi_models.weights import read_record


@pytest.fixture
def lpips(monkeypatch):
    return install_random_lpips(monkeypatch)


def test_lpips_loss_is_the_weighted_logarithm_on_the_center_crop(lpips, monkeypatch):
    monkeypatch.setattr("vs_vfi_models.tensors.has_bfloat16", lambda _: False)
    image, target = torch.rand(2, 2, 3, 24, 32)
    expected = 3 * (lpips(image[..., 4:20, 8:24], target[..., 4:20, 8:24]) + 0.05).log().mean()
    torch.testing.assert_close(ctxsyn.RECIPE(lpips_weight=3, lpips_crop=16).compute_lpips_loss(image, target), expected)


@pytest.mark.usefixtures("lpips")
@pytest.mark.parametrize(
    "recipe",
    [ctxsyn.RECIPE(size=32, batch=1, widths=(8, 8, 8), lpips_weight=1), imnet.RECIPE(96, 1, lpips_weight=1)],
    ids=["ctxsyn", "imnet"],
)
def test_lpips_term_has_a_gradient_for_the_network(recipe):
    batch = BatchLoader(recipe, make_pan_shots(), 0, torch.device("cpu")).load_batch(0, 0.5)
    network = recipe.network(recipe.settings())
    recipe.losses(network, batch, 0.5)["lpips"].backward()
    assert (
        0
        < torch.nn.utils.get_total_norm([weight.grad for weight in network.parameters() if weight.grad is not None])
        < 1e6
    )


@pytest.mark.parametrize("recipe", [ctxsyn.RECIPE(), imnet.RECIPE()], ids=["ctxsyn", "imnet"])
def test_default_recipe_does_not_load_lpips(recipe, monkeypatch):
    monkeypatch.delattr(perceptual, "load_lpips")
    recipe.load_pretrained_networks()
    assert recipe.get_lpips_metric() is None


def test_validation_selects_weights_by_lpips_when_the_recipe_has_the_metric(tmp_path, capsys):
    @dataclass(frozen=True)
    class InvertedMetricRecipe(MixerRecipe):
        """Its metric gets worse as PSNR improves."""

        def get_lpips_metric(self):
            return lambda image, target: 1 - (image - target).abs().mean((1, 2, 3))

    path = train(InvertedMetricRecipe(), make_pan_shots(), Run(tmp_path, steps=20, validations=1))
    best, latest = read_record(path, "mixer"), read_record(path.with_stem("latest"), "mixer")
    assert best.recipe["steps"] == 0
    assert best.scores["real"] < latest.scores["real"]
    assert best.scores["real_lpips"] < latest.scores["real_lpips"]
    assert f"generated_lpips {best.scores['generated_lpips']:.4f}" in capsys.readouterr().err
