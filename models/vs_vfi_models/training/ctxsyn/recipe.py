"""The training recipe of CtxSyn: end to end, with an image loss, and flow losses on generated scenes."""

from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vs_vfi_kernels.motion.block_matching import CELL_SIZE
from vs_vfi_models.ctxsyn import CtxSyn
from vs_vfi_models.ctxsyn.modules.layers import Head
from vs_vfi_models.ctxsyn.network import CtxSynNetwork, NetworkOutput
from vs_vfi_models.ctxsyn.ops.sampling import SIZE_MULTIPLE
from vs_vfi_models.ctxsyn.priors import motion_priors
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.model import Model, Neighbor, Span
from vs_vfi_models.motion.letterbox import ActiveArea
from vs_vfi_models.motion.pyramid import build_pyramid
from vs_vfi_models.tensors import has_bfloat16
from vs_vfi_models.training.ctxsyn.intermediate_flow_losses import compute_intermediate_flow_losses
from vs_vfi_models.training.ctxsyn.losses import LOSSES, load_vgg, rmse_loss
from vs_vfi_models.training.example import Example
from vs_vfi_models.training.muon import ADAMW_BETAS, create_muon_with_adamw
from vs_vfi_models.training.recipe import Batch, Features, Mix, Progress
from vs_vfi_models.training.supervision import teacher as flow_teacher
from vs_vfi_models.training.supervision.perceptual import PerceptualRecipe
from vs_vfi_models.training.widening import is_wider
from vs_vfi_models.weights import Settings, download_state_dict, read_state_dict, shipped_weights

RESNET_REPOSITORY = "timm/resnet18.a1_in1k"
OPTIMIZERS = "muon", "adamw", "adamax"
_PRIOR_NAMES = "proposals", "accelerations", "block_vectors"
_MIN_ERROR = 0.002  # added before the logarithm: about half an 8-bit level


