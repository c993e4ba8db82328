"""Checkpoint files: the complete state of a training run, replaced atomically."""

import hashlib
import io
import json
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from vs_vfi_models.atomic_write import atomic_write
from vs_vfi_models.errors import VFIError
from vs_vfi_models.weights_migration import migrate_state_dict

type Checkpoint = dict[str, Any]
"""The keys are stored in users' files:

version         the format version of the file
identity        the model's name, its network settings and the name of the initial weights file
data            `Record.data`
seconds         the training time so far
learner         `Trainer.state_dict()`
optimizers      the optimizers' class names; absent in version 1
optimized_count the number of parameter tensors that the optimizers update; optional
validation_due  whether a validation follows this step; absent in version 1
"""

FORMAT_VERSION = 2
_FILE_NAME = "checkpoint.pt"
_VERSION_1_INDEX_NAME = "checkpoint.json"


class CheckpointError(VFIError, ValueError):
    """A checkpoint is corrupt, or cannot be resumed with the given settings."""


def save_checkpoint(directory: Path, checkpoint: Checkpoint) -> None:
    """Write `checkpoint`, then delete any version 1 checkpoint that it supersedes."""
    content = io.BytesIO()
    torch.save(checkpoint | {"version": FORMAT_VERSION}, content)
    with atomic_write(directory / _FILE_NAME) as temporary_path:
        temporary_path.write_bytes(content.getbuffer())
    for path in (directory / _VERSION_1_INDEX_NAME, *directory.glob("checkpoint-????????????.part*")):
        path.unlink(missing_ok=True)


def load_checkpoint(directory: Path) -> Checkpoint | None:
    """Return the checkpoint in `directory` with its tensors on the CPU, or None if there is none."""
    try:
        if (directory / _FILE_NAME).exists():
            checkpoint = _read_checkpoint(directory / _FILE_NAME)
        elif (directory / _VERSION_1_INDEX_NAME).exists():
            checkpoint = _read_version_1(directory)
        else:
            return None
        version = checkpoint["version"]
    except (FileNotFoundError, KeyError, TypeError, ValueError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
        raise CheckpointError(
            f"train: the checkpoint in {directory} is corrupt ({error}). Restore it, or train in another directory."
        ) from error
    if version > FORMAT_VERSION:
        raise CheckpointError(f"train: the checkpoint in {directory} has format version {version}. Upgrade vs-vfi.")
    return checkpoint


def _read_checkpoint(path: Path) -> Checkpoint:
    with zipfile.ZipFile(path) as archive:  # torch.load does not verify the CRCs that torch.save writes
        if member_name := archive.testzip():
            raise ValueError(f"CRC mismatch in {member_name}")
    return dict(torch.load(path, map_location="cpu", weights_only=True))


def _read_version_1(directory: Path) -> Checkpoint:
    """Version 1 is the output of `torch.save` split into parts, with a JSON index and version 1 weights keys."""
    index = json.loads((directory / _VERSION_1_INDEX_NAME).read_bytes())
    paths = [directory / f"checkpoint-{index['sha256'][:12]}.part{number}" for number in range(index["parts"])]
    content = b"".join(path.read_bytes() for path in paths)
    if hashlib.sha256(content).hexdigest() != index["sha256"]:
        raise ValueError("SHA-256 mismatch")
    checkpoint: Checkpoint = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    checkpoint["version"] = 1
    model_name, state = checkpoint["identity"].split()[0], checkpoint["learner"]
    for key in ("network", "average"):
        state[key] = migrate_state_dict(state[key], model_name, 1)
    return checkpoint
