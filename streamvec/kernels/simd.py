"""Explicit vector arithmetic for kernels.

A value is one or more registers of WIDTH floats: a cache line, a tile of several lines, or one for each of some lanes.
All take + - * / and broadcast as in NumPy, with each other and with numbers, and unroll into plain vector instructions.
Arrays are one-dimensional, unless they are called a matrix. No load or store checks its bounds.
"""

import operator
import os
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from streamvec.kernels import ALIGNMENT, LANES
from streamvec.kernels.compiler import inline

Vector = Any

_HOST_FEATURES = "" if os.environ.get("NUMBA_CPU_NAME") == "generic" else binding.get_host_cpu_features().flatten()
WIDTH = 16 if "+avx512f" in os.environ.get("NUMBA_CPU_FEATURES", _HOST_FEATURES) else 8

# As much as stays in registers. AVX-512 has 32 of them. AVX2 has 16 of half the width, as NEON's 32 make in pairs.
TILE = 6 * WIDTH  # floats of a row, in a running sum
TILE_LANES = WIDTH // 2  # lanes, in dot products with two rows

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_REGISTER = ir.VectorType(_FLOAT, WIDTH)
_FUSE = ("contract",)  # lets a product and a sum become one instruction, where the CPU has it


class _Vectors(types.Type):
    def __init__(self, count: int, by_lane: bool = False) -> None:
        self.count, self.by_lane = count, by_lane
        super().__init__(f"Vectors({count}x{WIDTH}, {by_lane=})")


@register_model(_Vectors)
class _VectorsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vectors) -> None:
        super().__init__(manager, kind, ir.ArrayType(_REGISTER, kind.count))


