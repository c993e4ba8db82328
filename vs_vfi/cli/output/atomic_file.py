"""Atomic output that never replaces an input, and replaces other files only with --overwrite."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from vs_vfi_models.atomic_write import atomic_write


@contextmanager
def atomic_output(
    path: Path, inputs: list[Path], overwrite: bool, indirect_input: Path | None = None
) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block succeeds.

    `indirect_input` is an input that opens other files. Any existing file may be one of them, so none is replaced.
    """
    check_path = partial(_check_output_path, path, inputs, overwrite, indirect_input)
    check_path()
    with atomic_write(path, before_replace=check_path) as temporary_path:  # `path` may be created in the meantime
        yield temporary_path


def _check_output_path(path: Path, inputs: list[Path], overwrite: bool, indirect_input: Path | None) -> None:
    if not path.exists():
        return
    if any(input_path.exists() and path.samefile(input_path) for input_path in inputs):
        raise ValueError(f"{path} is also an input. Give the output another name.")
    if not path.is_file():
        raise ValueError(f"{path} is not a regular file. Give the output another name.")
    if indirect_input and path.stat().st_size:
        raise ValueError(
            f"{path} exists and may be a source of {indirect_input}, so --overwrite does not apply. "
            "Delete it first, or give the output another name."
        )
    if not overwrite:
        raise ValueError(f"{path} exists. Pass --overwrite to replace it.")
