"""One epoch of NSVD, SVD++ or timeSVD++, as one kernel source.

The rule for y moves every y_j of a user by the same step, so their sum z can take the steps in their place. The y_j
are brought up to date when the user is done, with the result of updating each of them after every rating.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from members.factors import ITEM_BIAS
from members.kernels.jit import Floats, Ints, Longs, Matrix, MatrixOut, inline, lean_kernel
from members.kernels.sums import add_rows
from members.kernels.vectors import LANES, Vector, fma, load, prefetch, prefetch_rows, splat, store, total

# The kinds of parameter, which number the rows of `Rules`.
USER, ITEM, IMPLICIT, DRIFT, DAY, EFFECT = ROLES = range(6)
PERIOD, FREQUENCY = 0, 1  # the coordinates of EFFECT

# The rows of `Rows.work`.
SUM = 0  # z
SUM_BEFORE = 1  # z as the user found it
LATENT = 2  # 1 at the latent factors
UNIT = 3  # 1 at the item's bias
WORK_ROWS = 4

_GOLDEN = 0.6180339887
_LOOKAHEAD = 4  # ratings whose items are being fetched
_FIRST_FETCHED = 16  # a user's first items, since a short history gives no time to look ahead


class Histories(NamedTuple):
    """Each user's ratings and unrated items."""

    start: Longs
    items: Ints
    values: Floats
    offset: float  # is taken off the values
    unrated_start: Longs
    unrated_items: Ints


class Rows(NamedTuple):
    users: MatrixOut  # p, and the user's bias
    items: MatrixOut  # q, and the item's bias
    implicit: MatrixOut  # y
    work: MatrixOut


class Rules(NamedTuple):
    """A step is: value = kept * value + rate * gradient. Both have a row per role, and a value per coordinate."""

    rates: Matrix
    kept: Matrix  # 1 - rate * penalty
    implicit_kept: float  # that of every y


class TimeTerms(NamedTuple):
    """What timeSVD++ adds. A *day* is one user's, as in `days.Days`."""

    row_days: Ints  # by rating
    deviations: Floats  # by day
    period_columns: Ints  # by day: its two columns of `item_effects`
    frequency_columns: Ints
    drift_rows: MatrixOut  # by user
    day_rows: MatrixOut
    item_effects: MatrixOut

    @staticmethod
    def none() -> "TimeTerms":
        no_ints = np.zeros(0, np.int32)
        no_rows = np.zeros((0, 0), np.float32)
        return TimeTerms(no_ints, np.zeros(0, np.float32), no_ints, no_ints, no_rows, no_rows, no_rows)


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
        divisor, rest = count, stride  # Euclid's algorithm
        while rest:
            divisor, rest = rest, divisor % rest
        if divisor == 1:
            return stride
        stride += 1


@inline
def _advance(place: int, stride: int, count: int) -> int:
    """`(place + stride) % count`, without a division."""
    return place + stride - (count if place + stride >= count else 0)


