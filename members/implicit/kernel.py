"""One epoch of NSVD, SVD++ or timeSVD++, as one kernel source.

The rule for y moves every y_j of a user by the same step, so their sum z can take the steps in their place. The y_j
are brought up to date when the user is done, with the result of updating each of them after every rating.
"""

import functools
from collections.abc import Callable

import numpy as np

from members.factors import ITEM_BIAS
from members.kernels.jit import Floats, Ints, Longs, Matrix, MatrixOut, inline, lean_kernel
from members.kernels.sums import add_rows
from members.kernels.vectors import LANES, Vector, fma, load, prefetch, prefetch_rows, splat, store, total

# The rows of `rates` and of `kept` (1 - rate * penalty), which hold a value per coordinate.
USER, ITEM, IMPLICIT, DRIFT, DAY, EFFECT = ROLES = range(6)
PERIOD, FREQUENCY = 0, 1  # the coordinates of EFFECT

# The rows of `work`: z; z as the user found it; 1 at the latent factors; 1 at the item's bias.
SUM, SUM_BEFORE, LATENT, UNIT = WORK_ROWS = range(4)

_GOLDEN = 0.6180339887
_LOOKAHEAD, _FIRST_FETCHED = 4, 16


@inline
def _shift_rows(rows: MatrixOut, items: Ints, begin: int, end: int, k: int, kept: Vector, step: Vector) -> None:
    for n in range(np.uint64(begin), np.uint64(end)):
        at = items[n] * rows.shape[1] + k
        store(rows, at, fma(kept, load(rows, at), step))


@inline
def _step(rows: MatrixOut, at: int, gradient: Vector, rates: Matrix, kept: Matrix, rule_at: int) -> None:
    store(rows, at, fma(load(rates, rule_at), gradient, load(kept, rule_at) * load(rows, at)))


@inline
def _spread_stride(count: int) -> int:
    """A stride that visits all of `count` ratings, each far in time from the last few. It needs no stored order."""
    stride = int(count * _GOLDEN)
    while True:
        divisor, rest = count, stride
        while rest:
            divisor, rest = rest, divisor % rest
        if divisor == 1:
            return stride
        stride += 1


@inline
def _advance(place: int, stride: int, count: int) -> int:
    return place + stride - (count if place + stride >= count else 0)


@functools.cache
def descent_kernel(timed: bool) -> Callable[..., float]:
    """The kernel that takes one step per rating, and gives the sum of their squared errors.

    Without `timed` it ignores the arguments from `row_days` on.
    """

    @lean_kernel
    def descend(
        start: Longs,
        items: Ints,
        values: Floats,
        unrated_start: Longs,
        unrated_items: Ints,
        offset: float,
        shuffled: bool,
        epoch: int,
        user_rows: MatrixOut,
        item_rows: MatrixOut,
        implicit_rows: MatrixOut,
        rates: Matrix,
        kept: Matrix,
        implicit_kept: float,
        work: MatrixOut,
        row_days: Ints,
        deviations: Floats,
        period_columns: Ints,
        frequency_columns: Ints,
        drift_rows: MatrixOut,
        day_rows: MatrixOut,
        item_effects: MatrixOut,
    ) -> float:
        width, day_width = user_rows.shape[1], day_rows.shape[1]
        unit, zero, squares = load(work, UNIT * width), splat(0), 0.0
        for user in range(len(start) - 1):
            begin, count, p_at = start[user], start[user + 1] - start[user], user * width
            if count == 0:
                continue
            unrated = unrated_start[user], unrated_start[user + 1]
            norm = splat(1 / np.sqrt(count + unrated[1] - unrated[0]))
            for n in range(begin, begin + min(count, _FIRST_FETCHED)):  # a short history gives no time to look ahead
                prefetch_rows(item_rows, items[n])
                if timed:
                    prefetch_rows(item_effects, items[n])
            for k in range(0, width, LANES):
                store(work, k, zero)
            add_rows(implicit_rows, items, begin, begin + count, work, SUM)
            add_rows(implicit_rows, unrated_items, unrated[0], unrated[1], work, SUM)
            for k in range(0, width, LANES):
                z = norm * load(work, k) * load(work, LATENT * width + k)
                store(work, k, z)
                store(work, SUM_BEFORE * width + k, z)

            stride = _spread_stride(count) if shuffled else 1
            place = int(count * epoch * _GOLDEN**2) % count if shuffled else 0
            ahead = (place + _LOOKAHEAD * stride) % count
            for _ in range(count):
                row = np.uint64(begin + place)
                item, q_later = np.uint32(items[row]), items[np.uint64(begin + ahead)] * width
                q_at, day_at = item * width, 0
                place, ahead = _advance(place, stride, count), _advance(ahead, stride, count)
                deviation, effect, period, frequency = zero, zero, np.uint32(0), np.uint32(0)
                if timed:
                    day = np.uint32(row_days[row])
                    period, frequency = np.uint32(period_columns[day]), np.uint32(frequency_columns[day])
                    effect = unit * splat(item_effects[item, period] + item_effects[item, frequency])
                    deviation, day_at = splat(deviations[day]), day * day_width

                # The user's row lacks the 1 that faces the item's bias, so that a penalty pulls its scale towards 1.
                products, p_extra, q_extra = zero, unit, effect
                for k in range(0, width, LANES):
                    p, q = load(user_rows, p_at + k) + (load(work, k) + p_extra), load(item_rows, q_at + k)
                    if timed:
                        p, q = fma(deviation, load(drift_rows, p_at + k), p), q + q_extra
                        if k < day_width:
                            p = p + load(day_rows, day_at + k)
                    products, p_extra, q_extra = fma(p, q, products), zero, zero
                    prefetch(item_rows, q_later + k)
                miss = values[row] - np.float32(offset) - total(products)
                squares += miss * miss

                if timed:
                    slope = miss * (np.float32(1) + user_rows[user, ITEM_BIAS] + day_rows[day, ITEM_BIAS])
                    for column, rule in ((period, PERIOD), (frequency, FREQUENCY)):
                        decayed = kept[EFFECT, rule] * item_effects[item, column]
                        item_effects[item, column] = decayed + rates[EFFECT, rule] * slope
                error, p_extra, q_extra = splat(miss), unit, effect
                for k in range(0, width, LANES):
                    p, q = load(user_rows, p_at + k) + (load(work, k) + p_extra), load(item_rows, q_at + k)
                    gradient = error * (q + q_extra if timed else q)
                    if timed:
                        p = fma(deviation, load(drift_rows, p_at + k), p)
                        _step(drift_rows, p_at + k, deviation * gradient, rates, kept, DRIFT * width + k)
                        if k < day_width:
                            p = p + load(day_rows, day_at + k)
                            _step(day_rows, day_at + k, gradient, rates, kept, DAY * width + k)
                    _step(user_rows, p_at + k, gradient, rates, kept, USER * width + k)
                    _step(work, k, gradient, rates, kept, IMPLICIT * width + k)
                    _step(item_rows, q_at + k, error * p, rates, kept, ITEM * width + k)
                    p_extra, q_extra = zero, zero

            left = splat(implicit_kept ** float(count))
            for k in range(0, width, LANES):
                share = fma(load(work, LATENT * width + k), left - splat(1), splat(1))
                step = norm * (load(work, k) - left * load(work, SUM_BEFORE * width + k))
                _shift_rows(implicit_rows, items, begin, begin + count, k, share, step)
                _shift_rows(implicit_rows, unrated_items, unrated[0], unrated[1], k, share, step)
        return squares

    return descend
