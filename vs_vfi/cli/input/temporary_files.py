"""Temporary video files that BestSource reads. Windows cannot delete a file while BestSource has it open."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from threading import Lock
from time import monotonic, sleep

import vapoursynth as vs

from vs_vfi.clip.core import core

_DELETE_TIMEOUT = 3  # seconds, for pending frame requests and an interrupted indexer to end
_RETRY_INTERVAL = 0.02  # seconds


class TemporaryFiles:
    """A temporary directory, created on first use, and the only references to the clips that read from it."""

    def __init__(self) -> None:
        self._directory: Path | None = None
        self._clips: list[vs.VideoNode] = []
        self._is_closed = False
        self._lock = Lock()

    def create_path(self, name: str) -> Path:
        self._directory = self._directory or Path(mkdtemp(prefix="vs-vfi-"))
        return self._directory / name

    def adopt_clip(self, clip: vs.VideoNode) -> vs.VideoNode:
        """Return a proxy for `clip` that does not keep its file open after `close`.

        BestSource closes a file only when its node is freed, and filter graphs and tracebacks outlive the input.
        """
        with self._lock:
            index = len(self._clips)
            if not self._is_closed:
                self._clips.append(clip)
        proxy: vs.VideoNode = core.std.FrameEval(core.std.BlankClip(clip), lambda n: self._clips[index])
        return proxy

    def close(self) -> None:
        """Free the clips, then delete the directory."""
        with self._lock:
            self._is_closed = True
            self._clips.clear()
        if self._directory is None:
            return
        deadline = monotonic() + _DELETE_TIMEOUT
        shutil.rmtree(self._directory, ignore_errors=True)
        while self._directory.exists() and monotonic() < deadline:
            for path in self._directory.iterdir():
                with suppress(OSError):
                    os.truncate(path, 0)  # BestSource's indexer cannot be canceled, but stops at the end of the file
            sleep(_RETRY_INTERVAL)
            shutil.rmtree(self._directory, ignore_errors=True)
