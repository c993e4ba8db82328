import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from support.backends import BACKEND_NAMES, get_backend, run_kernel
from vs_vfi_kernels.dsl import ceil_div
from vs_vfi_kernels.image.blend import blend_planes
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_kernels.motion import compensation as kernels
from vs_vfi_models.motion.compensation import compensate_motion
from vs_vfi_models.motion.prepared_frame import prepare_frame
from vs_vfi_models.picture import Format, Picture
from vs_vfi_models.training.imnet import differentiable_renderer

pytestmark = pytest.mark.parametrize("backend", BACKEND_NAMES)
seeds, few_examples = st.integers(0, 999), settings(max_examples=8)
DTYPE_BY_BITS = {8: np.uint8, 10: np.uint16, 32: np.float32}


def make_random_pictures(rng, pixel_format, height, width):
    sizes = [(height, width), *[(height >> pixel_format.subsampling[1], width >> pixel_format.subsampling[0])] * 2]
    low = -1 if pixel_format.is_float else pixel_format.peak / 8  # above black, so that no row is detected as letterbox
    planes = [
        [rng.uniform(low, pixel_format.peak + 1, size).astype(DTYPE_BY_BITS[pixel_format.bits]) for size in sizes]
        for _ in range(2)
    ]
    for plane in (planes[0][0], planes[1][0]):
        plane[[0, -1]] = plane[:, [0, -1]] = pixel_format.peak
    return [Picture(tuple(frame_planes[: pixel_format.color_plane_count]), pixel_format) for frame_planes in planes]


def render_with_kernel(backend, first, second, field, cell):
    device, out = get_backend(backend), first.blank()
    with device.stream_scope():
        sources = [prepare_frame(device, picture, cell) for picture in (first, second)]
        device_field = device.empty(field.shape)
        device.upload(field.reshape(1, -1), device_field.reshape(1, -1))
        compensate_motion(*sources, device_field, 0.5, out)
    return out


def render_with_torch(first, second, field, cell, plane_index):
    """Return one plane from the reference renderer, without rounding."""
    step = first.width // first.planes[plane_index].shape[1]
    scaled = field / np.float32([step] * 4 + [1, 1])[:, None, None]
    inputs = first.planes[plane_index], second.planes[plane_index], scaled
    plane = differentiable_renderer.render_obmc(
        *(torch.tensor(x[None], dtype=torch.float64) for x in inputs), cell // step
    )[0].numpy()
    return plane if first.format.is_float else plane.clip(0, first.format.peak)


@pytest.mark.parametrize(("bits", "cell", "subsampling"), [(8, 8, 1), (8, 16, 1), (8, 4, 1), (10, 8, 0), (32, 8, 1)])
@few_examples
@given(seed=seeds, rows=st.integers(6, 9), columns=st.integers(6, 12), uniform=st.booleans())
@example(seed=6, rows=6, columns=6, uniform=False)  # samples two adjacent cells within chroma's merge threshold
def test_render_obmc_equals_torch_reference(backend, bits, cell, subsampling, seed, rows, columns, uniform):
    rng, pixel_format = np.random.default_rng(seed), Format("yuv", bits, bits == 32, (subsampling, subsampling))
    first, second = make_random_pictures(rng, pixel_format, rows * cell, columns * cell)
    cells = (1, 1) if uniform else (rows, columns)
    blend_weights, blur = rng.uniform(0.05, 0.95, (1, *cells)), rng.integers(0, 17, (1, *cells)) / 16
    vectors = rng.integers(-900, 900, (4, *cells)) / 32  # on the kernel's subpixel grid
    if not uniform:
        # The reference does not merge similar cells. Alternating signs keep adjacent cells a cell or more apart.
        checkerboard = 1 - 2 * (np.indices(cells).sum(0) % 2)
        component = seed % 4
        vectors[component] = checkerboard * np.maximum(np.abs(vectors[component]), cell / 2)
    field = np.broadcast_to(np.concatenate([vectors, blend_weights, blur]), (6, rows, columns))
    field = field.astype(np.float32, order="C")
    for index, plane in enumerate(render_with_kernel(backend, first, second, field, cell).planes):
        error = np.abs(plane - render_with_torch(first, second, field, cell, index)).max()
        assert error < (1e-4 if pixel_format.is_float else 0.51)


@pytest.mark.parametrize(
    ("spread", "merged_planes"), [(0.875, {0, 1, 2}), (1.125, {1, 2}), (3.875, {1, 2}), (4.125, set())]
)
def test_render_obmc_merges_vectors_within_eighth_cell_or_half_in_420_chroma(backend, spread, merged_planes):
    cell, cells = 8, (6, 6)
    first, second = make_random_pictures(np.random.default_rng(0), Format("yuv", subsampling=(1, 1)), 48, 48)
    mean_field = np.float32([2, 1, -2, -1, 0.5, 0])[:, None, None] * np.ones(cells, np.float32)
    field = mean_field.copy()
    field[kernels.FIRST_X] += spread * (np.indices(cells).sum(0) % 2 - 0.5)
    for index, plane in enumerate(render_with_kernel(backend, first, second, field, cell).planes):
        expected = render_with_torch(first, second, mean_field if index in merged_planes else field, cell, index)
        assert np.abs(plane - expected)[4:-4, 4:-4].max() < 0.51  # a corner tile has one cell, not a mean of four


@few_examples
@given(seeds, st.integers(1, 40), st.integers(1, 40))
def test_render_obmc_stays_in_bounds_for_extreme_vectors(backend, seed, height, width):
    rng, pixel_format = np.random.default_rng(seed), Format("yuv", subsampling=(1, 1))
    flat = Picture(tuple(np.full((height * step, width * step), 90, np.uint8) for step in (2, 1, 1)), pixel_format)
    grid_shape = ceil_div(height, 2), ceil_div(width, 2)
    field = rng.choice([np.nan, np.inf, -np.inf, 3e38, -3e9, 2.0**25, 900], (6, *grid_shape))
    field[kernels.BLEND_WEIGHT] = 0.5
    assert all(
        (plane == 90).all() for plane in render_with_kernel(backend, flat, flat, field.astype(np.float32), 4).planes
    )


@pytest.mark.parametrize("bits", DTYPE_BY_BITS)
def test_blend_planes_rounds_to_nearest(backend, bits):
    first, second = (
        p.planes[0] for p in make_random_pictures(np.random.default_rng(0), Format("gray", bits, bits == 32), 9, 37)
    )
    kernel = Kernel.specialize(blend_planes, IS_INTEGER=bits < 32)
    actual = run_kernel(backend, kernel, first.shape, first, second, 0.25, np.empty_like(first))
    expected = first * 0.75 + second * 0.25
    assert actual == pytest.approx(expected if bits == 32 else np.floor(expected + 0.5), abs=1e-6)
