from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.backends import get_backend
from support.synthetic_images import compute_psnr, make_texture_image
from vs_vfi_models import devices
from vs_vfi_models.errors import DeviceError, DeviceMemoryError, InvalidArgumentError
from vs_vfi_models.picture import Format, Picture
from vs_vfi_models.registry import MODEL_NAMES, create_model

SIZE = 96, 136
FORMATS = {
    np.uint8: Format("yuv", 8, False, (1, 1)),
    np.uint16: Format("yuv", 10, False, (1, 0)),
    np.float16: Format("rgb", 16, True),
}


def make_picture(time, dtype):
    pixel_format = FORMATS[dtype]
    luma = make_texture_image(SIZE, 6 * time + time**2, 2 * time)
    luma[30:60, 40:80] = make_texture_image(SIZE, -9 * time, seed=1)[30:60, 40:80]
    chroma = luma[:: 1 << pixel_format.subsampling[1], :: 1 << pixel_format.subsampling[0]] / 4 + 96
    return Picture(
        tuple((plane * pixel_format.peak / 255).astype(dtype) for plane in (luma, chroma, chroma)), pixel_format
    )


def render_samples(name, device, dtype):
    picture = create_model(name, device=device).interpolate_frame(
        make_picture(0, dtype), make_picture(1, dtype), 0.4, make_picture(-1, dtype), make_picture(2, dtype)
    )
    return np.concatenate([plane.ravel() for plane in picture.planes]) / np.float64(picture.format.peak)


@pytest.mark.parametrize(("name", "dtype"), [*(("blocks", dtype) for dtype in FORMATS), ("imnet", np.uint8)])
def test_cuda_kernels_on_the_host_render_the_cpu_frame(monkeypatch, name, dtype):
    expected = render_samples(name, "cpu", dtype)
    monkeypatch.setattr(devices, "resolve_device", lambda *_: get_backend("cuda-on-host"))
    assert compute_psnr(render_samples(name, "cpu", dtype), expected, 1) > 60


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize("name", ["blocks", "imnet", "ctxsyn"])
def test_gpu_renders_the_cpu_frame_identically_in_every_thread(name, dtype):
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: render_samples(name, "cuda", dtype), range(16))
    assert compute_psnr(first, render_samples(name, "cpu", dtype), 1) > 45
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_rejects_an_invalid_device_name_on_construction(name):
    with pytest.raises(InvalidArgumentError, match=r"device='gpu'.*\"cuda:N\""):
        create_model(name, device="gpu")


def test_model_reports_a_missing_gpu_with_the_remedy():
    with pytest.raises(DeviceError, match=r'(NVIDIA driver|numbered from 0).*device="cpu"'):
        create_model("blocks", device="cuda:72")


def test_working_on_names_the_settings_to_lower_when_gpu_memory_runs_out(monkeypatch):
    from cupy.cuda.memory import OutOfMemoryError

    gpu = type(get_backend("cuda-on-host"))()
    gpu.name = "cuda:0"
    monkeypatch.setattr(devices, "resolve_device", lambda *_: gpu)
    with pytest.raises(DeviceMemoryError, match=r"Lower tile or core\.num_threads"), devices.working_on("cuda", "tile"):
        raise OutOfMemoryError(1, 2)
