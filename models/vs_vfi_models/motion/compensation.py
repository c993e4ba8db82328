"""Motion compensation: renders an output frame from two source frames and a warp field, in their own format."""

from functools import cache

from vs_vfi_kernels.backends.device import Device
from vs_vfi_kernels.dsl import ActiveArea, Array, ceil_div
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_kernels.motion.compensation import build_tap_table, quantize_field, render_obmc
from vs_vfi_models.motion.prepared_frame import PreparedFrame, group_planes
from vs_vfi_models.picture import Picture

_QUANTIZE_FIELD = Kernel.specialize(quantize_field)


def compensate_motion(first: PreparedFrame, second: PreparedFrame, field: Array, t: float, out: Picture) -> None:
    """Render into `out`. `field` is a warp field of `vs_vfi_kernels.motion.compensation`, on the pyramids' cells."""
    device, cell = first.pyramid.device, first.pyramid.cell
    top, left, bottom, right = first.pyramid.active_area.union(second.pyramid.active_area)
    quantized = device.call(_QUANTIZE_FIELD, field, cell)
    for stack0, stack1, planes in zip(first.stacks, second.stacks, group_planes(out), strict=True):
        height, width = planes[0].shape
        step_y, step_x = out.height // height, out.width // width  # luma pixels per sample
        # A cell is at least 2x2 samples, so heavily subsampled chroma uses a strided subset of the field.
        cell_height, cell_width = max(cell // step_y, 2), max(cell // step_x, 2)
        stride_y, stride_x = cell_height * step_y // cell, cell_width * step_x // cell
        if stride_y == stride_x == 1:
            fixed, merged = quantized
        else:
            fixed, merged = device.call(_QUANTIZE_FIELD, field[:, ::stride_y, ::stride_x].copy(), cell)
        canvas = device.empty((len(planes), merged.shape[1] * cell_height, merged.shape[2] * cell_width), stack0.dtype)
        kernel = Kernel.specialize(
            render_obmc,
            CELL_HEIGHT=cell_height,
            CELL_WIDTH=cell_width,
            SUBSAMPLING_Y=step_y.bit_length() - 1,
            SUBSAMPLING_X=step_x.bit_length() - 1,
            IS_INTEGER=not out.format.is_float,
            TILE_PLANES=2 if len(planes) == 2 and cell_width < 8 else 1,  # two narrow chroma tiles fill one register
            TILE_HEIGHT=min(cell_height, 8),
            TILE_WIDTH=min(cell_width, 8),
        )
        area = ActiveArea(top // step_y, left // step_x, ceil_div(bottom, step_y), ceil_div(right, step_x))
        taps = get_tap_table(device)
        device.run(kernel, canvas.shape, stack0, stack1, area, fixed, merged, taps, t, out.format.peak, canvas)
        y, x = cell_height // 2, cell_width // 2
        for plane_index, plane in enumerate(planes):
            device.download(canvas[plane_index, y : y + height, x : x + width], plane)


@cache
def get_tap_table(device: Device) -> Array:
    table = build_tap_table()
    with device.stream_scope():  # complete the upload before another thread can get the cached table
        taps = device.empty(table.shape)
        device.upload(table.reshape(1, -1), taps.reshape(1, -1))
    return taps
