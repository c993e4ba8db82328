"""Image quality metrics."""

import math

import numpy as np
from numpy.typing import ArrayLike


def compute_psnr(image: ArrayLike, ground_truth: ArrayLike, peak: float = 255) -> float:
    """Return the PSNR in dB over all samples, or infinity for equal arrays. `peak` is the largest sample value."""
    squared_errors = np.square(np.subtract(image, ground_truth, dtype=np.float32))
    return mse_to_psnr(float(squared_errors.mean(dtype=np.float64)), peak)


def mse_to_psnr(mse: float, peak: float = 255) -> float:
    """Convert a mean squared error to dB. An `mse` of 0 gives infinity."""
    return 10 * math.log10(peak**2 / mse) if mse else math.inf
