"""Checkpoint files. tests/test_stored_formats.py resumes from a real version 1 checkpoint."""

import shutil
from pathlib import Path

import pytest
import torch

from vs_vfi_models.training.checkpoint import CheckpointError, load_checkpoint, save_checkpoint

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "version_1" / "imnet-run"


def flip_middle_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("corrupt", [lambda content: b"", lambda content: content[:-100], flip_middle_byte])
@pytest.mark.parametrize("version", [1, 2])
def test_load_checkpoint_rejects_a_corrupt_file(tmp_path, version, corrupt):
    if version == 1:
        shutil.copytree(VERSION_1_DIRECTORY, tmp_path, dirs_exist_ok=True)
    else:
        save_checkpoint(tmp_path, {"values": torch.zeros(10_000)})
    assert load_checkpoint(tmp_path)["version"] == version
    path = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(CheckpointError, match="is corrupt"):
        load_checkpoint(tmp_path)


def test_load_checkpoint_rejects_a_later_format_version(tmp_path):
    torch.save({"version": 3}, tmp_path / "checkpoint.pt")
    with pytest.raises(CheckpointError, match=r"format version 3\. Upgrade"):
        load_checkpoint(tmp_path)


def test_load_checkpoint_rejects_pickled_objects(tmp_path):
    torch.save({"version": 2, "path": Path("unexpected")}, tmp_path / "checkpoint.pt")
    with pytest.raises(CheckpointError, match="is corrupt"):
        load_checkpoint(tmp_path)


def test_save_checkpoint_replaces_version_1_files_and_keeps_other_files(tmp_path):
    shutil.copytree(VERSION_1_DIRECTORY, tmp_path, dirs_exist_ok=True)
    (tmp_path / "checkpoint-notes.txt").touch()
    migrated = load_checkpoint(tmp_path)
    save_checkpoint(tmp_path, migrated)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["checkpoint-notes.txt", "checkpoint.pt"]
    reloaded = load_checkpoint(tmp_path)
    assert (reloaded["version"], reloaded["identity"]) == (2, migrated["identity"])
    torch.testing.assert_close(reloaded["learner"], migrated["learner"], rtol=0, atol=0)
