"""Copying tags, the start timecode and chapters."""

import io
import re
from fractions import Fraction

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from vs_vfi.cli.console import print_note
from vs_vfi.cli.containers import MOV, Container
from vs_vfi.cli.ffmpeg import to_fraction
from vs_vfi.cli.streams.timecode import convert_timecode
from vs_vfi.cli.streams.timestamp_map import TimestampMap

# These describe the input's encoding; the muxer writes its own.
_STALE_TAGS = re.compile(
    r"(encoder|bps|duration|number_of_\w+|_statistics_\w+|major_brand|minor_version|compatible_brands|vendor_id"
    r"|alpha_mode|timecode|reel_name|itunsmpb)(-\w+)?",
    re.IGNORECASE,
)
# ISO 639-2 has two codes for some languages, of which mov supports one.
_MOV_LANGUAGE_CODES = dict(
    re.findall(
        r"(\w+):(\w+)",
        "deu:ger fre:fra nld:dut swe:sve zho:chi cze:ces ell:gre rum:ron slo:slk fas:per "
        "isl:ice eus:baq cym:wel sqi:alb hye:arm kat:geo mkd:mac msa:may mya:bur bod:tib",
    )
)
_CHAPTER_TIME_BASE = Fraction(1, 1000)
# The keys that mp4 and mov store as iTunes metadata. Other keys need the mdta scheme, which has no cover art.
_ITUNES_TAGS = (
    "title artist album_artist album composer date comment genre copyright grouping lyrics description synopsis show "
    "episode_id episode_sort season_number network keywords media_type hd_video track disc creation_time location "
    "location-eng"
)


def filter_stale_tags(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if not _STALE_TAGS.fullmatch(key)}


def copy_tags(source: Stream, target: Stream) -> None:
    tags = filter_stale_tags(source.metadata)
    if target.container.format.name == "mov" and (language := tags.get("language", "und")) != "und":
        tags["language"] = _MOV_LANGUAGE_CODES.get(language, language)
        if not _mov_supports_language(tags["language"]):
            print_note(f"the language of stream {source.index}, {language}, is dropped: mov has no code for it.")
    # The block_ modes describe MVC, whose base view alone is decoded. The webm muxer rejects most other modes.
    for key in [key for key in tags if key.lower() == "stereo_mode"]:
        if tags[key].startswith("block_") or target.container.format.name == "webm":
            del tags[key]
    if "name" in tags:  # mp4's key for a track's title
        tags.setdefault("title", tags.pop("name"))
    target.metadata.update(tags)
    target.disposition = source.disposition


def _mov_supports_language(language: str) -> bool:
    """Write and read a file with `language`: FFmpeg does not expose mov's table of about a hundred codes."""
    file = io.BytesIO()
    with av.open(file, "w", "mov") as output:
        stream = output.add_stream("pcm_s16le")
        stream.metadata["language"] = language
        frame = av.AudioFrame(samples=1)
        frame.sample_rate = stream.cctx.sample_rate
        output.mux(stream.encode(frame))
    with av.open(io.BytesIO(file.getvalue()), "r") as written:
        return written.streams[0].language == language


def find_tag(source: InputContainer, name: str) -> str | None:
    """Return the value of the lowercase tag `name`, from any stream or else from the file."""
    tag_sets = [*(stream.metadata for stream in source.streams), source.metadata]
    return next((value for tags in tag_sets for key, value in tags.items() if key.lower() == name), None)


def set_file_tags(output: OutputContainer, container: Container, tags: dict[str, str], *, has_cover: bool) -> None:
    output.metadata.update(tags)
    custom_keys = [key for key in tags if key.lower() not in _ITUNES_TAGS.split()]
    if container.is_quicktime and custom_keys:
        if has_cover:
            print_note(f"the tags {', '.join(custom_keys)} are dropped: mp4 cannot hold them together with cover art.")
        else:
            output.container_options["movflags"] += "+use_metadata_tags"


def copy_timecode(
    source: InputContainer,
    source_video: av.VideoStream,
    target: av.VideoStream,
    fps: Fraction,
    timestamp_map: TimestampMap,
) -> None:
    """Tag `target` with the source's timecode at the first output frame, counted at `fps`."""
    timecode = find_tag(source, "timecode")
    if not timecode:
        return
    offset = Fraction(0)
    if timestamp_map.trims_start:
        video_start = (source_video.start_time or 0) * to_fraction(source_video.time_base)
        offset = max(timestamp_map.to_source_time(timestamp_map.video_start) - video_start, offset)
    if converted := convert_timecode(timecode, to_fraction(source_video.guessed_rate), fps, offset):
        target.metadata["timecode"] = converted
    else:
        print_note(f"the timecode {timecode} is dropped: it requires a constant frame rate of 1 to 255 fps.")


def supports_reel_name(stream: av.VideoStream, container: Container) -> bool:
    """Return whether `stream` can have a reel name. In mp4 and mov, only mov's timecode track has a field for it."""
    return not container.is_quicktime or (container is MOV and "timecode" in stream.metadata)


def copy_chapters(source: InputContainer, output: OutputContainer, timestamp_map: TimestampMap) -> None:
    chapters = []
    for chapter in source.chapters():
        time_base = to_fraction(chapter["time_base"])
        if interval := timestamp_map.to_output_range(chapter["start"] * time_base, chapter["end"] * time_base):
            chapter["start"], chapter["end"] = (round(time / _CHAPTER_TIME_BASE) for time in interval)
            chapter["time_base"] = _CHAPTER_TIME_BASE
            chapters.append(chapter)
    output.set_chapters(chapters)
