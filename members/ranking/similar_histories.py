"""The next item by analogy: what other users picked when their last items were like this user's."""

import math
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape, Training
from members.data import DAY, NO_TIMES, Interactions, Pairs, RatingMatrix
from members.kernels.jit import BytesOut, Floats, FloatsOut, IntMatrixOut, Ints, Longs, MatrixOut, Times, lean_kernel
from members.kernels.threads import parallel_map
from members.layout import Array, Layout, State
from members.ranking.contract import Contributions, RankingMember, RankingSettings, own_history, training_history
from members.ranking.history import has_time, sequences
from members.ranking.sparse import Allowed, SparseRows, best_columns, best_of_product, product_at, without_empty_places

_CONTEXT_DECAYS = (0.9 ** np.arange(20)).astype(np.float32)  # by age, for the rows that are compared
_ANCHOR_DECAY = 0.6
_FOLLOWERS = 8
_FOLLOWER_DECAY = 0.6
_SAME_DAY_BONUS = 10  # a match of the same day counts this many times more, and half of that after `_NEAR_DAYS`
_NEAR_DAYS = 10
_KEPT_ITEMS = 200  # per user
_SCORES_AT_ONCE = 2**19


class SimilarHistoriesSettings(RankingSettings):
    anchors: int = Field(3, ge=1, le=20, description="How many of the user's last items are looked up.")
    most_matches: int = Field(2000, ge=1, description="About the most rows of other users to compare for an anchor.")
    longest_history: int = Field(1000, ge=2, description="The most rows of one user, the newest, that are kept.")


class _Sequences(NamedTuple):
    start: Longs
    items: Ints
    times: Times


class _Index(NamedTuple):
    """For each item, its users and rows in the training sequences."""

    start: Longs
    users: Ints
    rows: Ints


class _Search(NamedTuple):
    others: _Sequences
    by_item: _Index
    decays: Floats
    anchors: int
    most_matches: int


@lean_kernel
def _vote(own: _Sequences, search: _Search, recency: FloatsOut, seen: BytesOut, votes: MatrixOut) -> None:
    """`recency` and `seen` have an entry per item, and are 0 between users."""
    others = search.others
    index = search.by_item
    for user in range(len(votes)):
        end = own.start[user + 1]
        length = end - own.start[user]
        for age in range(length):
            seen[own.items[end - 1 - age]] = 1
            recency[own.items[end - 1 - age]] = search.decays[age] if age < len(search.decays) else 0
        for age in range(min(length, search.anchors)):
            anchor = own.items[end - 1 - age]
            stride = 1 + (index.start[anchor + 1] - index.start[anchor]) // search.most_matches
            anchor_weight = np.float32(stride * _ANCHOR_DECAY**age)
            for match in range(index.start[anchor], index.start[anchor + 1], stride):
                row = index.rows[match]
                other = index.users[match]
                overlap = np.float32(0)
                for back in range(min(len(search.decays), row + 1 - others.start[other])):
                    overlap += search.decays[back] * recency[np.uint32(others.items[np.uint64(row - back)])]
                days_apart = np.float32(abs(np.int64(others.times[row]) - np.int64(own.times[end - 1])) / DAY)
                nearness = np.float32(1 + _SAME_DAY_BONUS / (1 + days_apart / _NEAR_DAYS))
                vote = anchor_weight * nearness * overlap * overlap * overlap
                for follower in range(row + 1, min(row + 1 + _FOLLOWERS, others.start[other + 1])):
                    if not seen[others.items[follower]]:
                        votes[user, others.items[follower]] += vote
                        vote *= np.float32(_FOLLOWER_DECAY)
        for row in range(own.start[user], end):
            seen[own.items[row]] = 0
            recency[own.items[row]] = 0


def _counted_rows(history: RatingMatrix) -> RatingMatrix:
    return history.select((history.values > 0) & has_time(history))


def _votes(history: RatingMatrix, search: _Search) -> MatrixOut:
    """A row per user and a column per item."""
    votes = np.zeros((history.n_users, history.n_items), np.float32)
    own = _Sequences(history.start, history.items, history.times)
    _vote(own, search, np.zeros(history.n_items, np.float32), np.zeros(history.n_items, np.uint8), votes)
    return votes


def _score_arrays(history: RatingMatrix, search: _Search) -> State:
    """Each user's items with the most votes, and their shares of the user's votes."""
    history = _counted_rows(history)

    def best_of(users: np.ndarray) -> tuple[IntMatrixOut, MatrixOut]:
        votes = _votes(history.of_users(users), search)
        items = best_columns(votes, min(_KEPT_ITEMS, history.n_items))
        totals = np.maximum(votes.sum(axis=1, keepdims=True), np.float32(1e-30))
        return items, np.take_along_axis(votes, items, axis=1) / totals

    parts = math.ceil(history.n_users * history.n_items / _SCORES_AT_ONCE)
    found = parallel_map(best_of, np.array_split(np.arange(history.n_users), max(1, min(parts, history.n_users))))
    items, shares = zip(*found, strict=True)
    scores = without_empty_places(np.concatenate(items), np.concatenate(shares))
    return {"score_start": scores.start, "score_items": scores.columns, "scores": scores.values}


