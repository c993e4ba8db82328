"""Training CtxSyn's intermediate flow network."""

import math

import pytest
import torch

from support.stub_recipe import make_pan_frames, make_pan_shots
from vs_vfi_models.ctxsyn.modules.intermediate_flow import LEVELS, LevelOutput
from vs_vfi_models.training.ctxsyn import RECIPE
from vs_vfi_models.training.ctxsyn.intermediate_flow_losses import compute_intermediate_flow_losses
from vs_vfi_models.training.data.loader import BatchLoader
from vs_vfi_models.training.loop import Run, train
from vs_vfi_models.training.supervision import teacher
from vs_vfi_models.training.trainer import Trainer
from vs_vfi_models.weights import Record, read_state_dict, save_weights

CPU = torch.device("cpu")


def make_pan_flow(speed, size):
    """Return (2, 2, size, size): the flow from the midpoint to both frames, of a pan to the left."""
    return torch.tensor([[speed / 2, 0], [-speed / 2, 0]]).view(2, 2, 1, 1).expand(-1, -1, size, size)


def compute_pan_losses(predicted_speed, downscale_factor, has_flow, teacher_path=""):
    """Return the losses of a uniform prediction for a pan of 8 pixels per frame."""
    frames = torch.from_numpy(make_pan_frames(count=3, size=(64, 64), speed=4)).permute(0, 3, 1, 2)
    batch = {"frames": frames[::2], "target": frames[1:2], "endpoints": make_pan_flow(8, 32) * has_flow}
    batch |= {"t": torch.tensor([0.5]), "has_flow": torch.tensor([float(has_flow)])}
    sizes = [64 // downscale_factor // config.stride for config in LEVELS]
    outputs = [
        LevelOutput(make_pan_flow(predicted_speed / downscale_factor, size), torch.zeros(1, 1, size, size))
        for size in sizes
    ]
    return [loss.item() for loss in compute_intermediate_flow_losses(outputs, batch, downscale_factor, teacher_path)]


@pytest.mark.parametrize("downscale_factor", [1, 2])
def test_losses_are_lowest_at_the_exact_flow(downscale_factor):
    slow, exact, fast = (compute_pan_losses(speed, downscale_factor, has_flow=True) for speed in (4, 8, 12))
    assert exact[0] == pytest.approx(math.log(2 + 0.5 + 0.5))  # the floor, and two Charbonnier distances of 0
    assert exact[1] < min(slow[1], fast[1]) - 0.5


@pytest.mark.parametrize(("image_error", "expected_distance"), [(0, math.hypot(8, 0.5)), (1, 0)])
def test_teacher_labels_a_real_example_only_where_its_image_is_good(monkeypatch, image_error, expected_distance):
    target = torch.from_numpy(make_pan_frames(count=3, size=(64, 64), speed=4)[1:2]).permute(0, 3, 1, 2) / 255
    output = teacher.TeacherOutput(*make_pan_flow(8, 64).split(1), target + image_error)
    monkeypatch.setattr(teacher, "run_teacher", lambda *_: output)
    label_loss, _ = compute_pan_losses(0, 1, has_flow=False, teacher_path="mocked")
    assert label_loss == pytest.approx(math.log(2 + expected_distance))


def test_recipe_updates_every_intermediate_flow_layer_at_a_size_that_needs_padding(teacher_path):
    torch.manual_seed(0)
    recipe = RECIPE(
        40, 1, widths=(8, 8, 8), half_share=0, method="adamax", intermediate_flow=True, teacher=teacher_path
    )
    batch = BatchLoader(recipe, make_pan_shots(), 0, CPU).load_batch(0, 0)
    network = recipe.network(recipe.settings())
    initial_weights = {name: weight.clone() for name, weight in network.named_parameters()}
    trainer = Trainer(recipe, network, CPU)
    for _ in range(2):  # the heads start at zero, so the first step reaches no other layer
        assert {"label", "blend"} <= trainer.step(batch, 0.005).keys()
    unchanged = {name for name, weight in network.named_parameters() if torch.equal(weight, initial_weights[name])}
    assert unchanged == {"context.resnet.weight", "context.resnet.bias"}


def test_train_adds_the_network_to_weights_without_it(tmp_path):
    initial_path, initial_recipe = tmp_path / "initial.safetensors", RECIPE(widths=(8, 8, 8))
    initial = initial_recipe.network(initial_recipe.settings()).state_dict()
    save_weights(initial_path, initial, Record("ctxsyn", initial_recipe.settings()))
    recipe = RECIPE(32, 1, half_share=0, intermediate_flow=True)
    options = {"steps": 1, "stop_after": 1e-9, "validations": 0, "start_from": initial_path}
    with pytest.raises(ValueError, match="start_from has no such network"):
        train(recipe, make_pan_shots(), Run(tmp_path, **options))
    path = train(recipe, make_pan_shots(), Run(tmp_path, **options, widen_to={"intermediate_flow": True}))
    actual = read_state_dict(path, "ctxsyn")
    assert "synthesis.flow_projection.weight" in actual
    assert all(torch.equal(actual[name], tensor) for name, tensor in initial.items())


def test_recipe_rejects_a_teacher_without_the_intermediate_flow():
    with pytest.raises(ValueError, match="Set intermediate_flow=true"):
        RECIPE(teacher="flownet.pkl")
