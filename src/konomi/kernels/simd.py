"""Sixteen float32 lanes as one value, for kernels whose inner loops are too short for the compiler to vectorise well.

LLVM lowers the type to whatever registers the processor has. Lanes are loaded from rows of C-ordered 2-D arrays,
one cache line at a time.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.extending import intrinsic, lower_builtin, register_model, type_callable

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def padded(array: np.ndarray) -> np.ndarray:
    """A float32 copy that starts on a cache line, its rows filled with zeros to a whole number of lanes."""
    rows, width = len(array), -(-array.shape[1] // LANES) * LANES
    memory = np.zeros(rows * width + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    copy = memory[start : start + rows * width].reshape(rows, width)
    copy[:, : array.shape[1]] = array
    return copy


class _Lanes(types.Type):
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(operations: list[Any], instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])

    for operation in operations:
        type_callable(operation)(lambda context: lambda a, b: _lanes if a == b == _lanes else None)
        lower_builtin(operation, _lanes, _lanes)(lower)


_define([operator.add, operator.iadd], "fadd")
_define([operator.sub, operator.isub], "fsub")
_define([operator.mul], "fmul")


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: int = LANES) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    place = [context.cast(builder, args[at + 1], signature.args[at + 1], types.intp) for at in range(kind.ndim)]
    if context.enable_boundscheck:
        last = builder.add(place[-1], place[-1].type(lanes - 1))
        cgutils.get_item_pointer(context, builder, kind, array, [*place[:-1], last], boundscheck=True)
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, array, place), _VECTOR.as_pointer())


def _is_matrix(array: Any) -> bool:
    return array.dtype == types.float32 and array.ndim == 2 and array.layout == "C"


@_intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (_lanes(array, row, column), lower) if _is_matrix(array) else None


@_intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args), align=4)

    return (types.void(array, row, column, value), lower) if _is_matrix(array) else None


@_intrinsic
def prefetch(typing: Any, array: Any, row: Any, column: Any = None) -> Any:
    """Ask for the cache line that holds this cell of a vector or a matrix."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args, 1), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, _INT(0), _INT(3), _INT(1)])  # to read, into every cache level, as data

    return types.void(array, row, column or types.none), lower


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, LANES), order))


@_intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = context.cast(builder, args[0], signature.args[0], types.float32)
        return _shuffled(builder, builder.insert_element(ir.Constant(_VECTOR, None), number, _INT(0)), [0] * LANES)

    return _lanes(value), lower


@_intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        for step in (8, 4, 2, 1):
            vector = builder.fadd(vector, _shuffled(builder, vector, [lane ^ step for lane in range(LANES)]))
        return builder.extract_element(vector, _INT(0))

    return types.float32(value), lower


@_intrinsic
def masked(typing: Any, bits: Any, value: Any, bar: Any, mask: Any) -> Any:
    """The lanes of `bits`, each without the bits that the uint32 `mask` lacks if its `value` is above its `bar`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole, above = ir.VectorType(_INT, LANES), builder.fcmp_ordered(">", args[1], args[2])
        masks = _shuffled(builder, builder.insert_element(ir.Constant(whole, None), args[3], _INT(0)), [0] * LANES)
        before = builder.bitcast(args[0], whole)
        return builder.bitcast(builder.select(above, builder.and_(before, masks), before), _VECTOR)

    return (_lanes(bits, value, bar, mask), lower) if mask == types.uint32 else None


@_intrinsic
def reaches(typing: Any, value: Any, bar: Any) -> Any:
    """Whether any lane of `value` is at least its lane of `bar`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *args), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(value, bar), lower
