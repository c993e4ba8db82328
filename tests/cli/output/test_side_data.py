"""ICC profiles, projections, stereo layouts and HDR metadata reach the output's container."""

import struct

import av
import pytest
from PIL import ImageCms

from support.media_files import H264, get_streams, run_cli, run_convert, run_transcode, write_media_file

PATTERN = "-f lavfi -i testsrc2=s=96x64:r=24:d=0.25"
BT709 = "-colorspace bt709 -color_primaries bt709 -color_trc bt709"
ICC_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def build_box(box_type, *parts):
    return struct.pack(">I", 8 + sum(map(len, parts))) + box_type + b"".join(parts)


def build_sv3d(mapping):
    pose = build_box(b"prhd", struct.pack(">4x3i", 45 << 16, -10 << 16, 5 << 16))
    return build_box(b"sv3d", build_box(b"svhd", bytes(5)), build_box(b"proj", pose, mapping))


EQUIRECTANGULAR = build_sv3d(build_box(b"equi", bytes(20)))
VR180 = build_sv3d(build_box(b"equi", struct.pack(">4x4I", 0, 1 << 20, 1 << 30, 1 << 29)))
CUBEMAP = build_sv3d(build_box(b"cbmp", struct.pack(">8xI", 2)))
FISHEYE = build_box(b"vexu", build_box(b"proj", build_box(b"prji", bytes(4), b"fish")))
TOP_BOTTOM = build_box(b"st3d", bytes(4), b"\1")
AMBIENT = build_box(b"amve", struct.pack(">I2H", 3140000, 15635, 16450))
ICC = build_box(b"colr", b"prof", ICC_PROFILE)


def write_mp4_with_boxes(path, boxes):
    """Append `boxes` to the sample entry of an mp4 whose moov box is last."""
    data = bytearray(write_media_file(path, f"{PATTERN} {BT709} {H264}").read_bytes())
    offset = data.rindex(b"moov")
    for box_type in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        offset = data.index(box_type, offset)
        (size,) = struct.unpack_from(">I", data, offset - 4)
        struct.pack_into(">I", data, offset - 4, size + len(boxes))
    end = offset - 4 + size
    path.write_bytes(data[:end] + boxes + data[end:])
    return path


def read_coded_side_data(path):
    with av.open(path) as container:
        return container.streams.video[0].cctx.coded_side_data


@pytest.mark.parametrize(
    ("name", "boxes", "suffix"),
    [
        ("icc_profile", ICC, "mp4"),
        ("icc_profile", ICC, "mov"),
        ("spherical", EQUIRECTANGULAR, "webm"),
        ("spherical", VR180, "mp4"),
        ("spherical", CUBEMAP, "mkv"),
        ("spherical", FISHEYE, "mov"),
        ("ambient_viewing_environment", AMBIENT, "mp4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_side_data_is_carried(tmp_path, capsys, name, boxes, suffix):
    source = write_mp4_with_boxes(tmp_path / "in.mp4", boxes)
    output = run_convert(source, f"out.{suffix}", *(["--end", 0.2] if suffix == "mp4" else []))
    assert read_coded_side_data(output)[name] == read_coded_side_data(source)[name]
    assert get_streams(output, "video")[0]["color_space"] == "bt709"
    assert "dropped" not in capsys.readouterr().err


def test_mp4_stores_the_projection_and_pose(tmp_path):
    source = write_mp4_with_boxes(tmp_path / "in.mp4", EQUIRECTANGULAR)
    assert EQUIRECTANGULAR[EQUIRECTANGULAR.index(b"proj") :] in run_transcode(source, "out.mp4").read_bytes()


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm"])
def test_stereo_layout_is_carried(tmp_path, capsys, suffix):
    output = run_transcode(write_mp4_with_boxes(tmp_path / "in.mp4", TOP_BOTTOM + EQUIRECTANGULAR), f"out.{suffix}")
    side_data = read_coded_side_data(output)
    assert struct.unpack_from("=2i", side_data["stereo_3d"]) == (2, 0)
    assert "spherical" in side_data
    with av.open(output) as container:
        assert container.streams.video[0].sample_aspect_ratio == 1
    assert "stereo 3D" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "suffix", "expected"),
    [
        ("-x264-params frame-packing=3", "mp4", (1, 0)),
        ("-metadata:s:v stereo_mode=left_right", "mp4", (1, 0)),
        ("-metadata:s:v stereo_mode=right_left", "webm", (1, 1)),
        ("-metadata:s:v stereo_mode=right_left", "mkv", (1, 1)),
    ],
)
def test_stereo_layout_is_read_from_bitstream_and_matroska(tmp_path, options, suffix, expected):
    write_media_file(tmp_path / "in.mkv", f"{PATTERN} {H264} {options}")
    output = run_transcode(tmp_path / "in.mkv", f"out.{suffix}")
    assert struct.unpack_from("=2i", read_coded_side_data(output)["stereo_3d"]) == expected


def test_row_interleaved_stereo_is_refused(tmp_path, capsys):
    write_media_file(tmp_path / "in.mkv", f"{PATTERN} {H264} -metadata:s:v stereo_mode=row_interleaved_lr")
    assert run_cli(tmp_path / "in.mkv", tmp_path / "out.mkv") == 1
    assert "side by side" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("boxes", "suffix", "expected"),
    [
        (ICC, "mkv", "the ICC profile is dropped"),
        (FISHEYE, "mkv", "projection tag is dropped"),
        (EQUIRECTANGULAR, "mov", "may not read its orientation"),
        (TOP_BOTTOM, "mov", "stereo 3D tag is dropped"),
        (TOP_BOTTOM, "y4m", "stereo 3D tag is dropped"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_side_data_is_noted(tmp_path, capsys, boxes, suffix, expected):
    run_transcode(write_mp4_with_boxes(tmp_path / "in.mp4", boxes), f"out.{suffix}")
    assert expected in capsys.readouterr().err
