"""What members are given: read-only arrays of positions. A position numbers a user or an item from 0."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from members.kernels.jit import (
    Bytes,
    DoublesOut,
    Floats,
    Ints,
    IntsOut,
    Longs,
    LongsOut,
    Matrix,
    MatrixOut,
    Times,
    kernel,
    lean_kernel,
)
from members.kernels.sums import add_rows_by_user
from members.kernels.threads import for_rows

UNKNOWN = -1  # the position of an id that the model has never seen
NO_TIME = 0  # times are seconds since 1970; this one stands for "not given"
DAY = 86_400

NO_TIMES: Times = np.zeros(0, np.uint32)  # what kernels get for undated data: they test `len(times)`

Side = Literal["user", "item"]

_SHORT_GROUP = 32  # rows that an insertion sort takes less time over than a call to NumPy


@kernel
def _sort_by_key(keys: Ints, start: LongsOut, order: IntsOut) -> None:
    for key in keys:
        start[key + 2] += 1
    for key in range(2, len(start)):
        start[key] += start[key - 1]
    for row in range(len(keys)):
        order[start[keys[row] + 1]] = row
        start[keys[row] + 1] += 1


def group_rows(keys: Ints, groups: int) -> tuple[Longs, IntsOut]:
    """A stable counting sort: `order[start[g] : start[g + 1]]` are the rows whose key is g."""
    start, order = np.zeros(groups + 2, np.int64), np.empty(len(keys), np.int32)
    _sort_by_key(keys, start, order)
    return start[:-1], order


@lean_kernel
def _stamp_rows(first: int, last: int, start: Longs, order: Ints, times: Times, stamps: LongsOut) -> None:
    """A stamp is a time and then a row. Those of a short group are sorted as they come."""
    for group in range(first, last):
        own = stamps[start[group] - start[first] : start[group + 1] - start[first]]
        for n in range(len(own)):
            row = order[start[group] + n]
            stamp, place = (np.int64(times[row]) << 31) | row, n
            while len(own) <= _SHORT_GROUP and place and own[place - 1] > stamp:
                own[place], place = own[place - 1], place - 1
            own[place] = stamp


def _sort_by_time(first: int, last: int, start: Longs, order: IntsOut, times: Times) -> None:
    """Sort each group's rows by time, ties in their present order. NumPy's vectorised sort beats numba's tenfold."""
    stamps = np.empty(start[last] - start[first], np.int64)
    _stamp_rows(first, last, start, order, times, stamps)
    offsets = start[first : last + 1] - start[first]
    long = np.flatnonzero(np.diff(offsets) > _SHORT_GROUP)
    for begin, end in zip(offsets[long].tolist(), offsets[long + 1].tolist(), strict=True):
        stamps[begin:end].sort()
    np.bitwise_and(stamps, 2**31 - 1, out=order[start[first] : start[last]], casting="unsafe")


@lean_kernel
def _copy_runs(start: Longs, runs: Longs, column: Ints, out: IntsOut) -> None:
    at = np.uint64(0)
    for run in runs:
        for row in range(np.uint64(start[run]), np.uint64(start[run + 1])):
            out[at] = column[row]
            at += np.uint64(1)


@lean_kernel
def _copy_kept(start: Longs, keep: Bytes, column: Ints, new_start: LongsOut, out: IntsOut) -> None:
    """It writes every row, since a branch would be mispredicted, so `out` needs a spare entry."""
    at = np.uint64(0)
    for user in range(len(start) - 1):
        for row in range(np.uint64(start[user]), np.uint64(start[user + 1])):
            out[at] = column[row]
            at += np.uint64(keep[row] != 0)
        new_start[user + 1] = at


@dataclass(frozen=True)
class Pairs:
    """Users and items side by side, in any order, with times or `NO_TIMES`. Positions may be UNKNOWN."""

    users: Ints
    items: Ints
    times: Times = field(default_factory=lambda: NO_TIMES)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def dated(self) -> bool:
        return len(self.times) > 0

    def take(self, rows: np.ndarray | slice) -> "Pairs":
        return Pairs(self.users[rows], self.items[rows], self.times[rows] if self.dated else NO_TIMES)

    def followed_by(self, other: "Pairs") -> "Pairs":
        """Dated if either is; the other's times are then NO_TIME."""
        times = [part.times if part.dated else np.full(len(part), NO_TIME, np.uint32) for part in (self, other)]
        users, items = np.concatenate([self.users, other.users]), np.concatenate([self.items, other.items])
        return Pairs(users, items, np.concatenate(times) if self.dated or other.dated else NO_TIMES)

    def keys(self) -> np.ndarray:
        """A 64-bit number per row, which is the same for the same user and item."""
        return (self.users.astype(np.int64) << 32) | self.items.astype(np.uint32)

    def order_by_user(self) -> Ints:
        """The rows, user by user and otherwise as they are. Packed keys sort far faster than `np.argsort` does."""
        keys = (self.users.astype(np.int64) << 32) | np.arange(len(self))
        keys.sort()
        return keys.astype(np.int32)

    def undated(self) -> "Pairs":
        return Pairs(self.users, self.items)


class ByItem(NamedTuple):
    """Interactions grouped by item: item i's entries are those from `start[i]` to `start[i + 1]`."""

    start: Longs
    users: Ints  # each entry's user
    rows: Ints  # and its row in the `Interactions`


