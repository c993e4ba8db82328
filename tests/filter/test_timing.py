from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
import vapoursynth as vs
from hypothesis import given, settings
from hypothesis import strategies as st

from support.synthetic_clips import (
    get_clip_bytes,
    get_durations,
    get_first_samples,
    get_frame_bytes,
    get_plane,
    get_props,
    make_index_clip,
    make_pan_clip,
    make_shifted_clip,
    measure_shift_error,
    set_durations,
)
from vs_vfi import interpolate

NTSC_24, NTSC_60 = Fraction(24000, 1001), Fraction(60000, 1001)
VARIABLE_DURATIONS = [Fraction(ms, 1000) for ms in (33, 33, 50, 17, 40, 100, 33, 27)]
RATES = st.sampled_from([NTSC_24, NTSC_60, 24, 25, 30, 60, 144]) | st.fractions(1, 200, max_denominator=50)
few_examples = settings(derandomize=True, deadline=None, max_examples=25, database=None)


def interpolate_with_blend(clip, **options):
    return interpolate(clip, model="blend", cuts=[], **options)


def test_interpolate_doubles_frame_count_by_default():
    output = interpolate_with_blend(make_index_clip(4))
    assert output.fps == 48
    assert get_first_samples(output) == [0, 0.5, 1, 1.5, 2, 2.5, 3, 3]
    assert get_props(output, "VFIPosition") == [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5]
    assert get_props(output, "VFIMethod") == ["source", "blend"] * 3 + ["source", "hold"]


def test_interpolate_accepts_single_frame_clip():
    assert get_first_samples(interpolate(make_index_clip(1), factor=3)) == [0, 0, 0]


def test_interpolate_lowers_frame_rate():
    assert get_first_samples(interpolate_with_blend(make_index_clip(10, fps=60), fps=24)) == [0, 2.5, 5, 7.5]


@pytest.mark.parametrize(
    ("fps", "rate"),
    [(59.94, NTSC_60), ("59.94", NTSC_60), ("60000/1001", NTSC_60), (23.976, NTSC_24), (23.98, NTSC_24),
     (60000 / 1001, NTSC_60), (60.0, 60), (np.int64(50), 50), (12.5, Fraction(25, 2)), ("2997/50", Fraction(2997, 50))],
)  # fmt: skip
def test_fps_parses_decimals_and_fractions(fps, rate):
    assert interpolate_with_blend(make_index_clip(9), fps=fps).fps == rate


@few_examples
@given(RATES, RATES, st.integers(1, 12))
def test_interpolate_preserves_duration_and_positions_at_any_rate(rate, fps, length):
    output = interpolate_with_blend(make_index_clip(length, rate), fps=fps)
    assert len(output) == 1 or abs(Fraction(len(output)) / fps - Fraction(length) / rate) <= Fraction(1, 2) / fps
    output = output[:40]
    positions = [Fraction(n) * rate / fps for n in range(len(output))]
    assert get_first_samples(output) == pytest.approx(
        [float(min(position, length - 1)) for position in positions], abs=1e-4
    )
    assert [method == "source" for method in get_props(output, "VFIMethod")] == [p.denominator == 1 for p in positions]
    assert set(get_durations(output)) == {1 / Fraction(fps)}


@pytest.mark.parametrize("fps", [60, NTSC_60])
def test_interpolate_does_not_drift_over_two_hours(fps):
    output = interpolate_with_blend(make_index_clip(172_627, NTSC_24), fps=fps)
    assert abs(len(output) / output.fps - 172_627 / NTSC_24) < 1 / output.fps
    n = len(output) - 5
    assert get_first_samples(output[n]) == pytest.approx([float(n / output.fps * NTSC_24 % 1000)], abs=1e-3)


def test_interpolate_is_exact_at_large_frame_numbers():
    rate = Fraction(2_997_003, 125_000)
    output = interpolate(
        (make_pan_clip(5) * 30_000).std.AssumeFPS(fpsnum=rate.numerator, fpsden=rate.denominator), fps=rate * 5 / 2
    )
    assert get_clip_bytes(output[375_000 - 50 :][:10]) == get_clip_bytes(output[25:35])


@pytest.mark.parametrize("fps", [0, NTSC_24])
def test_integer_factor_splits_each_frame_duration(fps):
    output = interpolate_with_blend(
        set_durations(make_index_clip(4, fps), [Fraction(41, 1000), Fraction(42, 1000)]), factor=3
    )
    assert output.fps == 3 * fps
    assert get_durations(output) == ([Fraction(41, 3000)] * 3 + [Fraction(42, 3000)] * 3) * 2


def test_interpolate_positions_frames_by_timestamps():
    times = [0, *accumulate(VARIABLE_DURATIONS)]
    output = interpolate(make_shifted_clip([90 * time for time in times[:-1]], fps=0), fps=60, timecodes=times)
    assert (output.fps, len(output)) == (60, round(times[-1] * 60))
    assert max(measure_shift_error(get_plane(output, n), 90 * n / 60) for n in range(len(output) - 2)) <= 0.25


