"""The sampler's passes over the ratings.

A value moves `reach` times the way to its conditional mean, plus `heat` times its conditional deviation as noise.
Both at 1 is plain Gibbs sampling, and no heat finds the mode. A longer reach with heat = sqrt(1 - (reach - 1)²) is
Adler's over-relaxation: it samples the same posterior, but successive samples err on opposite sides.
"""

from typing import NamedTuple

import numpy as np

from members.kernels.jit import (
    Floats,
    FloatsOut,
    IntMatrix,
    Ints,
    Longs,
    Matrix,
    MatrixOut,
    inline,
    kernel,
    lean_kernel,
)
from members.kernels.scalars import f32, random_normal
from members.kernels.vectors import LANES, fma, gather_transposed, load, splat, store, total


class Move(NamedTuple):
    reach: float
    heat: float


PLAIN, TO_MODE = Move(1.0, 1.0), Move(1.0, 0.0)
SQUARES, SPREAD = 0, 1  # what `draw_rows` reports: a row's errors, and the variance that it adds to a score


@inline
def _draw_effects(
    slots: Ints,
    first: int,
    errors: FloatsOut,
    weights: Floats,
    effects: FloatsOut,
    precision: np.float32,
    stream: int,
    reach: np.float32,
    heat: np.float32,
    mass: FloatsOut,
    pull: FloatsOut,
) -> None:
    """Redraw one owner's effects in one context. They touch disjoint ratings, so all are drawn at once."""
    for slot in range(len(effects)):
        mass[slot] = pull[slot] = 0
    for n in range(len(slots)):
        own = np.uint32(slots[n] - first)
        mass[own] += weights[n]
        pull[own] += weights[n] * errors[n]
    for slot in range(len(effects)):
        variance = f32(1) / (mass[slot] + precision)
        noise = heat * np.sqrt(variance) * random_normal(stream, first + slot)
        pull[slot] = (pull[slot] - precision * effects[slot]) * variance * reach + noise
        effects[slot] += pull[slot]
    for n in range(len(slots)):
        errors[n] -= pull[np.uint32(slots[n] - first)]


