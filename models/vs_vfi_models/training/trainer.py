"""One optimization step, and the state that it changes: the network, its optimizers and its EMA."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.swa_utils import get_ema_multi_avg_fn

from vs_vfi_models.training.cuda_graph import CapturedStep, StepOutput
from vs_vfi_models.training.recipe import Batch, Progress, Recipe
from vs_vfi_models.weights import StateDict, move_to_device

type LossFunction = Callable[[Any, Batch, Progress], dict[str, torch.Tensor]]


class Trainer:
    """Nothing in a step synchronizes with the device, so the host can queue work ahead of a GPU."""

    def __init__(
        self, recipe: Recipe[Any], network: torch.nn.Module, device: torch.device, log: Callable[[str], None] = print
    ) -> None:
        self.step_count = 0
        self._recipe, self._device, self._log = recipe, device, log
        self._loss_functions = [
            _compile_losses(variant.losses) if recipe.compile else variant.losses
            for variant, _ in recipe.get_variants()
        ]
        self._uses_graphs = recipe.cuda_graph and device.type == "cuda"
        self._captured_steps: dict[int, CapturedStep] = {}  # by variant index
        self._network = move_to_device(network, device).train()
        optimizers = recipe.optimiser(network)
        self._optimizers = [optimizers] if isinstance(optimizers, Optimizer) else list(optimizers)
        self._peak_learning_rates = [float(group["lr"]) for group in self._get_parameter_groups()]
        self._weights = {name: weight.detach() for name, weight in network.named_parameters(remove_duplicate=False)}
        # Not an AveragedModel: each of its updates copies a counter to the device, which synchronizes.
        self._ema_weights = {name: weight.clone() for name, weight in self._weights.items()}

    @property
    def optimizer_names(self) -> list[str]:
        return [type(optimizer).__name__ for optimizer in self._optimizers]

    @property
    def optimized_count(self) -> int:
        return sum(len(group["params"]) for group in self._get_parameter_groups())

    def step(self, batch: Batch, progress: float, variant_index: int = 0) -> dict[str, torch.Tensor]:
        """Train on a `batch` of the recipe's variant at `variant_index`.

        Return the loss, its terms, the gradient norm and whether the gradient was dropped.
        """
        for group, peak in zip(self._get_parameter_groups(), self._peak_learning_rates, strict=True):
            group["lr"] = peak * self._recipe.rate(progress)
        metrics, gradients = self._run_passes(variant_index, batch, progress)
        for weight, gradient in zip(self._network.parameters(), gradients, strict=True):
            weight.grad = gradient  # each graph has its own gradient tensors
        for optimizer in self._optimizers:
            optimizer.step()
        self.step_count += 1
        decay = min(self._recipe.average_decay, self.step_count / (self.step_count + 9))  # with a warm-up
        get_ema_multi_avg_fn(decay)(list(self._ema_weights.values()), list(self._weights.values()), self.step_count)
        return metrics

    def get_ema_state_dict(self) -> StateDict:
        """Return the network's state dict, with the EMA in place of each parameter."""
        return {**self._network.state_dict(), **self._ema_weights}

    def state_dict(self) -> dict[str, Any]:
        """The keys are stored in checkpoints. Optimizer state is indexed by parameter, through all optimizers."""
        optimizer_state = {
            indices[index]: state
            for optimizer, indices in self._enumerate_parameters()
            for index, state in optimizer.state_dict()["state"].items()
        }
        return {
            "steps": self.step_count,
            "network": self._network.state_dict(),
            "average": self._ema_weights,
            "optimiser": optimizer_state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore `state_dict()`. The optimizers keep the recipe's hyperparameters, which may have changed."""
        self.step_count = state["steps"]
        self._network.load_state_dict(state["network"])
        for optimizer, indices in self._enumerate_parameters():
            stored = {index - indices.start: value for index, value in state["optimiser"].items() if index in indices}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": stored})
        for name, weight in self._ema_weights.items():
            weight.copy_(state["average"][name])

    def _run_passes(self, variant_index: int, batch: Batch, progress: float) -> StepOutput:
        """Replay the variant's graph, which is captured at its first step, or else run the passes directly."""
        compute = partial(self._compute_gradients, self._loss_functions[variant_index])
        if self._uses_graphs and variant_index not in self._captured_steps:
            try:
                self._captured_steps[variant_index] = CapturedStep(compute, batch, self._device)
            except RuntimeError as error:
                self._uses_graphs = False
                self._captured_steps.clear()
                reason = str(error).partition("\n")[0]
                self._log(f"CUDA graph capture failed ({reason}). Training continues without it, more slowly.")
        if self._uses_graphs:
            return self._captured_steps[variant_index].replay(batch, progress)
        return compute(batch, torch.full((), progress, device=self._device) if self._recipe.compile else progress)

    def _compute_gradients(self, compute_losses: LossFunction, batch: Batch, progress: Progress) -> StepOutput:
        """Run the forward pass, the backward pass and gradient clipping."""
        terms = compute_losses(self._network, batch, progress)
        loss = torch.stack([term.float() for name, term in terms.items() if not name.startswith("_")]).sum()
        self._network.zero_grad()
        loss.backward()
        gradient_norm = self._clip_gradients()
        metrics = {"loss": loss, **terms, "gradient": gradient_norm, "dropped": ~gradient_norm.isfinite()}
        gradients = [weight.grad for weight in self._network.parameters()]
        return StepOutput({name: value.detach() for name, value in metrics.items()}, gradients)

    def _get_parameter_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self._optimizers for group in optimizer.param_groups]

    def _enumerate_parameters(self) -> Iterator[tuple[Optimizer, range]]:
        """Yield each optimizer with the indices of its parameters."""
        start = 0
        for optimizer in self._optimizers:
            stop = start + sum(len(group["params"]) for group in optimizer.param_groups)
            yield optimizer, range(start, stop)
            start = stop

    def _clip_gradients(self) -> torch.Tensor:
        """Clip to `gradient_limit` and return the norm before clipping.

        A non-finite norm zeroes every gradient, because skipping the step would require a synchronization.
        """
        gradients = [weight.grad for weight in self._network.parameters() if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients)
        torch.nn.utils.clip_grads_with_norm_(self._network.parameters(), self._recipe.gradient_limit, norm)
        for gradient in gradients:
            gradient.nan_to_num_(0, 0, 0)  # after scaling by a non-finite norm, each element is 0 or NaN
        return norm


def _compile_losses(compute_losses: LossFunction) -> LossFunction:
    from torch._inductor import lowering

    # Inductor's `pointwise_cat` wraps indices in `Identity`, which SymPy's Min and Max are suspected not to compare.
    # The wrapper only keeps an index within 32 bits. This replaces it for the whole process.
    vars(lowering)["Identity"] = lambda index: index
    return torch.compile(compute_losses, dynamic=False, options={"triton.autotune_pointwise": False})
