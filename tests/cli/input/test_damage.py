"""Damaged inputs are refused in every container, and unusual but complete inputs are not."""

import struct

import av
import pytest

from support.media_files import BLEND_OPTIONS, H264, run_cli, run_ffmpeg, run_transcode, write_media_file

VIDEO = "-f lavfi -i testsrc2=s=96x64:r=25:d=2,noise=alls=30:allf=t"
AUDIO = "-f lavfi -i sine=d=2:r=48000"
DROP_FRAMES = "-vf select=not(between(n\\,10\\,29)) -vsync passthrough"
ENCODINGS = {
    "mpeg4.avi": f"{AUDIO} -c:v mpeg4 -q:v 3 -c:a mp2",
    "mjpeg.avi": "-c:v mjpeg -q:v 3",
    "mpeg4.mp4": "-c:v mpeg4 -q:v 3 -movflags +faststart",
    "mpeg2.mov": "-c:v mpeg2video -q:v 3 -movflags +faststart",
    "fragmented.mp4": f"{H264} -g 5 -movflags frag_keyframe+empty_moov",
    "in.flv": f"{AUDIO} -c:v flv -q:v 3 -c:a aac",
    "in.wmv": f"{AUDIO} -c:v wmv2 -q:v 3",
    "in.mxf": "-c:v mpeg2video -q:v 3",
    "in.mpg": f"{AUDIO} -c:v mpeg2video -q:v 3",
    "in.nut": "-c:v mpeg4 -q:v 3",
    "in.ivf": "-c:v libvpx -deadline realtime -b:v 1M",
    "in.webp": "-c:v libwebp_anim",
    "in.gif": "",
    "in.y4m": "",
}
NO_DECLARED_LENGTH = ("in.mpg", "in.nut", "in.gif", "in.y4m")


def create_input(directory, name, options=""):
    return write_media_file(directory / name, f"{VIDEO} {ENCODINGS[name]} {options}")


def count_output_frames(source, *options):
    with av.open(run_transcode(source, "out.mkv", "--encoder-option", "preset=ultrafast", *options)) as container:
        return sum(1 for packet in container.demux(video=0) if packet.size)


def assert_refused_as_damaged(source, capsys, *options):
    assert run_cli(source, source.with_name("out.mkv"), *BLEND_OPTIONS, *options) == 1
    assert "is damaged" in capsys.readouterr().err
    assert not source.with_name("out.mkv").exists()


@pytest.mark.parametrize("name", ENCODINGS)
def test_complete_file_passes_and_zeroed_quarter_is_refused(tmp_path, capsys, name):
    source = create_input(tmp_path, name)
    assert count_output_frames(source) == 50
    (tmp_path / "out.mkv").unlink()
    data = bytearray(source.read_bytes())
    quarter = len(data) // 4
    data[quarter : 2 * quarter] = bytes(quarter)
    source.write_bytes(data)
    assert_refused_as_damaged(source, capsys)


@pytest.mark.parametrize("name", [name for name in ENCODINGS if name not in NO_DECLARED_LENGTH])
def test_file_truncated_between_packets_is_refused_unless_salvaged(tmp_path, capsys, name):
    source = create_input(tmp_path, name)
    with av.open(source) as container:
        position = [packet.pos for packet in container.demux(video=0)][32]
    source.write_bytes(source.read_bytes()[: position - 8 if name.endswith(".avi") else position])
    assert_refused_as_damaged(source, capsys)
    assert 30 <= count_output_frames(source, "--salvage") <= 32


def test_matroska_shorter_than_declared_duration_is_refused(tmp_path, capsys):
    source = tmp_path / "in.mkv"
    run_ffmpeg(f"{VIDEO} {H264} {{}}", source)
    duration_id = b"\x44\x89\x88"
    source.write_bytes(source.read_bytes().replace(*(duration_id + struct.pack(">d", ms) for ms in (2000, 3000))))
    assert_refused_as_damaged(source, capsys)
    assert_refused_as_damaged(source, capsys, "--start", 1.5)


@pytest.mark.parametrize("name", ["mpeg4.avi", "in.flv", "in.wmv", "in.mpg", "in.nut", "mpeg4.mp4"])
def test_dropped_frames_are_not_damage(tmp_path, name):
    assert count_output_frames(create_input(tmp_path, name, DROP_FRAMES)) == 30


def test_avi_ending_in_dropped_frame_markers_is_not_damaged(tmp_path):
    source = create_input(tmp_path, "mjpeg.avi")
    with av.open(source) as container:
        position = [packet.pos for packet in container.demux(video=0)][45] - 8
    data = bytearray(source.read_bytes())
    index_position = data.rindex(b"idx1")
    markers = b"00dc\0\0\0\0" * 5
    padding_size = index_position - position - len(markers) - 8
    data[position:index_position] = markers + b"JUNK" + struct.pack("<I", padding_size) + bytes(padding_size)
    for entry in range(45, 50):
        struct.pack_into("<I", data, index_position + 8 + 16 * entry + 12, 0)
    source.write_bytes(data)
    assert count_output_frames(source) == 45


@pytest.mark.parametrize("name", ["in.mkv", "in.flv", "in.avi", "in.mp4", "in.wmv"])
def test_audio_longer_than_video_is_not_damage(tmp_path, name):
    run_ffmpeg(f"{VIDEO} -f lavfi -i sine=d=6 {{}}", tmp_path / name)
    assert count_output_frames(tmp_path / name) == 50


@pytest.mark.parametrize("name", ["in.avi", "in.matroska", "in.flv", "in.asf"])
def test_file_written_to_pipe_is_not_damaged(tmp_path, name):
    (tmp_path / name).write_bytes(run_ffmpeg(f"{VIDEO} {AUDIO} -ar 44100 -c:a pcm_s16le -f {name[3:]} -"))
    assert count_output_frames(tmp_path / name) == 50


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_edit_list_is_not_damage(tmp_path, codec):
    run_ffmpeg(f"{VIDEO} -c:v {codec} {{}}", tmp_path / "whole.mp4")
    run_ffmpeg("-ss 0.6 -i {} -c copy {}", tmp_path / "whole.mp4", tmp_path / "in.mp4")
    assert count_output_frames(tmp_path / "in.mp4") == 35
