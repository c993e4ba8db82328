"""Batch loaders: a deterministic one, and one with a replay buffer that `DataLoader` workers refresh."""

import itertools
import queue
import signal
import threading
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.utils.data import DataLoader, default_collate

from vs_vfi_kernels.dsl import ceil_div
from vs_vfi_models.errors import VFIError
from vs_vfi_models.training.data.dataset import ExampleKey, FeatureDataset, FeatureTensors
from vs_vfi_models.training.footage import Shot
from vs_vfi_models.training.recipe import Batch, Recipe

_CHUNK_SIZE = 8  # examples per worker task
_MIN_BUFFER_BATCHES, _MAX_BUFFER_BATCHES = 8, 128
_MAX_CPU_BUFFER_BYTES = 1 << 30
_MAX_GPU_BUFFER_FRACTION = 0.2  # of the free memory


class DataWorkerError(VFIError, RuntimeError):
    """A worker process raised an exception or died."""


class BatchLoader:
    """Computes each batch in the calling thread, as a function of `seed`, the step and the progress."""

    def __init__(self, recipe: Recipe[Any], shots: Sequence[Shot], seed: int, device: torch.device) -> None:
        self._recipe, self._seed, self._device = recipe, seed, device
        self._dataset = FeatureDataset(recipe, shots)
        self.sample_count = 0  # distinct examples loaded so far

    def load_batch(self, step: int, progress: float) -> Batch:
        mix = self._recipe.mix(progress)
        keys = [ExampleKey((self._seed, 1, step, index), mix) for index in range(self._recipe.batch)]
        self.sample_count += len(keys)
        return self._collate([self._dataset[key] for key in keys])

    def close(self) -> None:
        """Release the loader's processes and threads, if it has any."""

    def _collate(self, examples: list[FeatureTensors]) -> Batch:
        return {
            name: tensor.to(self._device, memory_format=torch.channels_last if tensor.ndim == 4 else None)
            for name, tensor in default_collate(examples).items()
        }


class ReplayBufferLoader(BatchLoader):
    """Samples batches from a replay buffer on the device, so slow workers cause repeated examples and no stall.

    Only the first batch waits. `DataLoader` has no non-blocking read, so a thread iterates over it and fills a queue.
    Construct this before CUDA is initialized: the workers are forked, in order to share the footage.
    """

    def __init__(
        self,
        recipe: Recipe[Any],
        shots: Sequence[Shot],
        seed: int,
        device: torch.device,
        *,
        worker_count: int,
        first_step: int,
        progress: float,
    ) -> None:
        super().__init__(recipe, shots, seed, device)
        self._progress = progress
        self._consumed_count = 0
        self._closed = False
        # Room for two batches, so that the queue does not limit the rate of new examples.
        self._chunks: queue.Queue[Batch | DataWorkerError] = queue.Queue(2 * ceil_div(recipe.batch, _CHUNK_SIZE))
        data_loader = DataLoader(
            self._dataset,
            batch_size=_CHUNK_SIZE,
            sampler=self._generate_keys(first_step),
            num_workers=worker_count,
            multiprocessing_context="fork",
            worker_init_fn=_ignore_interrupts,
            in_order=False,
        )
        # The thread holds the only reference to the iterator, whose finalizer stops the workers.
        self._thread = threading.Thread(target=self._prefetch, args=(iter(data_loader),), daemon=True)
        self._capacity = 0
        self._buffer: deque[FeatureTensors] = deque()

    def load_batch(self, step: int, progress: float) -> Batch:
        self._start_prefetching()
        self._progress, batch_size = progress, self._recipe.batch
        min_count = min(_MIN_BUFFER_BATCHES * batch_size, self._capacity)
        with suppress(queue.Empty):
            # The bound keeps fast workers from producing more examples than training consumes.
            while self.sample_count < self._consumed_count + self._capacity:
                self._store(self._chunks.get(block=self.sample_count < min_count))
        self._consumed_count += batch_size
        indices = torch.randint(len(self._buffer), (batch_size,)).tolist()
        return self._collate([self._buffer[index] for index in indices])

    def close(self) -> None:
        self._closed = True
        self._start_prefetching()  # only the thread can release the iterator
        with suppress(queue.Empty):
            while True:
                self._chunks.get_nowait()  # unblocks the thread
        self._thread.join()

    def _start_prefetching(self) -> None:
        """This initializes CUDA, so it is deferred until every loader has forked its workers."""
        if self._thread.ident is None:
            self._thread.start()
            self._capacity = self._compute_capacity()
            self._buffer = deque(maxlen=self._capacity)

    def _compute_capacity(self) -> int:
        """Return the buffer's size in examples."""
        max_bytes = _MAX_CPU_BUFFER_BYTES
        if self._device.type == "cuda":
            max_bytes = int(torch.cuda.mem_get_info(self._device)[0] * _MAX_GPU_BUFFER_FRACTION)
        return max(min(_MAX_BUFFER_BATCHES * self._recipe.batch, max_bytes // self._dataset.example_bytes), 1)

    def _generate_keys(self, first_step: int) -> Iterator[ExampleKey]:
        """The sampler. `first_step` keeps a resumed run from repeating the examples of the previous call."""
        for index in itertools.count():
            yield ExampleKey((self._seed, 2, first_step, index), self._recipe.mix(self._progress))

    def _prefetch(self, chunks: Iterator[Batch]) -> None:
        try:
            for chunk in chunks:
                self._chunks.put(self._copy_from_shared_memory(chunk))
                if self._closed:
                    return
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they refer to the iterator
            self._chunks.put(DataWorkerError(f"train: a data worker failed. {error}"))

    def _copy_from_shared_memory(self, chunk: Batch) -> Batch:
        """Each shared tensor holds a file descriptor. Pinned memory lets `_store` upload without synchronizing."""
        if self._device.type != "cuda":
            return {name: tensor.clone() for name, tensor in chunk.items()}
        with torch.cuda.device(self._device):
            return {name: tensor.pin_memory() for name, tensor in chunk.items()}

    def _store(self, chunk: Batch | DataWorkerError) -> None:
        if isinstance(chunk, DataWorkerError):
            raise chunk
        chunk = {name: tensor.to(self._device, non_blocking=True) for name, tensor in chunk.items()}
        self._buffer.extend({name: tensor[index] for name, tensor in chunk.items()} for index in range(_CHUNK_SIZE))
        self.sample_count += _CHUNK_SIZE


def _ignore_interrupts(_worker_id: int) -> None:
    """Ctrl-C reaches the whole process group. Only the main process handles it, and then stops the workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
