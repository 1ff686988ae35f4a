"""The network's passes. Its inputs and outputs are sparse: only the items that a user has rated cost anything."""

from typing import NamedTuple

import numpy as np

from members.data import Pairs, RatingMatrix
from members.factors import dot_pairs
from members.kernels.jit import Floats, FloatsOut, Ints, IntsOut, Longs, Matrix, MatrixOut, lean_kernel
from members.kernels.scalars import f32
from members.kernels.vectors import LANES, aligned_zeros, fma, load, splat, store
from members.layout import State

CHANNELS = 3  # inputs per rated item: its deviation, its presence and its extremeness
SUMMARIES = 6  # inputs per user
_TILE = 4 * LANES  # layers are a multiple of this wide


class Sparse(NamedTuple):
    """A matrix by rows."""

    start: Longs
    columns: Ints
    values: Floats


@lean_kernel
def _multiply(start: Longs, columns: Ints, values: Floats, table: Matrix, out: MatrixOut) -> None:
    width = table.shape[1]
    for row in range(len(start) - 1):
        for k in range(0, width, _TILE):
            a = b = c = d = splat(0)
            for n in range(np.uint64(start[row]), np.uint64(start[row + 1])):
                value, at = splat(values[n]), columns[n] * width + k
                a, b = fma(value, load(table, at), a), fma(value, load(table, at + LANES), b)
                c, d = fma(value, load(table, at + 2 * LANES), c), fma(value, load(table, at + 3 * LANES), d)
            for number, part in enumerate((a, b, c, d)):
                store(out, row * width + k + number * LANES, part)


def times(sparse: Sparse, table: Matrix) -> MatrixOut:
    out = aligned_zeros(len(sparse.start) - 1, table.shape[1])
    _multiply(*sparse, table, out)
    return out


@lean_kernel
def add_transposed_times(start: Longs, columns: Ints, values: Floats, rows: Matrix, out: MatrixOut) -> None:
    width = rows.shape[1]
    for row in range(len(start) - 1):
        for n in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            value, at = splat(values[n]), columns[n] * width
            for k in range(0, width, LANES):
                store(out, at + k, fma(value, load(rows, row * width + k), load(out, at + k)))


@lean_kernel
def _describe(
    start: Longs,
    items: Ints,
    ratings: Floats,
    item_means: Floats,
    columns: IntsOut,
    values: FloatsOut,
    levels: FloatsOut,
) -> None:
    """Ratings and item means are standardised. The constants bring every input near unit size."""
    at = 0
    for user in range(len(start) - 1):
        count, level, squares, cubes, sizes = start[user + 1] - start[user], f32(0), f32(0), f32(0), f32(0)
        share, scale = f32(1) / f32(count + 3), f32(1) / np.sqrt(f32(count + 5))
        for n in range(start[user], start[user + 1]):
            level += (ratings[n] - item_means[items[n]]) * share
        for n in range(start[user], start[user + 1]):
            rating, deviation = ratings[n], ratings[n] - item_means[items[n]] - level
            squares, cubes, sizes = (
                squares + deviation * deviation,
                cubes + rating * rating * rating,
                sizes + abs(rating),
            )
            for channel, value in enumerate((f32(3) * deviation, f32(2), f32(3) * abs(rating) - f32(2.5))):
                columns[at], values[at] = SUMMARIES + CHANNELS * items[n] + channel, value * scale
                at += 1
        spread, activity = f32(2) * np.sqrt(squares * share) - f32(2), f32(np.log1p(count)) - f32(4)
        for summary, value in enumerate(
            (f32(1), f32(2) * level, spread, activity, cubes * share, f32(2) * sizes * share - f32(2))
        ):
            columns[at], values[at] = summary, value
            at += 1
        levels[user] = level


def inputs_of(ratings: RatingMatrix, item_means: Floats) -> tuple[Sparse, Floats]:
    """The users' inputs, and how far each one's ratings lie above the items' means."""
    start = CHANNELS * ratings.start + SUMMARIES * np.arange(ratings.n_users + 1)
    columns, values, levels = (
        np.empty(start[-1], np.int32),
        np.empty(start[-1], np.float32),
        np.empty(ratings.n_users, np.float32),
    )
    _describe(ratings.start, ratings.items, ratings.values, item_means, columns, values, levels)
    return Sparse(start, columns, values), levels


def codes_of(weights: State, inputs: Sparse) -> Matrix:
    """As in `gradients`, but without BLAS, whose sums depend on the other users in the batch."""
    first = np.maximum(times(inputs, weights["first"]), 0)
    users, units = np.nonzero(first)
    active = Sparse(np.searchsorted(users, np.arange(len(first) + 1)), units.astype(np.int32), first[users, units])
    return first + np.maximum(times(active, weights["second"]) + weights["second_bias"], 0)


def gradients(weights: State, item_means: Floats, shown: RatingMatrix, hidden: RatingMatrix, out: State) -> Floats:
    """Add to `out` the gradient of half the squared errors on the `hidden` ratings, and give those errors."""
    inputs, levels = inputs_of(shown, item_means)
    first = np.maximum(times(inputs, weights["first"]), 0)
    second = np.maximum(first @ weights["second"] + weights["second_bias"], 0)
    codes, users, items = first + second, hidden.users(), hidden.items
    errors = dot_pairs(Pairs(users, items), codes, weights["last"]) + weights["last_bias"][0, items]
    errors += levels[users] + item_means[items] - hidden.values

    by_user = Sparse(hidden.start, items, errors)
    add_transposed_times(*by_user, codes, out["last"])
    out["last_bias"][0] += np.bincount(items, errors, hidden.n_items)
    at_codes = times(by_user, weights["last"])
    at_second = at_codes * (second > 0)
    out["second"] += first.T @ at_second
    out["second_bias"] += at_second.sum(axis=0)
    add_transposed_times(*inputs, (at_second @ weights["second"].T + at_codes) * (first > 0), out["first"])
    return errors


@lean_kernel
def adam_step(
    weights: FloatsOut, slopes: FloatsOut, means: FloatsOut, squares: FloatsOut, rate: float, decay: float, step: int
) -> None:
    """Adam with decoupled weight decay. It uses up `slopes`, and leaves them 0."""
    warmed = f32(1 / (1 - 0.99**step))
    for n in range(len(weights)):
        slope = slopes[n]
        # The floors keep an idle weight's moments out of the denormal numbers, which are slow.
        mean = f32(0.9) * means[n] + f32(0.1) * slope + f32(1e-25)
        square = f32(0.99) * squares[n] + f32(0.01) * slope * slope + f32(1e-25)
        weights[n] -= f32(rate) * (mean / (np.sqrt(square * warmed) + f32(1e-6)) + f32(decay) * weights[n])
        slopes[n], means[n], squares[n] = 0, mean, square
