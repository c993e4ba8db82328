"""A video file as input: BestSource's frames, with the file's timestamps, aspect ratio and orientation."""

import logging
import re
from concurrent.futures import Future
from fractions import Fraction
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np
import vapoursynth as vs

from vs_vfi.cli.console import show_progress
from vs_vfi.cli.input.alpha import LIBVPX_DECODERS, extract_vpx_alpha, prepare_alpha
from vs_vfi.cli.input.aspect_ratios import set_aspect_ratio, tag_aspect_ratio_changes
from vs_vfi.cli.input.damage import find_container_damage, find_decoding_damage
from vs_vfi.cli.input.frame_times import apply_timestamps, fill_unknown_timestamps, rescale_timestamps
from vs_vfi.cli.input.packet_scan import scan_packets, write_segment
from vs_vfi.cli.input.probe import VideoInfo
from vs_vfi.cli.input.temporary_files import TemporaryFiles
from vs_vfi.cli.input.video import InputVideo, TimeRange
from vs_vfi.cli.signals import wait_for_result
from vs_vfi.clip.core import core


def read_video_file(
    path: Path,
    info: VideoInfo,
    temporary_files: TemporaryFiles,
    *,
    apply_rotation: bool,
    salvage: bool,
    time_range: TimeRange | None,
) -> InputVideo:
    """Index `path`, which decodes it; only a segment around `time_range`, if the container supports segments."""
    is_segment = time_range is not None and info.supports_segments
    if time_range and is_segment:
        indexed_path, stream_index = temporary_files.create_path("segment"), 0
        end = None if time_range.end is None else info.origin + time_range.end
        scan = write_segment(path, info.stream_index, info.origin + time_range.start, end, indexed_path)
        if not scan.timestamps:
            raise ValueError(f"{path} has no frames after --start {float(time_range.start):g}. Pass an earlier time.")
    else:
        indexed_path, stream_index = path, info.stream_index
        scan = scan_packets(path, stream_index)
    damage = find_container_damage(path, info, scan)
    _check_damage(path, damage, salvage)  # before indexing, which takes much longer

    source = _index_file(indexed_path, stream_index, apply_rotation, temporary_files if is_segment else None)
    clip = source["clip"]
    if not clip.format or not clip.width:
        raise ValueError(f"{path} changes its size or format midway. Read it in a .vpy script and resize it there.")
    indexed_timestamps = np.atleast_1d(source["timestamps"]).tolist()
    indexed_time_base = Fraction(source["timebasenum"], source["timebaseden"])
    timestamps = rescale_timestamps(indexed_timestamps, indexed_time_base / info.time_base)
    if is_segment:
        timestamps += scan.timestamps[0] - timestamps[0]
    damage = damage or find_decoding_damage(indexed_path, stream_index, info, scan, timestamps)

    is_transposed = apply_rotation and info.display_matrix is not None and info.display_matrix[0] == 0
    coded_size = (clip.height, clip.width) if is_transposed else (clip.width, clip.height)
    alpha = None
    if info.has_alpha_bitstream and info.codec in LIBVPX_DECODERS and (salvage or not damage):
        alpha_path = temporary_files.create_path("alpha")
        missing_count = extract_vpx_alpha(indexed_path, stream_index, indexed_timestamps, coded_size, alpha_path)
        if missing_count:
            damage = damage or f"the alpha of {missing_count} frames cannot be decoded"
        alpha = _index_file(alpha_path, 0, False, temporary_files)["clip"]
    _check_damage(path, damage, salvage)
    clip = prepare_alpha(clip, alpha, info.display_matrix if apply_rotation else None)

    notes = [*info.notes]
    if damage:
        notes.append(f"the input is damaged ({damage}); the frames that can be decoded are used.")
    if coded_size != info.size:
        notes.append(f"the video is cropped to {clip.width}x{clip.height}, a multiple of its chroma subsampling.")

    filled = fill_unknown_timestamps(timestamps, round(info.start / info.time_base))
    if info.sample_aspect_ratio:
        clip = set_aspect_ratio(clip, info.sample_aspect_ratio, transposed=is_transposed)
    times = None if filled is None else filled * float(info.time_base)
    clip = tag_aspect_ratio_changes(clip, path, info.stream_index, times, transposed=is_transposed)
    video = InputVideo(
        clip,
        origin=info.origin,
        start=info.start,
        display_matrix=None if apply_rotation else info.display_matrix,
        codec=info.codec,
        notes=notes,
        side_data=info.side_data,
    )
    return video if filled is None else apply_timestamps(video, path, info, filled, scan.end_timestamp)


def _check_damage(path: Path, damage: str | None, salvage: bool) -> None:
    if damage and not salvage:
        raise ValueError(f"{path} is damaged ({damage}). Pass --salvage to use the frames that can be decoded.")


def _index_file(path: Path, stream_index: int, apply_rotation: bool, owner: TemporaryFiles | None) -> dict[str, Any]:
    """Open `path` with BestSource on another thread, so that Ctrl-C is handled. A temporary file has an `owner`."""
    result: Future[dict[str, Any]] = Future()
    options = {"track": stream_index, "cachemode": 0, "exporttimestamps": True, "apply_rotation": apply_rotation}

    def open_source() -> None:
        try:
            source: Any = core.bs.VideoSource(str(path.resolve()), **options)
            if owner:
                source["clip"] = owner.adopt_clip(source["clip"])
            result.set_result(source)
        except Exception as error:
            result.set_exception(ValueError(f"cannot read {path}: {error}"))

    def is_relevant(record: logging.LogRecord) -> bool:
        # BestSource's signature does not declare the timestamps that it returns, and VapourSynth warns of that.
        return "no return value(s) named" not in record.getMessage()

    with show_progress("Indexing", 100) as report_progress:

        def parse_progress(_: vs.MessageType, message: str) -> None:
            if percent := re.search(r"index progress (\d+)%", message):
                report_progress(int(percent[1]))

        logger, handler = logging.getLogger("vapoursynth"), vs.core.add_log_handler(parse_progress)
        logger.addFilter(is_relevant)
        Thread(target=open_source, daemon=True).start()
        try:
            return wait_for_result(result)
        finally:
            logger.removeFilter(is_relevant)
            vs.core.remove_log_handler(handler)
