"""The flow teacher, and IM-Net's loss term for it."""

import numpy as np
import pytest
import torch

from support.stub_recipe import make_pan_frames, make_pan_shots
from vs_vfi_models.picture import Format, Picture
from vs_vfi_models.rife import Rife
from vs_vfi_models.training.data.loader import BatchLoader
from vs_vfi_models.training.imnet import RECIPE
from vs_vfi_models.training.supervision import teacher
from vs_vfi_models.training.trainer import Trainer

CPU = torch.device("cpu")


def test_run_teacher_matches_rife_for_each_example_at_its_own_time(teacher_path, monkeypatch):
    monkeypatch.setattr(teacher, "get_inference_dtype", lambda _: torch.float32)
    frames = make_pan_frames(count=3, size=(40, 56), speed=4).transpose(0, 3, 1, 2) / np.float32(255)
    first, second, times = torch.from_numpy(frames[:2]), torch.from_numpy(frames[1:]), [0.25, 0.75]
    actual = teacher.run_teacher(teacher_path, first, second, torch.tensor(times)).image
    model = Rife(weights=teacher_path, precision="float32", plain=True, device="cpu")
    pictures = [Picture(tuple(frame), Format("rgb", 32, True)) for frame in frames]
    expected = [model.interpolate_frame(*pictures[index : index + 2], t).planes for index, t in enumerate(times)]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(("teacher_error", "expected"), [(0.1, 1), (0.2, 1), (0.25, 0.5), (0.31, 0)])
def test_teacher_confidence_falls_as_its_error_exceeds_the_students(teacher_error, expected):
    errors = (torch.full((1, 1, 4, 4), error) for error in (teacher_error, 0.2))
    assert teacher.compute_teacher_confidence(*errors).mean() == pytest.approx(expected, abs=0.02)


def test_imnet_teacher_labels_are_in_samples_of_each_scale(monkeypatch):
    flow = torch.tensor([8.0, -4.0]).view(1, 2, 1, 1).expand(1, 2, 96, 96)
    output = teacher.TeacherOutput(-0.25 * flow, 0.75 * flow, torch.full((1, 3, 96, 96), 0.5))
    monkeypatch.setattr(teacher, "run_teacher", lambda *_: output)
    velocity, error = RECIPE(size=96)._compute_teacher_labels(torch.zeros(1, 3, 96, 96), torch.tensor([0.25]))
    assert velocity.shape == (2, 12, 12, 2)
    assert velocity.mean((1, 2)).tolist() == [[4, -2], [8, -4]]
    assert error.unique().tolist() == [0.5]


def test_imnet_recipe_lowers_the_teacher_loss(teacher_path, monkeypatch):
    monkeypatch.setattr(teacher, "compute_teacher_confidence", lambda error, _: torch.ones_like(error))
    torch.manual_seed(0)
    recipe = RECIPE(size=96, batch=1, real=0, symmetry=0, teacher=teacher_path, teacher_weight=100)
    batch = BatchLoader(recipe, make_pan_shots(), 0, CPU).load_batch(0, 0.5)
    trainer = Trainer(recipe, recipe.network(recipe.settings()), CPU)
    first, *_, last = (trainer.step(batch, 0.5)["teacher"] for _ in range(5))
    assert last < first - 0.01


@pytest.mark.parametrize("fields", [{"teacher": "flownet.pkl"}, {"teacher_weight": 1}])
def test_imnet_recipe_requires_both_teacher_fields(fields):
    with pytest.raises(ValueError, match="conflicts with teacher_weight"):
        RECIPE(**fields)
