from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from support.stub_recipe import make_pan_frames, make_pan_shots
from vs_vfi_models.training.data.augmentation import sample_real_example
from vs_vfi_models.training.data.dataset import sample_example
from vs_vfi_models.training.data.photometric import add_flash, add_grain
from vs_vfi_models.training.example import Example
from vs_vfi_models.training.footage import Shot
from vs_vfi_models.training.recipe import Mix
from vs_vfi_models.training.scenes import Scene, layers, sample_generated_example

SHOTS = make_pan_shots()


def warp_backward(image, flow):
    height, width = flow.shape[1:]
    points = np.mgrid[:height, :width][::-1] + flow
    grid = torch.from_numpy(points.transpose(1, 2, 0) / (width - 1, height - 1) * 2 - 1)
    image = torch.from_numpy(image).double()
    return torch.nn.functional.grid_sample(image[None], grid[None], "bicubic", "border", True)[0].numpy()


@pytest.mark.parametrize("seed", range(6))
def test_scene_flow_matches_the_frames_except_at_occlusions(seed):
    sampled_layers = Scene.draw(SHOTS, seed, (96, 128), speed=16).layers
    constant_brightness = [
        replace(layer, trajectory=replace(layer.trajectory, brightness_rate=0)) for layer in sampled_layers
    ]
    example = Scene((96, 128), constant_brightness).create_example(0.3)
    motion = example.motion
    for source, flow, target in [
        (example.truth, motion.to_first, example.first),
        (example.truth, motion.to_second, example.second),
        (example.first, motion.forward, example.second),
        (example.second, motion.backward, example.first),
    ]:
        assert np.median(np.abs(warp_backward(target, flow) - source).mean(axis=0)) < 1
    error = np.abs(warp_backward(example.second, motion.forward) - example.first).mean(axis=0)
    is_consistent = np.hypot(*(motion.forward + warp_backward(motion.backward, motion.forward))) < 0.02
    assert is_consistent.mean() > 0.5
    assert error[~is_consistent].mean() > 3 * error[is_consistent].mean()


def test_scene_renders_an_integer_translation_exactly():
    layer = layers.sample_translating_layer(np.random.default_rng(0), SHOTS, (40, 50), 0)
    trajectory = layers.LayerTrajectory(20 + 20j, velocity=6, acceleration=8j)
    example = Scene((40, 50), [replace(layer, trajectory=trajectory)]).create_example(0.5)
    np.testing.assert_allclose(example.second[:, :, 6:], example.first[:, :, :-6].astype(int), atol=1)
    np.testing.assert_allclose(example.truth[:, :-1, 3:], example.first[:, 1:, :-3].astype(int), atol=1)
    np.testing.assert_allclose(example.motion.to_first[:, 9, 9], (-3, 1), atol=1e-4)


def test_shifted_example_has_uniform_flow_within_max_displacement():
    for seed in range(20):
        forward = sample_generated_example(SHOTS, seed, (32, 48), max_displacement=10, layered=False).motion.forward
        assert np.ptp(forward, axis=(1, 2)).max() < 1e-3
        assert np.hypot(*forward[:, 0, 0]) < 10.001


@settings(max_examples=100)
@given(seed=st.integers(0, 1 << 40), size=st.integers(8, 100), count=st.sampled_from([3, 4, 14]))
def test_sample_example_is_well_formed_and_deterministic(seed, size, count):
    shots = [Shot("small", make_pan_frames(count=count, size=(32, 57)))]
    example, repeated = (sample_example(shots, Mix(1, 1, 0.2), size, seed) for _ in range(2))
    assert 0 < example.t < 1
    for name in ("before", "first", "second", "after", "truth"):
        frame = getattr(example, name)
        np.testing.assert_array_equal(frame, getattr(repeated, name))
        if frame is not None:
            assert (frame.shape, frame.dtype, frame.flags.c_contiguous) == ((3, size, size), np.uint8, True)
    assert example.motion is None or np.isfinite([example.motion.forward, example.motion.to_first]).all()


