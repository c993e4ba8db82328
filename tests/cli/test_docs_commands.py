"""The commands in the docs run, and the docs list every option."""

import re
import subprocess
from pathlib import Path

import pytest
import typer

from support.docs_examples import read_code_blocks
from support.media_files import H264, make_timed_audio_input, run_cli, run_ffmpeg
from support.vspipe import get_vspipe_environment
from vs_vfi.cli import app

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["command-line.md", "recipes.md"])
def test_documented_commands_run(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    run_ffmpeg(f"-f lavfi -i testsrc2=s=96x80:r=16:d=2 {make_timed_audio_input()} {H264} -c:a aac {{}}", "in.mkv")
    Path("crop.vpy").write_text("".join(read_code_blocks(page, "python")))
    lines = re.sub(r"([|\\])\n", lambda match: match[1].strip("\\"), "".join(read_code_blocks(page, "sh"))).splitlines()
    for line in lines:
        if "|" in line:
            subprocess.run(["bash", "-o", "pipefail", "-c", line], env=get_vspipe_environment(), check=True)
        else:
            assert run_cli(*line.split()[1:]) == 0, line
    assert len(list(tmp_path.iterdir())) == len(lines) + 2


@pytest.mark.parametrize("command", [app.convert, *app.SUBCOMMANDS.values()])
def test_command_line_page_lists_every_option(command):
    typer_app = typer.Typer(add_completion=False)
    typer_app.command()(command)
    options = {
        name for parameter in typer.main.get_command(typer_app).params for name in parameter.opts if name[0] == "-"
    }
    assert options
    assert options <= set(re.findall(r"--[\w-]+", (DOCS / "command-line.md").read_text("utf-8")))
