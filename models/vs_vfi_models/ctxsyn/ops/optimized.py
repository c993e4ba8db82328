"""CtxSyn's operators for inference: kernels, and tiling to bound memory. They are not differentiable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from vs_vfi_kernels.backends.device import Device
from vs_vfi_kernels.flow import backward_warp, cost_volume, forward_warp, warp_blend
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_models.ctxsyn.ops.reference import ReferenceOps
from vs_vfi_models.ctxsyn.ops.tiling import TileFunction, map_tiles
from vs_vfi_models.resampling import TileOrigin, warp_backward
from vs_vfi_models.tensors import allocate_large_tensor, as_array

_MAP_MARGIN = 5  # pixels: the radius of the 7x7 context layer, plus the warp's taps


@dataclass(frozen=True)
class OptimizedOps(ReferenceOps):
    """`ReferenceOps` documents the arguments and their shapes. `tile_size` is in pixels."""

    device: Device
    tile_size: int

    def run_tiled(self, compute: TileFunction, scale: int, margin: int, *tensors: Tensor) -> Sequence[Tensor]:
        # A stage with a larger margin runs at a lower resolution, so its tiles can grow in proportion.
        size = tensors[0].shape[-2] * scale, tensors[0].shape[-1] * scale
        return map_tiles(compute, size, self.tile_size * max(margin, 16) // 16, margin, tensors)

    def warp_bicubic(self, images: Tensor, vectors: Tensor, origin: TileOrigin) -> Tensor:
        (frame_count, plane_count), (top, left), tap_count = images.shape[:2], origin, backward_warp.TAP_COUNT
        warped = vectors.new_empty(frame_count, plane_count, *vectors.shape[2:])
        kernel = Kernel.specialize(
            backward_warp.warp_bicubic, PLANES=plane_count, TILE_HEIGHT=tap_count, TILE_WIDTH=tap_count
        )
        self._run(kernel, warped.shape, images.flatten(0, 1), vectors, top, left, warped)
        return warped

    def warp_context_maps(
        self, compute_maps: Callable[[Tensor], Tensor], frames: Tensor, vectors: Tensor, origin: TileOrigin
    ) -> Tensor:
        """The maps are large, so compute them only for the part of each frame that `vectors` point to."""
        # For each frame: the minimum and the maximum displacement in y, then in x.
        ranges = torch.stack(vectors.nan_to_num(0, 0, 0).flatten(2).aminmax(dim=2), 2).flip(1).long().tolist()
        warped = []
        for frame, frame_vectors, (range_y, range_x) in zip(frames.split(1), vectors.split(1), ranges, strict=True):
            rows = _get_source_slice(origin[0], vectors.shape[3], frames.shape[2], range_y)
            columns = _get_source_slice(origin[1], vectors.shape[4], frames.shape[3], range_x)
            maps = compute_maps(frame[:, :, rows, columns])
            map_origin = origin[0] - rows.start, origin[1] - columns.start
            warped.append(warp_backward(maps, frame_vectors, origin=map_origin))
        return torch.cat(warped)

    def blend_warps(self, warps: Tensor, weights: Tensor) -> Tensor:
        blended = warps.new_zeros(len(weights), warps.shape[1], *weights.shape[2:])
        self._run(Kernel.specialize(warp_blend.blend_warps), blended.shape, warps, weights, blended)
        return blended

    def compute_weighted_deviation(self, warps: Tensor, weights: Tensor, blended: Tensor) -> Tensor:
        deviation = blended.new_zeros(len(blended), 1, *blended.shape[2:])
        kernel = Kernel.specialize(warp_blend.compute_weighted_deviation)
        self._run(kernel, deviation.shape, warps, weights, blended, deviation)
        return deviation

    def compute_warp_residuals(self, warps: Tensor, blended: Tensor, gain: float) -> Tensor:
        residuals = blended.new_empty(*blended.shape[:2], 2 * warps.shape[2], *blended.shape[2:])
        kernel = Kernel.specialize(warp_blend.compute_warp_residuals)
        self._run(kernel, residuals.shape, warps, blended, float(gain), residuals)
        return residuals

    def compute_candidate_costs(self, images: Tensor, vectors: Tensor) -> Tensor:
        costs = vectors.new_empty(len(vectors), *vectors.shape[2:])
        kernel = Kernel.specialize(cost_volume.compute_candidate_costs, PLANES=images.shape[1])
        self._run(kernel, costs.shape, images, vectors, costs)
        return costs

    def compute_cost_volume(self, source: Tensor, target: Tensor, search_radius: int) -> Tensor:
        costs = source.new_empty(len(source), (2 * search_radius + 1) ** 2, *source.shape[2:])
        kernel = Kernel.specialize(cost_volume.compute_cost_volume, PLANES=source.shape[1], SEARCH_RADIUS=search_radius)
        self._run(kernel, costs.shape, source, F.pad(target, (search_radius,) * 4), costs)
        return costs

    def splat(self, values: Tensor, weights: Tensor, displacement: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        frame_count, plane_count, height, width = values.shape
        max_weights, sums = (
            allocate_large_tensor((frame_count, channel_count, height, width), torch.int32, values.device).zero_()
            for channel_count in (1, plane_count + 2)
        )
        max_kernel = Kernel.specialize(forward_warp.compute_max_weights)
        splat_kernel = Kernel.specialize(forward_warp.splat_bilinear, PLANES=plane_count)
        self._run(max_kernel, (height, width), weights, displacement, max_weights.view(-1))
        self._run(splat_kernel, (height, width), values, weights, displacement, max_weights.view(-1), sums.view(-1))
        self.run_tiled(_convert_sums_to_float, 1, 0, sums, max_weights)
        value_sum, weight_sum, coverage = sums.view(torch.float32).split([plane_count, 1, 1], 1)
        return value_sum, weight_sum, coverage

    def _run[**P](self, kernel: Kernel[P, None], grid: tuple[int, ...], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Like `Device.run`, with tensors in place of arrays."""
        ordered = kernel.order_arguments(args, kwargs)
        self.device.launch(kernel, grid, tuple(as_array(arg) if isinstance(arg, Tensor) else arg for arg in ordered))


def _get_source_slice(start: int, length: int, frame_size: int, displacement_range: list[int]) -> slice:
    """On one axis, return the part of the frame that a tile reads. It is never empty, because edges are replicated."""
    low, high = displacement_range
    first, stop = min(start + low, frame_size - 1), max(start + length + high, 1)
    return slice(max(first - _MAP_MARGIN, 0), stop + _MAP_MARGIN)


def _convert_sums_to_float(_: TileOrigin, sums: Tensor, max_weights: Tensor) -> tuple[()]:
    """Convert the fixed-point `sums` of `splat_bilinear` to float32, in place."""
    floats = sums * forward_warp.SUM_UNIT
    floats[:, :-1] *= max_weights * forward_warp.WEIGHT_UNIT
    sums.view(torch.float32).copy_(floats)
    return ()
