"""Audio stream handlers: packet copy, PCM copy, and transcoding for another container or speed."""

from collections.abc import Iterator
from fractions import Fraction
from math import ceil
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from vs_vfi.cli.containers import Container
from vs_vfi.cli.ffmpeg import to_fraction
from vs_vfi.cli.streams.audio_codecs import AudioEncoding
from vs_vfi.cli.streams.timestamp_map import TimestampMap
from vs_vfi.cli.streams.varispeed import AudioSamples, VarispeedResampler

_MAX_LEADING_INVALID_PACKETS = 256  # a stream that was cut from a longer one may begin with invalid packets
_MAX_PRIMING_DURATION = 0.1  # seconds before the origin that a decoder may need; an edit list hides any more
_MAX_JITTER = 0.015  # seconds by which a timestamp may deviate before it counts as a gap or an overlap
_MAX_PACKET_SAMPLES = 4608  # at up to 48 kHz: FLAC's limit, and the largest among the codecs that are copied
_MAX_PACKET_DURATION = Fraction(1, 8)  # seconds, at higher rates and for Opus
_PCM_SILENCE = {"pcm_u8": 0x80, "pcm_alaw": 0xD5, "pcm_mulaw": 0xFF}  # byte values; 0 in other formats


class CopiedAudio:
    """Copies compressed packets with output timestamps. Trimming is exact to the packet."""

    def __init__(
        self, source: av.AudioStream, output: OutputContainer, container: Container, timestamp_map: TimestampMap
    ) -> None:
        self.stream = output.add_stream_from_template(source)
        # Matroska has players skip this many samples, which must not include any that are dropped here.
        self.stream.cctx.initial_padding = min(
            source.cctx.initial_padding, round(_MAX_PRIMING_DURATION * source.cctx.sample_rate)
        )
        self._timestamp_map, self._time_base = timestamp_map, to_fraction(source.time_base)
        self._timestamp_offset = round(timestamp_map.to_output_time(Fraction(0)) / self._time_base)
        self._min_time = 0 if timestamp_map.trims_start else -_MAX_PRIMING_DURATION
        self._last_timestamp: int | None = None
        self._next_pts: int | None = None
        # mp4 and mov store a gap as part of the preceding packet's duration.
        max_samples = max(_MAX_PACKET_SAMPLES, source.cctx.frame_size)
        self._max_duration = (
            max(_MAX_PACKET_DURATION, Fraction(max_samples, source.cctx.sample_rate)) // self._time_base
        )
        self._min_step = int(container.is_quicktime)  # mp4 and mov require strictly increasing timestamps

    def process_packet(self, packet: av.Packet[Any] | None) -> Iterator[av.Packet[Any]]:
        if packet is None or (pts := self._next_pts if packet.pts is None else packet.pts) is None:
            return
        packet.duration = min(packet.duration or 0, self._max_duration)
        self._next_pts = pts + packet.duration
        timestamp = pts + self._timestamp_offset
        start, end = timestamp * self._time_base, (timestamp + packet.duration) * self._time_base
        if end <= self._min_time or self._timestamp_map.is_past_end(start):
            return
        self._last_timestamp = (
            timestamp if self._last_timestamp is None else max(timestamp, self._last_timestamp + self._min_step)
        )
        packet.pts = packet.dts = self._last_timestamp
        packet.stream = self.stream
        yield packet


class CopiedPcm:
    """Copies PCM as contiguous samples, because mov stores no timestamps for it. Trimming is exact to the sample."""

    def __init__(self, source: av.AudioStream, output: OutputContainer, timestamp_map: TimestampMap) -> None:
        self.stream = output.add_stream_from_template(source)
        self._source, self._timestamp_map, self._sample_rate = source, timestamp_map, source.cctx.sample_rate
        self.stream.time_base = Fraction(1, self._sample_rate)
        codec = source.cctx.codec.canonical_name
        sample_size = 1 if codec.endswith("law") else int(codec[len("pcm_s") :].rstrip("lbe")) // 8
        self._block_size = sample_size * source.cctx.channels
        self._silence = bytes([_PCM_SILENCE.get(codec, 0)]) * self._block_size
        self._end_index = None if timestamp_map.end is None else ceil(timestamp_map.end * self._sample_rate)
        self._next_index: int | None = None  # the output index of the next sample; negative before the output starts

    def process_packet(self, packet: av.Packet[Any] | None) -> Iterator[av.Packet[Any]]:
        if packet is None:
            return
        time = (
            self._timestamp_map.source_start if packet.pts is None else packet.pts * to_fraction(self._source.time_base)
        )
        index = round(self._timestamp_map.to_output_time(time) * self._sample_rate)
        if self._next_index is None:
            self._next_index = index
        gap = 0 if packet.pts is None else _remove_jitter(index - self._next_index, self._sample_rate)
        if gap > 0:
            silence_end = index if self._end_index is None else min(index, self._end_index)
            for start in range(max(self._next_index, 0), silence_end, self._sample_rate):
                yield from self._create_packets(self._silence * min(self._sample_rate, silence_end - start), start)
            self._next_index = index
        data = bytes(packet)[max(-gap, 0) * self._block_size :]
        yield from self._create_packets(data, self._next_index)
        self._next_index += len(data) // self._block_size

    def _create_packets(self, data: bytes, index: int) -> Iterator[av.Packet[Any]]:
        """Yield the part of `data`, which starts at output sample `index`, that lies in the output."""
        start, end = max(index, 0), index + len(data) // self._block_size
        end = end if self._end_index is None else min(end, self._end_index)
        if start < end:
            offset, size = (start - index) * self._block_size, (end - start) * self._block_size
            packet: av.Packet[Any] = av.Packet(data[offset : offset + size])
            packet.stream, packet.time_base, packet.is_keyframe = self.stream, Fraction(1, self._sample_rate), True
            packet.pts, packet.dts, packet.duration = start, start, end - start
            yield packet


