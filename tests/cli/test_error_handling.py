"""A failure prints one line, changes no existing file and leaves no partial output."""

import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from support.media_files import (
    BLEND_OPTIONS,
    H264,
    get_frame_times,
    run_cli,
    run_convert,
    write_media_file,
    write_timed_file,
)

COMMAND = [sys.executable, "-c", "from vs_vfi.cli import main; main()"]
USAGE_ERRORS = ("in.mp4", *(f"in.mp4 out.mp4 {option}" for option in ("--speed 0:1,x:2", "--cuts 3,x", "--start soon")))
NOISE = "-f lavfi -i testsrc2=s=96x64:r=24:d=2,noise=alls=60:allf=t"


@pytest.fixture(scope="module")
def source_bytes(tmp_path_factory):
    return write_timed_file(tmp_path_factory.mktemp("source") / "in.mp4", seconds=0.5).read_bytes()


@pytest.fixture
def source(tmp_path, source_bytes):
    (tmp_path / "in.mp4").write_bytes(source_bytes)
    return tmp_path / "in.mp4"


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def get_error_line(stderr):
    """Return the only line of `stderr` that is not a note."""
    (line,) = [line for line in stderr.splitlines() if not line.startswith("note: ")]
    assert line.startswith("vs-vfi: ")
    return line


def test_existing_output_is_replaced_only_with_overwrite(source, capsys):
    output = source.with_name("out.mp4")
    output.write_text("old contents")
    assert run_cli(source, output) == 1
    assert "--overwrite" in get_error_line(capsys.readouterr().err)
    assert output.read_text() == "old contents"
    assert len(get_frame_times(run_convert(source, "out.mp4", "--overwrite"))) == 24
    assert list_names(source.parent) == ["in.mp4", "out.mp4"]


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_overwrite_never_replaces_input_or_link_to_it(source, source_bytes, link):
    output = source.with_name("alias.mp4") if link else source
    if link:
        link(source, output)
    assert run_cli(source, output, "--overwrite") == 1
    assert source.read_bytes() == output.read_bytes() == source_bytes


@pytest.mark.parametrize("name", ["a b 'c' \"d\"", "take:1", "-dash", "映画 é", "100%d [red]", "n" * 240])
def test_convert_accepts_special_file_names(source, monkeypatch, name):
    monkeypatch.chdir(source.parent)
    source.rename(f"{name}.mp4")
    assert run_cli(*BLEND_OPTIONS, "--", f"{name}.mp4", f"{name}.mkv") == 0
    assert list_names(source.parent) == [f"{name}.mkv", f"{name}.mp4"]
    assert len(get_frame_times(f"{name}.mkv")) == 24


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("missing.mp4 out.mp4", "missing.mp4 does not exist"),
        ("in.mp4 out.gif", ".mkv"),
        ("in.mp4 nowhere/out.mp4", "cannot write nowhere/out.mp4"),
        ("in.mp4", "OUTPUT"),
        ("in.mp4 out.mp4 --fps fast", "fast"),
        ("in.mp4 out.mp4 --fps 60 --factor 2", "factor"),
        ("in.mp4 out.mp4 --factor 5000", "1000"),
        ("in.mp4 out.mkv --factor 100", "2400 fps"),
        ("in.mp4 out.mp4 --plan none.toml", "none.toml"),
        ("train blocks .", "imnet"),
        ("scenes in.mp4 in.mp4 --overwrite", ".toml"),
        ("in.mp4 out.mp4 --speed 2 --factor 2", "--speed"),
        ("in.mp4 out.mp4 --speed 0:1,x:2", "0:1,48:0.1"),
        ("in.mp4 out.mp4 --model magic", "blocks"),
        ("in.mp4 out.mp4 --model-option size=3", "cell"),
        ("in.mp4 out.mp4 --weights in.mp4", "no setting weights"),
        ("in.mp4 out.mp4 --device tpu", "cuda"),
        ("in.mp4 out.mp4 --cuts 3,x", "--cuts"),
        ("in.mp4 out.mp4 --repair 99", "99"),
        ("in.mp4 out.mp4 --start soon", "--start"),
        ("in.mp4 out.mp4 --start 9", "--start"),
        ("in.mp4 out.mp4 --start 0.4 --end 0.2", "--end"),
        ("in.mp4 out.mp4 --codec magic", "hevc"),
        ("in.mp4 out.webm --codec h264", "webm cannot hold"),
        ("in.mp4 out.mov --codec prores --crf 10", "no option crf"),
        ("in.mp4 out.mp4 --encoder-option presett=slow", "presett"),
        ("in.mp4 out.mp4 --encoder-option preset=lazy", "lazy"),
        ("in.mp4 out.mp4 --pixel-format gbrp", "yuv420p"),
        ("in.mp4 out.y4m --crf 10", "uncompressed"),
        ("in.mp4 out.mp4 --tracks-from in.mp4", ".vpy"),
    ],
)
def test_invalid_argument_prints_one_line_with_its_status(source, monkeypatch, capsys, command_line, expected_message):
    monkeypatch.chdir(source.parent)
    assert run_cli(*command_line.split()) == (2 if command_line in USAGE_ERRORS else 1)
    assert expected_message in get_error_line(capsys.readouterr().err)
    assert list_names(source.parent) == ["in.mp4"]


