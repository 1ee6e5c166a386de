"""Eight float32 values in one SIMD register, for kernels.

LLVM does not vectorise loops this short, so the vector type is spelt out with numba's extension API. Arithmetic works
between two `Lanes` and between `Lanes` and a number.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel.models import PrimitiveModel
from numba.extending import intrinsic, overload, register_model

from .compiled import Array, kernel

WIDTH = 8
Lanes: TypeAlias = Any

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INT = ir.IntType(32)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _instruction(result: Any, arity: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn `emit(context, builder, types, values)` into a function that kernels can call."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def typed(*kinds: Any) -> Any:
            return result(*kinds), lambda context, builder, call, values: emit(context, builder, call.args, values)

        typers = {1: lambda _, a: typed(a), 2: lambda _, a, b: typed(a, b), 3: lambda _, a, b, c: typed(a, b, c)}
        return cast(Callable[..., Any], intrinsic(typers[arity]))

    return define


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    assert kinds[0].dtype == types.float32
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    start = context.cast(builder, values[1], kinds[1], types.intp)
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    single = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), _INT(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INT, WIDTH)(None))


@_instruction(_LANES, 2)
def load(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """`load(array, start)`: `array[start : start + WIDTH]` of a flat float32 array."""
    return builder.load(_address(context, builder, kinds, values), align=4)


@_instruction(types.none, 3)
def store(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """`store(array, start, lanes)`: the reverse of `load`."""
    builder.store(values[2], _address(context, builder, kinds, values), align=4)
    return context.get_dummy_value()


@_instruction(_LANES, 1)
def spread(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """`spread(number)`: the number in every lane."""
    return _vector(context, builder, kinds[0], values[0])


@_instruction(_LANES, 1)
def lane_numbers(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """`lane_numbers(start)`: start, start + 1 and so on."""
    return builder.fadd(_vector(context, builder, kinds[0], values[0]), _VECTOR([float(n) for n in range(WIDTH)]))


@_instruction(types.float32, 1)
def total(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """`total(lanes)`: their sum."""
    signature = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
    add = cgutils.get_or_insert_function(builder.module, signature, f"llvm.vector.reduce.fadd.v{WIDTH}f32")
    return builder.call(add, [ir.FloatType()(-0.0), values[0]], fastmath=("reassoc",))


@_instruction(types.none, 2)
def _prefetch(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    pointer = ir.IntType(8).as_pointer()
    signature = ir.FunctionType(ir.VoidType(), [pointer, _INT, _INT, _INT])
    data = builder.bitcast(context.make_array(kinds[0])(context, builder, values[0]).data, pointer)
    prefetch = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(prefetch, [builder.gep(data, [values[1]]), _INT(0), _INT(3), _INT(1)])
    return context.get_dummy_value()


@kernel
def prefetch(array: Array, row: int) -> None:
    """Start to fetch `array[row]`, or its first half kilobyte, into the cache. A row out of range does no harm."""
    size = array.strides[0]
    for offset in range(0, min(size, 512) + 63, 64):
        _prefetch(array, row * size + min(offset, size - 1))


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    @_instruction(_LANES, 2)
    def apply(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
        return emit(builder, *(_vector(context, builder, *pair) for pair in zip(kinds, values, strict=True)))

    return apply


def _comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    """1 in the lanes where it holds, 0 elsewhere."""
    return lambda builder, left, right: builder.uitofp(builder.fcmp_ordered(symbol, left, right), _VECTOR)


def _overload(operation: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    apply = _binary(emit)

    @overload(operation, jit_options=cast(Any, {"forceinline": True, "_nrt": False}))
    def _(left: Any, right: Any) -> Any:
        def on_lanes(left: Any, right: Any) -> Any:
            return apply(left, right)

        return on_lanes if _LANES in (left, right) else None


_overload(operator.add, ir.IRBuilder.fadd)
_overload(operator.sub, ir.IRBuilder.fsub)
_overload(operator.mul, ir.IRBuilder.fmul)
_overload(operator.truediv, ir.IRBuilder.fdiv)
_overload(operator.lt, _comparison("<"))
_overload(operator.eq, _comparison("=="))
