"""Default quality, --crf and pixel format selection of the video encoders."""

from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import pytest
import vapoursynth as vs

from support.media_files import decode_video, get_streams, run_cli, run_convert, run_ffmpeg
from support.synthetic_images import compute_psnr
from vs_vfi.cli.containers import MKV, MOV, MP4
from vs_vfi.cli.output.encoder import EncoderOptions, _select_pixel_format, add_video_stream
from vs_vfi.cli.output.encoder_presets import get_quality_options
from vs_vfi.cli.output.pixel_format import to_av_frame
from vs_vfi.cli.output.writer import open_muxer, write_video


def list_video_encoders():
    names = set()
    for name in av.codecs_available:
        with suppress(ValueError):  # a decoder
            if (codec := av.Codec(name, "w")).type == "video":
                names.add(codec.name)
    return sorted(names)


VIDEO_ENCODERS = list_video_encoders()
HARDWARE_ENCODERS = [name for name in VIDEO_ENCODERS if name.endswith(("_nvenc", "_qsv", "_amf"))]
SOFTWARE_ENCODERS = [name for name in VIDEO_ENCODERS if name not in HARDWARE_ENCODERS and "videotoolbox" not in name]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("encoders") / "in.mkv"
    run_ffmpeg("-f lavfi -i testsrc2=s=256x128:r=25:d=0.2 -pix_fmt yuv420p -c:v ffv1 {}", path)
    return path


def decode_luma(path):
    """Return limited-range 8-bit luma, shape (frame_count, height, width)."""
    with av.open(path) as container:
        frames = [
            frame.reformat(format="yuv420p", src_color_range=frame.color_range, dst_color_range=1)
            for frame in container.decode(video=0)
        ]
    return np.array([frame.to_ndarray()[: frame.height] for frame in frames], float)


def compute_file_psnr(actual, expected):
    return compute_psnr(decode_luma(actual), decode_luma(expected))


def get_encoder(name):
    if name not in av.codecs_available:
        pytest.skip(f"this build of PyAV has no {name}")
    return av.Codec(name, "w")


def test_every_encoder_is_transparent_or_refused(source, tmp_path, capsys):
    psnr_by_encoder = {}
    for name in SOFTWARE_ENCODERS:
        suffix = "mov" if MOV.supports_codec("video", av.Codec(name, "w").canonical_name) else "mkv"
        output = tmp_path / f"{name}.{suffix}"
        if run_cli(source, output, "--factor", 1, "--model", "hold", "--codec", name) == 0:
            psnr_by_encoder[name] = compute_file_psnr(output, source)
        else:
            assert "--codec" in capsys.readouterr().err.splitlines()[-1]
            assert not output.exists()
    assert {"mpeg4", "mpeg2video", "mjpeg", "libvpx", "dnxhd", "cfhd", "prores_aw"} <= psnr_by_encoder.keys()
    assert {name: psnr for name, psnr in psnr_by_encoder.items() if psnr < 40} == {}


def test_encoder_without_default_accepts_explicit_bit_rate(source, tmp_path, capsys):
    assert run_cli(source, tmp_path / "out.mkv", "--codec", "snow") == 1
    assert "--encoder-option b=" in capsys.readouterr().err
    output = run_convert(source, "snow.mkv", "--codec", "snow", "--encoder-option", "b=5M")
    assert len(decode_luma(output)) == 10


def test_encoder_with_only_gray_planar_format_refuses_color():
    with pytest.raises(ValueError, match="no planar"):
        _select_pixel_format(av.Codec("png", "w"), MKV, vs.core.std.BlankClip(format=vs.YUV420P8).get_frame(0), None)


@pytest.mark.parametrize("name", ["mpeg4", "libvpx"])
def test_crf_lowers_quality(source, name):
    paths = [run_convert(source, f"{name}{crf}.mkv", "--factor", 1, "--codec", name, "--crf", crf) for crf in (4, 30)]
    assert compute_file_psnr(paths[0], source) > compute_file_psnr(paths[1], source) + 3


def test_crf_is_refused_for_fixed_quality_encoder(source, tmp_path, capsys):
    assert run_cli(source, tmp_path / "out.mkv", "--codec", "ffv1", "--crf", 20) == 1
    assert "Omit --crf" in capsys.readouterr().err


def test_explicit_bit_rate_replaces_default_crf(source):
    assert b"rc=abr" in run_convert(source, "abr.mkv", "--encoder-option", "b=300k").read_bytes()


@pytest.mark.parametrize("name", ["prores", "mpeg4", "dnxhd"])
def test_full_range_source_keeps_levels_in_limited_range_codec(tmp_path, name):
    path = tmp_path / "in.mkv"
    run_ffmpeg("-f lavfi -i color=0x202020:256x128:25:d=0.1 -pix_fmt yuvj420p -c:v libx264 {}", path)
    assert decode_luma(run_convert(path, "out.mov", "--codec", name)).mean() == pytest.approx(
        16 + 32 * 219 / 255, abs=1
    )


