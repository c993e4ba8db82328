"""Values for inclusive ranges of source frames."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

from vs_vfi.arguments.errors import prefix_errors
from vs_vfi.arguments.numeric import parse_frame_number
from vs_vfi_models.errors import InvalidArgumentError


class FrameRange[T](NamedTuple):
    first: int
    last: int
    value: T


@dataclass(frozen=True)
class FrameRangeMap[T]:
    """Sorted, disjoint `ranges`, and the `default` value of the frames outside them."""

    ranges: list[FrameRange[T]]
    default: T

    @classmethod
    def from_mapping(cls, name: str, entries: object, length: int, parse_value: Callable[[Any], T], default: T) -> Self:
        """Parse the argument `name`, a {(first, last): value} mapping, for a clip of `length` frames."""
        if not isinstance(entries, Mapping):
            raise InvalidArgumentError(
                f"{name}={entries!r} is not a mapping. Use {{(first, last): ...}}, in source frames."
            )
        ranges = []
        for key, value in entries.items():
            if not isinstance(key, tuple) or len(key) != 2:
                raise InvalidArgumentError(
                    f"{name} has the key {key!r}. Use (first, last), an inclusive range of source frames."
                )
            first, last = (parse_frame_number(f"{name} range {key}", end, length) for end in key)
            if first > last:
                raise InvalidArgumentError(f"{name} range {key} ends before it starts. Use (first, last).")
            with prefix_errors(f"{name} range {key}"):
                ranges.append(FrameRange(first, last, parse_value(value)))
        ranges.sort(key=lambda entry: entry.first)
        for previous, following in pairwise(ranges):
            if following.first <= previous.last:
                raise InvalidArgumentError(
                    f"{name} ranges {previous[:2]} and {following[:2]} overlap. "
                    "A range includes its last frame: start the next one after it."
                )
        return cls(ranges, default)

    def get_value(self, frame: int) -> T:
        index = bisect_right(self.ranges, frame, key=lambda entry: entry.first) - 1
        return self.ranges[index].value if index >= 0 and frame <= self.ranges[index].last else self.default