@pytest.mark.parametrize("content", [b"", b"just text", bytes(range(256)) * 40])
def test_convert_rejects_non_video_file(source, capsys, content):
    source.write_bytes(content)
    assert run_cli(source, source.with_name("out.mp4")) == 1
    assert "in.mp4" in get_error_line(capsys.readouterr().err)


@pytest.mark.parametrize("name", ["in.mkv", "in.mp4"])
@pytest.mark.parametrize("corruption", ["truncated", "zeroed"])
def test_damaged_file_is_rejected_unless_salvaged(tmp_path, capsys, name, corruption):
    source = tmp_path / name
    write_media_file(source, f"{NOISE} {H264} -g 6 -movflags +faststart")
    data = source.read_bytes()
    half = len(data) // 2
    source.write_bytes(data[:half] + (bytes(half // 4) + data[half + half // 4 :] if corruption == "zeroed" else b""))
    assert run_cli(source, tmp_path / "out.mp4", *BLEND_OPTIONS) == 1
    assert "is damaged" in get_error_line(capsys.readouterr().err)
    assert list_names(tmp_path) == [name]
    assert len(get_frame_times(run_convert(source, "out.mp4", "--salvage", "--factor", 1))) >= 6


@pytest.mark.parametrize("noise_amount", ["1", "between(n\\,20\\,22)"])
def test_undecodable_audio_is_rejected_unless_salvaged(tmp_path, capsys, noise_amount):
    source = write_timed_file(tmp_path / "in.mkv", f"{H264} -c:a aac -bsf:a noise=amount={noise_amount}", rate=4)
    assert run_cli(source, tmp_path / "out.webm", *BLEND_OPTIONS) == 1
    assert "audio stream 1 is damaged" in get_error_line(capsys.readouterr().err)
    assert len(get_frame_times(run_convert(source, "out.webm", "--salvage"))) == 16


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv", "out.y4m"])
@pytest.mark.parametrize("missing_bytes", [3, 20_000], ids=["short last write", "midway"])
def test_full_disk_keeps_existing_output(tmp_path, capsys, name, missing_bytes):
    source = write_media_file(tmp_path / "in.mkv", f"{NOISE} -t 0.5 {H264}")
    output = run_convert(source, name)  # this also writes the kernel cache, before the limit applies
    size = output.stat().st_size
    output.write_text("old contents")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size - missing_bytes, limits[1]))
    try:
        status = run_cli(source, output, *BLEND_OPTIONS, "--overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert f"cannot write {output}" in capsys.readouterr().err.splitlines()[-1]
    assert output.read_text() == "old contents"
    assert list_names(tmp_path) == ["in.mkv", name]


@contextmanager
def start_endless_command(directory, name, prologue=""):
    """Yield the process, then check its exit status, its error line and that it left no file."""
    script = directory / "long.vpy"
    script.write_text(
        f"{prologue}\nfrom vapoursynth import core, YUV420P8\n"
        "core.std.BlankClip(None, 64, 48, YUV420P8, 10**8).set_output()"
    )
    with subprocess.Popen(
        [*COMMAND, script, directory / name, "--model", "hold"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs inherit it ignored
    ) as process:
        try:
            yield process
            assert get_error_line(process.communicate(timeout=60)[1]) == "vs-vfi: interrupted."
        finally:
            process.kill()
    assert process.returncode == 130
    assert list_names(directory) == ["long.vpy"]


@pytest.mark.parametrize(("signal_number", "name"), [(signal.SIGINT, "out.mp4"), (signal.SIGTERM, "out.mkv")])
def test_interrupt_removes_temporary_files(tmp_path, signal_number, name):
    with start_endless_command(tmp_path, name) as process:
        while process.poll() is None and not any(tmp_path.glob(".*/*")):
            time.sleep(0.05)
        process.send_signal(signal_number)


def test_interrupt_in_finalizer_is_raised_again(tmp_path):
    prologue = "import signal, time, weakref\nweakref.finalize(set(), signal.raise_signal, signal.SIGTERM)\n"
    with start_endless_command(tmp_path, "out.mkv", prologue + "for _ in range(9000): time.sleep(0.01)") as process:
        assert process.wait(60) == 130
