"""Gathers batches of users, items and times, for ratings and queries alike."""

import numpy as np

from ensemble.data.ratings import Queries
from ensemble.data.reading.cells.ids import BLANK, IdReader
from ensemble.data.reading.cells.times import TimeReader
from ensemble.data.reading.table import MAX_ROWS, Column
from ensemble.errors import InputError
from members.data import NO_TIMES, Pairs
from members.kernels.jit import Ints


class GrowingArray:
    """Batches in one buffer. Joining them at the end would leave the heap full of holes, as large as the data."""

    def __init__(self, dtype: type) -> None:
        self._first: np.ndarray = np.zeros(0, dtype)  # a single batch is never copied
        self._buffer = bytearray()

    def append(self, batch: np.ndarray) -> None:
        if not len(self._first):
            self._first = batch
            return
        if not self._buffer:
            self._buffer += self._first.data
        self._buffer += batch.data

    def whole(self) -> np.ndarray:
        return np.frombuffer(self._buffer, self._first.dtype) if self._buffer else self._first


class PairReader:
    def __init__(self, date_format: str | None = None) -> None:
        self.users, self.items, self.times = IdReader(), IdReader(), TimeReader(date_format)
        self._users, self._items = GrowingArray(np.int32), GrowingArray(np.int32)
        self._rows = 0

    def read(self, columns: dict[str, Column], required: np.ndarray | bool = False) -> np.ndarray:
        """Returns a mask of the empty rows. One id alone is refused, and so is none in a row that is `required`."""
        users, items = self.users.read(columns["user"]), self.items.read(columns["item"])
        no_user, no_item = users == BLANK, items == BLANK
        empty = no_user & no_item & ~np.asarray(required)
        for role, lacking in (("user", no_user), ("item", no_item)):
            if (wrong := lacking & ~empty).any():
                raise InputError(f"{columns[role].place(int(wrong.argmax()))} has no {role}. Fill it in or remove it")
        self.add(users, items, columns.get("time"))
        return empty

    def add(self, users: Ints, items: Ints, times: Column | None = None) -> None:
        self._rows += len(users)
        if self._rows > MAX_ROWS:
            raise InputError(f"There are more rows than the limit of {MAX_ROWS:,}")
        self._users.append(users)
        self._items.append(items)
        if times is None:
            self.times.skip(len(users))
        else:
            self.times.read(times)

    def finish(self) -> Queries:
        """Every row, with BLANK for both ids of an empty one."""
        batches = self.times.batches()
        times = np.concatenate(batches) if any(batch.any() for batch in batches) else NO_TIMES
        pairs = Pairs(self._users.whole(), self._items.whole(), times)
        return Queries(self.users.vocabulary(), self.items.vocabulary(), pairs)
