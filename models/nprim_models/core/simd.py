"""SIMD vectors of sixteen single-precision numbers, for compiled code.

Vectors take + - * / and comparisons, with each other or with plain numbers. A comparison gives a mask, and masks take &
and |. LLVM maps these onto whatever vector instructions the processor has. Every operation is exactly rounded, so all
processors give the same result. `examples/studies/simd_speed.py` times their users against plain Numba.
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

SIMD_WIDTH = 16  # float32 numbers: one AVX-512 register, and one cache line
SimdVector = Any  # they exist only inside compiled code

_INDEX = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_INDICES = ir.VectorType(_INDEX, SIMD_WIDTH)


class _Vector(types.Type):
    pass


_FLOAT_VECTOR = _Vector("float_vector")
_MASK = _Vector("mask")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _FLOAT_VECTOR else ir.VectorType(ir.IntType(1), SIMD_WIDTH))


def _define(function: Any, arity: int, returns: Any, emit: Callable[..., Any]) -> Any:
    """Teach Numba a function of vectors. `emit` takes LLVM's builder and the operands, with numbers broadcast."""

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


def _new(arity: int, emit: Callable[..., Any], returns: Any = _FLOAT_VECTOR) -> Any:
    return _define(lambda *_: None, arity, returns, emit)


def _call(builder: Any, name: str, returns: Any, operands: Any) -> Any:
    kind = ir.FunctionType(returns, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{SIMD_WIDTH}f32"), operands)


def _llvm(name: str, returns: Any = _FLOATS) -> Callable[..., Any]:
    return lambda builder, *operands: _call(builder, name, returns, operands)


def _packed(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(SIMD_WIDTH)), ir.IntType(64))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


_define(operator.add, 2, _FLOAT_VECTOR, ir.IRBuilder.fadd)
_define(operator.sub, 2, _FLOAT_VECTOR, ir.IRBuilder.fsub)
_define(operator.mul, 2, _FLOAT_VECTOR, ir.IRBuilder.fmul)
_define(operator.truediv, 2, _FLOAT_VECTOR, ir.IRBuilder.fdiv)
_define(operator.lt, 2, _MASK, _comparison("<"))
_define(operator.le, 2, _MASK, _comparison("<="))
_define(operator.gt, 2, _MASK, _comparison(">"))
_define(operator.ge, 2, _MASK, _comparison(">="))
_define(operator.and_, 2, _MASK, ir.IRBuilder.and_)
_define(operator.or_, 2, _MASK, ir.IRBuilder.or_)

broadcast = _new(1, lambda _, number: number)
fma = _new(3, _llvm("fma"))  # a * b + c
absolute, floor, root = _new(1, _llvm("fabs")), _new(1, _llvm("floor")), _new(1, _llvm("sqrt"))
where = _new(3, ir.IRBuilder.select)
minimum = _new(2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))  # b, if either is NaN
maximum = _new(2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smallest = _new(1, _llvm("vector.reduce.fmin", ir.FloatType()), types.float32)
bits = _new(1, _packed, types.int64)  # a mask as an integer, with its first element as the lowest bit
count_of = _new(1, lambda builder, mask: builder.ctpop(_packed(builder, mask)), types.int64)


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
    """Read sixteen numbers, starting at this index (a tuple). Nothing checks that the array is that long."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, _FLOATS), typ=_FLOATS, align=4)

    return (_FLOAT_VECTOR(array, index), lower) if _fits(array, types.float32) else None


@intrinsic
def save(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector into an array of float32, or of uint32 if it holds indices. It is the reverse of `load`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = values[2] if array.dtype == types.float32 else builder.fptosi(values[2], _INDICES)
        builder.store(value, _address(context, builder, signature, values, value.type), align=4)

    return (types.void(array, index, vector), lower) if _fits(array, types.float32, types.uint32) else None


@intrinsic
def gather(_: Any, array: Any, index: Any, offsets: Any) -> Any:
    """Read, for each element of `offsets`, the number that lies so many places after this index."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _address(context, builder, signature, values, ir.FloatType())
        places, vector = builder.fptosi(values[2], _INDICES), _FLOATS(None)
        for lane in map(_INDEX, range(SIMD_WIDTH)):
            number = builder.load(builder.gep(first, [builder.extract_element(places, lane)]))
            vector = builder.insert_element(vector, number, lane)
        return vector

    return (_FLOAT_VECTOR(array, index, offsets), lower) if _fits(array, types.float32) else None


@compiled
def aligned(rows: int, columns: int) -> Array:
    """Return an empty float32 array whose rows are padded to whole vectors and start on a cache line."""
    width = -(-columns // SIMD_WIDTH) * SIMD_WIDTH
    flat = np.empty(rows * width + SIMD_WIDTH, np.float32)
    first = -np.int64(flat.ctypes.data // 4) % SIMD_WIDTH
    return flat[first : first + rows * width].reshape(rows, width)