@dataclass(frozen=True)
class CtxSynRecipe(PerceptualRecipe[CtxSynNetwork]):
    name: ClassVar[str] = "ctxsyn"

    average_decay: float = 0.998
    widths: tuple[int, int, int] = (32, 64, 64)  # of the GridNet's rows
    context: bool = True
    loss: str = "l2+l1"  # names of `LOSSES`, joined by "+"
    method: str = "muon"
    learning_rate: float = 6e-4
    flow_weight: float = 1.0  # at the start
    real_share: float = 0.6  # the final fraction of real examples
    half_share: float = 0.3  # the fraction of steps that run at scale=0.5, as large frames do
    _: KW_ONLY
    half_size: int = 0  # `size` in those steps; 0 keeps it
    half_batch: int = 0  # `batch` in those steps; 0 keeps it
    initial_real_ratio: float = 1 / 3  # the initial fraction of real examples, relative to `real_share`
    max_displacement: float = 96.0  # in generated scenes, in pixels per frame
    synthesis_only: bool = False  # freezes everything but `SynthesisNet`
    intermediate_flow: bool = False  # adds `IntermediateFlowNet`
    teacher: str = ""  # the path of a RIFE checkpoint, which labels real examples for that network
    label_weight: float = 1.3  # of that network's distance from the labels, at the start
    blend_weight: float = 0.6  # of the error of that network's blend, at the start
    auxiliary_decay: float = 0.8  # the fraction by which those two and `flow_weight` fall over the run

    def __post_init__(self) -> None:
        super().__post_init__()
        if not set(self.loss.split("+")) <= set(LOSSES):
            raise InvalidArgumentError(
                f'ctxsyn: loss={self.loss!r} is unknown. Use {", ".join(LOSSES)}, or several joined by "+".'
            )
        if self.method not in OPTIMIZERS:
            raise InvalidArgumentError(f"ctxsyn: method={self.method!r} is unknown. Use {', '.join(OPTIMIZERS)}.")
        for name, size in (("size", self.size), ("half_size", self.half_size or self.size)):
            if size < 32 or size % SIZE_MULTIPLE:
                raise InvalidArgumentError(
                    f"ctxsyn: {name}={size} is invalid. Use a multiple of {SIZE_MULTIPLE}, at least 32."
                )
        for name in ("half_share", "real_share", "initial_real_ratio", "auxiliary_decay"):
            if not 0 <= (value := getattr(self, name)) <= 1:
                raise InvalidArgumentError(f"ctxsyn: {name}={value} is out of range. Use a fraction from 0 to 1.")
        self._check_non_negative("flow_weight", "half_batch", "max_displacement", "label_weight", "blend_weight")
        if self.teacher and (not self.intermediate_flow or self.synthesis_only):
            raise InvalidArgumentError(
                f"ctxsyn: teacher={self.teacher!r} trains only the intermediate flow network. "
                "Set intermediate_flow=true and synthesis_only=false, or remove teacher."
            )
        if len(self.widths) != 3 or min(self.widths) < 1:
            raise InvalidArgumentError(
                f"ctxsyn: widths={self.widths} is invalid. Pass three widths, such as (32, 64, 96)."
            )

    def settings(self) -> Settings:
        settings = {"widths": list(self.widths), "context": self.context}
        # Omitted if false, so that the identity in a checkpoint without the setting still matches.
        return settings | {"intermediate_flow": True} if self.intermediate_flow else settings

    def network(self, settings: Settings) -> CtxSynNetwork:
        network = CtxSynNetwork.from_config(settings)
        if network.context is not None:
            network.context.resnet.load_state_dict(_load_resnet_layer())
        if self.synthesis_only:
            network.requires_grad_(False).synthesis.requires_grad_(True)
        return network

    def can_widen(self, name: str, initial_value: Any, value: Any) -> bool:
        if name == "intermediate_flow":
            return not initial_value
        return name == "widths" and is_wider(value, initial_value)

    def prepare_fine_tuning(self, network: CtxSynNetwork) -> None:
        if self.intermediate_flow and network.intermediate_flow is None:
            raise InvalidArgumentError(
                "ctxsyn: intermediate_flow=True, but start_from has no such network. "
                'Add it with Run(widen_to={"intermediate_flow": True}).'
            )

    def load_pretrained_networks(self) -> None:
        super().load_pretrained_networks()
        if "vgg" in self.loss.split("+"):
            load_vgg(torch.device("cpu"))
        if self.teacher:
            flow_teacher.load_teacher(self.teacher, torch.device("cpu"))

    def get_variants(self) -> list[tuple[Self, float]]:
        """The steps at scale=1 and those at scale=0.5. Each has a `half_share` of 0 or 1."""
        half_scale = replace(self, half_share=1, size=self.half_size or self.size, batch=self.half_batch or self.batch)
        variants = (replace(self, half_share=0), 1 - self.half_share), (half_scale, self.half_share)
        return [(variant, probability) for variant, probability in variants if probability]

    @property
    def _downscale_factor(self) -> int:
        return 2 if self.half_share == 1 else 1

    def features(self, example: Example) -> Features:
        """The first axis of each array has length 2 (one entry per input frame) or 1 (one per pair)."""
        flows = np.zeros((2, 2, *example.truth.shape[1:]), np.float16)
        endpoints = flows[:, :, ::2, ::2].copy()
        if motion := example.motion:
            flows[:] = motion.forward, motion.backward
            endpoints[:] = motion.to_first[:, ::2, ::2], motion.to_second[:, ::2, ::2]
        features: Features = {
            "frames": np.stack([example.first, example.second]),
            "flows": flows,
            "endpoints": endpoints,
            "target": example.truth[None],
            "t": np.float32(example.t)[None],
            "has_flow": np.float32(bool(motion))[None],
        }
        return features | _compute_priors(example, self._downscale_factor)

    def losses(self, network: CtxSynNetwork, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        batch = {name: values.flatten(0, 1) for name, values in batch.items()}
        dtype = torch.bfloat16 if has_bfloat16(batch["t"].device) else torch.float32
        weights = {name: weight.to(dtype) for name, weight in network.named_parameters()}
        downscale_factor = self._downscale_factor
        region = motion_priors.Region(ActiveArea(0, 0, *batch["target"].shape[2:]), downscale_factor)
        priors = (batch[name] for name in _PRIOR_NAMES)
        inputs = batch["frames"] / 255, *priors, batch["t"], region
        output: NetworkOutput = torch.func.functional_call(network, weights, inputs, tie_weights=False)
        image, target, has_flow = output.synthesis.picture, batch["target"] / 255, batch["has_flow"]

        # With logarithms, as in PSNR, easy and hard examples weigh the same.
        names = self.loss.split("+")
        terms = {name: (LOSSES[name](image, target) + _MIN_ERROR).log().mean() / len(names) for name in names}
        if self.lpips_weight:
            terms["lpips"] = self.compute_lpips_loss(image, target)
        decay = 1 - self.auxiliary_decay * progress
        if output.intermediate_flows and not self.synthesis_only:
            label_loss, blend_loss = compute_intermediate_flow_losses(
                output.intermediate_flows, batch, downscale_factor, self.teacher
            )
            terms["label"] = label_loss * (self.label_weight * decay)
            terms["blend"] = blend_loss * (self.blend_weight * decay)
        flow_weights = has_flow * (self.flow_weight * decay / len(has_flow))
        flow_errors = _compute_flow_errors(output, region.downsample(batch["flows"].float() / downscale_factor))
        trajectory_errors = _compute_trajectory_errors(output, batch["endpoints"].float())
        terms["flow"] = (flow_errors.log().mean(0) * flow_weights).sum()
        terms["trajectory"] = (trajectory_errors.log() * flow_weights).sum() / 4
        with torch.no_grad():
            psnr = -20 * (rmse_loss(image, target) + 1e-3).log10()
            for name, mask in (("_generated_db", has_flow), ("_real_db", 1 - has_flow)):
                # With no example of this kind in the batch, the result is the batch's mean.
                terms[name] = ((psnr * mask).sum() + psnr.mean() * 1e-3) / (mask.sum() + 1e-3)
        return terms

    def optimiser(self, network: CtxSynNetwork) -> list[torch.optim.Optimizer]:
        trainable = [weight for weight in network.parameters() if weight.requires_grad]
        if self.method == "adamax":
            return [torch.optim.Adamax(trainable, self.learning_rate)]
        if self.method == "adamw":
            return [torch.optim.AdamW(trainable, self.learning_rate, ADAMW_BETAS, fused=True)]
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d) and not isinstance(layer, Head)]
        return create_muon_with_adamw(network, {layer.weight for layer in layers}, self.learning_rate, weight_decay=0.1)

    def model(self, weights: Path, device: str) -> Model[Any, Any]:
        return CtxSyn(weights=weights, device=device)

    def mix(self, progress: float) -> Mix:
        real = self.real_share * (self.initial_real_ratio + (1 - self.initial_real_ratio) * progress)
        return Mix(real=real, layered=1 - real, reach=self.max_displacement)

    def rate(self, progress: float) -> float:
        """A linear warm-up over 2% of the run, a plateau, and linear decay over the last 70%."""
        return min(0.02 + progress / 0.02, 1.0, 0.01 + (1 - progress) / 0.7)


