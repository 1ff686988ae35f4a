"""Facts about a query's user, item and moment, which tell a blender when to trust which column.

A support is log(1 + count). A window is the user's ratings around the query's moment: those of the same second, those
near it, or a wide stretch of them.
"""

from collections import namedtuple
from typing import Any, NamedTuple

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
_WINDOWS = ("second", "near", "wide")
_WINDOW_FEATURES = ("support", "mean", "deviation", "item_mean", "item_support")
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
    *(f"{window}_{name}" for window in _WINDOWS for name in _WINDOW_FEATURES),
)
FEATURES = (*ITEM_FEATURES, *USER_FEATURES, *TIME_FEATURES)


def _places(names: tuple[str, ...]) -> Any:
    """Each name's number, as an attribute that kernels can read."""
    return namedtuple("Places", names)(*range(len(names)))


AT = _places(FEATURES)  # the item's come first, so these are also the columns of `item_features`
_IN_WINDOW = _places(_WINDOW_FEATURES)
_WINDOW = _places(_WINDOWS)

_PRIOR_COUNT = 3  # means and deviations are shrunk by this many typical ratings
_REACH = 24  # ratings on either side of a query's moment
_ABSENT = -1.0
_TYPICAL = -1  # the last row of `item_features`


@kernel
def _add_up_items(items: Ints, values: Floats, times: Times, top: float, sums: DoubleMatrixOut) -> None:
    for n in range(len(items)):
        item = items[n]
        sums[item, AT.item_support] += 1
        sums[item, AT.item_mean] += values[n]
        sums[item, AT.item_deviation] += np.float64(values[n]) * values[n]
        sums[item, AT.item_top_share] += values[n] >= top
        if len(times) and times[n] != NO_TIME:
            sums[item, AT.item_first_day] = min(sums[item, AT.item_first_day], times[n] / DAY)


def item_features(ratings: RatingMatrix, high: float) -> Matrix:
    """A row of ITEM_FEATURES per item and a last one, of typical values, for an unknown item."""
    table = np.zeros((ratings.n_items + 1, len(ITEM_FEATURES)))
    table[:, AT.item_first_day] = 2**32 / DAY
    _add_up_items(ratings.items, ratings.values, ratings.times, high, table)

    counts = table[:, [AT.item_support]]
    averaged = [AT.item_mean, AT.item_deviation, AT.item_top_share]
    prior_sums = _PRIOR_COUNT * table[:, averaged].sum(axis=0) / max(1, len(ratings))
    table[:, averaged] = (table[:, averaged] + prior_sums) / (counts + _PRIOR_COUNT)
    variances = table[:, AT.item_deviation] - table[:, AT.item_mean] ** 2
    table[:, AT.item_deviation] = np.sqrt(np.maximum(variances, 0))
    table[:, AT.item_support] = np.log1p(table[:, AT.item_support])
    return table.astype(np.float32)


def typical_rating(item_table: Matrix) -> tuple[float, float]:
    """The mean and deviation of all ratings, from the table of `item_features`."""
    return float(item_table[_TYPICAL, AT.item_mean]), float(item_table[_TYPICAL, AT.item_deviation])


@inline
def _describe_user(items: Ints, values: Floats, item_table: Matrix, low: float, high: float, row: FloatsOut) -> None:
    mean = item_table[_TYPICAL, AT.item_mean]
    deviation = item_table[_TYPICAL, AT.item_deviation]
    value_sum = value_squares = item_sum = item_squares = products = tops = bottoms = supports = f32(0)
    for n in range(len(items)):
        value = values[n] - mean
        item_mean = item_table[items[n], AT.item_mean] - mean
        value_sum += value
        value_squares += value * value
        products += value * item_mean
        item_sum += item_mean
        item_squares += item_mean * item_mean
        tops += f32(values[n] >= high)
        bottoms += f32(values[n] <= low)
        supports += item_table[items[n], AT.item_support]

    count = f32(len(items) + _PRIOR_COUNT)
    variance = deviation * deviation + f32(1e-12)
    row[AT.user_support] = log(f32(1 + len(items)))
    row[AT.user_mean] = mean + value_sum / count
    mean_square = (value_squares + _PRIOR_COUNT * variance) / count
    row[AT.user_deviation] = np.sqrt(max(mean_square - (value_sum / count) ** 2, 0))
    row[AT.user_top_share] = (tops + _PRIOR_COUNT * item_table[_TYPICAL, AT.item_top_share]) / count
    row[AT.user_bottom_share] = bottoms / count
    row[AT.user_item_support] = supports / max(1, len(items))
    row[AT.user_item_mean] = mean + item_sum / count
    covariation = products - value_sum * item_sum / count + variance
    variation = item_squares - item_sum * item_sum / count + variance
    row[AT.user_slope] = covariation / variation


@inline
def _window_weight(window: int, seconds: np.float32, steps: np.float32) -> np.float32:
    """For a rating that is so many seconds, and so many of the user's ratings, away from the query."""
    if window == _WINDOW.second:
        return f32(seconds == 0)
    if window == _WINDOW.near:
        return f32(1) / (f32(1) + steps * steps / f32(4) + seconds / f32(120))
    return f32(1) / (f32(1) + steps / f32(12))