class TranscodedAudio:
    """Decodes a stream, resamples it along the timestamp map, and encodes it with `encoding`."""

    def __init__(
        self,
        source: av.AudioStream,
        output: OutputContainer,
        encoding: AudioEncoding,
        timestamp_map: TimestampMap,
        salvage: bool,
    ) -> None:
        self._source, self._timestamp_map, self._salvage, self._invalid_packet_count = source, timestamp_map, salvage, 0
        self._channel_count, self._layout, self._sample_rate = (
            source.cctx.channels,
            encoding.layout,
            encoding.sample_rate,
        )
        stream = output.add_stream(encoding.encoder, self._sample_rate, time_base=Fraction(1, self._sample_rate))
        assert isinstance(stream, av.AudioStream)
        stream.cctx.layout = self._layout
        if encoding.sample_format:
            stream.cctx.format = encoding.sample_format
        if encoding.bit_rate:
            stream.cctx.bit_rate = encoding.bit_rate
        self.stream = stream
        self._resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}  # broadcasts change layout midway
        self._varispeed: VarispeedResampler | None = None
        self._start_time = Fraction(0)  # the source time of the resampler's first input sample

    def process_packet(self, packet: av.Packet[Any] | None) -> Iterator[av.Packet[Any]]:
        try:
            frames = self._source.decode(packet)
        except av.FFmpegError:
            frames = []
            self._invalid_packet_count += 1
            self._check_damage(
                is_damaged=self._varispeed is not None or self._invalid_packet_count > _MAX_LEADING_INVALID_PACKETS
            )
        for frame in frames:
            for samples in self._align_samples(frame):
                yield from self._encode_samples(samples)
        if packet is None:
            self._check_damage(is_damaged=self._varispeed is None and self._invalid_packet_count > 0)
            yield from self._encode_samples(None)
            yield from self.stream.encode(None)

    def _check_damage(self, is_damaged: bool) -> None:
        if is_damaged and not self._salvage:
            raise ValueError(
                f"audio stream {self._source.index} is damaged and cannot be converted. "
                "Pass --salvage to skip the packets that cannot be decoded, or --no-audio."
            )

    def _align_samples(self, frame: av.AudioFrame) -> Iterator[AudioSamples]:
        """Yield silence for any gap before `frame`, then its samples without any overlap."""
        time = None if frame.pts is None else frame.pts * to_fraction(self._source.time_base)
        if self._varispeed is None:
            self._start_time = self._timestamp_map.source_start if time is None else time
            first_index = max(round(self._timestamp_map.to_output_time(self._start_time) * self._sample_rate), 0)
            self._varispeed = VarispeedResampler(self._get_input_position, first_index, self._channel_count)
        gap = (
            0
            if time is None
            else round((time - self._start_time) * self._sample_rate) - self._varispeed.input_sample_count
        )
        gap = _remove_jitter(gap, self._sample_rate)
        for remaining_count in range(gap, 0, -self._sample_rate):
            yield np.zeros((self._channel_count, min(remaining_count, self._sample_rate)))
        input_format = (frame.format.name, frame.layout.name, frame.sample_rate)
        if input_format not in self._resamplers:
            keeps_channels = frame.layout.nb_channels == self._channel_count  # channels are then relabeled, never mixed
            self._resamplers[input_format] = av.AudioResampler(
                "dbl", frame.layout if keeps_channels else self._layout, self._sample_rate
            )
        for packed in self._resamplers[input_format].resample(frame):
            yield np.asarray(packed.to_ndarray(), np.float64).reshape(-1, self._channel_count).T[:, max(-gap, 0) :]

    def _get_input_position(self, output_index: int) -> float:
        return float(
            (self._timestamp_map.to_source_time(Fraction(output_index, self._sample_rate)) - self._start_time)
            * self._sample_rate
        )

    def _encode_samples(self, samples: AudioSamples | None) -> Iterator[av.Packet[Any]]:
        for first_index, block in self._varispeed.resample(samples) if self._varispeed else ():
            trimmed = (
                block
                if self._timestamp_map.end is None
                else block[:, : max(ceil(self._timestamp_map.end * self._sample_rate) - first_index, 0)]
            )
            if trimmed.size:
                frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(trimmed.T).reshape(1, -1), "dbl", self._layout)
                frame.sample_rate, frame.time_base, frame.pts = (
                    self._sample_rate,
                    Fraction(1, self._sample_rate),
                    first_index,
                )
                yield from self.stream.encode(frame)


def _remove_jitter(gap: int, sample_rate: int) -> int:
    """Return `gap`, in samples and negative for an overlap, or 0 if it is within the timestamps' imprecision."""
    return gap if abs(gap) > _MAX_JITTER * sample_rate else 0
