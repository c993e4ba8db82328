"""The `vs-vfi` command."""

import os
import sys
from collections.abc import Callable
from typing import NoReturn

import typer

from vs_vfi.cli import app
from vs_vfi.cli.console import console, format_error
from vs_vfi.cli.signals import install_signal_handlers

_EXIT_FAILURE, _EXIT_USAGE, _EXIT_INTERRUPTED = 1, 2, 130


def main() -> NoReturn:
    install_signal_handlers()
    status = run_command(sys.argv[1:])
    if status:
        sys.stderr.flush()
        os._exit(status)  # a normal exit would wait for the indexer and for pending frame requests
    sys.exit()


def run_command(argv: list[str]) -> int:
    """Run a command line and return its exit status. A failure prints one line to standard error."""
    name = "vs-vfi"
    command: Callable[..., None] = app.convert
    if argv and argv[0] in app.SUBCOMMANDS:
        name, command, argv = f"vs-vfi {argv[0]}", app.SUBCOMMANDS[argv[0]], argv[1:]
    typer_app = typer.Typer(add_completion=False, rich_markup_mode="rich")
    typer_app.command()(command)
    try:
        status = typer.main.get_command(typer_app).main(argv or ["--help"], name, standalone_mode=False)
    except typer.TyperException as error:
        return _report_failure(f"{error.format_message()} See {name} --help.", _EXIT_USAGE)
    except Exception as error:
        if os.environ.get("VS_VFI_TRACEBACK"):
            raise
        return _report_failure(format_error(error), _EXIT_FAILURE)
    if status == _EXIT_INTERRUPTED:  # Typer returns this status for KeyboardInterrupt
        return _report_failure("interrupted.", _EXIT_INTERRUPTED)
    return 0


def _report_failure(message: str, status: int) -> int:
    console.print(f"vs-vfi: {message}")
    return status
