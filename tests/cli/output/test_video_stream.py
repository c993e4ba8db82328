"""The video stream keeps its size, bit depth and color, in a format that players support."""

from fractions import Fraction

import av
import numpy as np
import pytest
import vapoursynth as vs

from support.media_files import (
    H264,
    decode_video,
    get_frame_times,
    get_streams,
    run_cli,
    run_convert,
    run_ffmpeg,
    write_media_file,
)
from vs_vfi.cli.output.pixel_format import PixelFormat, convert_pixel_format
from vs_vfi.clip.frames import wrap_frame
from vs_vfi.debug import debug_view
from vs_vfi_models.color.matrices import get_color_matrices

PATTERN = "-f lavfi -i testsrc2=s=96x64:r=24:d=0.25"
COLOR_KEYS = ("pix_fmt", "color_range", "color_space", "color_transfer", "color_primaries", "chroma_location")
PQ = "-pix_fmt yuv420p10le -color_range tv -colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084"
MASTERING = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=1000,400"
FADING_ALPHA = "-vf format=yuva444p,geq=lum=lum(X\\,Y):cb=128:cr=128:a=2*X"


def create_input(directory, name, options, pattern=PATTERN):
    return write_media_file(directory / name, f"{pattern} {options}")


def get_video_fields(path, *keys):
    return [get_streams(path, "video")[0].get(key) for key in keys]


@pytest.mark.parametrize(
    ("tags", "suffix"),
    [
        ("-color_range tv -colorspace smpte170m -color_primaries bt470bg -color_trc smpte170m", "webm"),
        ("-color_range pc -colorspace bt709 -color_primaries bt709 -color_trc iec61966-2-1", "mp4"),
        (PQ.replace("smpte2084", "arib-std-b67"), "mkv"),
        (PQ, "webm"),
    ],
)
def test_depth_and_color_tags_are_kept(tmp_path, tags, suffix):
    source = create_input(tmp_path, "in.mkv", f"{tags} -c:v libx264")
    actual, expected = (
        get_video_fields(path, *COLOR_KEYS[:5]) for path in (run_convert(source, f"out.{suffix}"), source)
    )
    assert actual[1:] == expected[1:]
    assert actual[0].replace("yuvj", "yuv") == expected[0].replace("yuvj", "yuv")


def test_trim_keeps_container_level_color_tags(tmp_path):
    source = create_input(tmp_path, "in.mkv", f"{PQ} -chroma_sample_location topleft -c:v ffv1")
    assert get_video_fields(run_convert(source, "out.mp4", "--end", 0.1), *COLOR_KEYS) == get_video_fields(
        source, *COLOR_KEYS
    )


def test_untagged_video_stays_untagged(tmp_path):
    output = run_convert(create_input(tmp_path, "in.mp4", H264), "out.mp4")
    assert get_video_fields(output, "codec_name", "color_space", "color_primaries", "color_transfer") == [
        "h264",
        None,
        None,
        None,
    ]


@pytest.mark.parametrize("codec", ["hevc", "h264", "av1"])
def test_hdr10_metadata_is_kept(tmp_path, codec):
    source = create_input(tmp_path, "in.mkv", f"{PQ} -c:v libx265 -x265-params log-level=error:chromaloc=2:{MASTERING}")
    output = run_convert(source, "out.mp4", *(() if codec == "hevc" else ("--codec", codec)))
    assert get_video_fields(output, *COLOR_KEYS) == get_video_fields(source, *COLOR_KEYS)
    assert get_video_fields(output, "codec_tag_string") == [{"hevc": "hvc1", "h264": "avc1", "av1": "av01"}[codec]]
    props = vs.core.bs.VideoSource(str(output), cachemode=0, showprogress=False).get_frame(0).props
    assert props["MasteringDisplayPrimariesX"] == pytest.approx([0.68, 0.265, 0.15], abs=1e-4)
    assert props["MasteringDisplayMaxLuminance"] == 1000
    assert props["MasteringDisplayMinLuminance"] == pytest.approx(0.005, abs=1e-4)
    assert (props["ContentLightLevelMax"], props["ContentLightLevelAverage"]) == (1000, 400)


@pytest.mark.parametrize(("codec", "suffix"), [("prores", "mov"), ("ffv1", "mkv")])
def test_hdr10_metadata_goes_to_the_container_for_other_codecs(tmp_path, codec, suffix):
    source = create_input(tmp_path, "in.mkv", f"{PQ} -c:v libx265 -x265-params log-level=error:{MASTERING}")
    output = run_convert(source, f"out.{suffix}", "--codec", codec)
    side_data = {
        key: value for entry in get_streams(output, "video")[0]["side_data_list"] for key, value in entry.items()
    }
    values = [
        float(Fraction(side_data[key])) for key in ("red_x", "green_y", "blue_x", "min_luminance", "max_luminance")
    ]
    assert values == pytest.approx([0.68, 0.69, 0.15, 0.005, 1000])
    assert (side_data["max_content"], side_data["max_average"]) == (1000, 400)


