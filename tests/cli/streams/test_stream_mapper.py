"""Every stream and tag is copied, or a note reports that it is converted or dropped."""

import struct

import pytest

from support.media_files import (
    BEEP_TIMES,
    H264,
    decode_audio,
    get_frame_times,
    get_source_times_at_beeps,
    get_streams,
    get_subtitle_events,
    make_timed_audio_input,
    make_timed_video_input,
    run_convert,
    run_ffmpeg,
    run_ffprobe,
    run_transcode,
    write_multistream_file,
    write_timed_file,
)


@pytest.fixture(scope="module")
def multistream_file(tmp_path_factory):
    return write_multistream_file(tmp_path_factory.mktemp("multistream"))


def describe_streams(path):
    tag_names = ("language", "title", "filename", "mimetype")
    return [
        (
            stream.get("codec_name"),
            stream.get("channels"),
            stream["disposition"],
            [stream["tags"].get(key) for key in tag_names],
        )
        for stream in run_ffprobe(path)["streams"]
    ]


def get_chapters(path):
    return [
        (float(entry["start_time"]), float(entry["end_time"]), entry["tags"]["title"])
        for entry in run_ffprobe(path)["chapters"]
    ]


def test_mkv_to_mkv_copies_every_stream(multistream_file, capsys):
    output = run_convert(multistream_file, "same.mkv", "--fps", 60)
    assert "dropped" not in capsys.readouterr().err
    assert describe_streams(output) == describe_streams(multistream_file)
    assert get_chapters(output) == [(0, 1, "One"), (1, 2, "Two")]
    assert run_ffprobe(output)["format"]["tags"]["title"] == "Film"
    hash_streams = "-i {} -map 0:a -map 0:s -map 0:v:1 -c copy -f streamhash -"
    expected_hashes = run_ffmpeg(hash_streams, multistream_file).splitlines()
    assert len(expected_hashes) == 5
    assert run_ffmpeg(hash_streams, output).splitlines() == expected_hashes
    assert b"font file contents" in output.read_bytes()


@pytest.mark.parametrize(
    ("suffix", "audio", "subtitles", "converted_indices"),
    [
        ("mp4", ["flac", "ac3"], "mov_text", [3, 4]),
        ("mov", ["pcm_s24le", "ac3"], "mov_text", [1, 3, 4]),
        ("webm", ["opus", "opus"], "webvtt", [1, 2, 3, 4]),
    ],
)
def test_streams_unsupported_by_container_are_converted(
    multistream_file, capsys, suffix, audio, subtitles, converted_indices
):
    output = run_transcode(multistream_file, f"other.{suffix}")
    stderr = capsys.readouterr().err
    assert [index for index in range(7) if f"stream {index} " in stderr] == converted_indices
    assert "font.ttf is dropped" in stderr
    covers = [entry for entry in get_streams(output, "video") if entry["disposition"]["attached_pic"]]
    assert len(covers) + ("cover.jpg is dropped" in stderr) == 1
    audio_streams, subtitle_streams = get_streams(output, "audio"), get_streams(output, "subtitle")
    assert [(entry["codec_name"], entry["channels"]) for entry in audio_streams] == list(
        zip(audio, (1, 6), strict=True)
    )
    assert [entry["codec_name"] for entry in subtitle_streams] == [subtitles] * 2
    assert [entry["tags"]["language"] for entry in audio_streams + subtitle_streams] in (
        ["jpn", "deu", "eng", "fra"],
        ["jpn", "ger", "eng", "fra"],
    )
    first, second = get_subtitle_events(output, 1)
    assert first[:2] + second[:2] == pytest.approx((0.25, 0.75, 1.25, 1.75), abs=0.01)
    assert "Grüße" in first[2]
    assert "こんにちは" in second[2]
    assert [title for _, _, title in get_chapters(output)] == ["One", "Two"]
    assert get_source_times_at_beeps(output) == pytest.approx(BEEP_TIMES, abs=1 / 60)


def test_mp4_to_mkv_keeps_subtitles_cover_and_chapters(multistream_file, capsys):
    source = run_transcode(multistream_file, "between.mp4")
    capsys.readouterr()
    output = run_transcode(source, "back.mkv")
    assert "dropped" not in capsys.readouterr().err
    assert get_subtitle_events(output) == get_subtitle_events(multistream_file)
    assert [entry["disposition"]["attached_pic"] for entry in get_streams(output, "video")] == [0, 1]
    assert [title for _, _, title in get_chapters(output)] == ["One", "Two"]


