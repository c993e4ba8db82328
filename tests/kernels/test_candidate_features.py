"""The kernels that compute IM-Net's inputs, against NumPy references. The shipped weights depend on these values."""

import numpy as np
import pytest

from support.backends import BACKEND_NAMES, run_kernel
from support.synthetic_images import make_uniform_field
from vs_vfi_kernels.dsl import ActiveArea
from vs_vfi_kernels.motion import candidate_features as kernels
from vs_vfi_kernels.motion.trajectories import OCCLUSION

pytestmark = pytest.mark.parametrize("backend", BACKEND_NAMES)
GRID = 12, 24
FIRST, SECOND = np.random.default_rng(0).integers(0, 256, (2, 48, 96), np.uint8)


def make_random_array(seed, *shape):
    return np.random.default_rng(seed).normal(0, 4, shape).astype(np.float32)


def make_nan_array(*channel_shape):
    return np.full((*GRID, *channel_shape), np.nan, np.float32)


def compute_l1_norm(vectors):
    return np.abs(vectors).sum(-1)


def sample_accelerations(field, offsets):
    """Return the vector of the half-resolution `field` nearest to each cell plus its offset: (rows, columns, 2)."""
    rows, columns = np.indices(GRID) // 2 + np.floor(np.moveaxis(offsets, -1, 0)[::-1] / 8 + 0.5).astype(int)
    return np.moveaxis(field[:, rows.clip(0, 5), columns.clip(0, 11)], 0, -1)


def assert_channels_match(actual, expected_by_channel):
    """Check the given channels of the last axis, and that every other channel is still NaN."""
    expected = np.full(actual.shape, np.nan)
    for channel, values in expected_by_channel.items():
        expected[..., channel] = values
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-4)


def test_align_blocks_samples_each_cell_along_its_trajectory(backend):
    out = np.empty((48, 96), np.float32)
    actual = run_kernel(backend, kernels.align_blocks, GRID, FIRST, make_uniform_field(GRID, 5, 2), 0.5, out)
    assert actual[:40, :88] == pytest.approx(FIRST[1:41, 2:90] / 2 + FIRST[1:41, 3:91] / 2, abs=1e-3)


def test_candidate_features_equal_endpoint_sad_and_distances_to_fields(backend):
    candidates = 2 * np.random.default_rng(1).integers(-3, 4, (*GRID, 2, kernels.CANDIDATE_COUNT)).astype(np.float32)
    actual = run_kernel(
        backend,
        kernels.compute_candidate_features,
        GRID,
        first=FIRST,
        second=SECOND,
        area=ActiveArea(0, 0, 48, 96),
        forward=make_uniform_field(GRID, 1, 0),
        backward=make_uniform_field(GRID, 0, 2),
        candidates=candidates,
        t=0.5,
        features=make_nan_array(kernels.FEATURE_COUNT),
    )[5, 9]
    vectors = candidates[5, 9].T
    for k, vector in enumerate(vectors):
        dx, dy = vector.astype(int) // 2
        start, end = FIRST[18 - dy : 26 - dy, 34 - dx : 42 - dx], SECOND[18 + dy : 26 + dy, 34 + dx : 42 + dx]
        assert actual[kernels.COST + k] == np.abs(start.astype(int) - end).sum() / 32
        assert actual[kernels.FIRST_INCONSISTENCY + k] == 4 * compute_l1_norm(vector - (1, 0))
        assert actual[kernels.SECOND_INCONSISTENCY + k] == 4 * compute_l1_norm(vector + np.array([0, 2]))
        assert actual[kernels.DISTANCE_TO_MERGED + k] == 4 * compute_l1_norm(vector - vectors[kernels.MERGED])


