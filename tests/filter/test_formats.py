import numpy as np
import pytest
import vapoursynth as vs
from vapoursynth import core

from support.spy_model import SpyModel
from support.synthetic_clips import (
    MODELS,
    MOTION_MODELS,
    compute_interior_psnr,
    get_clip_bytes,
    get_frame_bytes,
    get_plane,
    get_props,
    make_clip,
    make_index_clip,
    make_pan_clip,
    make_texture,
    set_props,
)
from vs_vfi import interpolate, retime
from vs_vfi_models.picture import Format

FORMATS = [vs.YUV420P8, vs.YUV420P10, vs.YUV422P16, vs.YUV410P8, vs.YUV444PH, vs.RGB24, vs.RGBS, vs.GRAY12]
HDR_PROPS = {
    "_Matrix": 9, "_Primaries": 9, "_Transfer": 16, "_Range": 0, "_ChromaLocation": 2, "_SARNum": 4, "_SARDen": 3,
    "MasteringDisplayPrimariesX": [0.708, 0.17, 0.131], "ContentLightLevelMax": 1000,
    "HDR10Plus": b"\x00\xff", "Note": "é",
}  # fmt: skip


def assert_midpoint_matches(model, clip):
    """Check output frame 3 against the ground truth, for a pan of 4 pixels per frame."""
    output, ground_truth = (
        interpolate(clip, model=model),
        make_pan_clip(4, 2, format=clip.format.id, size=(clip.width, clip.height)),
    )
    assert (output.format, output.width, output.height) == (clip.format, clip.width, clip.height)
    assert get_frame_bytes(output.get_frame(2)) == get_frame_bytes(clip.get_frame(1))
    for plane in range(clip.format.num_planes):
        first, second = get_plane(clip, 1, plane), get_plane(clip, 2, plane)
        expected = {"hold": first, "blend": (first + second) / 2}.get(model, get_plane(ground_truth, 3, plane))
        assert compute_interior_psnr(get_plane(output, 3, plane), expected, margin=4) > 34


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.name)
def test_interpolate_renders_midpoint_in_every_format(model, format):
    assert_midpoint_matches(model, make_pan_clip(4, format=format))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("format", "size"), [(vs.YUV420P8, (720, 480)), (vs.YUV420P8, (476, 202)), (vs.YUV444P8, (213, 121))], ids=str
)
def test_interpolate_renders_midpoint_at_any_size(model, format, size):
    assert_midpoint_matches(model, make_pan_clip(4, format=format, size=size))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("size", [(16, 16), (2, 2), (300, 2), (2, 300)], ids=str)
def test_interpolate_tiny_frames_stay_near_source_mean(model, size):
    clip = make_pan_clip(4, 1, format=vs.YUV420P8, size=size)
    output = interpolate(clip, model=model, duplicates=True)
    assert np.abs(get_plane(output, 3) - (get_plane(clip, 1) + get_plane(clip, 2)) / 2).max() < 0.12


@pytest.mark.parametrize("format", [vs.YUV420P8, vs.YUV420P10, vs.RGBS], ids=lambda format: format.name)
def test_interpolate_copies_identical_frames_bit_exactly(format):
    model = SpyModel()
    for still in [make_pan_clip(3, 0, format=format), *(make_clip(lambda *_, v=v: v, 3, format) for v in (0, 0.37, 1))]:
        assert (
            get_clip_bytes(interpolate(still, fps=60, model=model, shutter=180))
            == [get_frame_bytes(still.get_frame(0))] * 8
        )
    assert model.prepared == []  # so the result is the same for every model


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("levels", [(0, 0.02), (1, 0.98), (0, 1)])
def test_interpolate_flat_frames_stay_between_source_levels(model, levels):
    output = interpolate(make_clip(lambda n, *_: levels[n % 2], 4, vs.RGBS), model=model, cuts=[])
    assert (np.abs(get_plane(output, 3) - np.mean(levels)) <= abs(levels[1] - levels[0]) / 2 + 1e-3).all()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "tags", [{}, {"_Matrix": 1, "_Range": 1}, {"_Matrix": 6, "_Range": 0}, {"_Matrix": 9}], ids=str
)
def test_interpolate_preserves_mean_chroma(model, tags):
    clip = make_clip(lambda n, plane, step: (make_texture(4 * n), 0.3, 0.7)[plane], 4, vs.YUV420P8)
    output = interpolate(set_props(clip, lambda n: tags), model=model)
    for plane in (1, 2):
        assert get_plane(output, 3, plane).mean() == pytest.approx(get_plane(clip, 1, plane).mean(), abs=0.3 / 255)


