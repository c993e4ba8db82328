"""Nodes that are built for each request, for output frames that select their source frames at run time.

A callback must not call `get_frame`. If it finds that it needs more source frames, it raises `MissingFramesError`,
and is called again once they are fetched.

A request past a node's end returns its last frame, so a one-frame node serves any frame number.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import vapoursynth as vs

from vs_vfi.clip.core import core
from vs_vfi.clip.frames import create_dummy_clip


class MissingFramesError(Exception):
    """The source frames `numbers` must be fetched before the request can continue."""

    def __init__(self, numbers: Sequence[int]) -> None:
        super().__init__(f"source frames {numbers} have not been fetched")
        self.numbers = numbers


class Request(Protocol):
    """The work for one output frame. It must not reference its nodes: Python cannot collect a cycle through a node."""

    def find_missing_frames(self) -> Sequence[int]:
        """Return the source frames to fetch before the first `render`. Calls are serialized, so it must be fast."""

    def render(self, frames: Mapping[int, vs.VideoFrame]) -> vs.VideoFrame:
        """Return the output frame, given newly fetched source `frames`, or raise `MissingFramesError`."""


def create_dynamic_clip(
    source: vs.VideoNode, template: vs.VideoNode, create_request: Callable[[int], Request], *, may_retry: bool
) -> vs.VideoNode:
    """Return a clip with the format, length and rate of `template`, whose frame n comes from `create_request(n)`.

    `may_retry` is whether `Request.render` can raise `MissingFramesError`.
    """
    factory = _NodeFactory(source)

    def create_node(n: int) -> vs.VideoNode:
        request = create_request(n)
        if may_retry:
            return _RetryLoop(factory, request).create_result_node()
        return factory.create_fetch_node(request.find_missing_frames(), request.render)

    clip: vs.VideoNode = core.std.FrameEval(template, create_node, clip_src=source)
    return clip


class _NodeFactory:
    """Creates one-frame nodes. It looks up the plugin functions once, because a lookup costs as much as a call."""

    def __init__(self, source: vs.VideoNode) -> None:
        std = core.std
        self._source = source
        self._trim: Callable[..., vs.VideoNode] = std.Trim
        self._modify_frame: Callable[..., vs.VideoNode] = std.ModifyFrame
        self._frame_eval: Callable[..., vs.VideoNode] = std.FrameEval
        self._template = std.BlankClip(length=1, varsize=True, varformat=True)
        self.dummy = create_dummy_clip()

    def create_fetch_node(
        self, numbers: Sequence[int], callback: Callable[[dict[int, vs.VideoFrame]], vs.VideoFrame | None]
    ) -> vs.VideoNode:
        """Return a node that passes the source frames `numbers` to `callback`. None gives a dummy frame."""

        def call(n: int, f: vs.VideoFrame | list[vs.VideoFrame]) -> vs.VideoFrame:
            *frames, dummy_frame = f if isinstance(f, list) else [f]
            result = callback(dict(zip(numbers, frames, strict=True)))
            return dummy_frame if result is None else result

        inputs = [self._trim(self._source, number, number) for number in numbers]
        return self._modify_frame(self._template, [*inputs, self.dummy], call)

    def create_continuation(self, first: vs.VideoNode, create_next: Callable[[], vs.VideoNode]) -> vs.VideoNode:
        """Return a node that waits for `first`, and then gives the frame of `create_next()`."""
        return self._frame_eval(self._template, lambda n, f: create_next(), first)


class _RetryLoop:
    """Calls `Request.render` until it returns a frame.

    A continuation stays allocated until the one nested in it ends, and a long exposure retries once per source
    frame. Batches of 1, 2, 4, ... attempts, each a balanced tree, keep the nesting depth logarithmic.
    """

    def __init__(self, factory: _NodeFactory, request: Request) -> None:
        self._factory, self._request = factory, request
        self._missing_numbers = request.find_missing_frames()
        self._result: vs.VideoFrame | None = None

    def create_result_node(self, batch_size: int = 1) -> vs.VideoNode:
        if self._result is not None:
            return self._factory.create_fetch_node((), lambda frames: self._result)
        return self._factory.create_continuation(
            self._create_batch_node(batch_size), lambda: self.create_result_node(2 * batch_size)
        )

    def _create_batch_node(self, size: int) -> vs.VideoNode:
        if self._result is not None:
            return self._factory.dummy
        if size == 1:
            return self._factory.create_fetch_node(self._missing_numbers, self._try_render)
        return self._factory.create_continuation(
            self._create_batch_node(size // 2), lambda: self._create_batch_node(size // 2)
        )

    def _try_render(self, frames: dict[int, vs.VideoFrame]) -> None:
        try:
            self._result = self._request.render(frames)
        except MissingFramesError as error:
            self._missing_numbers = error.numbers