def test_language_unsupported_by_mov_is_noted(tmp_path, capsys):
    run_transcode(write_timed_file(tmp_path / "in.mp4", f"{H264} -metadata:s:a language=fil", seconds=0.25), "out.mov")
    assert "fil, is dropped" in capsys.readouterr().err


def test_bitmap_subtitles_are_kept_in_mkv_and_noted_for_mp4(tmp_path, capsys):
    def build_segment(segment_type, data):
        return b"PG" + struct.pack(">IIBH", 45_000, 0, segment_type, len(data)) + data

    pgs_path, source = tmp_path / "lines.sup", tmp_path / "in.mkv"
    pgs_path.write_bytes(
        build_segment(0x16, struct.pack(">HHBHBBBB", 64, 48, 0x10, 0, 0x80, 0, 0, 0)) + build_segment(0x80, b"")
    )
    run_ffmpeg(
        f"-copyts {make_timed_video_input()} -f sup -i {{}} -map 0 -map 1 {H264} -c:s copy {{}}", pgs_path, source
    )
    packets = run_ffprobe(run_transcode(source, "out.mkv"), "-select_streams", "s", "-show_packets")["packets"]
    assert float(packets[0]["pts_time"]) == 0.5
    assert get_streams(run_transcode(source, "out.mp4"), "subtitle") == []
    assert "(hdmv_pgs_subtitle) is dropped" in capsys.readouterr().err


def test_converted_audio_keeps_lfe_channel(tmp_path):
    source = tmp_path / "in.mov"
    run_ffmpeg(
        f"{make_timed_video_input()} -f lavfi -i aevalsrc=0|0|0.5*sin(300*t):d=2:c=2.1 {H264} -c:a pcm_s24le {{}}",
        source,
    )
    samples, _ = decode_audio(run_transcode(source, "out.webm"))
    assert samples.std(axis=1) == pytest.approx([0, 0, 0.5 / 2**0.5], abs=0.02)


def test_no_audio_keeps_the_subtitles(multistream_file):
    output = run_transcode(multistream_file, "silent.mkv", "--no-audio")
    assert (len(get_streams(output, "audio")), len(get_streams(output, "subtitle"))) == (0, 2)


def test_mov_keeps_timecode_creation_time_and_custom_tags(tmp_path, capsys):
    tags = "-metadata creation_time=2024-05-06T07:08:09Z -metadata com.apple.quicktime.make=Maker"
    options = f"{H264} -c:a pcm_s24le -timecode 01:02:03:12 {tags} -movflags use_metadata_tags"
    output = run_convert(write_timed_file(tmp_path / "in.mov", options, seconds=0.5), "out.mov")
    assert "dropped" not in capsys.readouterr().err
    probe_result = run_ffprobe(output)
    assert [entry["codec_tag_string"] for entry in probe_result["streams"]] == ["avc1", "in24", "tmcd"]
    assert probe_result["streams"][2]["tags"]["timecode"] == "01:02:03:24"
    assert probe_result["format"]["tags"]["com.apple.quicktime.make"] == "Maker"
    assert probe_result["format"]["tags"]["creation_time"].startswith("2024-05-06T07:08:09")


def test_second_video_stream_is_noted(tmp_path, capsys):
    source = write_timed_file(tmp_path / "in.mkv", f"-map 0 -map 0 -map 1 {H264}", seconds=0.25)
    assert len(get_streams(run_transcode(source, "out.mkv"), "video")) == 1
    assert "video stream 1 (h264) is dropped" in capsys.readouterr().err


def test_late_vob_audio_stream_is_detected(tmp_path):
    source = tmp_path / "in.vob"
    run_ffmpeg(
        f"{make_timed_video_input(5, 12)} -itsoffset 10 {make_timed_audio_input()} -c:v mpeg2video -c:a ac3 {{}}",
        source,
    )
    assert len(get_streams(run_transcode(source, "out.mkv"), "audio")) == 1


def test_m2ts_starts_at_zero_with_audio_in_sync(tmp_path):
    source = tmp_path / "in.m2ts"
    run_ffmpeg(
        f"{make_timed_video_input()} {make_timed_audio_input(layout='stereo')} {H264} "
        "-c:a pcm_bluray -mpegts_m2ts_mode 1 {}",
        source,
    )
    output = run_transcode(source, "out.mkv")
    assert get_frame_times(source)[0] > 1
    assert get_frame_times(output)[0] == 0
    assert get_streams(output, "audio")[0]["codec_name"] == "flac"
    assert get_source_times_at_beeps(output) == pytest.approx(BEEP_TIMES, abs=1 / 60)
