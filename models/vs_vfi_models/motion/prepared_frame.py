"""A source frame on a device: its planes, padded for motion compensation, and its luma pyramid."""

from dataclasses import dataclass

import numpy as np

from vs_vfi_kernels.backends.device import Device
from vs_vfi_kernels.dsl import Array
from vs_vfi_kernels.image.planes import PAD, pad_edges
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_models.model import Span
from vs_vfi_models.motion.pyramid import Pyramid, build_pyramid
from vs_vfi_models.picture import Picture, Plane

_PAD_EDGES = Kernel.specialize(pad_edges)


@dataclass(frozen=True, eq=False)
class PreparedFrame:
    stacks: tuple[Array, ...]  # (planes, height + 2 PAD, width + 2 PAD) for each of `group_planes`
    pyramid: Pyramid


def prepare_frame(device: Device, picture: Picture, cell: int) -> PreparedFrame:
    stacks = tuple(_upload_padded(device, planes) for planes in group_planes(picture))
    return PreparedFrame(stacks, build_pyramid(picture, cell, device, stacks[0]))


def to_pyramid_span[Pair](span: Span[PreparedFrame, Pair]) -> Span[Pyramid, Pair]:
    return Span(span.first.pyramid, span.second.pyramid, span.pair, span.before, span.after)


def group_planes(picture: Picture) -> list[tuple[Plane, ...]]:
    """Return the groups of planes that are rendered together: luma or RGB, then chroma, then alpha."""
    planes, color_count = picture.planes, picture.format.color_plane_count
    groups = (planes[:1], planes[1:3]) if picture.format.family == "yuv" else (planes[:color_count],)
    return [group for group in (*groups, planes[color_count:]) if group]


def _upload_padded(device: Device, planes: tuple[Plane, ...]) -> Array:
    height, width = planes[0].shape
    dtype = np.float32 if planes[0].dtype.kind == "f" else planes[0].dtype
    stack = device.empty((len(planes), height + 2 * PAD, width + 2 * PAD), dtype)
    for plane_index, plane in enumerate(planes):
        device.upload(plane, stack[plane_index, PAD:-PAD, PAD:-PAD])
    device.run(_PAD_EDGES, stack.shape, stack)
    return stack
