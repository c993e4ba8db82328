import re
import runpy
from collections import deque
from fractions import Fraction
from itertools import product
from pathlib import Path

import pytest
import vapoursynth as vs
from vapoursynth import core

from support.spy_model import SpyModel
from support.synthetic_clips import make_pan_clip, set_durations
from vs_vfi import interpolate
from vs_vfi_models.picture import Format

EXAMPLES = Path(__file__).parents[2] / "examples"
REAL_LENGTH = 40
MP_IMAGE_PREFIX = b"\x00\xff\x00"  # stands for a C struct: not text


class MpvSimulator:
    """A source like mpv's: rate 0, a placeholder length, and only the most recent frames available.

    The buffer size and the props follow mpv's vf_vapoursynth.c.
    """

    def __init__(self, buffered_frames=4, concurrent_frames=2):
        self.buffered, self.oldest, self.fetched = buffered_frames * concurrent_frames, 0, []
        source = make_pan_clip(REAL_LENGTH, size=(64, 48), fps=0, format=vs.YUV420P8)
        source = set_durations(source, [Fraction(ms, 1000) for ms in (42, 41, 42)])
        with pytest.deprecated_call():
            source = source.std.SetFrameProps(_ColorSpace=9, _ColorRange=0, _ChromaLocation=2, _FieldBased=0)
        padded_source = (source * 3_400_000)[: (2**31 - 1) // 16]
        self.clip = padded_source.std.ModifyFrame(padded_source, self.read)
        core.std.SetVideoCache(self.clip, mode=0)

    def read(self, n, f):
        self.fetched.append(n)
        if n < self.oldest:
            raise RuntimeError("behind the buffer")
        self.oldest = max(self.oldest, min(n - self.buffered + 1, REAL_LENGTH - self.buffered))
        if n >= REAL_LENGTH:
            raise RuntimeError("end of file")
        frame = f.copy()
        frame.props["_MP_IMAGE"] = MP_IMAGE_PREFIX + bytes([n])
        return frame


def play(mpv, clip, concurrent):
    """Request frames in order. Return their durations up to the first error, and that error's message."""
    durations, requests = [], deque(clip.get_frame_async(n) for n in range(concurrent))
    while not (error := requests[0].exception(60)):
        props = requests.popleft().result().props
        # mpv reads the struct back, and its pointers are valid only while that source frame is buffered.
        assert props["_MP_IMAGE"][:-1] == MP_IMAGE_PREFIX
        assert props["_MP_IMAGE"][-1] >= mpv.oldest
        requests.append(clip.get_frame_async(len(durations) + concurrent))
        durations.append(Fraction(props["_DurationNum"], props["_DurationDen"]))
    for request in requests:
        request.exception(60)
    return durations, str(error)


@pytest.mark.parametrize(
    ("script", "display_fps", "fps"),
    [
        ("mpv.vpy", 60, 48),
        ("mpv_display.vpy", 30, 30),
        ("mpv_display.vpy", 59.94, 60),
        ("mpv_display.vpy", 144, 144),
        ("mpv_display.vpy", 0, 48),
    ],
)
def test_mpv_examples_play_to_end_with_documented_buffer_sizes(script, display_fps, fps):
    text, threads = (EXAMPLES / script).read_text(), core.num_threads
    example_sizes = tuple(map(int, re.search(r"concurrent-frames=(\d+):buffered-frames=(\d+)", text).groups()))
    minimum_sizes = [(1, 9), (2, 5), (4, 3)]  # buffered * concurrent == concurrent + 8
    try:
        for core.num_threads, (concurrent, buffered) in [
            *product((2, 8, 32), [example_sizes]),
            *product([8], minimum_sizes),
        ]:
            mpv = MpvSimulator(buffered, concurrent)
            script_globals = {"video_in": mpv.clip, "container_fps": 23.976025, "display_fps": display_fps}
            runpy.run_path(str(EXAMPLES / script), script_globals)
            assert mpv.fetched == []
            durations, error = play(mpv, vs.get_output().clip, concurrent)
            assert "end of file" in error
            assert (REAL_LENGTH - 5) / 24 <= sum(durations) <= REAL_LENGTH / 23.976
            assert len(durations) / sum(durations) == pytest.approx(fps, rel=0.005)
    finally:
        core.num_threads = threads
        vs.clear_outputs()


@pytest.mark.parametrize(("factor", "length"), [(2, 268_435_454), (20, 2**31 - 1)])
def test_interpolate_accepts_mpv_placeholder_length_without_fetching(factor, length):
    mpv = MpvSimulator()
    output = interpolate(mpv.clip, factor=factor)
    assert (len(output), output.fps, mpv.fetched) == (length, 0, [])


@pytest.mark.parametrize(("props", "expected_matrix"), [({}, 9), ({"_Matrix": 2}, 9), ({"_Matrix": 1}, 1)])
def test_model_receives_mpv_color_props_unless_matrix_is_set(props, expected_matrix):
    spy = SpyModel()
    interpolate(MpvSimulator().clip.std.SetFrameProps(**props), model=spy).get_frame(1)
    expected = Format("yuv", 8, False, (1, 1), full_range=True, matrix=expected_matrix, chroma_location=2)
    assert set(spy.formats) == {expected}
