"""The `nn.Module` that holds all of CtxSyn's parameters."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from vs_vfi_models.ctxsyn.modules.flow import FlowField, FlowNet, StageOutput
from vs_vfi_models.ctxsyn.modules.intermediate_flow import LEVELS, IntermediateFlowNet, LevelOutput
from vs_vfi_models.ctxsyn.modules.normalization import compute_joint_moments
from vs_vfi_models.ctxsyn.modules.synthesis import ContextExtractor, SynthesisInput, SynthesisNet, SynthesisOutput
from vs_vfi_models.ctxsyn.modules.trajectories import AccelerationNet, DenseTrajectories, splat_flow
from vs_vfi_models.ctxsyn.ops.reference import ReferenceOps
from vs_vfi_models.ctxsyn.priors.motion_priors import Region
from vs_vfi_models.resampling import upsample
from vs_vfi_models.weights import Settings


class NetworkOutput(NamedTuple):
    """The intermediate and final results that the training losses read."""

    stage_outputs: list[StageOutput]
    flow: FlowField
    synthesis: SynthesisOutput
    intermediate_flows: list[LevelOutput]  # coarsest first; empty without `IntermediateFlowNet`


class CtxSynNetwork(nn.Module):
    """Attribute names are keys in weights files: renaming one requires an entry in `weights_migration`."""

    def __init__(self, widths: Sequence[int], context: bool, intermediate_flow: bool = False) -> None:
        super().__init__()
        self.flow = FlowNet()
        self.acceleration_net = AccelerationNet()
        self.context = ContextExtractor() if context else None
        self.synthesis = SynthesisNet(widths, context, intermediate_flow)
        self.intermediate_flow = IntermediateFlowNet() if intermediate_flow else None

    @classmethod
    def from_config(cls, settings: Settings) -> Self:
        return cls(settings["widths"], settings["context"], settings.get("intermediate_flow", False))

    def forward(
        self, frames: Tensor, proposals: Tensor, accelerations: Tensor, block_vectors: Tensor, t: Tensor, region: Region
    ) -> NetworkOutput:
        """Run all stages untiled, for training. Inference calls the submodules, to share the flow between frames.

        Args:
            frames: (2 * pairs, 3, height, width) RGB in [0, 1].
            proposals: From `compute_flow_proposals`, concatenated over the pairs.
            accelerations, block_vectors: From `compute_motion_priors`, concatenated over the pairs.
            t: (pairs,), the time of each output frame.
            region: Gives the downscale factor of the flow.
        """
        downsampled = region.downsample(frames)
        ops, moments, times = ReferenceOps(), compute_joint_moments(downsampled), compute_frame_times(t)
        flow, stage_outputs = self.flow(ops, downsampled, moments, proposals)
        trajectories = self.compute_trajectories(ops, flow, accelerations, block_vectors, times)
        pair = SynthesisInput(frames, moments, region.downscale_factor)
        trajectories, intermediate_flows = self.refine_trajectories(pair, region, trajectories, times)
        outputs = self.synthesis(ops, self.context, pair, trajectories, times)
        return NetworkOutput(stage_outputs, flow, SynthesisOutput(*map(region.crop, outputs)), intermediate_flows)

    def compute_trajectories(
        self, ops: ReferenceOps, flow: FlowField, accelerations: Tensor, block_vectors: Tensor, times: Tensor
    ) -> DenseTrajectories:
        return splat_flow(ops, flow, self.acceleration_net(flow, accelerations, times), times, block_vectors)

    def refine_trajectories(
        self, pair: SynthesisInput, region: Region, trajectories: DenseTrajectories, times: Tensor
    ) -> tuple[DenseTrajectories, list[LevelOutput]]:
        """Replace the block matching trajectory with the intermediate flow, if the network has that stage.

        Outside training, `trajectories.vectors` is overwritten, to save memory.
        """
        if self.intermediate_flow is None:
            return trajectories, []
        frames, vectors, density = region.downsample(pair.frames[:, :3]), trajectories.vectors, trajectories.density
        outputs, hidden_state = self.intermediate_flow(frames, pair.moments, vectors, density[:, :1], times)
        vectors, (height, width) = vectors.clone() if self.training else vectors, region.size
        vectors[:, :, -1] = upsample(outputs[-1].vectors, LEVELS[-1].stride)[:, :, :height, :width]
        return DenseTrajectories(vectors, density, hidden_state), outputs


def compute_frame_times(t: Tensor) -> Tensor:
    """Return (2 * pairs, 1, 1, 1): the temporal distance from each source frame to the output frame at `t`."""
    return torch.stack([t, 1 - t], 1).view(-1, 1, 1, 1)
