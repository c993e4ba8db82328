"""The options of a training run that are independent of the network."""

import math
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vs_vfi_models.errors import InvalidArgumentError


@dataclass(frozen=True)
class Run:
    folder: Path  # the output directory; the run resumes from the checkpoint in it
    steps: int | None = None  # the run's total length over all calls; exclusive with `minutes`
    minutes: float | None = None  # the same in minutes, excluding each call's startup
    stop_after: float | None = None  # minutes after which this call saves and returns, including startup
    seed: int = 0
    device: str = "cpu"
    workers: int | None = None  # data worker processes; with 0, a CPU run of `steps` is deterministic
    start_from: Path | None = None  # weights to fine-tune
    validations: int = 10  # the number of evenly spaced validations, excluding one before the first step
    credits: str = ""
    # Network settings that replace those of `start_from`, such as larger "widths".
    widen_to: dict[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if (self.steps is None) == (self.minutes is None):
            raise InvalidArgumentError(
                f"train: steps={self.steps} and minutes={self.minutes}. Pass exactly one of them."
            )
        for name in ("steps", "minutes", "stop_after"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InvalidArgumentError(f"train: {name}={value} is out of range. Use a finite number above 0.")
        for name in ("seed", "workers", "validations"):
            if (value := getattr(self, name)) is not None and value < 0:
                raise InvalidArgumentError(f"train: {name}={value} is out of range. Use 0 or more.")
        if self.widen_to and not self.start_from:
            raise InvalidArgumentError(
                f"train: widen_to={self.widen_to} requires start_from. To train from scratch, set the recipe's fields."
            )
        if self.workers and sys.platform == "win32":
            raise InvalidArgumentError(f"train: workers={self.workers} needs fork, which Windows lacks. Use workers=0.")

    def get_progress(self, steps: int, seconds: float) -> float:
        """Return the completed fraction of the run after `steps` steps and `seconds` of training."""
        return min(seconds / (60 * self.minutes) if self.minutes else steps / (self.steps or 1), 1.0)

    def get_worker_count(self) -> int:
        """The default is all cores but two for a GPU, and 0 for a CPU, whose cores run the network."""
        if self.workers is not None:
            return self.workers
        if self.device == "cpu" or sys.platform != "linux":
            return 0
        return min(max(len(os.sched_getaffinity(0)) - 2, 1), 32)
