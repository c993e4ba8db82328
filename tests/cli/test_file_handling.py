"""Indirect sources are never replaced, and files are handled in the ways that Windows requires."""

import _thread
import os
import signal
import stat
import tempfile
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import pytest

from support.media_files import BLEND_OPTIONS, get_frame_times, run_cli, run_convert, write_timed_file
from vs_vfi.cli.commands import convert
from vs_vfi.cli.output.atomic_file import atomic_output
from vs_vfi.cli.signals import wait_for_result


def create_script(directory, expression):
    script = directory / "in.vpy"
    script.write_text(
        f"import glob\nfrom vapoursynth import core\ncore.bs.VideoSource({expression}, cachemode=0).set_output()"
    )
    return script


@pytest.mark.parametrize(
    ("name", "expression"),
    [
        ("in.mkv", "'in.mkv'"),
        ("a" * 130 + ".mkv", repr("a" * 130 + ".mkv")),
        ("ep01.mkv", "f'ep{1:02}.mkv'"),
        ("ep01.mkv", "glob.glob('*.mkv')[0]"),
    ],
    ids=["literal", "long", "formatted", "globbed"],
)
def test_overwrite_never_replaces_a_script_source(tmp_path, capsys, name, expression):
    source = write_timed_file(tmp_path / name, seconds=0.5)
    original = source.read_bytes()
    assert run_cli(create_script(tmp_path, expression), source, *BLEND_OPTIONS, "--overwrite") == 1
    assert "may be a source of" in capsys.readouterr().err
    assert source.read_bytes() == original


def test_overwrite_never_replaces_a_playlist_source(tmp_path):
    source, playlist = write_timed_file(tmp_path / "part.mkv", seconds=0.5), tmp_path / "in.ffconcat"
    original = source.read_bytes()
    playlist.write_text("ffconcat version 1.0\nfile part.mkv\n")
    assert run_cli(playlist, source, *BLEND_OPTIONS, "--overwrite") == 1
    assert source.read_bytes() == original


def test_script_with_a_long_string_replaces_an_empty_file(tmp_path):
    write_timed_file(tmp_path / "in.mkv", seconds=0.5)
    (tmp_path / "out.mkv").touch()
    script = create_script(tmp_path, f"'in.mkv' or '{'語' * 100}\\0'")
    assert len(get_frame_times(run_convert(script, "out.mkv", "--overwrite"))) == 24


def test_temporary_directory_has_default_permissions(tmp_path):
    # Mode 0o700 is what gives a directory an owner-only ACL on Windows.
    previous_umask = os.umask(0o022)
    try:
        with atomic_output(tmp_path / "out.mkv", [], False) as temporary_path:
            temporary_path.touch()
            assert stat.S_IMODE(temporary_path.parent.stat().st_mode) == 0o755
    finally:
        os.umask(previous_umask)


@pytest.fixture
def windows_unlink(monkeypatch):
    """Make os.unlink fail for a file that this process has open."""
    unlink = os.unlink

    def unlink_if_closed(path, *, dir_fd=None):
        status = os.stat(path, dir_fd=dir_fd)
        for descriptor in Path("/dev/fd").iterdir():
            with suppress(FileNotFoundError):
                if os.path.samestat(descriptor.stat(), status):
                    raise PermissionError(f"{path} is open")
        unlink(path, dir_fd=dir_fd)

    monkeypatch.setattr(os, "unlink", unlink_if_closed)


@pytest.mark.usefixtures("windows_unlink")
@pytest.mark.parametrize("is_interrupted", [False, True])
def test_temporary_files_are_closed_before_deletion(tmp_path, monkeypatch, is_interrupted):
    source = write_timed_file(tmp_path / "in.mkv")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    write_video = convert.write_video

    def write_then_interrupt(*arguments):
        write_video(*arguments)
        assert list(tmp_path.glob("vs-vfi-*/segment"))
        if is_interrupted:
            raise KeyboardInterrupt

    monkeypatch.setattr(convert, "write_video", write_then_interrupt)
    assert run_cli(source, tmp_path / "out.mp4", *BLEND_OPTIONS, "--start", 1.5) == (130 if is_interrupted else 0)
    assert {path.name for path in tmp_path.iterdir()} == ({"in.mkv"} if is_interrupted else {"in.mkv", "out.mp4"})


def test_wait_for_result_handles_an_interrupt_that_does_not_wake_locks():
    # As with Ctrl-C on Windows, interrupt_main only schedules the handler; it runs when the wait returns.
    future = Future()
    timers = [threading.Timer(0.05, _thread.interrupt_main), threading.Timer(10, future.set_result, [None])]
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            start_and_wait(timers, future)
        assert not future.done()
    finally:
        timers[1].cancel()
        signal.signal(signal.SIGINT, previous_handler)


def start_and_wait(timers, future):
    for timer in timers:
        timer.start()
    wait_for_result(future)
