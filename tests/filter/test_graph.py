import gc
import random
import subprocess
import sys
import threading
import weakref
from fractions import Fraction

import numpy as np
import pytest
import vapoursynth as vs
from vapoursynth import core

from support.spy_model import SpyModel
from support.synthetic_clips import (
    MODELS,
    get_clip_bytes,
    get_first_samples,
    get_frame_bytes,
    get_props,
    make_clip,
    make_index_clip,
    make_pan_clip,
    make_shifted_clip,
    set_durations,
)
from vs_vfi import interpolate, repair, retime


@pytest.fixture(autouse=True)
def restore_thread_count():
    thread_count = core.num_threads
    yield
    core.num_threads = thread_count


def record_requests(clip):
    """Return `clip` without a cache, and a list that records each frame number fetched from it."""
    fetched = []
    recorder = clip.std.ModifyFrame(clip, lambda n, f: (fetched.append(n), f)[1])
    core.std.SetVideoCache(recorder, mode=0)
    return recorder, fetched


@pytest.mark.parametrize("threads", [1, 2, 16])
@pytest.mark.parametrize("factor", [2, 2.5, 5])
def test_graph_fetches_prepares_and_analyzes_each_frame_once(threads, factor):
    core.num_threads = threads
    (clip, fetched), spy = record_requests(make_index_clip(60)), SpyModel()
    get_first_samples(interpolate(clip, factor=factor, model=spy))
    assert sorted(spy.prepared) == sorted(fetched) == list(range(60))
    assert sorted(spy.analyzed) == [(n, n + 1) for n in range(59)]


def test_graph_fetches_only_four_frame_window():
    clip, fetched = record_requests(make_pan_clip(20))
    interpolate(clip).get_frame(21)
    assert sorted(fetched) == [9, 10, 11, 12]


@pytest.mark.parametrize("step", ["prepare", "analyse", "render"])
def test_graph_runs_each_model_step_concurrently(step):
    core.num_threads = 4
    spy, concurrent_call_event, calls = SpyModel(), threading.Event(), []
    original_step = getattr(spy, step)

    def wait_for_concurrent_call(*args):
        calls.append(args)
        if len(calls) == 9:
            assert concurrent_call_event.wait(20)
        elif len(calls) > 9:
            concurrent_call_event.set()
        return original_step(*args)

    setattr(spy, step, wait_for_concurrent_call)
    assert len(list(interpolate(make_index_clip(30), model=spy).frames(prefetch=4, backlog=64))) == 60


def test_graph_prefetches_analysis_in_slow_motion():
    core.num_threads = 4
    output = interpolate(make_index_clip(20), factor=8, model=(spy := SpyModel()))
    for n in range(30):
        output.get_frame(n)
    assert max(pair for pair, *_ in spy.rendered) == (3, 4)
    assert (5, 6) in spy.analyzed  # the pair after (4, 5), which gives its acceleration


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "filter_function",
    [
        lambda clip, model: interpolate(clip, fps=60, model=model),
        lambda clip, model: retime(clip, {0: 1.5, 8: 0.7}, model=model, duplicates=True, shutter=30),
        lambda clip, model: repair(clip, [2, 3, 8], model=model),
    ],
    ids=["interpolate", "retime", "repair"],
)
def test_graph_output_is_independent_of_order_and_thread_count(model, filter_function):
    clip = make_shifted_clip([0, 3, 3, 8, 12, 12, 12, 20], size=(64, 48)) + make_pan_clip(4, seed=5, size=(64, 48))
    core.num_threads = 1
    expected = get_clip_bytes(filter_function(clip, model))
    core.num_threads = 16
    assert get_clip_bytes(filter_function(clip, model)) == expected
    shuffled = random.Random(1).sample(range(len(expected)), len(expected))
    for order in (shuffled, reversed(range(len(expected)))):
        output = filter_function(clip, model)
        requests = {n: output.get_frame_async(n) for n in order}
        assert [get_frame_bytes(requests[n].result(60)) for n in sorted(requests)] == expected
    assert [get_frame_bytes(filter_function(clip, model).get_frame(n)) for n in shuffled[:3]] == [
        expected[n] for n in shuffled[:3]
    ]


