"""The source frames of one request, and the memoized stages that are computed from them."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import vapoursynth as vs

from vs_vfi.clip.source import SourceClip, SourceFrame
from vs_vfi.nodes.dynamic import MissingFramesError
from vs_vfi.pipeline.frame_pair import FramePair
from vs_vfi.pipeline.result_cache import CacheEntry, ResultCache
from vs_vfi_models.detection.duplicates import FrameDifference, compute_frame_difference
from vs_vfi_models.detection.scene_change import compare_thumbnails, create_thumbnail
from vs_vfi_models.model import Model
from vs_vfi_models.picture import Picture

type NumberPair = tuple[int, int]  # two source frame numbers, the lower first


@dataclass(frozen=True, eq=False)
class GraphContext:
    """The state that the requests of one filter call share."""

    source: SourceClip
    cache: ResultCache
    relies_on_rate: bool  # whether a frame duration that contradicts the clock is an error
    needs_statistics: bool  # whether to compute `FramePair.statistics`


class RequestContext:
    """References the cache entries that it uses, so that eviction cannot take them from a request in progress.

    A method that needs a source frame that has not been fetched raises `MissingFramesError`.
    """

    def __init__(self, graph: GraphContext) -> None:
        self.length = graph.source.length
        self._graph = graph
        self._entries: dict[int, CacheEntry] = {}

    def add_frames(self, frames: Mapping[int, vs.VideoFrame]) -> None:
        self._acquire_entries(frames)
        for number, frame in frames.items():
            if (entry := self._entries[number]).frame is None:
                entry.frame = frame

    def find_missing_frames(self, numbers: Sequence[int]) -> list[int]:
        self._acquire_entries(numbers)
        return [number for number in numbers if self._entries[number].frame is None]

    def release_frames_before(self, first_number: int) -> None:
        self._entries = {number: entry for number, entry in self._entries.items() if number >= first_number}

    def _acquire_entries(self, numbers: Iterable[int]) -> None:
        if new_numbers := [number for number in numbers if number not in self._entries]:
            self._entries |= self._graph.cache.get_entries(new_numbers)

    def _require_frames(self, first: int, last: int) -> None:
        if missing_numbers := self.find_missing_frames(range(first, last + 1)):
            raise MissingFramesError(missing_numbers)

    def get_frame(self, number: int) -> SourceFrame:
        entry = self._entries.get(number)
        if entry is None or entry.source_frame is None:
            self._require_frames(number, number)
            entry, graph = self._entries[number], self._graph
            assert entry.frame is not None
            entry.source_frame = graph.source.read_frame(number, entry.frame, relies_on_rate=graph.relies_on_rate)
        return entry.source_frame

    def get_results(self, number: int) -> dict[Hashable, Any]:
        """Return the mutable cached results of source frame `number`, for a value that needs no lock."""
        self._acquire_entries((number,))
        return self._entries[number].results

    def get_difference(self, number: int) -> FrameDifference:
        """Return the difference between source frames `number - 1` and `number`."""

        def compute_difference(pair: NumberPair) -> FrameDifference:
            return compute_frame_difference(self.get_frame(pair[0]).picture, self.get_frame(pair[1]).picture)

        self._require_frames(number - 1, number)
        return self._compute_once("difference", [(number - 1, number)], compute_difference)[0]

    def get_pairs(self, pairs: Sequence[NumberPair]) -> list[FramePair]:
        """Return a `FramePair` for each of `pairs`, of which each starts where the previous one ends."""
        self._require_frames(pairs[0][0], pairs[-1][1])
        thumbnails = self._map_pictures("thumbnail", pairs, create_thumbnail) if self._graph.needs_statistics else None

        def compute_pair(pair: NumberPair) -> FramePair:
            first, second = pair
            statistics = compare_thumbnails(thumbnails[first], thumbnails[second]) if thumbnails else None
            return FramePair.from_frames([self.get_frame(number) for number in range(first, second + 1)], statistics)

        return self._compute_once("pair", pairs, compute_pair)

    def analyze_pairs[Prepared, Analysis](
        self, model: Model[Prepared, Analysis], pairs: Sequence[NumberPair]
    ) -> tuple[dict[int, Prepared], list[Analysis]]:
        """Return the results of `model.prepare` by frame number, and of `model.analyse` for each of `pairs`.

        `get_pairs` must have been called for `pairs`.
        """
        prepared = self._map_pictures(("prepare", id(model)), pairs, model.prepare)
        return prepared, self._compute_once(
            ("analyse", id(model)), pairs, lambda pair: model.analyse(prepared[pair[0]], prepared[pair[1]])
        )

    def _map_pictures[T](
        self, stage: Hashable, pairs: Sequence[NumberPair], compute: Callable[[Picture], T]
    ) -> dict[int, T]:
        """Return `compute(picture)` by frame number, for the frames at the ends of consecutive `pairs`."""
        numbers = [pairs[0][0], *[second for _, second in pairs]]
        results = self._compute_once(
            stage, [(number, number) for number in numbers], lambda pair: compute(self.get_frame(pair[0]).picture)
        )
        return dict(zip(numbers, results, strict=True))

    def _compute_once[T](
        self, stage: Hashable, pairs: Sequence[NumberPair], compute: Callable[[NumberPair], T]
    ) -> list[T]:
        """Return `compute(pair)` for each of `pairs`, memoized per `stage` across all requests.

        The first pass computes the results that no other thread is computing, and the second waits for the rest.
        `compute` must not call this method: a thread then holds one lock at most, which rules out deadlock.
        """
        for blocking in (False, True):
            results: list[Any] = []
            for pair in pairs:
                entry, key = self._entries[pair[0]], (stage, pair[1])
                if key not in entry.results:
                    lock = entry.locks.setdefault(key, Lock())
                    if not lock.acquire(blocking):
                        continue
                    try:
                        if key not in entry.results:
                            entry.results[key] = compute(pair)
                    finally:
                        lock.release()
                results.append(entry.results[key])
            if len(results) == len(pairs):
                break
        return results
