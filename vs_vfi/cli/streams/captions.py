"""CEA-608 closed captions, embedded in the video or in a QuickTime track, as text subtitle streams."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import batched, chain, pairwise
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream
from av.subtitles.codeccontext import SubtitleCodecContext
from av.subtitles.subtitle import AssSubtitle

from vs_vfi.cli.console import print_note, show_progress
from vs_vfi.cli.containers import Container
from vs_vfi.cli.ffmpeg import get_codec_name, open_container, to_fraction
from vs_vfi.cli.streams.cues import TIME_BASE, Cue, CueEncoder, map_interval
from vs_vfi.cli.streams.timestamp_map import TimestampMap

_ATSC_MARKER, _MPEG2_USER_DATA = b"GA94\x03", b"\0\0\1\xb2"
# By codec: bytes that precede caption data. MPEG-2 also has the DVD, SCTE 20 and Dish Network formats.
_MARKERS = dict.fromkeys(("h264", "hevc", "vvc", "av1"), (_ATSC_MARKER,)) | {
    "mpeg2video": (_ATSC_MARKER, *(_MPEG2_USER_DATA + prefix for prefix in (b"CC\x01\xf8", b"\x03", b"\x05\x02")))
}
_PREROLL = 30  # seconds before --start in which a caption that is still displayed may have been sent
_REORDER_DELAY = 1  # seconds after --end in which the decoder may return an earlier frame
_MIN_UPDATE_INTERVAL = Fraction(1, 4)  # seconds: roll-up captions arrive two characters a frame
_CAPTION_MODE_COMMANDS = (0x20, 0x25, 0x26, 0x27, 0x29)  # RCL, RU2, RU3, RU4, RDC
_TEXT_MODE_COMMANDS = (0x2A, 0x2B)  # TR, RTD


class _ChannelDecoder:
    """Decodes the byte pairs of one channel into the successive contents of the screen."""

    def __init__(self) -> None:
        context = av.CodecContext.create("cc_dec", "r")
        assert isinstance(context, SubtitleCodecContext)
        # The buffered mode returns a caption only when it is erased, and so loses the last one.
        context.options = {"real_time": "1", "real_time_latency_msec": "0"}
        context.pkt_timebase = TIME_BASE
        context.open()
        self.context = context
        self.screens: list[tuple[Fraction, Cue]] = []  # (source time, contents)
        self._pair_count = 0
        self._is_text_mode = False

    def decode_pair(self, first: int, second: int, time: Fraction) -> None:
        """`first` and `second` are 7-bit values, with the control codes of CC1."""
        if first in (0x14, 0x15) and second in _CAPTION_MODE_COMMANDS + _TEXT_MODE_COMMANDS:
            self._is_text_mode = second in _TEXT_MODE_COMMANDS
        if self._is_text_mode:
            return
        packet: av.Packet[Any] = av.Packet(bytes((0xFC, _add_parity(first), _add_parity(second))))
        self._pair_count += 1
        packet.pts = self._pair_count  # the decoder reports new characters only when the timestamp advances
        for subtitle in self.context.decode2(packet) or ():
            if isinstance(subtitle, AssSubtitle):
                self._add_screen(time, Cue(0, 0, subtitle.ass.decode(errors="replace")))

    def _add_screen(self, time: Fraction, screen: Cue) -> None:
        if self.screens:
            previous_time, previous = self.screens[-1]
            if screen.text == previous.text:
                return
            is_extension = bool(previous.text) and screen.text.startswith(previous.text)
            if time <= previous_time or (is_extension and time - previous_time < _MIN_UPDATE_INTERVAL):
                time = self.screens.pop()[0]
        self.screens.append((time, screen))

    def build_cues(self, end_time: Fraction, timestamp_map: TimestampMap) -> list[Cue]:
        """Each screen lasts until the next one, and the last until source time `end_time`."""
        return [
            Cue(*interval, screen.event)
            for (start, screen), (end, _) in pairwise([*self.screens, (end_time, Cue(0, 0, ""))])
            if screen.text and (interval := map_interval(start, max(start, end), timestamp_map))
        ]


class _CaptionDemuxer:
    """Splits cc_data into the channels CC1 to CC4. FFmpeg's decoder would mix a field's channels and XDS."""

    def __init__(self) -> None:
        self.decoders: dict[int, _ChannelDecoder] = {}
        self.has_cea708 = False
        self._current_channels: list[int | None] = [1, None]  # by field

    def demux(self, data: bytes, time: Fraction) -> None:
        for header, first, second in batched(data[: len(data) // 3 * 3], 3):
            is_valid, field = header & 4, header & 3
            if is_valid and field < 2:
                self._route_pair(field, first & 0x7F, second & 0x7F, time)
            elif is_valid and (first or second):
                self.has_cea708 = True

    def _route_pair(self, field: int, first: int, second: int, time: Fraction) -> None:
        if 0x01 <= first < 0x10:  # an XDS packet: program metadata
            self._current_channels[field] = None
        elif 0x10 <= first < 0x20:  # a control code, whose bit 3 selects the field's second channel
            self._current_channels[field] = 1 + 2 * field + bool(first & 8)
            first &= ~8
        if (first or second) and (channel := self._current_channels[field]):
            if channel not in self.decoders:
                self.decoders[channel] = _ChannelDecoder()
            self.decoders[channel].decode_pair(first, second, time)


class CaptionStream:
    """Writes decoded captions as the packets of their source stream are read, which interleaves them."""

    def __init__(self, cues: list[Cue], encoder: CueEncoder, timestamp_map: TimestampMap) -> None:
        self._cues, self._encoder, self._timestamp_map = deque(cues), encoder, timestamp_map
        self.stream = encoder.stream

    def process_packet(self, packet: av.Packet[Any] | None) -> Iterator[av.Packet[Any]]:
        if packet is None:
            while self._cues:
                yield from self._encoder.encode(self._cues.popleft())
            yield from self._encoder.flush()
        elif packet.pts is not None:
            timestamp = self._timestamp_map.to_output_time(packet.pts * to_fraction(packet.time_base)) / TIME_BASE
            while self._cues and self._cues[0].start <= timestamp:
                yield from self._encoder.encode(self._cues.popleft())


def add_caption_streams(
    source: Stream, output: OutputContainer, container: Container, timestamp_map: TimestampMap
) -> list[CaptionStream]:
    """Add a subtitle stream to `output` for each channel of `source`, a video or eia_608 stream, that has text."""
    path = Path(source.container.name)
    if source.type == "video" and not _has_caption_marker(path, source, timestamp_map):
        return []
    demuxer, end_time = _CaptionDemuxer(), Fraction(0)
    with open_container(path) as input_container, show_progress("Reading captions", None):
        for data, time, duration in _read_caption_data(input_container, source.index, timestamp_map):
            demuxer.demux(data, time)
            end_time = max(end_time, time + duration)
    handlers = []
    for channel, decoder in sorted(demuxer.decoders.items()):
        if cues := decoder.build_cues(end_time, timestamp_map):
            handler = CaptionStream(cues, CueEncoder(output, container, decoder.context.subtitle_header), timestamp_map)
            handler.stream.metadata["title"] = f"CC{channel}"
            if source.type == "subtitle" and source.language:
                handler.stream.metadata["language"] = source.language
            handler.stream.disposition = Disposition.hearing_impaired | Disposition.captions
            handlers.append(handler)
            print_note(
                f"closed captions CC{channel} of stream {source.index} become a {container.subtitle_encoder} stream."
            )
    if demuxer.has_cea708 and not any(decoder.screens for decoder in demuxer.decoders.values()):
        print_note("CEA-708 closed captions are dropped: only CEA-608 captions can be decoded.")
    return handlers


def _has_caption_marker(path: Path, video: Stream, timestamp_map: TimestampMap) -> bool:
    """Search the packets without decoding them. A false positive costs one decoding pass."""
    markers = _MARKERS.get(get_codec_name(video))
    if not markers:
        return False
    with open_container(path) as container:
        payloads = map(bytes, _read_packets(container, video.index, timestamp_map))
        return any(marker in payload for payload in payloads for marker in markers)


def _read_caption_data(
    container: InputContainer, index: int, timestamp_map: TimestampMap
) -> Iterator[tuple[bytes, Fraction, Fraction]]:
    """Yield (cc_data, source time, duration) for each frame or sample of stream `index`, in presentation order."""
    stream = container.streams[index]
    time_base = to_fraction(stream.time_base)
    packets = _read_packets(container, index, timestamp_map)
    if not isinstance(stream, av.VideoStream):
        for packet in packets:
            yield bytes(packet), (packet.pts or 0) * time_base, (packet.duration or 0) * time_base
        return
    stream.cctx.thread_type = "AUTO"
    stream.cctx.options |= {"skip_loop_filter": "all", "skip_idct": "all"}  # the pixels are not used
    time = (stream.start_time or 0) * time_base
    for frame in _decode_frames(stream, packets):
        time = time if frame.pts is None else frame.pts * time_base
        duration = frame.duration * time_base
        side_data = frame.side_data.get("A53_CC")
        yield b"" if side_data is None else bytes(side_data), time, duration
        time += duration


def _decode_frames(stream: av.VideoStream, packets: Iterator[av.Packet[Any]]) -> Iterator[av.VideoFrame]:
    for packet in chain(packets, [None]):
        with suppress(av.FFmpegError):  # damage was reported when the video was indexed
            yield from stream.decode(packet)


def _read_packets(container: InputContainer, index: int, timestamp_map: TimestampMap) -> Iterator[av.Packet[Any]]:
    """Yield the packets of stream `index` around the output's time range."""
    if timestamp_map.trims_start and (start := timestamp_map.to_source_time(Fraction(0))) > _PREROLL:
        container.seek(int((start - _PREROLL) * av.time_base))
    end = None if timestamp_map.end is None else timestamp_map.to_source_time(timestamp_map.end) + _REORDER_DELAY
    with suppress(av.FFmpegError):  # damage was reported when the video was indexed
        for packet in container.demux(container.streams[index]):
            if end is not None and packet.dts is not None and packet.dts * to_fraction(packet.time_base) > end:
                return
            if packet.size:
                yield packet


def _add_parity(value: int) -> int:
    """Set bit 7 so that the byte has odd parity."""
    return value if value.bit_count() % 2 else value | 0x80
