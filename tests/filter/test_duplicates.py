import subprocess
from itertools import product

import numpy as np
import pytest
import vapoursynth as vs
from hypothesis import given, settings
from hypothesis import strategies as st
from vapoursynth import core

from support.synthetic_clips import (
    MOTION_MODELS,
    SIZE,
    get_clip_bytes,
    get_first_samples,
    get_plane,
    get_props,
    make_clip,
    make_pan_clip,
    make_shifted_clip,
    make_texture,
    measure_shift_error,
)
from vs_vfi import interpolate


def get_run_starts(runs):
    """Return, for each frame, the first frame of its run. `runs` holds the run lengths."""
    return np.repeat(np.cumsum([0, *runs[:-1]]), runs)


def replace_duplicates(clip, **options):
    return interpolate(clip, **{"factor": 1, "duplicates": True} | options)


def measure_max_shift_error(output, pixels_per_frame, frames):
    return max(measure_shift_error(get_plane(output, n), pixels_per_frame * n) for n in range(frames))


IRREGULAR_RUNS = [1, 1, 2, 1, 4, 1]


# The selection of reference frames does not depend on the model, so the networks run one pattern.
@pytest.mark.parametrize(
    ("model", "fps", "runs"),
    [
        *product(["blocks"], [24, 60], [[2] * 5, [3] * 4, [2, 3, 2, 3, 3, 1, 2, 1], IRREGULAR_RUNS]),
        *((model, 24, IRREGULAR_RUNS) for model in MOTION_MODELS if model != "blocks"),
    ],
    ids=str,
)
def test_duplicate_replacement_gives_uniform_motion(model, fps, runs):
    output = replace_duplicates(make_shifted_clip(2 * get_run_starts(runs), fps=fps), factor=2, model=model)
    assert measure_max_shift_error(output, 1, 2 * sum(runs[:-1]) + 1) <= 0.25


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.integers(1, 6), min_size=1, max_size=7), st.sampled_from([24, 60]), st.sampled_from([0, 200]))
def test_duplicate_replacement_is_monotonic_for_any_pattern(runs, fps, shutter):
    run_indices = np.repeat(range(len(runs)), runs)
    clip = make_clip(lambda n, *_: run_indices[n] / 6, len(run_indices), vs.GRAYS, (16, 16), fps).std.SetFrameProps(
        _Transfer=8
    )
    positions = 6 * np.array(
        get_first_samples(replace_duplicates(clip, factor=2.5, model="blend", cuts=[], shutter=shutter))
    )
    assert np.diff(positions).min(initial=0) > -1e-3
    assert np.diff(positions).max(initial=0) < 0.401
    assert (positions[0], positions[-1]) == pytest.approx((0, len(runs) - 1), abs=0.06)


def test_duplicate_replacement_evens_out_pulldown():
    output = replace_duplicates(make_shifted_clip([5 * (2 * n // 5) for n in range(21)], fps=60))
    assert measure_max_shift_error(output, 2, 21) <= 0.25


@pytest.mark.parametrize("crf", [18, 26])
def test_duplicate_detection_tolerates_compression_noise(tmp_path, crf):
    runs, path = [2, 3, 2, 2, 3, 3, 2, 1], tmp_path / "twos.mkv"
    with (raw := tmp_path / "twos.y4m").open("wb") as file:
        make_shifted_clip(2 * get_run_starts(runs), format=vs.YUV420P8).output(file, y4m=True)
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", raw, "-c:v", "libx264", "-crf", str(crf), "-g", "4", path], check=True
    )
    clip = core.bs.VideoSource(str(path), cachemode=0)
    assert len({frame[0] for frame in get_clip_bytes(clip)}) > len(runs)
    output = replace_duplicates(clip)
    assert [n for n, method in enumerate(get_props(output, "VFIMethod")) if method == "source"] == sorted(
        set(get_run_starts(runs))
    )
    assert measure_max_shift_error(output, 2, len(clip)) <= 0.25


def test_duplicate_replacement_keeps_run_above_maximum_length():
    clip = make_shifted_clip([0, 0, 4, 4, 4, 4, 4, 4, 16, 16, 20])
    assert get_clip_bytes(replace_duplicates(clip))[2:9] == get_clip_bytes(clip)[2:9]
    assert measure_max_shift_error(replace_duplicates(clip, duplicates=6), 2, 11) <= 0.25


def test_duplicate_replacement_keeps_noisy_hold():
    shifts = [0, *[4] * 9, 8, 12]
    clip = make_clip(lambda n, *_: make_texture(shifts[n]) + np.random.default_rng(n).normal(0, 0.01, SIZE[::-1]), 12)
    assert set(get_props(replace_duplicates(clip), "VFIMethod")) == {"source"}


def test_duplicate_detection_keeps_small_local_change():
    def get_samples(n, *_):
        image = make_texture(n // 3 * 6)
        image[50 : 51 + 2 * (n % 3 == 1), 60:66] = 0.1
        return image

    clip = make_clip(get_samples, 9)
    assert get_clip_bytes(replace_duplicates(clip)) == get_clip_bytes(clip)


def test_duplicate_detection_keeps_slow_constant_motion():
    assert get_clip_bytes(replace_duplicates(make_pan_clip(9, 0.2), factor=2)) == get_clip_bytes(
        interpolate(make_pan_clip(9, 0.2))
    )


def test_duplicate_replacement_holds_run_before_cut():
    clip = make_shifted_clip([0, 0, 4, 4, 4]) + make_shifted_clip([0, 0, 4], seed=9)
    assert get_clip_bytes(replace_duplicates(clip))[2:6] == get_clip_bytes(clip)[2:6]
    assert get_props(replace_duplicates(clip), "VFIMethod")[6] == "blocks"
