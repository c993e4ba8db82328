"""The similarity kernels, and the global motion bias that builds on them, against NumPy references."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support.backends import BACKEND_NAMES, run_kernel
from support.synthetic_images import make_gray_picture, make_texture_image, make_uniform_field
from vs_vfi_kernels.dsl import ActiveArea
from vs_vfi_kernels.motion import global_motion_bias, similarity

pytestmark = pytest.mark.parametrize("backend", BACKEND_NAMES)
GRID = 12, 24
AREA = ActiveArea(0, 0, 48, 96)
FIRST, SECOND = np.random.default_rng(0).integers(0, 256, (2, 48, 96), np.uint8)
INTERIOR_CELLS = [(j, i) for j in range(3, 9) for i in range(4, 20)]  # no vector in these tests clamps their patches


def sample_patch(plane, j, i, u=0.0, v=0.0):
    """Return the 8x8 patch of cell (j, i), displaced by (u, v) with bilinear interpolation."""
    y, x = 4 * j - 2 + int(np.floor(v)), 4 * i - 2 + int(np.floor(u))
    windows = sliding_window_view(plane[y : y + 9, x : x + 9].astype(float), (2, 2))
    return windows @ [1 - u % 1, u % 1] @ [1 - v % 1, v % 1]


def make_random_field():
    return np.random.default_rng(1).integers(-20, 21, (2, *GRID)).astype(np.float32) / 4


@pytest.mark.parametrize("value_count", [256, 4, 1])
def test_normalize_contrast_equals_local_standard_score(backend, value_count):
    plane = np.random.default_rng(0).integers(0, value_count, (19, 27), np.uint8)
    windows = sliding_window_view(plane.astype(float), (8, 8))
    mean, std = (np.pad(values, (4, 3), "edge") for values in (windows.mean((2, 3)), windows.std((2, 3))))
    expected = np.clip(128 + 40 * (plane - mean) / np.hypot(std, 2), 0, 255)
    actual = run_kernel(backend, similarity.normalize_contrast, plane.shape, plane, 2.0, np.empty_like(plane))
    assert np.abs(actual - expected).max() < 0.501


def test_compute_block_rmse_equals_error_of_displaced_patch(backend):
    field, out = make_random_field(), np.empty(GRID, np.float32)
    actual = run_kernel(backend, similarity.compute_block_rmse, GRID, FIRST, SECOND, AREA, field, out)
    for j, i in INTERIOR_CELLS:
        error = sample_patch(SECOND, j, i, *field[:, j, i]) - sample_patch(FIRST, j, i)
        assert actual[j, i] == pytest.approx(np.sqrt(np.mean(error**2)))


def test_compute_block_covariance_equals_moments_of_displaced_patch(backend):
    field, out = make_random_field(), np.empty((3, *GRID), np.float32)
    actual = run_kernel(backend, similarity.compute_block_covariance, GRID, FIRST, SECOND, AREA, field, out)
    for j, i in INTERIOR_CELLS:
        patch0, patch1 = sample_patch(FIRST, j, i) - 128, sample_patch(SECOND, j, i, *field[:, j, i]) - 128
        assert actual[:, j, i] == pytest.approx([np.mean(patch0**2), np.mean(patch1**2), np.mean(patch0 * patch1)])


@pytest.mark.parametrize("level_shift", [0, 1])
def test_snap_to_global_motion_replaces_only_distant_vectors_that_match_no_better(backend, level_shift):
    def render_frame(time):
        """Three vertical strips: stripes of period 6 with the global motion, a moving object, and a flat area."""
        frame = 128 + 60 * np.sin((np.indices((48, 96))[1] - 1.5 * time) * np.pi / 3)
        frame[:, 40:64] = make_texture_image((48, 24), -4.5 * time)
        frame[:, 64:] = 100
        return make_gray_picture(frame).planes[0]

    first, second, global_motion = render_frame(0), render_frame(1), np.float32([1.5, 0])
    field = make_uniform_field(GRID, -4.5, 0)  # one period from the global motion, and correct for the object
    field[0, 3] = 3  # within MIN_DISTANCE of the global motion
    actual = run_kernel(
        backend,
        global_motion_bias.snap_to_global_motion,
        GRID,
        first,
        second,
        AREA,
        global_motion=global_motion / 2**level_shift,
        level_shift=level_shift,
        field=field.copy(),
    )
    assert (actual[0, 4:9, 4:8] == 1.5).all()
    assert (actual[0, 4:9, 12:14] == -4.5).all()
    assert (actual[0, 4:9, 18:] == -4.5).all()
    assert (actual[0, 3] == 3).all()
    for j, i in INTERIOR_CELLS:
        patch, vector = sample_patch(first, j, i), field[:, j, i]
        gradient = sum(np.abs(sample_patch(first, j, i, *step) - patch).mean() for step in ((1, 0), (0, 1)))
        mse, global_mse = (np.mean((sample_patch(second, j, i, *uv) - patch) ** 2) for uv in (vector, global_motion))
        is_replaced = j != 3 and gradient > 2 and global_mse < 1.3 * mse + 0.08 * gradient**2
        assert np.array_equal(actual[:, j, i], global_motion if is_replaced else vector)
