"""A visualization of motion vectors, occlusion and cut decisions, for a previewer."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray

from vs_vfi.arguments.errors import prefix_errors
from vs_vfi.arguments.numeric import Number
from vs_vfi.clip.core import core
from vs_vfi.clip.frames import wrap_frame
from vs_vfi.clip.source import SourceClip
from vs_vfi.pipeline.frame_pair import CutPolicy
from vs_vfi.pipeline.request_context import RequestContext
from vs_vfi.pipeline.scene_detection import CutDecision, map_cut_decisions
from vs_vfi_kernels.motion.block_matching import CELL_SIZE
from vs_vfi_models.blocks import Blocks
from vs_vfi_models.color.matrices import guess_matrix
from vs_vfi_models.detection.scene_change import SCENE_CHANGE_THRESHOLD
from vs_vfi_models.motion.search import MotionField
from vs_vfi_models.picture import Plane

VECTOR_COLUMN_COUNT = 48
VECTOR_COLOR, ORIGIN_COLOR, OCCLUSION_COLOR, CUT_COLOR = (255, 255, 0), (0, 0, 0), (255, 0, 255), (255, 0, 0)
_CANVAS_PROP, _CAPTION_PROP = "VFICanvas", "VFICaption"


def debug_view(clip: vs.VideoNode, *, cuts: Iterable[int] | None = None, sensitivity: Number = 1.0) -> vs.VideoNode:
    """Return `clip` as RGB24, with the motion from each frame to the next drawn over it.

    Yellow lines are motion vectors, which start at black dots. Magenta marks occlusion or a failed match. A red
    border means that a cut follows the frame.
    """
    with prefix_errors("debug_view"):
        source = SourceClip.from_clip(clip)
        cut_policy = CutPolicy.from_arguments(cuts, sensitivity, source.length)
    model = Blocks(device="cpu")
    matrix = {"matrix_in": guess_matrix(clip.width, clip.height)} if source.clip.format.color_family == vs.YUV else {}
    canvas: vs.VideoNode = core.resize.Bicubic(source.clip, format=vs.RGB24, **matrix)
    # The canvas travels as a prop of the source frame, so that one callback receives both.
    source = replace(source, clip=core.std.ClipToProp(source.clip, canvas, _CANVAS_PROP))

    def draw_frame(n: int, context: RequestContext, decision: CutDecision | None) -> vs.VideoFrame:
        frame: vs.VideoFrame = context.get_frame(n).props[_CANVAS_PROP].copy()
        if decision:
            planes = wrap_frame(frame, props={}).planes  # without `_Alpha`, which keeps the source's depth
            if decision.is_cut:
                _draw_border(planes)
            else:
                _, (motion,) = context.analyze_pairs(model, [(n, n + 1)])
                _draw_motion(planes, motion)
            frame.props["VFICut"] = int(decision.is_cut)
            frame.props[_CAPTION_PROP] = _format_caption(n, decision, cut_policy)
        return frame

    drawn = map_cut_decisions(source, cut_policy, canvas, draw_frame)
    without_caption_prop, text_scale = core.std.RemoveFrameProps(drawn, _CAPTION_PROP), clip.height // 720 + 1

    def add_caption(n: int, f: vs.VideoFrame) -> Any:
        caption = f.props.get(_CAPTION_PROP)
        return core.text.Text(without_caption_prop, caption, scale=text_scale) if caption else drawn

    captioned: vs.VideoNode = core.std.FrameEval(drawn, add_caption, prop_src=drawn, clip_src=drawn)
    return captioned


def _format_caption(n: int, decision: CutDecision, cut_policy: CutPolicy) -> str:
    pair = decision.pair
    assert pair.statistics
    state = (
        "CUT" if decision.is_cut else "still" if pair.is_identical else f"{pair.statistics.mean_displacement:.1f} px"
    )
    if cut_policy.get_explicit_cuts(pair) is not None:
        return f"{n} to {n + 1}: {state}\ncuts from {'props' if cut_policy.listed_cuts is None else 'the list'}"
    score = cut_policy.detect_scene_change(pair, decision.neighbors).score
    return f"{n} to {n + 1}: {state}\ncut score {score / SCENE_CHANGE_THRESHOLD:.2f} of 1"


def _draw_border(planes: tuple[Plane, ...]) -> None:
    thickness = min(planes[0].shape) // 40 + 1
    for plane, value in zip(planes, CUT_COLOR, strict=True):
        plane[:thickness] = plane[-thickness:] = plane[:, :thickness] = plane[:, -thickness:] = value


def _draw_motion(planes: tuple[Plane, ...], motion: MotionField) -> None:
    height, width = planes[0].shape
    cell = motion.cell
    forward, backward = (np.asarray(field) * (cell / CELL_SIZE) for field in (motion.forward, motion.backward))
    occlusion_mask = _compute_occlusion_mask(forward, backward, cell).repeat(cell, 0).repeat(cell, 1)[:height, :width]
    block_step = max(width // VECTOR_COLUMN_COUNT // cell, 16 // cell, 1)
    rows, columns = np.indices(forward.shape[1:])[:, block_step // 2 :: block_step, block_step // 2 :: block_step]
    dx, dy = forward[:, rows, columns]
    line_fractions = np.linspace(0, 1, int(np.abs([dx, dy]).max(initial=0)) + 2)[:, None, None]
    y = np.rint((rows + 0.5) * cell + line_fractions * dy).clip(0, height - 1).astype(int)
    x = np.rint((columns + 0.5) * cell + line_fractions * dx).clip(0, width - 1).astype(int)
    for plane, occlusion_value, vector_value, origin_value in zip(
        planes, OCCLUSION_COLOR, VECTOR_COLOR, ORIGIN_COLOR, strict=True
    ):
        plane[occlusion_mask] = plane[occlusion_mask] // 2 + occlusion_value // 2
        plane[y, x] = vector_value
        plane[y[0], x[0]] = origin_value


def _compute_occlusion_mask(forward: NDArray[Any], backward: NDArray[Any], cell: int) -> NDArray[np.bool_]:
    """Return the (rows, columns) mask of blocks that fail the forward-backward consistency check."""
    rows, columns = np.indices(forward.shape[1:])
    target_row = np.rint(rows + forward[1] / cell).clip(0, rows.max()).astype(int)
    target_column = np.rint(columns + forward[0] / cell).clip(0, columns.max()).astype(int)
    is_inconsistent: NDArray[np.bool_] = (
        np.hypot(*(forward + backward[:, target_row, target_column])) > cell / 2 + np.hypot(*forward) / 8
    )
    return is_inconsistent
