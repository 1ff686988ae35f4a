"""Facts about a query's user, item and moment, which tell a blender when to trust which column."""

from typing import Any

import numpy as np

from members.data import DAY, NO_TIME, Pairs, RatingMatrix
from members.kernels.jit import (
    DoubleMatrixOut,
    Floats,
    FloatsOut,
    Ints,
    Longs,
    Matrix,
    MatrixOut,
    Times,
    inline,
    kernel,
)
from members.kernels.scalars import f32, first_at_or_after, log
from members.kernels.threads import for_rows

ITEM_FEATURES = ("item_support", "item_mean", "item_deviation", "item_top_share", "item_first_day")
USER_FEATURES = (
    "user_support",
    "user_mean",
    "user_deviation",
    "user_top_share",
    "user_bottom_share",
    "user_item_support",  # the mean over the user's items
    "user_item_mean",
    "user_slope",  # of the user's ratings against their items' means
)
TIME_FEATURES = (
    "day",
    "item_age",
    "user_age",
    "place_in_history",
    "gap_before",
    "gap_after",
    "rating_before",
    "rating_after",
    "day_support",
    *(
        f"{window}_{name}"
        for window in ("second", "near", "wide")
        for name in ("support", "mean", "deviation", "item_mean", "item_support")
    ),
)
FEATURES = (*ITEM_FEATURES, *USER_FEATURES, *TIME_FEATURES)  # a support is log(1 + count)

_FIRST_USER, _FIRST_TIME = len(ITEM_FEATURES), len(ITEM_FEATURES) + len(USER_FEATURES)
_SUPPORT, _MEAN, _DEVIATION, _TOP_SHARE, _FIRST_DAY = range(len(ITEM_FEATURES))
_PRIOR_COUNT = 3  # means and deviations are shrunk by this many typical ratings
_REACH = 24  # ratings on either side of a query's moment
_ABSENT = -1.0


@kernel
def _add_up_items(items: Ints, values: Floats, times: Times, top: float, sums: DoubleMatrixOut) -> None:
    for n in range(len(items)):
        item, value = items[n], values[n]
        sums[item, _SUPPORT] += 1
        sums[item, _MEAN] += value
        sums[item, _DEVIATION] += np.float64(value) * value
        sums[item, _TOP_SHARE] += value >= top
        if len(times) and times[n] != NO_TIME:
            sums[item, _FIRST_DAY] = min(sums[item, _FIRST_DAY], times[n] / DAY)


def item_features(ratings: RatingMatrix, high: float) -> Matrix:
    """A row per item and a last one, of typical values, for an unknown item."""
    sums = np.zeros((ratings.n_items + 1, len(ITEM_FEATURES)))
    sums[:, _FIRST_DAY] = 2**32 / DAY
    _add_up_items(ratings.items, ratings.values, ratings.times, high, sums)
    counts, moments = sums[:, :1], sums[:, _MEAN:_FIRST_DAY]
    moments[:] = (moments + _PRIOR_COUNT * moments.sum(axis=0) / max(1, len(ratings))) / (counts + _PRIOR_COUNT)
    sums[:, _DEVIATION] = np.sqrt(np.maximum(sums[:, _DEVIATION] - sums[:, _MEAN] ** 2, 0))
    sums[:, _SUPPORT] = np.log1p(sums[:, _SUPPORT])
    return sums.astype(np.float32)


@inline
def _describe_user(items: Ints, values: Floats, table: Matrix, low: float, high: float, out: FloatsOut) -> None:
    mean, deviation, count = table[-1, _MEAN], table[-1, _DEVIATION], f32(len(items) + _PRIOR_COUNT)
    first = second = tops = bottoms = support = item_first = item_second = cross = f32(0)
    for n in range(len(items)):
        value, item_mean = values[n] - mean, table[items[n], _MEAN] - mean
        first, second, cross = first + value, second + value * value, cross + value * item_mean
        item_first, item_second = item_first + item_mean, item_second + item_mean * item_mean
        tops, bottoms = tops + f32(values[n] >= high), bottoms + f32(values[n] <= low)
        support += table[items[n], _SUPPORT]
    variance = deviation * deviation + f32(1e-12)
    out[0], out[1] = log(f32(1 + len(items))), mean + first / count
    out[2] = np.sqrt(max((second + _PRIOR_COUNT * variance) / count - (first / count) ** 2, 0))
    out[3], out[4] = (tops + _PRIOR_COUNT * table[-1, _TOP_SHARE]) / count, bottoms / count
    out[5], out[6] = support / max(1, len(items)), mean + item_first / count
    out[7] = (cross - first * item_first / count + variance) / (
        item_second - item_first * item_first / count + variance
    )


