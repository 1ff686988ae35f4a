"""What all members share that score by a table of each item's neighbours."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import Field

from members.contract import Training
from members.data import Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats, IntMatrix, IntMatrixOut, Ints, Matrix
from members.layout import Array, Layout, State
from members.ranking.contract import Contributions, RankingMember, RankingSettings, own_history, training_history
from members.ranking.history import as_rows, profiles
from members.ranking.sparse import Allowed, Runs, SparseRows, best_of_product, product_at, without_empty_places


class TableSettings(RankingSettings):
    neighbours: int = Field(200, ge=1, le=100_000, description="The most neighbours that are kept for an item.")
    decay: float = Field(
        1.0, ge=0, le=1, description="Each later row of the user multiplies a row's weight by this. 1 forgets nothing."
    )


T = TypeVar("T", bound=TableSettings)


class Neighbours(NamedTuple):
    """A row per item: its neighbours, with EMPTY in unused places, and their weights."""

    items: IntMatrix
    weights: Matrix


def _profile_arrays(history: RatingMatrix, decay: float) -> State:
    profile = profiles(history, decay)
    return {"profile_start": profile.start, "profile_items": profile.items, "profile_weights": profile.values}


class TableMember(RankingMember[T]):
    """score(u, i) = the sum, over the user's items j, of weight(u, j) * decay^(later rows) * table[j, i]

    A user is just their weighted items, their profile, so folding in fits nothing. Whatever is unknown scores 0.
    """

    layout: ClassVar[Layout] = {
        **RankingMember.layout,
        "table_start": Array("items+1", np.int64, offsets_into="entries"),
        "table_items": Array("entries", np.int32, below="items"),
        "table_weights": Array("entries"),
        "profile_start": Array("users+1", np.int64, offsets_into="rows"),
        "profile_items": Array("rows", np.int32, below="items"),
        "profile_weights": Array("rows"),
    }

    @classmethod
    @abstractmethod
    def find_neighbours(cls, settings: T, history: RatingMatrix, seed: int) -> Neighbours:
        """The table, from every user's weighted history."""

    @classmethod
    def fit(cls, settings: T, training: Training) -> Self:
        history, state = training_history(settings, training)
        table = without_empty_places(*cls.find_neighbours(settings, history, training.seed))
        state |= {"table_start": table.start, "table_items": table.columns, "table_weights": table.values}
        history = own_history(settings, state, training.ratings, training.unrated)
        return cls(settings, training.ratings, state | _profile_arrays(history, settings.decay))

    def _table(self) -> Runs:
        return SparseRows(self.state["table_start"], self.state["table_items"], self.state["table_weights"]).as_runs()

    def _profiles(self) -> SparseRows:
        return SparseRows(self.state["profile_start"], self.state["profile_items"], self.state["profile_weights"])

    def predict(self, pairs: Pairs) -> Floats:
        return product_at(self._profiles(), self._table(), self.rated.n_items, pairs.users, pairs.items)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        return self.with_users(ratings, **_profile_arrays(self.history_of(ratings, unrated), self.settings.decay))

    def best_items(self, users: Ints, count: int, allowed: Allowed) -> IntMatrixOut:
        items, _ = best_of_product(self._profiles(), users, self._table(), allowed, count)
        return items

    def contributions(self, ratings: RatingMatrix, unrated: Interactions, item: int) -> Contributions:
        profile = profiles(self.history_of(ratings, unrated), self.settings.decay)
        amounts = as_rows(profile).each_entry_times(self._table(), self.rated.n_items, np.array([item], np.int32))
        return Contributions(profile.items, amounts[:, 0])

    def item_similarities(self, item: int) -> Floats | None:
        table = self._table()
        entries = slice(table.begin[item], table.end[item])
        similarities = np.zeros(self.rated.n_items, np.float32)
        similarities[table.columns[entries]] = table.values[entries]
        return similarities
