"""The start timecode and the reel name identify the source's frames in the output."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.media_files import H264, run_convert, run_ffprobe, write_timed_file
from vs_vfi.cli.streams.timecode import convert_timecode

NTSC = Fraction(30000, 1001)
MASTER = f"{H264} -c:a pcm_s16le -metadata:s:v reel_name=A001C003"


def find_tag_values(path, name):
    sections = [*run_ffprobe(path)["streams"], run_ffprobe(path)["format"]]
    return {value for section in sections for key, value in section.get("tags", {}).items() if key.lower() == name}


@pytest.mark.parametrize(
    ("timecode", "source_fps", "output_fps", "offset", "expected"),
    [
        ("01:02:03:12", 24, 60, 0, "01:02:03:30"),
        ("23:59:59:00", 25, 50, Fraction(3, 2), "00:00:00:25"),
        ("00:00:59:29", NTSC, 2 * NTSC, 1 / NTSC, "00:01:00:00"),
        ("00:00:59;29", NTSC, 2 * NTSC, 1 / NTSC / 2, "00:00:59;59"),
        ("00:00:59;29", NTSC, 2 * NTSC, 1 / NTSC, "00:01:00;04"),
        ("00:09:59;59", 2 * NTSC, NTSC, 1 / NTSC / 2, "00:10:00;00"),
        ("00:00:00;00", NTSC, NTSC, 107_892 / NTSC, "01:00:00;00"),
        ("00:00:59;29", NTSC, 60, 1 / NTSC, "00:01:00:04"),
        ("00:00:00:00", 24, 480, 0, None),
        ("noon", 24, 48, 0, None),
    ],
)
def test_convert_timecode_gives_known_values(timecode, source_fps, output_fps, offset, expected):
    assert convert_timecode(timecode, Fraction(source_fps), Fraction(output_fps), Fraction(offset)) == expected


@settings(derandomize=True, deadline=None, max_examples=20)
@given(start_minute=st.integers(0, 20), frame_count=st.integers(0, 20_000))
def test_convert_timecode_equals_counting_drop_frame_labels(start_minute, frame_count):
    labels = [
        (minute, second, frame)
        for minute in range(start_minute, start_minute + 13)
        for second in range(60)
        for frame in range(30)
        if second or frame >= 2 or minute % 10 == 0
    ]
    start, expected = ("00:{:02}:{:02};{:02}".format(*labels[index]) for index in (0, frame_count))
    assert convert_timecode(start, NTSC, NTSC, frame_count / NTSC) == expected


@pytest.mark.parametrize("suffix", ["mov", "mp4", "mkv"])
def test_trim_offsets_a_drop_frame_timecode_and_keeps_the_reel_name(tmp_path, capsys, suffix):
    source = write_timed_file(tmp_path / "in.mov", f"{MASTER} -timecode 00:00:59;15", rate=NTSC)
    output = run_convert(source, f"out.{suffix}", "--start", 1.001, "--end", 1.2)
    assert find_tag_values(output, "timecode") == {"00:01:00;34"}
    assert find_tag_values(output, "reel_name") == {"A001C003"}
    assert "dropped" not in capsys.readouterr().err


def test_retimed_output_starts_at_the_timecode_of_its_first_source_frame(tmp_path):
    source = write_timed_file(tmp_path / "in.mov", f"{MASTER} -timecode 10:00:00:00")
    output = run_convert(source, "out.mov", "--speed", 0.5, "--start", 1.5)
    assert find_tag_values(output, "timecode") == {"10:00:01:12"}
