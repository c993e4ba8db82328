"""Random layers for generated scenes: a texture, a material and a trajectory each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from vs_vfi_models.training.footage import Shot
from vs_vfi_models.training.scenes import rasterizer

type FrameSize = tuple[int, int]
"""Height, then width."""


@dataclass(frozen=True)
class LayerTrajectory:
    """Points and vectors are complex: x + iy. Rates are per frame, and the other fields apply at time 0.5."""

    center: complex
    velocity: complex = 0
    acceleration: complex = 0
    angle: float = 0
    spin: complex = 0  # per frame: the log of the zoom, plus i times the rotation in radians
    tilt: complex = 0  # the rate of the homography's perspective terms
    wavelength: float = 1  # of the periodic shear, in pixels
    phase: complex = 0
    shear: complex = 0  # the amplitude of the periodic shear, in pixels
    shear_rate: complex = 0
    brightness_rate: float = 0

    def compute_pose(self, time: float, extent: complex | None, size: FrameSize) -> tuple[Any, ...]:
        """Return the `rasterizer.POSE` at `time` of a layer with the half size `extent`; None is unbounded."""
        elapsed = time - 0.5
        center = self.center + self.velocity * elapsed + self.acceleration * time * (time - 1) / 2
        rotation = np.exp(1j * self.angle + self.spin * elapsed)
        tilt = self.tilt * elapsed
        shear = self.shear + self.shear_rate * elapsed
        to_frame = np.array(
            [[rotation.real, -rotation.imag, center.real], [rotation.imag, rotation.real, center.imag], [0, 0, 1]]
        )
        to_frame[:, :2] += to_frame[:, 2:] * (tilt.real, tilt.imag)
        bounds = [0, 0, size[1], size[0]]
        if extent is not None:
            u, v = extent.real + abs(shear.real), extent.imag + abs(shear.imag)
            x, y = abs(rotation.real) * u + abs(rotation.imag) * v, abs(rotation.imag) * u + abs(rotation.real) * v
            edges = center.real - x, center.imag - y, center.real + x + 1, center.imag + y + 1
            bounds = [min(max(int(edge), 0), limit) for edge, limit in zip(edges, size[::-1] * 2, strict=True)]
        shear_parameters = (shear.real, shear.imag), (self.phase.real, self.phase.imag), 1 / self.wavelength
        return (
            to_frame,
            np.linalg.inv(to_frame),
            *shear_parameters,
            abs(rotation),
            1 + self.brightness_rate * elapsed,
            bounds,
        )


@dataclass(frozen=True, eq=False)
class Layer:
    texture: NDArray[np.uint8]
    material: Any  # a `rasterizer.MATERIAL`
    extent: complex | None  # half the width and height of the outline; None for an unbounded layer
    trajectory: LayerTrajectory


def sample_log_uniform(random: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


def _sample_normal(random: Generator, deviation: float) -> complex:
    return complex(random.normal(0, deviation), random.normal(0, deviation))


def _clamp_magnitude(vector: complex, limit: float) -> complex:
    return vector if abs(vector) <= limit else vector * limit / abs(vector)


def _sample_direction(random: Generator) -> complex:
    """Return a unit vector. 40% are nearly horizontal, as in real pans."""
    if random.random() < 0.4:
        return complex(np.exp(1j * (random.normal(0, 0.1) + math.pi * random.integers(2))))
    return complex(np.exp(2j * math.pi * random.random()))


def _sample_position(random: Generator, size: FrameSize) -> complex:
    return complex(random.uniform(0, size[1]), random.uniform(0, size[0]))


def _sample_texture_location(
    random: Generator, shots: Sequence[Shot]
) -> tuple[float, NDArray[np.uint8], NDArray[np.float64]]:
    """Return the mean gradient at a random location, its frame, and its (x, y) as fractions of the frame size."""
    frames = shots[int(random.integers(len(shots)))].frames
    frame, location = frames[random.integers(len(frames))], random.uniform(0.15, 0.85, 2)
    left, top = (np.maximum(location * frame.shape[1::-1] - 24, 0)).astype(int)
    patch = frame[top : top + 48 : 4, left : left + 48 : 4, 1].astype(np.int16)
    return float(np.abs(patch[1:, 1:] - patch[:-1, :-1]).mean()), frame, location


def _sample_surface(
    random: Generator, shots: Sequence[Shot], flat_probability: float, tiled_probability: float
) -> tuple[NDArray[np.uint8], Any]:
    """Return a texture and a material with no outline. A flat one has low contrast, and a tiled one is periodic."""
    _, texture, location = max(
        (_sample_texture_location(random, shots) for _ in range(random.integers(1, 5))),
        key=lambda candidate: candidate[0],
    )
    material: Any = np.zeros(1, rasterizer.MATERIAL)[0]
    max_length = np.array([texture.shape[1] - 7, texture.shape[0] - 5])  # the range that `sample_texture` may read
    length, contrast = max_length, sample_log_uniform(random, 0.7, 1.4)
    if random.random() < tiled_probability:
        length, contrast = np.minimum(max_length, [sample_log_uniform(random, 3, 40) for _ in "uv"]), 2.0
    if random.random() < flat_probability:
        contrast = random.uniform(0, 0.2)
    material["window"] = *(1.5 + location * (max_length - length)), *length
    material["origin"] = (1 + location * random.choice([-1, 1], 2)) * length
    material["texture_scale"] = (
        sample_log_uniform(random, 0.3, 0.8) if random.random() < 0.35 else sample_log_uniform(random, 0.8, 1.3)
    )
    material["gain"] = contrast * (1 + random.normal(0, 0.06, 3))
    material["offset"] = max(1 - contrast, -0.3) * random.uniform(0, 230) + random.normal(
        0, 6 if contrast > 0.5 else 35, 3
    )
    material["edge_width"] = 1.2 if random.random() < 0.5 else sample_log_uniform(random, 1.2, 4)
    return texture, material


def _set_outline(material: Any, boxes: Sequence[tuple[complex, float, float, float, float]]) -> complex:
    """Set the outline to `boxes` of (center, angle, half width, half height, roundness), and return its extent."""
    material["box_count"], extent_x, extent_y = len(boxes), 0.0, 0.0
    for index, (center, angle, width, height, roundness) in enumerate(boxes):
        cosine, sine = math.cos(angle), math.sin(angle)
        material["boxes"][index] = center.real, center.imag, cosine, sine, width, height, roundness * min(width, height)
        extent_x = max(extent_x, abs(center.real) + abs(cosine) * width + abs(sine) * height)
        extent_y = max(extent_y, abs(center.imag) + abs(sine) * width + abs(cosine) * height)
    return complex(extent_x, extent_y) + (1 + 1j) * (float(material["edge_width"]) + 1)


def _sample_trajectory(
    random: Generator, center: complex, velocity: complex, deformation: float, radius: float, has_initial_shear: bool
) -> LayerTrajectory:
    """`deformation` is the typical motion of the layer's edge from rotation, zoom and shear, in pixels per frame."""

    def sample_sparse_normal(probability: float, deviation: float) -> complex:
        return _sample_normal(random, deviation) if random.random() < probability else 0

    spin = _clamp_magnitude(sample_sparse_normal(0.7, deformation / radius), 0.25)
    wavelength = radius * sample_log_uniform(random, 1, 4)
    return LayerTrajectory(
        center,
        velocity,
        acceleration=sample_sparse_normal(0.65, random.uniform(0, 0.3) * min(abs(velocity) + deformation, 50)),
        angle=random.uniform(0, 2 * math.pi) if random.random() < 0.5 else 0,
        spin=complex(spin.real / 2, spin.imag),
        wavelength=wavelength,
        phase=_sample_normal(random, 1),
        shear=sample_sparse_normal(0.7, 0.05 * wavelength) if has_initial_shear else 0,
        shear_rate=_clamp_magnitude(sample_sparse_normal(0.5, 0.7 * deformation), 0.03 * wavelength),
        brightness_rate=sample_sparse_normal(0.15, 0.025).real,
    )


