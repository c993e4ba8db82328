"""The CPU's SIMD versions of the DSL intrinsics that load and store pixels. None of them checks bounds."""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from vs_vfi_kernels.backends.simd import F32, I16, I32, SimdType, broadcast, call_intrinsic, concatenate, shuffle
from vs_vfi_kernels.dsl import PATCH_SIZE


class _ArrayPointer:
    """The address of an array element. `args` starts with the array and one index for each of its axes."""

    def __init__(self, context: Any, builder: Any, arg_types: Sequence[Any], args: Sequence[Any]) -> None:
        self.builder = builder
        array = context.make_array(arg_types[0])(context, builder, args[0])
        indices = [context.cast(builder, args[i], arg_types[i], types.intp) for i in range(1, arg_types[0].ndim + 1)]
        self.start = cgutils.get_item_pointer(context, builder, arg_types[0], array, indices)
        self.strides = cgutils.unpack_tuple(builder, array.strides)
        self.element_type = context.get_data_type(arg_types[0].dtype)

    def get_address(self, count: int, row: int, plane: int = 0) -> Any:
        builder, size = self.builder, self.strides[0].type
        offset = builder.add(builder.mul(self.strides[-2], size(row)), builder.mul(self.strides[0], size(plane)))
        address = builder.gep(builder.bitcast(self.start, ir.IntType(8).as_pointer()), [offset])
        return builder.bitcast(address, ir.VectorType(self.element_type, count).as_pointer())

    def load_rows(self, count: int, rows: Sequence[int], planes: int = 1) -> Any:
        """Load `count` samples from each plane of each of `rows`, as one vector."""
        vector_type = ir.VectorType(self.element_type, count)
        pointers = [self.get_address(count, row, plane) for row in rows for plane in range(planes)]
        return concatenate(self.builder, [self.builder.load(pointer, align=1, typ=vector_type) for pointer in pointers])

    def load_floats(self, count: int, rows: Sequence[int], planes: int = 1) -> Any:
        raw = self.load_rows(count, rows, planes)
        return raw if self.element_type == F32 else self.builder.uitofp(raw, ir.VectorType(F32, raw.type.count))


def _prefetch_below(pointer: _ArrayPointer, rows: int, height: int, planes: int, column: Any) -> None:
    """Prefetch one row for the next row of tiles. The hardware prefetcher misses this access pattern."""
    builder = pointer.builder
    row_offset = builder.and_(builder.lshr(column, column.type(3)), column.type(height - 1))
    for plane in range(planes):
        start = builder.bitcast(pointer.get_address(1, rows, plane), ir.IntType(8).as_pointer())
        address = builder.gep(start, [builder.mul(pointer.strides[-2], row_offset)])
        call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))


