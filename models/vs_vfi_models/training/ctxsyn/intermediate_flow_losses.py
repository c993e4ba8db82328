"""The losses of `IntermediateFlowNet`: each level's distance from the flow labels, and the error of its blend.

Images and labels are at half the flow's resolution. Vectors are in pixels of the flow's resolution.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from vs_vfi_models.ctxsyn.modules.intermediate_flow import LEVELS, LevelOutput
from vs_vfi_models.ctxsyn.ops.sampling import downsample, group_pairs
from vs_vfi_models.resampling import upsample, warp_backward
from vs_vfi_models.training.recipe import Batch
from vs_vfi_models.training.supervision import teacher as flow_teacher

_LEVEL_WEIGHTS = 0.25, 0.3, 0.45  # coarsest first
_BLEND_ERROR_FLOOR = 0.005  # added before the logarithm


def compute_intermediate_flow_losses(
    outputs: Sequence[LevelOutput], batch: Batch, downscale_factor: int, teacher: str
) -> tuple[Tensor, Tensor]:
    """Return the label loss and the blend loss, as scalars.

    `batch` holds CtxSyn's features, with the pairs on the first axis. A generated example is labeled by its exact flow.
    A real one is labeled by the RIFE checkpoint `teacher`, and has no labels if that is empty.
    """
    frames, target = (downsample(batch[name] / 255, downscale_factor) for name in ("frames", "target"))
    t, has_flow = (batch[name].view(-1, 1, 1, 1) for name in ("t", "has_flow"))
    half_frames, half_target = downsample(frames, 2), downsample(target, 2)
    labels = group_pairs(downsample(batch["endpoints"].float() / downscale_factor, downscale_factor))
    teacher_error = None
    if teacher:
        to_first, to_second, image = flow_teacher.run_teacher(teacher, frames[::2], frames[1::2], batch["t"])
        teacher_labels = torch.stack([downsample(to_first, 2), downsample(to_second, 2)], 1)
        labels = torch.where(has_flow[:, None] > 0, labels, teacher_labels)
        teacher_error = (downsample(image, 2) - half_target).abs().mean(1, True)

    label_terms, blend_terms = [], []
    for output, config, weight in zip(outputs, LEVELS, _LEVEL_WEIGHTS, strict=True):
        factor = config.stride // 2
        error = (_blend_warps(half_frames, output, factor, t) - half_target).abs().mean(1, True)
        blend_terms.append((error.mean((1, 2, 3)) + _BLEND_ERROR_FLOOR).log().mean() * weight)
        confidence = has_flow
        if teacher_error is not None:
            errors = downsample(teacher_error, factor), downsample(error.detach(), factor)
            confidence = torch.maximum(flow_teacher.compute_teacher_confidence(*errors), has_flow)
        level_labels = downsample(labels.flatten(0, 1), factor)
        residuals = output.vectors[:, :, : level_labels.shape[2], : level_labels.shape[3]] - level_labels
        first, second = group_pairs(residuals).unbind(1)
        # The teacher's trajectories are linear, so only its velocity is a label, and not its quadratic offset.
        distances = _compute_charbonnier(second - first) + has_flow * _compute_charbonnier(torch.lerp(first, second, t))
        label_terms.append(flow_teacher.compute_distillation_loss(distances, confidence) * weight)
    return torch.stack(label_terms).sum(), torch.stack(blend_terms).sum()


def _blend_warps(images: Tensor, output: LevelOutput, factor: int, t: Tensor) -> Tensor:
    """Interpolate `images` with a level's output, which has one cell for `factor` of their pixels, and padding."""
    height, width = images.shape[2:]
    vectors, logit = (upsample(tensor, factor)[:, :, :height, :width] for tensor in output)
    first, second = group_pairs(warp_backward(images, vectors[:, :, None] / 2).squeeze(2)).unbind(1)
    return torch.lerp(first, second, (logit + t.logit()).sigmoid())


def _compute_charbonnier(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(1, keepdim=True) + 0.25).sqrt()
