"""Result tables in Markdown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

type ResultRow = Sequence[float | None]
"""One value for each column: None where the method rejected the clip."""


@dataclass
class ResultTable:
    title: str
    columns: Sequence[str]
    decimal_count: int
    mean_function: Callable[[list[float]], float]
    _rows: dict[str, ResultRow] = field(default_factory=dict)
    _groups: dict[str, list[ResultRow]] = field(default_factory=dict)

    def add_row(self, name: str | None, row: ResultRow, group: str | None = "") -> None:
        """Add `row` to the mean of `group`, unless that is None, and print it as `name`, unless that is None."""
        if name is not None:
            self._rows[name] = row
        if group is not None:
            self._groups.setdefault(group, []).append(row)

    def to_markdown(self) -> str:
        if not self._rows and not self._groups:
            return ""
        means = {
            f"**mean {group}".strip() + "**": self.average_rows(rows) for group, rows in sorted(self._groups.items())
        }
        lines = [[self.title, *self.columns]]
        for name, row in (self._rows | means).items():
            lines.append([name, *("-" if value is None else f"{value:.{self.decimal_count}f}" for value in row)])
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines) + "\n"

    def average_rows(self, rows: Sequence[ResultRow]) -> ResultRow:
        """Return the mean of each column, or None if it lacks a value: a mean over fewer clips is not comparable."""
        return [None if None in column else self.mean_function(list(column)) for column in zip(*rows, strict=True)]
