"""Gathers batches of users, items and times, for ratings and queries alike."""

import numpy as np

from ensemble.data.ratings import Queries
from ensemble.data.reading.cells.ids import BLANK, IdReader
from ensemble.data.reading.cells.times import TimeReader
from ensemble.data.reading.table import MAX_ROWS, Column
from ensemble.errors import InputError
from members.data import NO_TIMES, Pairs
from members.kernels.jit import Ints


def joined(batches: list[np.ndarray], dtype: type) -> np.ndarray:
    """Empties the list, so that only one column is ever held twice."""
    whole = batches[0] if len(batches) == 1 else np.concatenate([np.zeros(0, dtype), *batches])
    batches.clear()
    return whole


class PairReader:
    def __init__(self, date_format: str | None = None) -> None:
        self.users, self.items, self.times = IdReader(), IdReader(), TimeReader(date_format)
        self._users: list[Ints] = []
        self._items: list[Ints] = []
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
        times = joined(batches, np.uint32) if any(batch.any() for batch in batches) else NO_TIMES
        pairs = Pairs(joined(self._users, np.int32), joined(self._items, np.int32), times)
        return Queries(self.users.vocabulary(), self.items.vocabulary(), pairs)
