"""SIMD vectors for Numba, in portable LLVM IR. LLVM does not vectorize plain loops over 8 pixels."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

F32, I16, I32 = ir.FloatType(), ir.IntType(16), ir.IntType(32)


class SimdType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int, element: Any = types.float32) -> None:
        self.count, self.element = count, element
        super().__init__(f"Simd{count}x{element}")


class _SimdModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, simd_type: SimdType) -> None:
        super().__init__(
            manager, simd_type, ir.VectorType(manager.lookup(simd_type.element).get_value_type(), simd_type.count)
        )


register_model(SimdType)(_SimdModel)


def shuffle(builder: Any, first: Any, second: Any, indices: Iterable[int]) -> Any:
    indices = list(indices)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(indices)), indices))


def concatenate(builder: Any, parts: Sequence[Any]) -> Any:
    """Concatenate a power-of-two number of equal vectors."""
    while len(parts) > 1:
        indices = range(2 * parts[0].type.count)
        parts = [shuffle(builder, low, high, indices) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, count)(None), scalar, I32(0))
    return shuffle(builder, single, single, [0] * count)


def call_intrinsic(builder: Any, name: str, result: Any, *args: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args, **flags)


def _get_simd_type(first: Any, second: Any) -> Any:
    return next((value_type for value_type in (first, second) if isinstance(value_type, SimdType)), None)


def _cast_operands(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> list[Any]:
    """Cast each argument to the return type, broadcasting scalars."""
    result = signature.return_type
    operands = []
    for value_type, value in zip(signature.args, args, strict=True):
        if value_type != result:
            value = context.cast(builder, value, value_type, getattr(result, "element", result))
            value = broadcast(builder, value, result.count) if isinstance(result, SimdType) else value
        operands.append(value)
    return operands


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        operands = _cast_operands(context, builder, signature, args)
        if signature.return_type.element == types.float32:
            return getattr(builder, f"f{instruction}")(*operands, flags=("contract",))
        return getattr(builder, instruction)(*operands)

    type_callable(symbol)(lambda _: lambda first, second: _get_simd_type(first, second))
    for operand_types in ((SimdType, SimdType), (SimdType, types.Number), (types.Number, SimdType)):
        lower_builtin(symbol, *operand_types)(lower)


for _name, _instruction in (("add", "add"), ("sub", "sub"), ("mul", "mul"), ("truediv", "div")):
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)


def _create_extremum(comparison: str) -> Any:
    """Compare and select, which is one instruction on x86. As with `fmin`, a NaN `first` returns `second`."""

    def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        first, second = _cast_operands(context, builder, signature, args)
        return builder.select(builder.fcmp_ordered(comparison, first, second), first, second)

    def resolve_type(_: Any, first: Any, second: Any) -> Any:
        return (_get_simd_type(first, second) or types.float32)(first, second), generate

    return intrinsic(resolve_type)


def _get_type_suffix(value: Any) -> str:
    return f"v{value.type.count}f32" if isinstance(value.type, ir.VectorType) else "f32"


def _absolute(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        if isinstance(value, types.Integer):
            return builder.select(builder.icmp_signed("<", args[0], args[0].type(0)), builder.neg(args[0]), args[0])
        return call_intrinsic(builder, f"llvm.fabs.{_get_type_suffix(args[0])}", args[0].type, args[0])

    return value(value), generate


def _dot(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        if first.element == types.float32:
            name = f"llvm.vector.reduce.fadd.v{first.count}f32"
            return call_intrinsic(builder, name, F32, F32(0), builder.fmul(*args), fastmath=("reassoc",))
        products = builder.mul(*(builder.sext(arg, ir.VectorType(I32, first.count)) for arg in args))
        # LLVM recognizes sums of adjacent products and selects pmaddwd.
        pairs = builder.add(*(shuffle(builder, products, products, range(parity, first.count, 2)) for parity in (0, 1)))
        return call_intrinsic(builder, f"llvm.vector.reduce.add.v{pairs.type.count}i32", I32, pairs)

    return (types.float32 if first.element == types.float32 else types.int32)(first, second), generate


def _floor_to_int(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        result = builder.fptosi(call_intrinsic(builder, "llvm.floor.f32", F32, args[0]), I32)
        # Out of range the conversion is poison, which would let LLVM remove the caller's clamp.
        frozen = ir.instructions.Instruction(builder.block, I32, "freeze", [result])
        builder._insert(frozen)
        return builder.sext(frozen, context.get_value_type(types.intp))

    return types.intp(types.float32), generate


def _count_trailing_zeros(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, args: builder.cttz(args[0], ir.IntType(1)(1))


INTRINSICS = {
    "count_trailing_zeros": intrinsic(_count_trailing_zeros),
    "minimum": _create_extremum("<"),
    "maximum": _create_extremum(">"),
    "absolute": intrinsic(_absolute),
    "dot": intrinsic(_dot),
    "floor_to_int": intrinsic(_floor_to_int),
}
