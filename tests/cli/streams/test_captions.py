"""Closed captions become subtitle tracks."""

import re
from fractions import Fraction
from itertools import batched, pairwise

import av
import pytest

from support.media_files import (
    get_streams,
    get_subtitle_events,
    make_timed_video_input,
    run_convert,
    run_transcode,
    write_media_file,
)

FPS = 20
LOAD, DISPLAY, ERASE, ROLL_UP, NEW_LINE, ROW_15 = (b"\x14" + bytes([code]) for code in b"\x20\x2f\x2c\x25\x2d\x70")
# By frame index: (field, CEA-608 bytes).
POP_ON = {
    2: (0, LOAD + ROW_15 + b"Hello!"),
    10: (0, DISPLAY),
    20: (0, ERASE),
    22: (0, LOAD + ROW_15 + b"Last"),
    30: (0, DISPLAY),
}


def build_cc_data(field, caption_bytes):
    with_parity = [value if value.bit_count() % 2 else value | 0x80 for value in caption_bytes]
    return b"".join(bytes([0xFC | field, *pair]) for pair in batched(with_parity, 2))


def make_captioned_file(path, captions, codec="libx264"):
    """Write 2 s of video with B-frames, and ATSC A/53 data in the frames that `captions` names."""
    plain_path = path.with_name("plain.ts")
    write_media_file(plain_path, f"{make_timed_video_input(FPS)} -c:v {codec} -bf 2")
    with av.open(plain_path) as source, av.open(path, "w") as output:
        video = source.streams.video[0]
        stream = output.add_stream_from_template(video)
        for packet in source.demux(video):
            if not packet.size:
                continue
            data, frame_index = bytes(packet), round((packet.pts - video.start_time) * video.time_base * FPS)
            if frame_index in captions:
                data = insert_a53_data(data, *captions[frame_index], codec)
            modified = av.Packet(data)
            modified.stream, modified.time_base, modified.is_keyframe = stream, packet.time_base, packet.is_keyframe
            modified.pts, modified.dts = packet.pts - video.start_time, packet.dts - video.start_time
            modified.duration = packet.duration
            output.mux(modified)
    return path


def insert_a53_data(data, field, caption_bytes, codec):
    cc_data = build_cc_data(field, caption_bytes)
    payload = b"GA94\x03" + bytes([0x40 | len(cc_data) // 3, 0xFF]) + cc_data + b"\xff"
    if codec == "mpeg2video":
        index, unit = data.index(b"\0\0\1\1"), b"\0\0\1\xb2" + payload  # before the first slice
    else:
        index, unit = (
            data.rindex(b"\0\0\1"),
            b"\0\0\1\6\4" + bytes([len(payload) + 3]) + b"\xb5\0\x31" + payload + b"\x80",
        )
    return data[:index] + unit + data[index:]


def read_cues(path, subtitle_index=0):
    """Return (start, end, text) without the markup that ffmpeg adds."""
    return [
        (start, end, " ".join(re.sub(r"<.*?>|\{.*?\}", "", text).split()))
        for start, end, text in get_subtitle_events(path, subtitle_index)
    ]


@pytest.mark.parametrize(
    ("name", "codec", "suffix"),
    [("in.mp4", "libx264", "mp4"), ("in.ts", "mpeg2video", "mkv"), ("in.mkv", "libx264", "webm")],
)
def test_pop_on_captions_become_a_subtitle_track(tmp_path, capsys, name, codec, suffix):
    output = run_transcode(make_captioned_file(tmp_path / name, POP_ON, codec), f"out.{suffix}")
    assert read_cues(output) == [(0.5, 1, "Hello!"), (1.5, 2, "Last")]
    assert "dropped" not in capsys.readouterr().err


def test_captions_follow_trim_and_speed(tmp_path):
    source = make_captioned_file(tmp_path / "in.mp4", POP_ON)
    output = run_convert(source, "out.mkv", "--start", 0.75, "--end", 1.75, "--speed", 0.5)
    assert read_cues(output) == [(0, 0.5, "Hello!"), (1.5, 2, "Last")]


def test_roll_up_captions_that_start_late_keep_all_text(tmp_path):
    captions = {
        20: (0, ROLL_UP + NEW_LINE + ROW_15 + b"Go"),
        21: (0, b"od"),
        30: (0, NEW_LINE + b"news"),
        36: (0, ERASE),
    }
    output = run_transcode(make_captioned_file(tmp_path / "in.mp4", captions), "out.mp4")
    assert read_cues(output) == [(1, 1.5, "Good"), (1.5, 1.8, "Good news")]


def test_each_channel_becomes_its_own_track_without_xds(tmp_path):
    cc2 = (LOAD + ROW_15 + b"Hola" + DISPLAY).replace(b"\x14", b"\x1c")
    cc3 = (ROLL_UP + b"Ciao").replace(b"\x14", b"\x15") + b"\x01\x03Film\x0f\x1d"
    output = run_transcode(make_captioned_file(tmp_path / "in.mp4", POP_ON | {5: (0, cc2), 15: (1, cc3)}), "out.mkv")
    assert [stream["tags"]["title"] for stream in get_streams(output, "subtitle")] == ["CC1", "CC2", "CC3"]
    assert [read_cues(output, subtitle_index)[0] for subtitle_index in range(3)] == [
        (0.5, 1, "Hello!"),
        (0.25, 2, "Hola"),
        (0.75, 2, "Ciao"),
    ]


@pytest.mark.parametrize(("field", "data", "is_reported"), [(0, b"\0\0", False), (3, b"\x02\x21", True)])
def test_padding_adds_no_track_and_cea708_is_reported(tmp_path, capsys, field, data, is_reported):
    output = run_transcode(make_captioned_file(tmp_path / "in.mp4", {0: (field, data)}), "out.mp4")
    assert get_streams(output, "subtitle") == []
    assert ("CEA-708 closed captions are dropped" in capsys.readouterr().err) == is_reported


def test_quicktime_caption_track_becomes_a_subtitle_track(tmp_path):
    plain_path, path = tmp_path / "plain.mov", tmp_path / "in.mov"
    write_media_file(plain_path, f"{make_timed_video_input(FPS)} -c:v libx264")
    with av.open(plain_path) as source, av.open(path, "w") as output:
        video = output.add_stream_from_template(source.streams.video[0])
        captions = output.add_mux_stream("eia_608", time_base=Fraction(1, FPS))
        for (start, (_, data)), (end, _) in pairwise([*POP_ON.items(), (2 * FPS, None)]):
            packet = av.Packet(build_cc_data(0, data))
            packet.stream, packet.time_base = captions, Fraction(1, FPS)
            packet.pts, packet.dts, packet.duration = start, start, end - start
            output.mux(packet)
        for packet in source.demux():
            if packet.size:
                packet.stream = video
                output.mux(packet)
    assert read_cues(run_transcode(path, "out.mp4")) == [(0.5, 1, "Hello!"), (1.5, 2, "Last")]
