"""Explicit vector arithmetic for kernels.

A value is one or more registers of WIDTH floats: a cache line, a tile of several lines, or one for each of some lanes.
All take + - * / and broadcast as in NumPy, with each other and with numbers, and unroll into plain vector instructions.
Arrays are one-dimensional, unless they are called a matrix. No load or store checks its bounds.
An array of uint16 holds the bits of float16 values, which a load widens and a store rounds to the nearest.
"""

import operator
import os
import platform
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from streamvec.kernels import ALIGNMENT, LANES
from streamvec.kernels.compiler import inline
from streamvec.system.arrays import Array

Vector = Any

_HOST_FEATURES = "" if os.environ.get("NUMBA_CPU_NAME") == "generic" else binding.get_host_cpu_features().flatten()
_FEATURES = os.environ.get("NUMBA_CPU_FEATURES", _HOST_FEATURES)
WIDTH = 16 if "+avx512f" in _FEATURES else 8
_CONVERTS_HALVES = "+f16c" in _FEATURES or platform.machine().lower() in ("aarch64", "arm64")

# As much as stays in registers. AVX-512 has 32 of them. AVX2 has 16 of half the width, as NEON's 32 make in pairs.
TILE = 6 * WIDTH  # floats of a row, in a running sum
TILE_LANES = WIDTH // 2  # lanes, in dot products with two rows

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_REGISTER, _INTS = ir.VectorType(_FLOAT, WIDTH), ir.VectorType(_INT, WIDTH)
_HALVES, _HALF_BITS = ir.VectorType(ir.HalfType(), WIDTH), ir.VectorType(ir.IntType(16), WIDTH)
_DROPPED_BITS = 13  # of a float32's fraction, which a float16 lacks
DRAWS = 1 << _DROPPED_BITS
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
        return self.items(at // ALIGNMENT * stride + at % ALIGNMENT for at in floats)

    def in_rows(self) -> list[Any]:
        """Each lane's place in the matrix that is the first argument: at the second's column, in the third's rows."""
        matrix, rows = (
            self.context.make_array(self.kinds[n])(self.context, self.builder, self.values[n]) for n in (0, 2)
        )
        [first], width, places = self.items([0]), self.builder.extract_value(matrix.shape, 1), []
        for lane in range(LANES):
            row = self.builder.zext(self.builder.load(self.builder.gep(rows.data, [_INT(lane)])), width.type)
            places.append(self.builder.gep(first, [self.builder.mul(row, width)]))
        return places

    def load(self, place: Any) -> Any:
        """A register, from a place in the array that is the first argument."""
        if self.kinds[0].dtype == types.float32:
            return self.builder.load(self.builder.bitcast(place, _REGISTER.as_pointer()), align=4)
        return _widened(self.builder, self.builder.load(self.builder.bitcast(place, _HALF_BITS.as_pointer()), align=2))

    def store(self, place: Any, register: Any) -> None:
        value = register if self.kinds[0].dtype == types.float32 else _narrowed(self.builder, register)
        self.builder.store(value, self.builder.bitcast(place, value.type.as_pointer()), align=2)

    def call(self, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments, **options)


def _ints(number: int) -> Any:
    return _INTS([number] * WIDTH)


def _widened(builder: Any, bits: Any) -> Any:
    """Without the CPU's instruction, the bits move to a float32's places, and a product corrects the exponent."""
    if _CONVERTS_HALVES:
        return builder.fpext(builder.bitcast(bits, _HALVES), _REGISTER)
    moved = builder.and_(builder.shl(builder.sext(bits, _INTS), _ints(_DROPPED_BITS)), _ints(~0x70000000))
    return builder.fmul(builder.bitcast(moved, _REGISTER), _REGISTER([2.0**112] * WIDTH))


def _narrowed(builder: Any, register: Any) -> Any:
    """The reverse of `_widened`. What is too large becomes infinite."""
    if _CONVERTS_HALVES:
        return builder.bitcast(builder.fptrunc(register, _HALVES), _HALF_BITS)
    bits = builder.bitcast(builder.fmul(register, _REGISTER([2.0**-112] * WIDTH)), _INTS)
    size = builder.add(builder.and_(bits, _ints(0x7FFFFFFF)), _ints(1 << (_DROPPED_BITS - 1)))
    size = builder.lshr(size, _ints(_DROPPED_BITS))
    size = builder.select(builder.icmp_unsigned("<", size, _ints(0x7C00)), size, _ints(0x7C00))
    sign = builder.and_(builder.lshr(bits, _ints(16)), _ints(0x8000))
    return builder.trunc(builder.or_(sign, size), _HALF_BITS)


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


def _on_bits(apply: Callable[[Any, Any, Any], Any]) -> Any:
    """As `_elementwise`, with the floats' bits as integers. A CPU has more units for those."""

    def on_floats(builder: Any, x: Any, y: Any) -> Any:
        return builder.bitcast(apply(builder, builder.bitcast(x, _INTS), builder.bitcast(y, _INTS)), _REGISTER)

    return _elementwise(on_floats)


def _round_at_random(builder: Any, x: Any, random: Any) -> Any:
    return builder.and_(builder.add(x, random), _ints(-1 << _DROPPED_BITS))


_at_most = _on_bits(lambda builder, x, high: builder.select(builder.icmp_signed("<", x, high), x, high))
_at_least = _on_bits(lambda builder, x, low: builder.select(builder.icmp_unsigned("<", x, low), x, low))

# Stochastic rounding to float16, so that a step too small for 16 bits still counts on average. The second argument
# comes from `random_bits`.
rounded = _on_bits(_round_at_random)


def random_bits() -> Array:
    """Floats with each of the DRAWS patterns in the places that float16 drops, shuffled, and then the first few again.

    So a load from a random one of the first DRAWS places is exactly uniform in each of its floats. Independent draws
    would be biased by about 1% of a step, which over millions of updates inflates the most frequent words' rows.
    """
    patterns = np.random.default_rng(0).permutation(DRAWS).astype(np.uint32)
    return np.resize(patterns, DRAWS + WIDTH).view(np.float32)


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
    def emit(e: _Emitter) -> list[Any]:
        return [e.load(place) for place in e.places(kind)]

    return intrinsic(lambda typing, array, index: _emits(kind(array, index), emit))


zero_line, zero_tile, zero_tile_lanes = map(_zeros, (_LINE, _TILE, _TILE_LANES))
load, load_line, load_lanes, load_tile_lanes = map(_loads, (_ONE, _LINE, _LANES, _TILE_LANES))


def _loads_like(stride: int) -> Any:
    @intrinsic
    def function(typing: Any, array: Any, index: Any, like: Any) -> Any:
        return _emits(like(array, index, like), lambda e: [e.load(place) for place in e.places(like, stride)])

    return function


def _stores(stride: int) -> Any:
    @intrinsic
    def function(typing: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(e: _Emitter) -> None:
            for place, register in zip(e.places(value, stride), e.registers(2, value.count), strict=True):
                e.store(place, register)

        return _emits(types.none(array, index, value), emit)

    return function


# These load as many registers as their third argument has, or store it. Interleaved lines are LANES lines apart.
load_like, load_interleaved = map(_loads_like, (ALIGNMENT, LANES * ALIGNMENT))
store, store_interleaved = map(_stores, (ALIGNMENT, LANES * ALIGNMENT))


@intrinsic
def scatter_add(typing: Any, matrix: Any, column: Any, rows: Any, lanes: Any, random: Any) -> Any:
    """Add each lane's register at matrix[rows[lane], column], in turn and `rounded`. Return what each found there."""

    def emit(e: _Emitter) -> list[Any]:
        found, bits = [], e.builder.bitcast(e.registers(4, 1)[0], _INTS)
        for place, register in zip(e.in_rows(), e.registers(3, LANES), strict=True):
            found.append(e.load(place))
            summed = e.builder.bitcast(e.builder.fadd(found[-1], register, flags=_FUSE), _INTS)
            e.store(place, e.builder.bitcast(_round_at_random(e.builder, summed, bits), _REGISTER))
        return found

    return _emits(_LANES(matrix, column, rows, lanes, random), emit)


def _add_up(e: _Emitter, count: int) -> Any:
    """In two chains of sums, since the CPU would wait for each link of one."""
    add, registers = partial(e.builder.fadd, flags=_FUSE), e.registers(0, count)
    return reduce(add, [reduce(add, registers[first::2]) for first in range(min(count, 2))])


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
    """x - clip(x, low, high): a soft threshold, which is one-sided where `low` is -inf.

    The bounds compare as integers, so `low` must have its sign bit even where it is zero, and `high` must not.
    """
    return x - _at_most(_at_least(x, low), high)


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
