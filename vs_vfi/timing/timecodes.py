"""The `timecodes` argument: a v2 timestamp file, or a list of seconds."""

import re
from collections.abc import Iterable
from math import isfinite, nan
from os import PathLike
from pathlib import Path
from typing import Any, SupportsFloat

from vs_vfi_models.errors import InvalidArgumentError

type Timecodes = str | PathLike[str] | Iterable[SupportsFloat]

HEADER_PATTERN = re.compile(r"#\s*time(?:code|stamp)s?\s+format\s+(v\d+)", re.IGNORECASE)


def read_timecodes(timecodes: Timecodes) -> list[float]:
    """Return strictly increasing timestamps, in seconds."""
    if isinstance(timecodes, str | PathLike):
        return [
            time / 1000
            for time in _parse_increasing_times(_read_lines(Path(timecodes)), f"{timecodes}, line", "milliseconds")
        ]
    if isinstance(timecodes, bytes) or not isinstance(timecodes, Iterable):
        raise InvalidArgumentError(
            f"timecodes={timecodes!r} is not allowed. Use a v2 timestamp file's path, or a list of seconds."
        )
    return _parse_increasing_times(enumerate(timecodes), "timecodes, item", "seconds")


def _read_lines(path: Path) -> Iterable[tuple[int, str]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidArgumentError(f"timecodes: cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidArgumentError(
            f"timecodes: {path} is not UTF-8 text. Use a v2 timestamp file, saved as UTF-8."
        ) from None
    header = HEADER_PATTERN.search(text)
    if not header or header[1].lower() != "v2":
        # Without the header, the unit of the numbers is unknown.
        problem = f"is in format {header[1]}" if header else 'lacks the line "# timestamp format v2"'
        raise InvalidArgumentError(f"timecodes: {path} {problem}. Use a v2 file, as `mkvextract timestamps_v2` writes.")
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    return ((number, line) for number, line in enumerate(lines, 1) if line)


def _parse_increasing_times(entries: Iterable[tuple[int, Any]], location: str, unit: str) -> list[float]:
    times: list[float] = []
    for number, entry in entries:
        try:
            time = float(entry)
        except (TypeError, ValueError):
            time = nan
        if not isfinite(time):
            raise InvalidArgumentError(
                f"{location} {number}: {entry!r} is not a time. Use {unit}, written like 41.708."
            )
        if times and time <= times[-1]:
            raise InvalidArgumentError(
                f"{location} {number}: {entry} is not after {times[-1]}. List the timestamps in display order."
            )
        times.append(time)
    return times
