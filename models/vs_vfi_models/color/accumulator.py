"""The weighted mean of frames in linear light, for motion blur."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vs_vfi_kernels.backends.cpu import CPU
from vs_vfi_kernels.image.linear_light import accumulate_linear_light
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_models.color.matrices import get_color_matrices, get_sample_ranges
from vs_vfi_models.color.transfer import LUT_STEPS, from_linear, get_linearization_lut
from vs_vfi_models.picture import Format, Picture, Plane

STRIP_HEIGHT = 16  # the rows that `write_mean` converts at a time, so that they stay in the CPU's cache


class LinearLightAccumulator:
    """All pictures must have one size and pixel format. The first one's color tags apply to all. Alpha is linear."""

    def __init__(self) -> None:
        self._buffers: _Buffers | None = None
        self._total_weight = 0.0

    def add(self, picture: Picture, transfer: int, weight: float) -> None:
        """Accumulate `picture` times `weight`. `transfer` is its H.273 transfer characteristics code."""
        buffers = self._buffers = self._buffers or _Buffers.from_picture(picture, transfer)
        planes, color_count = picture.get_contiguous_planes(), picture.format.color_plane_count
        subsampling_x, subsampling_y = picture.format.subsampling
        kernel = Kernel.specialize(
            accumulate_linear_light, CHANNELS=color_count, SUBSAMPLING_X=subsampling_x, SUBSAMPLING_Y=subsampling_y
        )
        plane0, plane1, plane2 = planes[:3] if color_count == 3 else [planes[0]] * 3
        lut, light = get_linearization_lut(buffers.transfer), buffers.light
        CPU.run(kernel, light.shape, plane0, plane1, plane2, buffers.to_lut_index, lut, weight, light)
        for alpha_sum, alpha in zip(buffers.alpha, planes[color_count:], strict=True):
            alpha_sum += np.float32(weight) * alpha
        self._total_weight += weight

    def write_mean(self, out: Picture) -> None:
        """Write the mean to `out`. It requires at least one call of `add`."""
        buffers, color_count, total_weight = self._buffers, out.format.color_plane_count, np.float32(self._total_weight)
        assert buffers
        from_signal = np.linalg.inv(buffers.to_signal).astype(np.float32)
        for top in range(0, out.height, STRIP_HEIGHT):
            signal = from_linear(buffers.light[:, top : top + STRIP_HEIGHT] / total_weight, buffers.transfer)
            for plane, coefficients in zip(out.planes[:color_count], from_signal, strict=False):
                step_y = out.height // len(plane)
                strip = plane[top // step_y : (top + STRIP_HEIGHT) // step_y]
                # Not matmul, whose rounding depends on its thread count.
                samples = sum(map(np.multiply, signal, coefficients), coefficients[-1])
                strip[:] = _quantize(_downsample_like(samples, strip), out.format)
        for alpha_sum, plane in zip(buffers.alpha, out.planes[color_count:], strict=True):
            plane[:] = _quantize(alpha_sum / total_weight, out.format)


@dataclass(frozen=True, eq=False)
class _Buffers:
    transfer: int
    to_signal: NDArray[np.float64]  # (channels + 1, channels + 1), homogeneous: samples to R'G'B' or gray
    to_lut_index: NDArray[np.float32]  # (channels, 4), affine: samples to an index in the linearization LUT
    light: NDArray[np.float32]  # (channels, height, width): the weighted sum
    alpha: NDArray[np.float32]  # (0 or 1, height, width): the weighted sum

    @classmethod
    def from_picture(cls, picture: Picture, transfer: int) -> Self:
        count, is_yuv = picture.format.color_plane_count, picture.format.family == "yuv"
        luma, chroma, _ = get_sample_ranges(picture.format)
        offsets, scales = np.array([luma, chroma, chroma] if is_yuv else [luma] * count).T
        to_rgb = np.array(get_color_matrices(picture)[1]) if is_yuv else np.eye(count)
        to_signal = np.eye(count + 1)
        to_signal[:count] = np.c_[to_rgb / scales, -to_rgb @ (offsets / scales)]
        to_lut_index = np.zeros((count, 4), np.float32)
        to_lut_index[:, :count] = to_signal[:count, :count] * LUT_STEPS
        to_lut_index[:, 3] = to_signal[:count, count] * LUT_STEPS + len(get_linearization_lut(transfer)) // 2
        sums = np.zeros((len(picture.planes), picture.height, picture.width), np.float32)
        return cls(transfer, to_signal, to_lut_index, sums[:count], sums[count:])


def _downsample_like(samples: Plane, target: Plane) -> Plane:
    """Box-filter to the shape of `target`. This inverts the kernel's chroma replication, so static colors are exact."""
    step_y, step_x = samples.shape[0] // target.shape[0], samples.shape[1] // target.shape[1]
    phases = [samples[y::step_y, x::step_x] for y in range(step_y) for x in range(step_x)]
    return sum(phases[1:], phases[0]) / np.float32(len(phases))


def _quantize(samples: Plane, pixel_format: Format) -> Plane:
    return samples if pixel_format.is_float else np.rint(samples).clip(0, pixel_format.peak)
