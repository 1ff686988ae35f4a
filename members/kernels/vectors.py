"""Sixteen floats as one numba value. LLVM lowers them to whatever registers the processor has.

Positions are flat offsets into a C-contiguous array of any shape: row `r` of a matrix starts at `r * width`.
Vectors also take `+`, `-` and `*`, and a minus sign.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from members.kernels.jit import CHECK_BOUNDS, Matrix, MatrixOut, inline

LANES = 16  # floats in a vector
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTERS = 32 if "+avx512f" in _FEATURES else 8  # in vectors; AVX2 and NEON both have 8
MOST_HELD = 8  # see `held_vectors`
NO_FLOOR = -0.0  # its bits are the least integer
_CACHE_LINE, _HUGE_PAGE = 64, 2**21  # in bytes
_HALVES = (8, 4, 2, 1)  # LANES, halved again and again

Vector: TypeAlias = Any

_INT = ir.IntType(32)
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def padded(count: int) -> int:
    """The width of a row that holds `count` floats in whole vectors.

    Example:
        >>> padded(16), padded(17)
        (16, 32)
    """
    return -(-count // LANES) * LANES


def _zeros_aligned_to(alignment: int, rows: int, width: int) -> MatrixOut:
    spare = np.zeros(rows * width + alignment // 2, np.float32)  # NumPy asks for huge pages from 4 MiB up
    skip = -spare.ctypes.data % alignment // 4
    return spare[skip : skip + rows * width].reshape(rows, width)


def aligned_zeros(rows: int, width: int) -> MatrixOut:
    """A float32 matrix of zeros that starts on a cache line, so that no vector straddles two.

    A large one starts on a huge page.

    Args:
        rows: The number of rows.
        width: The number of columns. For a kernel that loads vectors, take it from `padded`.
    """
    is_large = 4 * rows * width > _HUGE_PAGE // 8
    return _zeros_aligned_to(_HUGE_PAGE if is_large else _CACHE_LINE, rows, width)


def aligned_scratch(rows: int, width: int) -> MatrixOut:
    """As `aligned_zeros`, for a matrix that lives too briefly to be worth a huge page."""
    return _zeros_aligned_to(_CACHE_LINE, rows, width)


def aligned_copy(matrix: np.ndarray) -> MatrixOut:
    """A float32 copy of `matrix`, aligned like `aligned_zeros`, with its rows padded by zeros to whole vectors.

    Example:
        >>> aligned_copy(np.ones((3, 5))).shape
        (3, 16)
    """
    copy = aligned_zeros(len(matrix), padded(matrix.shape[1]))
    copy[:, : matrix.shape[1]] = matrix
    return copy


def _address(context: Any, builder: Any, array_type: Any, array: Any, at: Any, checked: bool = CHECK_BOUNDS) -> Any:
    fields = context.make_array(array_type)(context, builder, array)
    if checked:
        for end in (at, builder.add(at, at.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    return builder.gep(fields.data, [at])


def _vector_at(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    if array_type.dtype != types.float32 or array_type.layout != "C":
        raise TypeError(f"vectors need a contiguous float32 array, not {array_type}")
    return builder.bitcast(_address(context, builder, array_type, array, at), _LLVM_VECTOR.as_pointer())


def _call(builder: Any, name: str, result: Any, args: Any) -> Any:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    """A vector of these lanes. Those of `second` are numbered on from those of `first`."""
    numbers = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(numbers)), numbers))


def _splat(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.Constant(_LLVM_VECTOR, None), value, _INT(0))
    return _shuffle(builder, single, single, [0] * LANES)


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The vector that starts at the flat position `at`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_vector_at(context, builder, array, *args), align=4)

    return _vector(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    """Write a vector from the flat position `at` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_at(context, builder, array, *args[:2]), align=4)

    return (types.void(array, types.int64, _vector), emit) if array.mutable else None


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to fetch the cache line at `at`. Harmless out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, args[0], args[1], False), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.int64), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with this number in every lane."""
    return _vector(types.float32), lambda context, builder, signature, args: _splat(builder, args[0])


@intrinsic
def first_lane(_: Any, value: Any) -> Any:
    """The value, and then zeros."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_element(ir.Constant(_LLVM_VECTOR, None), args[0], _INT(0))

    return _vector(types.float32), emit