def test_graph_passes_neighbor_durations_and_omits_neighbors_across_cuts():
    spy = SpyModel()
    get_first_samples(
        interpolate(set_durations(make_index_clip(6, 0), [Fraction(1, 50), Fraction(1, 25)]), model=spy, cuts=[4])
    )
    assert sorted(spy.rendered, key=lambda call: call[0]) == [
        ((0, 1), 0.5, None, ((1, 2), 2)),
        ((1, 2), 0.5, ((0, 1), 0.5), ((2, 3), 0.5)),
        ((2, 3), 0.5, ((1, 2), 2), None),
        ((4, 5), 0.5, None, None),
    ]
    assert (3, 4) not in spy.analyzed


def test_graph_skips_model_for_identical_frames():
    spy = SpyModel()
    assert get_props(interpolate(make_index_clip(9)[7] * 3, model=spy), "VFIMethod")[:4] == ["source", "still"] * 2
    assert spy.prepared == []


def test_graph_interpolates_pair_that_differs_in_one_chroma_sample():
    def get_samples(n, plane, step):
        image = np.zeros((96, 128))
        image[37, 5] = n * (plane == 2)
        return image

    output = interpolate(make_clip(get_samples, 2, vs.YUV444PS), model="blend")
    assert output.get_frame(1)[2][37, 5] == 0.5


class LiveCountingModel(SpyModel):
    """`alive` holds the prepared frames that are still in memory."""

    class Prepared(float):
        __hash__ = object.__hash__

    def __init__(self):
        super().__init__()
        self.alive, self.max_alive_count = weakref.WeakSet(), 0

    def prepare(self, image):
        self.alive.add(prepared := self.Prepared(len(self.prepared)))
        self.prepared.append(None)
        self.max_alive_count = max(self.max_alive_count, len(self.alive))
        return prepared

    def analyse(self, first, second):
        return None


@pytest.mark.parametrize(
    "filter_function",
    [
        lambda clip, model: interpolate(clip, model=model),
        lambda clip, model: retime(clip, 100, model=model, shutter=360),
    ],
    ids=["interpolate", "long exposure"],
)
def test_graph_memory_is_independent_of_clip_length(filter_function):
    core.num_threads = 2
    get_first_samples(filter_function(make_index_clip(300), model := LiveCountingModel()))
    assert len(model.prepared) > 200
    assert model.max_alive_count <= 24


def test_graph_does_not_run_ahead_of_slow_consumer():
    core.num_threads = 2
    clip, fetched = record_requests(make_index_clip(500))
    output = interpolate(clip, factor=4, model="blend")
    for n in range(40):
        output.get_frame(n)
    assert max(fetched) <= 12


def test_graph_cache_is_bounded_across_hundred_calls():
    model = LiveCountingModel()
    get_first_samples(joined := core.std.Splice([interpolate(make_index_clip(4), model=model) for _ in range(100)]))
    assert len(model.alive) <= 40 < len(joined)


def test_graph_releases_results_with_clip_after_error():
    model = LiveCountingModel()
    output = interpolate(make_index_clip(6) + make_index_clip(2).std.SetFieldBased(1), model=model)
    output.get_frame(3)
    with pytest.raises(vs.Error):
        output.get_frame(9)
    assert model.alive
    del output
    core.std.BlankClip().get_frame(0)  # the worker has finished with the last request
    gc.collect()
    assert not model.alive


def test_graph_propagates_model_error_to_dependent_frames_only():
    class FailingModel(SpyModel):
        def analyse(self, first, second):
            if first == 5:
                raise RuntimeError("analysis failed")
            return super().analyse(first, second)

    output = interpolate(make_index_clip(12), model=FailingModel())
    for _ in range(2):
        with pytest.raises(vs.Error, match="analysis failed"):
            output.get_frame(11)
    assert get_first_samples(output[17]) == [8.5]


def test_blocks_runs_and_exits_without_torch():
    script = """
import sys, vs_vfi
assert "numba" not in sys.modules
from vapoursynth import GRAY8, core
clip = core.std.BlankClip(format=GRAY8, length=2) + core.std.BlankClip(format=GRAY8, length=9, color=3)
out = vs_vfi.interpolate(clip, model=vs_vfi.Blocks(device="cpu"), scenes={(8, 9): "ctxsyn"})
assert out.get_frame(3).props["VFIMethod"] == "blocks"
assert "torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
