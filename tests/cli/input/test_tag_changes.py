"""Frames whose color tags or aspect ratio change midway are converted to the output's tags."""

import av
import numpy as np
import pytest
import vapoursynth as vs

from support.media_files import decode_video, get_streams, run_cli, run_convert, run_ffmpeg, write_media_file
from vs_vfi.cli.input.tag_changes import conform_tags, report_tag_changes
from vs_vfi.cli.input.video import InputVideo

BT709 = {"_Range": 0, "_Matrix": 1, "_Transfer": 1, "_Primaries": 1, "_ChromaLocation": 0}
PQ = {**BT709, "_Matrix": 9, "_Transfer": 16, "_Primaries": 9}
COLOR = (0x30, 0xA0, 0x50)


def write_segments(path, *filters, codec="libx264 -crf 1", segment_seconds=0.25):
    """Concatenate one elementary stream of COLOR for each (filter, output options) pair."""
    muxer = {"libx264": "h264", "libx265": "hevc", "mpeg2video": "mpeg2video"}[codec.split()[0]]
    source = f"-f lavfi -i color=0x{bytes(COLOR).hex()}:96x64:24:d={segment_seconds},format=rgb24"
    path.write_bytes(
        b"".join(
            write_media_file(path, f"{source} -vf {options} -c:v {codec} -f {muxer}").read_bytes()
            for options in filters
        )
    )
    return path


def make_color_filter(matrix="bt709", color_range="tv"):
    scale = f"scale=out_color_matrix={matrix}:out_range={color_range}:flags=accurate_rnd"
    return f"{scale},format=yuv420p -colorspace {matrix} -color_range {color_range}"


def conform_second_frame(first_props, second_props, clip):
    joined = clip.std.SetFrameProps(**first_props) + clip.std.SetFrameProps(**second_props)
    return list(report_tag_changes(conform_tags(InputVideo(joined)).clip.frames()))[1]


def make_flat_clip(color, pixel_format=vs.YUV444P16):
    return vs.core.std.BlankClip(None, 64, 48, pixel_format, 1, color=color)


@pytest.mark.parametrize(
    ("first", "second"),
    [({}, {"color_range": "pc"}), ({"color_range": "pc"}, {}), ({}, {"matrix": "smpte170m"})],
)
def test_source_and_new_frames_keep_their_color(tmp_path, capsys, first, second):
    source = write_segments(tmp_path / "in.h264", make_color_filter(**first), make_color_filter(**second))
    output = run_convert(source, "out.mkv", "--factor", 4, "--crf", 0)
    colors = decode_video(output, "rgb24").reshape(48, -1, 3).mean(axis=1)
    assert np.abs(colors - COLOR).max() <= 3
    assert np.ptp(colors, axis=0).max() <= 2
    assert capsys.readouterr().err.count("the input changes its") == 1


@pytest.mark.parametrize(
    ("codec", "remux_suffix"),
    [("libx264 -crf 1 -bf 0", None), ("libx264 -crf 1 -bf 0", "ts"), ("libx265 -x265-params log-level=0", None)],
)
def test_wider_samples_are_letterboxed(tmp_path, codec, remux_suffix):
    source = write_segments(tmp_path / "in.bin", "setsar=1,format=yuv420p", "setsar=2,format=yuv420p", codec=codec)
    if remux_suffix:
        run_ffmpeg("-r 24 -i {} -c copy {}", source, source := tmp_path / f"in.{remux_suffix}")
    output = run_convert(source, "out.mkv", "--factor", 1, "--crf", 0)
    assert get_streams(output, "video")[0]["sample_aspect_ratio"] == "1:1"
    is_active = decode_video(output, "gray").reshape(12, 64, 96) > 50
    assert is_active[:6].all()
    assert (is_active[6:] == (np.abs(np.arange(64) - 31.5) < 16)[:, None]).all()


@pytest.mark.parametrize("suffix", ["m2v", "ts", "mpg", "mkv"])
def test_mpeg2_display_aspect_ratio_change_is_pillarboxed(tmp_path, suffix):
    raw = write_segments(tmp_path / "raw.m2v", "setdar=16/9", "setdar=4/3", codec="mpeg2video -q:v 2")
    run_ffmpeg("-fflags +genpts -i {} -c copy {}", raw, source := tmp_path / f"in.{suffix}")
    output = run_convert(source, "out.mkv", "--factor", 1, "--crf", 0)
    assert get_streams(output, "video")[0]["display_aspect_ratio"] == "16:9"
    assert (decode_video(output, "gray").reshape(12, 64, 96)[:, 32] > 50).sum(axis=1).tolist() == [96] * 6 + [72] * 6


