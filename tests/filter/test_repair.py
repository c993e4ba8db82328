from fractions import Fraction

import numpy as np
import pytest

from support.spy_model import SpyModel
from support.synthetic_clips import (
    MODELS,
    MOTION_MODELS,
    compute_interior_psnr,
    get_clip_bytes,
    get_first_samples,
    get_plane,
    get_props,
    make_clip,
    make_index_clip,
    make_pan_clip,
    make_texture,
    set_durations,
    set_props,
)
from vs_vfi import repair


def damage_frames(clip, frames, seed=0):
    noise = make_clip(lambda n, *_: np.random.default_rng([seed, n]).random((clip.height, clip.width)), len(clip))
    return clip.std.FrameEval(lambda n: noise if n in frames else clip)


@pytest.mark.parametrize("model", MOTION_MODELS)
def test_repair_interpolates_single_frames_and_runs(model):
    frames = [2, 4, 7, 8, 9]
    output = repair(damage_frames(make_pan_clip(12, 3), frames), frames, model=model)
    assert min(compute_interior_psnr(get_plane(output, n), make_texture(3 * n)) for n in frames) >= 40


@pytest.mark.parametrize("model", MODELS)
def test_repair_ignores_damaged_pixels_and_passes_other_frames_through(model):
    frames, clean = [0, 2, 4, 5, 9], make_pan_clip(10, 3)
    results = [get_clip_bytes(repair(damage_frames(clean, frames, seed), frames, model=model)) for seed in (1, 2)]
    assert results[0] == results[1] == get_clip_bytes(repair(clean, frames, model=model))
    assert all(results[0][n] == frame for n, frame in enumerate(get_clip_bytes(clean)) if n not in frames)


def test_repair_copies_nearest_frame_at_clip_ends():
    assert get_first_samples(repair(make_index_clip(6), [0, 1, 5])) == [2, 2, 2, 3, 4, 4]


def test_repair_does_not_cross_listed_or_flagged_cut():
    flagged = set_props(make_index_clip(8), lambda n: {"_SceneChangePrev": int(n == 3)})
    expected = [0, 1, 1, 6, 6, 6, 6, 7]
    assert (
        get_first_samples(repair(make_index_clip(8), range(2, 6), cuts=[3]))
        == get_first_samples(repair(flagged, range(2, 6)))
        == expected
    )


def test_repair_does_not_cross_detected_cut():
    clip = make_pan_clip(5) + make_pan_clip(5, seed=9)
    frames = get_clip_bytes(clip)
    assert get_clip_bytes(repair(damage_frames(clip, [4, 5]), [4, 5]))[3:7] == [frames[3]] * 2 + [frames[6]] * 2


def test_repair_uses_frame_durations():
    spy, durations = SpyModel(), [Fraction(n, 100) for n in (2, 1, 3, 2, 6, 1)]
    output = repair(set_durations(make_index_clip(6, 0), durations), [2, 4], model=spy, cuts=[])
    assert get_props(output[2], "_DurationNum") == [3]
    assert spy.rendered == [((1, 3), 0.25, ((0, 1), 0.5), ((3, 5), 2))]
