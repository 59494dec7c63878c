"""Sixteen single-precision numbers at a time, for compiled code.

Lanes take + - * / and comparisons, with each other or with plain numbers, and flags take & and |. LLVM maps them onto
whatever vector instructions there are. Every operation is exactly rounded, so all processors give the same result.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array

SIMD_WIDTH = 16
SimdVector = Any  # they exist only inside compiled code

_INDEX = ir.IntType(32)
_FLOATS, _INDICES = ir.VectorType(ir.FloatType(), SIMD_WIDTH), ir.VectorType(_INDEX, SIMD_WIDTH)


class _Vector(types.Type):
    pass


_lanes, _flags = _Vector("lanes"), _Vector("flags")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _lanes else ir.VectorType(ir.IntType(1), SIMD_WIDTH))


def _define(function: Any, arity: int, returns: Any, emit: Callable[..., Any]) -> Any:
    """Teach Numba a function of lanes. `emit` takes LLVM's builder and the operands; a plain number fills all lanes."""

    def generic(_: Any, kinds: Any, __: Any) -> Any:
        is_ours = function.__module__ == __name__ or any(isinstance(kind, _Vector) for kind in kinds)
        return returns(*map(types.unliteral, kinds)) if is_ours else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def broadcast(value: Any, kind: Any) -> Any:
            first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), _INDEX(0))
            return builder.shuffle_vector(first, first, _INDICES(None))

        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(value if isinstance(kind, _Vector) else broadcast(value, kind) for value, kind in pairs))

    infer_global(function, types.Function(type("Template", (AbstractTemplate,), {"key": function, "generic": generic})))
    for kinds in product((_Vector, types.Number), repeat=arity):
        if _Vector in kinds or function.__module__ == __name__:
            lower_builtin(function, *kinds)(lower)
    return function


def _new(arity: int, emit: Callable[..., Any], returns: Any = _lanes) -> Any:
    return _define(lambda *_: None, arity, returns, emit)


def _call(builder: Any, name: str, returns: Any, operands: Any) -> Any:
    kind = ir.FunctionType(returns, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{SIMD_WIDTH}f32"), operands)


def _llvm(name: str, returns: Any = _FLOATS) -> Callable[..., Any]:
    return lambda builder, *operands: _call(builder, name, returns, operands)


def _packed(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(SIMD_WIDTH)), ir.IntType(64))


def _squeezed(builder: Any, lanes: Any, flags: Any) -> Any:
    """In a register: AMD's Zen 4 is many times slower at doing it on the way to memory."""
    return _call(builder, "experimental.vector.compress", _FLOATS, [lanes, flags, _FLOATS(ir.Undefined)])


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


_define(operator.add, 2, _lanes, ir.IRBuilder.fadd)
_define(operator.sub, 2, _lanes, ir.IRBuilder.fsub)
_define(operator.mul, 2, _lanes, ir.IRBuilder.fmul)
_define(operator.truediv, 2, _lanes, ir.IRBuilder.fdiv)
_define(operator.lt, 2, _flags, _comparison("<"))
_define(operator.le, 2, _flags, _comparison("<="))
_define(operator.gt, 2, _flags, _comparison(">"))
_define(operator.ge, 2, _flags, _comparison(">="))
_define(operator.and_, 2, _flags, ir.IRBuilder.and_)
_define(operator.or_, 2, _flags, ir.IRBuilder.or_)

broadcast = _new(1, lambda _, number: number)
fma = _new(3, _llvm("fma"))  # a * b + c
absolute, floor, root = _new(1, _llvm("fabs")), _new(1, _llvm("floor")), _new(1, _llvm("sqrt"))
where = _new(3, ir.IRBuilder.select)
minimum = _new(2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))  # b, if either is NaN
maximum = _new(2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
squeeze = _new(2, _squeezed)  # the flagged lanes side by side; the rest hold anything
smallest = _new(1, _llvm("vector.reduce.fmin", ir.FloatType()), types.float32)
bits = _new(1, _packed, types.int64)  # of flags, with the first lane's lowest
count_of = _new(1, lambda builder, flags: builder.ctpop(_packed(builder, flags)), types.int64)


def _address(context: Any, builder: Any, signature: Any, values: Any, pointee: Any) -> Any:
    (kind, index_kind, *_), (array, index, *_) = signature.args, values
    parts = zip(cgutils.unpack_tuple(builder, index), index_kind, strict=True)
    indices = [context.cast(builder, part, part_kind, types.intp) for part, part_kind in parts]
    pointer = cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, array), indices
    )
    return builder.bitcast(pointer, pointee.as_pointer())


def _fits(array: Any, *dtypes: Any) -> bool:
    return array.layout == "C" and array.dtype in dtypes


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The sixteen numbers from this index (a tuple) on. Nothing checks that the array is that long."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, _FLOATS), typ=_FLOATS, align=4)

    return (_lanes(array, index), lower) if _fits(array, types.float32) else None


@intrinsic
def save(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`, into an array of float32, or of uint32 for lanes that hold indices."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = values[2] if array.dtype == types.float32 else builder.fptosi(values[2], _INDICES)
        builder.store(value, _address(context, builder, signature, values, value.type), align=4)

    return (types.void(array, index, lanes), lower) if _fits(array, types.float32, types.uint32) else None


@intrinsic
def gather(_: Any, array: Any, index: Any, offsets: Any) -> Any:
    """For each lane, the number that lies so many places after this index."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _address(context, builder, signature, values, ir.FloatType())
        places, lanes = builder.fptosi(values[2], _INDICES), _FLOATS(None)
        for lane in map(_INDEX, range(SIMD_WIDTH)):
            number = builder.load(builder.gep(first, [builder.extract_element(places, lane)]))
            lanes = builder.insert_element(lanes, number, lane)
        return lanes

    return (_lanes(array, index, offsets), lower) if _fits(array, types.float32) else None


@compiled
def aligned(rows: int, columns: int) -> Array:
    """Empty, with each row made up to whole lanes and starting on a cache line, where it loads twice as fast."""
    width = -(-columns // SIMD_WIDTH) * SIMD_WIDTH
    flat = np.empty(rows * width + SIMD_WIDTH, np.float32)
    first = -np.int64(flat.ctypes.data // 4) % SIMD_WIDTH
    return flat[first : first + rows * width].reshape(rows, width)
