"""Transfer functions between a nonlinear signal, with black at 0 and white at 1, and linear light.

Each is extended as an odd function below black, and linearly above `max_signal`, so that a round trip clips nothing.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]

LUT_STEPS = 4096  # the LUT's intervals between black and white
_HLG_A, _HLG_B, _HLG_C = 0.17883277, 0.28466892, 0.55991073  # ITU-R BT.2100


class TransferFunction(NamedTuple):
    to_linear: Callable[[FloatArray], FloatArray]
    from_linear: Callable[[FloatArray], FloatArray]
    max_signal: int = 2  # the function is extrapolated linearly above this signal


def _create_gamma_function(gamma: float) -> TransferFunction:
    return TransferFunction(lambda signal: signal**gamma, lambda light: light ** (1 / gamma))


def _pq_to_linear(signal: FloatArray) -> FloatArray:
    """SMPTE ST 2084."""
    root = signal ** (32 / 2523)
    light: FloatArray = (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    return light


def _pq_from_linear(light: FloatArray) -> FloatArray:
    # float64, because the last exponent multiplies the relative error by 79.
    root = light.astype(np.float64) ** (1305 / 8192)
    signal: FloatArray = ((107 / 128 + 2413 / 128 * root) / (1 + 2392 / 128 * root)) ** (2523 / 32)
    return signal


def _hlg_to_linear(signal: FloatArray) -> FloatArray:
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - _HLG_C) / _HLG_A) + _HLG_B) / 12)


def _hlg_from_linear(light: FloatArray) -> FloatArray:
    return np.where(light <= 1 / 12, (3 * light) ** 0.5, _HLG_A * np.log(np.maximum(12 * light, 1) - _HLG_B) + _HLG_C)


_BT1886 = _create_gamma_function(2.4)  # ITU-R BT.1886, for BT.601, BT.709, BT.2020 and untagged clips
_TRANSFER_FUNCTIONS = {  # by H.273 transfer characteristics code
    4: _create_gamma_function(2.2),
    5: _create_gamma_function(2.8),
    8: _create_gamma_function(1),
    13: TransferFunction(  # sRGB
        lambda signal: np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4),
        lambda light: np.where(light <= 0.04045 / 12.92, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055),
    ),
    16: TransferFunction(_pq_to_linear, _pq_from_linear, max_signal=1),
    18: TransferFunction(_hlg_to_linear, _hlg_from_linear, max_signal=1),
}


@cache
def get_linearization_lut(transfer: int) -> NDArray[np.float32]:
    """Return linear light for signals from -max_signal to max_signal, at intervals of 1 / LUT_STEPS."""
    function = _TRANSFER_FUNCTIONS.get(transfer, _BT1886)
    signals = np.arange(-function.max_signal * LUT_STEPS, function.max_signal * LUT_STEPS + 1) / LUT_STEPS
    return np.copysign(function.to_linear(np.abs(signals)), signals).astype(np.float32)


def from_linear(light: FloatArray, transfer: int) -> FloatArray:
    """Invert `get_linearization_lut(transfer)`, including its linear extrapolation."""
    function, lut = _TRANSFER_FUNCTIONS.get(transfer, _BT1886), get_linearization_lut(transfer)
    magnitude = np.abs(light)
    clamped = np.minimum(magnitude, lut[-1])
    end_slope = (lut[-1] - lut[-2]) * LUT_STEPS
    signal = function.from_linear(clamped).astype(np.float32) + (magnitude - clamped) / end_slope
    signed: FloatArray = np.copysign(signal, light)
    return signed
