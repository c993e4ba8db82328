"""Fine-tuning with larger widths than the initial weights have."""

import pytest
import torch

from support.stub_recipe import make_pan_shots
from vs_vfi_models.training import ctxsyn, imnet
from vs_vfi_models.training.data.loader import BatchLoader
from vs_vfi_models.training.loop import Run, train
from vs_vfi_models.training.widening import load_widened
from vs_vfi_models.weights import read_record, read_state_dict, shipped_weights


@pytest.mark.parametrize(
    ("recipe", "term"),
    [(ctxsyn.RECIPE(32, 1, widths=(8, 8, 16)), "l1"), (imnet.RECIPE(96, 1, widths=(8, 8, 16)), "rendered")],
    ids=["ctxsyn", "imnet"],
)
def test_load_widened_keeps_the_function_and_new_channels_get_a_gradient(recipe, term, monkeypatch):
    for module in ("tensors", "training.ctxsyn.recipe"):
        monkeypatch.setattr(f"vs_vfi_models.{module}.has_bfloat16", lambda _: False)
    torch.manual_seed(0)
    batch = BatchLoader(recipe, make_pan_shots(), 0, torch.device("cpu")).load_batch(0, 0.5)
    narrow, wide = recipe.network(recipe.settings()), recipe.network(recipe.settings() | {"widths": [12, 8, 24]})
    for weight in narrow.parameters():
        if not weight.any():  # the zero-initialized heads would hide every other layer
            torch.nn.init.normal_(weight, std=0.05)
    load_widened(wide, narrow.state_dict())
    actual, expected = (recipe.losses(network, batch, 0.5) for network in (wide, narrow))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    actual[term].backward()
    head = wide.synthesis.head if recipe.name == "ctxsyn" else wide.heads
    assert head.weight.grad[:, 8:].any()


def test_train_widens_the_initial_weights_and_resets_the_offsets(tmp_path):
    initial_path, recipe = shipped_weights("imnet"), imnet.RECIPE(96, 1, reset_offsets=True)
    widths = [width + 8 for width in read_record(initial_path, "imnet").settings["widths"]]
    run = Run(tmp_path, steps=1, stop_after=1e-9, validations=0, start_from=initial_path, widen_to={"widths": widths})
    path = train(recipe, make_pan_shots(), run)
    assert read_record(path, "imnet").settings["widths"] == widths
    actual, initial = (read_state_dict(file, "imnet")["heads.weight"].float() for file in (path, initial_path))
    assert actual.shape[1] == widths[0]
    assert torch.equal(actual[:32, :-8], initial[:32])  # the candidate and occlusion logits
    assert initial[32:82].any()
    assert not actual[32:82].any()


@pytest.mark.parametrize("widen_to", [{"widths": (8, 96, 96)}, {"widths": (96, 96, 96, 96)}, {"classify": False}])
def test_train_rejects_a_change_that_is_not_a_widening(tmp_path, widen_to):
    run = Run(tmp_path, steps=1, start_from=shipped_weights("imnet"), widen_to=widen_to)
    with pytest.raises(ValueError, match="can only widen"):
        train(imnet.RECIPE(), make_pan_shots(), run)