def _history_arrays(rows: Interactions) -> State:
    return {"history_start": rows.start, "history_items": rows.items, "history_times": rows.times}


def _search_in(settings: SimilarHistoriesSettings, state: State, n_items: int) -> _Search:
    others = _Sequences(state["history_start"], state["history_items"], state["history_times"])
    index = _Index(*Interactions(others.start, others.items, NO_TIMES, n_items).by_item())
    return _Search(others, index, _CONTEXT_DECAYS, settings.anchors, settings.most_matches)


class SimilarHistories(RankingMember[SimilarHistoriesSettings]):
    """Each row in which anybody picked one of the user's last items, an anchor, votes for the items that came next.

        overlap = the sum, over the items in both users' last 20 rows at that point, of 0.9^(the sum of both ages)
        vote = overlap^3 * 0.6^(the anchor's age) * (1 + 10 / (1 + the days between the two users / 10))

    Of the next eight items, those that the user has not had get the vote, each 0.6 times as much as the one before.
    The score is an item's share of the votes, for the 200 with the most, and otherwise 0. Only dated rows that are not
    dislikes count, all alike. The state holds those rows of the training users, in the arrays named `history_`.
    """

    settings_class = SimilarHistoriesSettings
    layout: ClassVar[Layout] = {
        **RankingMember.layout,
        "history_start": Array("others+1", np.int64, offsets_into="rows"),
        "history_items": Array("rows", np.int32, below="items"),
        "history_times": Array("rows", np.uint32),
        "score_start": Array("users+1", np.int64, offsets_into="scores"),
        "score_items": Array("scores", np.int32, below="items"),
        "scores": Array("scores"),
    }

    @classmethod
    def cost(cls, settings: SimilarHistoriesSettings, shape: Shape) -> Cost:
        matches = settings.anchors * min(settings.most_matches, 3 * shape.ratings / max(1, shape.items))
        seconds = shape.users * (1.5e-7 * matches + 3e-9 * shape.items)
        return Cost(settings.history_bytes(shape, 44) + 24 * _KEPT_ITEMS * shape.users, seconds)

    @classmethod
    def fit(cls, settings: SimilarHistoriesSettings, training: Training) -> Self:
        history, state = training_history(settings, training)
        state |= _history_arrays(sequences(_counted_rows(history), settings.longest_history))
        history = own_history(settings, state, training.ratings, training.unrated)
        state |= _score_arrays(history, _search_in(settings, state, history.n_items))
        return cls(settings, training.ratings, state)

    @cached_property
    def _search(self) -> _Search:
        return _search_in(self.settings, self.state, self.rated.n_items)

    @cached_property
    def _identity(self) -> SparseRows:
        """Times the stored scores, it picks a user's row of them."""
        n_users = self.rated.n_users
        return SparseRows(np.arange(n_users + 1), np.arange(n_users, dtype=np.int32), np.ones(n_users, np.float32))

    def _scores(self) -> SparseRows:
        return SparseRows(self.state["score_start"], self.state["score_items"], self.state["scores"])

    def predict(self, pairs: Pairs) -> Floats:
        return product_at(self._identity, self._scores().as_runs(), self.rated.n_items, pairs.users, pairs.items)

    def best_items(self, users: Ints, count: int, allowed: Allowed) -> IntMatrixOut:
        items, _ = best_of_product(self._identity, users, self._scores().as_runs(), allowed, count)
        return items

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        folded = self.with_users(ratings, **_score_arrays(self.history_of(ratings, unrated), self._search))
        vars(folded).update(_search=self._search)  # indexed once, not for every new user
        return folded

    def of_users(self, users: Ints, rated: Interactions) -> Self:
        others = self._search.others
        kept = Interactions(others.start, others.items, others.times, rated.n_items).of_users(users)
        return type(self)(self.settings, rated, super().of_users(users, rated).state | _history_arrays(kept))

    def contributions(self, ratings: RatingMatrix, unrated: Interactions, item: int) -> Contributions:
        """The share of the votes that came through each anchor."""
        history = _counted_rows(self.history_of(ratings, unrated))
        anchors = history.items[::-1][: self.settings.anchors].copy()
        running = [_votes(history, self._search._replace(anchors=count))[0] for count in range(len(anchors) + 1)]
        amounts = np.diff([votes[item] for votes in running]) / max(running[-1].sum(), np.float32(1e-30))
        return Contributions(anchors, amounts.astype(np.float32))
