"""The rows that came after training, and the users whom they make different from those of the base.

Only the rows are kept. Their users are folded in when they are asked about, which gives the same result whoever else is
folded in with them. So adding a row costs little, however many came before it.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from blend.ranking.ranker import Ranker
from blend.stack import Stack
from ensemble.data.reading import latest_rows
from ensemble.data.vocabulary import Vocabulary
from ensemble.serving.base import Base
from ensemble.storage.model_format import Arrivals, Rows
from members.data import NO_TIME, UNKNOWN, Pairs, RatingMatrix
from members.kernels.jit import Ints
from members.kernels.threads import using_threads

_USERS_PER_FOLD_IN = 30  # setting a fold-in up costs about as much as folding in so many users


def _rows_in_training(history: RatingMatrix, users: Ints) -> Rows:
    """Those of these users, who may be UNKNOWN, numbered from 0."""
    known = np.flatnonzero(users != UNKNOWN).astype(np.int32)
    own = history.of_users(users[known])
    return Rows(Pairs(known[own.users()], own.items, own.times), own.values)


def _rows_of(rows: Rows, numbers: Ints) -> Rows:
    """Those of the users who have one of `numbers`, under that number."""
    theirs = rows.take(numbers[rows.pairs.users] != UNKNOWN)
    return Rows(replace(theirs.pairs, users=numbers[theirs.pairs.users]), theirs.values)


def _with_times(rows: Rows, missing: int | None) -> Rows:
    """With the time `missing` wherever they have none; or without times, if that is None."""
    pairs = rows.pairs.undated()
    if missing is not None:
        times = rows.pairs.times if rows.pairs.dated else np.full(len(pairs), NO_TIME, np.uint32)
        pairs = replace(pairs, times=np.where(times == NO_TIME, np.uint32(missing), times))
    return Rows(pairs, rows.values)


def _history(ratings: Rows, events: Rows, n_users: int, n_items: int) -> tuple[RatingMatrix, RatingMatrix]:
    """Each pair once. Its last rating counts; without one, its events' weights add up."""
    both = ratings.followed_by(events)
    is_event = np.arange(len(both.values)) >= len(ratings.values)
    is_kept = latest_rows(both.pairs.undated(), n_users, n_items, is_event)
    if is_kept is not None:
        same_pair = np.unique(events.pairs.keys(), return_inverse=True)[1]
        summed = np.bincount(same_pair, events.values)[same_pair].astype(np.float32)
        ratings = ratings.take(is_kept[~is_event])
        events = Rows(events.pairs, summed).take(is_kept[is_event])
    return RatingMatrix.of(*ratings, n_users, n_items), RatingMatrix.of(*events, n_users, n_items)


@dataclass(frozen=True, eq=False)
class FoldedIn:
    """Some users, numbered from 0. Like the base, it has a stack and a ranker; each is made when first needed."""

    base: Base
    in_base: Ints  # their positions there, or UNKNOWN
    later_ratings: Rows
    later_events: Rows

    def _history(self, dated_ratings: bool, dated_events: bool, missing_time: int) -> tuple[RatingMatrix, RatingMatrix]:
        def joined(history: RatingMatrix, later: Rows, dated: bool) -> Rows:
            earlier = _with_times(_rows_in_training(history, self.in_base), NO_TIME if dated else None)
            return earlier.followed_by(_with_times(later, missing_time if dated else None))

        ratings = joined(self.base.ratings, self.later_ratings, dated_ratings)
        events = joined(self.base.events, self.later_events, dated_events)
        return _history(ratings, events, len(self.in_base), len(self.base.items))

    @cached_property
    def stack(self) -> Stack | None:
        if self.base.stack is None:
            return None
        dated = self.base.ratings.dated
        with using_threads():
            return self.base.stack.fold_in(*self._history(dated, dated, NO_TIME))

    @cached_property
    def ranker(self) -> Ranker:
        """For lists, a row that came later and has no time is the user's most recent."""
        ranker = self.base.ranker
        dated = self.base.ratings.dated or self.base.events.dated
        with using_threads():
            return ranker.fold_in(*self._history(dated, dated, self.base.last_time))


class Group(NamedTuple):
    """Some of the users of a request, with what knows them."""

    source: Base | FoldedIn
    entries: np.ndarray  # their numbers in the request
    positions: Ints  # and in the source, where they may be UNKNOWN


@dataclass
class _Cache:
    """Threads that race for it only repeat some work."""

    everyone: FoldedIn | None = None
    users_so_far: int = 0  # the cost of the fold-ins of just a few


@dataclass(frozen=True, eq=False)
class Overlay:
    user_ids: Vocabulary
    ratings: Rows  # oldest first, with the users' positions in `user_ids` and the items' in the base
    events: Rows
    _cache: _Cache = field(default_factory=_Cache)

    @staticmethod
    def of(arrivals: Arrivals) -> "Overlay":
        return Overlay(Vocabulary(arrivals.user_ids), arrivals.ratings, arrivals.events)

    def arrivals(self) -> Arrivals:
        return Arrivals(list(self.user_ids.ids), self.ratings, self.events)

    def with_rows(self, user_ids: Vocabulary, ratings: Rows, events: Rows) -> "Overlay":
        """The rows' users are positions in `user_ids`."""
        everyone = self.user_ids.extended(user_ids)
        numbers = everyone.positions(user_ids)
        return Overlay(
            user_ids=everyone,
            ratings=self.ratings.followed_by(_rows_of(ratings, numbers)),
            events=self.events.followed_by(_rows_of(events, numbers)),
        )

    def _folded_in(self, base: Base, users: Ints) -> FoldedIn:
        ids = Vocabulary([self.user_ids.ids[user] for user in users.tolist()])
        numbers = np.full(len(self.user_ids), UNKNOWN, np.int32)
        numbers[users] = np.arange(len(users))
        in_base = base.users.ids.positions(ids)
        return FoldedIn(base, in_base, _rows_of(self.ratings, numbers), _rows_of(self.events, numbers))

    def _group(self, base: Base, entries: np.ndarray, users: Ints) -> Group:
        """Folds in just these users, until that has cost as much as folding in everyone once and keeping them."""
        cache = self._cache
        cache.users_so_far += len(users) + _USERS_PER_FOLD_IN
        if cache.everyone is None and cache.users_so_far >= len(self.user_ids):
            cache.everyone = self._folded_in(base, np.arange(len(self.user_ids), dtype=np.int32))
        if cache.everyone is not None:
            return Group(cache.everyone, entries, users)
        return Group(self._folded_in(base, users), entries, np.arange(len(users), dtype=np.int32))

    def groups(self, base: Base, ids: Vocabulary) -> list[Group]:
        """Who answers for each of these users. Those whom nobody knows go to the base."""
        in_overlay = self.user_ids.positions(ids) if len(self.user_ids) else np.full(len(ids), UNKNOWN, np.int32)
        groups = []
        if len(entries := np.flatnonzero(in_overlay == UNKNOWN)):
            groups.append(Group(base, entries, base.users.ids.positions(ids)[entries]))
        if len(entries := np.flatnonzero(in_overlay != UNKNOWN)):
            groups.append(self._group(base, entries, in_overlay[entries]))
        return groups
