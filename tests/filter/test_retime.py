from fractions import Fraction
from math import exp, log

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.synthetic_clips import (
    MOTION_MODELS,
    get_first_samples,
    get_plane,
    get_props,
    make_index_clip,
    make_pan_clip,
    measure_shift_error,
)
from vs_vfi import interpolate, retime
from vs_vfi.verbs import speed_ramp


def retime_with_blend(clip, speed, **options):
    return retime(clip, speed, model="blend", cuts=[], **options)


def test_retime_quarter_speed_quadruples_length():
    output = retime_with_blend(make_index_clip(3), 0.25)
    assert (output.fps, get_first_samples(output)) == (24, [min(n / 4, 2) for n in range(12)])


def test_retime_combines_speed_and_fps():
    output = retime_with_blend(make_index_clip(12), 3, fps=48)
    assert (output.fps, get_first_samples(output)) == (48, [1.5 * n for n in range(8)])


def test_retime_passes_frames_through_at_float_one_third():
    assert set(get_props(retime_with_blend(make_index_clip(900), 1 / 3)[::300], "VFIMethod")) == {"source"}


@pytest.mark.parametrize("model", MOTION_MODELS)
def test_retime_ramp_matches_analytic_positions(model):
    # The speed falls by 0.1 for each source frame, so the position nears 10 exponentially.
    output = retime(make_pan_clip(10, 5), {0: 1, 8: 0.2}, model=model)
    ramp_end = 10 * log(5)
    assert len(output) == round(ramp_end + 2 / 0.2)
    for n in range(len(output) - 5):
        position = 10 * (1 - exp(-n / 10)) if n < ramp_end else 8 + 0.2 * (n - ramp_end)
        assert measure_shift_error(get_plane(output, n), 5 * position) <= 0.25


def test_retime_passes_frames_through_after_ramp():
    methods = get_props(retime_with_blend(make_index_clip(30), {5: 1, 12: 0.13, 20: 1}), "VFIMethod")
    assert methods[:6] + methods[-10:] == ["source"] * 16


def test_retime_applies_speed_per_range():
    output = retime_with_blend(make_index_clip(10), {(1, 2): 0.5, (3, 6): 2})
    assert get_first_samples(output) == [0, 1, 1.5, 2, 2.5, 3, 5, 7, 8, 9]


def test_retime_at_unit_speed_matches_interpolate():
    assert get_first_samples(retime_with_blend(make_index_clip(9), 1, fps=60)) == get_first_samples(
        interpolate(make_index_clip(9), fps=60, model="blend", cuts=[])
    )


def test_retime_follows_timestamps():
    output = retime_with_blend(make_index_clip(3, 0), 0.5, fps=20, timecodes=[0, 0.1, 0.15, 0.2])
    assert get_first_samples(output) == pytest.approx([0, 0.25, 0.5, 0.75, 1, 1.5, 2, 2])


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.dictionaries(st.integers(0, 100), st.fractions(Fraction(1, 50), 20, max_denominator=50), min_size=1))
def test_speed_ramp_is_monotonic_invertible_and_matches_retime(speeds):
    clip = make_index_clip(100)
    ramp, output = speed_ramp(clip, speeds), retime_with_blend(clip, speeds)
    seconds = np.linspace(-1, 5, 61)
    output_times = [ramp.output_time(time) for time in seconds]
    assert output_times == sorted(set(output_times))
    assert [float(ramp.source_time(time)) for time in output_times] == pytest.approx(seconds, abs=1e-8)
    for frame, speed in speeds.items():
        keyframe_time = ramp.output_time(Fraction(frame, 24))
        assert float(ramp.source_time(keyframe_time + Fraction(1, 10**6)) - Fraction(frame, 24)) * 1e6 == pytest.approx(
            speed, rel=0.07
        )
    middle = len(output) // 2
    assert get_props(output[middle], "VFIPosition") == pytest.approx(
        [float(24 * ramp.source_time(Fraction(middle, 24)))]
    )
    assert abs(len(output) - 24 * ramp.output_time(Fraction(100, 24))) <= 0.5
