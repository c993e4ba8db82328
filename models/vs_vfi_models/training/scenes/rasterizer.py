"""The pixel loops of generated scenes. They process one row at a time, so that the geometry vectorizes.

A layer has its own coordinates (u, v), in pixels from its center. Its pose maps them to the frame by two
periodic shears and a homography. Each has a closed-form inverse, so the optical flow is exact.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

from vs_vfi_models.training.scenes.texture_sampling import sample_texture

type Float32Array = NDArray[np.float32]
type LayerIds = NDArray[np.uint8]  # (height, width): the index of the front layer at each pixel's center
type StructuredScalar = Any  # one element of a structured array

POSE = np.dtype(
    [
        ("to_frame", "f4", (3, 3)),
        ("to_layer", "f4", (3, 3)),
        ("shear", "f4", (2,)),  # the shears' amplitudes, in pixels
        ("phase", "f4", (2,)),  # in periods
        ("frequency", "f4"),  # in periods per pixel
        ("zoom", "f4"),
        ("brightness", "f4"),
        ("bounds", "i4", (4,)),  # left, top, right, bottom, inside the frame
    ]
)
MAX_BOX_COUNT = 5
MATERIAL = np.dtype(
    [
        ("box_count", "i4"),  # the outline is the union of rounded boxes; with 0, the layer is unbounded
        ("boxes", "f4", (MAX_BOX_COUNT, 7)),  # u, v, cosine, sine, half width, half height, corner radius
        ("stroke", "f4"),  # half the stroke width of a ring, bar or letter
        ("pattern", "i4"),
        ("period", "f4", (2,)),  # of bars or letters
        ("edge_width", "f4"),  # of the antialiased edge, in pixels
        ("border_width", "f4"),  # of a dark line inside the edge
        ("window", "f4", (4,)),  # left, top, width, height of the texture region that is tiled with mirroring
        ("origin", "f4", (2,)),  # the position of the layer's center in that tiling
        ("texture_scale", "f4"),  # texels per pixel
        ("gain", "f4", (3,)),
        ("offset", "f4", (3,)),
    ]
)
SOLID, RING, BARS, MESH, LETTERS = range(5)

# float32, because Numba promotes arithmetic with a Python number to float64.
_0, _HALF, _1, _2, _4, _255, _MAX_DISTANCE = (np.float32(value) for value in (0, 0.5, 1, 2, 4, 255, 1e6))


def _jit_compile[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, numba.njit(function, fastmath=True, error_model="numpy", nogil=True))


@_jit_compile
def _evaluate_sawtooth(periods: Any) -> Any:
    """Rises from -1 to 1 in each period."""
    return _2 * (periods - np.floor(periods)) - _1


@_jit_compile
def _evaluate_wave(periods: Any) -> Any:
    """A piecewise parabolic approximation of a sine."""
    sawtooth = _evaluate_sawtooth(periods)
    return _4 * sawtooth * (_1 - abs(sawtooth))


@_jit_compile
def _map_to_layer(pose: StructuredScalar, left: int, row: int, us: Float32Array, vs: Float32Array) -> None:
    """Write the layer coordinates of the pixels of `row` from column `left` on to `us` and `vs`."""
    (a, b, c), (d, e, f), (g, h, i) = pose.to_layer
    (shear_u, shear_v), (phase_u, phase_v), frequency, y = pose.shear, pose.phase, pose.frequency, np.float32(row)
    for n in range(len(us)):
        x = np.float32(np.int32(left + n))
        scale = _1 / (g * x + h * y + i)
        u, v = (a * x + b * y + c) * scale, (d * x + e * y + f) * scale
        v -= shear_v * _evaluate_wave(u * frequency + phase_v)
        us[n], vs[n] = u - shear_u * _evaluate_wave(v * frequency + phase_u), v


@_jit_compile
def _map_to_frame(pose: StructuredScalar, us: Float32Array, vs: Float32Array) -> None:
    """Replace the layer coordinates in `us` and `vs` with frame coordinates."""
    (a, b, c), (d, e, f), (g, h, i) = pose.to_frame
    (shear_u, shear_v), (phase_u, phase_v), frequency = pose.shear, pose.phase, pose.frequency
    for n in range(len(us)):
        u = us[n] + shear_u * _evaluate_wave(vs[n] * frequency + phase_u)
        v = vs[n] + shear_v * _evaluate_wave(u * frequency + phase_v)
        scale = _1 / (g * u + h * v + i)
        us[n], vs[n] = (a * u + b * v + c) * scale, (d * u + e * v + f) * scale


@_jit_compile
def _hash_uint32(value: Any) -> Any:
    bits = np.uint32(np.uint32(value) * np.uint32(0x9E3779B1))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(0x85EBCA6B))
    return np.uint32(bits ^ (bits >> np.uint32(13)))


@_jit_compile
def _compute_glyph_distance(u: Any, v: Any, width: Any, height: Any, salt: int) -> Any:
    """Return the distance to a pseudorandom glyph: a subset of three bars, four stems and a diagonal."""
    strokes = _hash_uint32(np.int32(np.floor(u / width)) + 131 * np.int32(np.floor(v / height)) + salt)
    x, y = _evaluate_sawtooth(u / width) * width * _HALF, _evaluate_sawtooth(v / height) * height * _HALF
    half_width, half_height = width * np.float32(0.27), height * np.float32(0.3)
    outside_x, outside_y = max(abs(x) - half_width, _0), max(abs(y) - half_height, _0)
    nearest = _MAX_DISTANCE
    for bar in range(3):
        if strokes >> bar & 1:
            nearest = min(nearest, max(outside_x, abs(y - np.float32(bar - 1) * half_height)))
    if strokes >> (3 + (x > 0) + 2 * (y > 0)) & 1:
        nearest = min(nearest, max(outside_y, abs(abs(x) - half_width)))
    if strokes >> 7 & 3 == 0:
        diagonal = abs(x * half_height + y * half_width) / np.hypot(half_width, half_height)
        nearest = min(nearest, max(outside_y, diagonal))
    return nearest


@_jit_compile
def _compute_outline_distances(
    material: StructuredScalar, us: Float32Array, vs: Float32Array, distances: Float32Array
) -> None:
    """Write the signed distance to the outline to `distances`. It is negative inside."""
    distances[:] = _MAX_DISTANCE if material.box_count else -_MAX_DISTANCE
    for box in range(material.box_count):
        center_u, center_v, cosine, sine, half_width, half_height, radius = material.boxes[box]
        for n in range(len(us)):
            u, v = us[n] - center_u, vs[n] - center_v
            x, y = abs(cosine * u + sine * v) - half_width + radius, abs(cosine * v - sine * u) - half_height + radius
            outside_x, outside_y = max(x, _0), max(y, _0)
            distance = np.sqrt(outside_x * outside_x + outside_y * outside_y) + min(max(x, y), _0) - radius
            distances[n] = min(distances[n], distance)
    stroke, (period_u, period_v) = material.stroke, material.period
    if material.pattern == RING:
        for n in range(len(us)):
            distances[n] = abs(distances[n] + stroke) - stroke
    elif material.pattern in (BARS, MESH):
        crossbar_offset = _MAX_DISTANCE if material.pattern == BARS else _0
        for n in range(len(us)):
            bar = min(
                abs(_evaluate_sawtooth(us[n] / period_u)) * period_u,
                abs(_evaluate_sawtooth(vs[n] / period_v)) * period_v + crossbar_offset,
            )
            distances[n] = max(distances[n], bar * _HALF - stroke)
    elif material.pattern == LETTERS:
        salt = int(material.origin[0] * 256)
        for n in range(len(us)):
            distances[n] = max(distances[n], _compute_glyph_distance(us[n], vs[n], period_u, period_v, salt) - stroke)


@_jit_compile
def _map_to_texture(values: Float32Array, texture_scale: Any, origin: Any, start: Any, length: Any) -> None:
    """Replace the layer coordinates in `values` with texture coordinates, along one axis."""
    for n in range(len(values)):
        values[n] = start + abs(_evaluate_sawtooth((values[n] * texture_scale + origin) * (_HALF / length))) * length


@_jit_compile
def composite_layer(
    canvas: Float32Array,
    layer_ids: LayerIds,
    layer_id: int,
    pose: StructuredScalar,
    material: StructuredScalar,
    texture: NDArray[np.uint8],
) -> None:
    """Composite one layer over `canvas`, which is (3, height, width), and mark its pixels in `layer_ids`."""
    left, top, right, bottom = pose.bounds
    count = max(right - left, 0)
    us, vs, distances = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    colors = np.zeros((3, count), np.float32)
    sharpness, border_width = (
        pose.zoom / material.edge_width,
        material.border_width if material.border_width > 0 else -_MAX_DISTANCE,
    )
    for row in range(top, bottom):
        _map_to_layer(pose, left, row, us, vs)
        _compute_outline_distances(material, us, vs, distances)
        _map_to_texture(us, material.texture_scale, material.origin[0], material.window[0], material.window[2])
        _map_to_texture(vs, material.texture_scale, material.origin[1], material.window[1], material.window[3])
        for n in range(count):
            if distances[n] * sharpness < _HALF:
                colors[0, n], colors[1, n], colors[2, n] = sample_texture(texture, us[n], vs[n])
        for channel in range(3):
            gain, offset = material.gain[channel] * pose.brightness, material.offset[channel] * pose.brightness
            destination, source = canvas[channel, row, left:right], colors[channel]
            for n in range(count):
                alpha = min(max(_HALF - distances[n] * sharpness, _0), _1)
                interior = min(max(_HALF - (distances[n] + border_width) * sharpness, _0), _1)
                destination[n] += alpha * (interior * min(max(source[n] * gain + offset, _0), _255) - destination[n])
        row_ids = layer_ids[row, left:right]
        for n in range(count):
            row_ids[n] = layer_id if distances[n] <= _0 else row_ids[n]


@_jit_compile
def quantize_with_noise(canvas: Float32Array, scale: float, noise: float, seed: int) -> NDArray[np.uint8]:
    """Return `canvas * scale` as uint8, with triangular noise of standard deviation `noise` added."""
    frame = np.empty(canvas.shape, np.uint8)
    values, samples = canvas.reshape(-1), frame.reshape(-1)
    gain, amplitude = np.float32(scale), np.float32(noise * 6**0.5 / 65536)
    for n in range(len(values)):
        bits = _hash_uint32(n + seed)
        grain = np.float32(np.int32(bits & np.uint32(65535)) - np.int32(bits >> np.uint32(16)))
        samples[n] = np.int32(min(max(values[n] * gain + grain * amplitude + _HALF, _0), _255))
    return frame


@_jit_compile
def compute_flow(layer_ids: LayerIds, poses: NDArray[Any], target_poses: NDArray[Any]) -> Float32Array:
    """Return the optical flow, (2, height, width), from the time of `poses` to that of `target_poses`."""
    height, width = layer_ids.shape
    flow = np.empty((2, height, width), np.float32)
    for row in range(height):
        xs, ys, left = flow[0, row], flow[1, row], 0
        for right in range(1, width + 1):
            if right == width or layer_ids[row, right] != layer_ids[row, left]:
                _map_to_layer(poses[layer_ids[row, left]], left, row, xs[left:right], ys[left:right])
                _map_to_frame(target_poses[layer_ids[row, left]], xs[left:right], ys[left:right])
                left = right
        for column in range(width):
            xs[column] -= np.float32(column)
            ys[column] -= np.float32(row)
    return flow
