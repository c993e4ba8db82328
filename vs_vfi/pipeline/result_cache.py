"""An LRU cache of per-frame results. They are arbitrary Python or GPU objects, which frames cannot carry."""

import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from threading import Lock, RLock
from typing import Any

import vapoursynth as vs

from vs_vfi.clip.source import SourceFrame

MAX_ACTIVE_CACHES = 8  # per process: a script may splice a hundred calls, of which few are in use at a time

_lock = RLock()  # held for lookups only, never during a computation
_active_caches: "OrderedDict[weakref.ref[ResultCache], None]" = OrderedDict()


class CacheEntry:
    """One source frame, and the results for it and for the pairs that start at it."""

    __slots__ = ("frame", "locks", "results", "source_frame")

    def __init__(self) -> None:
        self.frame: vs.VideoFrame | None = None  # as fetched
        self.source_frame: SourceFrame | None = None  # validated on first use
        self.results: dict[Hashable, Any] = {}
        self.locks: dict[Hashable, Lock] = {}  # each is held while its result is computed


class ResultCache:
    """Keeps the `capacity` most recently used entries. An evicted result is recomputed, with the same value."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._entries: OrderedDict[int, CacheEntry] = OrderedDict()
        self._weak_self = weakref.ref(self)

    def get_entries(self, numbers: Iterable[int]) -> dict[int, CacheEntry]:
        """Return the entries of the source frames `numbers`, and create those that are absent."""
        entries = {}
        evicted: list[object] = []  # freed after the lock is released, because freeing a frame releases the GIL
        with _lock:
            for number in numbers:
                entry = self._entries.pop(number, None)
                entries[number] = self._entries[number] = entry or CacheEntry()
            while len(self._entries) > self.capacity:
                evicted.append(self._entries.popitem(last=False))
            _active_caches[self._weak_self] = None
            _active_caches.move_to_end(self._weak_self)
            if len(_active_caches) > MAX_ACTIVE_CACHES and (idle_cache := _active_caches.popitem(last=False)[0]()):
                evicted.append(idle_cache._entries)
                idle_cache._entries = OrderedDict()
        return entries
