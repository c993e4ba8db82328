"""An input's alpha reaches the output, in the orientation of its picture."""

import av
import numpy as np
import pytest

from support.media_files import decode_video, run_convert, write_media_file

# Alpha is 4 * N in the top left quadrant of frame N, and opaque elsewhere.
SOURCE = "-f lavfi -i color=s=66x50:r=10:d=4,format=yuva420p,geq=100:128:128:'if(lt(X,32)*lt(Y,24),4*N,255)'"


def read_alpha(path, height=48, width=64):
    return decode_video(path, "yuva444p").reshape(-1, 4, height, width)[:, 3]


def create_webm(directory, encoder, filters="null"):
    options = f"-vf {filters} -c:v {encoder} -deadline realtime -qmin 0 -qmax 2 -b:v 1M -auto-alt-ref 0 -g 5"
    return write_media_file(directory / "in.webm", f"{SOURCE} {options}")


@pytest.mark.parametrize("encoder", ["libvpx", "libvpx-vp9"])
@pytest.mark.parametrize(("start", "first_frame"), [(0, 0), (2.7, 27)])
def test_vpx_alpha_is_kept_and_interpolated(tmp_path, capsys, encoder, start, first_frame):
    alpha = read_alpha(
        run_convert(create_webm(tmp_path, encoder), "out.mkv", "--codec", "ffv1", "--start", start), 50, 66
    )
    assert alpha[:-1, 8, 8] == pytest.approx(2 * np.arange(2 * first_frame, 79), abs=1)
    assert alpha[:, 40, 56].min() >= 254
    assert "note:" not in capsys.readouterr().err


def test_vpx_alpha_of_odd_size_is_cropped_with_the_picture(tmp_path):
    source = create_webm(tmp_path, "libvpx-vp9", "scale=65:49")
    alpha = read_alpha(run_convert(source, "out.mkv", "--codec", "ffv1", "--factor", 1))
    assert alpha[:, 8, 8] == pytest.approx(4 * np.arange(40), abs=1)


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_alpha_is_rotated_with_the_picture(tmp_path, degrees, hflip):
    pixels = np.full((48, 64, 4), 255, np.uint8)
    pixels[:24, :32] = 0
    with av.open(tmp_path / "in.mov", "w") as container:
        stream = container.add_stream("png", 10, width=64, height=48, pix_fmt="rgba")
        stream.set_display_rotation(degrees, hflip=hflip)
        for _ in range(2):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgba")))
        container.mux(stream.drain())
    output = decode_video(run_convert(tmp_path / "in.mov", "out.mkv", "--codec", "ffv1"), "rgba").reshape(-1, 4)
    assert np.array_equal(output[:, 3] > 128, output[:, 1] > 128)
    assert (output[:, 3] > 128).mean() == 0.75
