"""Seeded orders for members that learn from one rating after another.

Such a member remembers best what it saw last. Files are often sorted, by how active the users are or by the rating,
and taking the ratings as they come would let that sorting into the model.
"""

from dataclasses import replace

import numpy as np

from members.data import UNKNOWN, Pairs, RatingMatrix
from members.kernels.jit import FloatsOut, IntsOut, Longs, MatrixOut, Times, lean_kernel
from members.kernels.scalars import random_below, random_stream
from members.kernels.threads import for_rows

_USERS, _TIES = 101, 102  # set these uses of a seed apart from a member's own
_COLUMNS_AT_ONCE = 64  # all at once would take a second copy of the rows


class UserOrder:
    """A shuffled order in which to visit the users. A user's *place* is their number in it.

    A trainer keeps the users' rows by place, so that an epoch reads them from first to last. Fetching them at random
    would take up to four times as long.

    Attributes:
        users: The user in each place.
        places: Each user's place, and last UNKNOWN for an unknown user.

    Example:
        >>> order = UserOrder(4, seed=0)
        >>> order.users[order.places[:-1]].tolist()
        [0, 1, 2, 3]
    """

    def __init__(self, n_users: int, seed: int) -> None:
        self.users = np.random.default_rng(random_stream(seed, _USERS)).permutation(n_users).astype(np.int32)
        self.places = np.full(n_users + 1, UNKNOWN, np.int32)
        self.places[self.users] = np.arange(n_users)

    def by_place(self, pairs: Pairs) -> Pairs:
        """These pairs, with places for users."""
        return replace(pairs, users=self.places[pairs.users])

    def put_back(self, rows: MatrixOut) -> None:
        """Turn a row per place into a row per user, in place. The last row, an unknown user's, stays last."""
        for first in range(0, rows.shape[1], _COLUMNS_AT_ONCE):
            columns = rows[:, first : first + _COLUMNS_AT_ONCE]
            columns[:] = columns[self.places]


@lean_kernel
def _shuffle_ties(
    first: int, last: int, start: Longs, times: Times, stream: int, items: IntsOut, values: FloatsOut
) -> None:
    for user in range(first, last):
        first_tied = start[user]
        for row in range(start[user], start[user + 1]):
            if len(times) and times[row] != times[first_tied]:
                first_tied = row
            other = first_tied + random_below(stream, row, row - first_tied + 1)
            items[row], items[other] = items[other], items[row]
            values[row], values[other] = values[other], values[row]


def with_ties_shuffled(ratings: RatingMatrix, seed: int) -> RatingMatrix:
    """The same ratings, still oldest first, with those of one user at one time shuffled. Undated ones all tie."""
    items = ratings.items.copy()
    values = ratings.values.copy()
    for_rows(_shuffle_ties, ratings.start, ratings.start, ratings.times, random_stream(seed, _TIES), items, values)
    return replace(ratings, items=items, values=values)
