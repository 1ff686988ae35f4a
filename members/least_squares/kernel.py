"""A row's normal equations, built and solved.

The row's constant 1 faces the other side's bias. That coordinate, `fixed`, is no unknown, so it carries the target:
row `fixed` of the Gram matrix is then the right-hand side. Only the upper triangle is kept, in whole vectors.
"""

from typing import NamedTuple

import numpy as np

from members.factors import BIASES, ITEM_BIAS
from members.kernels.bounded import solve_bounded
from members.kernels.jit import DoublesOut, Floats, FloatsOut, Ints, Longs, Matrix, MatrixOut, inline, lean_kernel
from members.kernels.scalars import random_normal
from members.kernels.vectors import LANES, Vector, aligned_zeros, dot, fma, load, splat, store

_BATCH = 64  # facing rows that are gathered at a time, to stay in the nearest cache
_NO_WEIGHTS: Floats = np.zeros(0, np.float32)
_NO_VARIANCES: MatrixOut = np.zeros((0, 0), np.float32)

Four = tuple[Vector, Vector, Vector, Vector]


class Observations(NamedTuple):
    """Ratings to fit rows to."""

    others: Ints  # each one's row on the other side
    values: Floats
    offset: float  # is taken off the values
    root_weights: Floats = _NO_WEIGHTS  # the root of each one's weight; without them, all weigh 1


class Problem(NamedTuple):
    """What the equations of all one side's rows share."""

    facing: Matrix  # the other side's rows
    prior: Matrix  # what the prior adds to a Gram matrix, padded to the rows' width
    fixed: int
    size: int  # of a row without its padding


class Method(NamedTuple):
    """How a row's solution departs from plain least squares with a prior."""

    penalty: float = 0.0  # per rating, on the factors
    sweeps: int = 0  # if any: keep the factors non-negative, by coordinate descent from the present rows
    noise: float = 0.0  # the variance of a rating, for the next two
    stream: int = 0  # if any: draw each row from its posterior
    variances: MatrixOut = _NO_VARIANCES  # if any: get each coordinate's posterior variance,
    facing_variances: Matrix = _NO_VARIANCES  # and allow for those of the other side


class Scratch(NamedTuple):
    """One thread's room for one row's equations."""

    gram: MatrixOut
    batch: MatrixOut
    right: FloatsOut  # the right-hand side
    solution: FloatsOut

    @staticmethod
    def of_width(width: int) -> "Scratch":
        right, solution = aligned_zeros(2, width)
        return Scratch(aligned_zeros(width, width), aligned_zeros(_BATCH, width), right, solution)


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
                upper = _add_four(upper, batch, n, row, facing)
                lower = _add_four(lower, batch, n, row + 4, facing)
            _store_four(gram, at, width, upper)
            _store_four(gram, at + 4 * width, width, lower)


@inline
def _add_ratings(
    gram: MatrixOut, batch: MatrixOut, first: int, last: int, seen: Observations, problem: Problem
) -> None:
    """Add the observations from `first` up to `last` to a Gram matrix."""
    facing, fixed = problem.facing, problem.fixed
    width = len(gram)
    for begin in range(first, last, _BATCH):
        count = min(_BATCH, last - begin)
        for n in range(count):
            other = max(seen.others[begin + n], 0)
            scale = seen.root_weights[begin + n] if len(seen.root_weights) else np.float32(1)
            for k in range(0, width, LANES):
                store(batch, n * width + k, splat(scale) * load(facing, other * width + k))
            batch[n, fixed] = scale * (seen.values[begin + n] - np.float32(seen.offset) - facing[other, fixed])
        _add_outer_products(gram, batch, count, problem.size)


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
    """Solve U x = right, from the last coordinate up."""
    for k in range(size - 1, -1, -1):
        solution[k] = known = right[k] / gram[k, k]
        for row in range(k):
            right[row] -= known * gram[row, k]