def _load_patch(_: Any, plane: Any, y: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        samples = _ArrayPointer(context, builder, signature.args, args).load_rows(PATCH_SIZE, range(PATCH_SIZE))
        return builder.zext(samples, ir.VectorType(I16, PATCH_SIZE * PATCH_SIZE))

    return SimdType(PATCH_SIZE * PATCH_SIZE, types.int16)(plane, y, x), generate


def _compute_sad(_: Any, first: Any, first_y: Any, first_x: Any, second: Any, second_y: Any, second_x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        # LLVM recognizes this pattern and selects psadbw or uabd.
        wide = ir.VectorType(I32, PATCH_SIZE * PATCH_SIZE)
        pointers = (_ArrayPointer(context, builder, signature.args[i:], args[i:]) for i in (0, 3))
        p, q = (builder.zext(pointer.load_rows(PATCH_SIZE, range(PATCH_SIZE)), wide) for pointer in pointers)
        differences = call_intrinsic(builder, f"llvm.abs.v{wide.count}i32", wide, builder.sub(p, q), ir.IntType(1)(1))
        return call_intrinsic(builder, f"llvm.vector.reduce.add.v{wide.count}i32", I32, differences)

    return types.int32(first, first_y, first_x, second, second_y, second_x), generate


PATCH_INTRINSICS = {
    "PATCH_STEP": PATCH_SIZE,
    "load_patch": intrinsic(_load_patch),
    "compute_sad": intrinsic(_compute_sad),
}


def _load_taps(context: Any, builder: Any, table_type: Any, table: Any, blur: Any, phase: Any) -> list[Any]:
    """Load the four weights `table[blur, phase]` as scalars."""
    array = context.make_array(table_type)(context, builder, table)
    pointers = (
        cgutils.get_item_pointer(context, builder, table_type, array, [blur, phase, phase.type(k)]) for k in range(4)
    )
    return [builder.load(pointer) for pointer in pointers]


def _compute_weighted_sum(builder: Any, vectors: Sequence[Any], weights: Sequence[Any]) -> Any:
    flags = ("contract",)
    terms = [
        builder.fmul(vector, broadcast(builder, weight, vector.type.count), flags=flags)
        for vector, weight in zip(vectors, weights, strict=True)
    ]
    return reduce(lambda p, q: builder.fadd(p, q, flags=flags), terms)


@cache
def create_tile_intrinsics(planes: int, height: int, width: int) -> dict[str, Any]:
    """Return the intrinsics for one tile shape: powers of two, with `width` at most 8.

    Lanes are ordered by row, then plane, then column.
    """
    tile_type = SimdType(height * planes * width)
    read_width = 1 << (width + 2).bit_length()

    def create_coordinate_intrinsic(offsets: Sequence[int]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
            start = broadcast(builder, builder.sitofp(args[0], F32), tile_type.count)
            return builder.fadd(start, start.type([float(offset) for offset in offsets]))

        return intrinsic(lambda _, start: (tile_type(types.intp), generate))

    def load_tile(_: Any, stack: Any, plane: Any, y: Any, x: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
            return _ArrayPointer(context, builder, signature.args, args).load_floats(width, range(height), planes)

        return tile_type(stack, plane, y, x), generate

    def load_filtered_tile(
        _: Any, stack: Any, plane: Any, y: Any, x: Any, taps: Any, blur: Any, phase_x: Any, phase_y: Any
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
            weights_x, weights_y = (
                _load_taps(context, builder, signature.args[4], args[4], args[5], phase) for phase in args[6:]
            )
            # Filter vertically first, so that each sample is loaded and converted once. The horizontal pass shuffles.
            pointer = _ArrayPointer(context, builder, signature.args, args)
            _prefetch_below(pointer, height + 3, height, planes, args[3])
            rows = [pointer.load_floats(read_width, [row], planes) for row in range(height + 3)]
            rows = [_compute_weighted_sum(builder, rows[row : row + 4], weights_y) for row in range(height)]
            starts = [segment * read_width + column for segment in range(2 * planes) for column in range(width)]
            pairs = [
                _compute_weighted_sum(
                    builder, [shuffle(builder, p, q, [start + k for start in starts]) for k in range(4)], weights_x
                )
                for p, q in zip(rows[::2], rows[1::2], strict=True)
            ]
            return concatenate(builder, pairs)

        return tile_type(stack, plane, y, x, taps, types.intp, types.intp, types.intp), generate

    def store_tile(_: Any, stack: Any, plane: Any, y: Any, x: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
            pointer, samples = _ArrayPointer(context, builder, signature.args, args), args[4]
            _prefetch_below(pointer, height, height, planes, args[3])
            if pointer.element_type != F32:
                samples = builder.fptosi(samples, ir.VectorType(I32, tile_type.count))
                samples = builder.trunc(samples, ir.VectorType(pointer.element_type, tile_type.count))
            for segment in range(height * planes):
                part = shuffle(builder, samples, samples, range(segment * width, (segment + 1) * width))
                builder.store(part, pointer.get_address(width, *divmod(segment, planes)), align=1)
            return context.get_dummy_value()

        return types.void(stack, plane, y, x, value), generate

    return {
        "get_tile_columns": create_coordinate_intrinsic([lane % width for lane in range(tile_type.count)]),
        "get_tile_rows": create_coordinate_intrinsic([lane // (planes * width) for lane in range(tile_type.count)]),
        "load_tile": intrinsic(load_tile),
        "load_filtered_tile": intrinsic(load_filtered_tile),
        "store_tile": intrinsic(store_tile),
    }
