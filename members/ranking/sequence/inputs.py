"""What the network sees at a moment of a history: the items before it, pooled by their age, and a few times."""

from typing import NamedTuple

import numpy as np

from members.data import RatingMatrix
from members.kernels.jit import Doubles, Floats, Ints, Longs, Matrix, MatrixOut, lean_kernel
from members.kernels.vectors import LANES, aligned_zeros, fma, load, splat, store

# The newest row is a pool of its own, then the one before it, then the two before that, and so on up to 100 rows.
_POOL_SIZES = np.array([1, 1, 2, 6, 20, 70])
POOLS = len(_POOL_SIZES)
_POOL_BY_AGE = np.repeat(np.arange(POOLS, dtype=np.int32), _POOL_SIZES)
_SHARE_BY_AGE = (_POOL_SIZES**-0.7).astype(np.float32)[_POOL_BY_AGE]
WINDOW = len(_POOL_BY_AGE)

_GAPS = 3  # between the last rows
DATES = 8  # points in time, between which the date of the last row is placed
CONTEXT = 2 * _GAPS + 2 + DATES  # a whole vector
_CONTEXT_SIZE = 0.3  # about that of an embedding's numbers


class Moments(NamedTuple):
    """Points in histories. The k-th comes after the `lengths[k]` rows that end just before row `ends[k]`."""

    items: Ints
    weights: Floats
    ends: Longs
    lengths: Longs


class _Pools(NamedTuple):
    by_age: Ints
    shares: Floats


_POOLING = _Pools(_POOL_BY_AGE, _SHARE_BY_AGE)


@lean_kernel
def _pool(moments: Moments, pools: _Pools, embeddings: Matrix, width: int, inputs: MatrixOut) -> None:
    for moment in range(len(moments.ends)):
        for age in range(min(moments.lengths[moment], len(pools.by_age))):
            row = moments.ends[moment] - 1 - age
            share = splat(pools.shares[age] * moments.weights[row])
            source = moments.items[row] * embeddings.shape[1]
            target = moment * inputs.shape[1] + pools.by_age[age] * width
            for k in range(0, width, LANES):
                store(inputs, target + k, fma(share, load(embeddings, source + k), load(inputs, target + k)))


@lean_kernel
def _unpool(moments: Moments, pools: _Pools, input_gradients: Matrix, gradients: MatrixOut) -> None:
    width = gradients.shape[1]
    for moment in range(len(moments.ends)):
        for age in range(min(moments.lengths[moment], len(pools.by_age))):
            row = moments.ends[moment] - 1 - age
            share = splat(pools.shares[age] * moments.weights[row])
            source = moment * input_gradients.shape[1] + pools.by_age[age] * width
            target = moments.items[row] * width
            for k in range(0, width, LANES):
                store(gradients, target + k, fma(share, load(input_gradients, source + k), load(gradients, target + k)))


def pooled(moments: Moments, embeddings: Matrix, width: int) -> MatrixOut:
    """A row per moment: the first `width` numbers of the embeddings, summed in each pool; then room for the context."""
    inputs = aligned_zeros(len(moments.ends), POOLS * width + CONTEXT)
    _pool(moments, _POOLING, embeddings, width, inputs)
    return inputs


def add_embedding_gradients(moments: Moments, input_gradients: Matrix, gradients: MatrixOut) -> None:
    """The way back through `pooled`."""
    _unpool(moments, _POOLING, input_gradients, gradients)


def pool_shares(newest: np.ndarray, oldest: np.ndarray) -> np.ndarray:
    """For each range of ages, from `newest` up to `oldest`, what its rows together count for in each pool."""
    by_age = np.zeros((WINDOW + 1, POOLS), np.float32)
    by_age[np.arange(1, WINDOW + 1), _POOL_BY_AGE] = _SHARE_BY_AGE
    running = by_age.cumsum(axis=0)
    return running[np.minimum(oldest, WINDOW)] - running[np.minimum(newest, WINDOW)]


def date_knots(times: np.ndarray) -> Doubles:
    """Points that cover the data's time, closer together where it has more rows."""
    if not len(times):
        return np.arange(DATES, dtype=np.float64)
    sample = times[:: 1 + len(times) // 100_000]
    by_rows = np.quantile(sample, np.linspace(0.001, 0.999, DATES))
    return (by_rows + np.linspace(by_rows[0], by_rows[-1] + DATES, DATES)) / 2


def context(history: RatingMatrix, moments: Moments, knots: Doubles) -> MatrixOut:
    """A row per moment: the last gaps, whether each is 0, the number of rows, a constant, and the date."""
    times = np.full((len(moments.ends), _GAPS + 1), knots[-1])  # without rows, it is now
    is_row = np.arange(_GAPS + 1) < moments.lengths[:, None]
    times[is_row] = history.times[(moments.ends[:, None] - 1 - np.arange(_GAPS + 1))[is_row]]
    is_gap = is_row[:, 1:]
    gaps = np.where(is_gap, times[:, :-1] - times[:, 1:], 0)
    date = np.interp(times[:, :1], knots, np.arange(DATES))
    columns = [
        np.log1p(gaps) / 3,
        is_gap & (gaps == 0),
        np.log(np.maximum(moments.lengths, 1)) / 2 - 2,
        np.ones(len(times)),
        2 * np.maximum(0, 1 - np.abs(date - np.arange(DATES))),
    ]
    return (_CONTEXT_SIZE * np.column_stack(columns)).astype(np.float32)
