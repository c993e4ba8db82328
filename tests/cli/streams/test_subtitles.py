"""Text subtitles keep their times and text in every container."""

import pytest

from support.media_files import (
    H264,
    get_subtitle_events,
    make_timed_video_input,
    run_convert,
    run_ffmpeg,
    run_transcode,
)

OVERLAPPING_CUES = [(0, 1.5, "Sign"), (0.25, 0.5, "One"), (0.25, 1, "Two"), (1.25, 1.75, "Three"), (1.75, 2, "Four")]


def make_subtitled_file(directory, cues, codec="srt"):
    def format_time(time):
        return f"00:{int(time) // 60:02}:{time % 60:06.3f}".replace(".", ",")

    subtitles, path = directory / "cues.srt", directory / "in.mkv"
    blocks = [f"1\n{format_time(start)} --> {format_time(end)}\n{text}\n\n" for start, end, text in cues]
    subtitles.write_text("".join(blocks), "utf-8")
    run_ffmpeg(f"{make_timed_video_input(4)} -i {{}} {H264} -c:s {codec} -write_crc32 0 {{}}", subtitles, path)
    return path


@pytest.mark.parametrize(("codec", "suffix"), [("srt", "mp4"), ("ass", "mov")])
def test_overlapping_cues_are_displayed_together_in_quicktime(tmp_path, codec, suffix):
    output = run_transcode(make_subtitled_file(tmp_path, OVERLAPPING_CUES, codec), f"out.{suffix}")
    assert get_subtitle_events(output) == [
        (0, 0.25, "Sign"),
        (0.25, 0.5, "Sign One Two"),
        (0.5, 1, "Sign Two"),
        (1, 1.25, "Sign"),
        (1.25, 1.5, "Sign Three"),
        (1.5, 1.75, "Three"),
        (1.75, 2, "Four"),
    ]
    assert get_subtitle_events(run_transcode(output, "copy.mp4")) == get_subtitle_events(output)


@pytest.mark.parametrize("suffix", ["mkv", "webm"])
def test_overlapping_cues_are_unchanged_in_matroska(tmp_path, suffix):
    output = run_transcode(make_subtitled_file(tmp_path, OVERLAPPING_CUES), f"out.{suffix}")
    assert get_subtitle_events(output) == OVERLAPPING_CUES


def test_overlapping_cues_follow_trim_and_speed(tmp_path):
    source = make_subtitled_file(tmp_path, OVERLAPPING_CUES)
    output = run_convert(source, "out.mp4", "--start", 0.75, "--end", 1.5, "--speed", 0.5)
    assert get_subtitle_events(output) == [(0, 0.5, "Sign Two"), (0.5, 1, "Sign"), (1, 1.5, "Sign Three")]


@pytest.mark.parametrize("suffix", ["mp4", "webm"])
def test_cues_without_visible_text_are_omitted(tmp_path, suffix):
    cues = [(0, 2, "X" * 23), (0.25, 1, "Y" * 8), (0.5, 1, "Text")]
    source = make_subtitled_file(tmp_path, cues, "ass")
    drawing, markup = rb"{\p1}m 0 0 l 10 10{\p0}", rb"{\an8}\N"
    source.write_bytes(source.read_bytes().replace(b"X" * 23, drawing).replace(b"Y" * 8, markup))
    assert get_subtitle_events(run_transcode(source, f"out.{suffix}")) == [(0.5, 1, "Text")]


@pytest.mark.parametrize(("name", "codec"), [("in.mkv", "srt"), ("in.mp4", "mov_text")])
def test_cue_that_began_long_before_start_is_kept(tmp_path, name, codec):
    subtitles, source = tmp_path / "cues.srt", tmp_path / name
    subtitles.write_text("1\n00:00:01,000 --> 00:00:02,000\nPast\n\n2\n00:00:05,000 --> 00:20:00,000\nSign\n")
    run_ffmpeg(f"{make_timed_video_input('1/10', 1200)} -i {{}} {H264} -g 2 -c:s {codec} {{}}", subtitles, source)
    output = run_convert(source, "out.mkv", "--start", 1000, "--end", 1020)
    assert get_subtitle_events(output) == [(0, 20, "Sign")]


@pytest.mark.parametrize(("codec", "suffix"), [("srt", "mp4"), ("ass", "webm")])
def test_invalid_utf8_is_replaced_and_reported_once(tmp_path, capsys, codec, suffix):
    source = make_subtitled_file(tmp_path, [(0, 1, "CafX noir"), (1, 2, "Grüße, CafX")], codec)
    source.write_bytes(source.read_bytes().replace(b"CafX", b"Caf\xe9"))
    output = run_transcode(source, f"out.{suffix}")
    assert get_subtitle_events(output) == [(0, 1, "Caf\ufffd noir"), (1, 2, "Grüße, Caf\ufffd")]
    assert capsys.readouterr().err.count("not UTF-8") == 1


def test_invalid_utf8_is_copied_unchanged_to_mkv(tmp_path):
    source = make_subtitled_file(tmp_path, [(0, 1, "CafX noir")])
    source.write_bytes(source.read_bytes().replace(b"CafX", b"Caf\xe9"))
    assert b"Caf\xe9 noir" in run_transcode(source, "out.mkv").read_bytes()
