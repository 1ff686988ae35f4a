"""What the users whose items are most like this user's have picked."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape, Training
from members.data import NO_TIMES, Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats, IntMatrixOut, Ints
from members.layout import Array, Layout, State
from members.ranking.co_occurrence import damped
from members.ranking.contract import Contributions, RankingMember, RankingSettings, own_history, training_history
from members.ranking.history import as_rows, profiles, thinned, user_sums
from members.ranking.sparse import Allowed, Runs, SparseRows, best_of_product, product_at, without_empty_places

_ITEM_DAMPING = 0.3
_USER_DAMPING = 0.5


class SimilarUsersSettings(RankingSettings):
    neighbours: int = Field(100, ge=2, le=10_000, description="How many similar users count.")
    most_matches: int = Field(
        500, ge=1, description="About the most users of one item that are compared, which bounds the cost."
    )


def _histories(state: State, n_items: int) -> RatingMatrix:
    return RatingMatrix(state["history_start"], state["history_items"], NO_TIMES, n_items, state["history_weights"])


def _history_arrays(rows: RatingMatrix) -> State:
    return {"history_start": rows.start, "history_items": rows.items, "history_weights": rows.values}


def _users_by_item(settings: SimilarUsersSettings, state: State, n_items: int) -> Runs:
    """For each item, the training users, with what the item adds to their similarity."""
    rows = _histories(state, n_items)
    terms = rows.values * damped(rows.item_sums(rows.values), _ITEM_DAMPING)[rows.items]
    terms *= np.repeat(damped(user_sums(rows), _USER_DAMPING), rows.user_counts)
    by_item = as_rows(rows.with_values(terms)).transposed(n_items)
    everyone = RatingMatrix(by_item.start, by_item.columns, NO_TIMES, rows.n_users, by_item.values)
    return as_rows(thinned(everyone, settings.most_matches, seed=0)).as_runs()


def _neighbours(settings: SimilarUsersSettings, state: State, history: RatingMatrix, users_by_item: Runs) -> SparseRows:
    n_others = _histories(state, history.n_items).n_users
    users = np.arange(history.n_users, dtype=np.int32)
    anybody = Allowed.of(Interactions.none(history.n_users, n_others))
    count = min(settings.neighbours, n_others)
    others, weights = best_of_product(as_rows(profiles(history)), users, users_by_item, anybody, count)
    np.square(weights, out=weights)
    # The most similar is usually the user themself, who must not make the others count for less.
    nearest = weights.max(axis=1, keepdims=True)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True) - nearest, np.maximum(nearest, np.float32(1e-30)))
    return without_empty_places(others, weights)


def _neighbour_arrays(neighbours: SparseRows) -> State:
    return {
        "neighbour_start": neighbours.start,
        "neighbours": neighbours.columns,
        "neighbour_weights": neighbours.values,
    }


class SimilarUsers(RankingMember[SimilarUsersSettings]):
    """User neighbours. With x the weights, and n their sums by user or item,

        similarity(u, v) = (the sum over items j of x_uj * x_vj / n_j^0.3) / n_v^0.5
        score(u, i) = the sum over the most similar users v of similarity(u, v)^2 * x_vi / total

    The total is the sum of those squares without the largest, but at least the largest. The state holds the training
    users' rows, in the arrays named `history_`. Folding in is a search among them.
    """

    settings_class = SimilarUsersSettings
    layout: ClassVar[Layout] = {
        **RankingMember.layout,
        "history_start": Array("others+1", np.int64, offsets_into="rows"),
        "history_items": Array("rows", np.int32, below="items"),
        "history_weights": Array("rows"),
        "neighbour_start": Array("users+1", np.int64, offsets_into="entries"),
        "neighbours": Array("entries", np.int32, below="others"),
        "neighbour_weights": Array("entries"),
    }

    @classmethod
    def cost(cls, settings: SimilarUsersSettings, shape: Shape) -> Cost:
        matches = min(settings.most_matches, 3 * shape.ratings / max(1, shape.items))
        return Cost(
            settings.history_bytes(shape, 44) + 18 * settings.neighbours * shape.users, 4e-9 * shape.ratings * matches
        )

    @classmethod
    def fit(cls, settings: SimilarUsersSettings, training: Training) -> Self:
        history, state = training_history(settings, training)
        state |= _history_arrays(profiles(history))
        history = own_history(settings, state, training.ratings, training.unrated)
        neighbours = _neighbours(settings, state, history, _users_by_item(settings, state, history.n_items))
        return cls(settings, training.ratings, state | _neighbour_arrays(neighbours))

    @cached_property
    def _users_by_item(self) -> Runs:
        return _users_by_item(self.settings, self.state, self.rated.n_items)

    def _items_by_user(self) -> Runs:
        return as_rows(_histories(self.state, self.rated.n_items)).as_runs()

    def _own_neighbours(self) -> SparseRows:
        return SparseRows(self.state["neighbour_start"], self.state["neighbours"], self.state["neighbour_weights"])

    def predict(self, pairs: Pairs) -> Floats:
        return product_at(self._own_neighbours(), self._items_by_user(), self.rated.n_items, pairs.users, pairs.items)

    def best_items(self, users: Ints, count: int, allowed: Allowed) -> IntMatrixOut:
        items, _ = best_of_product(self._own_neighbours(), users, self._items_by_user(), allowed, count)
        return items

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        neighbours = _neighbours(self.settings, self.state, self.history_of(ratings, unrated), self._users_by_item)
        folded = self.with_users(ratings, **_neighbour_arrays(neighbours))
        vars(folded).update(_users_by_item=self._users_by_item)  # indexed once, not for every new user
        return folded

    def of_users(self, users: Ints, rated: Interactions) -> Self:
        """Those who go are nobody's neighbours any more."""
        own = self._own_neighbours()
        everyone = RatingMatrix(own.start, own.columns, NO_TIMES, self.rated.n_users, own.values).of_users(users)
        kept = everyone.select(np.isin(everyone.items, users))
        neighbours = SparseRows(kept.start, np.searchsorted(users, kept.items).astype(np.int32), kept.values)
        histories = _histories(self.state, rated.n_items).of_users(users)
        return type(self)(self.settings, rated, self.state | _neighbour_arrays(neighbours) | _history_arrays(histories))

    def contributions(self, ratings: RatingMatrix, unrated: Interactions, item: int) -> Contributions:
        """What each neighbour adds is shared among the items that made them similar."""
        profile = profiles(self.history_of(ratings, unrated))
        neighbours = _neighbours(self.settings, self.state, profile, self._users_by_item)
        others = neighbours.columns
        added = neighbours.each_entry_times(self._items_by_user(), self.rated.n_items, np.array([item], np.int32))
        terms = as_rows(profile).each_entry_times(self._users_by_item, len(self._items_by_user().begin), others)
        return Contributions(profile.items, terms / terms.sum(axis=0) @ added[:, 0])
