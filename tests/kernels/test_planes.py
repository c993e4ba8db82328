import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.backends import BACKEND_NAMES, run_kernel
from vs_vfi_kernels.image import planes
from vs_vfi_kernels.image.planes import PAD
from vs_vfi_kernels.kernel import Kernel

pytestmark = pytest.mark.parametrize("backend", BACKEND_NAMES)
given_seed_and_size = given(seed=st.integers(0, 999), height=st.integers(2, 70), width=st.integers(2, 70))
few_examples = settings(max_examples=12)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@few_examples
@given_seed_and_size
def test_pad_edges_replicates_edge_samples(backend, dtype, seed, height, width):
    stack = np.random.default_rng(seed).uniform(0, 255, (2, height + 2 * PAD - 1, width + 2 * PAD - 1)).astype(dtype)
    expected = np.pad(stack[:, PAD:-PAD, PAD:-PAD], ((0, 0), (PAD, PAD), (PAD, PAD)), "edge")
    assert np.array_equal(run_kernel(backend, planes.pad_edges, stack.shape, stack), expected)


@pytest.mark.parametrize(
    ("dtype", "peak", "plane_count", "step"), [(np.uint8, 255, 1, 1), (np.uint16, 1023, 3, 2), (np.float32, 1, 1, 2)]
)
@few_examples
@given_seed_and_size
def test_extract_luma_equals_weighted_mean_in_8_bits(backend, dtype, peak, plane_count, step, seed, height, width):
    is_float = dtype == np.float32
    shape = plane_count, height * step + 6, width * step + 6
    stack = np.random.default_rng(seed).uniform(-float(is_float), peak + is_float, shape).astype(dtype)
    mean = (
        np.average(stack[:, 3:-3, 3:-3], 0, [1, 2, 1][:plane_count]).reshape(height, step, width, step).mean((1, 3))
        / peak
    )
    expected = 255 * (1 - np.abs(1 - np.abs(mean)))
    kernel = Kernel.specialize(planes.extract_luma, PLANES=plane_count, STEP=step, FOLD=is_float)
    actual = run_kernel(backend, kernel, (height, width), stack, 3, 1 / peak, np.empty((height, width), np.uint8))
    assert np.abs(actual - expected).max() < 0.501


@few_examples
@given_seed_and_size
def test_downsample_2x_equals_binomial_filter(backend, seed, height, width):
    plane = np.random.default_rng(seed).integers(0, 256, (height, width), np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(plane, 1, "edge"), (4, 4))[::2, ::2]
    expected = (windows @ [1, 3, 3, 1] @ [1, 3, 3, 1] + 32) // 64
    assert np.array_equal(
        run_kernel(backend, planes.downsample_2x, expected.shape, plane, np.empty(expected.shape, np.uint8)), expected
    )
