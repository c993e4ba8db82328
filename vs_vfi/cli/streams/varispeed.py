"""Audio resampling at a variable speed. The pitch follows the speed, and positions do not accumulate error."""

from collections.abc import Callable, Iterator
from math import ceil, floor

import numpy as np
from numpy.typing import NDArray

type AudioSamples = NDArray[np.float64]
"""Shape (channel_count, sample_count); float64, because float32 cannot represent 32-bit PCM."""

_LOBE_COUNT = 16  # of the Lanczos kernel, on each side
_BLOCK_SIZE = 1024  # output samples between exact positions; fewer where they would span over twice as many input ones


class VarispeedResampler:
    """A Lanczos resampler whose output starts at sample `first_index`.

    `get_position(n)` is the input position of output sample n, and never decreases.
    """

    def __init__(self, get_position: Callable[[int], float], first_index: int, channel_count: int) -> None:
        self._get_position = get_position
        self._next_index = first_index
        self._buffer: AudioSamples = np.zeros((channel_count, 0))
        self._buffer_start = 0

    @property
    def input_sample_count(self) -> int:
        return self._buffer_start + int(self._buffer.shape[1])

    def resample(self, samples: AudioSamples | None) -> Iterator[tuple[int, AudioSamples]]:
        """Append `samples`, or flush with None. Yield (index of the first output sample, block of samples)."""
        if samples is not None:
            self._buffer = np.concatenate((self._buffer, samples), axis=1)
        while (start := self._get_position(self._next_index)) < self.input_sample_count - 0.5:
            count = _BLOCK_SIZE
            while (end := self._get_position(self._next_index + count)) - start > 2 * _BLOCK_SIZE and count > 1:
                count //= 2
            step = (end - start) / count
            radius = ceil(_LOBE_COUNT * max(step, 1))
            self._discard_samples(floor(start) - radius)
            if samples is not None and end + radius >= self.input_sample_count:
                return
            count = min(count, ceil((self.input_sample_count - 0.5 - start) / step))
            yield (
                self._next_index,
                self._interpolate_samples(start - self._buffer_start + step * np.arange(count), step, radius),
            )
            self._next_index += count
        self._discard_samples(self.input_sample_count - _BLOCK_SIZE)

    def _discard_samples(self, end_index: int) -> None:
        discard_count = max(end_index - self._buffer_start, 0)
        self._buffer, self._buffer_start = self._buffer[:, discard_count:], self._buffer_start + discard_count

    def _interpolate_samples(self, positions: NDArray[np.float64], step: float, radius: int) -> AudioSamples:
        if abs(step - 1) < 1e-6:
            return np.take(self._buffer, np.arange(len(positions)) + int(positions[0] + 0.5), axis=1, mode="clip")
        taps = np.floor(positions).astype(np.int64)[:, None] + np.arange(1 - radius, radius + 1)
        distance = ((taps - positions[:, None]) / max(step, 1)).astype(np.float32)  # widened against aliasing
        weights = np.sinc(distance) * np.sinc(distance / _LOBE_COUNT)
        weights /= weights.sum(axis=1, keepdims=True)
        result: AudioSamples = np.einsum("cnk,nk->cn", self._buffer.take(taps, axis=1, mode="clip"), weights, order="C")
        return result
