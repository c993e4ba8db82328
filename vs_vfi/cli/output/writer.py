"""Encoding the clip as it renders, interleaved with the input's other streams."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from fractions import Fraction
from pathlib import Path

import av
import vapoursynth as vs
from av.container import OutputContainer

from vs_vfi.cli.console import show_progress
from vs_vfi.cli.containers import Container
from vs_vfi.cli.ffmpeg import to_fraction
from vs_vfi.cli.input.tag_changes import report_tag_changes
from vs_vfi.cli.output.pixel_format import to_av_frame
from vs_vfi.cli.prefetch import prefetch_frames
from vs_vfi.cli.streams.stream_mapper import StreamMapper
from vs_vfi.clip.frames import get_frame_duration


@contextmanager
def open_muxer(target: Path | str, container: Container) -> Iterator[OutputContainer]:
    """Open a file, or an FFmpeg URL, for writing. After an exception the file is closed without a trailer."""
    # Unbuffered: the mp4 muxer opens the file again to move its index. PyAV retries a short write.
    with target.absolute().open("wb", buffering=0) if isinstance(target, Path) else nullcontext(target) as file:
        output = av.open(file, "w", container.muxer, container_options=container.muxer_options)
        try:
            yield output
        except BaseException:
            if not isinstance(file, str):
                file.close()  # PyAV then skips the trailer, which rewrites all of an mp4 to put its index first
            with suppress(av.FFmpegError, OSError, ValueError):
                output.close()
            raise
        output.close()


def write_video(
    output: OutputContainer,
    stream: av.VideoStream,
    clip: vs.VideoNode,
    start: Fraction,
    stream_mapper: StreamMapper | None,
) -> None:
    """Encode `clip` with its first frame at `start` seconds, and write all packets of `stream_mapper`."""
    output.start_encoding()
    time_base, stream_time_base = to_fraction(stream.cctx.time_base), to_fraction(stream.time_base)
    durations: dict[int, int] = {}  # by timestamp, for the frames in the encoder, which does not keep them

    def mux_packets(packets: list[av.Packet[av.VideoStream]]) -> None:
        for packet in packets:
            assert packet.pts is not None
            assert packet.dts is not None
            if stream_mapper:
                stream_mapper.write_until(start + packet.dts * time_base)
            packet.duration = round(durations.pop(packet.pts, 0) * time_base / stream_time_base)
            packet.pts, packet.dts = (
                round((start + timestamp * time_base) / stream_time_base) for timestamp in (packet.pts, packet.dts)
            )
            packet.time_base = stream_time_base
            output.mux(packet)

    elapsed, duration = Fraction(0), 1 / (clip.fps or to_fraction(stream.cctx.framerate))
    with show_progress("Interpolating", clip.num_frames, "frames") as report_progress:
        for frame_count, frame in enumerate(report_tag_changes(prefetch_frames(clip)), 1):
            if not clip.fps:
                duration = max(get_frame_duration(frame) or duration, time_base)
            av_frame = to_av_frame(frame, stream.cctx)
            av_frame.time_base, av_frame.pts = time_base, round(elapsed / time_base)
            elapsed += duration
            durations[av_frame.pts] = round(elapsed / time_base) - av_frame.pts
            mux_packets(stream.encode(av_frame))
            report_progress(frame_count)
        mux_packets(stream.drain())
    if stream_mapper:
        stream_mapper.write_until(None)
