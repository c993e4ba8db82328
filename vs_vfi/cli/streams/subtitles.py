"""Subtitle stream handlers: packet copy, and transcoding to another text format."""

from collections.abc import Iterator
from typing import Any

import av
from av.container import OutputContainer
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import AssSubtitle

from vs_vfi.cli.console import print_note
from vs_vfi.cli.containers import Container
from vs_vfi.cli.ffmpeg import to_fraction
from vs_vfi.cli.streams.cues import TIME_BASE, Cue, CueEncoder, map_interval
from vs_vfi.cli.streams.timestamp_map import TimestampMap

_EMPTY_MOV_TEXT = b"\0\0"  # a text length of 0


class CopiedSubtitles:
    """Copies the packets of a subtitle stream, with output timestamps."""

    def __init__(
        self, source: SubtitleStream, output: OutputContainer, container: Container, timestamp_map: TimestampMap
    ) -> None:
        self.stream = output.add_stream_from_template(source)
        self._timestamp_map = timestamp_map
        self._is_mov_text = source.name == "mov_text"
        self._min_step = int(container.is_quicktime)  # mp4 and mov require strictly increasing timestamps
        self._min_start = 0

    def process_packet(self, packet: av.Packet[Any] | None) -> Iterator[av.Packet[Any]]:
        if packet is None or (interval := _map_packet_interval(packet, self._timestamp_map)) is None:
            return
        if self._is_mov_text and bytes(packet).startswith(_EMPTY_MOV_TEXT):
            return  # the muxer writes its own empty samples between cues
        start = max(interval[0], self._min_start)
        self._min_start = start + self._min_step
        packet.stream, packet.time_base = self.stream, TIME_BASE
        packet.pts, packet.dts, packet.duration = start, start, max(interval[1] - start, 0)
        yield packet


class TranscodedSubtitles:
    """Decodes a text subtitle stream and encodes it in the container's text format."""

    def __init__(
        self,
        source: SubtitleStream,
        output: OutputContainer,
        container: Container,
        timestamp_map: TimestampMap,
        salvage: bool,
    ) -> None:
        self._source, self._timestamp_map, self._salvage = source, timestamp_map, salvage
        source.cctx.options["sub_charenc_mode"] = "ignore"  # by default the decoder rejects invalid UTF-8
        source.cctx.open(strict=False)  # the decoder generates the header, with the styles
        self._encoder = CueEncoder(output, container, source.cctx.subtitle_header)
        self.stream = self._encoder.stream
        self._has_reported_invalid_utf8 = False

    def process_packet(self, packet: av.Packet[Any] | None) -> Iterator[av.Packet[Any]]:
        if packet is None:
            yield from self._encoder.flush()
        elif interval := _map_packet_interval(packet, self._timestamp_map):
            for event in self._decode_events(packet):
                yield from self._encoder.encode(Cue(*interval, event))

    def _decode_events(self, packet: av.Packet[Any]) -> Iterator[str]:
        try:
            subtitles = self._source.cctx.decode2(packet)
        except av.FFmpegError as error:
            if self._salvage:
                return
            raise ValueError(
                f"subtitle stream {self._source.index} is damaged and cannot be converted. "
                "Pass --salvage to skip the cues that cannot be decoded."
            ) from error
        for subtitle in subtitles or ():
            if isinstance(subtitle, AssSubtitle):
                event = subtitle.ass.decode(errors="replace")
                if event.encode() != subtitle.ass and not self._has_reported_invalid_utf8:
                    self._has_reported_invalid_utf8 = True
                    print_note(
                        f"subtitle stream {self._source.index} has bytes that are not UTF-8; they become U+FFFD."
                    )
                yield event


def _map_packet_interval(packet: av.Packet[Any], timestamp_map: TimestampMap) -> tuple[int, int] | None:
    if packet.pts is None:
        return None
    time_base = to_fraction(packet.time_base)
    return map_interval(packet.pts * time_base, (packet.pts + (packet.duration or 0)) * time_base, timestamp_map)