def sample_translating_layer(random: Generator, shots: Sequence[Shot], size: FrameSize, speed: float) -> Layer:
    texture, material = _sample_surface(random, shots, flat_probability=0, tiled_probability=0)
    trajectory = LayerTrajectory(_sample_position(random, size), speed * _sample_direction(random))
    return Layer(texture, material, None, trajectory)


def sample_background(random: Generator, shots: Sequence[Shot], size: FrameSize, speed: float) -> Layer:
    texture, material = _sample_surface(random, shots, flat_probability=0.04, tiled_probability=0.06)
    center, radius = complex(size[1], size[0]) / 2, max(*size, 256) / 2
    if random.random() < 0.15:
        return Layer(texture, material, None, LayerTrajectory(center))
    speed *= random.uniform(0.2, 1)
    deformation = min(speed * random.uniform(0, 0.25), 0.04 * radius)
    trajectory = _sample_trajectory(
        random, center, speed * _sample_direction(random), deformation, radius, has_initial_shear=False
    )
    tilt = _clamp_magnitude(_sample_normal(random, deformation / radius), 0.04) / radius if random.random() < 0.4 else 0
    return Layer(texture, material, None, replace(trajectory, tilt=tilt))


def sample_foreground(
    random: Generator, shots: Sequence[Shot], size: FrameSize, speed: float, max_displacement: float, background: Layer
) -> Layer:
    """Return a body with limbs, a small fast object, a pole or a fence. Half inherit the background's velocity."""
    texture, material = _sample_surface(random, shots, flat_probability=0.08, tiled_probability=0.05)
    if random.random() < 0.25:  # real objects often resemble their background
        texture, material = background.texture, background.material.copy()
        material["origin"] += random.uniform(-120, 120, 2)
    shape = random.choice(["body", "small", "pole", "fence"], p=[0.6, 0.2, 0.14, 0.06])
    radius = sample_log_uniform(random, 14, 0.45 * max(*size, 140))
    if shape == "small":
        radius, speed = sample_log_uniform(random, 2.5, 14), max(speed, sample_log_uniform(random, 4, 48))
    boxes = [(0j, 0.0, radius, radius * sample_log_uniform(random, 0.35, 1), min(random.uniform(0, 2), 1))]
    if shape == "body":
        for _ in range(random.integers(rasterizer.MAX_BOX_COUNT)):
            length = radius * random.uniform(0.3, 0.9)
            limb = length, max(length * sample_log_uniform(random, 0.05, 0.8), 0.8), random.random()
            boxes.append((_sample_normal(random, 0.45 * radius), random.uniform(0, math.pi), *limb))
        if random.random() < 0.08:
            material["pattern"], material["stroke"] = rasterizer.RING, sample_log_uniform(random, 0.7, 5)
    elif shape == "pole":
        radius *= 2
        boxes = [(0j, math.pi / 2 * random.integers(2), radius, sample_log_uniform(random, 0.6, 6), 1)]
    elif shape == "fence":
        period = sample_log_uniform(random, 7, 48)
        material["pattern"], material["period"] = random.choice([rasterizer.BARS, rasterizer.MESH]), period
        material["stroke"] = max(period * random.uniform(0.04, 0.25), 0.6)
    if shape == "body" and random.random() < 0.08:  # an outline stroke, as in 2D animation
        material["border_width"] = random.uniform(1, 3)
    speed *= random.uniform(0.1, 1)
    velocity = _clamp_magnitude(
        speed * _sample_direction(random) + background.trajectory.velocity * random.integers(2), max_displacement
    )
    trajectory = _sample_trajectory(
        random, _sample_position(random, size), velocity, speed * random.uniform(0, 0.4), radius, shape != "fence"
    )
    return Layer(texture, material, _set_outline(material, boxes), trajectory)


