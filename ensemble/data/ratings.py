"""Ratings, events and queries as users give them: with their ids, in the order of the file."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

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
        return f"<Queries: {len(self):,} rows, {len(self.user_ids):,} users, {len(self.item_ids):,} items>"

    def take(self, rows: np.ndarray | slice) -> Self:
        """Some rows, with the same vocabularies."""
        return replace(self, pairs=self.pairs.take(rows))

    def pairs_in(self, user_ids: Vocabulary, item_ids: Vocabulary, pairs: Pairs | None = None) -> Pairs:
        """The pairs (or others with the same ids) in the positions of other vocabularies, where they may be UNKNOWN."""
        if pairs is None:
            pairs = self.pairs
        users = user_ids.positions(self.user_ids)
        items = item_ids.positions(self.item_ids)
        return Pairs(users[pairs.users], items[pairs.items], pairs.times)


def no_pairs() -> Pairs:
    return Pairs(np.zeros(0, np.int32), np.zeros(0, np.int32))


def no_values() -> Floats:
    return np.zeros(0, np.float32)


@dataclass(frozen=True, repr=False)
class Ratings(Queries):
    """Ratings and events. An event is a pair without a rating, such as a purchase or a click.

    No pair comes twice, in `pairs` and `unrated` together. The length is the number of ratings, which is 0 for data
    that holds only events.

    Attributes:
        values: A finite rating for each of `pairs`.
        unrated: The events.
        source: Where the data comes from.
        notes: What reading skipped or assumed, for the user to hear.
        unrated_weights: A weight above 0 for each event, summed over its repeats. Left out, each weighs 1.
        scale: The lowest and highest rating, if the user declared them with the option `scale`.
        files: How each file or table was understood, as `ensemble inspect --json` shows it.
    """

    values: Floats
    unrated: Pairs = field(default_factory=no_pairs)
    source: Source = field(default_factory=Source)
    notes: tuple[str, ...] = ()
    unrated_weights: Floats = field(default_factory=no_values)
    scale: tuple[float, float] | None = None
    files: tuple[dict[str, Any], ...] = ()

    def __post_init__(self) -> None:
        if not len(self.unrated_weights):
            object.__setattr__(self, "unrated_weights", np.ones(len(self.unrated), np.float32))
        if len(self.unrated_weights) != len(self.unrated):
            raise ValueError(f"{len(self.unrated):,} events cannot have {len(self.unrated_weights):,} weights")

    def __repr__(self) -> str:
        events = f"{len(self.unrated):,} events, " if len(self.unrated) else ""
        return f"<Ratings: {len(self):,} ratings, {events}{len(self.user_ids):,} users, {len(self.item_ids):,} items>"

    def take(self, rows: np.ndarray | slice) -> Self:
        """Some of the ratings and all of the events, with the same vocabularies."""
        return replace(self, pairs=self.pairs.take(rows), values=self.values[rows])

    def take_unrated(self, rows: np.ndarray | slice) -> Self:
        """Some of the events and all of the ratings, with the same vocabularies."""
        return replace(self, unrated=self.unrated.take(rows), unrated_weights=self.unrated_weights[rows])