@pytest.mark.parametrize("t", [0.25, 0.625])
@pytest.mark.parametrize("gain", [0.0, 0.5], ids=["no neighbor", "neighbor"])
@pytest.mark.parametrize("endpoint", [0, 1])
def test_endpoint_features_equal_numpy_reference(backend, endpoint, gain, t):
    candidates, trajectories = make_random_array(0, *GRID, 2, kernels.CANDIDATE_COUNT), make_random_array(1, 5, *GRID)
    smoothed_field, global_acceleration = make_random_array(2, 2, 6, 12), np.float32([1.5, -2])
    area = ActiveArea(top=6, left=2, bottom=44, right=90)
    accelerations = make_nan_array(2, kernels.ACCELERATION_COUNT)
    features = run_kernel(
        backend,
        kernels.compute_endpoint_features,
        GRID,
        candidates=candidates,
        trajectories=trajectories,
        area=area,
        smoothed_accelerations=smoothed_field,
        global_acceleration=global_acceleration,
        gain=gain,
        endpoint=endpoint,
        t=t,
        accelerations=accelerations,
        features=make_nan_array(kernels.FEATURE_COUNT),
    )

    vectors, has_neighbor, direction = np.moveaxis(trajectories[:2], 0, -1), gain > 0, (-1, 1)[endpoint]
    offsets = (endpoint - t) * vectors
    smoothed = sample_accelerations(smoothed_field, offsets) * has_neighbor
    global_vectors = np.broadcast_to(global_acceleration * has_neighbor, vectors.shape)
    # The change in velocity between the midpoints of two pairs, whose durations are 1 and 1 / gain.
    velocity_change = direction * (candidates[..., kernels.FROM_BEFORE + endpoint] - vectors)
    unsmoothed = velocity_change / ((1 + 1 / gain) / 2) if has_neighbor else np.zeros_like(vectors)
    y, x = 4 * np.indices(GRID) + 2 + np.moveaxis(offsets, -1, 0)[::-1]
    inset = np.min([y - area.top, area.bottom - y, x - area.left, area.right - x], 0)
    expected_features = {
        kernels.START: 4 * compute_l1_norm(smoothed),
        kernels.START_NOISE: 4 * compute_l1_norm(smoothed - unsmoothed),
        kernels.START_LOCAL: 4 * compute_l1_norm(smoothed - global_vectors),
        kernels.START_GLOBAL: 4 * compute_l1_norm(global_vectors),
        kernels.HAS_BEFORE: 2 * has_neighbor,
        kernels.FIRST_OUTSIDE: np.clip(4 - inset, 0, 8),
        kernels.FIRST_WEIGHT: 16 * np.maximum(direction * (trajectories[OCCLUSION] - t), 0),
        kernels.EARLY: 4 * max(direction * (t - 0.5), 0),
    }
    assert_channels_match(features, {channel + endpoint: values for channel, values in expected_features.items()})

    def attenuate(values):
        return values / (1 + (values**2).sum(-1) / (16 * compute_l1_norm(vectors) ** 2 + 16))[..., None]

    expected_accelerations = {
        kernels.SMOOTHED_ACCELERATION + endpoint: attenuate(smoothed),
        kernels.CELL_ACCELERATION + endpoint: attenuate(unsmoothed),
        kernels.GLOBAL_ACCELERATION + endpoint: attenuate(global_vectors),
    }
    assert_channels_match(accelerations, expected_accelerations)


def test_block_features_equal_numpy_reference(backend):
    candidates, t = make_random_array(0, *GRID, 2, kernels.CANDIDATE_COUNT), 0.25
    start_field, end_field = make_random_array(1, 2, 2, 6, 12)
    smoothed0, smoothed1 = make_random_array(2, 2, *GRID, 2)
    accelerations = make_nan_array(2, kernels.ACCELERATION_COUNT)
    smoothed_by_channel = {kernels.SMOOTHED_ACCELERATION: smoothed0, kernels.SMOOTHED_ACCELERATION + 1: smoothed1}
    for channel, values in smoothed_by_channel.items():
        accelerations[..., channel] = values
    features = run_kernel(
        backend,
        kernels.compute_block_features,
        GRID,
        candidates=candidates,
        start_accelerations=start_field,
        end_accelerations=end_field,
        acceleration_weight=0.6,
        fine_feature=2.0,
        t=t,
        accelerations=accelerations,
        features=make_nan_array(kernels.FEATURE_COUNT),
    )

    vectors = candidates[..., kernels.MERGED]
    du, dv = np.moveaxis(8 * (vectors - candidates[..., kernels.POOLED]), -1, 0)
    expected_features = {
        kernels.SPEED: 4 * compute_l1_norm(vectors),
        kernels.FINE: 2,
        kernels.ACCELERATION_SUM: 4 * compute_l1_norm(smoothed0 + smoothed1),
        kernels.ACCELERATION_DIFFERENCE: 4 * compute_l1_norm(smoothed0 - smoothed1),
        kernels.RIGHT: du.clip(0),
        kernels.LEFT: (-du).clip(0),
        kernels.DOWN: dv.clip(0),
        kernels.UP: (-dv).clip(0),
    }
    assert_channels_match(features, expected_features)

    start, end = sample_accelerations(start_field, -t * vectors), sample_accelerations(end_field, (1 - t) * vectors)
    excess = np.maximum((start**2).sum(-1), (end**2).sum(-1)) / (9 * (vectors**2).sum(-1) + 2)
    cubic = ((2 - t) * start + (1 + t) * end) / 3 / (1 + excess**2)[..., None]
    assert_channels_match(accelerations, {kernels.CUBIC_ACCELERATION: 0.6 * cubic, **smoothed_by_channel})
