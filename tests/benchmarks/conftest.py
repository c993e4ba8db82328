import gc
import runpy
import sys

import pytest
import vapoursynth as vs


@pytest.fixture(autouse=True)
def restore_process_state():
    """The timing code sets `core.num_threads` and freezes the garbage collector."""
    thread_count = vs.core.num_threads
    yield
    vs.core.num_threads = thread_count
    gc.unfreeze()


@pytest.fixture
def run_benchmark(monkeypatch, capsys):
    """Return a function that runs `python -m MODULE ARGUMENTS` in this process, and returns its standard output.

    It raises SystemExit if the status is not 0.
    """

    def run_module(module, *arguments):
        monkeypatch.setattr(sys, "argv", [module, *map(str, arguments)])
        try:
            runpy.run_module(module, run_name="__main__")
        except SystemExit as error:
            if error.code:
                raise
        return capsys.readouterr().out

    return run_module