@pytest.mark.parametrize("suffix", ["ts", "mkv"])
def test_start_selects_the_output_tags(tmp_path, capsys, suffix):
    filters = (make_color_filter(), f"setsar=2,{make_color_filter('smpte170m')}")
    raw = write_segments(tmp_path / "in.h264", *filters, codec="libx264 -bf 0 -g 24", segment_seconds=12)
    run_ffmpeg("-r 24 -i {} -c copy {}", raw, tmp_path / f"in.{suffix}")
    output = run_convert(tmp_path / f"in.{suffix}", "out.mkv", "--start", 12, "--end", 12.25)
    stream = get_streams(output, "video")[0]
    assert (stream["sample_aspect_ratio"], stream["color_space"]) == ("2:1", "smpte170m")
    assert "the input changes" not in capsys.readouterr().err


def test_transfer_is_converted():
    frame = conform_second_frame({"_Transfer": 8}, {"_Transfer": 13}, make_flat_clip([0.5] * 3, vs.RGBS))
    assert frame.props["_Transfer"] == 8
    assert frame[0][0, 0] == pytest.approx(((0.5 + 0.055) / 1.055) ** 2.4, abs=1e-3)


def test_primaries_are_converted():
    linear = {"_Transfer": 8}
    red = make_flat_clip([1, 0, 0], vs.RGBS)
    frame = conform_second_frame({**linear, "_Primaries": 9}, {**linear, "_Primaries": 1}, red)
    assert [frame[index][0, 0] for index in range(3)] == pytest.approx([0.6274, 0.0691, 0.0164], abs=1e-3)  # BT.2087


def test_sdr_white_becomes_pq_reference_white():
    frame = conform_second_frame(PQ, BT709, make_flat_clip([235 << 8, 1 << 15, 1 << 15]))
    assert (frame[0][0, 0] / 256 - 16) / 219 == pytest.approx(0.58, abs=0.005)  # BT.2408


def test_chroma_location_is_converted():
    blank = make_flat_clip([0, 0, 0], vs.YUV420P16)
    ramp = blank.get_frame(0).copy()
    np.asarray(ramp[1])[:] = 1000 * np.arange(32)
    clip = blank.std.ModifyFrame(blank, lambda n, f: ramp)
    frame = conform_second_frame(BT709, {**BT709, "_ChromaLocation": 1}, clip)
    assert frame[1][8, 16] == pytest.approx(15750, abs=30)  # left siting is a quarter of a chroma sample from center


def test_alpha_is_padded_with_the_picture():
    clip = make_flat_clip([255] * 3, vs.RGB24).std.ClipToProp(make_flat_clip([255], vs.GRAY8))
    frame = conform_second_frame({"_SARNum": 2, "_SARDen": 1}, {"_SARNum": 1, "_SARDen": 1}, clip)
    expected = [0] * 16 + [255] * 32 + [0] * 16
    assert np.asarray(frame[0])[0].tolist() == np.asarray(frame.props["_Alpha"][0])[0].tolist() == expected


@pytest.mark.parametrize(
    "second", [{"_Matrix": 5}, {"_Matrix": 6, "_Range": 0}, {"_Transfer": 6, "_Primaries": 6}, {"_SARNum": 1}]
)
def test_equivalent_tags_are_not_converted(capsys, second):
    frame = conform_second_frame({"_Matrix": 2}, second, make_flat_clip([30001, 20001, 40001]))
    assert [frame[index][0, 0] for index in range(3)] == [30001, 20001, 40001]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("second", "cause"), [(PQ, "tone mapping"), ({**BT709, "_Matrix": 11}, "matrix code 11")])
def test_unconvertible_change_is_refused(second, cause):
    with pytest.raises(ValueError, match=f"at output frame 1, .*{cause}.*--start"):
        conform_second_frame(BT709, second, make_flat_clip([30000] * 3))


def test_hdr_after_end_is_not_refused(tmp_path):
    hdr = f"{make_color_filter()} -color_trc smpte2084"
    source = write_segments(tmp_path / "in.h264", f"{make_color_filter()} -color_trc bt709", hdr)
    assert run_cli(source, tmp_path / "whole.mkv", "--model", "blend") == 1
    assert not (tmp_path / "whole.mkv").exists()
    with av.open(run_convert(source, "out.mkv", "--end", 0.2)) as output:
        assert len(list(output.decode(video=0))) == 10
