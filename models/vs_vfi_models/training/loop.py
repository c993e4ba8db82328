"""The training loop: optimization steps, checkpoints and validation."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.training.checkpoint import Checkpoint, CheckpointError, load_checkpoint, save_checkpoint
from vs_vfi_models.training.data.loader import BatchLoader, ReplayBufferLoader
from vs_vfi_models.training.footage import Shot, split_validation
from vs_vfi_models.training.progress import ProgressLogger
from vs_vfi_models.training.recipe import Recipe
from vs_vfi_models.training.run import Run
from vs_vfi_models.training.trainer import Trainer
from vs_vfi_models.training.validation import ValidationSet, compute_overall_score, format_scores
from vs_vfi_models.training.widening import load_widened, resolve_settings
from vs_vfi_models.weights import Record, check_finite, read_network, read_record, save_weights

__all__ = ["Run", "train"]

_CHECKPOINT_INTERVAL_SECONDS = 60
_ERROR_HINT = "Train in another directory."


def train(recipe: Recipe[Any], shots: Sequence[Shot], run: Run, validation: Sequence[Shot] | None = None) -> Path:
    """Start or resume `run`, and return the path of the best weights.

    Without `validation`, some of `shots` are held out for it.
    """
    deadline = time.monotonic() + 60 * (run.stop_after or math.inf)
    if not shots:
        raise InvalidArgumentError("train: shots is empty. Pass the result of read_shots or split_shots.")
    if not validation:
        shots, validation = split_validation(shots)
    if run.start_from:
        recipe = recipe.for_fine_tuning()
    recipe.load_pretrained_networks()
    run.folder.mkdir(parents=True, exist_ok=True)
    record = _create_record(recipe, shots, run)
    checkpoint = load_checkpoint(run.folder)
    if checkpoint:
        _check_checkpoint(checkpoint, record, run)
    with ExitStack() as stack:
        # The loaders come first: they fork their workers before CUDA is initialized.
        loaders = [
            stack.enter_context(closing(_create_loader(recipe, index, shots, run, checkpoint)))
            for index in range(len(recipe.get_variants()))
        ]
        validation_set = ValidationSet(validation, recipe.size, recipe.get_lpips_metric(), run.device)
        loop = _TrainingLoop(recipe, run, record, validation_set)
        with loop.logger.progress_bar:
            if checkpoint:
                loop.resume(checkpoint)
            loop.run(loaders, deadline)
    return loop.best_weights_path


def _create_record(recipe: Recipe[Any], shots: Sequence[Shot], run: Run) -> Record:
    """Return the metadata for the run's weights files, without the scores."""
    video_count, frame_count = len({shot.name for shot in shots}), sum(len(shot.frames) for shot in shots)
    # Checkpoints store this text, and `_check_checkpoint` compares it.
    data = f"{frame_count} frames in {len(shots)} shots of {video_count} videos, and scenes generated from them"
    record = Record(recipe.name, recipe.settings(), asdict(recipe) | {"seed": run.seed}, data, run.credits)
    if not run.start_from:
        return record
    initial = read_record(run.start_from, recipe.name)
    credits = "\n".join(dict.fromkeys(filter(None, (initial.credits, run.credits))))
    settings = resolve_settings(recipe, run.start_from, run.widen_to)
    return replace(record, settings=settings, data=f"{initial.data}; then {data}", credits=credits)


def _get_identity(record: Record, run: Run) -> str:
    return f"{record.model} {record.settings}" + (f" from {run.start_from.name}" if run.start_from else "")


def _get_checkpoint_progress(checkpoint: Checkpoint, run: Run) -> float:
    return run.get_progress(checkpoint["learner"]["steps"], checkpoint["seconds"])


