"""The PSNR of a trained IM-Net with one of its inputs or outputs disabled.

python -m benchmarks.ablations.imnet DIRECTORY [--weights PATH]
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path

import torch
import typer
from torch import Tensor

from benchmarks.harness.datasets import load_videos
from benchmarks.harness.methods import wrap_model
from benchmarks.harness.runner import BenchmarkRunner
from vs_vfi import IMNet
from vs_vfi_kernels.motion.candidate_features import MERGED
from vs_vfi_models.imnet.network import IMNetNetwork, Logits
from vs_vfi_models.weights import prepare_for_inference, read_network, shipped_weights

ABLATED_FIELDS = ("features", "pictures", *Logits._fields)  # of `NetworkInputs`, then of `Logits`


class AblatedNetwork(IMNetNetwork):
    """Replaces the input `ablated_field` by its spatial mean, or the output of that name by neutral logits."""

    ablated_field: str

    def extract_features(self, pictures: Tensor) -> list[tuple[Tensor, Tensor]]:
        if self.ablated_field == "pictures":
            pictures = pictures.mean((2, 3), keepdim=True).expand_as(pictures)
        return super().extract_features(pictures)

    def forward(self, cost_features: Tensor, image_features: list[tuple[Tensor, Tensor]]) -> Logits:
        field = self.ablated_field
        if field == "features":
            cost_features = cost_features.mean((1, 2), keepdim=True).expand_as(cost_features)
        logits = super().forward(cost_features, image_features)
        if field not in Logits._fields:
            return logits
        neutral = torch.zeros_like(getattr(logits, field))
        if field == "candidates":
            neutral[..., MERGED] = 100  # selects the block search's vector
        return logits._replace(**{field: neutral})


@dataclass(frozen=True, kw_only=True)
class AblatedIMNet(IMNet):
    ablated_field: str

    def _load_network(self, device: str) -> IMNetNetwork:
        return _load_ablated_network(
            Path(self.weights or shipped_weights(self.name, self.fidelity)), self.ablated_field, device
        )


@cache
def _load_ablated_network(path: Path, ablated_field: str, device: str) -> AblatedNetwork:
    network = read_network(path, IMNet.name, lambda settings: AblatedNetwork(**settings))
    network.ablated_field = ablated_field
    return prepare_for_inference(network, device)


def main(directory: Path, weights: Path | None = None) -> None:
    """Print luma PSNR on the videos in DIRECTORY for the complete network, and without each input and output."""
    models = {"complete": IMNet(weights=weights)}
    models |= {f"no {field}": AblatedIMNet(weights=weights, ablated_field=field) for field in ABLATED_FIELDS}
    runner = BenchmarkRunner({name: wrap_model(model) for name, model in models.items()}, Fraction(2))
    print(runner.measure_quality(load_videos(directory, "*", 2), with_ssim=False), end="")


if __name__ == "__main__":
    typer.run(main)