def test_loss_of_hdr10_metadata_and_depth_is_noted(tmp_path, capsys):
    source = create_input(tmp_path, "in.mkv", f"{PQ} -c:v libx265 -x265-params log-level=error:{MASTERING}")
    run_convert(source, "out.y4m", "--pixel-format", "yuv420p")
    stderr = capsys.readouterr().err
    assert "HDR10" in stderr
    assert "10-bit video is written with 8 bits" in stderr


HDR10_PLUS = bytes.fromhex("b5003c0001040140000000" + "00" * 12)


def test_hdr10_plus_metadata_is_noted(tmp_path, capsys):
    raw = create_input(tmp_path, "in.hevc", "-c:v libx265 -x265-params log-level=error:bframes=0")
    escaped = HDR10_PLUS.replace(b"\0\0", b"\0\0\3")
    sei, first_slice = b"\0\0\1\x4e\1\4" + bytes([len(HDR10_PLUS)]) + escaped + b"\x80", b"\0\0\1\x28\1"
    raw.write_bytes(raw.read_bytes().replace(first_slice, sei + first_slice, 1))
    run_convert(raw, "out.mp4")
    assert "HDR10+" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("profile", "status", "expected_message"), [(8, 0, "Dolby Vision metadata"), (5, 1, "profile 5")]
)
def test_dolby_vision_is_noted_and_profile_5_is_rejected(tmp_path, capsys, profile, status, expected_message):
    source = create_input(tmp_path, "in.mp4", f"{PQ} -c:v libx265 -x265-params log-level=error")
    data = source.read_bytes()
    offset = data.index(b"btrt")  # a box of the sample entry, with room for the configuration record
    source.write_bytes(data[:offset] + b"dvvC\1\0" + bytes([profile << 1, 0x0D, 0x10]) + bytes(7) + data[offset + 16 :])
    assert run_cli(source, tmp_path / "out.mp4", "--model", "blend") == status
    assert expected_message in capsys.readouterr().err


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm"])
def test_container_level_aspect_ratio_is_kept(tmp_path, suffix):
    run_ffmpeg("-i {} -c copy -aspect 2:1 {}", create_input(tmp_path, "square.mkv", H264), tmp_path / "in.mkv")
    assert get_video_fields(run_convert(tmp_path / "in.mkv", f"out.{suffix}"), "display_aspect_ratio") == ["2:1"]


@pytest.mark.parametrize(
    ("suffix", "expected_geometry", "trim_options"),
    [("mp4", [96, 64, "4:3"], ()), ("mkv", [64, 96, "3:4"], ("--end", 9))],
)
def test_rotated_video_keeps_display_orientation(tmp_path, suffix, expected_geometry, trim_options):
    source = tmp_path / "in.mp4"
    run_ffmpeg(
        "-i {} -c copy -metadata:s:v rotate=90 {}", create_input(tmp_path, "flat.mp4", f"-vf setsar=4/3 {H264}"), source
    )
    output = run_convert(source, f"out.{suffix}", "--factor", 1, "--crf", 0, *trim_options)
    assert get_video_fields(output, "width", "height", "sample_aspect_ratio") == expected_geometry
    decode = "-i {} -f rawvideo -"  # ffmpeg applies the display matrix
    assert run_ffmpeg(decode, output) == run_ffmpeg(decode, source)
    with av.open(output) as container:
        assert next(container.decode(video=0)).rotation == (90 if suffix == "mp4" else 0)


def test_prores_keeps_its_alpha(tmp_path):
    source = create_input(tmp_path, "in.mov", f"{FADING_ALPHA} -c:v prores_ks -pix_fmt yuva444p10le")
    output = run_convert(source, "out.mov")
    assert get_video_fields(output, "codec_name", "profile") == ["prores", "4444"]
    alpha = decode_video(output, "yuva444p").reshape(12, 4, 64, 96)[:, 3]
    assert np.abs(alpha - 2.0 * np.arange(96)).max() <= 2


@pytest.mark.parametrize(
    ("name", "codec"), [("in.mov", "prores_ks -pix_fmt yuva444p10le"), ("in.webm", "libvpx-vp9 -pix_fmt yuva420p")]
)
def test_loss_of_alpha_is_noted(tmp_path, capsys, name, codec):
    run_convert(create_input(tmp_path, name, f"{FADING_ALPHA} -c:v {codec}"), "out.mp4")
    assert "alpha is dropped" in capsys.readouterr().err


