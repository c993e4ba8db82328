"""Encoding timed text in a container's subtitle format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av
from av.container import OutputContainer
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import SubtitleSet

from vs_vfi.cli.containers import Container
from vs_vfi.cli.streams.timestamp_map import TimestampMap

TIME_BASE = Fraction(1, 1000)
_STYLE_FIELD, _TEXT_FIELD = 2, 8  # indices in an ASS event
_DRAWING = re.compile(r"\{[^}]*\\p[1-9][^}]*\}.*?(?=\{[^}]*\\p0|$)")  # vector commands, which only ASS renders
_MARKUP = re.compile(r"\{\\[^}]*\}?|\\[Nn]")  # override tags and line breaks


@dataclass(frozen=True)
class Cue:
    """`start` and `end` are output timestamps in `TIME_BASE`. `event` is an ASS event, as FFmpeg's decoders return."""

    start: int
    end: int
    event: str  # ReadOrder,Layer,Style,Name,MarginL,MarginR,MarginV,Effect,Text

    @property
    def style(self) -> str:
        return self.event.split(",", _TEXT_FIELD)[_STYLE_FIELD]

    @property
    def text(self) -> str:
        return self.event.split(",", _TEXT_FIELD)[_TEXT_FIELD]

    def replace_text(self, text: str) -> "Cue":
        return replace(self, event=self.event.removesuffix(self.text) + text)


def map_interval(start: Fraction, end: Fraction, timestamp_map: TimestampMap) -> tuple[int, int] | None:
    """Return the output timestamps, in `TIME_BASE`, of an interval of source time; None if it is trimmed away."""
    interval = timestamp_map.to_output_range(start, end)
    return interval and (round(interval[0] / TIME_BASE), round(interval[1] / TIME_BASE))


class CueEncoder:
    """Adds a text subtitle stream to `output`, and encodes cues that arrive in order of start time.

    Samples in mp4 and mov cannot overlap. There, a sample begins at every cue's start and end, and holds the text of
    all cues that are active.
    """

    def __init__(self, output: OutputContainer, container: Container, ass_header: bytes | None) -> None:
        stream = output.add_stream(container.subtitle_encoder, time_base=TIME_BASE)
        assert isinstance(stream, SubtitleStream)
        stream.cctx.subtitle_header = ass_header
        self.stream = stream
        self._is_ass = container.subtitle_encoder == "ass"
        self._merges_overlaps = container.is_quicktime
        self._active_cues: list[Cue] = []
        self._timestamp = 0  # no later packet may start before this

    def encode(self, cue: Cue) -> Iterator[av.Packet[Any]]:
        if cue.event.count(",") < _TEXT_FIELD:
            return
        if not self._is_ass:
            cue = cue.replace_text(_DRAWING.sub("", cue.text).replace(r"\h", "\N{NO-BREAK SPACE}"))
        if not _MARKUP.sub("", cue.text).strip():
            return  # mp4 marks gaps with empty samples, and FFmpeg reads an empty WebVTT block as damage
        start = max(cue.start, self._timestamp)
        cue = replace(cue, start=start, end=max(cue.end, start + 1))
        if self._merges_overlaps:
            yield from self._encode_until(start)
            self._active_cues.append(cue)
        else:
            yield self._encode_packet(cue)
        self._timestamp = start

    def flush(self) -> Iterator[av.Packet[Any]]:
        yield from self._encode_until(max((cue.end for cue in self._active_cues), default=0))

    def _encode_until(self, timestamp: int) -> Iterator[av.Packet[Any]]:
        while self._active_cues and self._timestamp < timestamp:
            end = min(timestamp, *(cue.end for cue in self._active_cues))
            yield self._encode_packet(replace(_merge_cues(self._active_cues), start=self._timestamp, end=end))
            self._timestamp = end
            self._active_cues = [cue for cue in self._active_cues if cue.end > end]

    def _encode_packet(self, cue: Cue) -> av.Packet[Any]:
        packet = self.stream.cctx.encode_subtitle(SubtitleSet.create(cue.event.encode(), 0, cue.end - cue.start))
        packet.stream, packet.time_base = self.stream, TIME_BASE
        packet.pts, packet.dts, packet.duration = cue.start, cue.start, cue.end - cue.start
        return packet


def _merge_cues(cues: list[Cue]) -> Cue:
    """Return one cue with a line for each distinct text, each in its own style."""
    first, *remaining = {cue.text: cue for cue in cues}.values()
    return first.replace_text(first.text + "".join(rf"\N{{\r{cue.style}}}{cue.text}" for cue in remaining))