def _compute_priors(example: Example, downscale_factor: int) -> Features:
    first, second, before, after = (
        build_pyramid(picture, CELL_SIZE * downscale_factor) if picture else None for picture in example.to_pictures()
    )
    assert first is not None and second is not None  # noqa: PT018
    searches = motion_priors.search_two_scales(first, second)
    region = motion_priors.Region(ActiveArea(0, 0, *example.truth.shape[1:]), downscale_factor)
    earlier = Neighbor(motion_priors.search_two_scales(before, first)) if before else None
    later = Neighbor(motion_priors.search_two_scales(second, after)) if after else None
    span = Span(first, second, searches, earlier, later)
    priors = (
        motion_priors.compute_flow_proposals(first, second, searches, region),
        *motion_priors.compute_motion_priors(span, example.t, region),
    )
    return {name: planes.numpy() for name, planes in zip(_PRIOR_NAMES, priors, strict=True)}


def _robust_epe(vectors: Tensor, target: Tensor) -> Tensor:
    """Return the smoothed square root of the endpoint error (EPE), so that occluded pixels do not dominate."""
    return ((vectors - target).square().sum(1) + 0.0025) ** 0.25


def _average_per_pair(errors: Tensor) -> Tensor:
    return errors.reshape(len(errors) // 2, -1).mean(1)


def _compute_flow_errors(output: NetworkOutput, target: Tensor) -> Tensor:
    """Return (4, pair_count): each stage's error, mixed with its candidates' expected error, then the final one."""
    errors = []
    for candidates, probabilities, flow in output.stage_outputs:
        stage_target = F.avg_pool2d(target, target.shape[2] // flow.shape[2])
        errors.append(
            torch.lerp(
                _robust_epe(flow, stage_target),
                (_robust_epe(candidates, stage_target[:, :, None]) * probabilities).sum(1),
                0.3,
            )
        )
    return torch.stack([_average_per_pair(error) for error in (*errors, _robust_epe(output.flow.vectors, target))])


def _compute_trajectory_errors(output: NetworkOutput, target: Tensor) -> Tensor:
    """Return (pair_count,): the error of the refined trajectories, weighted by their blend weights."""
    _, vectors, weights = output.synthesis
    errors = _robust_epe(vectors[..., ::2, ::2], target[:, :, None])
    return 2 * _average_per_pair((errors * weights.detach()[..., ::2, ::2].reshape_as(errors)).sum(1))


def _load_resnet_layer() -> dict[str, Tensor]:
    """Return ResNet-18's `conv1` with its batch norm folded in. The shipped weights contain it."""
    if (shipped := shipped_weights("ctxsyn")).is_file():
        stored = read_state_dict(shipped, "ctxsyn")
        return {name: stored[f"context.resnet.{name}"] for name in ("weight", "bias")}
    stored = download_state_dict(RESNET_REPOSITORY)
    gain = stored["bn1.weight"] / (stored["bn1.running_var"] + 1e-5).sqrt()
    bias = stored["bn1.bias"] - stored["bn1.running_mean"] * gain
    return {"weight": stored["conv1.weight"] * gain.view(-1, 1, 1, 1), "bias": bias}
