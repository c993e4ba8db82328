"""Captures a training step's forward and backward passes as a CUDA graph, which replays with one launch."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from vs_vfi_models.training.recipe import Batch

_WARM_UP_COUNT = 3  # autotuning, compilation and lazy loading must finish before the capture


class StepOutput(NamedTuple):
    metrics: dict[str, Tensor]  # detached scalars
    gradients: list[Tensor | None]  # one for each parameter of the network


class CapturedStep:
    """`compute(batch, progress)` must not read a tensor on the host, or change any state but the gradients."""

    def __init__(self, compute: Callable[[Batch, Tensor], StepOutput], batch: Batch, device: torch.device) -> None:
        """Capture `compute` for batches with the shapes of `batch`. Raise RuntimeError if it cannot be captured."""
        self._batch = {name: tensor.clone() for name, tensor in batch.items()}
        self._progress = torch.zeros((), device=device)
        self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
        stream.wait_stream(torch.cuda.current_stream(device))
        # The outer context restores the stream even if `torch.cuda.graph` raises on exit.
        with torch.cuda.device(device), torch.cuda.stream(stream):
            for _ in range(_WARM_UP_COUNT):
                compute(self._batch, self._progress)
            # "thread_local", because the loaders' threads allocate pinned memory meanwhile.
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._output = compute(self._batch, self._progress)

    def replay(self, batch: Batch, progress: float) -> StepOutput:
        """Return `compute(batch, progress)`. The next call overwrites the gradients, but not the metrics."""
        for name, tensor in batch.items():
            self._batch[name].copy_(tensor)
        self._progress.fill_(progress)
        self._graph.replay()
        return self._output._replace(metrics={name: value.clone() for name, value in self._output.metrics.items()})
