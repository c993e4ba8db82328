import numpy as np
import pytest
import torch
import vapoursynth as vs
from hypothesis import given, settings
from hypothesis import strategies as st

from vs_vfi.clip.frames import wrap_frame
from vs_vfi_models.color.rgb import from_rgb, to_rgb
from vs_vfi_models.picture import Format, Picture
from vs_vfi_models.tensors import inferring_on


def convert_to_rgb(picture):
    with inferring_on("cpu") as device:
        return to_rgb(picture, device)


def convert_like(picture, rgb):
    out = picture.blank()
    with inferring_on("cpu") as device:
        from_rgb(rgb, out, device)
    return out


@st.composite
def sample_picture(draw):
    family = draw(st.sampled_from(["yuv", "yuv", "rgb", "gray"]))
    bits, is_float = draw(st.sampled_from([(8, False), (10, False), (16, False), (16, True), (32, True)]))
    x, y = draw(st.tuples(st.integers(0, 2), st.integers(0, 2))) if family == "yuv" else (0, 0)
    pixel_format = Format(
        family, bits, is_float, (x, y), draw(st.booleans()), draw(st.integers(0, 15)), draw(st.integers(0, 6))
    )
    height, width = draw(st.integers(1, 9)), draw(st.integers(1, 9))
    full, generator = (height << y, width << x), np.random.default_rng(draw(st.integers(0, 99)))
    shapes = [full, (height, width), (height, width)][: pixel_format.color_plane_count] + [full] * draw(
        st.integers(0, 1)
    )
    if is_float:
        return Picture(tuple(generator.uniform(-1, 3, shape).astype(f"float{bits}") for shape in shapes), pixel_format)
    return Picture(
        tuple(generator.integers(1 << bits, size=shape, dtype="u1" if bits == 8 else "u2") for shape in shapes),
        pixel_format,
    )


@pytest.mark.parametrize("name", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@settings(max_examples=300)
@given(sample_picture())
def test_rgb_round_trip_reproduces_any_picture(name, picture):
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("requires a CUDA build of torch")
    out = picture.blank()
    with inferring_on(name) as device:
        from_rgb(to_rgb(picture, device), out, device)
    tolerance = 3e-6 if picture.format.is_float and picture.format.family == "yuv" else 0
    for plane, source in zip(out.planes, picture.planes, strict=True):
        np.testing.assert_allclose(plane, source, rtol=0, atol=tolerance)


def make_smooth_clip():
    """Return a smooth (3, 64, 96) RGB image, and a one-frame clip of it."""
    y, x = np.mgrid[:64, :96]
    rgb = (0.5 + 0.4 * np.sin([x / 9 + y / 14, x / 12 - y / 9, 2 + x / 10 + y / 11])).astype(np.float32)

    def fill_frame(n, f):
        frame = f.copy()
        for plane in range(3):
            np.asarray(frame[plane])[:] = rgb[plane]
        return frame

    blank = vs.core.std.BlankClip(width=96, height=64, format=vs.RGBS, length=1)
    return rgb, blank.std.ModifyFrame(blank, fill_frame)


@pytest.mark.parametrize("matrix", [1, 4, 5, 6, 7, 8, 9])
@pytest.mark.parametrize("color_range", ["limited", "full"])
def test_to_rgb_matches_vapoursynth_for_each_matrix_and_range(matrix, color_range):
    rgb, clip = make_smooth_clip()
    picture = wrap_frame(clip.resize.Point(format=vs.YUV444P16, matrix=matrix, range_s=color_range).get_frame(0))
    np.testing.assert_allclose(convert_to_rgb(picture), rgb, atol=1e-4)


@pytest.mark.parametrize("location", range(6))
@pytest.mark.parametrize("pixel_format", [vs.YUV420P16, vs.YUV422P16])
def test_to_rgb_matches_vapoursynth_for_each_chroma_location(location, pixel_format):
    rgb, clip = make_smooth_clip()
    picture = wrap_frame(clip.resize.Spline36(format=pixel_format, matrix=1, chromaloc=location).get_frame(0))
    interior = np.s_[:, 8:-8, 8:-8]
    np.testing.assert_allclose(
        convert_to_rgb(picture)[interior], rgb[interior], atol=0.004
    )  # a half-pixel offset gives 0.02


def test_from_rgb_low_passes_chroma_detail():
    stripes = torch.tensor([[1.0, 0], [0.5, 0.5], [0, 1]]).repeat(1, 16)[:, None].expand(3, 4, 32)
    planes = tuple(np.empty(shape, np.uint8) for shape in [(4, 32), (2, 16), (2, 16)])
    assert (np.array(convert_like(Picture(planes, Format("yuv", subsampling=(1, 1))), stripes).planes[1:]) == 128).all()


def test_conversion_keeps_alpha_full_range_and_clips_only_to_the_bit_depth():
    picture = Picture(
        (np.array([[64, 940]], np.uint16), np.array([[0, 1023]], np.uint16)), Format("gray", 10, full_range=False)
    )
    assert convert_to_rgb(picture).tolist() == [[[0, 1]]] * 4
    assert np.array(convert_like(picture, torch.tensor([[[-1.0, 2.0]]] * 4)).planes).tolist() == [[[0, 1023]]] * 2
