"""Defines numba types for *lanes*: 16 or 48 floats that are computed as one SIMD value.

They work on any processor, whatever the width of its vectors. They are needed because LLVM
vectorises plain loops only when they are long, and a half-second step has just 34 frames.

Lanes support `abs`, `max`, and + - * / <. The left operand must be lanes, and the right operand is
lanes or one float32. A comparison gives 1 or 0 in each lane. Arrays must be contiguous, and their
bounds are checked only with NUMBA_BOUNDSCHECK=1.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import do_boundscheck, get_or_insert_function, pack_array, unpack_tuple
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
ROW = 3 * LANES  # room for all the frames of a step
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class Lanes(types.Type):  # type: ignore[misc]
    """The numba type of `width` float32 values that are held in LLVM vectors of 16."""

    def __init__(self, width: int) -> None:
        super().__init__(f"lanes{width}")
        self.vectors = width // LANES


register_model(Lanes)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.ArrayType(_VECTOR, kind.vectors))
)


def _pointers(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: int) -> list[Any]:
    """Emit code for pointers to `count` consecutive vectors, from flat index `at` of an array."""
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for index in (at, builder.add(at, at.type(count * LANES - 1))):
            do_boundscheck(context, builder, index, array.nitems)
    start = builder.bitcast(builder.gep(array.data, [at]), _VECTOR.as_pointer())
    return [builder.gep(start, [at.type(i)]) for i in range(count)]


def _make_loader(kind: Lanes) -> Any:
    """Return an intrinsic that loads a SIMD value of the type `kind` from an array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, at = arguments
        pointers = _pointers(context, builder, signature.args[0], array, at, kind.vectors)
        return pack_array(builder, [builder.load(pointer, align=4) for pointer in pointers])

    return intrinsic(lambda _, array, at: (kind(array, types.int64), build))


# load(array, at) returns 16 lanes and load_row(array, at) 48, from a flat index into the array.
load, load_row = _make_loader(Lanes(LANES)), _make_loader(Lanes(ROW))


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Store a SIMD value in a contiguous array, starting at the flat index `at`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, at, vectors = arguments
        pointers = _pointers(context, builder, array, data, at, lanes.vectors)
        for vector, pointer in zip(unpack_tuple(builder, vectors), pointers, strict=True):
            builder.store(vector, pointer, align=4)

    return types.void(array, types.int64, lanes), build


@intrinsic  # type: ignore[untyped-decorator]
def load_columns(_: Any, array: Any, at: Any, hop: Any, rows: Any) -> Any:
    """Load a 16 × 16 block of an array, and return its columns as a tuple of SIMD values.

    The block's rows start at flat index `at`, and are `hop` apart. If `rows` is less than 16, the
    last row is repeated.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, at, hop, rows = arguments
        vectors = []
        for row in map(at.type, range(1, LANES + 1)):
            (pointer,) = _pointers(context, builder, array, data, at, 1)
            vectors.append(builder.load(pointer, align=4))
            at = builder.select(builder.icmp_signed("<", row, rows), builder.add(at, hop), at)
        zipped = [i // 2 + i % 2 * LANES for i in range(2 * LANES)]
        for _ in range(LANES.bit_length() - 1):  # four perfect shuffles transpose 16 vectors
            vectors = [
                builder.shuffle_vector(a, b, _INDICES(half))
                for a, b in zip(vectors, vectors[LANES // 2 :], strict=False)
                for half in (zipped[:LANES], zipped[LANES:])
            ]
        return pack_array(builder, [pack_array(builder, [vector]) for vector in vectors])

    return types.UniTuple(Lanes(LANES), LANES)(array, *[types.int64] * 3), build


@intrinsic  # type: ignore[untyped-decorator]
def sum_first(_: Any, lanes: Any, count: Any) -> Any:
    """Return the sum of a SIMD value's first `count` floats. The rest are ignored, even if NaN."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limit, total = _broadcast(builder, arguments[1]), _VECTOR(None)
        for i, vector in enumerate(unpack_tuple(builder, arguments[0])):
            kept = builder.icmp_signed("<", _INDICES([*range(i * LANES, (i + 1) * LANES)]), limit)
            total = builder.select(kept, builder.fadd(total, vector), total)
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        add_up = get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32"
        )
        return builder.call(add_up, [ir.FloatType()(0), total], fastmath=["reassoc", "nsz"])

    return types.float32(lanes, types.int32), build


def _broadcast(builder: Any, value: Any) -> Any:
    """Emit code for a vector that holds `value` in every element."""
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _define(operation: Any, combine: Callable[[Any, Any, Any], Any]) -> None:
    """Make a binary operation work on SIMD values. `combine` emits its code for two vectors."""

    @intrinsic  # type: ignore[untyped-decorator]
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            first, second = arguments
            if right != left:
                second = pack_array(builder, [_broadcast(builder, second)] * left.vectors)
            pairs = zip(unpack_tuple(builder, first), unpack_tuple(builder, second), strict=True)
            return pack_array(builder, [combine(builder, a, b) for a, b in pairs])

        return left(left, right), build

    @overload(operation, strict=False)  # type: ignore[untyped-decorator]
    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, Lanes) and right in (left, types.float32):
            return lambda left, right: apply(left, right)
        return None


@overload(abs, strict=False)  # type: ignore[untyped-decorator]
def _magnitudes(lanes: Any) -> Any:
    return (lambda lanes: max(lanes, lanes * np.float32(-1))) if isinstance(lanes, Lanes) else None


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.lt, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), _VECTOR))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
