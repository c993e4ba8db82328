"""Audio keeps its timestamps, its requested range and, if it is lossless, its precision."""

import numpy as np
import pytest

from support.media_files import (
    H264,
    decode_audio,
    get_beep_times,
    get_frame_times,
    get_streams,
    make_timed_audio_input,
    make_timed_video_input,
    run_convert,
    run_transcode,
    write_media_file,
    write_timed_file,
)

GAP = "-af aselect=not(between(t\\,0.4\\,1.1))"
BEEPS_AROUND_GAP = [0.25, 1.25, 1.75]


def find_beep_times(path):
    """Return the beeps' start times after the first video frame, by each audio frame's own timestamp."""
    return get_beep_times(path, contiguous=False) - get_frame_times(path)[0]


def decode_samples(path):
    return decode_audio(path)[0].T.ravel()


def make_noise_file(path, codec_options, channel_count=2):
    channels = "|".join(f"random({index % 10})-0.5" for index in range(channel_count))
    inputs = f"{make_timed_video_input(8, 1)} -f lavfi -i aevalsrc={channels}:s=48000:d=1"
    return write_media_file(path, f"{inputs} {H264} -c:a {codec_options}")


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [
        ("pcm_s24be", "mov"),
        ("pcm_u8", "mov"),
        ("pcm_s16le", "mkv"),
        ("pcm_s16le", "webm"),
        ("flac -frame_size 1024", "mov"),
        ("ac3", "mov"),
        ("ac3", "mp4"),
    ],
)
def test_audio_after_a_gap_keeps_its_timestamps(tmp_path, codec, suffix):
    source = write_timed_file(tmp_path / "in.mkv", f"{H264} {GAP} -c:a {codec}", rate=8)
    assert find_beep_times(run_transcode(source, f"out.{suffix}")) == pytest.approx(find_beep_times(source), abs=0.003)
    assert find_beep_times(source) == pytest.approx(BEEPS_AROUND_GAP, abs=0.03)


def test_pcm_after_an_overlap_keeps_its_timestamps_in_mov(tmp_path):
    overlap = "-af asetpts=PTS-clip(T-0.9\\,0\\,0.2)/TB/2"  # 0.1 s in all
    source = write_timed_file(tmp_path / "in.mkv", f"{H264} {overlap} -c:a pcm_s16le", rate=8)
    assert find_beep_times(run_transcode(source, "out.mov")) == pytest.approx([0.25, 0.75, 1.15, 1.65], abs=0.016)


@pytest.mark.parametrize(("name", "codec", "suffix"), [("in.mkv", "pcm_s16le", "mov"), ("in.mp4", "ac3", "mkv")])
def test_start_inside_a_gap_keeps_later_audio_in_sync(tmp_path, name, codec, suffix):
    source = write_timed_file(tmp_path / name, f"{H264} {GAP} -c:a {codec}", rate=8)
    output = run_convert(source, f"out.{suffix}", "--start", 1)
    assert get_frame_times(output)[0] == 0
    assert find_beep_times(output) == pytest.approx(find_beep_times(source)[1:] - 1, abs=0.003)


@pytest.mark.parametrize(("suffix", "speed"), [("mov", 1), ("mp4", 1), ("mkv", 2)])
def test_end_after_the_last_frame_keeps_the_audio_up_to_it(tmp_path, suffix, speed):
    source = tmp_path / "in.mkv"
    write_media_file(source, f"{make_timed_video_input(8, 1)} {make_timed_audio_input(4)} {H264} -c:a pcm_s16le")
    output = run_convert(
        source, f"out.{suffix}", "--start", 0.5, "--end", 3, *(["--speed", speed] if speed != 1 else [])
    )
    assert len(decode_samples(output)) == 2.5 * 48000 / speed


def test_trim_between_frames_keeps_every_sample_in_the_range(tmp_path):
    source = make_noise_file(tmp_path / "in.mov", "pcm_s16le", channel_count=1)
    output = run_convert(source, "out.mov", "--factor", 1, "--start", 0.35, "--end", 0.65)
    assert np.array_equal(decode_samples(output), decode_samples(source)[12_000:31_200])  # from the frame at 0.25 s


@pytest.mark.parametrize(
    ("name", "codec", "channel_count", "suffix", "expected_codec"),
    [
        ("in.mov", "pcm_s24be", 2, "mov", "pcm_s24be"),
        ("in.mov", "pcm_s24le", 16, "mov", "pcm_s24le"),
        ("in.mov", "pcm_s32le", 2, "mkv", "pcm_s32le"),
        ("in.mov", "pcm_f32be", 2, "mkv", "pcm_f32le"),
        ("in.mov", "pcm_s24le", 6, "mp4", "flac"),
        ("in.mov", "alac", 2, "mp4", "alac"),
        ("in.mkv", "flac -sample_fmt s16", 2, "mov", "pcm_s16le"),
    ],
)
def test_retimed_lossless_audio_is_bit_exact_at_normal_speed(
    tmp_path, name, codec, channel_count, suffix, expected_codec
):
    source = make_noise_file(tmp_path / name, codec, channel_count)
    output = run_convert(source, f"out.{suffix}", "--speed", "0:1,4:1,7:0.5")
    (stream,) = get_streams(output, "audio")
    assert (stream["codec_name"], stream["channels"]) == (expected_codec, channel_count)
    sample_count = 20_000 * channel_count
    assert np.array_equal(decode_samples(output)[:sample_count], decode_samples(source)[:sample_count])


def test_float_audio_in_mp4_reports_its_reduced_depth(tmp_path, capsys):
    source = make_noise_file(tmp_path / "in.mov", "pcm_f32le")
    assert decode_samples(run_transcode(source, "out.mp4")) == pytest.approx(decode_samples(source), abs=2**-22)
    assert "converted to 24-bit flac" in capsys.readouterr().err


def test_retimed_lossy_audio_is_aac_in_mov(tmp_path):
    output = run_convert(write_timed_file(tmp_path / "in.mp4", rate=8), "out.mov", "--speed", 2)
    assert get_streams(output, "audio")[0]["codec_name"] == "aac"
