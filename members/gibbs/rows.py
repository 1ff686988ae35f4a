"""Drawing one side's rows, given the other side's: each row's time effects, then its bias and factors one by one.

Every rating's error, which is its target less its score, is kept up to date. So a draw needs only the errors of the
row's own ratings. With x what multiplies the value in a rating's score, and w the rating's noise precision:

    variance = 1 / (sum(w x²) + prior precision)
    conditional mean - value = (sum(w x error) + prior precision * (prior mean - value)) * variance

A row thus costs O(ratings x factors), where drawing it whole from a Gram matrix would cost O(ratings x factors²).
"""

from typing import NamedTuple

import numpy as np

from members.gibbs.draws import Move
from members.kernels.jit import (
    Floats,
    FloatsOut,
    IntMatrix,
    Ints,
    IntsOut,
    Longs,
    Matrix,
    MatrixOut,
    inline,
    lean_kernel,
)
from members.kernels.scalars import f32, random_normal
from members.kernels.vectors import LANES, aligned_scratch, fma, gather_transposed, load, padded, splat, store, total


class SideRatings(NamedTuple):
    """The ratings grouped by one side's rows, with a last row, empty, for the unknown id."""

    start: Longs
    others: Ints  # each rating's row on the other side
    error_rows: Ints  # where each rating's error is kept; empty for the users, in whose order the errors are

    @staticmethod
    def of(start: Longs, others: Ints, error_rows: Ints | None = None) -> "SideRatings":
        if error_rows is None:
            error_rows = np.zeros(0, np.int32)
        return SideRatings(np.append(start, start[-1]), others, error_rows)

    def counts(self) -> Longs:
        return np.diff(self.start)

    def longest(self, first: int, last: int) -> int:
        """The most ratings that any of these rows has."""
        return int((self.start[first + 1 : last + 1] - self.start[first:last]).max(initial=0))


class NoiseWeights(NamedTuple):
    """A rating's noise precision is the product of its two rows' weights."""

    own: Floats
    facing: Floats


class Prior(NamedTuple):
    """Coordinate k of row r is expected to be Normal(mean[r, k], 1 / (precision[k] * weight[r]))."""

    mean: Matrix
    precision: Floats  # infinite for a coordinate that is fixed: the constant 1, and the padding
    weight: Floats


class Effects(NamedTuple):
    """A side's time effects. `contexts.Contexts` says how they are numbered."""

    slots: IntMatrix
    start: IntMatrix
    values: FloatsOut
    precision: Floats  # of each context's prior, whose mean is 0


class Report(NamedTuple):
    """What drawing finds out about each row."""

    squares: FloatsOut  # the sum of its squared errors, each times the facing row's noise weight
    spread: FloatsOut  # the variance that the uncertainty of its coordinates adds to a score

    @staticmethod
    def empty(rows: int) -> "Report":
        return Report(np.zeros(rows, np.float32), np.zeros(rows, np.float32))


class RowStep(NamedTuple):
    """All that drawing a side's rows reads and writes."""

    ratings: SideRatings
    errors: FloatsOut
    rows: MatrixOut
    facing: Matrix  # the other side's rows
    noise: NoiseWeights
    prior: Prior
    effects: Effects
    report: Report


class RowScratch(NamedTuple):
    """One thread's copy of the present row's ratings, side by side and padded with zeros to whole vectors."""

    others: IntsOut
    errors: FloatsOut
    weights: FloatsOut  # the noise precisions
    tile: FloatsOut  # LANES columns of the facing rows, transposed, so that each column's values lie side by side
    normals: FloatsOut  # by coordinate: a standard normal, times the heat
    evidence: FloatsOut  # by time effect: sum(w)
    changes: FloatsOut  # by time effect: sum(w error), and then how far the effect moves

    @staticmethod
    def for_rows(step: RowStep, first: int, last: int) -> "RowScratch":
        room = padded(step.ratings.longest(first, last)) + 2 * LANES
        floats = aligned_scratch(4 + LANES, room)
        return RowScratch(
            others=np.empty(room, np.int32),
            errors=floats[0],
            weights=floats[1],
            evidence=floats[2],
            changes=floats[3],
            tile=floats[4:].reshape(-1),
            normals=np.empty(step.rows.shape[1], np.float32),
        )


