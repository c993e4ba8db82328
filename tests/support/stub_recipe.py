"""Synthetic footage, and the recipe of a one-layer network that learns to blend two frames."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from vs_vfi_models.model import Model
from vs_vfi_models.training.footage import Shot
from vs_vfi_models.training.recipe import Mix, Recipe
from vs_vfi_models.weights import load_network


def make_pan_frames(seed=0, count=14, size=(72, 96), speed=1):
    """Return (count, height, width, 3) uint8: a smooth random texture that moves left by `speed` pixels per frame."""
    height, width = size
    coarse = torch.rand(1, 3, height // 8, (width + speed * count) // 8, generator=torch.Generator().manual_seed(seed))
    texture = torch.nn.functional.interpolate(coarse, (height, width + speed * count), mode="bicubic")[0]
    texture = (40 + 170 * texture).clamp(0, 255).byte().permute(1, 2, 0).numpy()
    return np.stack([texture[:, index * speed : index * speed + width] for index in range(count)])


def make_pan_shots(count=3):
    return [Shot(f"pan{seed}", make_pan_frames(seed)) for seed in range(count)]


def build_mixer(settings):
    return torch.nn.Conv2d(6, 3, settings["kernel"], padding="same")


@dataclass(frozen=True)
class Mixer(Model):
    name = "mixer"
    weights: Path
    device: str

    def prepare(self, picture):
        return torch.from_numpy(np.stack(picture.planes)).to(self.device) / 255 - 0.5

    def analyse(self, first, second):
        return torch.cat([first, second])[None]

    def render(self, span, t, out):
        mixed = load_network(self.weights, self.name, build_mixer, self.device)(span.pair)[0]
        for plane, values in zip(out.planes, ((mixed + 0.5) * 255).round().clamp(0, 255).cpu().numpy(), strict=True):
            plane[:] = values


@dataclass(frozen=True)
class MixerRecipe(Recipe):
    name = "mixer"
    size: int = 32
    batch: int = 4
    kernel: int = 1

    def settings(self):
        return {"kernel": self.kernel}

    def network(self, settings):
        return build_mixer(settings)

    def features(self, example):
        return {
            "pair": np.concatenate([example.first, example.second]),
            "target": example.truth,
            "t": np.float32(example.t),
        }

    def losses(self, network, batch, progress):
        error = network(batch["pair"] / 255 - 0.5) - (batch["target"] / 255 - 0.5)
        return {"l1": error.abs().mean(), "_t": batch["t"].mean()}

    def optimiser(self, network):
        return torch.optim.Adam(network.parameters(), 0.05)

    def mix(self, progress):
        return Mix(reach=4)

    def model(self, weights, device):
        return Mixer(weights, device)
