"""Audio, subtitles and chapters stay in sync with the video at any frame rate, offset, trim and speed."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.media_files import (
    BEEP_TIMES,
    H264,
    decode_audio,
    decode_video,
    get_beep_times,
    get_frame_times,
    get_source_times,
    get_source_times_at_beeps,
    get_streams,
    get_subtitle_events,
    make_timed_audio_input,
    make_timed_video_input,
    run_convert,
    run_ffmpeg,
    run_ffprobe,
    write_media_file,
    write_multistream_file,
    write_timed_file,
)
from vs_vfi.cli.streams.varispeed import VarispeedResampler

FRAME_DURATION = 1 / 60
DROP_FRAMES = "select=not(between(n\\,10\\,13))"
VFR_OPTIONS = f"-vf select=lt(n\\,30)+not(mod(n\\,3))+eq(n\\,59) -vsync vfr {H264} -c:a aac"  # 30 fps, then 10


@pytest.mark.parametrize(
    ("input_suffix", "codecs", "output_suffix"),
    [
        ("mp4", f"{H264} -c:a aac", "mp4"),
        ("mp4", f"{H264} -c:a aac", "mkv"),
        ("mkv", f"{H264} -c:a ac3", "webm"),
        ("webm", "-c:v libvpx-vp9 -lossless 1 -c:a libopus", "mp4"),
    ],
)
def test_audio_stays_in_sync(tmp_path, input_suffix, codecs, output_suffix):
    source = write_timed_file(tmp_path / f"in.{input_suffix}", codecs)
    output = run_convert(source, f"out.{output_suffix}", "--fps", 60)
    times = get_frame_times(output)
    assert times - times[0] == pytest.approx(np.arange(120) / 60, abs=0.0011)
    assert get_beep_times(output) - times[0] == pytest.approx(
        get_beep_times(source) - get_frame_times(source)[0], abs=0.002
    )
    assert get_source_times_at_beeps(output) == pytest.approx(BEEP_TIMES, abs=FRAME_DURATION)


@pytest.mark.parametrize(("suffix", "delayed_stream"), [("mp4", "video"), ("mp4", "audio"), ("mkv", "video")])
def test_offset_between_audio_and_video_is_kept(tmp_path, suffix, delayed_stream):
    source, delay = tmp_path / f"in.{suffix}", {delayed_stream: "-itsoffset 0.125"}
    inputs = f"{delay.get('video', '')} {make_timed_video_input()} {delay.get('audio', '')} {make_timed_audio_input()}"
    run_ffmpeg(f"{inputs} -vsync passthrough {H264} -c:a aac {{}}", source)
    output = run_convert(source, f"out.{suffix}", "--fps", 60)
    offset = 0.125 if delayed_stream == "audio" else -0.125
    assert get_beep_times(output) - get_frame_times(output)[0] == pytest.approx(np.add(BEEP_TIMES, offset), abs=0.003)


@pytest.mark.parametrize(
    ("codec", "filters"),
    [
        ("libx264 -crf 1 -bf 0", "null"),
        ("libx264 -crf 1 -x264-params bframes=3:b-adapt=0", "null"),
        ("libx264 -crf 1 -x264-params bframes=3:b-adapt=0", DROP_FRAMES),
        ("mpeg4 -q:v 1 -bf 2", "null"),
        ("mpeg4 -q:v 1 -bf 2", DROP_FRAMES),
    ],
)
def test_avi_without_presentation_timestamps_keeps_audio_in_sync(tmp_path, codec, filters):
    options = f"-vf {filters} -vsync passthrough -c:v {codec} -c:a pcm_s16le"
    output = run_convert(write_timed_file(tmp_path / "in.avi", options), "out.mkv")
    assert get_source_times_at_beeps(output) == pytest.approx(BEEP_TIMES, abs=FRAME_DURATION)


def test_millisecond_timestamps_are_detected_as_constant_rate(tmp_path):
    source = write_timed_file(tmp_path / "in.mkv", rate="24000/1001")
    output = run_convert(source, "out.mp4", "--crf", 0)
    assert get_streams(output, "video")[0]["r_frame_rate"] == "48000/1001"
    source_values, output_values = (decode_video(path, "yuv420p").reshape(-1, 64 * 72) for path in (source, output))
    assert np.array_equal(output_values[::2], source_values)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_fps_resamples_variable_rate_by_timestamps(tmp_path, suffix):
    output = run_convert(write_timed_file(tmp_path / f"in.{suffix}", VFR_OPTIONS, rate=30), "out.mp4", "--fps", 60)
    source_times = get_source_times(output)
    assert len(source_times) == pytest.approx(120, abs=1)
    assert source_times[:118] == pytest.approx(np.arange(118) / 60, abs=FRAME_DURATION)
    assert get_source_times_at_beeps(output) == pytest.approx(BEEP_TIMES, abs=FRAME_DURATION)


def test_factor_splits_variable_frame_durations(tmp_path):
    source = write_timed_file(tmp_path / "in.mp4", VFR_OPTIONS, rate=30)
    source_values, output_values = get_frame_times(source), get_frame_times(run_convert(source, "out.mp4"))
    assert output_values[::2] == pytest.approx(source_values, abs=1e-4)
    assert output_values[1:-1:2] == pytest.approx((source_values[1:] + source_values[:-1]) / 2, abs=1e-4)


def test_soft_pulldown_is_detected_as_film_rate(tmp_path):
    pulldown = "-vf settb=1/60000,setpts=floor(N*2.5)*1001 -vsync passthrough -enc_time_base 1001/60000 -c:v mpeg2video"
    source = write_timed_file(tmp_path / "in.mkv", pulldown, rate="24000/1001")
    assert np.diff(get_frame_times(source))[:2] == pytest.approx([0.033, 0.05], abs=0.002)
    assert get_streams(run_convert(source, "out.mp4"), "video")[0]["r_frame_rate"] == "48000/1001"


@pytest.mark.parametrize(("name", "options"), [("in.mp4", ""), ("in.mkv", "-x264-params open-gop=1"), ("in.ts", "")])
def test_trim_applies_to_video_and_audio(tmp_path, name, options):
    source = write_timed_file(tmp_path / name, f"{H264} -g 20 {options} -c:a aac", seconds=8)
    output = run_convert(source, "out.mp4", "--fps", 60, "--start", "0:04.5", "--end", 5.5)
    source_times = get_source_times(output, seconds=8)
    assert len(source_times) == pytest.approx(60, abs=1)
    assert (source_times[0], source_times[-1]) == pytest.approx((4.5, 5.5), abs=0.06)
    origin = float(run_ffprobe(source)["format"]["start_time"]) if name == "in.ts" else 0
    offset = get_frame_times(source)[0] - origin
    assert get_beep_times(output) == pytest.approx(np.add((0.25, 0.75), offset), abs=FRAME_DURATION)
    assert decode_audio(output)[1][-1] == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("options", [f"{H264} -g 20 -c:a aac", f"{VFR_OPTIONS} -g 5"])
def test_trim_yields_same_frames_as_full_run(tmp_path, options):
    source = write_timed_file(tmp_path / "in.mp4", options, rate=30, seconds=6)
    full_output = run_convert(source, "whole.mkv", "--codec", "ffv1")
    trimmed_output = run_convert(source, "part.mkv", "--codec", "ffv1", "--start", 3, "--end", 4)
    times = get_frame_times(full_output) - get_frame_times(full_output)[0]
    assert np.array_equal(
        get_source_times(trimmed_output), get_source_times(full_output)[(times > 2.999) & (times < 3.999)]
    )


@pytest.mark.parametrize("frame_count", [4, 5, 6, 7])
def test_trim_ending_among_b_frames_keeps_constant_rate(tmp_path, frame_count):
    source = tmp_path / "in.mp4"
    write_media_file(source, "-f lavfi -i testsrc2=s=64x48:r=10:d=4 -c:v libx264 -x264-params bframes=3:b-adapt=0")
    assert (
        len(get_frame_times(run_convert(source, "out.y4m", "--model", "hold", "--end", frame_count / 10)))
        == 2 * frame_count
    )


def test_trim_clips_subtitles_and_chapters(tmp_path):
    output = run_convert(write_multistream_file(tmp_path), "out.mp4", "--start", 0.5, "--end", 1.5)
    cue_times = [time for event in get_subtitle_events(output) for time in event[:2]]
    assert cue_times == pytest.approx([0, 0.25, 0.75, 1], abs=0.002)
    assert [float(chapter["end_time"]) for chapter in run_ffprobe(output)["chapters"]] == pytest.approx(
        [0.5, 1], abs=0.006
    )


@pytest.mark.parametrize("speed", ["0.25", "3/2", "0:1,16:0.2,40:1.5"])
def test_speed_applies_to_every_stream(tmp_path, speed):
    output = run_convert(write_multistream_file(tmp_path), "out.mkv", "--speed", speed, "--fps", 30)
    times, source_times = get_frame_times(output), get_source_times(output)
    assert get_source_times_at_beeps(output) == pytest.approx(BEEP_TIMES, abs=0.012)
    assert decode_audio(output)[1][-1] == pytest.approx(times[-1] + 1 / 30, abs=0.04)
    cue_times = [time for event in get_subtitle_events(output) for time in event[:2]]
    assert np.interp(cue_times, times, source_times) == pytest.approx(BEEP_TIMES, abs=0.012)
    assert np.interp(float(run_ffprobe(output)["chapters"][1]["start_time"]), times, source_times) == pytest.approx(
        1, abs=0.012
    )
    if ":" not in speed:
        assert len(times) == 60 / Fraction(speed)


def test_edit_list_is_applied(tmp_path):
    source = tmp_path / "trimmed.mp4"
    run_ffmpeg("-ss 0.5 -i {} -c copy {}", write_timed_file(tmp_path / "in.mp4"), source)
    assert get_source_times_at_beeps(run_convert(source, "out.mkv")) == pytest.approx(
        BEEP_TIMES[1:], abs=FRAME_DURATION
    )


def test_gap_in_converted_audio_becomes_silence(tmp_path):
    source = write_timed_file(
        tmp_path / "in.mkv", f"{H264} -af aselect=not(between(t\\,0.4\\,0.6)) -c:a pcm_s16le", rate=4
    )
    assert get_beep_times(run_convert(source, "out.mp4")) == pytest.approx(BEEP_TIMES, abs=0.003)


def resample_in_chunks(samples, get_position, chunk_size):
    resampler = VarispeedResampler(get_position, 0, 1)
    chunks = [
        samples[None, start : start + chunk_size].astype(np.float32) for start in range(0, len(samples), chunk_size)
    ]
    return np.concatenate([block[0] for chunk in [*chunks, None] for _, block in resampler.resample(chunk)])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(speed=st.floats(0.3, 8), chunk_size=st.integers(100, 5000))
def test_resampler_scales_frequency_by_speed(speed, chunk_size):
    result = resample_in_chunks(np.sin(0.1 * np.arange(6000)), lambda n: n * speed, chunk_size)
    assert len(result) == pytest.approx(6000 / speed, abs=2)
    assert result[60:-60] == pytest.approx(np.sin(0.1 * speed * np.arange(len(result)))[60:-60], abs=2e-3)


def test_resampler_removes_frequencies_above_nyquist():
    assert np.abs(resample_in_chunks(np.sin(1.5 * np.arange(8000)), lambda n: 4.0 * n, 1000)[20:-20]).max() < 0.002