_ONE, _LINE, _TILE = _Vectors(1), _Vectors(ALIGNMENT // WIDTH), _Vectors(TILE // WIDTH)
_LANES, _TILE_LANES = _Vectors(LANES, by_lane=True), _Vectors(TILE_LANES, by_lane=True)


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

    def items(self, offsets: Iterable[int]) -> list[Any]:
        """Pointers into the array that is the first argument, from the index that is the second."""
        array = self.context.make_array(self.kinds[0])(self.context, self.builder, self.values[0])
        first = self.builder.gep(
            array.data, [self.context.cast(self.builder, self.values[1], self.kinds[1], types.intp)]
        )
        return [self.builder.gep(first, [_INT(offset)]) for offset in offsets]

    def places(self, kind: _Vectors, stride: int = ALIGNMENT) -> list[Any]:
        """A line's registers are adjacent, and lines start `stride` floats apart. Each lane has a line of its own."""
        floats = (number * (ALIGNMENT if kind.by_lane else WIDTH) for number in range(kind.count))
        items = self.items(at // ALIGNMENT * stride + at % ALIGNMENT for at in floats)
        return [self.builder.bitcast(item, _REGISTER.as_pointer()) for item in items]

    def in_rows(self) -> list[Any]:
        """Each lane's place in the matrix that is the first argument: at the second's column, in the third's rows."""
        matrix, rows = (
            self.context.make_array(self.kinds[n])(self.context, self.builder, self.values[n]) for n in (0, 2)
        )
        [first], width, places = self.items([0]), self.builder.extract_value(matrix.shape, 1), []
        for lane in range(LANES):
            row = self.builder.zext(self.builder.load(self.builder.gep(rows.data, [_INT(lane)])), width.type)
            places.append(self.builder.gep(first, [self.builder.mul(row, width)]))
        return [self.builder.bitcast(place, _REGISTER.as_pointer()) for place in places]

    def load(self, places: list[Any]) -> list[Any]:
        return [self.builder.load(place, align=4) for place in places]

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
        kind = max((each for each in (a, b) if isinstance(each, _Vectors)), key=lambda each: each.count)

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
def splat_lanes(typing: Any, array: Any, index: Any) -> Any:
    """Each lane's register filled with array[index + lane]."""
    return _emits(_LANES(array, index), lambda e: [e.splat(e.builder.load(item)) for item in e.items(range(LANES))])


def _zeros(kind: _Vectors) -> Any:
    return intrinsic(lambda typing: _emits(kind(), lambda e: [_REGISTER(None)] * kind.count))


def _loads(kind: _Vectors) -> Any:
    return intrinsic(lambda typing, array, index: _emits(kind(array, index), lambda e: e.load(e.places(kind))))


zero_line, zero_tile, zero_tile_lanes = map(_zeros, (_LINE, _TILE, _TILE_LANES))
load, load_line, load_lanes, load_tile_lanes = map(_loads, (_ONE, _LINE, _LANES, _TILE_LANES))


def _loads_like(stride: int) -> Any:
    @intrinsic
    def function(typing: Any, array: Any, index: Any, like: Any) -> Any:
        return _emits(like(array, index, like), lambda e: e.load(e.places(like, stride)))

    return function


def _stores(stride: int) -> Any:
    @intrinsic
    def function(typing: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(e: _Emitter) -> None:
            for place, register in zip(e.places(value, stride), e.registers(2, value.count), strict=True):
                e.builder.store(register, place, align=4)

        return _emits(types.none(array, index, value), emit)

    return function


# These load as many registers as their third argument has, or store it. Interleaved lines are LANES lines apart.
load_like, load_interleaved = map(_loads_like, (ALIGNMENT, LANES * ALIGNMENT))
store, store_interleaved = map(_stores, (ALIGNMENT, LANES * ALIGNMENT))


@intrinsic
def scatter_add(typing: Any, matrix: Any, column: Any, rows: Any, lanes: Any) -> Any:
    """Add each lane's register at matrix[rows[lane], column], in turn, and return what each found there."""

    def emit(e: _Emitter) -> list[Any]:
        found = []
        for place, register in zip(e.in_rows(), e.registers(3, LANES), strict=True):
            found += e.load([place])
            e.builder.store(e.builder.fadd(found[-1], register, flags=_FUSE), place, align=4)
        return found

    return _emits(_LANES(matrix, column, rows, lanes), emit)


def _add_up(e: _Emitter, count: int) -> Any:
    return reduce(lambda x, y: e.builder.fadd(x, y, flags=_FUSE), e.registers(0, count))


def _add_across(e: _Emitter, register: Any) -> Any:
    return e.call(f"llvm.vector.reduce.fadd.v{WIDTH}f32", _FLOAT, _FLOAT(-0.0), register, fastmath=("reassoc",))


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of all its floats."""
    return _emits(types.float32(value), lambda e: _add_across(e, _add_up(e, value.count)))


@intrinsic
def store_totals(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """array[index + lane] = the sum of that lane's floats."""

    def emit(e: _Emitter) -> None:
        def fold(a: Any, b: Any) -> Any:
            """The sums of neighbouring floats, a's and then b's."""
            picks = (ir.VectorType(_INT, WIDTH)(list(range(first, 2 * WIDTH, 2))) for first in (0, 1))
            return e.builder.fadd(*(e.builder.shuffle_vector(a, b, pick) for pick in picks))

        sums = e.registers(2, count := lanes.count)
        for _ in range(WIDTH.bit_length() - 1):
            sums = list(map(fold, sums[::2], sums[1::2] or sums))
        totals = e.builder.shuffle_vector(sums[0], sums[0], ir.VectorType(_INT, count)(list(range(count))))
        e.builder.store(totals, e.builder.bitcast(*e.items([0]), totals.type.as_pointer()), align=4)

    return _emits(types.none(array, index, lanes), emit)


@intrinsic
def add_lanes(typing: Any, lanes: Any) -> Any:
    """One register, the sum of all lanes."""
    return _emits(_ONE(lanes), lambda e: [_add_up(e, LANES)])


def _hint(array: Any, index: Any, to_write: bool, nearness: int) -> Any:
    def emit(e: _Emitter) -> None:
        address = e.builder.bitcast(*e.items([0]), cgutils.voidptr_t)
        e.call("llvm.prefetch.p0", ir.VoidType(), address, _INT(int(to_write)), _INT(nearness), _INT(1))

    return _emits(types.none(array, index), emit)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching the cache line of array[index], as far as the second cache: the first has too few buffers."""
    return _hint(array, index, False, 2)


@intrinsic
def prefetch_write(typing: Any, array: Any, index: Any) -> Any:
    """Start taking that line away from the other cores, so that a store to it need not wait."""
    return _hint(array, index, True, 3)


@inline
def shrink(x: Vector, low: Vector, high: Vector) -> Vector:
    """x - clip(x, low, high): a soft threshold, which is one-sided where `low` is -inf."""
    return x - minimum(high, maximum(low, x))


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