@functools.cache
def descent_kernel(dated: bool) -> Callable[[Histories, Rows, Rules, TimeTerms, bool, int], float]:
    """The kernel that takes one step per rating, and gives the sum of their squared errors.

    Without `dated` it ignores the time terms.
    """

    @lean_kernel
    def descend(histories: Histories, rows: Rows, rules: Rules, time: TimeTerms, shuffled: bool, epoch: int) -> float:
        start, items, values, offset, unrated_start, unrated_items = histories
        user_rows, item_rows, implicit_rows, work = rows
        rates, kept, implicit_kept = rules
        drift_rows, day_rows, item_effects = time.drift_rows, time.day_rows, time.item_effects
        width, day_width = user_rows.shape[1], day_rows.shape[1]
        unit = load(work, UNIT * width)
        zero = splat(0)
        squares = 0.0
        for user in range(len(start) - 1):
            begin = start[user]
            count = start[user + 1] - begin
            if count == 0:
                continue
            p_at = user * width
            unrated_begin, unrated_end = unrated_start[user], unrated_start[user + 1]
            for n in range(begin, begin + min(count, _FIRST_FETCHED)):
                prefetch_rows(item_rows, items[n])
                if dated:
                    prefetch_rows(item_effects, items[n])

            # Sum the user's y into z.
            norm = splat(1 / np.sqrt(count + unrated_end - unrated_begin))
            for k in range(0, width, LANES):
                store(work, k, zero)
            add_rows(implicit_rows, items, begin, begin + count, work, SUM)
            add_rows(implicit_rows, unrated_items, unrated_begin, unrated_end, work, SUM)
            for k in range(0, width, LANES):
                z = norm * load(work, k) * load(work, LATENT * width + k)
                store(work, k, z)
                store(work, SUM_BEFORE * width + k, z)

            stride = _spread_stride(count) if shuffled else 1
            place = int(count * epoch * _GOLDEN**2) % count if shuffled else 0
            ahead = (place + _LOOKAHEAD * stride) % count
            for _ in range(count):
                row = np.uint64(begin + place)  # unsigned: no test for < 0
                item = np.uint32(items[row])
                q_at = item * width
                q_later = items[np.uint64(begin + ahead)] * width
                place, ahead = _advance(place, stride, count), _advance(ahead, stride, count)
                deviation = effect = zero
                period = frequency = np.uint32(0)
                day_at = 0
                if dated:
                    day = np.uint32(time.row_days[row])
                    period, frequency = np.uint32(time.period_columns[day]), np.uint32(time.frequency_columns[day])
                    effect = unit * splat(item_effects[item, period] + item_effects[item, frequency])
                    deviation = splat(time.deviations[day])
                    day_at = day * day_width

                # The error. The extras are added to the first vectors alone, where the item's bias is. The user's row
                # lacks the 1 that faces that bias, so that a penalty draws its scale towards 1.
                products = zero
                p_extra, q_extra = unit, effect
                for k in range(0, width, LANES):
                    p = load(user_rows, p_at + k) + (load(work, k) + p_extra)
                    q = load(item_rows, q_at + k)
                    if dated:
                        p = fma(deviation, load(drift_rows, p_at + k), p)
                        q = q + q_extra
                        if k < day_width:
                            p = p + load(day_rows, day_at + k)
                    products = fma(p, q, products)
                    p_extra = q_extra = zero
                    prefetch(item_rows, q_later + k)
                miss = values[row] - np.float32(offset) - total(products)
                squares += miss * miss

                # The steps.
                if dated:
                    slope = miss * (np.float32(1) + user_rows[user, ITEM_BIAS] + day_rows[day, ITEM_BIAS])
                    for column, rule in ((period, PERIOD), (frequency, FREQUENCY)):
                        decayed = kept[EFFECT, rule] * item_effects[item, column]
                        item_effects[item, column] = decayed + rates[EFFECT, rule] * slope
                error = splat(miss)
                p_extra, q_extra = unit, effect
                for k in range(0, width, LANES):
                    p = load(user_rows, p_at + k) + (load(work, k) + p_extra)
                    q = load(item_rows, q_at + k)
                    gradient = error * (q + q_extra if dated else q)
                    if dated:
                        p = fma(deviation, load(drift_rows, p_at + k), p)
                        _step(drift_rows, p_at + k, deviation * gradient, rates, kept, DRIFT * width + k)
                        if k < day_width:
                            p = p + load(day_rows, day_at + k)
                            _step(day_rows, day_at + k, gradient, rates, kept, DAY * width + k)
                    _step(user_rows, p_at + k, gradient, rates, kept, USER * width + k)
                    _step(work, k, gradient, rates, kept, IMPLICIT * width + k)
                    _step(item_rows, q_at + k, error * p, rates, kept, ITEM * width + k)
                    p_extra = q_extra = zero

            # Give every y the steps that z has taken.
            left = splat(implicit_kept ** float(count))
            for k in range(0, width, LANES):
                share = fma(load(work, LATENT * width + k), left - splat(1), splat(1))
                step = norm * (load(work, k) - left * load(work, SUM_BEFORE * width + k))
                _shift_rows(implicit_rows, items, begin, begin + count, k, share, step)
                _shift_rows(implicit_rows, unrated_items, unrated_begin, unrated_end, k, share, step)
        return squares

    return descend
