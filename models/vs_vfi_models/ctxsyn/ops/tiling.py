"""Evaluates a function with a bounded receptive field on overlapping tiles, to bound its memory."""

from collections.abc import Callable, Sequence
from itertools import product

from torch import Tensor

from vs_vfi_kernels.dsl import ceil_div
from vs_vfi_models.ctxsyn.ops.sampling import SIZE_MULTIPLE
from vs_vfi_models.tensors import allocate_large_tensor

type TileFunction = Callable[..., Sequence[Tensor]]
"""Takes a `TileOrigin`, then a tile of each input. Inputs and outputs cover the same area, each at its own stride."""

type TileExtent = tuple[int, int]
"""A tile's (start, stop) along one axis, in pixels."""


def map_tiles(
    compute: TileFunction, size: tuple[int, int], tile_size: int, margin: int, inputs: Sequence[Tensor]
) -> Sequence[Tensor]:
    """Return the outputs of `compute`, assembled from tiles that are each extended by `margin` and cropped again.

    `size` is the (height, width) that `inputs` cover. It and `margin` are in pixels, and multiples of `SIZE_MULTIPLE`.
    """
    if max(size) <= tile_size:
        return compute((0, 0), *inputs)
    outputs: list[Tensor] = []
    for extents in product(*(_split_axis(length, tile_size) for length in size)):
        extended = [
            (max(start - margin, 0), min(stop + margin, length))
            for (start, stop), length in zip(extents, size, strict=True)
        ]
        (top, bottom), (left, right) = extended
        origin, extended_size = (top, left), (bottom - top, right - left)
        tiles = compute(origin, *(_crop_tile(tensor, size, extended) for tensor in inputs))
        outputs = outputs or [_allocate_output(tile, extended_size, size) for tile in tiles]
        interior = [(start - offset, stop - offset) for (start, stop), offset in zip(extents, origin, strict=True)]
        for output, tile in zip(outputs, tiles, strict=True):
            _crop_tile(output, size, extents).copy_(_crop_tile(tile, extended_size, interior))
    return outputs


def _split_axis(length: int, tile_size: int) -> list[TileExtent]:
    """Return extents of about equal length, which start at multiples of `SIZE_MULTIPLE`."""
    tile_count = ceil_div(length, tile_size)
    step = ceil_div(length, tile_count * SIZE_MULTIPLE) * SIZE_MULTIPLE
    return [(start, min(start + step, length)) for start in range(0, length, step)]


def _crop_tile(tensor: Tensor, size: tuple[int, int], extents: Sequence[TileExtent]) -> Tensor:
    """Return a view of `extents` in a tensor that covers `size` pixels at any stride."""
    for axis, length, (start, stop) in zip((-2, -1), size, extents, strict=True):
        count = tensor.shape[axis]
        tensor = tensor.narrow(axis, start * count // length, (stop - start) * count // length)
    return tensor


def _allocate_output(tile: Tensor, tile_size: tuple[int, int], size: tuple[int, int]) -> Tensor:
    """Allocate a tensor that covers `size` pixels, with the stride, dtype and memory format of `tile`."""
    height, width = tile.shape[-2] * size[0] // tile_size[0], tile.shape[-1] * size[1] // tile_size[1]
    if tile.stride(1) == 1:  # channels-last
        output = allocate_large_tensor((len(tile), height, width, tile.shape[1]), tile.dtype, tile.device)
        return output.permute(0, 3, 1, 2)
    return allocate_large_tensor((*tile.shape[:-2], height, width), tile.dtype, tile.device)
