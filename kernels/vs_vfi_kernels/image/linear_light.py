"""The kernel that accumulates frames in linear light, for motion blur."""

from vs_vfi_kernels.dsl import (
    Array,
    clamp,
    column_step,
    f32,
    first_column,
    first_row,
    floor_to_int,
    i32,
    index,
    row_step,
)

SUBSAMPLING_X, SUBSAMPLING_Y = 0, 0  # log2 of the second and third planes' subsampling
CHANNELS = 3


def accumulate_linear_light(
    plane0: Array, plane1: Array, plane2: Array, matrix: Array, lut: Array, weight: float, out: Array
) -> None:
    """Add `weight` times a frame's linear light to `out`, which is (CHANNELS, height, width).

    `matrix` is (CHANNELS, 4). It maps a pixel's three samples, and 1, to a position in `lut`, the linearization table.
    Positions outside `lut` are extrapolated linearly.
    """
    last_entry = i32(lut.shape[0]) - 2
    for y in range(first_row(), i32(out.shape[1]), row_step()):
        chroma_y = index(y >> SUBSAMPLING_Y)
        for channel in range(CHANNELS):
            gain0, gain1, gain2, offset = matrix[channel, 0], matrix[channel, 1], matrix[channel, 2], matrix[channel, 3]
            for x in range(first_column(), i32(out.shape[2]), column_step()):
                chroma_x = index(x >> SUBSAMPLING_X)
                position = f32(plane0[y, index(x)]) * gain0 + f32(plane1[chroma_y, chroma_x]) * gain1
                position = position + f32(plane2[chroma_y, chroma_x]) * gain2 + offset
                entry = clamp(floor_to_int(position), 0, last_entry)
                start, end = lut[index(entry)], lut[index(entry + 1)]
                out[channel, y, index(x)] += weight * (start + (end - start) * (position - f32(entry)))
