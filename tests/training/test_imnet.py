import math

import numpy as np
import pytest
import torch

from support.stub_recipe import make_pan_shots
from support.synthetic_images import compute_psnr, interpolate_scene, make_gray_picture, make_texture_image
from vs_vfi_kernels.motion.candidate_features import ACCELERATION_COUNT, CANDIDATE_COUNT
from vs_vfi_models.blocks import Blocks
from vs_vfi_models.imnet import IMNet
from vs_vfi_models.imnet.decoding import OFFSET_CLASS_SPACING, Prediction
from vs_vfi_models.imnet.inputs import NetworkInputs, compute_network_inputs
from vs_vfi_models.imnet.network import OFFSET_CLASS_COUNT, IMNetNetwork
from vs_vfi_models.training.data.loader import BatchLoader
from vs_vfi_models.training.imnet import losses
from vs_vfi_models.training.imnet.candidate_errors import compute_candidate_errors
from vs_vfi_models.training.imnet.recipe import IMNetRecipe
from vs_vfi_models.training.imnet.symmetry import mirror_field, mirror_inputs, reverse_field, reverse_inputs
from vs_vfi_models.training.trainer import Trainer
from vs_vfi_models.weights import Record, read_record, save_weights, shipped_weights

GRID_SHAPE = 1, 6, 8
MIDPOINT = torch.full((1, 1, 1, 1), 0.5)


def make_uniform_field(*values):
    return torch.tensor(values, dtype=torch.float32).expand(*GRID_SHAPE, -1)


def make_one_hot_field(*classes, count=OFFSET_CLASS_COUNT):
    return torch.nn.functional.one_hot(torch.tensor(classes), count).float().expand(*GRID_SHAPE, -1, -1)


def make_prediction(**values):
    zero = make_uniform_field(0, 0)
    original = Prediction(
        None,
        make_uniform_field(*[0.5] * CANDIDATE_COUNT),
        zero,
        make_one_hot_field(12, 12),
        zero,
        zero,
        make_uniform_field(0.5),
        make_uniform_field(0),
    )
    return original._replace(**values)


def make_frame(x):
    return torch.tensor(make_texture_image((24, 32), x) / 255, dtype=torch.float32)[None]


def test_reconstruction_loss_is_quadratic_for_small_errors_and_linear_for_large():
    target = torch.zeros(1, 4, 4)
    assert losses.reconstruction_loss(target + 0.1, target) == pytest.approx(math.log(0.01 + losses.ERROR_FLOOR))
    assert losses.reconstruction_loss(target - 1, target) == pytest.approx(
        math.log(0.25 - 0.125**2 + losses.ERROR_FLOOR)
    )


@pytest.mark.parametrize("blend_weight", [0.0, 1.0])
def test_render_separable_adds_the_offset_to_the_candidate_in_each_frame(blend_weight):
    # A candidate of 4 samples plus an offset of 2 is a motion of 6.
    prediction = make_prediction(
        vector=make_uniform_field(4, 0),
        offset_probabilities=make_one_hot_field(12 + round(2 / OFFSET_CLASS_SPACING), 12),
        blend_weight=make_uniform_field(blend_weight),
    )
    actual = losses.render_separable(make_frame(0), make_frame(6), prediction, MIDPOINT)
    assert torch.allclose(actual[:, :, 1:-1], losses.unfold_cells(make_frame(3))[:, :, 1:-1], atol=1e-5)


def test_candidate_selection_loss_weights_errors_by_probability():
    ramp = np.tile(np.arange(0, 128, 2), (48, 1))
    first, second, target = (
        Blocks(cell=8, device="cpu").prepare(make_gray_picture(ramp + offset_level)) for offset_level in (0, 40, 20)
    )
    candidates, accelerations = (
        np.zeros((6, 8, 2, CANDIDATE_COUNT), np.float32),
        np.zeros((6, 8, 2, ACCELERATION_COUNT), np.float32),
    )
    candidates[..., 0, 1] = 2  # 4 pixels, so the second frame is sampled 2 pixels further along the ramp
    errors = compute_candidate_errors(first, second, target, NetworkInputs(candidates, accelerations, None, None), 0.5)
    prediction = make_prediction(
        candidate_probabilities=make_uniform_field(0.75, 0.25, *[0] * 14),
        candidate_blend_weights=make_uniform_field(0.5, 1, *[0] * 14),
    )
    inner = torch.from_numpy(errors[None, :, 3:4])
    assert losses.candidate_selection_loss(inner, prediction) == pytest.approx(
        math.log(0.25 * (24 / 255) ** 2 + losses.ERROR_FLOOR), abs=1e-3
    )


