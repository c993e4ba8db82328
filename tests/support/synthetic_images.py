"""Synthetic images and motion fields, whose ground truth is known at any time."""

from functools import cache

import numpy as np

from vs_vfi_models.picture import Format, Picture


@cache
def _make_spectrum(height, width, seed):
    frequency_y, frequency_x = np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)
    frequency = np.hypot(frequency_y, frequency_x)
    noise = np.fft.rfft2(np.random.default_rng(seed).standard_normal((height, width)))
    spectrum = noise / (frequency + 0.01) ** 1.2 * np.exp(-((frequency / 0.2) ** 2))
    return spectrum / np.fft.irfft2(spectrum, (height, width)).std(), frequency_y, frequency_x


def make_texture_image(size, x=0.0, y=0.0, seed=0):
    """Return a multiscale texture with values from about 30 to 225, translated by exactly (x, y).

    It is cropped from a texture of twice the size, so content that enters the frame is new.
    """
    height, width = 2 * size[0], 2 * size[1]
    spectrum, frequency_y, frequency_x = _make_spectrum(height, width, seed)
    shifted = np.fft.irfft2(spectrum * np.exp(-2j * np.pi * (frequency_y * y + frequency_x * x)), (height, width))
    return 128 + 100 * np.tanh(shifted[: size[0], : size[1]] / 2.5)


def make_gray_picture(values):
    return Picture((np.rint(values).astype(np.uint8),), Format("gray"))


def make_uniform_field(grid_shape, *channel_values):
    """Return a float32 array of shape (channels, *grid_shape) with a constant in each channel."""
    return np.tile(np.float32(channel_values)[:, None, None], (1, *grid_shape))


def interpolate_scene(model, scene, t=0.5, use_neighbors=True):
    """Interpolate `scene(time)` at `t` from times 0 and 1, with times -1 and 2 as the neighbors."""
    neighbors = (make_gray_picture(scene(-1)), make_gray_picture(scene(2))) if use_neighbors else ()
    return model.interpolate_frame(make_gray_picture(scene(0)), make_gray_picture(scene(1)), t, *neighbors).planes[0]


def compute_psnr(image, ground_truth, peak=255):
    error = np.mean((np.asarray(image, np.float64) - ground_truth) ** 2)
    return 10 * np.log10(peak**2 / error) if error else np.inf
