"""What members are given: read-only arrays of positions. A position numbers a user or an item from 0."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from members.grouping import copy_kept, copy_runs, group_rows, key_counts, key_sums, sort_by_time
from members.kernels.jit import Floats, Ints, Longs, Matrix, MatrixOut, Times
from members.kernels.sums import add_rows_by_user
from members.kernels.threads import for_rows

UNKNOWN = -1  # the position of an id that the model has never seen
NO_TIME = 0  # times are seconds since 1970; this one stands for "not given"
DAY = 86_400

NO_TIMES: Times = np.zeros(0, np.uint32)  # what kernels get for undated data: they test `len(times)`

Side = Literal["user", "item"]
SIDES: tuple[Side, Side] = ("user", "item")


def hidden(positions: Ints) -> Ints:
    """Positions that stand for the same users or items as if they were new: with attributes, and without ratings."""
    return UNKNOWN - 1 - positions


def unhidden(positions: Ints) -> Ints:
    """The positions that `hidden` ones stand for. Others stay as they are."""
    return np.where(positions < UNKNOWN, hidden(positions), positions)


def _within(positions: Ints, count: int) -> Ints:
    if positions.min(initial=0) >= UNKNOWN and positions.max(initial=UNKNOWN) < count:
        return positions
    return np.where((positions >= 0) & (positions < count), positions, np.int32(UNKNOWN))


@dataclass(frozen=True)
class Pairs:
    """Users and items side by side, in any order.

    Attributes:
        users: Each pair's user, as an int32 position. It may be UNKNOWN.
        items: Each pair's item, likewise.
        times: Each pair's time as uint32, or NO_TIME. It is empty if no pair has one.

    Example:
        >>> pairs = Pairs(users=np.int32([1, 0, UNKNOWN]), items=np.int32([4, 4, 2]))
        >>> len(pairs), pairs.dated
        (3, False)
        >>> pairs.take(pairs.items == 4).users.tolist()
        [1, 0]
    """

    users: Ints
    items: Ints
    times: Times = field(default_factory=lambda: NO_TIMES)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def dated(self) -> bool:
        """Whether there is a column of times. Some of them may still be NO_TIME."""
        return len(self.times) > 0

    def take(self, rows: np.ndarray | slice) -> "Pairs":
        """The pairs that these numbers, this mask or this slice select."""
        return Pairs(self.users[rows], self.items[rows], self.times[rows] if self.dated else NO_TIMES)

    def followed_by(self, other: "Pairs") -> "Pairs":
        """These pairs and then the others. If only one part is dated, the other's times are NO_TIME."""
        users = np.concatenate([self.users, other.users])
        items = np.concatenate([self.items, other.items])
        if not (self.dated or other.dated):
            return Pairs(users, items)
        times = [part.times if part.dated else np.full(len(part), NO_TIME, np.uint32) for part in (self, other)]
        return Pairs(users, items, np.concatenate(times))

    def keys(self) -> np.ndarray:
        """A 64-bit number per row, which is the same for the same user and item."""
        return (self.users.astype(np.int64) << 32) | self.items.astype(np.uint32)

    def order_by_user(self) -> Ints:
        """The pairs' numbers, user by user and otherwise as they are. Unknown users come first."""
        keys = (self.users.astype(np.int64) << 32) | np.arange(len(self))  # these sort far faster than `np.argsort`
        keys.sort()
        return keys.astype(np.int32)

    def undated(self) -> "Pairs":
        """The same pairs without their times."""
        return Pairs(self.users, self.items)

    def within(self, known: "Interactions") -> "Pairs":
        """With UNKNOWN for each newcomer: a position that is `hidden`, or lies beyond the known users or items."""
        return Pairs(_within(self.users, known.n_users), _within(self.items, known.n_items), self.times)


class SparseMatrix(NamedTuple):
    """For kernels: a matrix whose row r has the entries from `start[r]` to `start[r + 1]`."""

    start: Longs
    columns: Ints
    values: Floats


