"""The trajectory and overlay kernels, on fields with known results."""

import numpy as np
import pytest

from support.backends import BACKEND_NAMES, call_host_function, run_kernel
from support.synthetic_images import make_uniform_field
from vs_vfi_kernels.dsl import ActiveArea
from vs_vfi_kernels.motion import overlays, trajectories
from vs_vfi_kernels.motion.compensation import BLEND_WEIGHT, WARP_CHANNEL_COUNT

pytestmark = pytest.mark.parametrize("backend", BACKEND_NAMES)
GRID = 12, 24
AREA = ActiveArea(0, 0, 48, 96)
BACKGROUND, FOREGROUND = np.random.default_rng(0).integers(0, 256, (2, 48, 96), np.uint8)


def make_output(channel_count, grid=GRID):
    return np.full((channel_count, *grid), np.nan, np.float32)


def make_band_frame(shift):
    """Return columns 24 to 56 of FOREGROUND, translated by `shift`, over BACKGROUND."""
    frame = BACKGROUND.copy()
    frame[:, 24 + shift : 56 + shift] = FOREGROUND[:, 24:56]
    return frame


def make_band_field(first_column, speed):
    field = make_uniform_field(GRID, 0, 0)
    field[0, :, first_column : first_column + 8] = speed
    return field


def merge_band_motion(backend, second_vector):
    """Merge a zero forward estimate with `second_vector`, for a band that moves by 16 samples."""
    return run_kernel(
        backend,
        trajectories.merge_bidirectional,
        GRID,
        first=make_band_frame(0),
        second=make_band_frame(16),
        area=AREA,
        forward=make_band_field(6, 16),
        backward=make_band_field(10, -16),
        from_first=make_uniform_field(GRID, 0, 0),
        from_second=make_uniform_field(GRID, *second_vector),
        t=0.5,
        out=make_output(trajectories.TRAJECTORY_CHANNEL_COUNT),
    )


def test_project_field_moves_vectors_with_their_object(backend):
    first, second, field = make_band_frame(0), make_band_frame(16), make_band_field(6, 16)
    actual = run_kernel(
        backend, trajectories.project_field, GRID, first, second, AREA, field, t=0.5, sign=-1.0, out=make_output(2)
    )
    assert (actual[0, :, 9:14] == -16).all()
    assert (actual[:, :, :6] == 0).all()
    assert (actual[:, :, 16:] == 0).all()


def test_merge_bidirectional_selects_lower_cost_vector(backend):
    actual = merge_band_motion(backend, (16, 0))
    assert (actual[0, :, 9:15] == 16).all()
    assert (actual[0, :, :5] == 0).all()
    assert (actual[trajectories.UNCERTAINTY, 1:-1, 9:15] == 0).all()


def test_merge_bidirectional_weights_occluded_cells_towards_visible_frame(backend):
    blend_weights = merge_band_motion(backend, (0, 40))[trajectories.OCCLUSION]
    assert (blend_weights[:, 6:8] > 0.7).all()  # uncovered: visible only in the second frame
    assert (blend_weights[:, 16:18] < 0.3).all()


def test_estimate_acceleration_accounts_for_neighbor_duration(backend):
    # x = 3 t + 2 t^2 is 5 at t = 1, and 2 at t = -2.
    inward, outward, out = make_uniform_field(GRID, 5, 0), make_uniform_field(GRID, 2, 0), make_output(2, (6, 12))
    actual = run_kernel(backend, trajectories.estimate_acceleration, out.shape, inward, outward, 2.0, out)
    assert actual == pytest.approx(make_uniform_field((6, 12), 4, 0))


def test_average_pool_equals_window_means(backend):
    field = np.random.default_rng(0).normal(size=(5, 10, 15)).astype(np.float32)
    actual = run_kernel(backend, trajectories.average_pool, (4, 5), field, make_output(3, (4, 5)))
    for j, i in np.ndindex(4, 5):
        window = field[:3, max(4 * j - 4, 0) : 4 * j + 4, max(4 * i - 4, 0) : 4 * i + 4]
        assert actual[:, j, i] == pytest.approx(window.mean((1, 2)), abs=1e-5)


@pytest.mark.parametrize(
    ("uncertainty", "speed", "offset"), [(0, 20, 0.375), (0.5 + trajectories.FADE_WIDTH, 10, 0.375), (1, 0, 0.006)]
)
def test_build_warp_field_adds_quadratic_offset_and_falls_back_with_uncertainty(backend, uncertainty, speed, offset):
    actual = run_kernel(
        backend,
        trajectories.build_warp_field,
        GRID,
        trajectories=make_uniform_field(GRID, 20, 0, 0, 0.3, 0),
        pooled=make_uniform_field((4, 7), 10, 0, uncertainty),
        start_accelerations=make_uniform_field((6, 12), 4, 0),
        end_accelerations=make_uniform_field((6, 12), 4, 0),
        acceleration_weight=1.0,
        uncertainty_threshold=0.5,
        t=0.25,
        scale=2.0,
        out=make_output(WARP_CHANNEL_COUNT),
    )
    expected = make_uniform_field(GRID, 2 * (offset - speed / 4), 0, 2 * (offset + 3 * speed / 4), 0, 0.3, 0)
    assert actual == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(("speed", "expected"), [(8, True), (0, False)])
def test_detect_overlays_marks_static_patch_only_over_pan(backend, speed, expected):
    first, second, field = BACKGROUND.copy(), np.roll(BACKGROUND, speed, 1), make_uniform_field(GRID, speed, 0)
    first[16:32, 32:48] = second[16:32, 32:48] = FOREGROUND[:16, :16]
    mask, has_overlays = call_host_function(backend, overlays.detect_overlays, first, second, field)
    assert has_overlays.tolist() == [expected]
    assert (mask[4:8, 8:12] == expected).all()
    assert mask.sum() == mask[3:9, 7:13].sum()


def test_zero_overlay_motion_stops_overlay_and_reweights_occluded_cells(backend):
    empty_mask, mask = np.zeros((2, *GRID), np.uint8)
    mask[:, 10] = 1
    actual = run_kernel(
        backend,
        overlays.zero_overlay_motion,
        GRID,
        before=empty_mask,
        before_has_overlays=np.uint8([0]),
        current=mask,
        current_has_overlays=np.uint8([1]),
        after=empty_mask,
        after_has_overlays=np.uint8([0]),
        t=0.5,
        scale=1 / 8,
        field=make_uniform_field(GRID, -16, 0, 16, 0, 0.5, 0.2),
    )
    assert actual[:, 3, 10].tolist() == [0, 0, 0, 0, 0.5, 0]
    assert actual[BLEND_WEIGHT, 3, 7:14] == pytest.approx([0.5, 0.02, 0.5, 0.5, 0.5, 0.98, 0.5])
