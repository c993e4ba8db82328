"""Parsing of numeric arguments into exact fractions and frame numbers."""

from collections.abc import Iterable
from fractions import Fraction
from numbers import Integral, Rational, Real

from vs_vfi_models.errors import InvalidArgumentError

type Number = int | float | Fraction | str

MAX_DENOMINATOR = 1_000_000  # for a float argument: 0.1 is parsed as 1/10, and 1 / 3 as 1/3
MAX_EXACT_DENOMINATOR = 10**9  # for a rational argument: VapourSynth stores rates and durations in 64 bits
MAX_RATE_RATIO = 1000


def parse_fraction(name: str, value: object, minimum: Fraction | int, maximum: Fraction | int) -> Fraction:
    """Return the argument `name` as a fraction. Raise ValueError unless `minimum <= value <= maximum`."""
    number = _to_fraction(value)
    if number is None or not minimum <= number <= maximum:
        raise InvalidArgumentError(
            f"{name}={value!r} is not allowed. Use a number from {float(minimum):g} to {float(maximum):g}, "
            'or a fraction such as "5/2".'
        )
    return number


def _to_fraction(value: object) -> Fraction | None:
    if isinstance(value, bool) or not isinstance(value, Real | str):
        return None
    try:
        if isinstance(value, Rational):
            return Fraction(int(value.numerator), int(value.denominator)).limit_denominator(MAX_EXACT_DENOMINATOR)
        if isinstance(value, str) and "/" in value:
            return Fraction(value).limit_denominator(MAX_EXACT_DENOMINATOR)
        return Fraction(float(value)).limit_denominator(MAX_DENOMINATOR)
    except (ValueError, ZeroDivisionError, OverflowError):
        return None


def parse_frame_rate(fps: object) -> Fraction:
    """Return `fps` in frames per second. A decimal that abbreviates an NTSC rate is that rate: 59.94 is 60000/1001."""
    rate = parse_fraction("fps", fps, Fraction(1, 1000), 1_000_000)
    if isinstance(fps, Rational) or "/" in str(fps):
        return rate
    nominal_rate = round(rate)
    ntsc_rate = Fraction(nominal_rate * 1000, 1001)
    return ntsc_rate if nominal_rate >= 12 and nominal_rate % 3 == 0 and abs(rate - ntsc_rate) < 0.005 else rate


def parse_frame_number(name: str, value: object, length: int) -> int:
    """Return `value`, from the argument `name`, as an index into a clip of `length` frames."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not 0 <= int(value) < length:
        raise InvalidArgumentError(
            f"{name} names frame {value!r}. Use integers from 0 to {length - 1}, the last frame."
        )
    return int(value)


def parse_frame_numbers(name: str, values: object, length: int) -> list[int]:
    """Return the frame numbers in the argument `name`, sorted and unique."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidArgumentError(f"{name}={values!r} is not a list. Use a list of frame numbers, such as [17, 90].")
    return sorted({parse_frame_number(name, value, length) for value in values})


def parse_speed(value: object) -> Fraction:
    return parse_fraction("speed", value, Fraction(1, MAX_RATE_RATIO), MAX_RATE_RATIO)


def parse_factor(factor: Number) -> Fraction:
    return parse_fraction("factor", factor, Fraction(1, MAX_RATE_RATIO), MAX_RATE_RATIO)


def parse_shutter(shutter: Number) -> Fraction:
    """Return the shutter angle `shutter` as a fraction of an output frame's duration."""
    return parse_fraction("shutter", shutter, 0, 360) / 360