@inline
def _draw_effects(
    slots: Ints, first: int, effects: FloatsOut, precision: np.float32, stream: int, move: Move, scratch: RowScratch
) -> None:
    """Draw one row's effects in one context. No two share a rating, so all are drawn at once.

    `slots` has the number of each rating's effect, and `first` is that of `effects[0]`.
    """
    evidence, changes = scratch.evidence, scratch.changes
    for slot in range(len(effects)):
        evidence[slot] = changes[slot] = 0
    for n in range(len(slots)):
        own = np.uint32(slots[n] - first)  # unsigned: no test for < 0
        evidence[own] += scratch.weights[n]
        changes[own] += scratch.weights[n] * scratch.errors[n]
    for slot in range(len(effects)):
        variance = f32(1) / (evidence[slot] + precision)
        noise = move.heat * np.sqrt(variance) * random_normal(stream, first + slot)
        changes[slot] = (changes[slot] - precision * effects[slot]) * variance * move.reach + noise
        effects[slot] += changes[slot]
    for n in range(len(slots)):
        scratch.errors[n] -= changes[np.uint32(slots[n] - first)]


@lean_kernel
def draw_rows(first: int, last: int, step: RowStep, stream: int, move: Move, scratch: RowScratch) -> None:
    """Draw the rows from `first` up to `last`. Given the other side they are independent, so threads can share them."""
    ratings = step.ratings
    rows = step.rows
    prior = step.prior
    effects = step.effects
    errors, weights, tile = scratch.errors, scratch.weights, scratch.tile
    width = rows.shape[1]
    in_order = len(ratings.error_rows) == 0
    for row in range(first, last):
        begin, end = ratings.start[row], ratings.start[row + 1]
        count = end - begin
        length = (count + LANES - 1) // LANES * LANES

        # Copy the row's ratings into the scratch.
        others = ratings.others[begin:end]
        error_rows = ratings.error_rows[begin:end]
        total_weight = f32(0)
        for n in range(count):
            scratch.others[n] = others[n]
            weights[n] = step.noise.own[row] * step.noise.facing[np.uint32(others[n])]
            errors[n] = step.errors[np.uint64(begin + n if in_order else error_rows[n])]
            total_weight += weights[n]
        for n in range(count, length):
            scratch.others[n] = 0
            weights[n] = errors[n] = 0

        # Draw its time effects.
        for context in range(len(effects.slots)):
            low, high = effects.start[context, row], effects.start[context, row + 1]
            slots = effects.slots[context, begin:end]
            _draw_effects(slots, low, effects.values[low:high], effects.precision[context], ~stream, move, scratch)

        # Draw its coordinates, a tile of them at a time. A row without ratings goes straight to its prior mean.
        reach = move.reach if count else f32(1)
        heat = move.heat if count else f32(0)
        for k in range(width):
            scratch.normals[k] = heat * random_normal(stream, row * width + k)
        stride = length | LANES  # an odd number of cache lines, so that the tile's rows do not evict each other
        spread = f32(0)
        for column in range(0, width, LANES):
            for n in range(0, length, LANES):
                gather_transposed(step.facing, scratch.others, n, column, tile, n, stride)
            # One pass over the ratings both takes the last coordinate's change off the errors and sums for the next.
            owed = splat(0)
            owed_at = 0
            for k in range(column, column + LANES):
                precision = prior.precision[k] * prior.weight[row]
                if precision == np.inf:
                    continue
                at = (k - column) * stride
                curvature = slope = splat(0)
                for n in range(0, length, LANES):
                    error = fma(owed, load(tile, owed_at + n), load(errors, n))
                    x = load(tile, at + n)
                    store(errors, n, error)
                    weighted = load(weights, n) * x
                    slope = fma(weighted, error, slope)
                    curvature = fma(weighted, x, curvature)
                evidence = total(curvature)
                variance = f32(1) / (evidence + precision)
                gradient = total(slope) + precision * (prior.mean[row, k] - rows[row, k])
                change = reach * variance * gradient + scratch.normals[k] * np.sqrt(variance)
                rows[row, k] += change
                spread += evidence * variance
                owed = splat(-change)
                owed_at = at
            for n in range(0, length, LANES):
                store(errors, n, fma(owed, load(tile, owed_at + n), load(errors, n)))

        # Put the errors back, and report.
        squares = f32(0)
        for n in range(count):
            step.errors[np.uint64(begin + n if in_order else error_rows[n])] = errors[n]
            squares += weights[n] * errors[n] * errors[n]
        step.report.squares[row] = squares / step.noise.own[row]
        step.report.spread[row] = spread / total_weight if count else f32(0)