def test_real_example_frames_match_their_times():
    fade = np.broadcast_to(np.arange(40, 180, 10, dtype=np.uint8)[:, None, None, None], (14, 64, 64, 3))
    examples = [sample_real_example([Shot("fade", fade)], np.random.default_rng(seed), 32) for seed in range(200)]
    for example in examples:
        first, second = example.first.mean(), example.second.mean()
        for time, frame in [(-1, example.before), (example.t, example.truth), (2, example.after)]:
            assert frame is None or frame.mean() == pytest.approx(first + time * (second - first), abs=1.5)
    assert {round(example.t, 2) for example in examples} == {0.25, 0.33, 0.5, 0.67, 0.75, 0.83}  # 1/6 is rare
    assert 0 < sum(example.before is None for example in examples) < 60


def test_real_example_crops_favor_high_blend_error():
    frames = np.full((8, 64, 320, 3), 100, np.uint8)
    frames[:, :, :64] = np.random.default_rng(0).integers(256, size=(8, 64, 64, 3))
    examples = [sample_example([Shot("corner", frames)], Mix(1, 0), 32, seed) for seed in range(200)]
    assert np.mean([example.truth[0].std() > 8 for example in examples]) > 0.4  # uniform sampling gives 0.22


def test_real_example_permutes_the_channels_of_all_frames_alike():
    shots = [Shot("red", np.broadcast_to(np.uint8([200, 20, 20]), (4, 32, 32, 3)))]
    examples = [sample_real_example(shots, np.random.default_rng(seed), 32) for seed in range(60)]
    brightest_channels = {
        tuple(frame[:, 0, 0].argmax() for frame in (example.first, example.truth, example.second))
        for example in examples
    }
    assert brightest_channels == {(0, 0, 0), (1, 1, 1), (2, 2, 2)}


def make_flat_example():
    frame = np.full((3, 32, 32), 100, np.uint8)
    return Example(frame, frame, frame, frame, 0.25, frame)


@pytest.mark.parametrize("seed", range(4))
def test_add_flash_is_linear_between_the_inputs_and_constant_outside(seed):
    example = add_flash(make_flat_example(), np.random.default_rng(seed))
    first, second = example.first.mean(), example.second.mean()
    assert (first == 100) != (second == 100)
    assert example.truth.mean() == pytest.approx(0.75 * first + 0.25 * second, abs=1)
    assert (example.before.mean(), example.after.mean()) == (first, second)


def test_add_grain_is_monochrome_unbiased_and_independent_between_frames():
    example = add_grain(make_flat_example(), np.random.default_rng(0))
    assert not np.ptp(example.first, axis=0).any()
    assert example.first.mean() == pytest.approx(100, abs=0.3)
    assert 1 < example.first.std() < 5
    assert abs(np.corrcoef(example.first.ravel(), example.truth.ravel())[0, 1]) < 0.1


@pytest.mark.parametrize("seed", range(8))
def test_articulated_figure_parts_stay_joined_while_they_rotate(seed):
    random, size = np.random.default_rng(seed), (128, 128)
    background = layers.sample_background(random, SHOTS, size, 10)
    parts = layers.sample_articulated_figure(random, SHOTS, size, 10, 192, background)

    def locate_joints(time):
        """Return (2 * part_count, 2): the (x, y) of each part's own joint, and of the one that it offers."""
        joints = []
        for part in parts:
            to_frame, half_length = (
                part.trajectory.compute_pose(time, part.extent, size)[0],
                part.material["boxes"][0, 4],
            )
            joints.append([(to_frame @ (fraction * half_length, 0, 1))[:2] for fraction in (-1, 0.8)])
        return np.array(joints).reshape(-1, 2)

    start, end = (np.linalg.norm(joints[:, None] - joints, axis=-1) for joints in map(locate_joints, (0, 1)))
    joined_count = (np.triu((start < 1.5) & (end < 1.5), 1)).sum()
    assert joined_count >= len(parts) - 1
    assert len({part.trajectory.spin for part in parts}) > 1
