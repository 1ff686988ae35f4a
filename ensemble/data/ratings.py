"""Ratings and queries as users give them: with their ids, in the order of the file."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ensemble.data.vocabulary import Vocabulary
from members.data import Pairs
from members.kernels.jit import Floats


@dataclass(frozen=True)
class Source:
    """Where ratings come from, for reports."""

    name: str = "ratings"  # a data set's or a file's name, never a whole path
    credit: str = ""  # its makers
    synthetic: bool = False


@dataclass(frozen=True, repr=False)
class Queries:
    """Pairs of a user and an item. Positions are in the order in which the ids first appear."""

    user_ids: Vocabulary
    item_ids: Vocabulary
    pairs: Pairs

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {len(self):,} rows, {len(self.user_ids):,} users, {len(self.item_ids):,} items>"
        )

    def take(self, rows: np.ndarray | slice) -> Self:
        """Some rows, with the same vocabularies."""
        return replace(self, pairs=self.pairs.take(rows))

    def pairs_in(self, user_ids: Vocabulary, item_ids: Vocabulary, pairs: Pairs | None = None) -> Pairs:
        """The pairs (or others with the same ids) in the positions of other vocabularies, where they may be UNKNOWN."""
        pairs = self.pairs if pairs is None else pairs
        users, items = user_ids.positions(self.user_ids), item_ids.positions(self.item_ids)
        return Pairs(users[pairs.users], items[pairs.items], pairs.times)


def no_pairs() -> Pairs:
    return Pairs(np.zeros(0, np.int32), np.zeros(0, np.int32))


@dataclass(frozen=True, repr=False)
class Ratings(Queries):
    """A finite rating for each pair. No pair comes twice, in `pairs` and `unrated` together."""

    values: Floats
    unrated: Pairs = field(default_factory=no_pairs)  # known to exist, such as bought but not rated
    source: Source = field(default_factory=Source)
    notes: tuple[str, ...] = ()  # what reading did that the user should hear of, such as resolving repeated pairs

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, pairs=self.pairs.take(rows), values=self.values[rows])