@pytest.mark.parametrize(
    ("name", "source_format", "expected"),
    [
        ("hevc_nvenc", vs.YUV420P8, "yuv420p"),
        ("hevc_nvenc", vs.YUV420P10, "p010le"),
        ("hevc_nvenc", vs.YUV422P10, "p010le"),
        ("hevc_nvenc", vs.YUV444P12, "p010le"),
        ("av1_nvenc", vs.RGB48, "p010le"),
        ("h264_nvenc", vs.YUV420P10, "p010le"),
        ("hevc_amf", vs.YUV420P10, "p010le"),
        ("av1_amf", vs.YUV420P10, "p010le"),
        ("h264_amf", vs.YUV420P10, "nv12"),
        ("h264_qsv", vs.YUV420P8, "nv12"),
        ("hevc_qsv", vs.YUV420P10, "p010le"),
        ("av1_qsv", vs.YUV420P8, "nv12"),
        ("vp9_qsv", vs.YUV420P10, "p010le"),
        ("hevc_videotoolbox", vs.YUV420P10, "p010le"),
        ("libx265", vs.YUV420P12, "yuv420p12le"),
    ],
)
def test_select_pixel_format_keeps_depth_in_420(name, source_format, expected):
    frame = vs.core.std.BlankClip(format=source_format).get_frame(0)
    assert _select_pixel_format(get_encoder(name), MKV, frame, None)[0] == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hevc_nvenc", {"rc": "vbr", "cq": "23"}),
        ("h264_qsv", {"global_quality": "23"}),
        ("h264_amf", {"rc": "cqp", "qp_i": "23", "qp_p": "23", "qp_b": "23"}),
        ("hevc_amf", {"rc": "cqp", "qp_i": "23", "qp_p": "23"}),
        ("av1_amf", {"rc": "cqp", "qp_i": "92", "qp_p": "92", "qp_b": "92"}),
    ],
)
def test_crf_maps_to_hardware_quality_option(name, expected):
    assert get_quality_options(get_encoder(name), 23, {}) == expected


@pytest.mark.parametrize(("crf", "expected_quality"), [(0, 100), (25.5, 50), (51, 1)])
def test_crf_maps_to_videotoolbox_quality(crf, expected_quality):
    class VideoToolboxCodec:  # only macOS builds have it
        name = "hevc_videotoolbox"

    expected = {"flags": "+qscale", "global_quality": str(118 * expected_quality)}
    assert get_quality_options(VideoToolboxCodec(), crf, {}) == expected


@pytest.mark.parametrize("name", HARDWARE_ENCODERS)
def test_hardware_encoder_declares_its_default_options(name):
    codec = av.Codec(name, "w")
    supported = codec.create().supported_options
    declared = {option.name: option for option in (*supported.generic, *supported.private)}
    options = get_quality_options(codec, None, {})
    assert options
    for key, value in options.items():
        if value.isdigit():
            assert declared[key].min <= int(value) <= declared[key].max
        else:
            assert value.lstrip("+") in [choice.name for choice in declared[key].choices]


@pytest.mark.parametrize(
    ("name", "planar_name", "source_format"),
    [
        ("nv12", "yuv420p", vs.YUV420P8),
        ("nv16", "yuv422p", vs.YUV422P8),
        ("p010le", "yuv420p10le", vs.YUV420P10),
        ("p210le", "yuv422p10le", vs.YUV422P10),
    ],
)
def test_to_av_frame_packs_semi_planar_samples_exactly(name, planar_name, source_format):
    frame = vs.core.create_video_frame(source_format, 38, 22)
    generator = np.random.default_rng(0)
    for index in range(3):
        plane = np.asarray(frame[index])
        plane[:] = generator.integers(1 << frame.format.bits_per_sample, size=plane.shape)
    context = av.CodecContext.create("rawvideo", "w")
    context.pix_fmt = name
    unpacked = to_av_frame(frame, context).reformat(format=planar_name)
    for index, plane in enumerate(unpacked.planes):
        expected = np.asarray(frame[index])
        actual = np.frombuffer(plane, expected.dtype).reshape(plane.height, -1)[:, : plane.width]
        assert np.array_equal(actual, expected)


def test_nv12_encodes_losslessly(source):
    output = run_convert(source, "nv12.mkv", "--factor", 1, "--crf", 0, "--pixel-format", "nv12")
    assert get_streams(output, "video")[0]["pix_fmt"] == "yuv420p"
    assert np.array_equal(decode_video(output, "yuv420p"), decode_video(source, "yuv420p"))


def test_open_muxer_closes_without_trailer_on_interrupt(tmp_path):
    path = tmp_path / "out.mp4"

    def write_and_interrupt():
        with open_muxer(path, MP4) as output:
            stream, clip = add_video_stream(output, MP4, EncoderOptions(), vs.core.std.BlankClip(length=3), "")
            write_video(output, stream, clip, Fraction(0), None)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert b"moov" not in path.read_bytes()
