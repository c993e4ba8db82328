"""Combing in a file that is flagged progressive is refused, and progressive detail is not."""

import pytest

from support.media_files import BLEND_OPTIONS, get_frame_times, run_cli, run_transcode, write_media_file

PAN = "testsrc2=s=160x120:r=24:d=1,scroll=h=0.02"
STRIPES = "color=s=160x120:r=24:d=1,format=yuv420p,geq='{}':128:128"


def create_input(directory, graph):
    return write_media_file(
        directory / "in.mkv", f"-f lavfi -i {graph},setfield=prog -c:v libx264 -preset veryfast -crf 12"
    )


@pytest.mark.parametrize(
    "filters",
    ["telecine", "telecine=first_field=bottom,format=yuv420p10le", "interlace", "interlace=scan=bff", "phase=t"],
)
def test_unflagged_combing_is_refused_unless_overridden(tmp_path, capsys, filters):
    source = create_input(tmp_path, f"{PAN},{filters}")
    assert run_cli(source, tmp_path / "out.mkv", *BLEND_OPTIONS) == 1
    message = capsys.readouterr().err
    assert all(term in message for term in ("combing", "bwdif", "fieldmatch", "--progressive"))
    assert len(get_frame_times(run_transcode(source, "out.y4m", "--progressive"))) == len(get_frame_times(source))


def test_combing_is_found_in_a_later_part_and_only_inside_the_requested_range(tmp_path, capsys):
    source = create_input(tmp_path, "testsrc2=s=160x120:r=24:d=3,scroll=h=0.02,phase=t:enable='gte(t,2)'")
    assert run_cli(source, tmp_path / "out.mkv", *BLEND_OPTIONS) == 1
    assert "combing at 2." in capsys.readouterr().err
    assert len(get_frame_times(run_transcode(source, "out.y4m", "--end", 1.5))) == 36


def test_combing_in_a_float_rgb_script_is_refused(tmp_path, capsys):
    create_input(tmp_path, f"{PAN},telecine")
    script = tmp_path / "in.vpy"
    script.write_text(
        "import vapoursynth as vs\n"
        "vs.core.bs.VideoSource('in.mkv', cachemode=0).resize.Point(format=vs.RGBS, matrix_in=1).set_output()"
    )
    assert run_cli(script, tmp_path / "out.mkv", *BLEND_OPTIONS) == 1
    assert "combing" in capsys.readouterr().err


@pytest.mark.parametrize(
    "graph",
    [
        STRIPES.format("40+160*mod(Y,2)"),
        STRIPES.format("40+160*mod(Y,2)") + ",fade=in:0:20,noise=alls=8:allf=t",
        STRIPES.format("if(lt(abs(X-6*N),20),128,40+160*mod(Y,2))"),
        STRIPES.format("40+160*mod(Y+N,2)"),
        "testsrc2=s=160x120:r=24:d=1",
        "testsrc=s=80x60:r=24:d=1,scroll=v=0.02,scale=160:120:flags=neighbor",
    ],
    ids=["static stripes", "fading stripes", "occluded stripes", "moving stripes", "graphics", "line-doubled tilt"],
)
def test_progressive_detail_is_not_combing(tmp_path, graph):
    assert len(get_frame_times(run_transcode(create_input(tmp_path, graph), "out.y4m"))) == 24