def sample_articulated_figure(
    random: Generator, shots: Sequence[Shot], size: FrameSize, speed: float, max_displacement: float, background: Layer
) -> list[Layer]:
    """Return a torso and limbs of one material. Each limb rotates about a joint that moves with its parent."""
    texture, material = _sample_surface(random, shots, flat_probability=0.3, tiled_probability=0)
    material["edge_width"] = sample_log_uniform(random, 1.2, 6)
    if random.random() < 0.15:  # a flat cartoon figure with an outline stroke
        material["gain"], material["offset"] = 0, random.uniform(40, 255, 3)
        material["border_width"], material["edge_width"] = random.uniform(1, 3), 1.2
    torso_half_length = sample_log_uniform(random, 14, 0.25 * max(*size, 140))
    torso_velocity = speed * random.uniform(0.1, 1) * _sample_direction(random)
    torso_velocity += background.trajectory.velocity * random.integers(2)
    joints = [(_sample_position(random, size), _clamp_magnitude(torso_velocity, max_displacement))]
    parts = []
    for index in range(random.integers(3, 7)):
        is_limb = index > 0
        joint, joint_velocity = joints[random.integers(len(joints))]
        half_length = torso_half_length * (random.uniform(0.4, 0.9) if is_limb else 1)
        half_width = half_length * (random.uniform(0.15, 0.4) if is_limb else random.uniform(0.35, 0.6))
        angle = random.uniform(0, 2 * math.pi)
        angular_deviation = (0.6 if is_limb else 0.15) * speed / half_length  # in radians per frame
        angular_velocity = float(np.clip(random.normal(0, angular_deviation), -0.6, 0.6))
        to_center = half_length * complex(math.cos(angle), math.sin(angle))
        velocity = _clamp_magnitude(joint_velocity + 1j * angular_velocity * to_center, max_displacement)
        # A joint near the part's far end, for later parts.
        joints.append((joint + 1.8 * to_center, joint_velocity + 1.8j * angular_velocity * to_center))
        part_material = material.copy()
        part_material["origin"] += random.uniform(-60, 60, 2)
        extent = _set_outline(part_material, [(0j, 0.0, half_length, half_width, 1.0)])
        acceleration = -(angular_velocity**2) * to_center  # centripetal
        trajectory = LayerTrajectory(joint + to_center, velocity, acceleration, angle, spin=1j * angular_velocity)
        parts.append(Layer(texture, part_material, extent, trajectory))
    return [parts[index] for index in random.permutation(len(parts))]


def sample_overlay(random: Generator, shots: Sequence[Shot], size: FrameSize) -> Layer:
    """Return static text or a static panel."""
    texture, material = _sample_surface(random, shots, flat_probability=0.6, tiled_probability=0)
    height = sample_log_uniform(random, 12, 56)
    half_size = 0.65 * height * random.integers(2, 12), height * random.integers(1, 3) / 2
    material["edge_width"] = 1.0
    if random.random() < 0.7:
        material["pattern"], material["period"] = rasterizer.LETTERS, (0.65 * height, height)
        material["border_width"] = height * 0.035 * random.integers(2)
        material["stroke"] = max(height * random.uniform(0.035, 0.07), 0.6) + material["border_width"]
        material["gain"], material["offset"] = 0, 245 if random.random() < 0.6 else random.uniform(0, 255, 3)
    elif random.random() < 0.4:
        material["pattern"], material["stroke"] = rasterizer.RING, random.uniform(0.5, 2)
    extent = _set_outline(material, [(1j * half_size[1], 0, *half_size, 0)])
    return Layer(texture, material, extent, LayerTrajectory(_sample_position(random, size)))
