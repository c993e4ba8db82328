import subprocess
import sys

import av
import numpy as np
import pytest

from support.stub_recipe import make_pan_frames, make_pan_shots
from vs_vfi_models.training.footage import Shot, split_shots, split_validation
from vs_vfi_models.training.videos import read_shots


def write_video(path, frames):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264rgb", 25, {"qp": "0", "g": "20", "preset": "ultrafast"})
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *frames.shape[1:3], "rgb24"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
        container.mux(stream.encode())


def test_split_shots_drops_duplicates_and_splits_at_cuts():
    first_shot, second_shot = make_pan_frames(1), make_pan_frames(2)
    shots = split_shots("twos", np.concatenate([first_shot.repeat(2, axis=0), second_shot]))
    assert [shot.frames.tobytes() for shot in shots] == [first_shot.tobytes(), second_shot.tobytes()]


@pytest.mark.parametrize("run_length", [2, 3])
def test_split_shots_drops_noisy_duplicates_up_to_both_ends(run_length):
    frames = make_pan_frames(speed=6).repeat(run_length, axis=0)
    noisy = np.clip(frames + np.random.default_rng(0).normal(0, 2, frames.shape), 0, 255).astype(np.uint8)
    (shot,) = split_shots("noisy", noisy)
    np.testing.assert_array_equal(shot.frames, noisy[::run_length])


def test_split_shots_finds_a_cut_between_dark_shots_and_none_at_a_flash():
    dark = np.concatenate([make_pan_frames(1), make_pan_frames(2)]) // 8
    assert [len(shot.frames) for shot in split_shots("dark", dark)] == [14, 14]
    flash = make_pan_frames() // 2
    flash[7] += 100
    assert [len(shot.frames) for shot in split_shots("flash", flash)] == [14]


def test_split_shots_keeps_a_fast_pan_and_drops_a_static_shot():
    assert len(split_shots("whip", make_pan_frames(speed=30))) == 1
    assert split_shots("still", make_pan_frames(speed=0)) == []


@pytest.mark.parametrize("suffix", ["mkv", "MP4", "ts"])
def test_read_shots_reads_every_frame_once_and_warns_of_a_corrupt_file(tmp_path, suffix):
    frames = make_pan_frames(count=100, size=(32, 48))
    (tmp_path / "subdirectory").mkdir()
    write_video(tmp_path / "subdirectory" / f"pan.{suffix}", frames)
    (tmp_path / "broken.mp4").write_text("not a video")
    with pytest.warns(UserWarning, match="broken.mp4"):
        shots = read_shots(tmp_path)
    assert sorted(frame.tobytes() for shot in shots for frame in shot.frames) == sorted(map(np.ndarray.tobytes, frames))


def test_read_shots_divides_the_memory_budget_between_videos(tmp_path):
    frames = make_pan_frames(count=640, size=(32, 48))
    for name in "ab":
        write_video(tmp_path / f"{name}.mkv", frames)
    shots = read_shots(tmp_path, memory=frames[:120].nbytes)
    assert [shot.name for shot in shots] == ["a.mkv", "a.mkv", "b.mkv", "b.mkv"]
    assert sum(len(shot.frames) for shot in shots) < 140


def test_read_shots_rejects_an_empty_or_missing_directory(tmp_path):
    with pytest.raises(ValueError, match="no video"):
        read_shots(tmp_path)
    with pytest.raises(NotADirectoryError):
        read_shots(tmp_path / "missing")


@pytest.mark.parametrize("count", [1, 2, 25])
def test_split_validation_returns_disjoint_frames(count):
    training, validation = (
        {frame.tobytes() for shot in subset for frame in shot.frames}
        for subset in split_validation(make_pan_shots(count))
    )
    assert len(training) >= len(validation) > 0
    assert not training & validation


def test_shot_rejects_planar_frames():
    with pytest.raises(ValueError, match=r"\(5, 3, 64, 64\)"):
        Shot("planar", np.zeros((5, 3, 64, 64), np.uint8))


def test_training_loop_imports_without_pyav_and_vapoursynth():
    script = "import sys; sys.modules.update(av=None, vapoursynth=None); import vs_vfi_models.training.loop"
    subprocess.run([sys.executable, "-c", script], check=True)
