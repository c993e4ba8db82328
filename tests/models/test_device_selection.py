"""Device selection on simulated machines: CuPy's runtime, the driver library and torch's build are mocked."""

import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from vs_vfi_models import devices
from vs_vfi_models.devices import cuda_support, resolve_device_name, resolve_device_name_in_subprocess
from vs_vfi_models.errors import DeviceError
from vs_vfi_models.picture import Format, Picture
from vs_vfi_models.registry import create_model


@pytest.fixture
def cupy(monkeypatch, tmp_path):
    """A mock of CuPy on two sm_75 GPUs, beside a torch built without CUDA, as on Windows by default."""
    mock = MagicMock()
    mock.cuda.runtime.getDeviceCount.return_value = 2
    set_compute_capability(mock, "75")
    monkeypatch.setitem(sys.modules, "cupy", mock)
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cuda_support, "find_spec", lambda _: object())
    monkeypatch.setattr(cuda_support, "ctypes", MagicMock())
    monkeypatch.setattr(torch.version, "cuda", None)
    clear_caches()
    yield mock
    clear_caches()


def set_compute_capability(cupy, value):
    cupy.cuda.Device.return_value.__enter__.return_value.compute_capability = value


def clear_caches():
    for function in (cuda_support.find_installation_error, cuda_support.find_cuda_error, devices._log_cpu_fallback):
        function.cache_clear()


def test_auto_selects_cuda_only_for_kernels_when_torch_has_no_cuda(cupy, caplog):
    assert resolve_device_name("auto") == "cuda:0"
    assert [resolve_device_name("auto", requires_torch=True) for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count("built without CUDA") == 1


@pytest.mark.parametrize("name", ["imnet", "ctxsyn"])
def test_network_renders_on_the_cpu_by_default_when_torch_has_no_cuda(cupy, name):
    picture = Picture((np.full((64, 64), 90, np.uint8),), Format("gray"))
    assert (create_model(name).interpolate_frame(picture, picture).planes[0] == 90).all()


@pytest.mark.parametrize("name", ["imnet", "ctxsyn", "rife"])
def test_network_rejects_cuda_on_construction_when_torch_has_no_cuda(cupy, name):
    with pytest.raises(DeviceError, match=r"built without CUDA\. Install a CUDA 13 build of torch"):
        create_model(name, device="cuda")


def test_resolve_device_name_runs_a_convolution_to_check_a_cuda_build_of_torch(cupy, monkeypatch):
    def create_ones(*shape, device):
        if device == "cuda:1":
            raise RuntimeError("no kernel image is available\nFor debugging consider...")
        return torch.full(shape, 1.0)

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch, "ones", create_ones)
    assert resolve_device_name("auto", requires_torch=True) == "cuda:0"
    with pytest.raises(DeviceError, match=r"cannot run on GPU 1 \(no kernel image is available\)"):
        resolve_device_name("cuda:1", requires_torch=True)


@pytest.mark.parametrize("capability", ["61", "70"])
def test_resolve_device_name_reports_a_gpu_older_than_sm_75(cupy, caplog, capability):
    set_compute_capability(cupy, capability)
    message = f"is sm_{capability}, and CUDA 13 requires sm_75"
    with pytest.raises(DeviceError, match=message):
        resolve_device_name("cuda")
    assert resolve_device_name("auto") == "cpu"
    assert message in caplog.text


def test_resolve_device_name_accepts_a_three_digit_compute_capability(cupy):
    set_compute_capability(cupy, "120")
    assert resolve_device_name("cuda:1") == "cuda:1"


def test_auto_selects_the_cpu_when_nvrtc_is_missing(cupy, caplog):
    cupy.zeros.side_effect = RuntimeError("nvrtc not found")
    assert resolve_device_name("auto") == "cpu"
    assert "nvrtc not found" in caplog.text


def test_missing_cuda_extra_is_silent_for_auto_and_named_for_cuda(cupy, monkeypatch, caplog):
    monkeypatch.setattr(cuda_support, "find_spec", lambda _: None)
    assert (resolve_device_name("auto"), caplog.text) == ("cpu", "")
    with pytest.raises(DeviceError, match=r"cuda:1.*`cuda` extra"):
        resolve_device_name("cuda:1")


def test_resolve_device_name_in_subprocess_makes_no_cuda_call_in_the_parent(cupy):
    with pytest.raises(DeviceError, match=r"cuda:72.*cannot be used"):
        resolve_device_name_in_subprocess("cuda:72", requires_torch=True)
    assert cupy.mock_calls == []