@pytest.mark.parametrize("model", MODELS)
def test_interpolate_does_not_clip_float_samples(model):
    clip = make_clip(lambda n, plane, step: 8 * make_texture(4 * n) - 3.5, 4, vs.RGBS)
    interpolated = get_plane(interpolate(clip, model=model), 3)
    assert interpolated.min() < -1
    assert interpolated.max() > 2


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shutter", [0, 90])
def test_interpolate_keeps_hdr_and_unknown_props(model, shutter):
    clip = make_pan_clip(3, format=vs.YUV420P10).std.SetFrameProps(**HDR_PROPS)
    for frame in interpolate(clip, model=model, shutter=shutter).frames():
        assert {name: frame.props[name] for name in HDR_PROPS} == HDR_PROPS


@pytest.mark.parametrize("model", MOTION_MODELS)
@pytest.mark.parametrize("shutter", [0, 20])
def test_interpolate_moves_alpha_with_color_planes(model, shutter):
    clip = make_pan_clip(4, format=vs.YUV420P8).std.ClipToProp(make_pan_clip(4, seed=7), "_Alpha")
    alpha = interpolate(clip, model=model, shutter=shutter).std.PropToClip("_Alpha")
    assert compute_interior_psnr(get_plane(alpha, 3), make_texture(6, 7)) > 40
    assert compute_interior_psnr(get_plane(alpha, 2), make_texture(4, 7)) > 50
    assert compute_interior_psnr(get_plane(clip.std.PropToClip("_Alpha"), 1), make_texture(4, 7)) > 50


def test_interpolate_treats_alpha_change_as_cut():
    clip = make_pan_clip(4)[:2].std.ClipToProp(make_pan_clip(2, seed=7), "_Alpha") + make_pan_clip(4)[2:]
    assert get_props(interpolate(clip, cuts=[]), "VFIMethod")[1:6:2] == ["blocks", "cut", "blocks"]


def test_model_receives_format_from_frame_props():
    spy = SpyModel()
    interpolate(
        make_pan_clip(2, format=vs.YUV420P10).std.SetFrameProps(**HDR_PROPS | {"_Range": 1}), model=spy
    ).get_frame(1)
    interpolate(make_pan_clip(2, format=vs.YUV422P8), model=spy).get_frame(1)
    interpolate(make_pan_clip(2, format=vs.RGB24), model=spy).get_frame(1)
    assert spy.formats[::2] == [
        Format("yuv", 10, False, (1, 1), full_range=True, matrix=9, chroma_location=2),
        Format("yuv", 8, False, (1, 0), full_range=False),
        Format("rgb", full_range=True),
    ]


def test_interpolate_updates_per_frame_props():
    def props(n):
        flags = {"_SceneChangeNext": int(n == 1), "_SceneChangePrev": int(n == 2)}
        return {"_PictType": "I", "_AbsoluteTime": 10 + n / 4, **flags}

    clip = set_props(make_index_clip(3, fps=4), props)
    output = interpolate(clip, model="blend")
    assert get_props(output, "_PictType") == ["I", None] * 3
    assert get_props(output, "_AbsoluteTime") == [10 + n / 8 for n in range(6)]
    assert get_props(output, "_SceneChangeNext") == [0, 0, 0, 1, 0, 0]
    assert get_props(output, "_SceneChangePrev") == [0, 0, 0, 0, 1, 0]
    assert get_props(retime(clip, 0.5, model="blend"), "_AbsoluteTime") == [None] * 6


def test_interpolate_rejects_interlaced_frames_with_remedy():
    clip = core.std.SetFieldBased(make_pan_clip(4), 2)
    with pytest.raises(vs.Error, match=r"interlaced.*Deinterlace.*SetFieldBased\(0\)"):
        interpolate(clip).get_frame(0)
    assert interpolate(clip.std.SetFieldBased(0)).get_frame(1)


def test_interpolate_rejects_alpha_of_another_size():
    clip = make_pan_clip(3).std.ClipToProp(make_pan_clip(3, size=(64, 48)), "_Alpha")
    with pytest.raises(vs.Error, match=r"_Alpha is 64x48 Gray8 on a 128x96"):
        interpolate(clip).get_frame(1)
