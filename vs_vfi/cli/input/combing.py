"""Detection of interlacing and hard telecine in a clip that is flagged progressive."""

from collections import Counter
from fractions import Fraction

import av
import av.filter
import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray

from vs_vfi.cli.frame_samples import select_sample_ranges
from vs_vfi.cli.prefetch import prefetch_frames

_SAMPLE_COUNT = 8
_SAMPLE_LENGTH = 12  # consecutive frames: two 3:2 pulldown cycles, with one neighbor at each end
_MIN_COMBED_FRAMES = 2  # per sample, with the same field order; a pulldown cycle has 2
# idet's ratio between the two field orders. Natural progressive video stays below 1.04.
_IDET_THRESHOLD = 1.05
_COMB_THRESHOLD = 1.3  # the same ratio over the combed pixels only; about 1.8 for interlaced video
_MIN_COMB_AMPLITUDE = 4  # 8-bit levels between adjacent rows
_COMB_RADIUS = 4  # rows above and below a pixel that must alternate; even, to keep the row parity
_MIN_COMBED_AREA = 0.0003  # fraction of a frame's pixels
_MIN_COMBED_PIXELS = 16

type Luma = NDArray[np.uint8]


def find_combed_frame(clip: vs.VideoNode, frame_range: range) -> int | None:
    """Return the index of a combed frame in samples spread evenly over `frame_range`, or None."""
    if not clip.format or not clip.width or clip.height <= 2 * _COMB_RADIUS:
        return None
    for indices in select_sample_ranges(frame_range, _SAMPLE_LENGTH, _SAMPLE_COUNT):
        if len(indices) < 3:
            return None
        lumas = [_extract_luma(frame) for frame in prefetch_frames(clip[indices.start : indices.stop])]
        if (offset := _find_combed_offset(lumas)) is not None:
            return indices[offset]
    return None


def _extract_luma(frame: vs.VideoFrame) -> Luma:
    """Return the luma plane, or the green plane of RGB, in 8 bits."""
    plane = np.asarray(frame[1 if frame.format.color_family == vs.RGB else 0])
    if frame.format.sample_type == vs.FLOAT:
        return np.asarray(np.nan_to_num(plane).clip(0, 1) * 255, np.uint8)
    return np.asarray(plane >> (frame.format.bits_per_sample - 8), np.uint8)


def _find_combed_offset(lumas: list[Luma]) -> int | None:
    field_orders = _run_idet(lumas)
    combed_counts: Counter[str] = Counter()
    for offset in range(1, len(lumas) - 1):
        order = field_orders[offset]
        if order in ("tff", "bff") and _confirm_field_order(order, *lumas[offset - 1 : offset + 2]):
            combed_counts[order] += 1
            if combed_counts[order] == _MIN_COMBED_FRAMES:
                return offset
    return None


def _run_idet(lumas: list[Luma]) -> list[str]:
    """Return idet's class for each frame: tff, bff, progressive or undetermined."""
    height, width = lumas[0].shape
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(width=width, height=height, format="gray", time_base=Fraction(1)),
        graph.add("idet", intl_thres=str(_IDET_THRESHOLD)),
        graph.add("buffersink"),
    ).configure()
    for luma in lumas:
        graph.vpush(av.VideoFrame.from_ndarray(luma, "gray"))
    graph.vpush(None)
    return [graph.vpull().metadata["lavfi.idet.single.current_frame"] for _ in lumas]


def _confirm_field_order(order: str, previous: Luma, current: Luma, following: Luma) -> bool:
    """Return whether `current` has alternating rows that are no static pattern, and that show `order` themselves.

    idet alone also reports graphics aligned to even rows, line-doubled video in a tilt, and stripes in a fade.
    """
    steps = _compute_row_steps(current)
    is_combed = (steps.min(axis=0) >= _MIN_COMB_AMPLITUDE) | (steps.max(axis=0) <= -_MIN_COMB_AMPLITUDE)
    amplitude = steps.sum(axis=0, dtype=np.int16)
    for neighbor in (previous, following):
        neighbor_amplitude = _compute_row_steps(neighbor).sum(axis=0, dtype=np.int16)
        is_combed &= 2 * neighbor_amplitude * np.sign(amplitude) < np.abs(amplitude)
    if np.count_nonzero(is_combed) < max(_MIN_COMBED_AREA * current.size, _MIN_COMBED_PIXELS):
        return False
    # Each row of a neighbor is compared with the adjacent rows of `current`, which belong to the other field.
    rows = np.arange(_COMB_RADIUS, len(current) - _COMB_RADIUS)
    adjacent_sum = current[rows - 1].astype(np.int16) + current[rows + 1]
    previous_errors, following_errors = (
        (np.abs(adjacent_sum - 2 * neighbor[rows].astype(np.int16)) * is_combed).sum(axis=1)
        for neighbor in (previous, following)
    )
    first_field, second_field = (0, 1) if order == "tff" else (1, 0)
    distant_error = previous_errors[first_field::2].sum() + following_errors[second_field::2].sum()  # 3 fields apart
    adjacent_error = previous_errors[second_field::2].sum() + following_errors[first_field::2].sum()  # 1 field apart
    return bool(distant_error > _COMB_THRESHOLD * adjacent_error)


def _compute_row_steps(luma: Luma) -> NDArray[np.int16]:
    """Return the odd row minus the even row for each pair of adjacent rows around a pixel.

    The shape is (2 * _COMB_RADIUS, height - 2 * _COMB_RADIUS, width).
    """
    steps = np.diff(luma.astype(np.int16), axis=0)
    steps[1::2] *= -1
    return np.moveaxis(np.lib.stride_tricks.sliding_window_view(steps, 2 * _COMB_RADIUS, axis=0), -1, 0)
