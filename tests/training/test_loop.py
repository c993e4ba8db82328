import itertools
import multiprocessing
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from support.stub_recipe import MixerRecipe, make_pan_shots
from vs_vfi_models.training.checkpoint import CheckpointError, load_checkpoint, save_checkpoint
from vs_vfi_models.training.loop import Run, train
from vs_vfi_models.weights import read_record

SHOTS = make_pan_shots()
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


class DivergingRecipe(MixerRecipe):
    """Gradient descent for the first third of a run, then gradient ascent."""

    def rate(self, progress):
        return 1 if progress < 0.3 else -1


def run_training(output_directory, recipe=None, **options):
    return train(recipe or MixerRecipe(), SHOTS, Run(output_directory, **options))


def get_weight_bytes(path):
    return {name: tensor.numpy().tobytes() for name, tensor in load_file(path).items()}


def get_step_count(path):
    return read_record(path, "mixer").recipe["steps"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("workers", [0, 2])
def test_train_learns_to_blend(tmp_path, workers, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    path = run_training(tmp_path, steps=80, workers=workers, validations=1, device=device)
    assert read_record(path, "mixer").scores["real"] > 32  # the untrained network scores about 14 dB
    assert get_step_count(path) == 80
    assert not multiprocessing.active_children()


def test_train_is_determined_by_the_seed(tmp_path):
    weights, same_seed, different_seed = (
        get_weight_bytes(run_training(tmp_path / str(index), steps=3, seed=seed, validations=0))
        for index, seed in enumerate([1, 1, 2])
    )
    assert weights == same_seed != different_seed


def test_train_resumes_to_the_same_best_and_latest_weights_after_a_kill_at_any_write(tmp_path, monkeypatch):
    def run_to_completion(directory):
        best_path = run_training(directory, DivergingRecipe(size=8, batch=2), steps=6, validations=3)
        assert get_step_count(best_path) == 2  # an intermediate validation, which a resumed run must not skip
        return get_weight_bytes(best_path), get_weight_bytes(best_path.with_stem("latest"))

    def fail_at_rename(fatal_index):
        indices = itertools.count()

        def replace(path, target):
            if next(indices) == fatal_index:
                raise KeyboardInterrupt
            return original_replace(path, target)

        monkeypatch.setattr(Path, "replace", replace)
        return indices

    monkeypatch.setattr("os.fsync", lambda _: None)  # 300 disk flushes would dominate the test's time
    original_replace = Path.replace
    rename_indices = fail_at_rename(None)
    expected = run_to_completion(tmp_path / "uninterrupted")
    rename_count = next(rename_indices)
    assert rename_count == 13  # 3 checkpoints, 4 validations that write `latest` twice, and 2 improvements
    for fatal_index in range(rename_count):
        directory = tmp_path / str(fatal_index)
        fail_at_rename(fatal_index)
        with pytest.raises(KeyboardInterrupt):
            run_to_completion(directory)
        assert run_to_completion(directory) == expected, fatal_index
        assert sorted(path.stem for path in directory.iterdir()) == ["checkpoint", "latest", "weights"]


def test_train_keeps_the_initial_weights_if_they_score_best_even_after_resuming(tmp_path):
    class AscendingRecipe(MixerRecipe):
        def rate(self, progress):
            return -1

    initial_path = run_training(tmp_path / "initial", steps=20, validations=0)
    for steps in (4, 8):
        path = run_training(tmp_path / "tuned", AscendingRecipe(), steps=steps, validations=2, start_from=initial_path)
        assert get_weight_bytes(path) == get_weight_bytes(initial_path)
        assert get_step_count(path.with_stem("latest")) == steps


def test_train_extends_a_finished_run_only_if_steps_is_increased(tmp_path, capsys):
    for steps in (4, 4, 6):
        assert get_step_count(run_training(tmp_path, steps=steps, validations=0)) == steps
    assert capsys.readouterr().err.count("Resuming at step 4") == 2


@pytest.mark.parametrize("workers", [0, 2])
def test_train_gives_each_variant_its_own_batches_at_its_probability(tmp_path, workers):
    sizes = []

    class TwoSizeRecipe(MixerRecipe):
        def get_variants(self):
            return [(self, 0.75), (TwoSizeRecipe(size=16, batch=1), 0.25)]

        def losses(self, network, batch, progress):
            assert batch["target"].shape == (self.batch, 3, self.size, self.size)
            sizes.append(self.size)
            return super().losses(network, batch, progress)

    run_training(tmp_path, TwoSizeRecipe(size=8, batch=2), steps=40, validations=0, workers=workers)
    assert 4 < sizes.count(16) < 17
    assert not multiprocessing.active_children()


def test_train_stops_at_minutes_and_at_stop_after(tmp_path):
    assert get_step_count(run_training(tmp_path / "minutes", minutes=1e-6, validations=0)) == 2  # step 1 is not timed
    assert get_step_count(run_training(tmp_path / "stop_after", minutes=9, stop_after=1e-9, validations=0)) == 0


def test_fine_tuning_inherits_the_network_and_the_credits(tmp_path):
    initial_path = run_training(tmp_path / "initial", MixerRecipe(kernel=3), steps=3, validations=0, credits="Ann")
    options = {"steps": 1, "stop_after": 1e-9, "validations": 0}
    path = run_training(tmp_path / "tuned", start_from=initial_path, credits="Bob", **options)
    assert get_weight_bytes(path) == get_weight_bytes(initial_path)
    assert read_record(path, "mixer").credits == "Ann\nBob"


def test_train_rejects_the_checkpoint_of_a_different_run(tmp_path):
    class SgdRecipe(MixerRecipe):
        def optimiser(self, network):
            return torch.optim.SGD(network.parameters())

    class BiasRecipe(MixerRecipe):
        def optimiser(self, network):
            return torch.optim.Adam([network.bias])

    run_training(tmp_path, steps=1, validations=0)
    with pytest.raises(CheckpointError, match="trains 2 tensors, but the recipe trains 1"):
        run_training(tmp_path, BiasRecipe(), steps=2)
    with pytest.raises(CheckpointError, match="holds a run of mixer"):
        run_training(tmp_path, MixerRecipe(kernel=3), steps=2)
    with pytest.raises(CheckpointError, match="finished run on different footage"):
        train(MixerRecipe(), SHOTS[:2], Run(tmp_path, steps=1))
    with pytest.raises(CheckpointError, match=r"\['Adam'\], but the recipe uses \['SGD'\]"):
        run_training(tmp_path, SgdRecipe(), steps=2)


@pytest.mark.parametrize("key", ["network", "average"])
def test_train_rejects_a_checkpoint_with_nan_weights(tmp_path, key):
    run_training(tmp_path, steps=1, validations=0)
    checkpoint = load_checkpoint(tmp_path)
    checkpoint["learner"][key]["bias"][0] = torch.nan
    save_checkpoint(tmp_path, checkpoint)
    with pytest.raises(ValueError, match=r"checkpoint in .* has non-finite weights: bias"):
        run_training(tmp_path, steps=2, validations=0)


@pytest.mark.parametrize("options", [{}, {"steps": 1, "minutes": 1}, {"steps": 0}, {"steps": 1, "workers": -1}])
def test_run_rejects_invalid_arguments(tmp_path, options):
    with pytest.raises(ValueError, match=r"(steps|workers)="):
        Run(tmp_path, **options)