@inline
def _describe_moment(
    moment: Any, items: Ints, values: Floats, times: Times, item_table: Matrix, row: FloatsOut
) -> None:
    """`row` has the item's and the user's features filled in."""
    user_mean = row[AT.user_mean]
    count = len(times)
    before = first_at_or_after(times, 0, count, moment)  # so many ratings are earlier
    after = first_at_or_after(times, 0, count, moment + 1)  # the first later one
    day_begins = first_at_or_after(times, 0, before, moment - DAY // 2)
    day_ends = first_at_or_after(times, after, count, moment + DAY // 2)

    row[AT.day] = moment / DAY
    row[AT.item_age] = moment / DAY - row[AT.item_first_day]
    row[AT.user_age] = log(f32(1 + max(moment - times[0], 0))) if count else _ABSENT
    row[AT.place_in_history] = (before + after + 1) / (2 * count + 2)
    row[AT.gap_before] = log(f32(1 + moment - times[before - 1])) if before else _ABSENT
    row[AT.gap_after] = log(f32(1 + times[after] - moment)) if after < count else _ABSENT
    row[AT.rating_before] = values[before - 1] - user_mean if before else 0
    row[AT.rating_after] = values[after] - user_mean if after < count else 0
    row[AT.day_support] = log(f32(1 + day_ends - day_begins))

    middle = (before + after) // 2
    for window in range(len(_WINDOWS)):
        mass = value_sum = value_squares = item_means = item_supports = f32(0)
        for n in range(max(0, middle - _REACH), min(count, middle + _REACH)):
            weight = _window_weight(window, f32(abs(times[n] - moment)), f32(max(before - n, n + 1 - after, 0)))
            value = values[n] - user_mean
            mass += weight
            value_sum += weight * value
            value_squares += weight * value * value
            item_means += weight * (item_table[items[n], AT.item_mean] - row[AT.item_mean])
            item_supports += weight * (item_table[items[n], AT.item_support] - row[AT.item_support])
        share = f32(1) / (mass + f32(1e-6))
        first = AT.second_support + len(_WINDOW_FEATURES) * window
        row[first + _IN_WINDOW.support] = log(f32(1) + mass)
        row[first + _IN_WINDOW.mean] = value_sum * share
        row[first + _IN_WINDOW.deviation] = np.sqrt(abs(value_squares * share - (value_sum * share) ** 2))
        row[first + _IN_WINDOW.item_mean] = item_means * share
        row[first + _IN_WINDOW.item_support] = item_supports * share


class Queries(NamedTuple):
    users: Ints
    items: Ints
    times: Times


class History(NamedTuple):
    start: Longs
    items: Ints
    values: Floats
    times: Times


@kernel
def _describe_pairs(
    first: int,
    last: int,
    order: Ints,
    queries: Queries,
    history: History,
    item_table: Matrix,
    low: float,
    high: float,
    out: MatrixOut,
) -> None:
    """`order` takes the queries user by user, so that each user is described once."""
    user = -2
    begin = end = 0
    of_user = np.empty(len(FEATURES), np.float32)
    for query in order[first:last]:
        if queries.users[query] != user:
            user = queries.users[query]
            begin, end = (history.start[user], history.start[user + 1]) if user >= 0 else (0, 0)
            _describe_user(history.items[begin:end], history.values[begin:end], item_table, low, high, of_user)
        row = out[query]
        for place in range(len(ITEM_FEATURES)):
            row[place] = item_table[queries.items[query], place]
        for place in range(AT.user_support, AT.user_support + len(USER_FEATURES)):
            row[place] = of_user[place]
        if len(queries.times) and queries.times[query] != NO_TIME:
            moment = np.int64(queries.times[query])
            items = history.items[begin:end]
            _describe_moment(moment, items, history.values[begin:end], history.times[begin:end], item_table, row)


def query_features(pairs: Pairs, ratings: RatingMatrix, item_table: Matrix, low: float, high: float) -> Matrix:
    """A row of FEATURES per pair. Those of time are 0 for a query without one."""
    out = np.zeros((len(pairs), len(FEATURES)), np.float32)
    queries = Queries(pairs.users, pairs.items, pairs.times)
    history = History(ratings.start, ratings.items, ratings.values, ratings.times)
    for_rows(_describe_pairs, len(pairs), pairs.order_by_user(), queries, history, item_table, low, high, out, weight=8)
    return out


def no_features(count: int) -> Matrix:
    """For a blender that looks at none. It takes no memory."""
    return np.broadcast_to(np.float32(0), (count, len(FEATURES)))


def relative_to(predictions: Floats, features: Matrix) -> Matrix:
    """The features, with every typical rating among them as a difference from the prediction."""
    above_prediction = features[:, AT.user_mean] - predictions
    shifted = features.copy()
    for place in (AT.rating_before, AT.rating_after, AT.second_mean, AT.near_mean, AT.wide_mean):
        shifted[:, place] += above_prediction
    shifted[:, AT.item_mean] -= predictions
    shifted[:, AT.user_item_mean] = above_prediction
    return shifted