@lean_kernel
def fit_rows(
    first: int,
    last: int,
    start: Longs,
    seen: Observations,
    problem: Problem,
    method: Method,
    rows: MatrixOut,
    squares: DoublesOut,
    scratch: Scratch,
) -> None:
    """Solve for each of these rows that has ratings. Unless `squares` is empty, it gets each row's squared errors."""
    facing, prior, fixed, size = problem
    gram, batch, right, solution = scratch
    variances = method.variances
    width = len(gram)
    for row in range(first, last):
        begin, end = start[row], start[row + 1]
        if begin == end:
            continue

        # Build its equations.
        _clear(gram)
        _add_ratings(gram, batch, begin, end, seen, problem)
        if len(variances):
            for k in range(0, width, LANES):  # the batch is free again: its first row sums the facing variances
                summed = splat(0)
                for n in range(begin, end):
                    summed = summed + load(method.facing_variances, seen.others[n] * width + k)
                store(batch, k, summed)
            for k in range(size):
                gram[k, k] += batch[0, k]
        _pose(gram, right, prior, 1.0, method.penalty * (end - begin), fixed, size)
        error = 0.0
        if len(variances):
            for k in range(size):
                variances[row, k] = 0 if k == fixed else method.noise / gram[k, k]
                error += variances[row, k] * (gram[k, k] - prior[k, k])

        # Solve them.
        if method.sweeps:
            for k in range(size):
                solution[k] = rows[row, k]
                for above in range(k & -LANES):  # coordinate descent needs the lower triangle too
                    gram[k, above] = gram[above, k]
            solve_bounded(gram, right, solution, size, BIASES, np.inf, method.sweeps)
        else:
            _eliminate(gram, right, size)
            if method.stream:
                for k in range(size):
                    deviation = np.sqrt(np.float32(method.noise) * gram[k, k])
                    right[k] += deviation * random_normal(method.stream, row * size + k)
            _substitute(gram, right, solution, size)
        solution[fixed] = 1
        for k in range(0, width, LANES):
            store(rows, row * width + k, load(solution, k))

        # Sum its squared errors. With variances, that is their expectation.
        if len(squares):
            if len(variances):
                for k in range(size):
                    error += solution[k] ** 2 * batch[0, k]
            for n in range(begin, end):
                score = dot(rows, row * width, facing, seen.others[n] * width, width)
                error += (seen.values[n] - seen.offset - score) ** 2
            squares[row] = error


class NearQueries(NamedTuple):
    """Queries with one user's together, and those of their users' ratings that get an extra weight."""

    users: Ints
    items: Ints
    counts: Ints  # of such ratings
    near: Observations  # every query has room for equally many


@lean_kernel
def refit_users(
    queries: NearQueries,
    start: Longs,
    seen: Observations,
    problem: Problem,
    penalty: float,
    out: FloatsOut,
    user_gram: MatrixOut,
    scratch: Scratch,
) -> None:
    """Score each query that has neighbours by a row that is fitted with extra weight on them."""
    gram, batch, right, solution = scratch
    size = problem.size
    width = len(gram)
    room = len(queries.near.others) // len(queries.users)
    current = -1  # the user whose plain Gram matrix is in `user_gram`
    for query in range(len(queries.users)):
        if not queries.counts[query]:
            continue
        user = queries.users[query]
        begin, end = start[user], start[user + 1]
        if user != current:
            current = user
            _clear(user_gram)
            _add_ratings(user_gram, batch, begin, end, seen, problem)
        for at in range(0, gram.size, LANES):
            store(gram, at, load(user_gram, at))
        first = query * room
        last = first + queries.counts[query]
        _add_ratings(gram, batch, first, last, queries.near, problem)
        extra = 0.0
        for n in range(first, last):
            extra += queries.near.root_weights[n] ** 2
        # Scaling the prior up is the same as scaling the weights down to their first sum.
        _pose(gram, right, problem.prior, 1 + extra / (end - begin), penalty * (end - begin), ITEM_BIAS, size)
        _eliminate(gram, right, size)
        _substitute(gram, right, solution, size)
        out[query] = seen.offset + dot(solution, 0, problem.facing, queries.items[query] * width, width)