@inline
def _describe_moment(moment: Any, items: Ints, values: Floats, times: Times, table: Matrix, out: FloatsOut) -> None:
    """`out` is a whole row of features, with the item's and the user's filled in."""
    at, user_mean, count = _FIRST_TIME, out[_FIRST_USER + 1], len(times)
    before, after = first_at_or_after(times, 0, count, moment), first_at_or_after(times, 0, count, moment + 1)
    out[at], out[at + 1] = moment / DAY, moment / DAY - out[_FIRST_DAY]
    out[at + 2] = log(f32(1 + max(moment - times[0], 0))) if count else _ABSENT
    out[at + 3] = (before + after + 1) / (2 * count + 2)
    out[at + 4] = log(f32(1 + moment - times[before - 1])) if before else _ABSENT
    out[at + 5] = log(f32(1 + times[after] - moment)) if after < count else _ABSENT
    out[at + 6] = values[before - 1] - user_mean if before else 0
    out[at + 7] = values[after] - user_mean if after < count else 0
    day = first_at_or_after(times, after, count, moment + DAY // 2) - first_at_or_after(
        times, 0, before, moment - DAY // 2
    )
    out[at + 8] = log(f32(1 + day))
    middle = (before + after) // 2
    for window in range(3):
        mass = first = second = item_mean = item_support = f32(0)
        for n in range(max(0, middle - _REACH), min(count, middle + _REACH)):
            gap, steps = f32(abs(times[n] - moment)), f32(max(before - n, n + 1 - after, 0))
            weight = f32(gap == 0) if window == 0 else f32(1) / (f32(1) + steps * steps / f32(4) + gap / f32(120))
            weight = f32(1) / (f32(1) + steps / f32(12)) if window == 2 else weight
            value = values[n] - user_mean
            mass, first, second = mass + weight, first + weight * value, second + weight * value * value
            item_mean += weight * (table[items[n], _MEAN] - out[_MEAN])
            item_support += weight * (table[items[n], _SUPPORT] - out[_SUPPORT])
        to, share = at + 9 + 5 * window, f32(1) / (mass + f32(1e-6))
        out[to], out[to + 1] = log(f32(1) + mass), first * share
        out[to + 2] = np.sqrt(abs(second * share - (first * share) ** 2))
        out[to + 3], out[to + 4] = item_mean * share, item_support * share


@kernel
def _describe_pairs(
    first: int,
    last: int,
    order: Ints,
    users: Ints,
    asked: Ints,
    moments: Times,
    start: Longs,
    items: Ints,
    values: Floats,
    times: Times,
    table: Matrix,
    low: float,
    high: float,
    out: MatrixOut,
) -> None:
    user, begin, end, of_user = -2, 0, 0, np.empty(len(USER_FEATURES), np.float32)
    for query in order[first:last]:
        row = out[query]
        if users[query] != user:
            user = users[query]
            begin, end = (start[user], start[user + 1]) if user >= 0 else (0, 0)
            _describe_user(items[begin:end], values[begin:end], table, low, high, of_user)
        for k in range(len(ITEM_FEATURES)):
            row[k] = table[asked[query], k]
        for k in range(len(USER_FEATURES)):
            row[_FIRST_USER + k] = of_user[k]
        if len(moments) and moments[query] != NO_TIME:
            _describe_moment(
                np.int64(moments[query]), items[begin:end], values[begin:end], times[begin:end], table, row
            )


def typical_rating(table: Matrix) -> tuple[float, float]:
    """The mean and deviation of all ratings, from `item_features`' table."""
    return float(table[-1, _MEAN]), float(table[-1, _DEVIATION])


def relative_to(predictions: Floats, features: Matrix) -> Matrix:
    """The features with every typical rating among them as a difference from the prediction."""
    shifted, user_mean = features.copy(), features[:, FEATURES.index("user_mean")]
    for name in ("rating_before", "rating_after", "second_mean", "near_mean", "wide_mean"):
        shifted[:, FEATURES.index(name)] += user_mean - predictions
    shifted[:, _MEAN] -= predictions
    shifted[:, FEATURES.index("user_item_mean")] = user_mean - predictions
    return shifted


def no_features(count: int) -> Matrix:
    """For a blender that looks at none. It takes no memory."""
    return np.broadcast_to(np.float32(0), (count, len(FEATURES)))


def query_features(pairs: Pairs, ratings: RatingMatrix, table: Matrix, low: float, high: float) -> Matrix:
    """A row of FEATURES per pair, from `item_features`' table. Those of time are 0 for a query without one."""
    out = np.zeros((len(pairs), len(FEATURES)), np.float32)
    queries = pairs.order_by_user(), pairs.users, pairs.items, pairs.times
    history = ratings.start, ratings.items, ratings.values, ratings.times
    for_rows(_describe_pairs, len(pairs), *queries, *history, table, low, high, out, weight=8)
    return out