def _check_checkpoint(checkpoint: Checkpoint, record: Record, run: Run) -> None:
    """Raise CheckpointError if `checkpoint` belongs to a different run or holds non-finite weights."""
    if checkpoint["identity"] != (identity := _get_identity(record, run)):
        raise CheckpointError(
            f"train: {run.folder} holds a run of {checkpoint['identity']}, but the settings specify {identity}. "
            "Resume with the same settings, or train in another directory."
        )
    if _get_checkpoint_progress(checkpoint, run) == 1 and checkpoint.get("data") != record.data:
        raise CheckpointError(f"train: {run.folder} holds a finished run on different footage. {_ERROR_HINT}")
    for key in ("network", "average"):
        check_finite(checkpoint["learner"][key], f"train: the checkpoint in {run.folder}", _ERROR_HINT)


def _create_loader(
    recipe: Recipe[Any], variant_index: int, shots: Sequence[Shot], run: Run, checkpoint: Checkpoint | None
) -> BatchLoader:
    """Each variant has its own examples, and a share of the workers that equals its probability."""
    variant, probability = recipe.get_variants()[variant_index]
    seed = run.seed + (variant_index << 32)
    device = torch.device(run.device)
    if not (worker_count := run.get_worker_count()):
        return BatchLoader(variant, shots, seed, device)
    return ReplayBufferLoader(
        variant,
        shots,
        seed,
        device,
        worker_count=max(round(worker_count * probability), 1),
        first_step=checkpoint["learner"]["steps"] if checkpoint else 0,
        progress=_get_checkpoint_progress(checkpoint, run) if checkpoint else 0.0,
    )


def _create_network(recipe: Recipe[Any], record: Record, run: Run) -> torch.nn.Module:
    network: torch.nn.Module = recipe.network(record.settings)
    if run.start_from:
        load_widened(network, read_network(run.start_from, recipe.name, recipe.network).state_dict())
        recipe.prepare_fine_tuning(network)
    return network


