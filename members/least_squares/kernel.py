"""A row's normal equations, built and solved.

The row's constant 1 faces the other side's bias. That coordinate, `fixed`, is no unknown, so it carries the target:
row `fixed` of the Gram matrix is then the right-hand side. Only the upper triangle is kept, in whole vectors.
"""

import numpy as np

from members.factors import BIASES, ITEM_BIAS
from members.kernels.bounded import solve_bounded
from members.kernels.jit import (
    DoublesOut,
    Floats,
    FloatsOut,
    Ints,
    Longs,
    Matrix,
    MatrixOut,
    inline,
    lean_kernel,
)
from members.kernels.scalars import random_normal
from members.kernels.vectors import LANES, Vector, aligned_zeros, dot, fma, load, splat, store

_BATCH = 64  # facing rows that are gathered at a time, to stay in the nearest cache

Four = tuple[Vector, Vector, Vector, Vector]


def scratch(width: int) -> tuple[MatrixOut, MatrixOut, FloatsOut, FloatsOut]:
    """A thread's `gram`, `batch`, `right` and `solution`."""
    right, solution = aligned_zeros(2, width)
    return aligned_zeros(width, width), aligned_zeros(_BATCH, width), right, solution


@inline
def _load_four(gram: Matrix, at: int, width: int) -> Four:
    return load(gram, at), load(gram, at + width), load(gram, at + 2 * width), load(gram, at + 3 * width)


@inline
def _store_four(gram: MatrixOut, at: int, width: int, sums: Four) -> None:
    store(gram, at, sums[0])
    store(gram, at + width, sums[1])
    store(gram, at + 2 * width, sums[2])
    store(gram, at + 3 * width, sums[3])


@inline
def _add_four(sums: Four, batch: Matrix, n: int, k: int, facing: Vector) -> Four:
    return (
        fma(splat(batch[n, k]), facing, sums[0]),
        fma(splat(batch[n, k + 1]), facing, sums[1]),
        fma(splat(batch[n, k + 2]), facing, sums[2]),
        fma(splat(batch[n, k + 3]), facing, sums[3]),
    )


@inline
def _add_outer_products(gram: MatrixOut, batch: Matrix, count: int, size: int) -> None:
    """Eight rows of one vector at a time, which stay in registers."""
    width = len(gram)
    for column in range(0, size, LANES):
        for tile in range((min(size, column + LANES) + 7) >> 3):
            row = 8 * tile
            at = row * width + column
            upper, lower = _load_four(gram, at, width), _load_four(gram, at + 4 * width, width)
            for n in range(count):
                facing = load(batch, n * width + column)
                upper, lower = _add_four(upper, batch, n, row, facing), _add_four(lower, batch, n, row + 4, facing)
            _store_four(gram, at, width, upper)
            _store_four(gram, at + 4 * width, width, lower)


@inline
def _add_ratings(
    gram: MatrixOut,
    batch: MatrixOut,
    first: int,
    last: int,
    others: Ints,
    values: Floats,
    root_weights: Floats,
    offset: float,
    facing: Matrix,
    fixed: int,
    size: int,
) -> None:
    width = len(gram)
    for begin in range(first, last, _BATCH):
        count = min(_BATCH, last - begin)
        for n in range(count):
            other = max(others[begin + n], 0)
            scale = root_weights[begin + n] if len(root_weights) else np.float32(1)
            for k in range(0, width, LANES):
                store(batch, n * width + k, splat(scale) * load(facing, other * width + k))
            batch[n, fixed] = scale * (values[begin + n] - np.float32(offset) - facing[other, fixed])
        _add_outer_products(gram, batch, count, size)


@inline
def _clear(array: np.ndarray) -> None:
    for at in range(0, array.size, LANES):
        store(array, at, splat(0))


@inline
def _pose(
    gram: MatrixOut, right: FloatsOut, prior: Matrix, weight: float, penalty: float, fixed: int, size: int
) -> None:
    """Add `weight` times the prior and the factors' penalty, and move the right-hand side out of the matrix."""
    for at in range(0, size * len(gram), LANES):
        store(gram, at, fma(splat(weight), load(prior, at), load(gram, at)))
    for k in range(size):
        right[k] = gram[fixed, k]
        gram[fixed, k] = gram[k, fixed] = 0
        if k >= BIASES:
            gram[k, k] += weight * penalty
    gram[fixed, fixed] = right[fixed] = 1


@inline
def _eliminate(gram: MatrixOut, right: FloatsOut, size: int) -> None:
    """Leave U, where the matrix is U' D^-1 U and D is U's diagonal: Cholesky's method without the roots."""
    width = len(gram)
    for k in range(size):
        inverse = np.float32(-1) / gram[k, k]
        for column in range((k + 1) & -LANES, size, LANES):
            pivot = splat(inverse) * load(gram, k * width + column)
            for row in range(np.uint64(k + 1), np.uint64(min(size, column + LANES))):  # unsigned: no test for < 0
                at = np.int64(row) * width + column
                store(gram, at, fma(splat(gram[k, row]), pivot, load(gram, at)))
        carried = inverse * right[k]
        for row in range(np.uint64(k + 1), np.uint64(size)):
            right[row] += carried * gram[k, row]


