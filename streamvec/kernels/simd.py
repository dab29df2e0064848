"""Explicit vector arithmetic for kernels.

A value is one vector of WIDTH floats, or LANES of them. Both take + - * / and broadcast as in NumPy, with each other
and with numbers. All of it unrolls into registers. No load or store checks its bounds.
"""

import operator
import os
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from streamvec.kernels import LANES
from streamvec.kernels.compiler import inline

Vector = Any

_HOST_FEATURES = "" if os.environ.get("NUMBA_CPU_NAME") == "generic" else binding.get_host_cpu_features().flatten()
WIDTH = 16 if "+avx512f" in os.environ.get("NUMBA_CPU_FEATURES", _HOST_FEATURES) else 8

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_REGISTER = ir.VectorType(_FLOAT, WIDTH)
_FUSE = ("contract",)  # lets a product and a sum become one instruction, where the CPU has it


class _Vectors(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vectors({count}x{WIDTH})")


@register_model(_Vectors)
class _VectorsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vectors) -> None:
        super().__init__(manager, kind, ir.ArrayType(_REGISTER, kind.count))


_ONE, _MANY = _Vectors(1), _Vectors(LANES)


class _Emitter:
    """An intrinsic's arguments as LLVM values."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.kinds, self.values = context, builder, signature.args, values

    def registers(self, position: int, count: int) -> list[Any]:
        kind, value = self.kinds[position], self.values[position]
        if isinstance(kind, _Vectors):
            return [self.builder.extract_value(value, lane % kind.count) for lane in range(count)]
        return [self.splat(self.context.cast(self.builder, value, kind, types.float32))] * count

    def splat(self, number: Any) -> Any:
        first = self.builder.insert_element(_REGISTER(ir.Undefined), number, _INT(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_INT, WIDTH)([0] * WIDTH))

    def pointer(self, *indices: Any) -> Any:
        """To an item of the array that is the first argument."""
        array = self.context.make_array(self.kinds[0])(self.context, self.builder, self.values[0])
        indices = tuple(ir.IntType(64)(index) if isinstance(index, int) else index for index in indices)
        return cgutils.get_item_pointer(self.context, self.builder, self.kinds[0], array, indices)

    def vector_pointers(self) -> list[Any]:
        """To the column that is the second argument: in a row, or in each of a matrix's first LANES rows."""
        column = self.context.cast(self.builder, self.values[1], self.kinds[1], types.intp)
        rows = [()] if self.kinds[0].ndim == 1 else [(lane,) for lane in range(LANES)]
        return [self.builder.bitcast(self.pointer(*row, column), _REGISTER.as_pointer()) for row in rows]

    def call(self, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments, **options)


def _emits(signature: Any, emit: Callable[[_Emitter], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = emit(_Emitter(context, builder, signature, values))
        if signature.return_type is types.none:
            return context.get_dummy_value()
        return cgutils.pack_array(builder, result) if isinstance(result, list) else result

    return signature, generate


def _elementwise(apply: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def function(typing: Any, a: Any, b: Any) -> Any:
        kind = _MANY if _MANY in (a, b) else _ONE

        def emit(e: _Emitter) -> Any:
            pairs = zip(e.registers(0, kind.count), e.registers(1, kind.count), strict=True)
            return [apply(e.builder, x, y) for x, y in pairs]

        return _emits(kind(a, b), emit)

    return function


def _define_operator(instruction: str, *operators: Any) -> None:
    function = _elementwise(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=_FUSE))

    def implement(a: Any, b: Any) -> Any:
        return (lambda a, b: function(a, b)) if isinstance(a, _Vectors) or isinstance(b, _Vectors) else None

    for each in operators:
        overload(each, strict=False, jit_options={"forceinline": True})(implement)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)

# Each returns its second argument when either is NaN.
maximum = _elementwise(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
minimum = _elementwise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """A vector filled with a number."""
    return _emits(_ONE(number), lambda e: e.registers(0, 1))


@intrinsic
def zero_lanes(typing: Any) -> Any:
    return _emits(_MANY(), lambda e: [_REGISTER(None)] * LANES)


@intrinsic
def splat_lanes(typing: Any, row: Any) -> Any:
    """LANES vectors, each filled with its lane's item of `row`."""
    return _emits(_MANY(row), lambda e: [e.splat(e.builder.load(e.pointer(lane))) for lane in range(LANES)])


@intrinsic
def load(typing: Any, array: Any, column: Any) -> Any:
    """array[..., column : column + WIDTH]: one vector from a row, or LANES from a matrix."""
    kind = _ONE if array.ndim == 1 else _MANY
    return _emits(kind(array, column), lambda e: [e.builder.load(at, align=4) for at in e.vector_pointers()])


@intrinsic
def store(typing: Any, array: Any, column: Any, value: Any) -> Any:
    """array[..., column : column + WIDTH] = value."""

    def emit(e: _Emitter) -> None:
        pointers = e.vector_pointers()
        for pointer, register in zip(pointers, e.registers(2, len(pointers)), strict=True):
            e.builder.store(register, pointer, align=4)

    return _emits(types.none(array, column, value), emit)


def _add_across(e: _Emitter, register: Any) -> Any:
    return e.call(f"llvm.vector.reduce.fadd.v{WIDTH}f32", _FLOAT, _FLOAT(-0.0), register, fastmath=("reassoc",))


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of one vector's floats."""
    return _emits(types.float32(vector), lambda e: _add_across(e, e.registers(0, 1)[0]))


@intrinsic
def store_totals(typing: Any, row: Any, lanes: Any) -> Any:
    """row[lane] = the sum of that lane's floats."""

    def emit(e: _Emitter) -> None:
        for lane, register in enumerate(e.registers(1, LANES)):
            e.builder.store(_add_across(e, register), e.pointer(lane))

    return _emits(types.none(row, lanes), emit)


@intrinsic
def add_lanes(typing: Any, lanes: Any) -> Any:
    """One vector, the sum of all lanes."""
    return _emits(
        _ONE(lanes), lambda e: [reduce(lambda x, y: e.builder.fadd(x, y, flags=_FUSE), e.registers(0, LANES))]
    )


@intrinsic
def prefetch(typing: Any, row: Any, column: Any) -> Any:
    """Start fetching the cache line of row[column], to be written."""

    def emit(e: _Emitter) -> None:
        address = e.builder.bitcast(e.vector_pointers()[0], cgutils.voidptr_t)
        e.call("llvm.prefetch.p0", ir.VoidType(), address, _INT(1), _INT(3), _INT(1))

    return _emits(types.none(row, column), emit)


@inline
def _exp_negative(x: Vector) -> Vector:
    """exp(-x) for x ≥ 0, as a short series for exp(-x / 64) squared six times."""
    y = minimum(20.0, x) * (-1 / 64)
    power = 1.0 + y * (1.0 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24))))
    for _ in range(6):
        power *= power
    return power


@inline
def logistic(x: Vector) -> tuple[Vector, Vector]:
    """σ(x) and log(1 + exp(x)), each to about 1e-5."""
    above, below = maximum(0.0, x), maximum(0.0, 0.0 - x)
    numerator = _exp_negative(below)
    denominator = numerator + _exp_negative(above)  # 1 + exp(-|x|)
    z = (denominator - 1.0) / (denominator + 1.0)  # log(d) = 2 artanh((d - 1) / (d + 1))
    square = z * z
    return numerator / denominator, above + z * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
