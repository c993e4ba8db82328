"""Plot the table "Quality against speed" of docs/benchmarks.md: python -m benchmarks.plot."""

import re
from pathlib import Path

import typer
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from benchmarks.harness.baselines import BASELINES

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
_ROW_PATTERN = re.compile(r"^\| `(.+?)`.*? \| ([\d.]+) \| ([\d.]+) \|", re.MULTILINE)


def read_points() -> dict[str, tuple[float, float]]:
    """Return each method's new frames per second and luma PSNR."""
    page = (DOCS_DIRECTORY / "benchmarks.md").read_text("utf-8")
    section = page.partition("\n## Quality against speed\n")[2].partition("\n## ")[0]
    return {name: (float(fps), float(psnr)) for name, fps, psnr in _ROW_PATTERN.findall(section)}


def main(output_path: Path = DOCS_DIRECTORY / "quality-and-speed.png") -> None:
    figure = Figure((7, 4), dpi=110, layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="New full-HD frames per second, two cores", ylabel="Luma PSNR, dB")
    for name, point in read_points().items():
        marker, color = ("s", "dimgray") if name in BASELINES else ("o", "firebrick")
        axes.plot(*point, marker, color=color)
        axes.annotate(name, point, (0, 6), textcoords="offset points", ha="center", color=color, size=8)
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.margins(0.12)
    axes.grid(alpha=0.3)
    figure.savefig(output_path)


if __name__ == "__main__":
    typer.run(main)