class ByItem(NamedTuple):
    """Interactions grouped by item: item i's entries are those from `start[i]` to `start[i + 1]`."""

    start: Longs
    users: Ints  # each entry's user
    rows: Ints  # and its row in the `Interactions`


@dataclass(frozen=True)
class Interactions:
    """Which items each user has had to do with, and when: a sparse matrix with a *row* for each pair.

    Rows are grouped by user, and a user's are oldest first. No pair comes twice.

    Attributes:
        start: User u has the rows from `start[u]` up to `start[u + 1]`.
        items: Each row's item.
        times: Each row's time, or NO_TIME. It is empty for undated data.
        n_items: The number of items, including those without a row.

    Example:
        >>> pairs = Pairs(users=np.int32([1, 0, 1]), items=np.int32([2, 2, 0]))
        >>> interactions, _ = Interactions.group(pairs, n_users=2, n_items=3)
        >>> interactions.start.tolist(), interactions.items.tolist()
        ([0, 1, 3], [2, 2, 0])
        >>> interactions.item_counts.tolist()
        [1, 0, 2]
    """

    start: Longs
    items: Ints
    times: Times
    n_items: int

    @staticmethod
    def group(pairs: Pairs, n_users: int, n_items: int) -> tuple["Interactions", Ints]:
        """Group pairs by user. Pairs with the same user and time keep their order.

        Args:
            pairs: Distinct pairs, none of them UNKNOWN.
            n_users: The number of users.
            n_items: The number of items.

        Returns:
            The interactions, and for each of their rows its number in `pairs`.
        """
        start, order = group_rows(pairs.users, n_users)
        if pairs.dated:
            sort_by_time(start, order, pairs.times)
        times = pairs.times[order] if pairs.dated else NO_TIMES
        return Interactions(start, pairs.items[order], times, n_items), order

    @staticmethod
    def none(n_users: int, n_items: int) -> "Interactions":
        """So many users and items, without any rows."""
        return Interactions(np.zeros(n_users + 1, np.int64), np.zeros(0, np.int32), NO_TIMES, n_items)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def n_users(self) -> int:
        """The number of users, including those without a row."""
        return len(self.start) - 1

    @property
    def dated(self) -> bool:
        """Whether there is a column of times. Some of them may still be NO_TIME."""
        return len(self.times) > 0

    @cached_property
    def user_counts(self) -> Longs:
        """Each user's number of rows."""
        return np.diff(self.start)

    @cached_property
    def item_counts(self) -> Longs:
        """Each item's number of rows."""
        return key_counts(self.items, self.n_items)

    def item_sums(self, values: Floats) -> np.ndarray:
        """Given a float32 for each row, their sum for each item, as float64."""
        return key_sums(self.items, values, self.n_items)

    def add_item_rows(self, users: Ints, rows: Matrix, sums: MatrixOut) -> None:
        """For each of some users, add up the vectors of their items.

        Args:
            users: Positions. An UNKNOWN one has no items.
            rows: A vector for each item, at least as wide as `sums`.
            sums: A vector for each of `users`, to add to. Its width must be a multiple of 16.
        """
        for_rows(add_rows_by_user, len(users), users, self.start, self.items, rows, sums, weight=64)

    def users(self) -> Ints:
        """Each row's user."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), self.user_counts)

    def pairs(self) -> Pairs:
        """The rows as pairs, in their order."""
        return Pairs(self.users(), self.items, self.times)

    def _columns(self) -> dict[str, np.ndarray]:
        """The arrays that have an entry per row."""
        return {name: getattr(self, name) for name in ("items", "times", "values") if len(getattr(self, name, ()))}

    def of_users(self, users: np.ndarray) -> Self:
        """The rows of just these users, who may repeat. The result numbers them from 0, in the order given."""
        users = users.astype(np.int64)
        start = np.zeros(len(users) + 1, np.int64)
        np.cumsum(self.start[users + 1] - self.start[users], out=start[1:])
        columns: dict[str, Any] = {}
        for name, column in self._columns().items():
            columns[name] = copy_runs(column, self.start, users, start[-1])
        return replace(self, start=start, **columns)

    def select(self, keep: np.ndarray) -> Self:
        """The rows where the mask `keep` is true. Users and items keep their positions."""
        start = np.zeros_like(self.start)
        columns: dict[str, Any] = {}
        for name, column in self._columns().items():
            start, columns[name] = copy_kept(column, self.start, keep)
        return replace(self, start=start, **columns)

    def by_item(self) -> ByItem:
        """The same interactions, grouped by item."""
        start, rows = group_rows(self.items, self.n_items)
        return ByItem(start, self.users()[rows], rows)

    def joined(self, other: "Interactions") -> "Interactions":
        """The rows of both, which must share no pair. The result is dated only if both are."""
        if not len(other):
            return self
        pairs = self.pairs().followed_by(other.pairs())
        if not (self.dated and other.dated):
            pairs = pairs.undated()
        return Interactions.group(pairs, self.n_users, self.n_items)[0]

    def with_own_items(self) -> tuple[Self, Ints]:
        """Drop the items that have no row here.

        Returns:
            The same rows with the items numbered anew, and each item's former position.
        """
        items, new_positions = np.unique(self.items, return_inverse=True)
        return replace(self, items=new_positions.astype(np.int32), n_items=len(items)), items


@dataclass(frozen=True)
class RatingMatrix(Interactions):
    """Interactions with a rating each.

    Attributes:
        values: Each row's rating, as float32.

    Example:
        >>> pairs = Pairs(users=np.int32([1, 0, 1]), items=np.int32([2, 2, 0]))
        >>> ratings = RatingMatrix.of(pairs, np.float32([5, 4, 3]), n_users=2, n_items=3)
        >>> ratings.values[ratings.start[1] : ratings.start[2]].tolist()  # user 1's
        [5.0, 3.0]
        >>> ratings.item_sums(ratings.values).tolist()
        [3.0, 0.0, 9.0]
    """

    values: Floats

    @staticmethod
    def of(pairs: Pairs, values: Floats, n_users: int, n_items: int) -> "RatingMatrix":
        """Group ratings by user, as `Interactions.group` does. `values` has a rating for each of the pairs."""
        grouped, order = Interactions.group(pairs, n_users, n_items)
        return RatingMatrix(grouped.start, grouped.items, grouped.times, n_items, values[order])

    def with_values(self, values: Floats) -> Self:
        """The same rows with other values, such as residuals."""
        return replace(self, values=values)

    def as_sparse(self) -> SparseMatrix:
        """The ratings for a kernel, with a row per user and a column per item."""
        return SparseMatrix(self.start, self.items, self.values)

    @cached_property
    def mean(self) -> float:
        """The mean rating, or 0 if there is none."""
        return float(self.values.mean(dtype=np.float64)) if len(self) else 0.0


@dataclass(frozen=True)
class Probe:
    """Held-out ratings, for early stopping and other choices.

    Attributes:
        pairs: The queries.
        values: Their true ratings.

    Example:
        >>> probe = Probe(Pairs(np.int32([0, 1]), np.int32([3, 3])), np.float32([4, 2]))
        >>> probe.rmse(np.float32([3, 3]))
        1.0
    """

    pairs: Pairs
    values: Floats

    def rmse(self, predictions: np.ndarray) -> float:
        """The root mean squared error of a prediction for each pair."""
        return rmse(predictions, self.values)


def rmse(predictions: np.ndarray, values: np.ndarray) -> float:
    """The root mean squared error of predictions of these values."""
    return float(np.sqrt(np.mean(np.square(predictions - values, dtype=np.float64))))
