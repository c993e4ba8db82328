"""Flow labels for real footage, from a RIFE checkpoint that the user names."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from vs_vfi_models.ctxsyn.ops.sampling import box_filter
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.rife.checkpoint import load_ifnet
from vs_vfi_models.rife.network import IFNet, warp_at_taps
from vs_vfi_models.tensors import get_inference_dtype

_FLOW_ERROR_FLOOR = 2.0  # added before the logarithm, so that the teacher's own subpixel errors have little weight


class TeacherOutput(NamedTuple):
    to_first: Tensor  # (batch, 2, height, width): the flow from time t, in pixels
    to_second: Tensor
    image: Tensor  # (batch, 3, height, width): the interpolated frame


def load_teacher(checkpoint_path: str, device: torch.device) -> IFNet:
    """Return the shared network of a RIFE checkpoint."""
    return load_ifnet(Path(checkpoint_path).expanduser(), str(device), get_inference_dtype(str(device)))


def check_teacher_fields(model_name: str, teacher: str, teacher_weight: float) -> None:
    """Raise InvalidArgumentError if only one of the two recipe fields is set."""
    if bool(teacher) != bool(teacher_weight):
        raise InvalidArgumentError(
            f"{model_name}: teacher={teacher!r} conflicts with teacher_weight={teacher_weight}. "
            "Set teacher to a RIFE checkpoint and teacher_weight above 0, or set neither."
        )


@torch.compiler.disable  # type: ignore[untyped-decorator]
@torch.no_grad()
def run_teacher(checkpoint_path: str, first: Tensor, second: Tensor, t: Tensor) -> TeacherOutput:
    """Interpolate (batch, 3, height, width) RGB frames with values from 0 to 1, at the times `t`, (batch,)."""
    network, (height, width) = load_teacher(checkpoint_path, first.device), first.shape[2:]
    padded_outputs = network(network.encode(first), network.encode(second), t)
    # float16 can overflow on unusual input, and one NaN would drop the whole step.
    flow, first_weight = (output[:, :, :height, :width].nan_to_num(0, 0, 0) for output in padded_outputs)
    to_first, to_second = flow.chunk(2, 1)
    image = torch.lerp(warp_at_taps(second, to_second), warp_at_taps(first, to_first), first_weight)
    return TeacherOutput(to_first, to_second, image)


@torch.no_grad()
def compute_teacher_confidence(teacher_error: Tensor, student_error: Tensor) -> Tensor:
    """Return 1 where the teacher's local error is at most the student's, falling to 0 at 1.5 times the student's.

    The errors are mean absolute differences from the ground truth, (batch, 1, rows, columns).
    """
    ratio = box_filter(teacher_error, 3) / (box_filter(student_error, 3) + 1e-3)
    return (3 - 2 * ratio).clamp(0, 1)


def compute_distillation_loss(distances: Tensor, confidence: Tensor) -> Tensor:
    """Return the scalar term for `distances` from the flow labels. Both arguments are (batch, 1, rows, columns)."""
    return ((distances * confidence).mean((1, 2, 3)) + _FLOW_ERROR_FLOOR).log().mean()
