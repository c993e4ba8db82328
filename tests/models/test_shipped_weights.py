"""The shipped weights keep their PSNR on the sample clip, and the examples in the models' doc pages render."""

import shutil

import numpy as np
import pytest
from vapoursynth import core

from support.docs_examples import ROOT, render_python_examples
from vs_vfi.clip.frames import wrap_frame
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.metrics import compute_psnr
from vs_vfi_models.registry import create_model
from vs_vfi_models.weights import shipped_weights

SAMPLE_PATH = ROOT / "examples" / "sample.mp4"
FRAME_NUMBERS = 20, 60  # one in each scene


def measure_sample_psnr(name, fidelity):
    """Return the mean luma PSNR of `FRAME_NUMBERS`, interpolated from every second frame of the sample."""
    model, clip = (
        create_model(name, fidelity=fidelity, device="cpu"),
        core.bs.VideoSource(str(SAMPLE_PATH), cachemode=0),
    )
    clip = clip.resize.Bicubic(320, 180)
    scores = []
    for n in FRAME_NUMBERS:
        frames = [clip.get_frame(n + offset) for offset in (-3, -1, 0, 1, 3)]
        before, first, expected, second, after = map(wrap_frame, frames)
        actual = model.interpolate_frame(first, second, 0.5, before, after)
        scores.append(compute_psnr(actual.planes[0], expected.planes[0]))
    return np.mean(scores)


@pytest.mark.parametrize("name", ["imnet", "ctxsyn"])
def test_shipped_weights_keep_their_psnr_on_the_sample(name):
    """Untrained networks and `blocks` score 36 dB or less."""
    assert measure_sample_psnr(name, fidelity=True) > measure_sample_psnr(name, fidelity=False) > 37


@pytest.mark.parametrize("name", ["imnet", "ctxsyn"])
def test_constructor_rejects_an_invalid_or_conflicting_fidelity(name):
    with pytest.raises(InvalidArgumentError, match="fidelity='no'"):
        create_model(name, fidelity="no")
    with pytest.raises(InvalidArgumentError, match="both select weights"):
        create_model(name, fidelity=True, weights=shipped_weights(name))


@pytest.mark.parametrize("name", ["imnet", "ctxsyn"])
def test_docs_examples_render(tmp_path, monkeypatch, name):
    (tmp_path / f"{name}-run").mkdir()
    shutil.copy(shipped_weights(name), tmp_path / f"{name}-run" / "weights.safetensors")
    monkeypatch.chdir(tmp_path)
    assert [frame.props["VFIMethod"] for frame in render_python_examples(f"{name}.md")] == [name] * 2
