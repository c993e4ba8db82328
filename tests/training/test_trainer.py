import copy
import math

import pytest
import torch
from torch.testing import assert_close

from support.stub_recipe import MixerRecipe
from vs_vfi_models.training.muon import Muon, create_muon_with_adamw
from vs_vfi_models.training.trainer import Trainer


class LinearRecipe(MixerRecipe):
    """Plain gradient descent at rate 1, on a loss whose gradient for `bias` is `batch["gradient"]`."""

    def losses(self, network, batch, progress):
        return {"bias": network.bias @ batch["gradient"], "weight": network.weight.sum() * batch["weight_gradient"]}

    def optimiser(self, network):
        return torch.optim.SGD(network.parameters(), 1.0)

    def rate(self, progress):
        return 1


class MuonRecipe(LinearRecipe):
    def optimiser(self, network):
        return create_muon_with_adamw(network, {network.weight}, 0.1, weight_decay=0.1)


def create_trainer(recipe):
    network = recipe.network(recipe.settings())
    for weight in network.parameters():
        torch.nn.init.zeros_(weight)
    return network, Trainer(recipe, network, torch.device("cpu"))


def run_step(trainer, gradient, weight_gradient=0.0):
    return trainer.step({"gradient": torch.tensor(gradient), "weight_gradient": weight_gradient}, 0.5)


@pytest.mark.parametrize(("gradient_limit", "expected"), [(10, [-3.0, -4.0, 0.0]), (1, [-0.6, -0.8, 0.0])])
def test_trainer_clips_the_gradient_norm(gradient_limit, expected):
    network, trainer = create_trainer(LinearRecipe(gradient_limit=gradient_limit))
    metrics = run_step(trainer, [3.0, 4.0, 0.0])
    assert (metrics["gradient"], metrics["dropped"]) == (5, False)
    assert network.bias.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("non_finite_value", [math.nan, math.inf])
def test_trainer_zeroes_every_gradient_if_one_is_not_finite(non_finite_value):
    network, trainer = create_trainer(LinearRecipe())
    assert run_step(trainer, [non_finite_value, 1.0, 1.0], weight_gradient=1.0)["dropped"]
    assert not network.bias.any()
    assert not network.weight.any()


def test_trainer_warms_up_the_ema_decay_to_average_decay():
    _, trainer = create_trainer(LinearRecipe(gradient_limit=10, average_decay=0.15))
    for expected in (0.9, 0.15 * 0.9 + 0.85 * 2):  # the decays are 1/10, then min(2/11, 0.15)
        run_step(trainer, [-1.0, 0.0, 0.0])
        assert trainer.get_ema_state_dict()["bias"][0] == pytest.approx(expected)


def test_trainer_restores_the_state_of_several_optimizers():
    (_, trainer), (_, restored) = create_trainer(MuonRecipe()), create_trainer(MuonRecipe())
    run_step(trainer, [1.0, 2.0, 3.0], weight_gradient=1.0)
    state = trainer.state_dict()
    assert {index: set(values) for index, values in state["optimiser"].items()} == {
        0: {"momentum"},
        1: {"step", "exp_avg", "exp_avg_sq"},
    }
    restored.load_state_dict(copy.deepcopy(state))
    for instance in (trainer, restored):
        run_step(instance, [-1.0, 1.0, 0.0], weight_gradient=-0.01)
    assert_close(restored.state_dict(), trainer.state_dict(), rtol=0, atol=0)


def test_muon_update_has_singular_values_near_one_and_leaves_the_gradient_unchanged():
    torch.manual_seed(0)
    weights = [torch.nn.Parameter(torch.zeros(shape)) for shape in ((8, 4, 3, 3), (16, 6, 1, 1))]
    gradients = [torch.randn_like(weight) * torch.logspace(-1, 0, len(weight)).view(-1, 1, 1, 1) for weight in weights]
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient.clone()
    Muon(weights, 1.0, weight_decay=0).step()
    for weight, gradient in zip(weights, gradients, strict=True):
        matrix = weight.detach().flatten(1)
        singular_values = torch.linalg.svdvals(matrix) / (0.2 * max(matrix.shape) ** 0.5)
        assert 0.6 < singular_values.min() < singular_values.max() < 1.25
        assert (weight * gradient).sum() < 0
        assert torch.equal(weight.grad, gradient)


@pytest.mark.parametrize(("name", "value"), [("batch", 0), ("gradient_limit", math.nan), ("average_decay", 2)])
def test_recipe_rejects_an_out_of_range_field(name, value):
    with pytest.raises(ValueError, match=f"{name}={value}"):
        MixerRecipe(**{name: value})