def test_loss_of_vp9_alpha_in_mp4_is_noted(tmp_path, capsys):
    source = create_input(tmp_path, "in.mov", f"{FADING_ALPHA} -c:v prores_ks -pix_fmt yuva444p10le")
    run_convert(source, "out.mp4", "--codec", "vp9")
    assert "alpha is dropped" in capsys.readouterr().err


def test_rgb_input_becomes_tagged_yuv420_with_equal_color(tmp_path):
    source = create_input(
        tmp_path, "in.mkv", "-c:v libx264rgb -crf 0", "-f lavfi -i color=0x20c060:s=96x64:d=0.2,format=rgb24"
    )
    output = run_convert(source, "out.mp4")
    assert get_video_fields(output, "pix_fmt", "color_space", "color_range") == ["yuv420p", "bt709", "tv"]
    assert decode_video(output, "rgb24").reshape(-1, 3).mean(axis=0) == pytest.approx([0x20, 0xC0, 0x60], abs=3)


@pytest.mark.parametrize("pixel_format", ["yuv422p10le", "gbrp12le", "gray", "yuva444p"])
def test_lossless_codec_keeps_source_frames_bit_exact(tmp_path, pixel_format):
    source = create_input(
        tmp_path, "in.mkv", f"{FADING_ALPHA if pixel_format == 'yuva444p' else ''} -c:v ffv1 -pix_fmt {pixel_format}"
    )
    output = run_convert(source, "out.mkv", "--codec", "ffv1")
    assert get_video_fields(output, "pix_fmt") == [pixel_format]
    assert np.array_equal(
        decode_video(output, pixel_format).reshape(12, -1)[::2].ravel(), decode_video(source, pixel_format)
    )


@pytest.mark.parametrize(
    ("pixel_format", "expected_format"), [("gray", "yuv420p"), ("yuv411p", "yuv420p"), ("yuv444p16le", "yuv420p10le")]
)
def test_uncommon_format_becomes_yuv420_with_equal_luma(tmp_path, pixel_format, expected_format):
    source = create_input(tmp_path, "in.mkv", f"-c:v ffv1 -pix_fmt {pixel_format}")
    output = run_convert(source, "out.mp4")
    assert get_video_fields(output, "pix_fmt") == [expected_format]
    assert decode_video(output, "gray").mean() == pytest.approx(decode_video(source, "gray").mean(), abs=1)


def test_odd_size_is_kept(tmp_path):
    output = run_convert(create_input(tmp_path, "in.mkv", "-vf format=yuv444p,scale=85:49 -c:v ffv1"), "out.mp4")
    assert get_video_fields(output, "width", "height") == [85, 49]


def test_encoder_options_are_applied(tmp_path):
    options = ("--crf", 31, "--encoder-option", "x264-params=ref=5", "--pixel-format", "yuv422p")
    output = run_convert(create_input(tmp_path, "in.mkv", H264), "out.mkv", *options)
    assert b"crf=31.0" in output.read_bytes()
    assert b" ref=5 " in output.read_bytes()
    assert get_video_fields(output, "pix_fmt") == ["yuv422p"]


def test_mp4_index_precedes_media_data(tmp_path):
    data = run_convert(create_input(tmp_path, "in.mkv", H264), "out.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


def test_interlaced_video_is_rejected_unless_overridden(tmp_path, capsys):
    source = create_input(tmp_path, "in.mkv", "-c:v mpeg2video -flags +ilme+ildct -top 1")
    assert run_cli(source, tmp_path / "out.mkv") == 1
    assert "--progressive" in capsys.readouterr().err
    assert len(get_frame_times(run_convert(source, "out.mkv", "--progressive"))) == 12


@pytest.mark.parametrize(("size", "matrix"), [((720, 576), 6), ((1280, 540), 1), ((720, 1280), 1)])
def test_untagged_matrix_agrees_in_converter_debug_view_and_models(size, matrix):
    untagged = vs.core.std.BlankClip(None, *size, vs.YUV444P8, 1, color=[120, 100, 170]).std.RemoveFrameProps("_Matrix")
    frame = untagged.get_frame(0)
    expected = [plane[0, 0] for plane in untagged.resize.Point(format=vs.RGB24, matrix_in=matrix).get_frame(0)]
    for rgb in (
        convert_pixel_format(untagged, frame, PixelFormat(vs.RGB, 8, (0, 0), has_alpha=False)),
        debug_view(untagged),
    ):
        assert [plane[0, 0] for plane in rgb.get_frame(0)] == pytest.approx(expected, abs=1)
    assert get_color_matrices(wrap_frame(frame))[0][0][0] == {1: 0.2126, 6: 0.299}[matrix]
