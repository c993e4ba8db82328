"""SMPTE timecodes: moving a start timecode to another frame and frame rate."""

import re
from fractions import Fraction
from math import floor

_TIMECODE = re.compile(r"(\d+):(\d\d):(\d\d)([:;.,])(\d+)")  # any separator but a colon means drop-frame
_MAX_NOMINAL_RATE = 255  # QuickTime stores the rate in one byte
_SECONDS_PER_DAY = 24 * 60 * 60
_TIMESTAMP_PRECISION = Fraction(1, 1000)  # seconds; Matroska rounds timestamps to this


def convert_timecode(timecode: str, source_fps: Fraction, output_fps: Fraction, offset: Fraction) -> str | None:
    """Return the timecode `offset` seconds after `timecode`, with its frame field counted at `output_fps`.

    Return None if `timecode` is malformed, or if either rate has no timecode.
    """
    match = _TIMECODE.fullmatch(timecode)
    source_rate, output_rate = round(source_fps), round(output_fps)
    if not match or source_rate < 1 or not 1 <= output_rate <= _MAX_NOMINAL_RATE:
        return None
    is_drop_frame = match[4] != ":"
    source_drop_count = _get_drop_count(source_rate) if is_drop_frame else 0
    minutes = 60 * int(match[1]) + int(match[2])
    label = (60 * minutes + int(match[3])) * source_rate + int(match[5])
    position = Fraction(label - source_drop_count * (minutes - minutes // 10))
    if offset:
        position += (offset + _TIMESTAMP_PRECISION) * source_fps
    seconds, frames = divmod(position + _count_dropped(floor(position), source_rate, source_drop_count), source_rate)
    seconds %= _SECONDS_PER_DAY
    separator = ";" if is_drop_frame and (output_fps / Fraction(30000, 1001)).denominator == 1 else ":"
    frame = frames * output_rate // source_rate
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{separator}{frame:02}"


def _get_drop_count(nominal_rate: int) -> int:
    """Return how many labels drop-frame timecode skips at the start of each minute, except every tenth."""
    return 0 if nominal_rate % 30 else nominal_rate // 15


def _count_dropped(frame_index: int, nominal_rate: int, drop_count: int) -> int:
    """Return how many labels are skipped between 00:00:00;00 and frame `frame_index`."""
    frames_per_minute = 60 * nominal_rate - drop_count
    period_count, remainder = divmod(frame_index, 10 * frames_per_minute + drop_count)
    return drop_count * (9 * period_count + max(remainder - drop_count, 0) // frames_per_minute)
