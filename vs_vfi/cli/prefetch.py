"""Sequential frame requests with bounded look-ahead."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import vapoursynth as vs

from vs_vfi.cli.signals import wait_for_result

_MAX_PREFETCH_BYTES = 1 << 30


def prefetch_frames(clip: vs.VideoNode) -> Iterator[vs.VideoFrame]:
    """Yield the frames of `clip` in order, while later ones render.

    `VideoNode.frames` waits with no timeout, which Ctrl-C cannot interrupt on Windows.
    """
    frame_size = 3 * clip.width * clip.height * clip.format.bytes_per_sample
    prefetch_count = max(min(2 * vs.core.num_threads + 2, _MAX_PREFETCH_BYTES // frame_size), 2)
    requests = deque(clip.get_frame_async(n) for n in range(min(prefetch_count, clip.num_frames)))
    for next_index in range(prefetch_count, prefetch_count + clip.num_frames):
        request: Any = requests.popleft()  # a concurrent.futures.Future, which the stubs declare as a private type
        frame = wait_for_result(request)
        if next_index < clip.num_frames:
            requests.append(clip.get_frame_async(next_index))
        yield frame