def test_warp_loss_ignores_inactive_features_and_occlusions():
    first = (torch.arange(8.0) / 100 + 1).expand(1, 1, 6, 8)
    assert losses.warp_loss(
        [(first, first - 0.02)], make_uniform_field(0, 0), make_uniform_field(0.5), MIDPOINT
    ) == pytest.approx(0.02**2, rel=1e-3)
    # A motion of two cells explains the difference. The two edge columns of the eight keep half of it.
    moved = losses.warp_loss([(first, first - 0.02)], make_uniform_field(8, 0), make_uniform_field(0.5), MIDPOINT)
    assert moved == pytest.approx(0.01**2 / 4, rel=1e-3)
    assert losses.warp_loss([(first, first - 0.02)], make_uniform_field(0, 0), make_uniform_field(0.8), MIDPOINT) == 0
    assert losses.warp_loss([(first, first * 0)], make_uniform_field(0, 0), make_uniform_field(0.5), MIDPOINT) == 0


def test_variation_loss_counts_steps_in_the_mean_and_the_standard_deviation():
    classes, offset = make_one_hot_field(12, 12).clone(), torch.zeros(*GRID_SHAPE, 2)
    classes[:, :, 4:, 0], offset[:, :, 4:, 0] = make_one_hot_field(18)[0, 0, 0, 0], 6 * OFFSET_CLASS_SPACING
    assert losses.variation_loss(make_prediction(offset_probabilities=classes, offset=offset)) == pytest.approx(
        1 / 7, abs=1e-3
    )
    classes[:, :, 4:, 0] = make_one_hot_field(0, 24)[0, 0, 0].mean(
        0
    )  # the same mean as on the left, and a standard deviation of 2
    assert losses.variation_loss(make_prediction(offset_probabilities=classes)) == pytest.approx(2 / 7, abs=1e-3)


def test_symmetry_loss_is_zero_only_for_matching_fields():
    field = torch.tensor([-0.05, 0, 0.05, 0, 0.5, 0]).view(1, 6, 1, 1)
    assert losses.symmetry_loss(field, mirror_field(reverse_field(field))) == 0
    assert losses.symmetry_loss(field, mirror_field(field)) == pytest.approx(0.01 / 1.01 / 3)


def compute_inputs(scene, times, t):
    before, first, second, after = (make_gray_picture(scene(time)) for time in times)
    span = Blocks(device="cpu").create_span(first, second, before, after)
    return NetworkInputs(*(torch.from_numpy(array)[None] for array in compute_network_inputs(span, t)))


def render_two_layers(time):
    frame = make_texture_image((96, 128), 6 * time + time**2, 2 * time)
    frame[:, 96:] = make_texture_image((96, 128), 0, -5 * time, seed=1)[:, 96:]
    return frame


def test_flipped_inputs_match_the_inputs_of_flipped_frames():
    original = compute_inputs(render_two_layers, (-1, 0, 1, 2), 0.3)
    recomputed = compute_inputs(lambda time: render_two_layers(time)[:, ::-1], (2, 1, 0, -1), 0.7)
    for actual, expected, unflipped in zip(
        mirror_inputs(reverse_inputs(original))[:3], recomputed, original, strict=False
    ):
        # Per-channel medians, because tie-breaking and sample positions in the search are not exactly symmetric.
        errors, changes = ((values - expected).abs().flatten(1, 2).median(1).values for values in (actual, unflipped))
        assert errors.max() < 1 < changes.max()


def test_untrained_imnet_matches_blocks(tmp_path):
    save_weights(tmp_path / "new.safetensors", IMNetNetwork().state_dict(), Record("imnet"))
    actual = interpolate_scene(IMNet(weights=tmp_path / "new.safetensors", device="cpu"), render_two_layers)
    assert compute_psnr(actual, interpolate_scene(Blocks(device="cpu"), render_two_layers)) > 45


def test_imnet_recipe_lowers_the_reconstruction_loss():
    torch.manual_seed(0)
    recipe, cpu = IMNetRecipe(size=96, batch=2, real=0), torch.device("cpu")
    batch = BatchLoader(recipe, make_pan_shots(), 0, cpu).load_batch(0, 0.5)
    trainer = Trainer(recipe, recipe.network(recipe.settings()), cpu)
    steps = [trainer.step(batch, 0.5) for _ in range(15)]
    assert {"rendered", "separable", "warp", "variation", "symmetry", "choice"} <= set(steps[0])
    assert not any(step["dropped"] for step in steps)
    assert steps[-1]["rendered"] < steps[0]["rendered"] - 0.05


def test_shipped_imnet_weights_are_small_and_have_a_complete_record():
    record = read_record(shipped_weights("imnet"), "imnet")
    assert shipped_weights("imnet").stat().st_size < 4e6
    assert all((record.recipe, record.data, record.credits, record.scores))


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [(None, "no weights file"), (slice(5000), "truncated"), ("ctxsyn", "weights for ctxsyn")],
)
def test_imnet_rejects_an_invalid_weights_file_at_construction(tmp_path, content, expected_message):
    path = tmp_path / "weights.safetensors"
    if isinstance(content, slice):
        path.write_bytes(shipped_weights("imnet").read_bytes()[content])
    elif content:
        save_weights(path, {"weight": torch.zeros(1)}, Record(content))
    with pytest.raises((OSError, ValueError), match=expected_message):
        IMNet(weights=path)
