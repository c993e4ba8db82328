"""Fonts, cover art and other attached files."""

from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer
from av.stream import AttachmentStream, Disposition, Stream

from vs_vfi.cli.console import print_note
from vs_vfi.cli.containers import MKV, MP4, Container
from vs_vfi.cli.ffmpeg import get_codec_name, open_container
from vs_vfi.cli.streams.metadata import copy_tags


def is_attachment(stream: Stream) -> bool:
    return isinstance(stream, AttachmentStream) or bool(stream.disposition & Disposition.attached_pic)


def add_attachment(source: Stream, output: OutputContainer, container: Container) -> list[av.Packet[Any]]:
    """Add `source` to `output`, or print a note. Return the packets to mux after the header: mp4's cover art."""
    codec = get_codec_name(source)
    if container is MKV and isinstance(source, AttachmentStream):
        copy_tags(source, _attach_file(source, output, "attachment", "application/octet-stream", source.data))
    elif container is MKV:
        extension, subtype = ("jpg", "jpeg") if codec == "mjpeg" else (codec, codec)
        _attach_file(source, output, f"cover.{extension}", f"image/{subtype}", _read_cover(source))
    elif container is MP4 and source.type == "video" and codec in ("mjpeg", "png", "bmp"):
        packet: av.Packet[Any] = av.Packet(_read_cover(source))
        packet.stream = output.add_stream_from_template(source, opaque=True)
        packet.stream.disposition = Disposition.attached_pic
        return [packet]
    else:
        name = source.metadata.get("filename", "the cover art")
        print_note(f"{name} is dropped: {container.name} cannot hold it. Write mkv to keep it.")
    return []


def _attach_file(source: Stream, output: OutputContainer, default_name: str, default_type: str, data: bytes) -> Stream:
    tags = source.metadata
    return output.add_attachment(tags.get("filename", default_name), tags.get("mimetype", default_type), data)


def _read_cover(stream: Stream) -> bytes:
    """Demuxers return cover art as the first packets of a file, so the file is opened again."""
    with open_container(Path(stream.container.name)) as container:
        return bytes(next(container.demux(container.streams[stream.index])))
