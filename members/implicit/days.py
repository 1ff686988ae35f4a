"""The days on which each user was active, and what timeSVD++ derives from them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from members.data import DAY, NO_TIME, Interactions, Pairs
from members.kernels.jit import Floats, Ints, Longs, Matrix

UNDATED = 0  # the number of the day that holds a user's undated pairs, and its column among an item's effects
FREQUENCIES = 5

# The columns of a user's timeline.
_FIRST_DAY, _LAST_DAY, _MEAN_DAY, _MEAN_DEVIATION = range(4)
TIMELINE = 4

_DAY_BITS = 16  # enough for every 32-bit time
_FREQUENCY_EDGES = 6.76 ** np.arange(1, FREQUENCIES)
_DRIFT_POWER = 0.4


def day_numbers(pairs: Pairs) -> Ints:
    """Each pair's day, counted from 1 at the start of 1970, or UNDATED."""
    if not pairs.dated:
        return np.full(len(pairs), UNDATED, np.int32)
    numbers = (pairs.times // DAY + 1).astype(np.int32)
    numbers[pairs.times == NO_TIME] = UNDATED
    return numbers


def key_of(users: np.ndarray, numbers: np.ndarray) -> Longs:
    """One number for each user and day. They rise along the rows of `Interactions`."""
    keys = users.astype(np.int64)
    keys <<= _DAY_BITS
    keys |= numbers
    return keys


def users_and_days(keys: Longs) -> tuple[Longs, Longs]:
    """What `key_of` was given."""
    return keys >> _DAY_BITS, keys % 2**_DAY_BITS


def day_keys(pairs: Pairs) -> Longs:
    return key_of(pairs.users, day_numbers(pairs))


def deviations(timelines: Matrix, users: np.ndarray, numbers: np.ndarray) -> Floats:
    """Koren's dev, less its mean over the user's ratings. It stays level beyond their first and last day."""
    own = timelines[users]
    distance = np.clip(numbers, own[:, _FIRST_DAY], own[:, _LAST_DAY]) - own[:, _MEAN_DAY]
    deviation = np.sign(distance) * np.abs(distance) ** _DRIFT_POWER - own[:, _MEAN_DEVIATION]
    return np.where(numbers == UNDATED, 0, deviation).astype(np.float32)


class EffectColumns(NamedTuple):
    """For each of some days, the two columns of an item's effects that apply on it."""

    periods: Ints
    frequencies: Ints


def effect_columns(numbers: np.ndarray, sizes: np.ndarray, period_starts: Ints) -> EffectColumns:
    """An item's effects are the column UNDATED, then one for each frequency, and then one for each period."""
    periods = 1 + FREQUENCIES + np.searchsorted(period_starts[1:], numbers, side="right")
    frequencies = 1 + np.searchsorted(_FREQUENCY_EDGES, sizes)
    undated = numbers == UNDATED
    periods[undated] = frequencies[undated] = UNDATED
    return EffectColumns(periods.astype(np.int32), frequencies.astype(np.int32))


@dataclass(frozen=True)
class Days:
    """One entry for each user with ratings and each day of theirs, in order."""

    keys: Longs
    sizes: Ints  # its number of pairs, rated or not
    ratings: Longs  # its number of ratings

    @staticmethod
    def of(ratings: Interactions, unrated: Interactions) -> "Days":
        rated_keys = day_keys(ratings.pairs())
        others = unrated.pairs()
        others = others.take(ratings.user_counts[others.users] > 0)
        keys, sizes = np.unique(np.concatenate([rated_keys, day_keys(others)]), return_counts=True)
        counts = np.diff(np.searchsorted(rated_keys, keys), append=len(rated_keys))
        return Days(keys, sizes.astype(np.int32), counts)

    @property
    def users(self) -> Longs:
        return self.keys >> _DAY_BITS

    @property
    def numbers(self) -> Longs:
        return self.keys & (2**_DAY_BITS - 1)

    @property
    def dated_ratings(self) -> Longs:
        return np.where(self.numbers == UNDATED, 0, self.ratings)

    def period_starts(self, periods: int) -> Ints:
        """The first days of periods with about equally many ratings. There are none if no rating is dated."""
        so_far = np.cumsum(np.bincount(self.numbers, self.dated_ratings, minlength=1))
        starts = np.searchsorted(so_far, np.arange(periods) * so_far[-1] / periods, side="right")
        return np.unique(starts[starts < len(so_far)]).astype(np.int32)

    def timelines(self, n_users: int) -> Matrix:
        """What `deviations` needs to know of each user, and last of an unknown one."""
        dated = self.dated_ratings > 0
        users = self.users[dated]
        numbers = self.numbers[dated]
        weights = self.ratings[dated]
        totals = np.maximum(1, np.bincount(users, weights, n_users + 1))

        def user_means(values: np.ndarray) -> np.ndarray:
            return np.bincount(users, weights * values, n_users + 1) / totals

        is_first = np.diff(users, prepend=-1) > 0
        is_last = np.diff(users, append=n_users) > 0
        timelines = np.zeros((n_users + 1, TIMELINE), np.float32)
        timelines[users[is_first], _FIRST_DAY] = numbers[is_first]
        timelines[users[is_last], _LAST_DAY] = numbers[is_last]
        timelines[:, _MEAN_DAY] = user_means(numbers)
        timelines[:, _MEAN_DEVIATION] = user_means(deviations(timelines, users, numbers))
        return timelines
