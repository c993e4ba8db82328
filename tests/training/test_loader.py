import itertools
import multiprocessing
import os
import time
from contextlib import closing

import numpy as np
import pytest
import torch

from support.stub_recipe import MixerRecipe, make_pan_shots
from vs_vfi_models.training.data.loader import BatchLoader, ReplayBufferLoader
from vs_vfi_models.training.recipe import Mix

SHOTS = make_pan_shots()
CPU = torch.device("cpu")
TIMEOUT_SECONDS = 60


def is_worker():
    return torch.utils.data.get_worker_info() is not None


def open_loader(recipe, worker_count, first_step=0):
    if not worker_count:
        return closing(BatchLoader(recipe, SHOTS, 0, CPU))
    return closing(
        ReplayBufferLoader(recipe, SHOTS, 0, CPU, worker_count=worker_count, first_step=first_step, progress=0)
    )


@pytest.mark.parametrize("worker_count", [0, 1])
def test_loader_preserves_the_values_and_dtypes_of_features(worker_count):
    features = {
        "odd_length": np.arange(3, dtype=np.uint8),
        "flipped_image": np.arange(30, dtype=np.float16).reshape(2, 3, 5)[:, ::-1],
        "flag": np.array(True),
        "scalar": np.float32(1 / 3),
    }

    class ConstantRecipe(MixerRecipe):
        def features(self, example):
            return features

    with open_loader(ConstantRecipe(batch=2), worker_count) as loader:
        batch = loader.load_batch(0, 0)
    for name, value in features.items():
        np.testing.assert_array_equal(batch[name].numpy(), np.stack([value, value]), strict=True)
    assert batch["flipped_image"].is_contiguous(memory_format=torch.channels_last)


def test_loader_rejects_features_whose_dtype_varies():
    class VaryingRecipe(MixerRecipe):
        def features(self, example):
            return {"flow": np.zeros(1, np.float32 if example.motion else np.uint8)}

    with pytest.raises(ValueError, match=r"VaryingRecipe\.features must .*'flow'"):
        open_loader(VaryingRecipe(), 0)


def test_replay_buffer_loader_reuses_examples_while_the_worker_is_blocked():
    resume_event, indices = multiprocessing.Event(), itertools.count()

    class BlockingRecipe(MixerRecipe):
        def features(self, example):
            index = next(indices) if is_worker() else -1
            if index == 8:
                resume_event.wait(TIMEOUT_SECONDS)
            return {"index": np.int64(index)}

    with open_loader(BlockingRecipe(batch=1), 1) as loader:
        torch.manual_seed(0)
        assert {loader.load_batch(step, 0)["index"].item() for step in range(200)} == set(range(8))
        resume_event.set()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while loader.load_batch(200, 0)["index"] < 8:
            assert time.monotonic() < deadline


def test_replay_buffer_loader_follows_the_mix_and_evicts_old_examples():
    class ScheduledRecipe(MixerRecipe):
        def mix(self, progress):
            return Mix(real=progress, layered=0, shifted=1 - progress)

        def features(self, example):
            return {"is_real": np.array(example.motion is None)}

    with open_loader(ScheduledRecipe(batch=1), 1) as loader:
        assert not loader.load_batch(0, 0)["is_real"]
        deadline, step_count = time.monotonic() + TIMEOUT_SECONDS, 1
        while loader.sample_count < 256:  # twice the capacity
            assert time.monotonic() < deadline
            loader.load_batch(step_count, 1)
            step_count += 1
            time.sleep(0.001)
        assert all(loader.load_batch(step_count, 1)["is_real"] for _ in range(50))


def test_replay_buffer_loader_produces_new_examples_after_resuming():
    def load_examples(first_step):
        with open_loader(MixerRecipe(batch=1), 1, first_step) as loader:
            return {loader.load_batch(first_step, 0)["pair"].numpy().tobytes() for _ in range(20)}

    assert not load_examples(0) & load_examples(5)


@pytest.mark.parametrize(
    ("fail", "expected_message"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: os._exit(1), "exited unexpectedly")]
)
def test_replay_buffer_loader_raises_and_stops_its_workers_if_one_fails(fail, expected_message):
    class FailingRecipe(MixerRecipe):
        def features(self, example):
            return fail() if is_worker() else super().features(example)

    with pytest.raises(RuntimeError, match=expected_message), open_loader(FailingRecipe(), 1) as loader:
        loader.load_batch(0, 0)
    assert not multiprocessing.active_children()
