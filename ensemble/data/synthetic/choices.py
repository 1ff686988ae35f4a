"""The synthetic items, and which of its items each user rates."""

from typing import NamedTuple

import numpy as np

from ensemble.data.synthetic.activity import Activity, along_curve, normal_scores
from members.data import UNKNOWN
from members.kernels import scalars
from members.kernels.jit import Doubles, Floats, Ints, IntsOut, Longs, Matrix, Times, inline, kernel
from members.kernels.threads import for_rows
from members.kernels.vectors import dot

SERIES_LENGTH = 5

# An item's weight by the normal score of its rank. The head is steeper than Netflix's counts, since nobody rates twice.
_WEIGHTS = {-4.0: 3, -2.0: 28, -0.674: 80, 0.0: 260, 0.674: 1300, 1.28: 7200, 2.33: 115_000, 4.0: 750_000}
_OPENING_SHARE = 0.2  # of the items are there from the first day
_SEQUEL_CHANCE = 0.2
_CHOOSINESS = 2.5  # how much a liking raises the odds that an item is rated
_TRIES = 200  # after these, a user who has seen all that is popular takes any item


class Lineup(NamedTuple):
    """Items in the order of their release."""

    first_rows: Longs  # one row for each, so that none goes unrated
    releases: Times
    fame: Floats  # the normal score of its popularity
    weights: Doubles
    series: Ints
    sequels: Ints  # the next in its series, round and round


def draw_lineup(activity: Activity, n_items: int, rng: np.random.Generator) -> Lineup:
    stride = max(1, len(activity.times) // (50 * n_items))
    rows = np.arange(0, len(activity.times), stride)
    rows = rows[~np.isin(rows, activity.qualifying_rows)]
    rows = rows[np.argsort(activity.times[rows], kind="stable")]
    missed = 0.95 * np.linspace(0, 1, n_items) ** 4  # the share of all ratings that come before the release
    first_rows = rows[np.arange(n_items) + (missed * (len(rows) - n_items)).astype(np.int64)]
    releases = activity.times[first_rows]
    releases[: int(_OPENING_SHARE * n_items)] = activity.times.min()

    ranks = rng.permutation(n_items)
    fame = normal_scores(n_items)[ranks]
    weights = along_curve(fame, _WEIGHTS) / np.maximum(1 - missed, 0.3)
    series, part = np.divmod(ranks, SERIES_LENGTH)
    sequel_ranks = np.minimum(series * SERIES_LENGTH + (part + 1) % SERIES_LENGTH, n_items - 1)
    sequels = np.argsort(ranks)[sequel_ranks].astype(np.int32)
    return Lineup(first_rows, releases, fame.astype(np.float32), weights, series.astype(np.int32), sequels)


class _Offer(NamedTuple):
    """What users choose from."""

    releases: Times
    weight_sums: Doubles  # rising to 1
    guide: Ints  # where to start looking for a point among the sums
    sequels: Ints
    traits: Matrix


@inline
def _count_released(releases: Times, at_least: int, time: int) -> int:
    low = at_least
    high = len(releases)
    while low < high:
        middle = (low + high) // 2
        if releases[middle] <= time:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _draw_by_popularity(offer: _Offer, on_offer: int, stream: int, draw: int) -> int:
    point = scalars.random_below(stream, draw, 2**31) * 2.0**-31 * offer.weight_sums[on_offer - 1]
    item = int(offer.guide[int(point * len(offer.guide))])
    while offer.weight_sums[item] < point:
        item += 1
    return item


@kernel
def _choose(
    first: int, last: int, start: Longs, times: Times, offer: _Offer, tastes: Matrix, stream: int, items: IntsOut
) -> None:
    n_items, width = offer.traits.shape
    last_rater = np.full(n_items, -1, np.int32)
    for user in range(first, last):
        taken = 0
        on_offer = 0
        item = 0
        draw = user << 32  # the number of the user's next random value
        for row in range(start[user], start[user + 1]):
            if items[row] != UNKNOWN:
                last_rater[items[row]] = user
                taken += 1
        for row in range(start[user], start[user + 1]):
            if items[row] != UNKNOWN:
                continue
            on_offer = max(on_offer, min(taken + taken // 8 + 1, n_items))  # who has seen nearly all gets previews
            if row == start[user] or times[row] != times[row - 1]:
                on_offer = _count_released(offer.releases, on_offer, times[row])
            tries = 0
            while True:
                tries += 1
                draw += 2
                is_liked = True
                if tries == 1 and row > start[user] and scalars.random_uniform(stream, draw) < _SEQUEL_CHANCE:
                    item = offer.sequels[item]
                elif tries > _TRIES:
                    item = int(scalars.random_below(stream, draw + 1, on_offer))
                else:
                    item = _draw_by_popularity(offer, on_offer, stream, draw + 1)
                    liking = dot(tastes, user * width, offer.traits, item * width, width)
                    odds = scalars.exp(np.float32(_CHOOSINESS) * liking)
                    is_liked = bool(scalars.random_uniform(stream + 1, draw) * (2 + odds) < odds)
                if is_liked and item < on_offer and last_rater[item] != user:
                    break
            items[row] = item
            last_rater[item] = user
            taken += 1


def choose_items(
    activity: Activity, lineup: Lineup, tastes: Matrix, traits: Matrix, rng: np.random.Generator
) -> IntsOut:
    """Each row's item: a released one, drawn by popularity and liking, or the sequel of the one before."""
    items = np.full(len(activity.times), UNKNOWN, np.int32)
    items[lineup.first_rows] = np.arange(len(traits))
    weight_sums = np.cumsum(lineup.weights)
    weight_sums /= weight_sums[-1]
    guide = np.searchsorted(weight_sums, np.arange(4 * len(traits)) / (4 * len(traits))).astype(np.int32)
    offer = _Offer(lineup.releases, weight_sums, guide, lineup.sequels, traits)
    stream = int(rng.integers(2**62))
    for_rows(_choose, activity.start, activity.start, activity.times, offer, tastes, stream, items)
    return items
