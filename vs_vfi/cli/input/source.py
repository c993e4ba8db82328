"""Opening the input: a video file or a script."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, floor
from pathlib import Path

from vs_vfi.cli.input.combing import find_combed_frame
from vs_vfi.cli.input.probe import VideoInfo, probe_file
from vs_vfi.cli.input.script import is_script, run_script
from vs_vfi.cli.input.temporary_files import TemporaryFiles
from vs_vfi.cli.input.video import InputVideo, TimeRange
from vs_vfi.cli.input.video_file import read_video_file
from vs_vfi.clip.core import core
from vs_vfi.timing.timecodes import read_timecodes

_PLAYLIST_FORMATS = ("concat", "dash", "hls", "imf")


@dataclass(frozen=True)
class InputSource:
    path: Path
    progressive: bool = False
    salvage: bool = False
    timecodes: Path | None = None
    tracks_from: Path | None = None

    def __post_init__(self) -> None:
        if not self.path.is_file():
            problem = "is not a regular file" if self.path.exists() else "does not exist"
            raise ValueError(f"{self.path} {problem}. INPUT must be a video file or a .vpy script.")
        if not is_script(self.path) and (self.timecodes or self.tracks_from):
            raise ValueError("--timecodes and --tracks-from apply only to a .vpy script. Omit them for a video file.")

    @property
    def streams_path(self) -> Path | None:
        """The file that holds the audio, subtitles and metadata."""
        return self.tracks_from if is_script(self.path) else self.path

    @property
    def indirect_path(self) -> Path | None:
        """`path`, if it is a script or a playlist. Plugins and demuxers open its sources without reporting them."""
        return self.path if is_script(self.path) or self._info.format_name in _PLAYLIST_FORMATS else None

    @cached_property
    def _info(self) -> VideoInfo:
        return probe_file(self.path)

    def list_files(self) -> list[Path]:
        """Return the input files that the command line names."""
        return [self.path, *filter(None, (self.timecodes, self.tracks_from))]

    @contextmanager
    def open(self, *, apply_rotation: bool = True, time_range: TimeRange | None = None) -> Iterator[InputVideo]:
        """Yield the input video: all of it, or a part that covers `time_range`."""
        with closing(TemporaryFiles()) as temporary_files:
            if is_script(self.path):
                video = self._open_script()
            else:
                self._check_field_order(self._info.interlaced)
                video = read_video_file(
                    self.path,
                    self._info,
                    temporary_files,
                    apply_rotation=apply_rotation,
                    salvage=self.salvage,
                    time_range=time_range,
                )
            if self.progressive:
                video = replace(video, clip=core.std.SetFieldBased(video.clip, 0))
            else:
                self._check_combing(video, time_range)
            yield video

    def _check_combing(self, video: InputVideo, time_range: TimeRange | None) -> None:
        frame_range = range(video.clip.num_frames)
        if time_range and video.clock:
            stop = None if time_range.end is None else ceil(video.get_position(time_range.end))
            frame_range = frame_range[floor(video.get_position(time_range.start)) : stop]
        if (index := find_combed_frame(video.clip, frame_range)) is not None:
            location = f"{float(video.get_time(index)):.3f} s" if video.clock else f"frame {index}"
            raise ValueError(
                f"{self.path} is flagged progressive but has combing at {location}: it is interlaced or telecined. "
                "Deinterlace it first (FFmpeg's bwdif), or undo the telecine (fieldmatch,decimate); "
                "or, if it is progressive, pass --progressive."
            )

    def _open_script(self) -> InputVideo:
        video = run_script(self.path)
        self._check_field_order(bool(video.clip.get_frame(0).props.get("_FieldBased")))
        if self.timecodes:
            video = replace(video, timecodes=read_timecodes(self.timecodes))
        if self.tracks_from:
            info = probe_file(self.tracks_from)
            video = replace(video, origin=info.origin, start=info.start)
        return video

    def _check_field_order(self, interlaced: bool) -> None:
        if interlaced and not self.progressive:
            raise ValueError(
                f"{self.path} is interlaced. Deinterlace it first; or, if that flag is wrong, pass --progressive."
            )
