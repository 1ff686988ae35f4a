"""The network's passes. Its inputs and outputs are sparse: only the items that a user has rated cost anything."""

from typing import NamedTuple

import numpy as np

from members.data import Pairs, RatingMatrix, SparseMatrix
from members.factors import dot_pairs
from members.kernels.jit import Floats, FloatsOut, IntsOut, Matrix, MatrixOut, lean_kernel
from members.kernels.scalars import f32
from members.kernels.vectors import LANES, aligned_zeros, fma, load, splat, store
from members.layout import State

CHANNELS = 3  # inputs per rated item: its deviation, its presence and its extremeness
SUMMARIES = 6  # inputs per user: 1, and their level, spread, activity, skew and extremeness
_TILE = 4 * LANES  # layers are a multiple of this wide


@lean_kernel
def _multiply(sparse: SparseMatrix, table: Matrix, out: MatrixOut) -> None:
    start, columns, values = sparse
    width = table.shape[1]
    for row in range(len(start) - 1):
        for k in range(0, width, _TILE):
            a = b = c = d = splat(0)  # a tile's four vectors stay in registers
            for n in range(np.uint64(start[row]), np.uint64(start[row + 1])):
                value = splat(values[n])
                at = columns[n] * width + k
                a = fma(value, load(table, at), a)
                b = fma(value, load(table, at + LANES), b)
                c = fma(value, load(table, at + 2 * LANES), c)
                d = fma(value, load(table, at + 3 * LANES), d)
            for number, part in enumerate((a, b, c, d)):
                store(out, row * width + k + number * LANES, part)


def product(sparse: SparseMatrix, table: Matrix) -> MatrixOut:
    """`sparse @ table`"""
    out = aligned_zeros(len(sparse.start) - 1, table.shape[1])
    _multiply(sparse, table, out)
    return out


@lean_kernel
def add_transposed_product(sparse: SparseMatrix, rows: Matrix, out: MatrixOut) -> None:
    """`out += sparse.T @ rows`"""
    start, columns, values = sparse
    width = rows.shape[1]
    for row in range(len(start) - 1):
        for n in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            value = splat(values[n])
            at = columns[n] * width
            for k in range(0, width, LANES):
                store(out, at + k, fma(value, load(rows, row * width + k), load(out, at + k)))


@lean_kernel
def _describe(
    by_user: SparseMatrix, item_means: Floats, columns: IntsOut, values: FloatsOut, levels: FloatsOut
) -> None:
    """Ratings and item means are standardised. The constants bring every input near unit size."""
    start, items, ratings = by_user
    at = 0
    for user in range(len(start) - 1):
        count = start[user + 1] - start[user]
        share = f32(1) / f32(count + 3)  # of one rating, in a shrunk mean
        scale = f32(1) / np.sqrt(f32(count + 5))
        level = f32(0)
        for n in range(start[user], start[user + 1]):
            level += (ratings[n] - item_means[items[n]]) * share
        levels[user] = level

        squares = cubes = sizes = f32(0)
        for n in range(start[user], start[user + 1]):
            rating = ratings[n]
            deviation = rating - item_means[items[n]] - level
            squares += deviation * deviation
            cubes += rating * rating * rating
            sizes += abs(rating)
            channels = (f32(3) * deviation, f32(2), f32(3) * abs(rating) - f32(2.5))
            for channel, value in enumerate(channels):
                columns[at] = SUMMARIES + CHANNELS * items[n] + channel
                values[at] = value * scale
                at += 1

        spread = f32(2) * np.sqrt(squares * share) - f32(2)
        activity = f32(np.log1p(count)) - f32(4)
        skew = cubes * share
        extremeness = f32(2) * sizes * share - f32(2)
        for summary, value in enumerate((f32(1), f32(2) * level, spread, activity, skew, extremeness)):
            columns[at] = summary
            values[at] = value
            at += 1


def inputs_of(ratings: RatingMatrix, item_means: Floats) -> tuple[SparseMatrix, Floats]:
    """The users' inputs, and their levels: how far each one's ratings lie above the items' means."""
    start = CHANNELS * ratings.start + SUMMARIES * np.arange(ratings.n_users + 1)
    columns = np.empty(start[-1], np.int32)
    values = np.empty(start[-1], np.float32)
    levels = np.empty(ratings.n_users, np.float32)
    _describe(ratings.as_sparse(), item_means, columns, values, levels)
    return SparseMatrix(start, columns, values), levels


def codes_of(weights: State, inputs: SparseMatrix) -> Matrix:
    """The forward pass of `gradients`, but without BLAS, whose sums depend on the other users in the batch."""
    first = np.maximum(product(inputs, weights["first"]), 0)
    users, units = np.nonzero(first)
    start = np.searchsorted(users, np.arange(len(first) + 1))
    active = SparseMatrix(start, units.astype(np.int32), first[users, units])
    return first + np.maximum(product(active, weights["second"]) + weights["second_bias"], 0)


def gradients(weights: State, item_means: Floats, shown: RatingMatrix, hidden: RatingMatrix, out: State) -> Floats:
    """Add to `out` the gradient of half the squared errors on the `hidden` ratings, and give those errors."""
    inputs, levels = inputs_of(shown, item_means)
    first = np.maximum(product(inputs, weights["first"]), 0)
    second = np.maximum(first @ weights["second"] + weights["second_bias"], 0)
    codes = first + second
    users, items = hidden.users(), hidden.items
    errors = dot_pairs(Pairs(users, items), codes, weights["last"]) + weights["last_bias"][0, items]
    errors += levels[users] + item_means[items] - hidden.values

    # Backwards. `at_x` is the gradient with respect to x.
    at_scores = SparseMatrix(hidden.start, items, errors)
    add_transposed_product(at_scores, codes, out["last"])
    out["last_bias"][0] += np.bincount(items, errors, hidden.n_items)
    at_codes = product(at_scores, weights["last"])
    at_second = at_codes * (second > 0)
    out["second"] += first.T @ at_second
    out["second_bias"] += at_second.sum(axis=0)
    at_first = (at_second @ weights["second"].T + at_codes) * (first > 0)
    add_transposed_product(inputs, at_first, out["first"])
    return errors


class AdamArrays(NamedTuple):
    """An entry for each weight of one layer."""

    weights: FloatsOut
    slopes: FloatsOut  # the gradient
    means: FloatsOut  # the running mean of that
    squares: FloatsOut  # and of its square


@lean_kernel
def adam_step(arrays: AdamArrays, rate: float, decay: float, step: int) -> None:
    """Adam with decoupled weight decay. It uses up the slopes, and leaves them 0."""
    weights, slopes, means, squares = arrays
    warmed = f32(1 / (1 - 0.99**step))
    for n in range(len(weights)):
        slope = slopes[n]
        # The floors keep an idle weight's moments out of the denormal numbers, which are slow.
        mean = f32(0.9) * means[n] + f32(0.1) * slope + f32(1e-25)
        square = f32(0.99) * squares[n] + f32(0.01) * slope * slope + f32(1e-25)
        weights[n] -= f32(rate) * (mean / (np.sqrt(square * warmed) + f32(1e-6)) + f32(decay) * weights[n])
        slopes[n] = 0
        means[n] = mean
        squares[n] = square
