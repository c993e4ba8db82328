"""Mapping each input stream other than the main video to the output, and interleaving its packets."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from math import floor
from typing import Any, Protocol

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream
from av.subtitles.stream import SubtitleStream

from vs_vfi.cli.console import print_note
from vs_vfi.cli.containers import MKV, Y4M, Container
from vs_vfi.cli.ffmpeg import MOV_DEMUXER, get_codec_name, to_fraction
from vs_vfi.cli.input.probe import find_main_video_stream
from vs_vfi.cli.streams import metadata
from vs_vfi.cli.streams.attachments import add_attachment, is_attachment
from vs_vfi.cli.streams.audio import CopiedAudio, CopiedPcm, TranscodedAudio
from vs_vfi.cli.streams.audio_codecs import select_audio_encoding
from vs_vfi.cli.streams.captions import add_caption_streams
from vs_vfi.cli.streams.subtitles import CopiedSubtitles, TranscodedSubtitles
from vs_vfi.cli.streams.timestamp_map import TimestampMap

_AUDIO_PREROLL = 30  # seconds before --start from which audio is read
_MAX_INTERLEAVE_DELAY = 10  # seconds by which a file may store another stream after the video


class StreamHandler(Protocol):
    @property
    def stream(self) -> Stream: ...

    def process_packet(self, packet: av.Packet[Any] | None) -> Iterator[av.Packet[Any]]:
        """Yield the output packets for an input `packet`. None flushes the handler."""


class StreamMapper:
    """Adds the streams of `source` to `output`, with a note for each one that is converted or dropped."""

    def __init__(
        self,
        source: InputContainer,
        output: OutputContainer,
        container: Container,
        timestamp_map: TimestampMap,
        *,
        include_audio: bool,
        salvage: bool,
    ) -> None:
        self._source, self._output, self._container = source, output, container
        self._timestamp_map, self._salvage = timestamp_map, salvage
        self._video = find_main_video_stream(source)
        self._handlers: dict[int, list[StreamHandler]] = {}  # by source stream index
        self._unfinished_audio: set[int] = set()  # indices of the source streams that have not passed --end
        self._cover_packets: list[av.Packet[Any]] = []
        self._packets = self._demux_packets()
        self._read_time: Fraction | None = None  # the output time of the last video packet read
        self._stop_time: Fraction | None = None  # the `_read_time` after which no packet belongs to the output
        if timestamp_map.end is not None:
            source_end = timestamp_map.to_source_time(timestamp_map.end)
            self._stop_time = timestamp_map.to_output_time(source_end + _MAX_INTERLEAVE_DELAY)
        if container is Y4M:
            if len(source.streams) > 1:
                print_note("y4m holds only video: all other streams are dropped.")
            return
        for stream in source.streams:
            if stream.type == "subtitle" or (stream.type == "audio" and include_audio):
                self._add_stream(stream)
        if self._video:
            self._add_captions(self._video)
        for stream in source.streams:  # Matroska requires attachments after the tracks
            if is_attachment(stream):
                self._cover_packets += add_attachment(stream, output, container)
            elif stream.type not in ("audio", "subtitle") and stream is not self._video:
                self._report_dropped_stream(stream)
        metadata.copy_chapters(source, output, timestamp_map)

    def copy_metadata(self, video_stream: av.VideoStream, fps: Fraction) -> None:
        """Copy the tags of the file and of its video. `fps` is the output's frame rate, or 0 if that is variable."""
        if self._container is Y4M:
            return
        file_tags = metadata.filter_stale_tags(self._source.metadata)
        if self._video:
            metadata.copy_tags(self._video, video_stream)
            metadata.copy_timecode(self._source, self._video, video_stream, fps, self._timestamp_map)
            if reel_name := metadata.find_tag(self._source, "reel_name"):
                is_stream_tag = metadata.supports_reel_name(video_stream, self._container)
                (video_stream.metadata if is_stream_tag else file_tags)["reel_name"] = reel_name
        metadata.set_file_tags(self._output, self._container, file_tags, has_cover=bool(self._cover_packets))

    def write_until(self, time: Fraction | None) -> None:
        """Write the packets that the input stores before output `time`; with None, all that remain."""
        self._output.mux(self._cover_packets)
        self._cover_packets = []
        while self._handlers and (time is None or self._read_time is None or self._read_time <= time):
            packet = next(self._packets, None)
            if packet is None or self._is_past_stop_time():
                for handler in chain.from_iterable(self._handlers.values()):
                    self._output.mux(list(handler.process_packet(None)))
                self._handlers = {}
            elif packet.size:
                self._route_packet(packet)

    def _is_past_stop_time(self) -> bool:
        if self._stop_time is None or self._read_time is None:
            return False
        return self._read_time > self._stop_time and not self._unfinished_audio

    def _demux_packets(self) -> Iterator[av.Packet[Any]]:
        """Yield the input's packets, without the audio and video long before --start."""
        source, min_timestamps = self._source, {}
        start = self._timestamp_map.to_source_time(Fraction(0)) - _AUDIO_PREROLL
        if self._timestamp_map.trims_start and start > 0:
            # A cue that is displayed at --start can begin at any earlier time. Only the mov demuxer seeks to it.
            has_subtitles = any(stream.index in self._handlers for stream in source.streams.subtitles)
            if not has_subtitles or source.format.name == MOV_DEMUXER:
                source.seek(int(start * av.time_base))
            for stream in (*source.streams.audio, *source.streams.video):
                min_timestamps[stream.index] = floor(start / to_fraction(stream.time_base))
        for packet in source.demux():
            if packet.dts is None or packet.dts >= min_timestamps.get(packet.stream_index, packet.dts):
                yield packet

    def _route_packet(self, packet: av.Packet[Any]) -> None:
        if packet.dts is not None:
            time = self._timestamp_map.to_output_time(packet.dts * to_fraction(packet.time_base))
            if self._video is None or packet.stream is self._video:
                self._read_time = time
            if self._timestamp_map.is_past_end(time):
                self._unfinished_audio.discard(packet.stream_index)
        for handler in self._handlers.get(packet.stream_index, ()):
            for output_packet in handler.process_packet(packet):
                self._output.mux(output_packet)

    def _add_stream(self, stream: Stream) -> None:
        codec = get_codec_name(stream)
        output, container, timestamp_map = self._output, self._container, self._timestamp_map
        handler: StreamHandler
        if isinstance(stream, av.AudioStream) and stream.cctx and stream.cctx.sample_rate:
            handler = self._create_audio_handler(stream)
            self._unfinished_audio.add(stream.index)
        elif codec == "eia_608":
            self._add_captions(stream)
            return
        elif isinstance(stream, SubtitleStream) and container.supports_codec("subtitle", codec):
            handler = CopiedSubtitles(stream, output, container, timestamp_map)
        elif isinstance(stream, SubtitleStream) and stream.cctx and stream.cctx.codec.text_sub:
            handler = TranscodedSubtitles(stream, output, container, timestamp_map, self._salvage)
            print_note(f"{_describe_stream(stream)} is converted to {container.subtitle_encoder} for {container.name}.")
        else:
            self._report_dropped_stream(stream)
            return
        metadata.copy_tags(stream, handler.stream)
        self._handlers[stream.index] = [handler]

    def _create_audio_handler(self, stream: av.AudioStream) -> StreamHandler:
        codec, container, timestamp_map = get_codec_name(stream), self._container, self._timestamp_map
        if timestamp_map.ramp or not container.supports_codec("audio", codec):
            encoding = select_audio_encoding(stream, container)
            reason = "to change its speed" if timestamp_map.ramp else f"for {container.name}"
            print_note(f"{_describe_stream(stream)} is converted to {encoding.description} {reason}.")
            return TranscodedAudio(stream, self._output, encoding, timestamp_map, self._salvage)
        if codec.startswith("pcm_"):
            return CopiedPcm(stream, self._output, timestamp_map)
        return CopiedAudio(stream, self._output, container, timestamp_map)

    def _add_captions(self, stream: Stream) -> None:
        if handlers := add_caption_streams(stream, self._output, self._container, self._timestamp_map):
            self._handlers[stream.index] = [*handlers]

    def _report_dropped_stream(self, stream: Stream) -> None:
        label = _describe_stream(stream)
        if stream.type == "subtitle" and MKV.supports_codec("subtitle", get_codec_name(stream)):
            print_note(f"{label} is dropped: {self._container.name} cannot hold it. Write mkv to keep it.")
        elif not self._is_generated_by_muxer(stream):
            print_note(f"{label} is dropped.")

    def _is_generated_by_muxer(self, stream: Stream) -> bool:
        """Return whether `stream` is a QuickTime timecode or chapter track."""
        if stream.type != "data":
            return False
        is_chapter_track = stream.name == "bin_data" and stream.frames == len(self._source.chapters())
        return is_chapter_track or "timecode" in stream.metadata


def _describe_stream(stream: Stream) -> str:
    codec = get_codec_name(stream) or stream.metadata.get("handler_name", "unknown")
    return f"{stream.type} stream {stream.index} ({', '.join(filter(None, (codec, stream.language)))})"
