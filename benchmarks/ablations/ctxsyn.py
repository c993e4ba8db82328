"""Table 2 of the CtxSyn paper: synthesis with and without context maps, against blending along the same flow.

python -m benchmarks.ablations.ctxsyn MIDDLEBURY_DIRECTORY [--weights PATH] [--without-context PATH]
"""

from copy import deepcopy
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path

import typer
from torch import Tensor, nn

from benchmarks.harness.datasets import load_middlebury
from benchmarks.harness.methods import wrap_model
from benchmarks.harness.runner import BenchmarkRunner
from vs_vfi_models.ctxsyn import CtxSyn
from vs_vfi_models.ctxsyn.modules.synthesis import SynthesisInput, select_source_vectors, upsample_flow
from vs_vfi_models.ctxsyn.modules.trajectories import DenseTrajectories
from vs_vfi_models.ctxsyn.network import CtxSynNetwork
from vs_vfi_models.resampling import upsample, warp_backward


class BlendingSynthesis(nn.Module):
    """Replaces `SynthesisNet` with a weighted mean of the two warped frames.

    Forward blending warps both frames along frame 0's flow, and weights them by time. Bidirectional blending warps
    each frame along its own flow, and also weights it by the coverage of its forward warp.
    """

    def __init__(self, bidirectional: bool) -> None:
        super().__init__()
        self.bidirectional = bidirectional

    def forward(
        self, _ops: object, _context: object, pair: SynthesisInput, trajectories: DenseTrajectories, times: Tensor
    ) -> tuple[Tensor]:
        vectors, weights = trajectories.vectors[:, :, :1], 1 - times
        if self.bidirectional:
            coverage = upsample(trajectories.density[:, :1], pair.downscale_factor).clamp(1e-3, 1)
            vectors, weights = select_source_vectors(trajectories.vectors), weights * coverage
        warps = warp_backward(pair.frames, upsample_flow(vectors, pair.downscale_factor), "bicubic").squeeze(2)
        return ((warps * weights).sum(0, keepdim=True) / weights.sum(0, keepdim=True),)


@dataclass(frozen=True, kw_only=True)
class BlendingCtxSyn(CtxSyn):
    bidirectional: bool

    def _load_network(self, device: str) -> CtxSynNetwork:
        return _replace_synthesis(super()._load_network(device), self.bidirectional)


@cache
def _replace_synthesis(network: CtxSynNetwork, bidirectional: bool) -> CtxSynNetwork:
    network = deepcopy(network)  # the original is shared
    network.set_submodule("synthesis", BlendingSynthesis(bidirectional))
    return network


def main(directory: Path, weights: Path | None = None, without_context: Path | None = None) -> None:
    """Score the Middlebury triplets in DIRECTORY. --without-context takes weights trained with context=False."""
    models = {"with context": CtxSyn(weights=weights)}
    if without_context:
        models["without context"] = CtxSyn(weights=without_context)
    models["bidirectional blending"] = BlendingCtxSyn(weights=weights, bidirectional=True)
    models["forward blending"] = BlendingCtxSyn(weights=weights, bidirectional=False)
    runner = BenchmarkRunner({name: wrap_model(model) for name, model in models.items()}, Fraction(2))
    print(runner.measure_quality(load_middlebury(directory, "*"), with_ssim=True), end="")


if __name__ == "__main__":
    typer.run(main)
