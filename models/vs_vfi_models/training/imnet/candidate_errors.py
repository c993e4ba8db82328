"""Training targets for IM-Net: each candidate's rendering error over the OBMC window of its cell."""

import numpy as np
from numpy.typing import NDArray

from vs_vfi_kernels.backends.cpu import CPU
from vs_vfi_kernels.dsl import (
    PATCH_SIZE,
    Array,
    Vector,
    absolute,
    dot,
    f32,
    floor_to_int,
    get_tile_columns,
    get_tile_rows,
)
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_kernels.motion.block_matching import CELL_SIZE
from vs_vfi_kernels.motion.candidate_features import CANDIDATE_COUNT, CUBIC_ACCELERATION
from vs_vfi_kernels.motion.compensation import PHASE_COUNT, TilePosition, load_shifted_tile
from vs_vfi_models.imnet.inputs import NetworkInputs
from vs_vfi_models.motion.compensation import get_tap_table
from vs_vfi_models.motion.prepared_frame import PreparedFrame


def compute_candidate_errors(
    first: PreparedFrame, second: PreparedFrame, target: PreparedFrame, inputs: NetworkInputs[Array], t: float
) -> NDArray[np.float32]:
    """Return the MSE against `target` as a quadratic in the blend weight: (rows, columns, 3, CANDIDATE_COUNT).

    The coefficients start with the constant term. The frames are 8-bit, and the error is for samples scaled to 0..1.
    """
    out = np.zeros((*first.pyramid.grid_shape, 3, CANDIDATE_COUNT), np.float32)
    CPU.run(
        _ERRORS,
        first.pyramid.grid_shape,
        first=first.stacks[0],
        second=second.stacks[0],
        target=target.stacks[0],
        cell=first.pyramid.cell,
        candidates=inputs.candidates,
        accelerations=inputs.accelerations,
        t=t,
        taps=get_tap_table(CPU),
        out=out,
    )
    return out / np.float32(255**2)


def _load_displaced_tile(stack: Array, tile: TilePosition, u: float, v: float, taps: Array) -> Vector:
    phases_u, phases_v = floor_to_int(u * f32(PHASE_COUNT) + 0.5), floor_to_int(v * f32(PHASE_COUNT) + 0.5)
    return load_shifted_tile(stack, tile, phases_u, phases_v, taps, 0)


def _accumulate_errors(
    first: Array, second: Array, target: Array, cell: int, candidates: Array, accelerations: Array, t: float,
    taps: Array, out: Array,
) -> None:  # fmt: skip
    side, scale, quadratic_gain = f32(cell), f32(cell) / f32(CELL_SIZE), 0.5 * t * (1.0 - t)
    for j in range(out.shape[0]):
        for i in range(out.shape[1]):
            offset_u = accelerations[j, i, 0, CUBIC_ACCELERATION] * quadratic_gain * scale
            offset_v = accelerations[j, i, 1, CUBIC_ACCELERATION] * quadratic_gain * scale
            for dy in range(0, 2 * cell, PATCH_SIZE):
                for dx in range(0, 2 * cell, PATCH_SIZE):
                    tile = TilePosition(0, cell * j - cell // 2 + dy, cell * i - cell // 2 + dx)
                    window = (side - absolute(get_tile_rows(dy) + 0.5 - side)) * (1.0 / (side * side * side * side))
                    window *= side - absolute(get_tile_columns(dx) + 0.5 - side)
                    expected = load_shifted_tile(target, tile, 0, 0, taps, 0)
                    for k in range(CANDIDATE_COUNT):
                        u, v = candidates[j, i, 0, k] * scale, candidates[j, i, 1, k] * scale
                        start = _load_displaced_tile(first, tile, offset_u - t * u, offset_v - t * v, taps)
                        end = _load_displaced_tile(
                            second, tile, offset_u + (1.0 - t) * u, offset_v + (1.0 - t) * v, taps
                        )
                        error, slope = start - expected, end - start
                        out[j, i, 0, k] += dot(error * window, error)
                        out[j, i, 1, k] += 2.0 * dot(error * window, slope)
                        out[j, i, 2, k] += dot(slope * window, slope)


_ERRORS = Kernel.specialize(_accumulate_errors, TILE_HEIGHT=PATCH_SIZE, TILE_WIDTH=PATCH_SIZE)