@intrinsic
def fma(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{LANES}f32", _LLVM_VECTOR, args)

    return _vector(_vector, _vector, _vector), emit


@intrinsic
def at_least(_: Any, value: Any, floor: Any) -> Any:
    """The lane-wise maximum, for a floor that is at least 0 or is NO_FLOOR.

    It compares the bits as integers, which leaves the floating-point units free.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = [builder.bitcast(arg, ir.VectorType(_INT, LANES)) for arg in args]
        return builder.bitcast(_call(builder, f"llvm.smax.v{LANES}i32", bits[0].type, bits), _LLVM_VECTOR)

    return _vector(_vector, _vector), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for half in _HALVES:
            low = _shuffle(builder, sums, sums, range(half))
            high = _shuffle(builder, sums, sums, range(half, 2 * half))
            sums = builder.fadd(low, high)
        return builder.extract_element(sums, _INT(0))

    return types.float32(_vector), emit


@intrinsic
def spread_total(_: Any, value: Any) -> Any:
    """`splat(total(value))`, in fewer steps."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for half in _HALVES:
            swapped = _shuffle(builder, sums, sums, [lane ^ half for lane in range(LANES)])
            sums = builder.fadd(sums, swapped)
        return sums

    return _vector(_vector), emit


@intrinsic
def held_vectors(_: Any) -> Any:
    """Room for `MOST_HELD` vectors, to index like a list. In loops of a fixed length they stay in registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, _LLVM_VECTOR, MOST_HELD)

    return types.CPointer(_vector)(), emit


@intrinsic
def gather_transposed(
    _: Any, source: Any, rows: Any, first: Any, column: Any, target: Any, at: Any, stride: Any
) -> Any:
    """Copy a square tile: `target[at + k * stride + n] = source[rows[first + n], column + k]` for n, k < LANES."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source_value, rows_value, first, column, target_value, at, stride = args
        width = builder.extract_value(context.make_array(source)(context, builder, source_value).shape, 1)
        row_numbers = _address(context, builder, rows, rows_value, first)
        tile = []
        for n in range(LANES):
            row = builder.sext(builder.load(builder.gep(row_numbers, [_INT(n)])), width.type)
            start = builder.add(builder.mul(row, width), column)
            tile.append(builder.load(_vector_at(context, builder, source, source_value, start), align=4))
        for bit in reversed(_HALVES):
            # Each round swaps one bit of the row number with the same bit of the lane number.
            low = [lane - bit + LANES if lane & bit else lane for lane in range(LANES)]
            high = [lane + bit for lane in low]
            for n in range(LANES):
                if not n & bit:
                    pair = tile[n], tile[n + bit]
                    tile[n] = _shuffle(builder, *pair, low)
                    tile[n + bit] = _shuffle(builder, *pair, high)
        for k, value in enumerate(tile):
            start = builder.add(at, builder.mul(stride, stride.type(k)))
            builder.store(value, _vector_at(context, builder, target, target_value, start), align=4)

    return types.void(source, rows, types.int64, types.int64, target, types.int64, types.int64), emit


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda left, right: _vector if left == right == _vector else None)
    lower_builtin(symbol, _vector, _vector)(lambda context, builder, _, args: getattr(builder, instruction)(*args))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
type_callable(operator.neg)(lambda _: lambda value: _vector if value == _vector else None)
lower_builtin(operator.neg, _vector)(lambda context, builder, _, args: builder.fneg(*args))


@inline
def prefetch_rows(matrix: Matrix, first: int, count: int = 1) -> None:
    """Start to fetch `count` rows, from the row `first` on."""
    for k in range(0, count * matrix.shape[1], LANES):
        prefetch(matrix, first * matrix.shape[1] + k)


@inline
def dot(left: Matrix, left_at: int, right: Matrix, right_at: int, width: int) -> np.float32:
    """The scalar product of two runs of `width` floats, a whole number of vectors."""
    even = odd = splat(0)
    k = 0
    while k + LANES < width:
        even = fma(load(left, left_at + k), load(right, right_at + k), even)
        odd = fma(load(left, left_at + k + LANES), load(right, right_at + k + LANES), odd)
        k += 2 * LANES
    if k < width:
        even = fma(load(left, left_at + k), load(right, right_at + k), even)
    return total(even + odd)
