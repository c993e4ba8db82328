"""CtxSyn's kernels, on the CPU and as CUDA source, against the torch reference and against known values."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from support.host_cuda import HOST_CUDA
from support.synthetic_images import make_gray_picture, make_texture_image
from vs_vfi_kernels.backends.cpu import CPU
from vs_vfi_models.ctxsyn.ops.optimized import OptimizedOps
from vs_vfi_models.ctxsyn.ops.reference import ReferenceOps
from vs_vfi_models.ctxsyn.priors import motion_priors
from vs_vfi_models.ctxsyn.priors.regularization import regularize_field
from vs_vfi_models.motion.prepared_frame import prepare_frame
from vs_vfi_models.motion.pyramid import build_pyramid
from vs_vfi_models.motion.search import MotionField

REFERENCE, CPU_OPS, CUDA_OPS = ReferenceOps(), OptimizedOps(CPU, 64), OptimizedOps(HOST_CUDA, 64)
each_backend = pytest.mark.parametrize("ops", [CPU_OPS, CUDA_OPS], ids=["cpu", "cuda-on-host"])
each_implementation = pytest.mark.parametrize("ops", [REFERENCE, CPU_OPS], ids=["torch", "kernel"])
sizes, displacements = st.integers(1, 40), st.sampled_from([0.3, 4, 90])
few_examples = settings(max_examples=20)


def make_noise(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed)) * 2 - 1


def make_uniform_flow(x, y, size):
    return torch.tensor([x, y], dtype=torch.float32).view(1, 2, 1, 1).repeat(1, 1, *size)


@each_backend
@few_examples
@given(sizes, sizes, displacements)
def test_candidate_costs_match_torch(ops, rows, columns, max_displacement):
    inputs = make_noise(4, 3, 2 * rows, 2 * columns), make_noise(4, 2, 5, rows, columns, seed=1) * max_displacement
    torch.testing.assert_close(
        ops.compute_candidate_costs(*inputs), REFERENCE.compute_candidate_costs(*inputs), atol=1e-4, rtol=0
    )


@each_backend
@pytest.mark.parametrize(("planes", "search_radius"), [(16, 2), (8, 1)])
@few_examples
@given(sizes, sizes)
def test_cost_volume_matches_torch(ops, planes, search_radius, height, width):
    inputs = make_noise(2, planes, height, width), make_noise(2, planes, height, width, seed=1), search_radius
    torch.testing.assert_close(ops.compute_cost_volume(*inputs), REFERENCE.compute_cost_volume(*inputs))


@each_backend
@few_examples
@given(sizes, sizes, displacements)
def test_warp_bicubic_matches_torch(ops, height, width, max_displacement):
    inputs = (
        make_noise(2, 4, height + 3, width + 5),
        make_noise(2, 2, 3, height, width, seed=1) * max_displacement,
        (1, 4),
    )
    torch.testing.assert_close(ops.warp_bicubic(*inputs), REFERENCE.warp_bicubic(*inputs), atol=1e-4, rtol=0)


@each_backend
@few_examples
@given(sizes, sizes, st.sampled_from([0.01, 1, 300]))
def test_blend_deviation_and_residuals_match_torch(ops, height, width, scale):
    warps, weights = make_noise(4, 4, 3, height, width) * scale, make_noise(2, 6, height, width, seed=1).softmax(1)
    blended, assert_close = (
        REFERENCE.blend_warps(warps, weights),
        partial(torch.testing.assert_close, atol=2e-5, rtol=1e-5),
    )
    assert_close(ops.blend_warps(warps, weights) / scale, blended / scale)
    assert_close(
        ops.compute_weighted_deviation(warps, weights, blended[:, :3]),
        REFERENCE.compute_weighted_deviation(warps, weights, blended[:, :3]),
    )
    assert_close(
        ops.compute_warp_residuals(warps, blended[:, :3], 30),
        REFERENCE.compute_warp_residuals(warps, blended[:, :3], 30),
    )


@each_implementation
def test_blend_deviation_and_residuals_have_known_values(ops):
    warps, weights = torch.tensor([1.0, 5]).view(2, 1, 1, 1, 1), torch.tensor([0.75, 0.25]).view(1, 2, 1, 1)
    blended = ops.blend_warps(warps, weights)
    assert (blended.item(), ops.compute_weighted_deviation(warps, weights, blended).item()) == (2, 1.5)
    assert ops.compute_warp_residuals(warps, blended, 1).flatten().tolist() == pytest.approx(
        np.arctan([-1, 3]), abs=2e-5
    )
    assert ops.compute_warp_residuals(warps, warps[0], 30).flatten()[0] == 0


@each_implementation
def test_costs_are_zero_only_at_ground_truth_displacement(ops):
    first = make_noise(1, 8, 12, 12)
    second = first.roll((1, -1), (2, 3))
    volume = ops.compute_cost_volume(first, second, 1)[0, :, 6, 6]
    assert volume.eq(0).nonzero().tolist() == [[6]]  # dy = 1, dx = -1
    vectors = torch.stack([make_uniform_flow(0, 0, (6, 6)), make_uniform_flow(-1, 1, (6, 6))], 2)
    costs = ops.compute_candidate_costs(torch.cat([first, second])[:, :3], torch.cat([vectors, -vectors]))
    assert (costs[:, :, 3, 3] < 1e-5).tolist() == [[False, True], [False, True]]


@each_backend
@few_examples
@given(sizes, sizes, displacements)
def test_splat_matches_torch(ops, height, width, max_displacement):
    values, flow = make_noise(2, 4, height, width) * 100, make_noise(2, 2, height, width, seed=1) * max_displacement
    weights = (6 * make_noise(2, 1, height, width, seed=2)).exp()
    total, weight, count = ops.splat(values, weights, flow)
    expected_total, expected_weight, expected_count = REFERENCE.splat(values, weights, flow)
    torch.testing.assert_close(weight, expected_weight, rtol=1e-3, atol=1e-6)
    torch.testing.assert_close(count, expected_count, rtol=0, atol=2e-3)
    torch.testing.assert_close(total / (weight + 1e-4), expected_total / (expected_weight + 1e-4), rtol=0.01, atol=0.1)


def test_splat_is_independent_of_thread_order():
    inputs = (
        make_noise(2, 4, 30, 50) * 100,
        (6 * make_noise(2, 1, 30, 50, seed=1)).exp(),
        make_noise(2, 2, 30, 50, seed=2) * 9,
    )
    assert all(map(torch.equal, CPU_OPS.splat(*inputs), CUDA_OPS.splat(*inputs)))  # CUDA_OPS runs in reverse order


@each_implementation
def test_splat_leaves_hole_and_weights_overlapping_pixels(ops):
    values, weights, flow = torch.zeros(1, 4, 1, 8), torch.ones(1, 1, 1, 8), make_uniform_flow(0, 0, (1, 8))
    values[..., 2], weights[..., 2], flow[:, 0, :, 2] = 10, 6, 3.5
    total, weight, count = ops.splat(values, weights, flow)
    assert count.flatten().tolist() == [1, 1, 0, 1, 1, 1.5, 1.5, 1]
    assert weight.flatten().tolist() == pytest.approx([1, 1, 0, 1, 1, 4, 4, 1], abs=1e-3)
    assert total[0, 0, 0].tolist() == pytest.approx([0, 0, 0, 0, 0, 30, 30, 0], abs=1e-2)


def test_regularize_field_corrects_period_error_and_keeps_object_motion():
    def build_scene_pyramid(time):
        image = make_texture_image((128, 256), 3 * time)
        image[32:80, 32:96] = 128 + 60 * np.sin((np.arange(64) - 3 * time) * np.pi / 4)
        image[32:80, 160:224] = make_texture_image((48, 64), 11 * time, seed=1)
        return build_pyramid(make_gray_picture(image + np.random.default_rng(time).normal(0, 2, image.shape)), 4)

    field = make_uniform_flow(3, 0, (32, 64))[0].numpy()
    field[0, 8:20, 8:24] = field[0, 8:20, 40:56] = 11
    forward = regularize_field(
        build_scene_pyramid(0), build_scene_pyramid(1), MotionField(field, -field, 4), 1.5
    ).forward
    assert forward[0, 10:18, 12:20] == pytest.approx(3, abs=0.25)
    assert forward[0, 10:18, 42:52] == pytest.approx(11)


def make_ball_pictures():
    size = 128, 192
    (rows, columns), background = np.indices(size), make_texture_image(size) / 2

    def render_ball(x):
        is_ball = np.hypot(rows - 64, columns - x) < 11
        return make_gray_picture(np.where(is_ball, make_texture_image(size, x, seed=1) / 2 + 128, background))

    return render_ball(70), render_ball(114)


def compute_proposals(first, second):
    return motion_priors.compute_flow_proposals(
        first, second, motion_priors.search_two_scales(first, second), motion_priors.Region.from_pyramids(first, second)
    )


def test_flow_proposals_find_small_fast_object():
    wide = compute_proposals(*(build_pyramid(image, 4) for image in make_ball_pictures()))[0, :, 2]
    assert wide[:, 64 // 4, 70 // 4].tolist() == pytest.approx([44, 0], abs=0.5)


def test_flow_proposals_match_between_cpu_and_cuda_source():
    on_cpu, as_cuda = (
        compute_proposals(*(prepare_frame(device, image, 4).pyramid for image in make_ball_pictures()))
        for device in (CPU, HOST_CUDA)
    )
    assert ((on_cpu - as_cuda).abs() < 0.01).float().mean() > 0.99