@dataclass(frozen=True)
class Interactions:
    """Who met what, and when. User u's are rows `start[u]` to `start[u + 1]`, oldest first; no pair comes twice."""

    start: Longs
    items: Ints
    times: Times
    n_items: int

    @staticmethod
    def group(pairs: Pairs, n_users: int, n_items: int) -> tuple["Interactions", Ints]:
        """Group pairs of known positions by user. Also gives each new row's number in `pairs`."""
        start, order = group_rows(pairs.users, n_users)
        if pairs.dated:
            for_rows(_sort_by_time, start, start, order, pairs.times)
        times = pairs.times[order] if pairs.dated else NO_TIMES
        return Interactions(start, pairs.items[order], times, n_items), order

    @staticmethod
    def none(n_users: int, n_items: int) -> "Interactions":
        return Interactions(np.zeros(n_users + 1, np.int64), np.zeros(0, np.int32), NO_TIMES, n_items)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def n_users(self) -> int:
        return len(self.start) - 1

    @property
    def dated(self) -> bool:
        return len(self.times) > 0

    @cached_property
    def user_counts(self) -> Longs:
        return np.diff(self.start)

    @cached_property
    def item_counts(self) -> Longs:
        return key_counts(self.items, self.n_items)

    def item_sums(self, values: Floats) -> np.ndarray:
        """Each item's sum of one value per row."""
        return key_sums(self.items, values, self.n_items)

    def add_item_rows(self, users: Ints, rows: Matrix, sums: MatrixOut) -> None:
        """Add to each of these users' row of `sums` the `rows` of their items."""
        for_rows(add_rows_by_user, len(users), users, self.start, self.items, rows, sums, weight=64)

    def users(self) -> Ints:
        """Each row's user."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), self.user_counts)

    def pairs(self) -> Pairs:
        return Pairs(self.users(), self.items, self.times)

    def _columns(self) -> dict[str, np.ndarray]:
        """The arrays with an entry per row. All are 32 bits wide, so kernels copy them as integers."""
        return {name: getattr(self, name) for name in ("items", "times", "values") if len(getattr(self, name, ()))}

    def of_users(self, users: np.ndarray) -> Self:
        """Just these users, who may repeat, numbered from 0."""
        users, start = users.astype(np.int64), np.zeros(len(users) + 1, np.int64)
        np.cumsum(self.start[users + 1] - self.start[users], out=start[1:])
        columns: dict[str, Any] = {}
        for name, column in self._columns().items():
            columns[name] = np.empty(start[-1], column.dtype)
            _copy_runs(self.start, users, column.view(np.int32), columns[name].view(np.int32))
        return replace(self, start=start, **columns)

    def select(self, keep: np.ndarray) -> Self:
        """The rows where the mask `keep` is true."""
        start, count = np.zeros_like(self.start), np.count_nonzero(keep)
        columns: dict[str, Any] = {}
        for name, column in self._columns().items():
            out = np.empty(count + 1, column.dtype)
            _copy_kept(self.start, keep.view(np.uint8), column.view(np.int32), start, out.view(np.int32))
            columns[name] = out[:-1]
        return replace(self, start=start, **columns)

    def by_item(self) -> "ByItem":
        """The same interactions, grouped by item."""
        start, rows = group_rows(self.items, self.n_items)
        return ByItem(start, self.users()[rows], rows)

    def joined(self, other: "Interactions") -> "Interactions":
        """The pairs of both, which must not overlap. Dated only if both are."""
        if not len(other):
            return self
        pairs = self.pairs().followed_by(other.pairs())
        pairs = pairs if self.dated and other.dated else pairs.undated()
        return Interactions.group(pairs, self.n_users, self.n_items)[0]

    def with_own_items(self) -> tuple[Self, Ints]:
        """Without the items that nobody here has met. Also gives the former positions of those that are left."""
        items, local = np.unique(self.items, return_inverse=True)
        return replace(self, items=local.astype(np.int32), n_items=len(items)), items


@kernel
def _add_by_key(keys: Ints, values: Floats, sums: DoublesOut) -> None:
    for row in range(len(keys)):
        sums[keys[row]] += values[row] if len(values) else 1


def key_sums(keys: Ints, values: Floats, size: int) -> np.ndarray:
    """As `np.bincount`, without its 64-bit copies of the input."""
    sums = np.zeros(size)
    _add_by_key(keys, values, sums)
    return sums


def key_counts(keys: Ints, size: int) -> Longs:
    return key_sums(keys, np.zeros(0, np.float32), size).astype(np.int64)


@dataclass(frozen=True)
class RatingMatrix(Interactions):
    """Interactions with a rating each."""

    values: Floats

    @staticmethod
    def of(pairs: Pairs, values: Floats, n_users: int, n_items: int) -> "RatingMatrix":
        grouped, order = Interactions.group(pairs, n_users, n_items)
        return RatingMatrix(grouped.start, grouped.items, grouped.times, n_items, values[order])

    def with_values(self, values: Floats) -> Self:
        return replace(self, values=values)

    @cached_property
    def mean(self) -> float:
        return float(self.values.mean(dtype=np.float64)) if len(self) else 0.0


@dataclass(frozen=True)
class Probe:
    """Held-out ratings, for early stopping and other choices."""

    pairs: Pairs
    values: Floats

    def rmse(self, predictions: np.ndarray) -> float:
        return rmse(predictions, self.values)


def rmse(predictions: np.ndarray, values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(predictions - values, dtype=np.float64))))
