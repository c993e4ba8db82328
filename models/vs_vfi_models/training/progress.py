"""Training progress on stderr: a progress bar on a terminal, and a periodic line of metrics."""

import time
from collections import defaultdict

import torch
from rich.console import Console
from rich.progress import Progress

_LOG_INTERVAL_SECONDS = 15


class ProgressLogger:
    def __init__(self, model_name: str) -> None:
        console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False)
        self.progress_bar = Progress(console=console, disable=not console.is_terminal, transient=True)
        self._task = self.progress_bar.add_task(f"Training {model_name}", total=1)
        self._start_interval(sample_count=0)

    def log(self, line: str) -> None:
        self.progress_bar.console.print(line)

    def record_step(self, metrics: dict[str, torch.Tensor], step_seconds: float, load_seconds: float) -> None:
        """Record one step's scalar `metrics`, which stay on the device until they are logged."""
        for name, value in metrics.items():
            self._metrics[name.lstrip("_")].append(value.detach())
        self._step_count += 1
        self._step_seconds += step_seconds
        self._load_seconds += load_seconds

    def update(self, step: int, progress: float, sample_count: int, *, force: bool = False) -> None:
        """Move the bar, and log the interval's means if the interval has elapsed or `force` is set."""
        self.progress_bar.update(self._task, completed=progress)
        if not self._step_count or not (force or time.monotonic() - self._start_time > _LOG_INTERVAL_SECONDS):
            return
        means = [f"{name} {torch.stack(values).float().nanmean():.4g}" for name, values in self._metrics.items()]
        self.log(
            f"step {step} ({progress:.0%}): {'  '.join(means)} | {self._step_count / self._step_seconds:.1f} steps/s, "
            f"{self._load_seconds / self._step_seconds:.0%} waiting for data, "
            f"{(sample_count - self._start_sample_count) / self._step_count:.1f} new examples per step"
        )
        self._start_interval(sample_count)

    def _start_interval(self, sample_count: int) -> None:
        self._metrics: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._start_time, self._start_sample_count = time.monotonic(), sample_count
        self._step_count, self._step_seconds, self._load_seconds = 0, 0.0, 0.0
