import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from support.backends import BACKEND_NAMES, run_kernel
from support.synthetic_images import make_gray_picture, make_texture_image, make_uniform_field
from vs_vfi_kernels.dsl import ActiveArea
from vs_vfi_kernels.motion import block_matching, exhaustive_search, similarity

pytestmark = pytest.mark.parametrize("backend", BACKEND_NAMES)
seeds, few_examples = st.integers(0, 999), settings(max_examples=12)
EXTREME_VALUES = [np.nan, np.inf, -np.inf, 3e38, -3e9, 2.0**31, 1e4, -70.0]


@few_examples
@given(seeds, st.integers(1, 20), st.integers(1, 40))
def test_median_filter_equals_numpy(backend, seed, rows, columns):
    field = np.random.default_rng(seed).normal(0, 9, (2, rows, columns)).astype(np.float32)
    windows = sliding_window_view(np.pad(field, ((0, 0), (1, 1), (1, 1)), "edge"), (3, 3), (1, 2))
    assert np.array_equal(
        run_kernel(backend, block_matching.median_filter, field.shape, field, np.empty_like(field)),
        np.median(windows, (3, 4)),
    )


@few_examples
@given(seeds, st.integers(1, 20), st.integers(1, 40))
def test_estimate_global_motion_equals_median_of_probes(backend, seed, rows, columns):
    field = np.random.default_rng(seed).integers(-5, 5, (2, rows, columns)).astype(np.float32)
    probes = field[:, np.arange(1, 8) * rows // 8][:, :, np.arange(1, 8) * columns // 8]
    actual = run_kernel(backend, block_matching.estimate_global_motion, (2, 49), field, np.full(2, np.nan, np.float32))
    assert np.array_equal(actual, np.median(probes, (1, 2)))


@few_examples
@given(seeds, st.integers(24, 60), st.integers(24, 60))
def test_refine_subpixel_equals_damped_least_squares_step(backend, seed, height, width):
    first, second = (
        make_gray_picture(make_texture_image((height, width), shift, -shift, seed)).planes[0] for shift in (0, 0.6)
    )
    field = np.random.default_rng(seed).integers(-16, 16, (2, height // 4, width // 4)).astype(np.float32) / 8
    area = ActiveArea(0, 0, height, width)
    actual = run_kernel(backend, block_matching.refine_subpixel, field.shape, first, second, area, field.copy())
    frame0, frame1 = first.astype(float), second.astype(float)
    for j, i in np.ndindex(height // 4 - 4, width // 4 - 4):
        vector = field[:, j + 2, i + 2]
        (dx, dy), (frac_x, frac_y) = np.floor(vector).astype(int), vector % 1
        y, x = 4 * j + 6 + np.arange(8)[:, None], 4 * i + 6 + np.arange(8)
        upper, lower = (
            frame1[row, x + dx] * (1 - frac_x) + frame1[row, x + dx + 1] * frac_x for row in (y + dy, y + dy + 1)
        )
        error = (upper * (1 - frac_y) + lower * frac_y - frame0[y, x]).ravel()
        gradients = (
            np.stack([frame0[y, x + 1] - frame0[y, x - 1], frame0[y + 1, x] - frame0[y - 1, x]]).reshape(2, -1) / 2
        )
        step = np.linalg.solve(gradients @ gradients.T + np.eye(2) * block_matching.DAMPING / 4, gradients @ error)
        assert actual[:, j + 2, i + 2] == pytest.approx(vector - step.clip(-1, 1), abs=1e-3)


def find_candidates(backend, prior, global_motion, level_shift):
    out = np.empty(prior.shape[1:], np.int32)
    return run_kernel(backend, block_matching.find_candidates, out.shape, prior, global_motion, level_shift, 1, out)


def select_vectors(backend, first, second, area, *, prior, global_motion, level_shift, radius, wide_radius):
    return run_kernel(
        backend,
        block_matching.select_best_candidate,
        prior.shape,
        first,
        second,
        area,
        prior=prior,
        global_motion=global_motion,
        candidate_masks=find_candidates(backend, prior, global_motion, level_shift),
        level_shift=level_shift,
        radius=radius,
        wide_radius=wide_radius,
        out=np.full_like(prior, np.nan),
    )


@pytest.mark.parametrize("level_shift", [0, 1])
def test_find_candidates_offers_outlier_to_its_eight_neighbors(backend, level_shift):
    prior, expected = np.zeros((2, 9, 13), np.float32), np.zeros((9, 13), int)
    prior[0, 4, 6] = 5
    distance = 2 - level_shift
    for k, (dj, di) in enumerate(block_matching.CANDIDATE_OFFSETS):
        expected[4 - distance * dj, 6 - distance * di] = 1 << k
    expected[4, 6] = 0b111  # zero, the global motion, and the first of its eight equal neighbors
    actual = find_candidates(backend, prior, np.zeros(2, np.float32), level_shift)
    assert np.array_equal(actual[:, 2:-2], expected[:, 2:-2])
    assert actual[4 - distance : 5 + distance : distance, 6 - distance : 7 + distance : distance].all()


@pytest.mark.parametrize(
    ("prior", "global_motion", "radius", "wide_radius"),
    [((0, 0), (4, -2), 0, 0), ((3, -1), (3, -1), 1, 0), ((0, 0), (0, 0), 0, 6)],
    ids=["global motion", "near search", "wide search"],
)
def test_select_best_candidate_finds_translation(backend, prior, global_motion, radius, wide_radius):
    first = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)
    actual = select_vectors(
        backend,
        first,
        np.roll(first, (-2, 4), (0, 1)),
        ActiveArea(0, 0, 48, 64),
        prior=make_uniform_field((12, 16), *prior),
        global_motion=np.float32(global_motion),
        level_shift=0,
        radius=radius,
        wide_radius=wide_radius,
    )
    assert (actual.T == (4, -2)).all()


@pytest.mark.parametrize(("contrast", "expected"), [(256, (20, -12)), (4, (0.25, 0))], ids=["bad match", "good match"])
def test_search_exhaustive_searches_only_cells_that_match_badly(backend, contrast, expected):
    first = np.random.default_rng(0).integers(0, contrast, (48, 64), np.uint8)
    second, area = np.roll(first, (-12, 20), (0, 1)), ActiveArea(0, 0, 48, 64)
    prior = make_uniform_field((12, 16), 0.25, 0)
    out = np.empty_like(prior)
    actual = run_kernel(backend, exhaustive_search.search_exhaustive, out.shape, first, second, area, prior, 0, out)
    assert (expected == actual[:, 4:10, 1:9].T).all()


@pytest.mark.parametrize("margin", [0, 5])
@few_examples
@given(seeds, st.integers(12, 40), st.integers(12, 40))
def test_block_matching_ignores_samples_outside_active_area(backend, margin, seed, height, width):
    rng, area = np.random.default_rng(seed), ActiveArea(margin, margin, margin + height, margin + width)
    content = rng.integers(0, 256, (2, height, width), np.uint8)
    prior = rng.choice([*EXTREME_VALUES, -3.3, 0, 2.6], (2, 11, 11)).astype(np.float32)
    options = {"prior": prior, "global_motion": prior[:, 0, 0].copy(), "level_shift": 1, "radius": 1, "wide_radius": 6}

    def match_blocks(outside_value):
        # Each level is a view into a taller buffer, so a read before or after the level also finds `outside_value`.
        guard = 32
        padding = (0, 0), (margin + guard, margin + guard), (margin, margin)
        first, second = np.pad(content, padding, constant_values=outside_value)[:, guard:-guard]
        selected = select_vectors(backend, first, second, area, **options)
        refined = run_kernel(backend, block_matching.refine_subpixel, (11, 11), first, second, area, selected.copy())
        errors = np.empty((11, 11), np.float32)
        errors = run_kernel(backend, similarity.compute_block_rmse, (11, 11), first, second, area, prior, errors)
        return np.stack([*selected, *refined, errors])

    np.testing.assert_array_equal(match_blocks(0), match_blocks(255))
