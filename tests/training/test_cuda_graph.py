"""Graph capture and compilation of a step. Only the test marked `gpu` captures a real graph."""

from dataclasses import replace

import pytest
import torch
from torch._subclasses import FakeTensorMode

from support.random_lpips import install_random_lpips
from support.stub_recipe import MixerRecipe, make_pan_shots
from vs_vfi_models.training import ctxsyn, imnet
from vs_vfi_models.training.data.loader import BatchLoader
from vs_vfi_models.training.trainer import Trainer

CPU = torch.device("cpu")


def run_steps(recipe, device=CPU, log=print, uses_graphs=None):
    """Return the losses of four steps."""
    torch.manual_seed(0)
    loader = BatchLoader(recipe, make_pan_shots(), 0, device)
    trainer = Trainer(recipe, recipe.network(recipe.settings()), device, log)
    if uses_graphs:
        trainer._uses_graphs = True
    return [trainer.step(loader.load_batch(step, 0), step / 4)["loss"] for step in range(4)]


@pytest.mark.parametrize("model_name", ["ctxsyn", "imnet"])
def test_step_reads_no_tensor_on_the_host(model_name, teacher_path, monkeypatch):
    install_random_lpips(monkeypatch)
    recipe = {
        "ctxsyn": ctxsyn.RECIPE(
            32, 1, widths=(8, 8, 8), half_share=1, lpips_weight=1, intermediate_flow=True, teacher=teacher_path
        ),
        "imnet": imnet.RECIPE(96, 1, lpips_weight=1, teacher=teacher_path, teacher_weight=1),
    }[model_name]
    recipe.load_pretrained_networks()
    batch = BatchLoader(recipe, make_pan_shots(), 0, CPU).load_batch(0, 0.5)
    network = recipe.network(recipe.settings())
    trainer = Trainer(recipe, network, CPU)
    with torch.no_grad():  # fills the caches with real tensors, as the warm-up before a capture does
        recipe.losses(network, batch, 0.5)
    # A fake tensor has no values, so reading one, or deriving a shape from one, raises.
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fake_batch = {name: mode.from_tensor(tensor) for name, tensor in batch.items()}
        metrics, gradients = trainer._compute_gradients(recipe.losses, fake_batch, torch.empty(()))
        with pytest.raises(RuntimeError, match="_local_scalar_dense"):
            metrics["loss"].item()
    assert [gradient is not None for gradient in gradients] == [weight.requires_grad for weight in network.parameters()]


def test_trainer_logs_a_failed_capture_once_and_trains_without_it(monkeypatch):
    def fail_capture(compute, batch, device):
        compute(batch, torch.zeros(()))  # the warm-up
        raise RuntimeError("operation not permitted\nCUDA kernel errors might be reported asynchronously")

    monkeypatch.setattr("vs_vfi_models.training.trainer.CapturedStep", fail_capture)
    messages = []
    assert run_steps(MixerRecipe(), log=messages.append, uses_graphs=True) == run_steps(MixerRecipe())
    assert messages == [
        "CUDA graph capture failed (operation not permitted). Training continues without it, more slowly."
    ]


def test_compiled_step_matches_the_eager_one_and_compiles_once(monkeypatch):
    class ScheduledRecipe(MixerRecipe):
        def losses(self, network, batch, progress):
            return {"l1": super().losses(network, batch, progress)["l1"] * (2 - progress)}

    graphs, original_compile = [], torch.compile

    def record_graph(graph, _inputs, **_options):
        graphs.append(graph)
        return graph

    # Inductor needs a C++ compiler and many seconds, so only Dynamo runs.
    monkeypatch.setattr(
        torch, "compile", lambda *args, **kwargs: original_compile(*args, **kwargs, backend=record_graph)
    )
    torch.testing.assert_close(run_steps(ScheduledRecipe(compile=True)), run_steps(ScheduledRecipe()))
    assert len(graphs) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", [ctxsyn.RECIPE(64, 2, half_share=0), imnet.RECIPE(96, 2)], ids=["ctxsyn", "imnet"])
def test_captured_step_matches_the_uncaptured_one(recipe):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of torch")
    device, messages = torch.device("cuda"), []
    actual, expected = run_steps(recipe, device, messages.append), run_steps(replace(recipe, cuda_graph=False), device)
    assert messages == []
    torch.testing.assert_close(actual, expected, rtol=0, atol=0.05)