@inline
def _substitute(gram: Matrix, right: FloatsOut, solution: FloatsOut, size: int) -> None:
    for k in range(size - 1, -1, -1):
        solution[k] = known = right[k] / gram[k, k]
        for row in range(k):
            right[row] -= known * gram[row, k]


@lean_kernel
def fit_rows(
    first: int,
    last: int,
    start: Longs,
    others: Ints,
    values: Floats,
    offset: float,
    facing: Matrix,
    facing_variances: Matrix,
    prior: Matrix,
    fixed: int,
    size: int,
    penalty: float,
    sweeps: int,
    noise: float,
    stream: int,
    rows: MatrixOut,
    variances: MatrixOut,
    errors: DoublesOut,
    no_weights: Floats,
    gram: MatrixOut,
    batch: MatrixOut,
    right: FloatsOut,
    solution: FloatsOut,
) -> None:
    """See `members.least_squares.rows.solve_rows`."""
    width = len(gram)
    for row in range(first, last):
        begin, end = start[row], start[row + 1]
        if begin == end:
            continue
        _clear(gram)
        _add_ratings(gram, batch, begin, end, others, values, no_weights, offset, facing, fixed, size)
        if len(variances):
            for k in range(0, width, LANES):  # the batch is free again: its first row sums the facing variances
                summed = splat(0)
                for n in range(begin, end):
                    summed = summed + load(facing_variances, others[n] * width + k)
                store(batch, k, summed)
            for k in range(size):
                gram[k, k] += batch[0, k]
        _pose(gram, right, prior, 1.0, penalty * (end - begin), fixed, size)
        error = 0.0
        if len(variances):
            for k in range(size):
                variances[row, k] = 0 if k == fixed else noise / gram[k, k]
                error += variances[row, k] * (gram[k, k] - prior[k, k])

        if sweeps:
            for k in range(size):
                solution[k] = rows[row, k]
                for above in range(k & -LANES):
                    gram[k, above] = gram[above, k]
            solve_bounded(gram, right, solution, size, BIASES, np.inf, sweeps)
        else:
            _eliminate(gram, right, size)
            if stream:
                for k in range(size):
                    right[k] += np.sqrt(np.float32(noise) * gram[k, k]) * random_normal(stream, row * size + k)
            _substitute(gram, right, solution, size)
        solution[fixed] = 1
        for k in range(0, width, LANES):
            store(rows, row * width + k, load(solution, k))

        if len(errors):
            if len(variances):
                for k in range(size):
                    error += solution[k] ** 2 * batch[0, k]
            for n in range(begin, end):
                error += (values[n] - offset - dot(rows, row * width, facing, others[n] * width, width)) ** 2
            errors[row] = error


@lean_kernel
def refit_users(
    users: Ints,
    items: Ints,
    counts: Ints,
    near_items: Ints,
    near_values: Floats,
    root_weights: Floats,
    start: Longs,
    rated_items: Ints,
    values: Floats,
    offset: float,
    item_rows: Matrix,
    prior: Matrix,
    size: int,
    penalty: float,
    out: FloatsOut,
    no_weights: Floats,
    user_gram: MatrixOut,
    gram: MatrixOut,
    batch: MatrixOut,
    right: FloatsOut,
    solution: FloatsOut,
) -> None:
    """Score each query that has neighbours by a row fitted with extra weight on them. Their arrays are flattened."""
    width, stride, current = len(gram), len(near_items) // len(users), -1
    for query in range(len(users)):
        if not counts[query]:
            continue
        begin, end = start[users[query]], start[users[query] + 1]
        if users[query] != current:
            current = users[query]
            _clear(user_gram)
            _add_ratings(
                user_gram, batch, begin, end, rated_items, values, no_weights, offset, item_rows, ITEM_BIAS, size
            )
        for at in range(0, gram.size, LANES):
            store(gram, at, load(user_gram, at))
        first, last, extra = query * stride, query * stride + counts[query], 0.0
        _add_ratings(
            gram, batch, first, last, near_items, near_values, root_weights, offset, item_rows, ITEM_BIAS, size
        )
        for n in range(first, last):
            extra += root_weights[n] ** 2
        # Scaling the prior up is the same as scaling the weights down to their first sum.
        _pose(gram, right, prior, 1 + extra / (end - begin), penalty * (end - begin), ITEM_BIAS, size)
        _eliminate(gram, right, size)
        _substitute(gram, right, solution, size)
        out[query] = offset + dot(solution, 0, item_rows, items[query] * width, width)
