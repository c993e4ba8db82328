"""Muon (Jordan et al., 2024): Nesterov momentum, orthogonalized. In short runs it converges faster than Adam."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from vs_vfi_models.tensors import has_bfloat16

ADAMW_BETAS = 0.9, 0.99
_MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315
_NEWTON_SCHULZ_STEPS = 5  # brings the singular values close to 1
_ADAM_UPDATE_RMS = 0.2


def create_muon_with_adamw(
    network: nn.Module, convolution_weights: set[Tensor], learning_rate: float, weight_decay: float
) -> list[torch.optim.Optimizer]:
    """Return Muon for `convolution_weights`, and AdamW without weight decay for the other trainable parameters."""
    trainable = [weight for weight in network.parameters() if weight.requires_grad]
    muon_weights = [weight for weight in trainable if weight in convolution_weights]
    adamw_weights = [weight for weight in trainable if weight not in convolution_weights]
    return [
        Muon(muon_weights, learning_rate, weight_decay),
        torch.optim.AdamW(adamw_weights, learning_rate, ADAMW_BETAS, weight_decay=0.0, fused=True),
    ]


class Muon(torch.optim.Optimizer):
    """Muon for convolution weights, each treated as a matrix with one row per output channel.

    `torch.optim.Muon` accepts only 2D parameters and processes them one at a time. Here they are zero-padded to one
    shape and orthogonalized as a batch.
    """

    def __init__(self, weights: Iterable[Tensor], learning_rate: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": learning_rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        if closure is not None:
            raise ValueError("Muon.step does not support a closure. Compute the gradients before the call.")
        for group in self.param_groups:
            weights: list[Tensor] = group["params"]
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
            momenta = [self.state[weight]["momentum"] for weight in weights]
            gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
            # The foreach operations launch one kernel for all tensors, as torch's own optimizers do.
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            updates = list(torch._foreach_lerp(gradients, momenta, _MOMENTUM))
            _orthogonalize(updates)
            # Match the RMS of a typical Adam update, so that one learning rate serves both optimizers.
            scales = [_ADAM_UPDATE_RMS * max(len(weight), weight[0].numel()) ** 0.5 for weight in weights]
            torch._foreach_mul_(updates, scales)
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, updates, alpha=-group["lr"])


def _orthogonalize(updates: list[Tensor]) -> None:
    """Apply the Newton-Schulz iteration in place to tensors of shape (output_channels, ...)."""
    shapes = [(len(update), update.numel() // len(update)) for update in updates]
    dtype = torch.bfloat16 if has_bfloat16(updates[0].device) else torch.float32
    padded = updates[0].new_zeros(len(updates), *map(max, zip(*shapes, strict=True)), dtype=dtype)
    views = [
        matrix[:row_count, :column_count].view(update.shape)
        for matrix, update, (row_count, column_count) in zip(padded, updates, shapes, strict=True)
    ]
    torch._foreach_copy_(views, updates)
    result = padded / (torch.linalg.vector_norm(padded, dim=(1, 2), keepdim=True) + 1e-20)
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), result, beta=a)
    padded.copy_(result)
    torch._foreach_copy_(updates, views)