@few_examples
@given(st.lists(st.integers(5, 200), min_size=2, max_size=10), RATES, st.integers(-5000, 5000))
def test_interpolate_is_monotonic_for_any_timestamps(durations_ms, fps, start):
    times = np.array([0, *accumulate(durations_ms)]) / 1000
    output = interpolate_with_blend(make_index_clip(len(durations_ms), 0), fps=fps, timecodes=times + start / 1000)
    assert len(output) == 1 or abs(len(output) / fps - times[-1]) <= 0.5 / fps + 0.0011
    positions = get_props(output[:50], "VFIPosition")
    assert positions == sorted(positions)
    actual_times = np.interp(positions, range(len(times)), times)
    assert actual_times == pytest.approx(np.arange(len(positions)) / float(fps), abs=0.0011)


@pytest.mark.parametrize("factor", [2, 2.5])
def test_factor_with_timestamps_preserves_durations(factor):
    output = interpolate_with_blend(
        make_index_clip(len(VARIABLE_DURATIONS)), factor=factor, timecodes=[0, *accumulate(VARIABLE_DURATIONS)]
    )
    assert output.fps == 0
    assert sum(get_durations(output)[: int(2 * factor)]) == sum(VARIABLE_DURATIONS[:2])
    assert sum(get_durations(output)) == sum(VARIABLE_DURATIONS)


@pytest.mark.parametrize("stated_rate", [0, NTSC_24, Fraction(500, 21)])
def test_rounded_timestamps_are_detected_as_constant_rate(stated_rate):
    times = [round(1000 * n / NTSC_24) / 1000 + 1.4 for n in range(300)]
    assert interpolate_with_blend(make_index_clip(300, stated_rate), timecodes=times).fps == 2 * NTSC_24
    assert set(
        get_props(
            interpolate_with_blend(make_index_clip(300, stated_rate), fps=NTSC_60, timecodes=times)[::5], "VFIMethod"
        )
    ) == {"source"}


def test_rounded_timestamps_pass_frames_through_after_dropped_frame():
    times = [round(1000 * n / 30) / 1000 for n in (0, 1, 2, 4, 5, 6)]
    assert get_first_samples(interpolate_with_blend(make_index_clip(6, 0), fps=60, timecodes=times))[
        :12
    ] == pytest.approx([0, 0.5, 1, 1.5, 2, 2.25, 2.5, 2.75, 3, 3.5, 4, 4.5], abs=0.02)
    assert get_first_samples(interpolate_with_blend(make_index_clip(6, 0), fps=30, timecodes=times))[4:] == [3, 4, 5]


def test_rounded_durations_do_not_contradict_rate():
    clip = set_durations(make_pan_clip(6, fps=NTSC_24), [Fraction(41, 1000), Fraction(42, 1000)])
    output = interpolate(clip, fps=NTSC_60)
    assert get_frame_bytes(output.get_frame(5)) == get_frame_bytes(clip.get_frame(2))
    assert get_clip_bytes(output) == get_clip_bytes(interpolate(make_pan_clip(6, fps=NTSC_24), fps=NTSC_60))


@pytest.mark.parametrize("rate", [{"fps": 60}, {"factor": 2.5}])
def test_interpolate_rejects_durations_that_contradict_rate(rate):
    clip = set_durations(make_index_clip(8, 30), VARIABLE_DURATIONS)
    with pytest.raises(vs.Error, match=r"frame \d lasts .* ms.*timecodes=.*AssumeFPS"):
        get_first_samples(interpolate_with_blend(clip, **rate))
    assert get_first_samples(interpolate_with_blend(clip.std.AssumeFPS(fpsnum=30), **rate))
    assert get_first_samples(interpolate_with_blend(clip, timecodes=[0, *accumulate(VARIABLE_DURATIONS)], **rate))


TIMESTAMP_FILE = "# timestamp format v2\n0\n40\n100.5\n120\n"


@pytest.mark.parametrize(
    "text",
    [TIMESTAMP_FILE, TIMESTAMP_FILE.replace("\n", "\r\n"), "\ufeff" + TIMESTAMP_FILE,
     "\n" + TIMESTAMP_FILE.replace("\n", "\n\n"), TIMESTAMP_FILE.strip(),
     TIMESTAMP_FILE.replace("timestamp", "timecode"), TIMESTAMP_FILE.replace("40\n", " 40\t# a note\n# another\n")],
)  # fmt: skip
def test_timecodes_file_accepts_line_ending_and_comment_variants(tmp_path, text):
    (path := tmp_path / "times.txt").write_bytes(text.encode())
    expected = [Fraction(40, 1000), Fraction(605, 10000), Fraction(195, 10000), Fraction(195, 10000)]
    assert get_durations(interpolate_with_blend(make_index_clip(4, 0), factor=1, timecodes=path)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TIMESTAMP_FILE.replace("100.5", "100,5").encode(), r"line 4: '100,5' is not a time"),
        (TIMESTAMP_FILE.replace("100.5", "nan").encode(), r"line 4: 'nan' is not a time"),
        (TIMESTAMP_FILE.replace("100.5", "30").encode(), r"line 4: 30 is not after 40"),
        (TIMESTAMP_FILE.replace("v2", "v1").encode(), "format v1.*v2"),
        (b"0\n0.04\n0.1\n0.12\n", "lacks the line"),
        (TIMESTAMP_FILE.encode("utf-16"), "not UTF-8"),
        (TIMESTAMP_FILE.encode() + b"130\n140\n", "6 times.*4 frames"),
    ],
)
def test_invalid_timecodes_file_error_names_cause(tmp_path, content, message):
    (path := tmp_path / "times.txt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        interpolate(make_index_clip(4), timecodes=str(path))
