"""Generated scenes: moving layers textured with the footage, with exact optical flow between any two times."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from vs_vfi_models.training.example import NEIGHBOR_DROPOUT, Example, GroundTruthMotion, RgbFrame
from vs_vfi_models.training.footage import Shot
from vs_vfi_models.training.scenes import layers, rasterizer
from vs_vfi_models.training.scenes.layers import FrameSize, Layer

type Seed = int | Sequence[int] | Generator

_BLUR_SAMPLES = 5
_MAX_BLUR_LENGTH = 9.0  # pixels; in a longer blur the samples appear as separate copies


class LayerMap(NamedTuple):
    layer_ids: rasterizer.LayerIds
    poses: NDArray[Any]  # one `rasterizer.POSE` per layer


@dataclass(frozen=True, eq=False)
class Scene:
    """Times are in frames. The motion is designed for times from -1 to 2."""

    size: FrameSize
    layers: Sequence[Layer]  # back to front
    exposure: float = 0  # the shutter time for motion blur, in frames
    noise: float = 0  # the grain's standard deviation, in 8-bit levels
    noise_seed: int = 0

    @classmethod
    def draw(
        cls,
        shots: Sequence[Shot],
        seed: Seed,
        size: FrameSize,
        *,
        max_displacement: float = 192,
        layered: bool = True,
        speed: float | None = None,
    ) -> Self:
        """Sample a scene of `size` (height, width). Without `layered`, it is one translating layer.

        `speed` scales the layers' motion in pixels per frame, and is random by default. A foreground layer's center,
        and a random `speed`, are limited to `max_displacement` pixels per frame.
        """
        random = np.random.default_rng(seed)
        if speed is None:
            speed = random.lognormal(math.log(12), 1.1)
            if speed > max_displacement or random.random() < 0.05:
                speed = random.uniform(0, max_displacement)
        if not layered:
            return cls(size, [layers.sample_translating_layer(random, shots, size, speed)])
        background = layers.sample_background(random, shots, size, speed)
        object_density = min(max(math.sqrt(size[0] * size[1]) / 256, 0.6), 8)
        foreground_count = round(random.uniform(1, 6) * object_density)
        stack = [
            background,
            *(
                layers.sample_foreground(random, shots, size, speed, max_displacement, background)
                for _ in range(foreground_count)
            ),
        ]
        for _ in range(random.integers(3)):
            stack += layers.sample_articulated_figure(random, shots, size, speed, max_displacement, background)
        if random.random() < 0.12:
            stack += [layers.sample_overlay(random, shots, size) for _ in range(random.integers(1, 4))]
        exposure = min(random.uniform(0.2, 0.5), _MAX_BLUR_LENGTH / max(speed, 1))
        has_motion_blur = speed > 4 and random.random() < 0.25
        noise = layers.sample_log_uniform(random, 0.4, 3) if random.random() < 0.3 else 0.0
        return cls(size, stack, exposure if has_motion_blur else 0, noise, int(random.integers(1 << 30)))

    def frame(self, time: float) -> RgbFrame:
        """Render the scene at `time`."""
        return self._render_frame(time)[0]

    def create_example(self, t: float, *, before: bool = True, after: bool = True) -> Example:
        (first, at_first), (second, at_second), (target, at_t) = (self._render_frame(time) for time in (0, 1, t))
        motion = GroundTruthMotion(
            forward=rasterizer.compute_flow(*at_first, at_second.poses),
            backward=rasterizer.compute_flow(*at_second, at_first.poses),
            to_first=rasterizer.compute_flow(*at_t, at_first.poses),
            to_second=rasterizer.compute_flow(*at_t, at_second.poses),
        )
        return Example(
            self.frame(-1) if before else None, first, second, self.frame(2) if after else None, t, target, motion
        )

    def _render_frame(self, time: float) -> tuple[RgbFrame, LayerMap]:
        canvas, layer_map = self._composite_layers(time)
        offsets = [offset for offset in np.linspace(-0.4, 0.4, _BLUR_SAMPLES) * self.exposure if abs(offset) > 1e-9]
        for offset in offsets:
            canvas += self._composite_layers(time + offset)[0]
        noise_seed = self.noise_seed + round(time * 720) * 1_000_003
        return rasterizer.quantize_with_noise(canvas, 1 / (1 + len(offsets)), float(self.noise), noise_seed), layer_map

    def _composite_layers(self, time: float) -> tuple[rasterizer.Float32Array, LayerMap]:
        canvas, layer_ids = np.zeros((3, *self.size), np.float32), np.zeros(self.size, np.uint8)
        poses = np.array(
            [layer.trajectory.compute_pose(time, layer.extent, self.size) for layer in self.layers], rasterizer.POSE
        )
        for index, layer in enumerate(self.layers):
            rasterizer.composite_layer(canvas, layer_ids, index, poses[index], layer.material, layer.texture)
        return canvas, LayerMap(layer_ids, poses)


def sample_generated_example(
    shots: Sequence[Shot], seed: Seed, size: FrameSize, *, max_displacement: float = 192, layered: bool = True
) -> Example:
    random = np.random.default_rng(seed)
    scene = Scene.draw(shots, random, size, max_displacement=max_displacement, layered=layered)
    t = 0.5 if random.random() < 0.5 else random.uniform(0.05, 0.95)
    return scene.create_example(t, before=random.random() > NEIGHBOR_DROPOUT, after=random.random() > NEIGHBOR_DROPOUT)
