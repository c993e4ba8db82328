"""Cost volumes: mean absolute differences between float32 arrays of shape (frames, PLANES, height, width).

The two frames of a pair are adjacent along the first axis.
"""

from vs_vfi_kernels.dsl import (
    Array,
    absolute,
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

PLANES = 3
SEARCH_RADIUS = 1


def _interpolate_row_pair(
    stack: Array, frame: int, plane: int, y: int, x0: int, x1: int, x2: int, frac_x: float
) -> tuple[float, float]:
    left, middle, right = stack[frame, plane, y, x0], stack[frame, plane, y, x1], stack[frame, plane, y, x2]
    return left + (middle - left) * frac_x, middle + (right - middle) * frac_x


def compute_candidate_costs(frames: Array, vectors: Array, out: Array) -> None:
    """Compare each 2x2 block with the pair's other frame, sampled bilinearly along each of the block's vectors.

    `vectors` is (frames, 2, count, rows, columns), and `out` is (frames, count, rows, columns).
    """
    last_y, last_x = i32(frames.shape[2]) - 1, i32(frames.shape[3]) - 1
    for j in range(first_row(), i32(out.shape[2]), row_step()):
        for frame in range(i32(out.shape[0])):
            current, reference = index(frame), index(frame ^ 1)
            for k in range(i32(out.shape[1])):
                for i in range(first_column(), i32(out.shape[3]), column_step()):
                    u = vectors[current, 0, index(k), index(j), index(i)]
                    v = vectors[current, 1, index(k), index(j), index(i)]
                    frac_x, frac_y = u - f32(floor_to_int(u)), v - f32(floor_to_int(v))
                    x, y = 2 * i + floor_to_int(u), 2 * j + floor_to_int(v)
                    x0, x1 = index(clamp(x, 0, last_x)), index(clamp(x + 1, 0, last_x))
                    x2, top = index(clamp(x + 2, 0, last_x)), index(clamp(y, 0, last_y))
                    cost = 0.0
                    for plane in range(PLANES):
                        p0, p1 = _interpolate_row_pair(frames, reference, plane, top, x0, x1, x2, frac_x)
                        for row in range(2):
                            next_y = index(clamp(y + row + 1, 0, last_y))
                            q0, q1 = _interpolate_row_pair(frames, reference, plane, next_y, x0, x1, x2, frac_x)
                            current_y = index(2 * j + row)
                            cost += absolute(p0 + (q0 - p0) * frac_y - frames[current, plane, current_y, index(2 * i)])
                            cost += absolute(
                                p1 + (q1 - p1) * frac_y - frames[current, plane, current_y, index(2 * i + 1)]
                            )
                            p0, p1 = q0, q1
                    out[current, index(k), index(j), index(i)] = cost * (0.25 / f32(PLANES))


def compute_cost_volume(current: Array, reference: Array, out: Array) -> None:
    """Compare `current` with `reference` at each integer displacement up to `SEARCH_RADIUS`, in row-major order.

    `reference` is padded by `SEARCH_RADIUS`. `out` is (frames, displacements, height, width).
    """
    for y in range(first_row(), i32(out.shape[2]), row_step()):
        for frame in range(i32(out.shape[0])):
            for k in range(i32(out.shape[1])):
                reference_y, dx = index(y + k // (2 * SEARCH_RADIUS + 1)), k % (2 * SEARCH_RADIUS + 1)
                for x in range(first_column(), i32(out.shape[3]), column_step()):
                    cost = 0.0
                    for plane in range(PLANES):
                        cost += absolute(
                            reference[frame, plane, reference_y, index(x + dx)] - current[frame, plane, y, index(x)]
                        )
                    out[frame, k, y, index(x)] = cost * (1.0 / f32(PLANES))
