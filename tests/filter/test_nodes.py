from fractions import Fraction
from math import floor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vapoursynth import core

from support.synthetic_clips import get_clip_bytes, get_first_samples, get_props, make_index_clip, make_pan_clip
from vs_vfi import interpolate, retime
from vs_vfi.nodes.dynamic import MissingFramesError, create_dynamic_clip
from vs_vfi.nodes.static import create_static_clip
from vs_vfi.pipeline import graph


@settings(max_examples=30)
@given(
    st.integers(1, 9),
    st.fractions(Fraction(1, 5), 4, max_denominator=7) | st.just(Fraction(400, 1001)),
    st.lists(st.lists(st.integers(-1, 12), min_size=1, max_size=4, unique=True), min_size=1, max_size=3),
)
def test_static_clip_passes_source_frames_at_each_offset(length, step, offsets_by_phase):
    source, actual = make_index_clip(length), {}
    template = core.std.BlankClip(source, length=max(round(length / step), 1), fpsnum=7)
    blank_frame = template.get_frame(0)

    def render(n, frames):
        actual[n] = {number: frame[0][0, 0] for number, frame in frames.items()}
        return blank_frame

    clip = create_static_clip(source, template, step, offsets_by_phase, render, cache_size=4)
    assert (len(get_first_samples(clip)), clip.fps) == (len(template), 7)
    for n in range(len(template)):
        numbers = [floor(n * step) + offset for offset in offsets_by_phase[n % len(offsets_by_phase)]]
        assert actual[n] == {number: number for number in numbers if 0 <= number < length}


@pytest.mark.parametrize("retry_count", [0, 1, 2, 3, 7, 100])
def test_dynamic_clip_retries_until_request_returns(retry_count):
    source, received = make_index_clip(101), []

    class SequentialRequest:
        def find_missing_frames(self):
            return [0]

        def render(self, frames):
            ((number, frame),) = frames.items()
            received.append(frame[0][0, 0])
            if number < retry_count:
                raise MissingFramesError([number + 1])
            return frame

    clip = create_dynamic_clip(source, source, lambda n: SequentialRequest(), may_retry=True)
    assert get_first_samples(clip[50]) == [retry_count]
    assert received == list(range(retry_count + 1))


@pytest.mark.parametrize(
    "filter_function",
    [
        lambda clip: interpolate(clip),
        lambda clip: interpolate(clip, fps=60),
        lambda clip: interpolate(clip, factor=8),
        lambda clip: retime(clip, 1.5),
    ],
    ids=["factor=2", "fps=60", "factor=8", "speed=1.5"],
)
def test_constant_step_uses_static_nodes_and_matches_dynamic_nodes(monkeypatch, filter_function):
    clip = make_pan_clip(4, fps=Fraction(24000, 1001)) + make_pan_clip(3, seed=9, fps=Fraction(24000, 1001))
    with monkeypatch.context() as patch:
        patch.setattr(graph, "create_dynamic_clip", lambda *_, **__: pytest.fail("created dynamic nodes"))
        static_clip = filter_function(clip)
    monkeypatch.setattr(graph, "supports_static_clip", lambda *_: False)
    dynamic_clip = filter_function(clip)
    assert "blocks" in get_props(static_clip, "VFIMethod")
    assert get_clip_bytes(static_clip) == get_clip_bytes(dynamic_clip)
