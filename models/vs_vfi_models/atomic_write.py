"""Atomic file replacement: a path holds either its old content or all of the new."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

from vs_vfi_models.errors import FileWriteError


@contextmanager
def atomic_write(path: Path, before_replace: Callable[[], object] | None = None) -> Iterator[Path]:
    """Yield a temporary path. If the block succeeds, flush that file to disk and rename it to `path`.

    A symbolic link at `path` is followed. `before_replace` runs just before the rename, and may raise to cancel it.
    An OSError on the temporary file is raised as a FileWriteError that names `path`.
    """
    target = path.resolve()
    temporary_directory = target.parent / f".vs-vfi-{token_hex(8)}"
    temporary_path = temporary_directory / "unfinished"
    try:
        # Not mkdtemp: on Windows its mode 0o700 sets an owner-only ACL, which the file keeps when it is renamed.
        temporary_directory.mkdir()
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())  # some file systems report a full disk only here
        if before_replace:
            before_replace()
        temporary_path.replace(target)
    except OSError as error:
        if not Path(str(error.filename)).is_relative_to(temporary_directory):
            raise
        raise FileWriteError(f"cannot write {path}: {error.strerror}.") from error
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
