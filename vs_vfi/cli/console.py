"""Notes, errors and progress bars. They go to standard error, because video may go to standard output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskProgressColumn, TimeRemainingColumn
from rich.text import Text

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_note(text: str) -> None:
    console.print(f"note: {text}")


def format_error(error: BaseException) -> str:
    """Return the message of `error` as one line."""
    import vapoursynth as vs  # not at module level, so that --help is fast

    lines = (str(error).strip() or type(error).__name__).splitlines()
    if isinstance(error, vs.Error) and any(line.startswith("Traceback") for line in lines):
        # An exception in a frame callback passes through the core as text: a traceback that ends in "Type: message".
        return lines[-1].partition(": ")[2] or lines[-1]
    return " ".join(lines)


class _SpeedColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        speed = task.finished_speed or task.speed
        unit = task.fields["unit"]
        return Text(f"{speed:.1f} {unit}/s" if speed and unit else "")


@contextmanager
def show_progress(title: str, total: int | None, unit: str = "") -> Iterator[Callable[[int], None]]:
    """Show a bar with the speed in `unit` per second. Yield a callback that takes the completed part of `total`."""
    columns = (title, BarColumn(), TaskProgressColumn(), _SpeedColumn(), TimeRemainingColumn())
    with Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as progress:
        task = progress.add_task(title, total=total, unit=unit)
        yield lambda completed: progress.update(task, completed=completed)