@kernel
def draw_rows(
    first: int,
    last: int,
    start: Longs,
    others: Ints,
    error_rows: Ints,
    all_errors: FloatsOut,
    rows: MatrixOut,
    facing: Matrix,
    own_weight: Floats,
    facing_weight: Floats,
    prior_mean: Matrix,
    prior_precision: Floats,
    prior_weight: Floats,
    slots: IntMatrix,
    effect_start: IntMatrix,
    effects: FloatsOut,
    effect_precision: Floats,
    stream: int,
    reach: float,
    heat: float,
    report: MatrixOut,
) -> None:
    """Redraw each row's time effects, then its coordinates one by one, keeping the errors up to date.

    A coordinate with an infinite prior precision is fixed. `error_rows` finds the errors of this side's ratings; it
    is empty if they are in order. The facing rows are transposed a tile at a time, which makes a row cost
    O(ratings x factors) rather than a Gram matrix's O(ratings x factors²).
    """
    width, longest = rows.shape[1], 0
    for row in range(first, last):
        longest = max(longest, start[row + 1] - start[row])
    room = (longest // LANES + 2) * LANES
    spare = np.zeros((LANES + 5) * room + LANES, np.float32)
    scratch = spare[(-np.int64(spare.ctypes.data) >> 2) & (LANES - 1) :]
    errors, weights, mass, pull = scratch[:room], scratch[room:], scratch[2 * room :], scratch[3 * room :]
    tile, partners, noise = scratch[4 * room :], np.empty(room, np.int32), np.empty(width, np.float32)
    for row in range(first, last):
        begin, count = start[row], start[row + 1] - start[row]
        length = (count + LANES - 1) // LANES * LANES
        stride = length | LANES  # an odd number of cache lines, so that the tile's rows do not evict each other
        own_others, own_rows, total_weight = others[begin : begin + count], error_rows[begin : begin + count], f32(0)
        for n in range(count):
            partners[n] = own_others[n]
            weights[n] = own_weight[row] * facing_weight[np.uint32(own_others[n])]
            errors[n] = all_errors[np.uint64(own_rows[n] if len(error_rows) else begin + n)]
            total_weight += weights[n]
        for n in range(count, length):
            partners[n], weights[n], errors[n] = 0, 0, 0

        for context in range(len(slots)):
            low, high = effect_start[context, row], effect_start[context, row + 1]
            own_slots, precision = slots[context, begin : begin + count], effect_precision[context]
            _draw_effects(
                own_slots,
                low,
                errors,
                weights,
                effects[low:high],
                precision,
                ~stream,
                f32(reach),
                f32(heat),
                mass,
                pull,
            )

        for k in range(width):
            noise[k] = f32(heat if count else 0) * random_normal(stream, row * width + k)
        spread = f32(0)
        for column in range(0, width, LANES):
            for n in range(0, length, LANES):
                gather_transposed(facing, partners, n, column, tile, n, stride)
            step, moved = splat(0), 0  # each pass also applies the previous coordinate's step to the errors
            for k in range(column, column + LANES):
                precision = prior_precision[k] * prior_weight[row]
                if precision == np.inf:
                    continue
                at, slope, curvature = (k - column) * stride, splat(0), splat(0)
                for n in range(0, length, LANES):
                    error, x = fma(step, load(tile, moved + n), load(errors, n)), load(tile, at + n)
                    store(errors, n, error)
                    weighted = load(weights, n) * x
                    slope, curvature = fma(weighted, error, slope), fma(weighted, x, curvature)
                evidence = total(curvature)
                variance = f32(1) / (evidence + precision)
                change = (total(slope) + precision * (prior_mean[row, k] - rows[row, k])) * variance
                change = change * f32(reach if count else 1) + noise[k] * np.sqrt(variance)
                rows[row, k] += change
                spread += evidence * variance
                step, moved = splat(-change), at
            for n in range(0, length, LANES):
                store(errors, n, fma(step, load(tile, moved + n), load(errors, n)))

        squares = f32(0)
        for n in range(count):
            all_errors[np.uint64(own_rows[n] if len(error_rows) else begin + n)] = errors[n]
            squares += weights[n] * errors[n] * errors[n]
        report[SQUARES, row] = squares / own_weight[row]
        report[SPREAD, row] = spread / total_weight if count else f32(0)


@lean_kernel
def draw_implicit(
    start: Longs,
    holders: Ints,
    scale: Floats,
    weighted_scale: Floats,
    residuals: MatrixOut,
    pulls: MatrixOut,
    precision: Floats,
    pull_precision: Floats,
    stream: int,
    reach: float,
    heat: float,
    scratch: FloatsOut,
) -> None:
    """Redraw one vector's worth of columns of the implicit factors `pulls`, which are regression coefficients.

    Row j of them shifts the prior mean of each of its `holders` by `scale`; `residuals` are rows less prior means.
    """
    for j in range(len(start) - 1):
        own = holders[start[j] : start[j + 1]]
        even = odd = splat(0)
        squares = f32(0)
        for n in range(len(own)):
            holder = np.uint32(own[n])
            even, odd = odd, fma(splat(weighted_scale[holder]), load(residuals, np.int64(holder) * LANES), even)
            squares += weighted_scale[holder] * scale[holder]
        store(scratch, 0, even + odd)
        for k in range(LANES):
            variance = f32(1) / (precision[k] * squares + pull_precision[k])
            change = (precision[k] * scratch[k] - pull_precision[k] * pulls[j, k]) * variance
            change = change * f32(reach) + f32(heat) * np.sqrt(variance) * random_normal(stream, j * LANES + k)
            scratch[k] = change if squares > 0 else f32(0)
        step = load(scratch, 0)
        store(pulls, j * LANES, load(pulls, j * LANES) + step)
        for n in range(len(own)):
            holder = np.uint32(own[n])
            at = np.int64(holder) * LANES
            store(residuals, at, fma(splat(-scale[holder]), step, load(residuals, at)))


@lean_kernel
def find_residuals(rows: Matrix, means: Matrix, column: int, residuals: MatrixOut) -> None:
    """Rows less means, for one vector's worth of columns."""
    for row in range(len(rows)):
        at = row * rows.shape[1] + column
        store(residuals, row * LANES, load(rows, at) - load(means, at))


@lean_kernel
def shift_residuals(covariates: Matrix, change: Matrix, residuals: MatrixOut) -> None:
    """`residuals -= covariates @ change`, for the two covariates."""
    for row in range(len(residuals)):
        shift = fma(splat(covariates[row, 0]), load(change, 0), splat(covariates[row, 1]) * load(change, LANES))
        store(residuals, row * LANES, load(residuals, row * LANES) - shift)


@lean_kernel
def restore_means(rows: Matrix, means: MatrixOut, column: int, residuals: MatrixOut) -> None:
    """The inverse of `find_residuals`. It leaves the residuals squared."""
    for row in range(len(rows)):
        at, residual = row * rows.shape[1] + column, load(residuals, row * LANES)
        store(means, at, load(rows, at) - residual)
        store(residuals, row * LANES, residual * residual)
