"""The days on which each user was active, and what timeSVD++ derives from them."""

from dataclasses import dataclass

import numpy as np

from members.data import DAY, NO_TIME, Interactions, Pairs
from members.kernels.jit import Floats, Ints, Longs, Matrix

UNDATED = 0  # the number of the day that holds a user's undated pairs, and its column among an item's effects
FREQUENCIES = 5
TIMELINE = 4  # a user's first, last and mean day, and their mean deviation

_DAY_BITS = 16  # enough for every 32-bit time
_FREQUENCY_EDGES = 6.76 ** np.arange(1, FREQUENCIES)
_DRIFT_POWER = 0.4


def day_numbers(pairs: Pairs) -> Ints:
    if not pairs.dated:
        return np.full(len(pairs), UNDATED, np.int32)
    return (pairs.times // DAY + (pairs.times != NO_TIME)).astype(np.int32)


def key_of(users: np.ndarray, numbers: np.ndarray) -> Longs:
    """One number for each user and day. They rise along the rows of `Interactions`."""
    keys = users.astype(np.int64)
    keys <<= _DAY_BITS
    keys |= numbers
    return keys


def day_keys(pairs: Pairs) -> Longs:
    return key_of(pairs.users, day_numbers(pairs))


def deviations(timelines: Matrix, users: np.ndarray, numbers: np.ndarray) -> Floats:
    """Koren's dev, less its mean over the user's ratings. It stays level beyond their first and last day."""
    first, last, middle, mean = timelines[users].T
    distance = np.clip(numbers, first, last) - middle
    return np.where(numbers == UNDATED, 0, np.sign(distance) * np.abs(distance) ** _DRIFT_POWER - mean).astype(
        np.float32
    )


def effect_columns(numbers: np.ndarray, sizes: np.ndarray, period_starts: Ints) -> tuple[Ints, Ints]:
    """Where an item's effects hold these days' periods, and their frequencies."""
    periods = 1 + FREQUENCIES + np.searchsorted(period_starts[1:], numbers, side="right")
    frequencies = 1 + np.searchsorted(_FREQUENCY_EDGES, sizes)
    dated = numbers != UNDATED
    return (periods * dated).astype(np.int32), (frequencies * dated).astype(np.int32)


@dataclass(frozen=True)
class Days:
    """One entry for each user with ratings and each day of theirs, in order."""

    keys: Longs
    sizes: Ints  # pairs, rated or not
    ratings: Longs

    @staticmethod
    def of(ratings: Interactions, unrated: Interactions) -> "Days":
        rated, others = day_keys(ratings.pairs()), unrated.pairs()
        others = others.take(ratings.user_counts[others.users] > 0)
        keys, sizes = np.unique(np.concatenate([rated, day_keys(others)]), return_counts=True)
        return Days(keys, sizes.astype(np.int32), np.diff(np.searchsorted(rated, keys), append=len(rated)))

    @property
    def users(self) -> Longs:
        return self.keys >> _DAY_BITS

    @property
    def numbers(self) -> Longs:
        return self.keys & (2**_DAY_BITS - 1)

    @property
    def dated_ratings(self) -> Longs:
        return self.ratings * (self.numbers != UNDATED)

    def period_starts(self, periods: int) -> Ints:
        """The first days of periods with about equally many ratings. There are none if no rating is dated."""
        so_far = np.cumsum(np.bincount(self.numbers, self.dated_ratings, minlength=1))
        starts = np.searchsorted(so_far, np.arange(periods) * so_far[-1] / periods, side="right")
        return np.unique(starts[starts < len(so_far)]).astype(np.int32)

    def timelines(self, n_users: int) -> Matrix:
        """What `deviations` needs to know of each user, and last of an unknown one."""
        dated = self.dated_ratings > 0
        users, numbers, weights = self.users[dated], self.numbers[dated], self.ratings[dated]
        totals = np.maximum(1, np.bincount(users, weights, n_users + 1))
        timelines = np.zeros((n_users + 1, TIMELINE), np.float32)
        for column, ends in enumerate((np.diff(users, prepend=-1) > 0, np.diff(users, append=n_users) > 0)):
            timelines[users[ends], column] = numbers[ends]
        timelines[:, 2] = np.bincount(users, weights * numbers, n_users + 1) / totals
        timelines[:, 3] = np.bincount(users, weights * deviations(timelines, users, numbers), n_users + 1) / totals
        return timelines
