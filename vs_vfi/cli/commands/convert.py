"""`vs-vfi INPUT OUTPUT`: decode, filter, encode and mux."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

from vs_vfi.cli.console import console, print_note
from vs_vfi.cli.containers import PIPE, get_container
from vs_vfi.cli.ffmpeg import open_container
from vs_vfi.cli.input.source import InputSource
from vs_vfi.cli.input.tag_changes import conform_tags
from vs_vfi.cli.input.video import InputVideo, TimeRange
from vs_vfi.cli.options.filter_options import FilterOptions
from vs_vfi.cli.options.model_options import register_compile_notice
from vs_vfi.cli.output.atomic_file import atomic_output
from vs_vfi.cli.output.encoder import EncoderOptions, add_video_stream
from vs_vfi.cli.output.writer import open_muxer, write_video
from vs_vfi.cli.streams.stream_mapper import StreamMapper
from vs_vfi.cli.streams.timestamp_map import TimestampMap
from vs_vfi.cli.streams.trim import trim_clip
from vs_vfi_models.errors import FileWriteError


@dataclass(frozen=True)
class OutputOptions:
    path: Path
    encoder_options: EncoderOptions
    include_audio: bool = True
    overwrite: bool = False


def convert_video(
    source: InputSource, filter_options: FilterOptions, time_range: TimeRange | None, output: OutputOptions
) -> None:
    start_time, container = monotonic(), get_container(output.path)
    output.encoder_options.validate(container)
    filter_options.validate()
    if time_range and time_range.end is not None and time_range.end <= time_range.start:
        raise ValueError(f"--end {float(time_range.end):g} must be after --start {float(time_range.start):g}.")
    if output.path == PIPE and sys.stdout.isatty():
        raise ValueError("- writes raw video to standard output, which is a terminal. Pipe it into a program.")
    register_compile_notice()
    with ExitStack() as stack:
        target: Path | str = "pipe:1"
        if output.path != PIPE:
            inputs = [*source.list_files(), *filter(None, [filter_options.plan_file])]
            target = stack.enter_context(atomic_output(output.path, inputs, output.overwrite, source.indirect_path))
        indexed_range = None if filter_options.uses_frame_numbers else time_range
        video = stack.enter_context(source.open(apply_rotation=not container.is_quicktime, time_range=indexed_range))
        video = conform_tags(video, time_range.start if time_range else None)
        clip, ramp = filter_options.apply(video)
        container.check_frame_rate(clip.fps)
        clip, timestamp_map = trim_clip(clip, video, ramp, time_range)
        for note in video.notes:
            print_note(note)
        try:
            _write_output(target, output, source, replace(video, clip=clip), timestamp_map)
        except OSError as error:
            name = "the pipe" if output.path == PIPE else output.path
            raise FileWriteError(f"cannot write {name}: {error.strerror}.") from error
    rate = f"{float(clip.fps):.5g} fps" if clip.fps else "a variable frame rate"
    console.print(f"Wrote {clip.num_frames} frames at {rate} to {output.path} in {monotonic() - start_time:.1f} s.")


def _write_output(
    target: Path | str, output: OutputOptions, source: InputSource, video: InputVideo, timestamp_map: TimestampMap
) -> None:
    container = get_container(output.path)
    with ExitStack() as stack:
        input_container = stack.enter_context(open_container(source.streams_path)) if source.streams_path else None
        output_container = stack.enter_context(open_muxer(target, container))
        stream, clip = add_video_stream(
            output_container, container, output.encoder_options, video.clip, video.codec, video.side_data
        )
        stream.set_display_matrix(video.display_matrix)
        stream_mapper = input_container and StreamMapper(
            input_container,
            output_container,
            container,
            timestamp_map,
            include_audio=output.include_audio,
            salvage=source.salvage,
        )
        if stream_mapper:
            stream_mapper.copy_metadata(stream, clip.fps)
        write_video(output_container, stream, clip, timestamp_map.video_start, stream_mapper)