class _TrainingLoop:
    def __init__(self, recipe: Recipe[Any], run: Run, record: Record, validation_set: ValidationSet) -> None:
        self._recipe, self._run, self._record, self._validation_set = recipe, run, record, validation_set
        self.best_weights_path = run.folder / "weights.safetensors"
        self._latest_weights_path = run.folder / "latest.safetensors"
        self._best_score = -math.inf  # `compute_overall_score` of `best_weights_path`
        self._variant_probabilities = torch.tensor([probability for _, probability in recipe.get_variants()])
        self._training_seconds = 0.0
        self._validation_due = True
        self.logger = ProgressLogger(recipe.name)
        torch.backends.cudnn.benchmark = True
        torch.manual_seed(run.seed)
        self._trainer = Trainer(recipe, _create_network(recipe, record, run), torch.device(run.device), self.logger.log)

    @property
    def _progress(self) -> float:
        return self._run.get_progress(self._trainer.step_count, self._training_seconds)

    def resume(self, checkpoint: Checkpoint) -> None:
        optimizer_names = self._trainer.optimizer_names
        if (stored_names := checkpoint.get("optimizers", optimizer_names)) != optimizer_names:
            raise CheckpointError(
                f"train: {self._run.folder} holds the state of the optimizers {stored_names}, but the recipe uses "
                f"{optimizer_names}. Resume with the same optimizers, or train in another directory."
            )
        optimized_count = self._trainer.optimized_count
        if (stored_count := checkpoint.get("optimized_count", optimized_count)) != optimized_count:
            raise CheckpointError(
                f"train: {self._run.folder} holds a run that trains {stored_count} tensors, but the recipe trains "
                f"{optimized_count}. Resume with the same frozen layers, or train in another directory."
            )
        self._trainer.load_state_dict(checkpoint["learner"])
        self._training_seconds = checkpoint["seconds"]
        # The previous call may have been killed between this checkpoint and its validation.
        self._validation_due = checkpoint.get("validation_due", False)
        self.logger.log(f"Resuming at step {self._trainer.step_count} ({self._progress:.0%}).")
        if self._run.validations and self.best_weights_path.is_file():
            # The stored score is not comparable if the footage or `size` has changed.
            self._best_score = compute_overall_score(self._compute_scores(self.best_weights_path))

    def run(self, loaders: Sequence[BatchLoader], deadline: float) -> None:
        """Train until the run is complete or `time.monotonic()` reaches `deadline`."""
        validation_count = self._run.validations
        if validation_count and self._validation_due:
            self._validate_and_save()
        interval_index = int(self._progress * validation_count)
        checkpoint_time, previous_step_time = time.monotonic(), None
        while self._progress < 1 and time.monotonic() < deadline:
            self._step(loaders)
            now = time.monotonic()
            # A call's first step is not counted: compilation and autotuning would use up the learning rate warm-up.
            self._training_seconds += now - (previous_step_time or now)
            previous_step_time = now
            previous_index, interval_index = interval_index, int(self._progress * validation_count)
            validation_due = previous_index < interval_index < validation_count
            self._log_progress(loaders, force=validation_due)
            if validation_due or now - checkpoint_time > _CHECKPOINT_INTERVAL_SECONDS:
                self._save_checkpoint(validation_due)
                checkpoint_time = time.monotonic()
            if validation_due:
                self._validate_and_save()
        self._log_progress(loaders, force=True)
        self._save_checkpoint(validation_due=False)
        self._validate_and_save()

    def _log_progress(self, loaders: Sequence[BatchLoader], force: bool) -> None:
        sample_count = sum(loader.sample_count for loader in loaders)
        self.logger.update(self._trainer.step_count, self._progress, sample_count, force=force)

    def _step(self, loaders: Sequence[BatchLoader]) -> None:
        step, progress, start_time = self._trainer.step_count, self._progress, time.monotonic()
        # Seeding each step makes a resumed run identical to an uninterrupted one.
        torch.default_generator.manual_seed(hash((self._run.seed, step)))
        variant_index = int(torch.multinomial(self._variant_probabilities, 1)) if len(loaders) > 1 else 0
        batch = loaders[variant_index].load_batch(step, progress)
        load_seconds = time.monotonic() - start_time
        metrics = self._trainer.step(batch, progress, variant_index)
        self.logger.record_step(metrics, time.monotonic() - start_time, load_seconds)

    def _save_checkpoint(self, validation_due: bool) -> None:
        checkpoint = {
            "identity": _get_identity(self._record, self._run),
            "data": self._record.data,
            "seconds": self._training_seconds,
            "learner": self._trainer.state_dict(),
            "optimizers": self._trainer.optimizer_names,
            "optimized_count": self._trainer.optimized_count,
            "validation_due": validation_due,
        }
        save_checkpoint(self._run.folder, checkpoint)

    def _compute_scores(self, weights_path: Path) -> dict[str, float]:
        return self._validation_set.compute_scores(self._recipe.model(weights_path, self._run.device))

    def _validate_and_save(self) -> None:
        """Save the EMA weights, score that file through the inference model, and keep it if it is the best."""
        run_metadata = {
            "steps": self._trainer.step_count,
            "minutes": round(self._training_seconds / 60, 1),
            "device": self._run.device,
        }
        record = replace(self._record, recipe=self._record.recipe | run_metadata)
        ema_weights = self._trainer.get_ema_state_dict()
        save_weights(self._latest_weights_path, ema_weights, record)
        if not self._run.validations:
            save_weights(self.best_weights_path, ema_weights, record)
            return
        record = replace(record, scores=self._compute_scores(self._latest_weights_path))
        save_weights(self._latest_weights_path, ema_weights, record)
        summary = format_scores(record.scores)
        if (score := compute_overall_score(record.scores)) >= self._best_score:
            self._best_score = score
            save_weights(self.best_weights_path, ema_weights, record)
        else:
            summary += f"; saved as {self._latest_weights_path.name} only: {self.best_weights_path.name} scores better"
        self.logger.log(f"step {self._trainer.step_count}: validation {summary}")
